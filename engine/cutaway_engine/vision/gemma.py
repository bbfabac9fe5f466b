"""Gemma 4: every picture scaled to one budget of tokens, in its own proportions."""

import math
from typing import Any

import mlx.core as mx

from ..picture import Picture
from ..text.picture_tokens import run_text
from ..text.vocabulary import Vocabulary
from .family import Encoding, Family, Grid, whole_grid
from .tower import Tower, angles_at, attend, blocks_of, coordinates, gelu_tanh, rotate


def _clipped(tower: Tower, name: str, values: mx.array) -> mx.array:
    """The smaller sizes hold each projection's input and output within the bounds that they were trained in."""

    def clip(array: mx.array, side: str) -> mx.array:
        low = tower.weights.get(f"{name}.{side}_min")
        return array if low is None else mx.clip(array, low, tower.weights[f"{name}.{side}_max"])

    return clip(tower.dense(f"{name}.linear", clip(values, "input")), "output")


class Gemma(Family):
    """Averages each square of patches into one token."""

    prefixes = ("vision_tower.", "embed_vision.")

    def __init__(self, config: dict[str, Any], processor: dict[str, Any], vocabulary: Vocabulary) -> None:
        super().__init__(config, processor, vocabulary)
        self.looks_both_ways = config["text_config"].get("use_bidirectional_attention") == "vision"
        self.embedding_scale = config["text_config"]["hidden_size"] ** 0.5
        self._pool: int = self.vision.get("pooling_kernel_size", 3)
        self._eps: float = self.vision.get("rms_norm_eps", 1e-6)

    def _shape(self, picture: Picture) -> tuple[int, int]:
        """Rows and columns of tokens."""
        budget = self.processor.get("max_soft_tokens", 280)
        unit = self.vision["patch_size"] * self._pool
        scale = math.sqrt(budget * unit**2 / (picture.width * picture.height))
        rows, columns = (math.floor(scale * side / unit) for side in (picture.height, picture.width))
        return min(max(rows, 1), budget), min(max(columns, 1), budget)

    def spell(self, picture: Picture) -> str:
        rows, columns = self._shape(picture)
        opener, closer = (self.vocabulary.decode([self.config[f"{end}_token_id"]]) for end in ("boi", "eoi"))
        return opener + run_text(picture, 0, rows * columns) + closer

    def grids(self, picture: Picture) -> list[Grid]:
        return [whole_grid(*self._shape(picture))]

    def _norm(self, tower: Tower, name: str, values: mx.array) -> mx.array:
        return mx.fast.rms_norm(values, tower.weights[f"{name}.weight"], self._eps)

    def _attention(self, tower: Tower, name: str, hidden: mx.array, angles: mx.array) -> mx.array:
        def heads(part: str) -> mx.array:
            return _clipped(tower, f"{name}.{part}_proj", hidden).reshape(len(hidden), -1, self.vision["head_dim"])

        def placed(part: str) -> mx.array:
            """Half of each head turns with the column, and half with the row."""
            normed = self._norm(tower, f"{name}.{part}_norm", heads(part))
            return rotate(mx.unflatten(normed, -1, (2, -1)), angles).flatten(2)

        mixed = attend(placed("q"), placed("k"), mx.fast.rms_norm(heads("v"), None, self._eps), scale=1.0)
        return _clipped(tower, f"{name}.o_proj", mixed)

    def _layer(self, tower: Tower, name: str, hidden: mx.array, angles: mx.array) -> mx.array:
        mixed = self._attention(
            tower, f"{name}.self_attn", self._norm(tower, f"{name}.input_layernorm", hidden), angles
        )
        hidden += self._norm(tower, f"{name}.post_attention_layernorm", mixed)
        normed = self._norm(tower, f"{name}.pre_feedforward_layernorm", hidden)
        gate, up = (_clipped(tower, f"{name}.mlp.{part}_proj", normed) for part in ("gate", "up"))
        narrow = _clipped(tower, f"{name}.mlp.down_proj", gelu_tanh(gate) * up)
        return hidden + self._norm(tower, f"{name}.post_feedforward_layernorm", narrow)

    def _pooled(self, tower: Tower, grid: mx.array) -> mx.array:
        pooled = blocks_of(grid.astype(mx.float32), self._pool).mean(axis=1) * grid.shape[-1] ** 0.5
        if self.vision.get("standardize"):
            pooled = (pooled - tower.weights["vision_tower.std_bias"]) * tower.weights["vision_tower.std_scale"]
        return tower.dense(
            "embed_vision.embedding_projection", mx.fast.rms_norm(pooled, None, self._eps).astype(tower.dtype)
        )

    def encode(self, tower: Tower, picture: Picture) -> Encoding:
        from PIL import Image

        patch = self.vision["patch_size"]
        rows, columns = (side * self._pool for side in self._shape(picture))
        image = picture.image().resize((columns * patch, rows * patch), Image.Resampling.BICUBIC)
        patches = blocks_of(self.pixels(image), patch).flatten(1).astype(tower.dtype)
        places = coordinates(rows, columns).reshape(-1, 2)[:, ::-1]  # the column first
        table = tower.weights["vision_tower.patch_embedder.position_embedding_table"]
        hidden = tower.dense("vision_tower.patch_embedder.input_proj", patches)
        hidden += table[0][places[:, 0]] + table[1][places[:, 1]]
        base = (self.vision.get("rope_parameters") or {}).get("rope_theta", 100)
        angles = angles_at(places, base, self.vision["head_dim"] // 4)[:, None]
        for name in tower.layers("vision_tower.encoder.layers"):
            hidden = self._layer(tower, name, hidden, angles)
            yield hidden
        return self._pooled(tower, hidden.reshape(rows, columns, -1))
