"""Per-layer state, in the shape that mlx-lm's attention asks of a cache.

Nothing here may have an attribute called `bits`: that selects mlx-lm's quantised attention, which several
architectures lack. Quantised layers hand attention `StoredKeys` instead.
"""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import mlx.core as mx
from mlx.utils import tree_flatten, tree_map
from mlx_lm.models.base import create_causal_mask
from mlx_lm.models.cache import KVCache

from .attention import KeyRun, Parts, attend_in_blocks, cut, stored

GROWTH = 256
MAX_CHECKPOINTS = 4
REWIND_MARGIN = 32  # what a sliding layer keeps beyond its window, so that drafts can be taken back
_SLIDING_SLACK = 96


def arrays_in(tree: Any) -> list[mx.array]:
    return [leaf for _, leaf in tree_flatten(tree) if isinstance(leaf, mx.array)]


def detach(tree: Any) -> Any:
    """New handles on the same data: writing to an array changes the handle, and so any alias of it."""
    return tree_map(lambda leaf: copy.copy(leaf) if isinstance(leaf, mx.array) else leaf, tree)


def _join(*pieces: Parts, capacity: int = 0) -> Parts:
    """A fresh copy of the pieces, end to end, padded to `capacity`."""
    joined = []
    for column in zip(*(piece for piece in pieces if piece), strict=True):
        batch, heads, _, width = column[0].shape
        spare = max(capacity - sum(part.shape[2] for part in column), 0)
        joined.append(mx.concatenate([*column, mx.zeros((batch, heads, spare, width), column[0].dtype)], axis=2))
    return joined


@dataclass(frozen=True, eq=False)
class Rope:
    """A layer's rotation, without the extra scaling that YaRN's module would apply a second time."""

    dims: int
    traditional: bool
    base: float | None
    scale: float
    freqs: mx.array | None

    def shift(self, keys: mx.array, distances: mx.array) -> mx.array:
        # keys: [1, heads, tokens, width]; distances: [tokens]
        each_alone = keys.transpose(2, 1, 0, 3).astype(mx.float32)  # [tokens, heads, 1, width]
        moved = mx.fast.rope(
            each_alone,
            self.dims,
            traditional=self.traditional,
            base=self.base,
            scale=self.scale,
            offset=distances,
            freqs=self.freqs,
        )
        return moved.transpose(2, 1, 0, 3).astype(keys.dtype)


