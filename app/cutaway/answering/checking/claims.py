"""What an answer claims beyond its question, and how far another answer bears that out.

Answers are compared by the names, numbers and other new words in them, so their wording and order do not count.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from ...chats.check import AnswerCheck, Sample, Sentence
from ...text import terms

_SENTENCE = re.compile(
    r"\S.*?(?:(?<!\b[A-Z])(?<!\b(?:Mr|Dr|St|Jr|vs))(?<!^\d)[.!?؟]+[\"”’)*]*(?=\s|$)|[。！？]|$)", re.MULTILINE
)
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_LABEL = re.compile(r"\[\d+\]|^\s*\d{1,2}[.)](?= +\S)", re.MULTILINE)  # citations, and a list's numbers
_REFUSAL = re.compile(
    r"\b(i('?m| am) (sorry|afraid|not (sure|able|aware|certain)|unable|an? (ai|\S+ ai|language model))"
    r"|i (apologi[sz]e|can(no|')t|do(n't| not) (know|have)|could(n't| not) find)|as an? (ai|language model)"
    r"|(could|can) you (please )?(provide|clarify|specify|give me more)|(no|not enough) information"
    r"|je ne (sais|peux) pas|no (lo )?(se|puedo)|ich (weiss|kann) .{0,30}nicht)\b|我不知道|抱歉|无法|わかりません"
)
_DENIAL = re.compile(r"\b(no|not|never|cannot|nein|nicht|non|pas)\b|n't\b|不|没")
_OPEN_QUESTION = re.compile(r"\b(who|whom|whose|what|when|where|which|why|how)\b")
_NUMBERS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_COMMON_WORDS = """
    a about after all also an and answer any are as at be because been before being between both but by called can
    could did do does during each for from had has have he her here his how however i if in into is it its just
    known many may more most much my name named no not of often on only or other our over s she so some such sure t
    than that the their them then there these they this those through to under up used very was we well were what
    when where which while who will with would yes you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_STEM = 5  # letters
_FACT = 4.0  # a name or a number, against another word
_AGREES = 0.6


@dataclass(frozen=True, slots=True)
class _Term:
    """A word that an answer adds to its question."""

    key: str
    shown: str
    is_fact: bool


def _keys(word: str) -> list[str]:
    folded = terms.fold(word)
    if folded[:1].isdigit():
        return [re.sub(r",(?=\d{3}\b)|\.0+$", "", folded)]
    if folded in _NUMBERS:
        return [str(_NUMBERS.index(folded))]
    letters = terms.terms(word).split()
    if len(letters) > 1:  # a script with no spaces
        return [one + other for one, other in pairwise(letters)]
    return [] if folded in _COMMON else [folded.removesuffix("s")[:_STEM]]


def _all_keys(text: str) -> set[str]:
    return {key for word in _WORD.findall(_LABEL.sub("", text)) for key in _keys(word)}


def _new_terms(text: str, asked: set[str]) -> list[_Term]:
    found: dict[str, _Term] = {}
    for word in _WORD.findall(_LABEL.sub("", text)):
        for key in _keys(word):
            if key not in asked:
                found.setdefault(key, _Term(key, word, word[0].isupper() or key[:1].isdigit()))
    return list(found.values())


def sentences(text: str) -> Iterator[tuple[int, int]]:
    return (found.span() for found in _SENTENCE.finditer(text) if _WORD.search(_LABEL.sub("", found[0])))


def is_refusal(text: str) -> bool:
    first = next(sentences(text), None)
    return first is None or bool(_REFUSAL.search(terms.fold(text[slice(*first)])))


class _Answer:
    """One answer, read against its question."""

    def __init__(self, text: str, question: str) -> None:
        asked = _all_keys(question)
        takes_yes = not _OPEN_QUESTION.search(terms.fold(question))
        self.text = text
        self.refuses = is_refusal(text)
        self.keys = set() if self.refuses else _all_keys(text)
        self.claims = {span: _new_terms(text[slice(*span)], asked) for span in sentences(text)}
        opening = terms.fold(text[slice(*next(iter(self.claims), (0, 0)))])
        self.denies = bool(_DENIAL.search(opening))
        self.is_yes_or_no = takes_yes and bool(re.match(r"\W*(yes|no)([,.!]|$)", opening))
        self.claims = {span: claim for span, claim in self.claims.items() if claim}
        self.declines = self.refuses or not (self.claims or self.is_yes_or_no)

    def bears_out(self, claim: Sequence[_Term]) -> float:
        weights = [_FACT if term.is_fact else 1.0 for term in claim]
        return sum(weight for term, weight in zip(claim, weights, strict=True) if term.key in self.keys) / sum(
            weights
        )

    def agreement_with(self, other: "_Answer") -> float:
        """How much of this answer the other gives too. An answer mostly comes first, and what follows only adds to it."""
        if self.declines or other.declines or self.denies != other.denies:
            return 0.0
        shares = [1.0] * self.is_yes_or_no + [other.bears_out(claim) for claim in self.claims.values()]
        return fmean(shares, [1 / place**2 for place in range(1, len(shares) + 1)])


def _grouped(reply: _Answer, others: Sequence[_Answer]) -> Iterator[Sample]:
    leaders = [reply]
    for other in others:
        if other.declines:
            yield Sample(other.text, -1)
            continue
        group = next(
            (number for number, leader in enumerate(leaders) if leader.agreement_with(other) >= _AGREES),
            len(leaders),
        )
        if group == len(leaders):
            leaders.append(other)
        yield Sample(other.text, group)


def _sentence(span: tuple[int, int], claim: Sequence[_Term], others: Sequence[_Answer]) -> Sentence:
    doubted = [
        term.shown
        for term in claim
        if term.is_fact and 2 * sum(term.key in other.keys for other in others) < len(others)
    ]
    support = fmean(other.bears_out(claim) >= _AGREES / 2 for other in others)
    return Sentence(start=span[0], end=span[1], support=support, doubted=tuple(dict.fromkeys(doubted)))


def compare(question: str, text: str, samples: Sequence[str]) -> AnswerCheck:
    reply = _Answer(text, question)
    others = [_Answer(sample, question) for sample in samples]
    return AnswerCheck(
        consistency=fmean(reply.agreement_with(other) for other in others),
        samples=tuple(_grouped(reply, others)),
        sentences=()
        if reply.declines
        else tuple(_sentence(span, claim, others) for span, claim in reply.claims.items()),
        declines=reply.declines,
    )
