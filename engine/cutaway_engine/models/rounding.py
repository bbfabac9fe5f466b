"""Weighted rounding: each group's scale and bias are fitted to the columns that the model leans on most.

The format is MLX's own. The search is written once, in operations that MLX and numpy share: a GPU runs it in MLX,
and a CPU in numpy, where MLX's element-wise operations are slow.
"""

import functools
import os
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np

from .. import device

Array = Any  # numpy's or MLX's
Packed = tuple[Array, Array, Array]  # words, scales and biases

STEP = 2**23  # weights that are rounded before another job may run
_TILE = 2**17  # weights that a CPU's thread takes at once, so that they stay in its cache
_MOST_THREADS = 4  # they take turns at the Python between operations
_LEAST_SHARE = 0.03  # of its group's mean importance, for every column: another text may lean on it
# The grids that are tried: how many levels a group's lowest and highest weights lie beyond the grid's ends.
# These are the six that together left the least error in SmolLM2's matrices. Ten more took off another 2 %.
_OVERHANGS = ((0.2, 0.2), (0.6, -0.2), (0.0, 0.4), (0.4, 0.0), (-0.6, 0.2), (0.0, -0.6))
_TINY = 1e-12
_UNSTORED_BITS = {mx.bfloat16: 16, mx.float16: 13}  # of an f32


@dataclass(frozen=True, slots=True)
class Packing:
    """How a matrix is stored."""

    group_size: int
    bits: int
    dtype: mx.Dtype  # of its scales and biases