class AttentionLayer:
    """Keys and values in a buffer that grows in steps, up to `limit` tokens."""

    is_recurrent = False

    def __init__(self, kv_bits: int | None, limit: int) -> None:
        self._kv_bits = kv_bits
        self.limit = limit
        self._group = 32 if kv_bits == 4 else 64
        self._keys: Parts = []
        self._values: Parts = []
        self._widths = [0, 0]
        self.held = 0
        self.offset = 0  # the next token's position, which runs on when tokens are dropped

    @property
    def cache(self) -> Any:
        return self

    @property
    def capacity(self) -> int:
        return self._keys[0].shape[2] if self._keys else 0

    def arrays(self) -> Parts:
        return self._keys + self._values

    def _pack(self, array: mx.array) -> Parts:
        if self._kv_bits is None:
            return [array]
        if short := -array.shape[3] % self._group:
            array = mx.pad(array, [(0, 0), (0, 0), (0, 0), (0, short)])
        return list(mx.quantize(array, self._group, self._kv_bits))

    def _unpack(self, parts: Parts, width: int) -> mx.array:
        if self._kv_bits is None:
            return parts[0]
        return mx.dequantize(parts[0], parts[1], parts[2], self._group, self._kv_bits)[..., :width]

    def as_stored(self, start: int = 0) -> KeyRun:
        keys = cut(self._keys, start, self.held)
        values = cut(self._values, start, self.held)
        return KeyRun(keys, values, self._group, self._kv_bits, self._widths[1])

    def read(self, start: int = 0) -> tuple[mx.array, mx.array]:
        run = self.as_stored(start)
        plain = self._unpack(run.keys, self._widths[0]), self._unpack(run.values, self._widths[1])
        return plain if self._kv_bits is None else stored(*plain, partial(attend_in_blocks, [run]))

    def _reallocate(self, start: int, needed: int) -> None:
        """Move the tokens from `start` on into a buffer with room for `needed`."""
        capacity = max(min(-(-needed // GROWTH) * GROWTH, self.limit), needed)
        self._keys = _join(cut(self._keys, start, self.held), capacity=capacity)
        self._values = _join(cut(self._values, start, self.held), capacity=capacity)
        self.held -= start

    def _append(self, keys: mx.array, values: mx.array) -> None:
        self.put([self._pack(keys), self._pack(values), [keys.shape[3], values.shape[3]]])

    def put(self, block: list[Any], coming: int = 0) -> None:
        """Add keys and values as they are stored, with room for the tokens that are still `coming`."""
        keys, values, widths = block
        count = keys[0].shape[2]
        if not self._keys:
            self._keys = cut(keys, 0, 0)
            self._values = cut(values, 0, 0)
            self._widths = widths
        if self.held + count > self.capacity:
            self._reallocate(0, self.held + count + coming)
        for buffer, part in zip(self._keys + self._values, keys + values, strict=True):
            buffer[:, :, self.held : self.held + count] = part
        self.held += count
        self.offset += count

    def rewind(self, count: int) -> None:
        self.held -= count
        self.offset -= count

    def snapshot(self) -> list[Any]:
        # The whole buffers, spare room included: saving a slice would first copy it.
        return [detach(self._keys), detach(self._values), list(self._widths), self.held, self.offset]

    def restore(self, snapshot: list[Any]) -> None:
        self._keys, self._values, self._widths, self.held, self.offset = detach(snapshot[:5])


def _mask(count: int, before: int, return_array: bool, window: int | None) -> mx.array | str | None:
    if window is not None and before + count > window:
        limited: mx.array = create_causal_mask(count, before, window_size=window)
        return limited
    if count == 1:
        return None
    return create_causal_mask(count, before) if return_array else "causal"


class FullLayer(AttentionLayer):
    """A layer that attends to the whole window, and so is the one that rotates."""

    def __init__(self, kv_bits: int | None, rope: Rope | None = None) -> None:
        super().__init__(kv_bits, limit=2**31)
        self.rope = rope
        self._untouched: Parts = []  # the leading keys as first computed, for those that have been moved

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        self._append(keys, values)
        return self.read()

    def make_mask(self, count: int, return_array: bool = False, window_size: int | None = None) -> Any:
        return _mask(count, self.held, return_array, window_size)

    def arrays(self) -> Parts:
        return super().arrays() + self._untouched

    def can_rewind(self, count: int) -> bool:
        return True

    def rewind(self, count: int) -> None:
        super().rewind(count)
        if self._untouched and self._untouched[0].shape[2] > self.held:
            self._untouched = _join(cut(self._untouched, 0, self.held))

    def set_limit(self, limit: int) -> None:
        self.limit = limit
        if self.capacity > limit:
            self.compact()

    def compact(self) -> None:
        if self._keys:
            self._reallocate(0, self.held)

    def block(self, start: int, end: int) -> list[Any]:
        """What `put` takes, with the keys as first computed: so no rotation changes it."""
        copied = self._untouched[0].shape[2] if self._untouched else 0
        if start < copied:
            keys = _join(cut(self._untouched, start, end), cut(self._keys, min(copied, end), end))
        else:
            keys = cut(self._keys, start, end)
        return [keys, cut(self._values, start, end), self._widths]

    def drop(self, start: int, end: int, distances: mx.array) -> None:
        """Delete a span, and move each key before it to `distances` past where it was computed."""
        copied = self._untouched[0].shape[2] if self._untouched else 0
        leading = _join(cut(self._untouched, 0, start), cut(self._keys, min(copied, start), start))
        self._untouched = _join(leading, cut(self._untouched, end, max(copied, end)))
        if self.rope is not None:
            leading = self._pack(self.rope.shift(self._unpack(leading, self._widths[0]), distances))
        capacity = self.capacity
        self._keys = _join(leading, cut(self._keys, end, self.held), capacity=capacity)
        self._values = _join(cut(self._values, 0, start), cut(self._values, end, self.held), capacity=capacity)
        self.held -= end - start
        mx.async_eval(self.arrays())  # layer by layer, so that the cache is never held twice

    def snapshot(self) -> list[Any]:
        return [*super().snapshot(), detach(self._untouched)]

    def restore(self, snapshot: list[Any]) -> None:
        super().restore(snapshot)
        self._untouched = detach(snapshot[5])


class TailLayer(FullLayer):
    """Goes on from a `base` that several samples share and none changes. Its own buffers hold only what it adds."""

    def __init__(self, base: FullLayer) -> None:
        super().__init__(base._kv_bits, base.rope)
        self.base = base
        self.limit = base.limit
        self.offset = base.offset

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        self._append(keys, values)
        # Only a model that batches has such layers, and it never looks at the keys that it is handed.
        return stored(keys, values, partial(attend_in_blocks, [self.base.as_stored(), self.as_stored()]))

    def make_mask(self, count: int, return_array: bool = False, window_size: int | None = None) -> Any:
        return _mask(count, self.base.held + self.held, return_array, window_size)

    def whole(self) -> FullLayer:
        """A layer with its own copy of the base."""
        layer = FullLayer(self._kv_bits, self.rope)
        layer.restore(self.base.snapshot())
        layer.limit = self.limit
        if self.held:
            layer.put(self.block(0, self.held))
        layer.offset = self.offset
        return layer


class SlidingLayer(AttentionLayer):
    """A layer that attends to its last `size` tokens. They stay in order, so it can step back a little."""

    def __init__(self, kv_bits: int | None, size: int) -> None:
        super().__init__(kv_bits, limit=size + _SLIDING_SLACK)
        self.max_size = size
        self.ahead: mx.array | None = None  # the later tokens that each of a pass's may see too: [count, count]

    def _forget(self, incoming: int) -> None:
        kept = min(self.held, self.max_size + REWIND_MARGIN)
        self._reallocate(self.held - kept, max(kept + incoming, self.limit))

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        count = keys.shape[2]
        visible = min(self.held, self.max_size - 1)
        if self._keys and self.held + count > self.limit:
            self._forget(count)
        self._append(keys, values)
        fetched = self.read(self.held - count - visible)
        if self.capacity > self.limit:
            self._forget(0)
        return fetched

    def make_mask(self, count: int, return_array: bool = False, window_size: int | None = None) -> Any:
        before = min(self.held, self.max_size - 1)
        if self.ahead is None:
            return _mask(count, before, return_array, window_size or self.max_size)
        causal = create_causal_mask(count, before, window_size=window_size or self.max_size)
        return causal | mx.pad(self.ahead, [(0, 0), (before, 0)])

    def can_rewind(self, count: int) -> bool:
        return self.held == self.offset or self.held - count >= self.max_size - 1

    def snapshot(self) -> list[Any]:
        # A copy of just what attention can still see: a slice would keep the whole buffer alive.
        kept = min(self.held, self.max_size)
        keys, values = (_join(cut(parts, self.held - kept, self.held)) for parts in (self._keys, self._values))
        return [keys, values, list(self._widths), kept, self.offset]


class NativeLayer:
    """One of mlx-lm's own caches: recurrent state, or a kind that the layers above cannot stand in for."""

    def __init__(self, cache: Any) -> None:
        self.cache = cache
        self.is_recurrent = type(cache) is not KVCache  # or whatever else cannot always be trimmed

    def arrays(self) -> Parts:
        return arrays_in(self.cache.state)

    def can_rewind(self, count: int) -> bool:
        # A chunked cache claims that it can, but has dropped what it would need.
        return bool(self.cache.is_trimmable()) and not getattr(self.cache, "start_position", 0)

    def rewind(self, count: int) -> None:
        self.cache.trim(count)

    def snapshot(self) -> list[Any]:
        return [detach(self.cache.state)]

    def restore(self, snapshot: list[Any]) -> None:
        self.cache.state = detach(snapshot[0])


Layer = FullLayer | SlidingLayer | NativeLayer
