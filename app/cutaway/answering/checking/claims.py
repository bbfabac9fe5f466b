"""What an answer claims beyond its question."""

import re
from collections.abc import Sequence
from dataclasses import replace

from . import phrases
from .words import Span, Term, keys_in, sentences, terms_in

Claim = Sequence[Term]

_OR = re.compile(r"\bor\b", re.IGNORECASE)


def _choices(asking: str) -> set[str]:
    """The word on each side of an "or"."""
    found: set[str] = set()
    for match in _OR.finditer(asking):
        found.update(keys_in(asking[: match.start()])[-1:], keys_in(asking[match.end() :])[:1])
    return found


def _distinct(terms: Sequence[Term]) -> list[Term]:
    first: dict[str, Term] = {}
    for term in terms:
        first.setdefault(term.key, term)
    return list(first.values())


class Question:
    """A message: the sentences that ask, and any material that comes with them."""

    def __init__(self, text: str) -> None:
        asking = " ".join(sentence for _, sentence in sentences(text) if phrases.asks(sentence)) or text
        self._asked = keys_in(asking)
        self._material = set(keys_in(text))
        self.choices = _choices(asking)
        self.takes_yes = not phrases.is_open_question(asking)

    def is_echoed_by(self, sentence: str) -> bool:
        keys = keys_in(sentence)
        return 2 * len(keys) > len(self._asked) and f" {' '.join(keys)} " in f" {' '.join(self._asked)} "

    def claim_of(self, terms: Sequence[Term]) -> Claim:
        """Words from the material count only where the sentence names nothing of its own."""
        asked = set(self._asked)
        added = [term for term in _distinct(terms) if term.key not in asked]
        own = [term for term in added if term.key not in self._material]
        return own if any(term.is_fact for term in own) else added


class Answer:
    """One answer, read against its question."""

    def __init__(self, text: str, question: Question) -> None:
        self.text = text
        said = {span: sentence for span, sentence in sentences(text) if not phrases.is_courtesy(sentence)}
        (start, _), opening = next(iter(said.items()), ((0, 0), ""))
        self.denies = phrases.denies(opening)
        self.yes_or_no = phrases.yes_or_no(opening, start) if question.takes_yes else None
        self.keys: set[str] = set()
        self.claims: dict[Span, Claim] = {}
        self.adds_words = False
        if not phrases.refuses(said.values()):
            self._read({span: sentence for span, sentence in said.items() if not phrases.asks(sentence)}, question)
        self.declines = not (self.claims or self.yes_or_no)
        self.facts = {term.key for claim in self.claims.values() for term in claim if term.is_fact}

    def _read(self, statements: dict[Span, str], question: Question) -> None:
        terms = {span: terms_in(sentence, span[0]) for span, sentence in statements.items()}
        claims = {span: question.claim_of(found) for span, found in terms.items()}
        self.keys = {term.key for found in terms.values() for term in found}
        # "A has won more than B" names both choices, and chooses the first.
        for span, sentence in statements.items():
            if not _OR.search(sentence) and (
                named := [term for term in terms[span] if term.key in question.choices]
            ):
                claims[span] = [replace(named[0], is_fact=True), *claims[span]]
                self.keys -= question.choices - {named[0].key}
                break
        self.claims = {span: claim for span, claim in claims.items() if claim}
        self.adds_words = bool(self.claims)
        if not (self.claims or self.yes_or_no):  # it may still answer, in the question's own words
            self.claims = {
                span: [replace(term, is_fact=False) for term in _distinct(found)]
                for span, found in terms.items()
                if found and not question.is_echoed_by(statements[span])
            }
