"""Which passage an answer rests on, and which of its sentences, found without the model."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..chats.check import AnswerCheck
from ..chats.tree import Chat, Node
from ..documents import citations
from ..documents.citations import Source
from ..documents.paragraphs import Paragraph, paragraphs_of
from ..text import terms
from .checking.words import Span, Word, sentences

CITED = "Cited"
CHECKED = "The check found that the answer rests on this"
QUERIED = "The exact result of a query"
CLOSEST = "Closest to the answer"
CLOSEST_TO_QUESTION = "Closest to the question. No passage is close to the answer"
NONE_CLOSE = "No passage is close to the answer"

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_LABEL = re.compile(r"[\[【](?:source )?[\d,; ]+[\]】]|^\s*\d{1,2}[.)](?= +\S)", re.IGNORECASE | re.MULTILINE)
_STEM = 5  # letters
_MOST_MARKED = 4
_CLOSE = 0.3  # of the weight of one of the answer's sentences
_WORTH_MARKING = 0.3  # of what the closest sentence accounts for
_TIE_BREAK = 0.1

Terms = frozenset[str]


@dataclass(frozen=True, slots=True)
class Quotation:
    """A passage as it is shown beside an answer."""

    source: Source
    paragraphs: Sequence[Paragraph]
    closest: Sequence[Span] = ()  # its sentences, the closest first, as places in `text`
    reason: str = ""

    @property
    def text(self) -> str:
        return "\n".join(paragraph.text for paragraph in self.paragraphs)


def _terms(text: str) -> Terms:
    """Stems, numbers however they are written, and pairs of characters where a script has no spaces."""
    numbers = [Word(number, (0, 0)).key for number in _NUMBER.findall(text)]
    words = terms.terms(_NUMBER.sub(" ", text)).split()
    pairs = [f"{one} {other}" for one, other in pairwise(words) if len(one) == len(other) == 1]
    return frozenset([*numbers, *pairs, *(word[:_STEM] for word in words)])


def _substance(term: str) -> float:
    """A few passages cannot show that "the" is common, but short words are so in most languages."""
    if term[0].isdecimal():
        return 2
    return 1 if len(term) > 3 or " " in term else len(term) / 10


def _sentences(paragraphs: Sequence[Paragraph]) -> dict[Span, Terms]:
    found = {}
    place = 0
    for text, is_fixed in paragraphs:
        for start, end in [(0, len(text))] if is_fixed else sentences(text):
            found[place + start, place + end] = _terms(text[start:end])
        place += len(text) + 1
    return found


class _Target:
    """A text to be accounted for. Its rare terms weigh more, and those that only echo the question less."""

    def __init__(self, text: str, counts: Counter[str], total: int, echoed: Terms = frozenset()) -> None:
        text = _LABEL.sub(" ", text)
        self.terms = _terms(text)
        self._claims = [_terms(sentence) for sentence in sentences(text).values()] or [self.terms]
        self._weights = {
            term: _substance(term) * math.log(1 + total / max(counts[term], 1)) * (0.6 if term in echoed else 1)
            for term in self.terms
        }

    def _weight(self, held: Iterable[str]) -> float:
        return math.fsum(self._weights.get(term, 0) for term in held)

    def _is_close(self, sentence: Terms) -> bool:
        """One word in common is chance, unless there is little else to the claim."""
        for claim in self._claims:
            shared = claim & sentence
            needed = _CLOSE if sum(map(_substance, shared)) >= 2 else 2 * _CLOSE
            if shared and self._weight(shared) >= needed * self._weight(claim):
                return True
        return False

    def closest(self, passage: dict[Span, Terms]) -> tuple[list[Span], float]:
        """The few sentences that account for most of it, and their share. Each adds to those before it."""
        chosen: list[Span] = []
        gains: list[float] = []
        left = self.terms
        close = {span: held for span, held in passage.items() if self._is_close(held)}
        while close and len(chosen) < _MOST_MARKED:
            added = {span: self._weight(held & left) for span, held in close.items()}
            best = max(added, key=added.__getitem__)
            if gains and added[best] < _WORTH_MARKING * gains[0]:
                break
            chosen.append(best)
            gains.append(added[best])
            left -= close.pop(best)
        # Words that stand together say more than the same words scattered.
        return chosen, (sum(gains) + gains[0]) / 2 / self._weight(self.terms) if gains else 0

    def share(self, passage: dict[Span, Terms]) -> float:
        return self._weight(self.terms & frozenset().union(*passage.values())) / (self._weight(self.terms) or 1)


def _checked(check: AnswerCheck | None) -> list[int]:
    return [found.source for found in check.sentences if found.basis == "passage" and found.source] if check else []


def quotations(
    given: Sequence[Source],
    answer: str,
    question: str = "",
    check: AnswerCheck | None = None,
    fresh: Sequence[Source] = (),
) -> tuple[list[Quotation], int]:
    """Each passage as it is shown, and the place of the one to open at. `fresh` are those got for this question."""
    set_out = [paragraphs_of(source) for source in given]
    if not (given and answer.strip()):
        return list(map(Quotation, given, set_out)), 0
    passages = [_sentences(paragraphs) for paragraphs in set_out]
    counts = Counter(term for passage in passages for held in passage.values() for term in held)
    total = max(sum(map(len, passages)), 1)
    asked = _Target(question, counts, total)
    answered = _Target(answer, counts, total, asked.terms)
    matches = [answered.closest(passage) for passage in passages]
    nearest = CLOSEST
    if not any(spans for spans, _ in matches):
        matches = [asked.closest(passage) for passage in passages]
        nearest = CLOSEST_TO_QUESTION if any(spans for spans, _ in matches) else NONE_CLOSE

    checked = _checked(check)
    cited = {source.number for source in citations.cited(answer, given)}
    results = {source.number for source in fresh if source.result and not source.result.error}

    def rank(place: int) -> tuple[float, ...]:
        number = given[place].number
        spans, share = matches[place]
        hints = answered.share(passages[place]) + asked.share(passages[place])
        return checked.count(number), number in cited, number in results, bool(spans), share + _TIE_BREAK * hints

    first = max(range(len(given)), key=rank)
    reasons = {given[first].number: nearest}
    for numbers, reason in ((results, QUERIED), (cited, CITED), (checked, CHECKED)):
        reasons |= dict.fromkeys(numbers, reason)
    return [
        # What is near only to the question is marked only where that is said.
        Quotation(source, paragraphs, spans if nearest in (CLOSEST, reason) else (), reason)
        for source, paragraphs, (spans, _) in zip(given, set_out, matches, strict=True)
        for reason in [reasons.get(source.number, "")]
    ], first


def behind(chat: Chat, node: Node, given: Sequence[Source]) -> tuple[list[Quotation], int]:
    """`quotations` for a message. Only a reply has an answer to compare them with."""
    path = chat.path(node.id)
    turn = path[max((place for place, earlier in enumerate(path) if earlier.role == "user"), default=0) :]
    answer = node.content if node.role == "assistant" else ""
    fresh = [source for earlier in turn for source in earlier.info.sources]
    return quotations(given, answer, turn[0].content, node.info.check, fresh)
