"""SmolVLM and Idefics3: square tiles and a view of the whole, each through SigLIP."""

from typing import TYPE_CHECKING

import mlx.core as mx
import numpy as np

from ..picture import Picture
from ..text.picture_tokens import run_text
from .family import Encoding, Family, Grid, whole_grid
from .tower import Tower, attend, blocks_of, gelu_tanh

if TYPE_CHECKING:
    from PIL import Image

_AROUND = "<fake_token_around_image>"


def _fitted(width: int, height: int, longest: int) -> tuple[int, int]:
    """With this longest side, larger or smaller, and an even shorter one."""
    ratio = width / height
    shorter = int(longest / ratio) if width >= height else int(longest * ratio)
    shorter = max(shorter + shorter % 2, 1)
    return (longest, shorter) if width >= height else (shorter, longest)


class SmolVlm(Family):
    """Cuts a picture into tiles, and shuffles each tile's patches into a few tokens."""

    prefixes = ("vision_model.", "connector.")

    @property
    def _tile(self) -> int:
        return int(self.vision["image_size"])

    @property
    def _side(self) -> int:
        """A tile's side in tokens."""
        return int(self._tile // self.vision["patch_size"] // self.config.get("scale_factor", 2))

    def _size(self, picture: Picture) -> tuple[int, int]:
        longest = self.processor.get("size", {}).get("longest_edge", 4 * self._tile)
        return _fitted(picture.width, picture.height, longest)

    def _tiling(self, picture: Picture) -> tuple[int, int]:
        """Rows and columns of tiles; none where the whole is one tile."""
        width, height = self._size(picture)
        along = -(-max(width, height) // self._tile)
        if along == 1 or not self.processor.get("do_image_splitting", True):
            return 0, 0
        across = max(-(-(along * self._tile * min(width, height) // max(width, height)) // self._tile), 1)
        return (across, along) if width >= height else (along, across)

    def spell(self, picture: Picture) -> str:
        rows, columns = self._tiling(picture)
        each = self._side**2
        text = ""
        for tile in range(rows * columns):
            row, column = divmod(tile, columns)
            text += f"{_AROUND}<row_{row + 1}_col_{column + 1}>{run_text(picture, tile * each, each)}"
            text += "\n" if column == columns - 1 else ""
        text += "\n" if rows else ""
        return f"{text}{_AROUND}<global-img>{run_text(picture, rows * columns * each, each)}{_AROUND}"

    def grids(self, picture: Picture) -> list[Grid]:
        rows, columns = self._tiling(picture)
        side = self._side
        places = np.arange(rows * columns * side**2).reshape(rows, columns, side, side).swapaxes(1, 2)
        tiled = [Grid(columns * side, tuple(places.ravel().tolist()))] if rows else []
        return [*tiled, whole_grid(side, side, first=places.size)]

    def views(self, picture: Picture) -> list["Image.Image"]:
        from PIL import Image

        tile = self._tile
        rows, columns = self._tiling(picture)
        image = picture.image().resize(self._size(picture), Image.Resampling.LANCZOS)
        if rows:
            image = image.resize((columns * tile, rows * tile), Image.Resampling.LANCZOS)
        corners = [(column * tile, row * tile) for row in range(rows) for column in range(columns)]
        tiles = [image.crop((left, top, left + tile, top + tile)) for left, top in corners]
        return [*tiles, image.resize((tile, tile), Image.Resampling.LANCZOS)]

    def _layer(self, tower: Tower, name: str, hidden: mx.array) -> mx.array:
        normed = tower.layer_norm(f"{name}.layer_norm1", hidden)
        shape = (len(hidden), self.vision.get("num_attention_heads", 16), -1)
        queries, keys, values = (
            tower.dense(f"{name}.self_attn.{part}_proj", normed).reshape(shape) for part in "qkv"
        )
        hidden += tower.dense(f"{name}.self_attn.out_proj", attend(queries, keys, values, keys.shape[-1] ** -0.5))
        wide = tower.dense(f"{name}.mlp.fc1", tower.layer_norm(f"{name}.layer_norm2", hidden))
        return hidden + tower.dense(f"{name}.mlp.fc2", gelu_tanh(wide))

    def _encode_view(self, tower: Tower, view: "Image.Image") -> Encoding:
        patch = self.vision["patch_size"]
        hidden = tower.convolve(
            "vision_model.embeddings.patch_embedding", blocks_of(self.pixels(view), patch).flatten(1)
        )
        hidden += tower.weights["vision_model.embeddings.position_embedding.weight"]
        for name in tower.layers("vision_model.encoder.layers"):
            hidden = self._layer(tower, name, hidden)
            yield hidden
        grid = tower.layer_norm("vision_model.post_layernorm", hidden).reshape(
            self._tile // patch, self._tile // patch, -1
        )
        shuffled = blocks_of(grid, len(grid) // self._side).flatten(1)
        return tower.dense("connector.modality_projection.proj", shuffled)

    def encode(self, tower: Tower, picture: Picture) -> Encoding:
        encoded: dict[bytes, mx.array] = {}  # a screenshot's empty tiles are all the same
        views = self.views(picture)
        for view in views:
            if view.tobytes() not in encoded:
                encoded[view.tobytes()] = yield from self._encode_view(tower, view)
        return mx.concatenate([encoded[view.tobytes()] for view in views])
