"""What an answer claims beyond its question."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal

from .meaning import KNOWN, Role, Spelling
from .words import Span, Word, asks, has_code, sentences, words_in

HEAVY = 0.5  # the least weight of a word that says something
_FACT = 4.0  # the weight of a name or a number
_SAME_WORD = 0.75
_SAME_NAME = 0.8  # June and July are 0.74 alike
_SAME_SPELLING = 0.5  # as Vienna and Wien are
_STEM = 6  # letters
_SURELY_WRITING = 0.3
_PAUSE = re.compile(r"\**\s*([,.!，。！、،]|$)")


@dataclass(frozen=True, slots=True)
class Term:
    """A word, with the part that it plays in its sentence."""

    text: str  # in lower case
    key: str
    span: Span
    weight: float
    kind: Literal["word", "name", "number", "yes or no"] = "word"
    is_title: bool = False  # an abbreviation that opens a name, as in “Mr. Darcy”

    @property
    def is_fact(self) -> bool:
        return self.kind in ("name", "number")


@dataclass(frozen=True, slots=True)
class Statement:
    """A sentence that says something."""

    text: str
    span: Span
    terms: Sequence[Term]
    claim: Sequence[Term]  # those that it adds to the question, or all if it adds none
    gist: str  # the sentence without the question's words
    adds_words: bool


def runs(terms: Iterable[Term]) -> list[list[Term]]:
    """The names and numbers. Words of a name stand side by side."""
    found: list[list[Term]] = []
    for term in sorted((term for term in terms if term.is_fact), key=lambda term: term.span):
        last = found[-1][-1] if found else None
        if last and last.kind == term.kind == "name" and term.span[0] - last.span[1] <= 1 + last.is_title:
            found[-1].append(term)
        else:
            found.append([term])
    return [run for run in found if not all(term.is_title for term in run)]


def _spelling_likeness(one: Term, other: Term) -> float:
    return SequenceMatcher(None, one.key, other.key).ratio()


def _is_capitalised(word: Word) -> bool:
    return len(word.text) > 1 and word.text[0].isupper()


def _only_introduces(statement: Statement) -> bool:
    return statement.text.rstrip("* ").endswith((":", "：")) and not any(term.is_fact for term in statement.claim)


class Reader:
    """Reads answers against one message: the sentences that ask, and any material that comes with them."""

    def __init__(self, message: str, answers: Sequence[str], meaning: Spelling) -> None:
        self.meaning = meaning
        said = list(sentences(message).values())
        every = [sentence for text in (message, *answers) for sentence in sentences(text).values()]
        self._learn(every)
        # Any word has a capital at the start of a sentence, so there a name is known from its other uses.
        self._names = {word.key for text in every for word in [*words_in(text)][1:] if _is_capitalised(word)}
        asking = [sentence for sentence in said if asks(sentence)]
        self._requests = [" ".join(asking)] if asking else said[:1] + said[-1:]
        self._asked = [term for sentence in asking or said for term in self._terms(sentence)]
        self._material = {term.key for sentence in said for term in self._terms(sentence)}
        self.choices = self._choices()

    def _learn(self, every: Sequence[str]) -> None:
        self.meaning.learn([*every, *(word.text.lower() for sentence in every for word in words_in(sentence))])

    def _term(self, word: Word, is_name: bool) -> Term:
        text = word.text.lower()
        if word.key[:1].isdigit():
            return Term(text, word.key, word.span, _FACT, "number")
        numeral = self.meaning.numeral(text)
        if numeral == "1":  # in many languages it is also the article
            return Term(text, numeral, word.span, self.meaning.weight(text))
        if numeral:
            return Term(text, numeral, word.span, _FACT, "number")
        if is_name:
            return Term(text, word.key, word.span, _FACT, "name")
        return Term(text, word.key, word.span, self.meaning.weight(text))

    def _opening(self, words: Sequence[Word], rest: str) -> Term:
        """A sentence's first word. `rest` is all that follows it."""
        first = words[0]
        text = first.text.lower()
        if _PAUSE.match(rest) and self.meaning.is_yes_or_no(text):
            return Term(text, first.key, first.span, _FACT, "yes or no")
        leads_a_name = all(map(_is_capitalised, words[:2])) and self.meaning.weight(text) >= HEAVY
        return self._term(first, _is_capitalised(first) and (first.key in self._names or leads_a_name))

    def _terms(self, sentence: str, start: int = 0) -> list[Term]:
        words = list(words_in(sentence, start))
        opening = self._opening(words, sentence[words[0].span[1] - start :])
        terms = [opening, *(self._term(word, _is_capitalised(word)) for word in words[1:])]
        # A full stop within a sentence ends an abbreviation.
        for place, (word, following) in enumerate(pairwise(words)):
            gap = sentence[word.span[1] - start : following.span[0] - start]
            if gap == ". " and _is_capitalised(word) and following.text[0].isupper():
                terms[place] = replace(self._term(word, is_name=True), is_title=True)
        return terms

    def _choices(self) -> set[str]:
        """The nearest word that says something, on each side of an "or"."""
        found: set[str] = set()
        for place, term in enumerate(self._asked):
            if self.meaning.is_or(term.text):
                before = [other.key for other in self._asked[:place] if other.weight >= HEAVY]
                after = [other.key for other in self._asked[place + 1 :] if other.weight >= HEAVY]
                found.update(before[-1:], after[:1])
        return found

    def are_alike(self, one: Term, other: Term) -> bool:
        if one.key == other.key:
            return True
        if "number" in (one.kind, other.kind):
            return False
        is_name = "name" in (one.kind, other.kind)
        if not is_name and one.key[:_STEM] == other.key[:_STEM]:
            return True
        # An embedding puts a country beside its capital. In one script, two forms of a name are spelt much alike.
        if is_name and one.key.isascii() == other.key.isascii() and _spelling_likeness(one, other) < _SAME_SPELLING:
            return False
        # Words that the model hardly knows can lie close together by chance.
        are_known = min(self.meaning.weight(one.text), self.meaning.weight(other.text)) >= KNOWN
        return are_known and self.meaning.likeness(one.text, other.text) >= (_SAME_NAME if is_name else _SAME_WORD)

    def is_among(self, term: Term, others: Iterable[Term]) -> bool:
        return any(self.are_alike(term, other) for other in others)

    def is_asked(self, term: Term) -> bool:
        return term.kind != "yes or no" and self.is_among(term, self._asked)

    def _statement(self, sentence: str, span: Span) -> Statement:
        terms = self._terms(sentence, span[0])
        new = [term for term in terms if not self.is_asked(term)]
        added = list({term.key: term for term in reversed(new)}.values())[::-1]
        # Words from the material count only where the sentence names nothing of its own.
        own = [term for term in added if term.key not in self._material]
        claim = own if any(term.is_fact for term in own) else added
        gist = "".join(
            " " * (not place or new[place - 1].span[1] < term.span[0]) + term.text for place, term in enumerate(new)
        )
        repeated = [replace(term, kind="word", weight=min(term.weight, 1)) for term in terms]
        return Statement(sentence, span, terms, claim or repeated, gist.strip() or sentence, bool(claim))

    def _with_choice(self, statement: Statement) -> Statement:
        """“A has won more than B” names both choices, and chooses the first."""
        chosen = next((term for term in statement.terms if term.key in self.choices), None)
        if chosen is None or any(self.meaning.is_or(term.text) for term in statement.terms):
            return statement
        claim = [replace(chosen, kind="name", weight=_FACT), *(statement.claim if statement.adds_words else ())]
        terms = [term for term in statement.terms if term.key not in self.choices - {chosen.key}]
        return replace(statement, terms=terms, claim=claim, adds_words=True)

    def _only_quotes(self, sentence: str) -> bool:
        return all(term.key in self._material for term in self._terms(sentence))

    def _role(self, sentence: str) -> Role:
        """A courtesy holds no number, and is in the model's own words."""
        role = self.meaning.role(sentence)
        has_number = any(word.key[:1].isdigit() for word in words_in(sentence))
        return "statement" if role == "courtesy" and (has_number or self._only_quotes(sentence)) else role

    def passage(self, text: str) -> list[Statement]:
        found = sentences(text)
        self._learn(list(found.values()))
        return [self._statement(sentence, span) for span, sentence in found.items()]

    def answer(self, text: str) -> list[Statement]:
        """Nothing, if it opens with a refusal or only leads up to one. Courtesies and caveats claim nothing."""
        statements: list[Statement] = []
        for span, sentence in sentences(text).items():
            role = self._role(sentence)
            if role == "refusal" and not (statements and self.meaning.role(text[: span[0]]) == "statement"):
                return []
            if role == "statement" and not asks(sentence):
                statement = self._statement(sentence, span)
                if not _only_introduces(statement):
                    statements.append(statement)
        self.meaning.learn(statement.gist for statement in statements)
        return [*map(self._with_choice, statements[:1]), *statements[1:]]

    def is_writing(self, reply: str) -> bool:
        """Whether the reply is one of many that would do. A short one is more likely an answer."""
        said = list(sentences(reply).values())
        if all(map(self._only_quotes, said)):
            return has_code(reply)
        if self.meaning.role(said[0]) == "refusal" and len(said) < 3:
            return False
        least = 0 if len(said) > 2 or has_code(reply) else _SURELY_WRITING
        return any(self.meaning.asks_for_writing(request) > least for request in self._requests)
