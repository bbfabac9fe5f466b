"""All of a model's layers for one run of tokens: feed it, step it back, drop a span from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import mlx.core as mx

from ..text.picture_tokens import Pictures, is_picture, positions_in
from ..vision.encoder import MultimodalInput, VisionEncoder
from .hidden import HiddenStates
from .layers import GROWTH, MAX_CHECKPOINTS, FullLayer, Layer, NativeLayer, SlidingLayer, TailLayer, arrays_in
from .probe import Forward, Layout
from .rows import BatchLayers

UNREAD = -1  # stands for a token that is still on the device
_WORTH_SHARING = GROWTH  # a shorter prompt is copied into the room that a sample's first buffer has anyway


@dataclass(slots=True)
class Checkpoint:
    """A snapshot of each layer that cannot be rewound."""

    layers: list[list[Any] | None]
    stored_at: int | None = None  # where the disk has it


@dataclass(frozen=True, slots=True)
class _Verifying:
    """What it takes to step recurrent layers back into the last pass."""

    start: int
    before: list[tuple[Layer, list[Any]]]
    replay: Callable[[int], None]


def _later_in_same_picture(tokens: Sequence[int]) -> mx.array:
    # the result: [count, count]
    words_before = mx.cumsum(mx.array([not is_picture(token) for token in tokens], mx.int32))
    pictured = mx.array(list(map(is_picture, tokens)))
    return mx.triu((words_before[:, None] == words_before) & pictured[:, None] & pictured)


class KVCache:
    """Owns the layers' arrays, and the tokens that they have read."""

    def __init__(self, forward: Forward, layout: Layout, window: int) -> None:
        self.forward = forward
        self.layout = layout
        self.window = window
        self.pictures = Pictures()  # those of the request that has it
        self.clear()

    def clear(self) -> None:
        self.layers = self.layout.make_layers()
        self.tokens: list[int] = []
        self._moved: list[int] = []  # how far each leading key is from where it was computed
        self._gaps: list[int] = []  # where spans were dropped
        self.checkpoints: dict[int, Checkpoint] = {}
        self._verifying: _Verifying | None = None
        self.hidden = HiddenStates()  # empty unless a prediction head reads them
        self.was_batched = False
        self.shared = 0  # how many of the leading tokens' keys another cache holds
        self.stored_at: list[int] = []  # where the disk has each of the leading tokens
        self.set_window(self.window)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def full_layers(self) -> list[FullLayer]:
        return [layer for layer in self.layers if isinstance(layer, FullLayer)]

    @property
    def needs_checkpoints(self) -> bool:
        return len(self.full_layers) < len(self.layers)

    @property
    def unbroken(self) -> int:
        """How many of the last tokens have no gap among them."""
        return len(self) - len(self._moved)

    def arrays(self) -> list[mx.array]:
        return [array for layer in self.layers for array in layer.arrays()] + list(self.hidden.chunks)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays()) + self._checkpoint_bytes

    @property
    def _checkpoint_bytes(self) -> int:
        return sum(array.nbytes for array in arrays_in([saved.layers for saved in self.checkpoints.values()]))

    def set_window(self, window: int) -> None:
        self.window = window
        for layer in self.full_layers:
            layer.set_limit(window)

    def compact(self) -> None:
        """Let go of the room that rewinding left unused."""
        for layer in self.full_layers:
            layer.compact()

    def _forward(self, tokens: mx.array | MultimodalInput, rows: int) -> mx.array:
        return self.forward(
            tokens, [layer.cache for layer in self.layers], rows, lambda hidden: self.hidden.add(hidden[0])
        )

    def feed(self, tokens: Sequence[int], rows: int = 1) -> mx.array:
        """Run tokens through the model, lazily, for the logits after the last `rows` of them: [rows, vocabulary]."""
        self.tokens += tokens
        if (vision := self.forward.vision) and any(map(is_picture, tokens)):
            return self._feed_pictures(vision, tokens, rows)
        return self._forward(mx.array(list(tokens)), rows)

    def _feed_pictures(self, vision: VisionEncoder, tokens: Sequence[int], rows: int) -> mx.array:
        both_ways = [
            layer for layer in self.layers if isinstance(layer, SlidingLayer) and vision.family.looks_both_ways
        ]
        for layer in both_ways:
            layer.ahead = _later_in_same_picture(tokens)
        try:
            logits = self._forward(vision.embed(tokens, self.pictures), rows)
        finally:
            for layer in both_ways:
                layer.ahead = None
        self._move_on(positions_in(tokens) - len(tokens))
        return logits

    @contextmanager
    def undoing(self, interruption: type[Exception]) -> Iterator[None]:
        """If this ends a pass between two layers, take the pass out of those that have read it."""
        length = len(self)
        # A snapshot of a layer that grows would make the pass copy all of its keys.
        before: list[Any] = [
            layer.snapshot() if layer.is_recurrent or isinstance(layer, SlidingLayer) else layer.cache.offset
            for layer in (self.layers if length else ())
        ]
        try:
            yield
        except interruption:
            if not length:
                self.clear()
                raise
            del self.tokens[length:]
            for layer, state in zip(self.layers, before, strict=True):
                if isinstance(state, int):
                    layer.rewind(layer.cache.offset - state)
                else:
                    layer.restore(state)
            mx.eval(self.arrays())
            raise

    def _move_on(self, positions: int) -> None:
        """Layers count a position for each token, and some models give a picture fewer."""
        for layer in self.full_layers:
            layer.offset += positions

    def feed_unread(self, tokens: mx.array) -> mx.array:
        """Like `feed`, with every row, for tokens that are still on the device. `fill_in` follows once they are read."""
        self.tokens += [UNREAD] * tokens.size
        return self._forward(tokens, tokens.size)

    def feed_draft(self, tokens: mx.array) -> mx.array:
        """Like `feed_unread`, for tokens that `settle` may take back."""
        if self.layout.rewinds:
            return self.feed_unread(tokens)
        before = [(layer, layer.snapshot()) for layer in self.layers if layer.is_recurrent]
        with self.forward.recording([layer.cache for layer, _ in before]) as replay:
            self._verifying = _Verifying(len(self), before, replay)
            return self.feed_unread(tokens)

    def fill_in(self, tokens: Sequence[int]) -> None:
        """Say which the first of the unread tokens were."""
        start = len(self)
        while start and self.tokens[start - 1] == UNREAD:
            start -= 1
        self.tokens[start : start + len(tokens)] = tokens

    def settle(self, length: int) -> None:
        """Keep `length` tokens, which end in the last pass. Recurrent layers replay as much of it as stays."""
        verifying = self._verifying
        self._verifying = None
        length = min(length, len(self))
        while length and self.tokens[length - 1] == UNREAD:
            length -= 1
        if length == len(self):
            return
        if verifying is None or length <= verifying.start:
            self.rewind(length)
            return
        for layer in self.layers:
            if not layer.is_recurrent:
                layer.rewind(len(self) - length)
        for layer, snapshot in verifying.before:
            layer.restore(snapshot)
        verifying.replay(length - verifying.start)
        self._forget_after(length)

    def _snapshots(self) -> list[list[Any] | None]:
        return [None if isinstance(layer, FullLayer) else layer.snapshot() for layer in self.layers]

    def checkpoint(self, keeping: Sequence[int] = ()) -> None:
        """Remember this point, for the layers that could not come back to it.

        The oldest checkpoint makes way, but for those that lead back to the points in `keeping`.
        """
        if not self.needs_checkpoints or not self.tokens or len(self) in self.checkpoints:
            return
        snapshots = self._snapshots()
        mx.async_eval(arrays_in(snapshots))
        self.checkpoints[len(self)] = Checkpoint(snapshots)
        kept = {max((point for point in self.checkpoints if point <= goal), default=0) for goal in keeping}
        if len(self.checkpoints) > MAX_CHECKPOINTS:
            del self.checkpoints[min(self.checkpoints.keys() - kept)]

    def rewind(self, length: int) -> None:
        """Go back to `length` tokens, or to the latest point before it that every layer can reach."""
        # Sliding and recurrent layers have read what was dropped, so their state at a gap is not that before it.
        reaches_gap = self.needs_checkpoints and any(gap >= length for gap in self._gaps)
        if length >= len(self) and not reaches_gap:
            return
        if length < self.shared:
            self._unshare()
        snapshots: list[list[Any] | None] = [None] * len(self.layers)
        if reaches_gap or not all(layer.can_rewind(len(self) - length) for layer in self.layers):
            length = max(
                (point for point in self.checkpoints if point <= length - (length in self._gaps)), default=0
            )
            snapshots = self.checkpoints[length].layers if length else snapshots
        if length == 0:
            self.clear()
            return
        for layer, snapshot in zip(self.layers, snapshots, strict=True):
            if snapshot is None:
                layer.rewind(len(self) - length)
            else:
                layer.restore(snapshot)
        self._forget_after(length)

    def _forget_after(self, length: int) -> None:
        self.hidden.rewind(len(self) - length)
        self._move_on(len(self) - length - positions_in(self.tokens[length:]))
        del self.tokens[length:], self._moved[length:], self.stored_at[length:]
        self._gaps = [gap for gap in self._gaps if gap <= length]
        self.checkpoints = {point: saved for point, saved in self.checkpoints.items() if point <= length}

    def drop(self, start: int, end: int) -> None:
        """Take a span out. If the gap cannot be closed, what follows it goes too, to be read again."""
        end = min(end, len(self))
        if start >= end:
            return
        # Attention leans on the very first token, and falls apart if it goes while others stay.
        if not self.layout.shifts or start == 0:
            self.rewind(start)
            return
        self._unshare()
        count = end - start
        moved = self._moved + [0] * (start - len(self._moved))
        gap = positions_in(self.tokens[start:end])
        self._moved = [distance + gap for distance in moved[:start]] + moved[end:]
        distances = mx.array(self._moved[:start])
        for layer in self.full_layers:
            layer.drop(start, end, distances)
        del self.tokens[start:end], self.stored_at[start:end]
        self._gaps = sorted({start, *(old if old < start else max(old - count, start) for old in self._gaps)})
        self.checkpoints = {
            point - count if point > end else point: saved
            for point, saved in sorted(self.checkpoints.items())
            if not start < point <= end
        }

    # Copying and saving

    def outline(self, length: int) -> list[Any]:
        """All but the arrays, as it was at `length` tokens, in nested lists that later steps do not change."""
        later = positions_in(self.tokens[length:]) if length < len(self) else 0
        offsets = [layer.offset - later for layer in self.full_layers]
        return [self.tokens[:length], self._moved[:length], [gap for gap in self._gaps if gap <= length], offsets]

    def _take_outline(self, outline: list[Any], snapshots: Sequence[list[Any] | None]) -> None:
        self.tokens, self._moved, self._gaps, offsets = outline
        for full, offset in zip(self.full_layers, offsets, strict=True):
            full.offset = offset
        for layer, snapshot in zip(self.layers, snapshots, strict=False):
            if snapshot is not None:
                layer.restore(snapshot)

    def resting_points(self, *, reply_will_change: bool) -> list[int]:
        """Where a chat is likely to go on from: before its reply and, if that stays as it is, after it."""
        before_reply = max((point for point in self.checkpoints if point < len(self)), default=0)
        if reply_will_change and before_reply > max(self._gaps, default=0):
            return [before_reply]
        self.checkpoint(keeping=[before_reply])
        return [before_reply, len(self)]

    def share(self, other: "KVCache") -> None:
        """Become a copy of another cache. The two share their arrays until one is written to."""
        for layer, source in zip(self.full_layers, other.full_layers, strict=True):
            layer.restore(source.snapshot())
        self._take_outline(other.outline(len(other)), other._snapshots())
        self.checkpoints = {point: Checkpoint(saved.layers) for point, saved in other.checkpoints.items()}

    def fork(self) -> "KVCache":
        """A cache that reads this one's full layers where they are, and holds only what it adds."""
        fork = KVCache(self.forward, self.layout, self.window)
        fork.pictures = self.pictures
        if self.layout.batches and len(self) >= _WORTH_SHARING:
            pairs = zip(fork.layers, self.layers, strict=True)
            fork.layers = [TailLayer(base) if isinstance(base, FullLayer) else own for own, base in pairs]
            fork._take_outline(self.outline(len(self)), self._snapshots())
            fork.shared = len(self)
        else:
            fork.share(self)
            fork.checkpoints = {}
        return fork

    def _unshare(self) -> None:
        self.layers = [layer.whole() if isinstance(layer, TailLayer) else layer for layer in self.layers]
        self.shared = 0

    def leave_batch(self) -> None:
        """A row of a batch's recurrent state would keep all of its rows in memory."""
        for layer in self.layers if self.was_batched else ():
            if isinstance(layer, NativeLayer):
                layer.cache.cache = [mx.contiguous(state) for state in layer.cache.cache]
                mx.async_eval(layer.arrays())
        self.was_batched = False

    def restore(self, outline: list[Any]) -> None:
        """Finish loading, once the full layers have been given their blocks, and the checkpoints are in place."""
        self._take_outline(outline, self.checkpoints[len(outline[0])].layers if self.needs_checkpoints else [])
        for layer in self.full_layers:
            if layer.held != len(self):
                raise ValueError("its blocks do not hold its tokens")
            if self._moved:
                layer.drop(len(self._moved), len(self._moved), mx.array(self._moved))


def feed_together(caches: Sequence[KVCache], tokens: Sequence[mx.array]) -> list[mx.array]:
    """`feed_unread` for several caches in one pass, with one token for each."""
    # each of the tokens: [1]; each of the results: [1, vocabulary]
    if len(caches) == 1:
        return [caches[0].feed_unread(tokens[0])]
    for cache in caches:
        cache.tokens.append(UNREAD)
        cache.was_batched = True

    def keep(hidden: mx.array) -> None:
        for cache, row in zip(caches, hidden, strict=True):
            cache.hidden.add(row)

    layers = BatchLayers([cache.layers for cache in caches])
    logits = caches[0].forward.batch(mx.concatenate(list(tokens)), layers.caches, keep)
    layers.hand_back()
    return list(mx.split(logits, len(caches)))
