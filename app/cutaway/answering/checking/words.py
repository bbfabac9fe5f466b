"""A text as sentences, and a sentence as the words that carry its meaning, whatever their spelling."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from ...text import terms

Span = tuple[int, int]

_SENTENCE = re.compile(
    r"\S.*?(?:(?<!\b[A-Z])(?<!\b(?:Mr|Dr|St|Jr|vs))(?<!^\d)[.!?؟]+[\"”’)*]*(?=\s|$)|[。！？]|$)", re.MULTILINE
)
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_LABEL = re.compile(r"\[\d+\]|^\s*\d{1,2}[.)](?= +\S)", re.MULTILINE)  # citations, and a list's numbers
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_COMMON_WORDS = """
    a about after all also an and answer any are as at be because been before being between both but by called can
    could did do does during each for from had has have he her here his how however i if in into is it its just
    known many may more most much my name named no not of often on only or other our over s she so some such sure t
    than that the their them then there these they this those through to under up used very was we well were what
    when where which while who will with would yes you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_ENDING = re.compile(r"(?<=...)(s|ed|ing)$")
_STEM = 5  # letters


@dataclass(frozen=True, slots=True)
class Term:
    """A word that carries meaning. Two with one key are the same word."""

    key: str
    span: Span
    is_fact: bool  # a name or a number


def _keys(word: str) -> list[str]:
    folded = terms.fold(word)
    if folded[:1].isdigit():
        return [re.sub(r",(?=\d{3}\b)|\.0+$", "", folded)]
    if folded in _NUMBERS:
        return [_NUMBERS[folded]]
    letters = terms.terms(word).split()
    if len(letters) > 1:  # a script with no spaces
        return [one + other for one, other in pairwise(letters)]
    return [] if folded in _COMMON else [_ENDING.sub("", folded)[:_STEM]]


def _without_labels(text: str) -> str:
    return _LABEL.sub(lambda label: " " * len(label[0]), text)


def terms_in(text: str, start: int = 0) -> list[Term]:
    """`start` is the text's place in a longer one."""
    return [
        Term(key, (start + word.start(), start + word.end()), word[0][0].isupper() or key[:1].isdigit())
        for word in _WORD.finditer(_without_labels(text))
        for key in _keys(word[0])
    ]


def keys_in(text: str) -> list[str]:
    return [term.key for term in terms_in(text)]


def sentences(text: str) -> Iterator[tuple[Span, str]]:
    for found in _SENTENCE.finditer(text):
        if _WORD.search(_without_labels(found[0])):
            yield found.span(), found[0]
