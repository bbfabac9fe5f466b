"""Fitting exchanges to the room that recall has: which go, which part of a long message, and in what order."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, chain

from ...chats.recalled import Recalled, as_text
from ...text import terms
from ..budget import Budget

Exchange = tuple[Recalled, ...]  # a question, with all that answers it

_USUAL_TOKEN = 4  # bytes
_LABEL = 20  # bytes of a message's line beside its text
_SHORTEST_EXCERPT = 24  # bytes
_SENTENCE = re.compile(r".{1,300}?(?:[.!?]\s+|[。！？\n]|\Z)|.{1,300}", re.DOTALL)


def _size(recalled: Recalled) -> int:
    return len(recalled.text.encode(errors="replace"))


def _cost(messages: Iterable[Recalled]) -> int:
    return sum(_size(message) + _LABEL for message in messages)


def _excerpt(recalled: Recalled, question: str, most: int) -> Recalled:
    """Of a message longer than `most` bytes, the run of sentences that shares most with the question."""
    if (size := _size(recalled)) <= most:
        return recalled
    most = most * len(recalled.text) // size
    wanted = set(terms.with_fragments(question[:20_000]))
    sentences = _SENTENCE.findall(recalled.text[:200_000])
    found = [wanted.intersection(terms.with_fragments(sentence)) for sentence in sentences]
    spread = Counter(term for shared in found for term in shared)
    scores = [sum(1 / spread[term] for term in shared) for shared in found]
    first = last = scores.index(max(scores))
    starts = [0, *accumulate(map(len, sentences))]
    for step in range(len(sentences)):  # outwards from the best, twice as far ahead as back
        wider = (max(first - 1, 0), last) if step % 3 == 2 else (first, min(last + 1, len(sentences) - 1))
        if starts[wider[1] + 1] - starts[wider[0]] > most:
            break
        first, last = wider
    start = starts[first]
    end = min(starts[last + 1], start + most)
    return replace(
        recalled, start=start, end=end if end < len(recalled.text) else None, text=recalled.text[start:end]
    )


def _shortened(exchange: Exchange, question: str, most: int) -> Exchange:
    """To `most` bytes. Its short messages stay whole, and the long ones share what is left."""
    left = most - _LABEL * len(exchange)
    for place, size in enumerate(sorted(map(_size, exchange))):
        if size > (share := left // (len(exchange) - place)):
            return tuple(_excerpt(message, question, max(share, _SHORTEST_EXCERPT)) for message in exchange)
        left -= size
    return exchange


def in_order(exchanges: Iterable[Exchange]) -> list[Recalled]:
    """Other chats' first, and the oldest first."""
    ordered = sorted(exchanges, key=lambda said: (not said[0].chat, said[0].chat, said[0].created, said[0].message))
    return list(chain.from_iterable(ordered))


def _within(ranked: Sequence[Exchange], question: str, most: int) -> list[Exchange]:
    """As many of the best as `most` bytes hold. One that has rivals takes at most half."""
    longest = most if len(ranked) == 1 else most // 2
    chosen = []
    for exchange in ranked:
        if min(_cost(exchange), longest) > most:
            continue
        if (cost := _cost(shortened := _shortened(exchange, question, longest))) <= most:
            chosen.append(shortened)
            most -= cost
    return chosen


def fitted(budget: Budget, ranked: Sequence[Exchange], question: str, most: int) -> tuple[list[Exchange], int]:
    """As many of the best as `most` tokens hold, and their tokens. Counting each would be slow, so bytes stand in."""
    marks = len(as_text([]))
    allowance = most * _USUAL_TOKEN - marks
    for attempt in range(8):
        if not (chosen := _within(ranked, question, allowance)):
            break
        tokens = budget.tokens(as_text(messages := in_order(chosen)))
        if tokens <= most and (attempt or chosen == list(ranked)):
            return chosen, tokens
        allowance = int((marks + _cost(messages)) * most / tokens * 0.99) - marks
    return [], 0