def _as_stored(xp: Any, values: Array, dtype: mx.Dtype) -> Array:
    """The nearest values of a narrower type, still in f32, since numpy has no bf16."""
    unit = 1 << _UNSTORED_BITS.get(dtype, 0)
    return ((values.view(xp.int32) + unit // 2) & -unit).view(xp.float32)


def _words(xp: Any, levels: Array, bits: int) -> Array:
    """Each 32 levels fill `bits` words, lowest bit first."""
    # levels: [group size, groups]; the result: [groups, words]
    runs = levels.astype(xp.uint32).reshape(-1, 32, levels.shape[1])
    words: list[Array] = [xp.zeros_like(runs[:, 0])] * bits
    for place in range(32):
        word, shift = divmod(place * bits, 32)
        words[word] = words[word] | (runs[:, place] << shift)
        if shift + bits > 32:
            words[word + 1] = runs[:, place] >> (32 - shift)
    return xp.stack(words, axis=1).reshape(-1, levels.shape[1]).T


def _search(xp: Any, packing: Packing, weights: Array, shares: Array) -> Packed:
    """Try a few grids on every group, fit each by weighted least squares, and keep the one with the least error."""
    # Both are [groups, group size]. With the groups along the last axis, every operation runs over long rows.
    weights, shares = (part.T.flatten().reshape(packing.group_size, -1) for part in (weights, shares))
    top = 2**packing.bits - 1
    mean = (shares * weights).sum(axis=0)
    centred = weights - mean
    variance = (shares * centred * centred).sum(axis=0)
    lowest = centred.min(axis=0)
    span = centred.max(axis=0) - lowest

    def fit(scale: Array, mean_level: Array) -> tuple[Array, Array, Array]:
        """Round to a grid. Gives the error of the best grid for those levels, its scale, and the mean's level."""
        per_unit = 1 / xp.maximum(scale, _TINY)
        # Sums over the misses, which are small, keep their precision where sums over the levels would not.
        misses = centred * per_unit
        misses += mean_level
        misses -= xp.clip(xp.round(misses), 0, top)
        weighted = shares * misses
        mean_miss = weighted.sum(axis=0)
        misses *= weighted
        of_misses = misses.sum(axis=0) - mean_miss * mean_miss
        weighted *= centred
        of_both = weighted.sum(axis=0) * per_unit
        of_levels = xp.maximum(variance * per_unit * per_unit - 2 * of_both + of_misses, _TINY)
        stretch = (of_both - of_misses) / of_levels
        error = (of_misses - stretch * stretch * of_levels) * scale * scale
        return error, scale * (1 + stretch), mean_level - mean_miss

    def fit_overhanging(below: float, above: float) -> tuple[Array, Array, Array]:
        scale = xp.maximum(span / (top + below + above), _TINY)
        return fit(scale, -lowest / scale - below)

    def better(best: tuple[Array, ...], tried: tuple[Array, ...]) -> tuple[Array, ...]:
        wins = tried[0] < best[0]
        return tuple(xp.where(wins, new, old) for new, old in zip(tried, best, strict=True))

    _, scale, mean_level = functools.reduce(better, (fit_overhanging(*ends) for ends in _OVERHANGS))
    _, scale, mean_level = fit(scale, mean_level)
    scale = _as_stored(xp, xp.maximum(scale, _TINY), packing.dtype)
    bias = _as_stored(xp, mean - mean_level * scale, packing.dtype)
    return _words(xp, xp.clip(xp.round((weights - bias) / scale), 0, top), packing.bits), scale, bias


@functools.cache
def _compiled(packing: Packing) -> Callable[[mx.array, mx.array], Packed]:
    return mx.compile(functools.partial(_search, mx, packing))


def _in_mlx(packing: Packing, rows: mx.array, shares: mx.array, owners: np.ndarray) -> Packed:
    groups = (-1, packing.group_size)
    return _compiled(packing)(rows.reshape(groups), shares[mx.array(owners)].reshape(groups))


def _in_numpy(packing: Packing, rows: mx.array, shares: mx.array, owners: np.ndarray) -> Packed:
    groups = (-1, packing.group_size)
    weights, table = np.asarray(rows), np.asarray(shares)
    count = max(_TILE // rows.shape[1], 1)

    def search(start: int) -> Packed:
        tile = slice(start, start + count)
        return _search(np, packing, weights[tile].reshape(groups), table[owners[tile]].reshape(groups))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "cutaway-rounding") as pool:
        tiles = list(pool.map(search, range(0, len(weights), count)))
    words, scales, biases = (mx.array(np.concatenate(parts)) for parts in zip(*tiles, strict=True))
    return words, scales, biases


def _shares(importance: mx.array, group_size: int) -> mx.array:
    """Each column's part of its group's importance."""
    groups = mx.where(mx.isfinite(importance), importance, 0).reshape(-1, group_size)
    groups = groups + _LEAST_SHARE * groups.mean(axis=1, keepdims=True) + _TINY
    return (groups / groups.sum(axis=1, keepdims=True)).reshape(-1, importance.shape[-1])


def round_weights(weight: mx.array, importance: mx.array, packing: Packing) -> Generator[int, None, Packed]:
    """What `mx.quantize` gives, with less error where it matters. Yields the count of weights in each step."""
    # weight: [rows, columns] or [experts, rows, columns]; importance: [columns] or [experts, columns]
    search = _in_numpy if device.prefers_f32() else _in_mlx
    shares = _shares(importance, packing.group_size)
    rows = weight.reshape(-1, weight.shape[-1])
    owners = np.arange(len(rows), dtype=np.int32) // (len(rows) // len(shares))  # each row's expert
    count = max(STEP // rows.shape[1], 1)
    steps = []
    for start in range(0, len(rows), count):
        piece = rows[start : start + count].astype(mx.float32)
        words, scales, biases = search(packing, piece, shares, owners[start : start + count])
        steps.append((words, scales.astype(packing.dtype), biases.astype(packing.dtype)))
        mx.eval(steps[-1])
        yield piece.size
    words, scales, biases = (
        mx.concatenate(list(parts)).reshape(*weight.shape[:-1], -1) for parts in zip(*steps, strict=True)
    )
    mx.eval(words, scales, biases)
    return words, scales, biases
