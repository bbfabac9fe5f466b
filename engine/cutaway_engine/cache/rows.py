"""Several conversations' layers as the rows of one batch. They share the projections, and each attends to its own keys.

Nothing is padded, and no keys are copied.
"""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import ArraysCache

from .attention import attend_after_base, stored
from .layers import FullLayer, Layer, SlidingLayer, TailLayer


class _RowMasks(list[Any]):
    """A mask for each row, which a model passes on to attention as it would one array."""


class AttentionRows:
    """One attention layer of each conversation, in the shape that mlx-lm asks of a cache."""

    def __init__(self, layers: Sequence[FullLayer | SlidingLayer]) -> None:
        self._layers = layers
        self.was_attended = False
        bases = {layer.base if isinstance(layer, TailLayer) else None for layer in layers}
        self._base = bases.pop() if len(bases) == 1 else None  # if all the rows are samples of one prompt

    @property
    def offset(self) -> mx.array:
        return mx.array([layer.offset for layer in self._layers])

    def make_mask(self, count: int, return_array: bool = False, window_size: int | None = None) -> _RowMasks:
        return _RowMasks(layer.make_mask(count, return_array, window_size) for layer in self._layers)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        # keys, values: [rows, heads, 1, width]
        rows = len(self._layers)
        new = zip(self._layers, mx.split(keys, rows), mx.split(values, rows), strict=True)
        held = [layer.update_and_fetch(key, value) for layer, key, value in new]

        def attend(queries: mx.array, *, mask: _RowMasks | None = None, **options: Any) -> mx.array:
            self.was_attended = mask is None or isinstance(mask, _RowMasks)
            if self._base and all(seen is None for seen in mask or ()):
                tails = [layer.as_stored() for layer in self._layers]
                return attend_after_base(self._base.as_stored(), tails, queries, **options)
            each = zip(mx.split(queries, rows), held, mask or [None] * rows, strict=True)
            attention = mx.fast.scaled_dot_product_attention
            return mx.concatenate([attention(query, *own, mask=seen, **options) for query, own, seen in each])

        return stored(keys, values, attend)


class BatchLayers:
    """The caches for one pass over several conversations. `hand_back` ends it."""

    def __init__(self, conversations: Sequence[Sequence[Layer]]) -> None:
        self._depths = list(zip(*conversations, strict=True))  # for each depth, every conversation's layer
        self.caches: list[Any] = [_as_rows(layers) for layers in self._depths]

    def hand_back(self) -> None:
        """Attention layers wrote to their own buffers. Recurrent state was stacked, and goes back row by row."""
        for cache, layers in zip(self.caches, self._depths, strict=True):
            if isinstance(cache, ArraysCache):
                for row, layer in enumerate(layers):
                    layer.cache.cache = cache.extract(row).cache


def _as_rows(layers: Sequence[Any]) -> Any:
    if isinstance(layers[0], FullLayer | SlidingLayer):
        return AttentionRows(layers)
    # Its own `merge` writes each row into zeros, which takes a kernel for each.
    stacked = ArraysCache(len(layers[0].cache.cache))
    stacked.cache = [
        mx.concatenate(list(rows)) for rows in zip(*(layer.cache.cache for layer in layers), strict=True)
    ]
    return stacked
