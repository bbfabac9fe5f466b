"""Putting one expert into a slot, in the form that the model would hold it in.

It is written straight into the slots' memory, which the processor shares with the GPU. An update through MLX
would copy all the slots whenever anything else still referred to them.
"""

from collections.abc import Callable
from functools import partial

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_unflatten

from .files import WeightFiles
from .locate import Placement, StoredProjection
from .share import ON_DISK

Source = Callable[[int, np.ndarray], None]  # writes its part of an expert into a slot's bytes


def _bytes_of(array: mx.array) -> np.ndarray:
    """The array's own memory: [experts or slots, bytes]."""
    return np.frombuffer(memoryview(array), np.uint8).reshape(len(array), -1)  # type: ignore[arg-type]


def _read(files: WeightFiles, place: Placement, expert: int, target: np.ndarray) -> None:
    path, start = place.starts[expert]
    rows = place.rows
    start += rows[0] * place.row_bytes
    if rows.step == 1:
        files.read_into(target, path, start)
        return
    span = np.empty((rows[-1] - rows[0] + 1, place.row_bytes), np.uint8)
    files.read_into(span.reshape(-1), path, start)
    target.reshape(len(rows), -1)[:] = span[:: rows.step]


def _fetch(files: WeightFiles, place: Placement, expert: int) -> np.ndarray:
    # the result: [rows, bytes]
    fetched = np.empty((len(place.rows), place.row_bytes), np.uint8)
    _read(files, place, expert, fetched.reshape(-1))
    return fetched


def _widen(files: WeightFiles, place: Placement, dtype: mx.Dtype, expert: int, target: np.ndarray) -> None:
    """From 16 bits to the f32 that a CPU computes in."""
    halves = _fetch(files, place, expert).reshape(-1)
    if dtype == mx.bfloat16:  # which is the upper half of an f32
        np.left_shift(halves.view(np.uint16), 16, out=target.view(np.uint32), dtype=np.uint32)
    else:
        target.view(np.float32)[:] = halves.view(np.float16)


def _expand(files: WeightFiles, stored: StoredProjection, expert: int, target: np.ndarray) -> None:
    """As `quantize.expand` does, for a CPU with no kernel for this packing."""
    read = {
        kind: mx.array(_fetch(files, place, expert)).view(dtype) for kind, (place, dtype) in stored.arrays.items()
    }
    wide = {kind: a.astype(mx.float32) if mx.issubdtype(a.dtype, mx.floating) else a for kind, a in read.items()}
    weight = mx.dequantize(wide["weight"], wide["scales"], wide.get("biases"), **stored.packing)
    target[:] = _bytes_of(weight.astype(mx.float32)[None])[0]


def _copy(held: np.ndarray, expert: int, target: np.ndarray) -> None:
    target[:] = held[expert]


class Filler:
    """Swaps a layer's arrays for ones with a few slots, and knows where the contents of each come from."""

    def __init__(
        self,
        layer: nn.Module,
        arrays: dict[str, mx.array],
        stored: dict[str, StoredProjection],
        files: WeightFiles,
        slots: int,
    ) -> None:
        self.uses_mlx = False  # then only the engine's thread may fill
        self._parts: list[tuple[Source, np.ndarray]] = []
        for name, array in arrays.items():
            projection, kind = name.partition(".")[0], name.rpartition(".")[2]
            source: Source
            if kind not in ON_DISK:
                source = partial(_copy, _bytes_of(mx.contiguous(array)))
            elif stored[projection].packing and kind == "weight" and array.dtype == mx.float32:
                source = partial(_expand, files, stored[projection])
                self.uses_mlx = True
            else:
                place, dtype = stored[projection].arrays[kind]
                source = (
                    partial(_read, files, place) if dtype == array.dtype else partial(_widen, files, place, dtype)
                )
            empty = mx.zeros((slots, *array.shape[1:]), array.dtype)
            layer.update(tree_unflatten([(name, empty)]))
            self._parts.append((source, _bytes_of(empty)))

    def fill(self, expert: int, slot: int) -> None:
        for source, slots in self._parts:
            source(expert, slots[slot])
