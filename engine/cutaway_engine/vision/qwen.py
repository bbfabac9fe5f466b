"""Qwen 3.5 and its successors: a picture at about its own size, with positions in rows and columns."""

import math
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..picture import Picture
from ..text.picture_tokens import run_text
from ..text.vocabulary import Vocabulary
from .family import Encoding, Family, Grid, whole_grid
from .tower import Tower, angles_at, attend, blocks_of, coordinates, gelu_tanh, rotate

MOST_TOKENS = 1536  # the publisher allows 16,384, with which one photo would fill the window
_LEAST_PIXELS = 256 * 256


def _stretch(count: int, side: int) -> mx.array:
    """Weights that interpolate `side` values to `count`, corner to corner: [count, side]."""
    sources = mx.arange(count) * (side - 1) / max(count - 1, 1)
    return mx.maximum(1 - mx.abs(sources[:, None] - mx.arange(side)), 0)


class Qwen(Family):
    """Merges each square of patches into one token."""

    prefixes = ("vision_tower.",)

    def __init__(self, config: dict[str, Any], processor: dict[str, Any], vocabulary: Vocabulary) -> None:
        super().__init__(config, processor, vocabulary)
        rope = config["text_config"].get("rope_parameters") or {}
        self.rotary_sections = tuple(rope.get("mrope_section", (11, 11, 10)))
        self._merge: int = self.vision["spatial_merge_size"]
        self._unit: int = self.vision["patch_size"] * self._merge  # a token's side in pixels

    def _shape(self, picture: Picture) -> tuple[int, int]:
        """Rows and columns of tokens."""
        limits = self.processor.get("size", {})
        least = limits.get("shortest_edge", _LEAST_PIXELS) / self._unit**2
        most = min(limits.get("longest_edge", math.inf) / self._unit**2, MOST_TOKENS)
        height = picture.height / self._unit
        width = picture.width / self._unit
        if round(height) * round(width) > most:
            excess = math.sqrt(height * width / most)
            return max(math.floor(height / excess), 1), max(math.floor(width / excess), 1)
        if round(height) * round(width) < least:
            lack = math.sqrt(least / (height * width))
            return math.ceil(height * lack), math.ceil(width * lack)
        return round(height), round(width)

    def spell(self, picture: Picture) -> str:
        rows, columns = self._shape(picture)
        return run_text(picture, 0, rows * columns, positions=max(rows, columns))

    def grids(self, picture: Picture) -> list[Grid]:
        return [whole_grid(*self._shape(picture))]

    def _embed(self, tower: Tower, picture: Picture) -> mx.array:
        # the result: [rows, columns, width], in patches
        from PIL import Image

        rows, columns = self._shape(picture)
        image = picture.image().resize((columns * self._unit, rows * self._unit), Image.Resampling.BICUBIC)
        patches = blocks_of(self.pixels(image), self.vision["patch_size"]).flatten(1)
        hidden = tower.convolve("vision_tower.patch_embed.proj", patches).reshape(
            rows * self._merge, columns * self._merge, -1
        )
        table = tower.weights["vision_tower.pos_embed.weight"].astype(mx.float32)
        side = math.isqrt(len(table))
        by_row = (_stretch(hidden.shape[0], side) @ table.reshape(side, -1)).reshape(hidden.shape[0], side, -1)
        return hidden + (_stretch(hidden.shape[1], side) @ by_row).astype(hidden.dtype)

    def _block(self, tower: Tower, name: str, hidden: mx.array, angles: mx.array) -> mx.array:
        fused = tower.dense(f"{name}.attn.qkv", tower.layer_norm(f"{name}.norm1", hidden))
        queries, keys, values = fused.reshape(len(hidden), 3, self.vision["num_heads"], -1).swapaxes(0, 1)
        mixed = attend(rotate(queries, angles), rotate(keys, angles), values, keys.shape[-1] ** -0.5)
        hidden += tower.dense(f"{name}.attn.proj", mixed)
        wide = tower.dense(f"{name}.mlp.linear_fc1", tower.layer_norm(f"{name}.norm2", hidden))
        return hidden + tower.dense(f"{name}.mlp.linear_fc2", gelu_tanh(wide))

    def encode(self, tower: Tower, picture: Picture) -> Encoding:
        grid = self._embed(tower, picture)
        rows, columns, width = grid.shape
        places = coordinates(rows, columns).reshape(-1, 2)
        angles = angles_at(places, 10_000, width // self.vision["num_heads"] // 4).reshape(rows * columns, 1, -1)
        hidden = grid.reshape(-1, width)
        for name in tower.layers("vision_tower.blocks"):
            hidden = self._block(tower, name, hidden, angles)
            yield hidden
        merged = blocks_of(tower.layer_norm("vision_tower.merger.norm", hidden).reshape(grid.shape), self._merge)
        wide = tower.dense("vision_tower.merger.linear_fc1", merged.flatten(1))
        return tower.dense("vision_tower.merger.linear_fc2", nn.gelu(wide))
