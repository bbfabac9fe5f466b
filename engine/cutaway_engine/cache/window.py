"""What the window holds, and what leaves it next. Plain Python: no arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..text.entries import HEAD

Range = tuple[int, int]


def common_prefix(one: Sequence[object], other: Sequence[object]) -> int:
    shortest = min(len(one), len(other))
    if one[:shortest] == other[:shortest]:
        return shortest
    return next((index for index in range(shortest) if one[index] != other[index]), shortest)


def reply_reserve(window: int) -> int:
    """The least room that a reply is started with."""
    return min(32, window // 8)


@dataclass(slots=True)
class Span:
    """One message's tokens."""

    message: int
    turn: int  # the message that opens its exchange
    ids: list[int]
    text: str | None  # what the template wrote; None for a reply as the model generated it
    pinned: bool = False
    hole: Range = (0, 0)  # what an overlong reply has rotated out of itself

    @property
    def resident(self) -> list[int]:
        return self.ids[: self.hole[0]] + self.ids[self.hole[1] :]

    @property
    def size(self) -> int:
        return len(self.ids) - (self.hole[1] - self.hole[0])


def first_turn_after(spans: Sequence[Span], turn: int) -> int:
    return min(span.turn for span in spans if span.turn > turn)


def turns_to_drop(spans: Sequence[Span], window: int, needed: int) -> set[int]:
    """The oldest unpinned turns, enough to leave `needed` tokens free and, if it can, a quarter of the window."""
    sizes: dict[int, int] = {}
    for span in spans:
        if not span.pinned and span.turn != spans[-1].turn:
            sizes[span.turn] = sizes.get(span.turn, 0) + span.size
    free = window - sum(span.size for span in spans)
    dropped: set[int] = set()
    if free >= needed:
        return dropped
    for turn, size in sizes.items():
        # The turn just before the question is what a follow-up is about: it goes only if it must.
        is_latest = len(dropped) == len(sizes) - 1
        if free >= (needed if is_latest else max(needed, window // 4)):
            break
        dropped.add(turn)
        free += size
    return dropped


@dataclass(slots=True, kw_only=True)
class Window:
    """A conversation as the cache sees it. The last span is the reply."""

    size: int
    spans: list[Span] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)  # each covers its message and all before it
    lengths: list[int] = field(default_factory=list)  # in tokens, of every message before the reply
    start: int = 0  # unpinned messages before this one have rotated out
    header: int = 0  # how many of the reply's tokens the template wrote

    @property
    def reply(self) -> Span:
        return self.spans[-1]

    @property
    def question(self) -> int:
        return self.reply.turn if self.spans else 0

    @property
    def is_beginning(self) -> bool:
        """Whether it holds only the head, a question and its reply."""
        return len(self.spans) <= 3

    @property
    def used(self) -> int:
        return sum(span.size for span in self.spans)

    @property
    def total(self) -> int:
        """The whole conversation's tokens, in the window or not."""
        return len(self.spans[0].ids) + sum(self.lengths) + len(self.reply.ids)

    @property
    def first_kept(self) -> int:
        """The message from which nothing is missing."""
        first = self.reply.message
        for span in reversed(self.spans[:-1]):
            if span.message == HEAD or span.message != first - 1:
                break
            first = span.message
        return first

    def tokens(self) -> list[int]:
        return [token for span in self.spans for token in span.resident]

    def position(self, message: int) -> int:
        """Where a message's tokens start."""
        return sum(span.size for span in self.spans if span.message < message)

    def shares(self, read: int) -> tuple[int, tuple[int, ...]]:
        """Of the first `read` tokens, how many are pinned, and how many each unpinned turn has."""
        pinned = 0
        turns: dict[int, int] = {}
        for span in self.spans:
            count = min(span.size, read)
            read -= count
            if span.pinned:
                pinned += count
            elif count:
                turns[span.turn] = turns.get(span.turn, 0) + count
        return pinned, tuple(turns.values())

    def copy(self) -> "Window":
        """One whose reply can go another way."""
        reply = replace(self.reply, ids=list(self.reply.ids))
        return replace(self, spans=[*self.spans[:-1], reply])

    def take_back(self, count: int) -> int:
        """Drop the reply's last tokens. Returns how many of the window's stay as they were, short of its last."""
        reply = self.reply
        del reply.ids[-count:]
        if len(reply.ids) > reply.hole[1]:
            return self.used - 1
        # Its new end had rotated out, so some of what led up to that comes back.
        room = self.size - self.position(reply.message) - self.header
        reply.hole = (self.header, max(len(reply.ids) - room // 2, self.header))
        return min(self.position(reply.message) + self.header, self.used - 1)

    def rotate(self) -> list[Range]:
        """Make room in a window that a reply has filled. The ranges that left come last first."""
        gone = turns_to_drop(self.spans, self.size, needed=0)
        if not gone:
            reply = self.reply
            written = self.reply.size - self.header
            count = max(min(self.size // 4, written // 2), self.used - self.size)
            reply.hole = (self.header, max(reply.hole[1], self.header) + count)
            begin = self.position(reply.message) + self.header
            return [(begin, begin + count)]
        ranges: list[Range] = []
        position = 0
        for span in self.spans:
            if span.turn in gone:
                add_range(ranges, position, position + span.size)
            position += span.size
        self.spans = [span for span in self.spans if span.turn not in gone]
        self.start = first_turn_after(self.spans, max(gone))
        return ranges[::-1]


def add_range(ranges: list[Range], start: int, end: int) -> None:
    if ranges and ranges[-1][1] == start:
        start = ranges.pop()[0]
    ranges.append((start, end))
