"""All of a model's layers for one run of tokens: feed it, step it back, drop a span from it."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx

from .layers import MAX_CHECKPOINTS, FullLayer, arrays_in
from .probe import Forward, Layout

Checkpoint = list[list[Any] | None]  # a snapshot of each layer that cannot be rewound


class KVCache:
    """Owns the layers' arrays, and the tokens that they have read."""

    def __init__(self, forward: Forward, layout: Layout, window: int) -> None:
        self.forward = forward
        self.layout = layout
        self.window = window
        self._clear()

    def _clear(self) -> None:
        self.layers = self.layout.make_layers()
        self.tokens: list[int] = []
        self._moved: list[int] = []  # how far each leading key is from where it was computed
        self._gaps: list[int] = []  # where spans were dropped
        self._checkpoints: dict[int, Checkpoint] = {}
        self.set_window(self.window)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def _full_layers(self) -> list[FullLayer]:
        return [layer for layer in self.layers if isinstance(layer, FullLayer)]

    @property
    def needs_checkpoints(self) -> bool:
        return len(self._full_layers) < len(self.layers)

    @property
    def unbroken(self) -> int:
        """How many of the last tokens have no gap among them."""
        return len(self) - len(self._moved)

    def arrays(self) -> list[mx.array]:
        return [array for layer in self.layers for array in layer.arrays()]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays()) + self._checkpoint_bytes

    @property
    def _checkpoint_bytes(self) -> int:
        return sum(array.nbytes for array in arrays_in(list(self._checkpoints.values())))

    def set_window(self, window: int) -> None:
        self.window = window
        for layer in self._full_layers:
            layer.set_limit(window)

    def compact(self) -> None:
        """Let go of the room that rewinding left unused."""
        for layer in self._full_layers:
            layer.compact()

    def feed(self, tokens: Sequence[int], rows: int = 1) -> mx.array:
        """Run tokens through the model, lazily, for the logits after the last `rows` of them: [rows, vocabulary]."""
        self.tokens += tokens
        return self.forward(mx.array(list(tokens)), [layer.cache for layer in self.layers], rows)

    def feed_unread(self, token: mx.array) -> mx.array:
        """Like `feed`, for a token that is still on the device. Append it to `tokens` once it is read."""
        return self.forward(token, [layer.cache for layer in self.layers], 1)

    def checkpoint(self, keeping: Sequence[int] = ()) -> None:
        """Remember this point, for the layers that could not come back to it.

        The oldest checkpoint makes way, but for those that lead back to the points in `keeping`.
        """
        if not self.needs_checkpoints or not self.tokens or len(self) in self._checkpoints:
            return
        snapshots = [None if isinstance(layer, FullLayer) else layer.snapshot() for layer in self.layers]
        mx.async_eval(arrays_in(snapshots))
        self._checkpoints[len(self)] = snapshots
        kept = {max((point for point in self._checkpoints if point <= goal), default=0) for goal in keeping}
        if len(self._checkpoints) > MAX_CHECKPOINTS:
            del self._checkpoints[min(self._checkpoints.keys() - kept)]

    def rewind(self, length: int) -> None:
        """Go back to `length` tokens, or to the latest point before it that every layer can reach."""
        # Sliding and recurrent layers have read what was dropped, so their state at a gap is not that before it.
        reaches_gap = self.needs_checkpoints and any(gap >= length for gap in self._gaps)
        if length >= len(self) and not reaches_gap:
            return
        snapshots: Checkpoint = [None] * len(self.layers)
        if reaches_gap or not all(layer.can_rewind(len(self) - length) for layer in self.layers):
            length = max(
                (point for point in self._checkpoints if point <= length - (length in self._gaps)), default=0
            )
            snapshots = self._checkpoints.get(length, snapshots)
        if length == 0:
            self._clear()
            return
        for layer, snapshot in zip(self.layers, snapshots, strict=True):
            if snapshot is None:
                layer.rewind(len(self) - length)
            else:
                layer.restore(snapshot)
        del self.tokens[length:], self._moved[length:]
        self._gaps = [gap for gap in self._gaps if gap <= length]
        self._checkpoints = {point: saved for point, saved in self._checkpoints.items() if point <= length}

    def drop(self, start: int, end: int) -> None:
        """Take a span out. If the gap cannot be closed, what follows it goes too, to be read again."""
        end = min(end, len(self))
        if start >= end:
            return
        # Attention leans on the very first token, and falls apart if it goes while others stay.
        if not self.layout.shifts or start == 0:
            self.rewind(start)
            return
        count = end - start
        moved = self._moved + [0] * (start - len(self._moved))
        self._moved = [distance + count for distance in moved[:start]] + moved[end:]
        distances = mx.array(self._moved[:start])
        for layer in self._full_layers:
            layer.drop(start, end, distances)
        del self.tokens[start:end]
        self._gaps = sorted({start, *(gap if gap < start else max(gap - count, start) for gap in self._gaps)})
        self._checkpoints = {
            point - count if point > end else point: saved
            for point, saved in sorted(self._checkpoints.items())
            if not start < point <= end
        }

    def snapshot(self) -> list[Any]:
        """Nested lists of arrays and plain values, which later steps do not change."""
        checkpoints = [[point, saved] for point, saved in self._checkpoints.items()]
        return [
            list(self.tokens),
            list(self._moved),
            list(self._gaps),
            [layer.snapshot() for layer in self.layers],
            checkpoints,
        ]

    def restore(self, snapshot: list[Any]) -> None:
        tokens, moved, gaps, layers, checkpoints = snapshot
        self._gaps = list(gaps)
        self.tokens = list(tokens)
        self._moved = list(moved)
        self._checkpoints = dict(checkpoints)
        for layer, saved in zip(self.layers, layers, strict=True):
            layer.restore(saved)
