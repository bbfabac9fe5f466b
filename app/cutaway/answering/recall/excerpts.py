"""Which part of a long message is recalled, and in what order they all go."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from ...chats.recalled import Recalled
from ...text import terms

_SENTENCE = re.compile(r".{1,300}?(?:[.!?]\s+|[。！？\n]|\Z)|.{1,300}", re.DOTALL)


def excerpt(recalled: Recalled, question: str, most: int) -> Recalled:
    """Of a message longer than `most` bytes, the run of sentences that shares most with the question."""
    if (size := len(recalled.text.encode(errors="replace"))) <= most:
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


def in_order(recalled: Sequence[Recalled]) -> list[Recalled]:
    return sorted(recalled, key=lambda message: (not message.chat, message.chat, message.created, message.message))
