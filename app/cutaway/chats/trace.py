"""What the model thought of each token of a reply, kept so that it can be shown with no model loaded."""

import json
import math
import struct
import zlib
from bisect import bisect_right
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Self

from cutaway_engine import Token

TOP = 10
_VERSION = 1
_LARGEST = 200_000_000  # bytes, unpacked
# An alternative's log-probability is kept as its square root in one byte: finest for the likeliest.
_ROOT_STEPS = 56


@dataclass(frozen=True, slots=True)
class Step:
    """One token of a reply, with the alternatives to it."""

    id: int
    logprob: float
    top: tuple[tuple[int, float], ...]
    text_end: int  # of the answer, once this token was written
    reasoning_end: int
    at_s: float
    drafted: bool = False  # it came from a draft
    rotated: bool = False  # old tokens left the window just before it

    @property
    def probability(self) -> float:
        return math.exp(self.logprob)


def _pack(numbers: list[int]) -> bytes:
    """Byte by byte, so that the high bytes, nearly all zero, compress away."""
    data = struct.pack(f"<{len(numbers)}I", *numbers)
    return b"".join(data[plane::4] for plane in range(4))


def _unpack(planes: bytes) -> list[int]:
    count = len(planes) // 4
    data = bytearray(len(planes))
    for plane in range(4):
        data[plane::4] = planes[plane * count : (plane + 1) * count]
    return list(struct.unpack(f"<{count}I", data))


def _deltas(numbers: list[int]) -> list[int]:
    return [max(after - before, 0) for before, after in pairwise([0, *numbers])]


@dataclass(slots=True)
class Trace:
    """A reply's steps, and their packed form."""

    start: tuple[int, int] = (0, 0)  # the answer's and the reasoning's lengths before the first step
    steps: list[Step] = field(default_factory=list)
    pieces: dict[int, str] = field(default_factory=dict)

    def ends_before(self, index: int) -> tuple[int, int]:
        return (self.steps[index - 1].text_end, self.steps[index - 1].reasoning_end) if index else self.start

    def add(self, token: Token, *, drafted: bool, rotated: bool) -> None:
        if token.logprob:
            text_end, reasoning_end = self.ends_before(len(self.steps))
            self.pieces |= {entry.id: entry.piece for entry in (token.logprob, *token.top_logprobs)}
            top = tuple((entry.id, entry.logprob) for entry in token.top_logprobs)
            ends = (text_end + len(token.text), reasoning_end + len(token.reasoning))
            self.steps.append(Step(token.id, token.logprob.logprob, top, *ends, token.at_s, drafted, rotated))

    def before(self, index: int) -> "Trace":
        return Trace(self.start, [replace(step, at_s=0.0) for step in self.steps[:index]], dict(self.pieces))

    def index_at(self, offset: int, *, reasoning: bool = False) -> int:
        """The first step whose text ends past an offset."""
        return bisect_right(self.steps, offset, key=lambda step: step.reasoning_end if reasoning else step.text_end)

    def covers(self, text: str) -> bool:
        """Whether all of an answer was written in these steps."""
        return self.start[0] == 0 and self.ends_before(len(self.steps))[0] == len(text)

    def logprob_of(self, span: tuple[int, int]) -> float:
        """Of the tokens that wrote a span of the answer. One with no text began the character after it."""
        start, end = span
        first = self.index_at(start)
        while first and self.ends_before(first - 1)[0] == start:
            first -= 1
        return sum(step.logprob for step in self.steps[first : self.index_at(end - 1) + 1])

    def encode(self) -> bytes:
        steps = self.steps
        ids = sorted({step.id for step in steps} | {token for step in steps for token, _ in step.top})
        places = {token: place for place, token in enumerate(ids)}
        columns = [
            _deltas(ids),
            [places[step.id] for step in steps],
            [round(min(max(-step.logprob, 0), 60) * 1000) for step in steps],
            _deltas([step.text_end for step in steps]),
            _deltas([step.reasoning_end for step in steps]),
            _deltas([round(step.at_s * 1000) for step in steps]),
            [step.drafted + 2 * step.rotated + 4 * len(step.top) for step in steps],
            [places[token] for step in steps for token, _ in step.top],
            [round(min(math.sqrt(max(-value, 0)) * _ROOT_STEPS, 255)) for step in steps for _, value in step.top],
        ]
        head = [_VERSION, self.start, list(map(len, columns)), [self.pieces[token] for token in ids]]
        return zlib.compress(
            json.dumps(head, separators=(",", ":")).encode() + b"\n" + b"".join(map(_pack, columns)), 9
        )

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError for anything but a trace."""
        try:
            head, _, body = zlib.decompressobj().decompress(data, _LARGEST).partition(b"\n")
            version, (text_start, reasoning_start), sizes, pieces = json.loads(head)
            if version != _VERSION:
                raise ValueError
            gaps, chosen, logprobs, texts, reasonings, times, flags, others, roots = (
                _unpack(body[4 * start : 4 * end]) for start, end in pairwise([0, *accumulate(sizes)])
            )
            ids = list(accumulate(gaps))
            top = [(ids[place], -((root / _ROOT_STEPS) ** 2)) for place, root in zip(others, roots, strict=True)]
            spans = pairwise([0, *accumulate(flag // 4 for flag in flags)])
            rows = zip(
                chosen,
                logprobs,
                spans,
                accumulate(texts),
                accumulate(reasonings),
                accumulate(times),
                flags,
                strict=True,
            )
            steps = [
                Step(
                    ids[place],
                    -value / 1000,
                    tuple(top[slice(*span)]),
                    text,
                    thought,
                    ms / 1000,
                    bool(flag & 1),
                    bool(flag & 2),
                )
                for place, value, span, text, thought, ms, flag in rows
            ]
            return cls(
                (int(text_start), int(reasoning_start)), steps, dict(zip(ids, map(str, pieces), strict=True))
            )
        except (zlib.error, struct.error, ValueError, TypeError, IndexError, OverflowError):
            raise ValueError("a reply's probabilities are damaged") from None
