"""Several replies that go on from one cache as a batch, with no copy of its full layers."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_map

from .attention import stored
from .kv_cache import KVCache
from .layers import FullLayer, Layer

_PROMPT = -1


def _with_rows(snapshot: list[Any], rows: Sequence[int]) -> list[Any]:
    chosen = mx.array(list(rows))
    return list(tree_map(lambda leaf: leaf[chosen] if isinstance(leaf, mx.array) else leaf, snapshot))


class _SharedLayer:
    """Puts a batch's tokens side by side in a full layer. A mask shows each reply the prompt and its own."""

    def __init__(self, layer: FullLayer, fork: "Fork") -> None:
        self._layer = layer
        self._fork = fork
        self.offset = layer.offset

    def make_mask(self, count: int, return_array: bool = False, window_size: int | None = None) -> mx.array:
        return self._fork.mask(window_size)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        # keys, values: [replies, heads, 1, width]
        held = self._layer.update_and_fetch(keys.swapaxes(0, 2), values.swapaxes(0, 2))
        self.offset += 1

        def attend(queries: mx.array, *, mask: mx.array, **options: Any) -> mx.array:
            as_rows = queries.swapaxes(0, 2)  # [1, heads, replies, width]
            mixed = mx.fast.scaled_dot_product_attention(as_rows, *held, mask=mask.swapaxes(0, 2), **options)
            return mixed.swapaxes(0, 2)

        each_keys, each_values = (mx.broadcast_to(array, (len(keys), *array.shape[1:])) for array in held)
        return stored(each_keys, each_values, attend)


class Fork:
    """Owns what a batch adds to a cache, and takes all of it out again when it is closed."""

    def __init__(self, kv_cache: KVCache, count: int, each: int, room: int) -> None:
        """Each of `count` replies may read `each` tokens, and all of them together `room`."""
        self._kv_cache = kv_cache
        self._steps_left = each
        self._end = len(kv_cache) + room
        self._replies = np.arange(count)
        self._owners = np.full(len(kv_cache), _PROMPT)  # of each token in the full layers
        self._positions = np.arange(len(kv_cache))
        self._own: list[Layer] = []  # sliding and recurrent layers are small, and get a row for each reply
        self._caches: list[Any] = []
        for layer, fresh in zip(kv_cache.layers, kv_cache.layout.make_layers(), strict=True):
            if isinstance(layer, FullLayer):
                layer.set_limit(max(self._end, kv_cache.window))
                self._caches.append(_SharedLayer(layer, self))
            else:
                fresh.restore(_with_rows(layer.snapshot(), [0] * count))
                self._own.append(fresh)
                self._caches.append(fresh.cache)

    @property
    def has_room(self) -> bool:
        return self._steps_left > 0 and len(self._owners) + len(self._replies) <= self._end

    def mask(self, window: int | None) -> mx.array:
        seen = (self._owners == _PROMPT) | (self._owners == self._replies[:, None])
        if window:
            seen &= self._positions > self._positions[-1] - window
        return mx.array(seen[:, None, None])  # [replies, 1, 1, held]

    def feed(self, tokens: mx.array) -> mx.array:
        # tokens: [replies]; the result: [replies, vocabulary]
        self._steps_left -= 1
        self._owners = np.append(self._owners, self._replies)
        self._positions = np.append(self._positions, [self._positions[-1] + 1] * len(self._replies))
        return self._kv_cache.forward.batch(tokens, self._caches)

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows of the batch alone."""
        self._replies = self._replies[list(rows)]
        for layer in self._own:
            layer.restore(_with_rows(layer.snapshot(), rows))

    def close(self) -> None:
        for layer in self._kv_cache.full_layers:
            layer.rewind(layer.held - len(self._kv_cache))
        self._kv_cache.set_window(self._kv_cache.window)
