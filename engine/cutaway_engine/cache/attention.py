"""Attention that the fused kernel cannot take as it comes: over keys as they are stored, or for too many rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import mlx.core as mx
from mlx_lm.models.base import create_causal_mask

from .. import device
from ..device import metal

# One plain array, or packed values with their scales and biases. Each is [batch, heads, tokens, width].
Parts = list[mx.array]
Attend = Callable[..., mx.array]  # of queries, with the fused kernel's options by name

_MOST_PACKED_ROWS = 32  # for more queries than this, a block is worth expanding
_EXPANDED_TOKENS = 512
_HIDDEN = -1e30


class StoredKeys(mx.array):
    """Keys with a cheaper way to attend to them. As an array they are lazy, and never computed if it is taken."""

    values: mx.array
    attend: Attend


def stored(keys: mx.array, values: mx.array, attend: Attend) -> tuple[mx.array, mx.array]:
    marked = StoredKeys(keys)
    marked.values = values
    marked.attend = attend
    return marked, values


def attend_in_pieces(
    fused: Attend, queries: mx.array, keys: mx.array, values: mx.array, *, mask: Any = None, **options: Any
) -> mx.array:
    """A draft may have more rows than Metal fuses for these heads. Then they go a few at a time."""
    _, heads, rows, width = queries.shape
    most = 0
    if 1 < rows <= metal.MOST_VECTOR_ROWS and device.detect_device().kind == "metal":
        _, kv_heads, held, _ = keys.shape
        most = metal.fused_rows(heads // kv_heads, width, held - rows, has_array_mask=isinstance(mask, mx.array))
    if not 0 < most < rows:
        return fused(queries, keys, values, mask=mask, **options)
    if isinstance(mask, mx.array):
        mask = mx.broadcast_to(mask, (*mask.shape[:-2], rows, held))
    pieces = []
    for start in range(0, rows, most):
        end = min(start + most, rows)
        visible = held - (rows - end) if isinstance(mask, str) else held  # "causal" lines the last rows up
        seen = mask[..., start:end, :] if isinstance(mask, mx.array) else mask
        pieces.append(fused(queries[:, :, start:end], *cut([keys, values], 0, visible), mask=seen, **options))
    return mx.concatenate(pieces, axis=2)


def cut(parts: Parts, start: int, end: int) -> Parts:
    return [part[:, :, start:end] for part in parts]


@dataclass(frozen=True, slots=True)
class KeyRun:
    """A run of tokens' keys and values. If they are quantised, their width was padded to a multiple of the group."""

    keys: Parts
    values: Parts
    group: int
    bits: int | None
    value_width: int

    def __len__(self) -> int:
        return self.keys[0].shape[2]

    def _times(self, left: mx.array, parts: Parts, *, transpose: bool, expand: bool) -> mx.array:
        right = parts[0]
        if self.bits is not None:
            if not expand:
                return self._times_packed(left, parts, transpose=transpose)
            right = mx.dequantize(right, parts[1], parts[2], self.group, self.bits)
        return left @ (right.swapaxes(2, 3) if transpose else right)

    def _times_packed(self, left: mx.array, parts: Parts, *, transpose: bool) -> mx.array:
        # left: [batch, key heads, rows, width or tokens]
        is_few = left.shape[2] <= metal.MOST_ROWS_WORTH_SPLITTING
        if transpose or not is_few or device.detect_device().kind != "metal":
            return mx.quantized_matmul(left, parts[0], parts[1], parts[2], transpose, self.group, self.bits)
        # Each row is a product of its own, so that Metal shares its sum over the tokens among threads.
        packed, scales, biases = (mx.expand_dims(part, 2) for part in parts)
        each_alone = mx.expand_dims(left, 3)
        return mx.quantized_matmul(each_alone, packed, scales, biases, False, self.group, self.bits).squeeze(3)

    def blocks(self, queries: mx.array, mask: mx.array | None) -> Iterator[tuple[mx.array, mx.array]]:
        """For each block of keys, its attention alone and the log of its total weight."""
        batch, heads, rows, width = queries.shape
        _, kv_heads, held, _ = self.keys[0].shape
        # The heads that share keys become more rows, so that those keys are read once.
        grouped = queries.reshape(batch, kv_heads, -1, width)
        if self.bits and (short := -width % self.group):
            grouped = mx.pad(grouped, [(0, 0), (0, 0), (0, 0), (0, short)])
        expand = rows > _MOST_PACKED_ROWS
        size = _EXPANDED_TOKENS if expand else held
        for start in range(0, held, size):
            scores = self._times(grouped, cut(self.keys, start, start + size), transpose=True, expand=expand)
            scores = scores.reshape(batch, heads, rows, -1).astype(mx.float32)
            if mask is not None:
                seen = mask[..., start : start + size]
                scores = (
                    mx.where(seen, scores, _HIDDEN)
                    if mask.dtype == mx.bool_
                    else mx.maximum(scores + seen, _HIDDEN)
                )
            weights = mx.softmax(scores, axis=-1).astype(queries.dtype).reshape(*grouped.shape[:3], -1)
            mixed = self._times(weights, cut(self.values, start, start + size), transpose=False, expand=expand)
            yield mixed.reshape(batch, heads, rows, -1), mx.logsumexp(scores, axis=-1, keepdims=True)


def attend_in_blocks(
    runs: Sequence[KeyRun],
    queries: mx.array,
    *,
    scale: float,
    mask: mx.array | str | None = None,
    sinks: mx.array | None = None,
) -> mx.array:
    """Attention over runs that lie end to end."""
    # queries and the result: [batch, heads, rows, width]
    rows = queries.shape[2]
    ends = list(accumulate(map(len, runs)))
    seen = create_causal_mask(rows, ends[-1] - rows) if isinstance(mask, str) else mask
    scaled = queries * scale
    blocks = (
        block
        for run, end in zip(runs, ends, strict=True)
        for block in run.blocks(scaled, None if seen is None else seen[..., end - len(run) : end])
    )
    return _merge(blocks, sinks)[..., : runs[0].value_width].astype(queries.dtype)


def attend_after_base(
    base: KeyRun, tails: Sequence[KeyRun], queries: mx.array, *, scale: float, sinks: mx.array | None = None
) -> mx.array:
    """One token for each of several samples. Their prompt's keys are read once, and each has a tail of its own."""
    # queries and the result: [samples, heads, 1, width]
    scaled = queries * scale
    mixed, total = next(base.blocks(scaled.swapaxes(0, 2), None))
    each = (next(tail.blocks(query, None)) for tail, query in zip(tails, mx.split(scaled, len(tails)), strict=True))
    own_mixed, own_total = (mx.concatenate(list(rows)) for rows in zip(*each, strict=True))
    blocks = [(mixed.swapaxes(0, 2), total.swapaxes(0, 2)), (own_mixed, own_total)]
    return _merge(iter(blocks), sinks)[..., : base.value_width].astype(queries.dtype)


def _merge(blocks: Iterator[tuple[mx.array, mx.array]], sinks: mx.array | None) -> mx.array:
    """Each block's result counts by its share of the weight."""
    mixed, total = next(blocks)
    for other, other_total in blocks:
        mixed = other + (mixed - other) * mx.sigmoid(total - other_total)
        total = mx.logaddexp(total, other_total)
    if sinks is not None:  # a sink takes its share of the weight, and adds nothing
        mixed = mixed * mx.sigmoid(total - sinks[:, None, None])
    return mixed
