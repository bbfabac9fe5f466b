"""Where each expert's bytes are in the weights' files.

An architecture's `sanitize` renames, splits and stacks the arrays that it is given. We follow what it does to
lazy ones. Whatever else it does to an array, such as transposing it, leaves that with no known place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from ..installed import WEIGHTS, array_spans
from ..mlx_lm_compat import hooks
from .share import ON_DISK, Mixture


@dataclass(frozen=True, slots=True)
class Placement:
    """Each expert's matrix is some of the rows of a matrix in a file."""

    starts: Sequence[tuple[Path, int]]  # of each expert's matrix in the files
    rows: range
    row_bytes: int


@dataclass(frozen=True, slots=True)
class StoredProjection:
    """One projection of a layer's experts, as the files have it."""

    arrays: dict[str, tuple[Placement, mx.Dtype]]  # by their names in `ON_DISK`
    packing: dict[str, Any]  # the group size, bits and mode, if it is quantised


def _rows_chosen(key: Any) -> slice | None:
    """The middle of `[:, rows]`, `[:, rows, :]` or `[..., rows, :]`."""
    whole = slice(None)
    match key:
        case (slice() as first, slice() as rows) if first == whole:
            return rows
        case (first, slice() as rows, slice() as last) if last == whole:
            return rows if first is Ellipsis or (isinstance(first, slice) and first == whole) else None
    return None


class _Follower:
    """Knows the place of each array that is still made of a file's rows."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[mx.array, Placement]] = {}  # it holds the arrays, so that no id is used again

    def place_of(self, array: mx.array) -> Placement | None:
        return self._known[id(array)][1] if id(array) in self._known else None

    def _note(self, array: mx.array, place: Placement) -> None:
        self._known[id(array)] = array, place

    def begin(self, array: mx.array, path: Path, offset: int) -> None:
        if array.ndim < 2 or not array.size:
            return
        count, rows = (1, array.shape[0]) if array.ndim == 2 else array.shape[:2]
        size = array.nbytes // count
        starts = [(path, start) for start in range(offset, offset + array.nbytes, size)]
        self._note(array, Placement(starts, range(rows), size // rows))

    def _stack(self, result: mx.array, arrays: Sequence[mx.array], axis: int = 0) -> None:
        places = [place for array in arrays if array.dtype == result.dtype and (place := self.place_of(array))]
        if axis == 0 and result.ndim == 3 and len(places) == len(arrays):
            self._note(result, replace(places[0], starts=[place.starts[0] for place in places]))

    def follow(self, operation: str, result: Any, source: Any, *arguments: Any, **options: Any) -> None:
        if operation == "stack":
            self._stack(result, source, *arguments, **options)
        elif (place := self.place_of(source)) is None or source.ndim < 3:
            return
        elif operation == "split":
            done = 0
            for part in result if source.ndim == 3 else ():
                if part.shape[::2] == source.shape[::2]:
                    self._note(part, replace(place, rows=place.rows[done : done + part.shape[1]]))
                    done += part.shape[1]
        elif operation == "__getitem__":
            if source.ndim == 3 and (rows := _rows_chosen(arguments[0])) and place.rows[rows].step > 0:
                self._note(result, replace(place, rows=place.rows[rows]))
        elif result.ndim >= 3 and result.shape[:2] == source.shape[:2]:  # the bytes keep their order
            self._note(result, place)


def locate(module: nn.Module, folder: Path) -> dict[str, StoredProjection] | None:
    """By the names of a freshly opened model's projections. None if they cannot all be read where they lie."""
    follower = _Follower()
    weights: dict[str, mx.array] = {}
    for path in folder.glob(WEIGHTS):
        arrays: dict[str, mx.array] = mx.load(str(path))  # type: ignore[assignment]
        for name, span in array_spans(path).items():
            follower.begin(arrays[name], path, span.start)
        weights |= arrays
    if hasattr(module, "sanitize"):
        with hooks.watching_rearrangements(follower.follow):
            weights = module.sanitize(weights)

    found: dict[str, StoredProjection] = {}
    mixture = Mixture(module, per_token=1)
    for prefix, layer in mixture.layers.items():
        for name, array in mixture.arrays_of(layer).items():
            projection, _, kind = name.rpartition(".")
            if kind not in ON_DISK:
                continue
            stored = weights.get(f"{prefix}.{name}")
            if stored is None or (stored.shape, stored.dtype) != (array.shape, array.dtype):
                return None
            if (place := follower.place_of(stored)) is None:
                return None
            part = layer[projection]
            packing = {key: getattr(part, key) for key in ("group_size", "bits", "mode") if "scales" in part}
            entry = found.setdefault(f"{prefix}.{projection}", StoredProjection({}, packing))
            entry.arrays[kind] = place, array.dtype
    return found
