"""Whether another text bears one claim out. Names, numbers and denials decide first, and then meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from statistics import fmean
from typing import Literal

from .claims import HEAVY, Reader, Statement, Term, runs
from .words import Span

Verdict = Literal["same", "part", "silent", "against"]

_SAME = 0.6  # the share of a claim that must be there
_PART = 0.3
_PARAPHRASE = 0.7  # how alike two gists must be, to say the same in other words
_NO_CHANGE = 0.9  # how alike two sentences stay, when a word is swapped for one that does as well
_RELATED = 0.4  # and how alike those two words are
_OPPOSITE = 0.45  # the least gap between a denial and a claim


@dataclass(frozen=True, slots=True)
class Judgement:
    """Of one claim, by one other text."""

    verdict: Verdict
    share: float = 0.0  # how much of the claim is there
    missing: frozenset[Span] = frozenset()  # the claim's names and numbers that are not
    is_rival: bool = False  # the other gives names or numbers, and the claim has none of them


def span_of(run: Sequence[Term]) -> Span:
    return run[0].span[0], run[-1].span[1]


def _edits(one: Statement, other: Statement) -> Iterator[tuple[Sequence[Term], Sequence[Term]]]:
    """Where two sentences are mostly the same words: each few words of one, and what the other has instead."""
    keys, other_keys = ([term.key for term in each.terms] for each in (one, other))
    matcher = SequenceMatcher(None, keys, other_keys, autojunk=False)
    if matcher.ratio() >= 0.5:
        for change, start, end, other_start, other_end in matcher.get_opcodes():
            if change != "equal" and max(end - start, other_end - other_start) <= 3:
                yield one.terms[start:end], other.terms[other_start:other_end]


class Judge:
    """Judges claims that one reader has read."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._meaning = reader.meaning

    def _has_run(self, run: Sequence[Term], terms: Sequence[Term]) -> bool:
        """“Austen” is Jane Austen, but “Samuel Adams” is not John Adams. A title counts only against another."""
        among = self._reader.is_among
        name = [term for term in run if not term.is_title]
        namesakes = [other for other in runs(terms) if among(run[-1], other)]
        if (
            run[0].is_title
            and namesakes
            and all(other[0].is_title and not among(run[0], other) for other in namesakes)
        ):
            return False
        return all(among(term, terms) for term in name) or any(
            all(term.is_title or among(term, run) for term in other) for other in namesakes
        )

    def _share(self, claim: Sequence[Term], terms: Sequence[Term]) -> float:
        """A yes or a no is borne out by any answer that is not opposite."""
        named = {term for run in runs(claim) if self._has_run(run, terms) for term in run}
        there = [term in named or term.kind == "yes or no" or self._reader.is_among(term, terms) for term in claim]
        return fmean(there, [term.weight for term in claim])

    def _are_opposite(self, one: Statement, other: Statement) -> bool:
        if abs(self._meaning.denial(one.text) - self._meaning.denial(other.text)) >= _OPPOSITE:
            return True
        # “It did not fail” is as cheerful as “it worked”, so the added word is looked for too.
        keys, other_keys = ({term.key for term in each.terms if self._denies(term)} for each in (one, other))
        edited = [term for ours, theirs in _edits(one, other) for term in (*ours, *theirs)]
        if self._meaning.is_blind:
            return any(term.key in keys ^ other_keys for term in edited) and len(edited) <= 2
        return bool(keys) != bool(other_keys) and any(map(self._denies, edited))

    def _denies(self, term: Term) -> bool:
        return not term.is_fact and self._meaning.may_deny(term.text)

    def _swaps_a_word(self, one: Statement, other: Statement) -> bool:
        """As “treats heart disease” and “treats skin disease” do, though most of their words are the same."""
        for ours, theirs in _edits(one, other):
            if not (ours and theirs) or any(self._reader.is_among(term, theirs) for term in ours):
                continue
            if ours[0].is_title != theirs[0].is_title and len(ours) == len(theirs) == 1:  # “Mr.” for a first name
                continue
            if all(term.is_fact and self._reader.is_asked(term) for term in (*ours, *theirs)):
                return True
            is_claimed = any(term in one.claim for term in ours) and any(term in other.claim for term in theirs)
            if is_claimed and not self._do_as_well(ours, theirs, one, other):
                return True
        return False

    def _do_as_well(self, ours: Sequence[Term], theirs: Sequence[Term], one: Statement, other: Statement) -> bool:
        if any(term.is_fact for term in ours):
            return False
        if runs(one.claim) and all(term.weight < HEAVY for term in ours):  # "in 1972" and "around 1972"
            return not any(term.is_fact for term in theirs)
        swapped = [" ".join(term.text for term in terms) for terms in (ours, theirs)]
        only_join = all(term.weight < HEAVY and len(term.text) <= 4 for term in (*ours, *theirs))
        is_near = only_join or self._meaning.likeness(*swapped) >= _RELATED
        return is_near and self._meaning.likeness(one.text, other.text) >= _NO_CHANGE

    def _rivals(self, statement: Statement, other: Statement) -> set[str]:
        """The kinds of fact, names or numbers, that the other gives and this does not."""
        return {run[0].kind for run in runs(other.claim) if not self._has_run(run, statement.terms)}

    def _closest(self, statement: Statement, others: Sequence[Statement]) -> int:
        def closeness(place: int) -> float:
            other = others[place]
            return self._share(statement.claim, other.terms) + self._meaning.likeness(statement.text, other.text)

        is_yes_or_no = statement.claim[0].kind == "yes or no"
        return 0 if is_yes_or_no else max(range(len(others)), key=closeness)

    def __call__(self, statement: Statement, others: Sequence[Statement]) -> Judgement:
        theirs = [term for other in others for term in other.claim if term.is_fact]
        is_rival = bool(theirs) and not any(self._reader.is_among(term, statement.terms) for term in theirs)
        judgement = self._judge(statement, others)
        return replace(judgement, is_rival=is_rival and judgement.verdict != "same")

    def _judge(self, statement: Statement, others: Sequence[Statement]) -> Judgement:
        facts = runs(statement.claim)
        if not others:
            return Judgement("silent", missing=frozenset(map(span_of, facts)))
        place = self._closest(statement, others)
        other = others[place]
        # What one answer says in a sentence, another may spread over the sentences on each side.
        terms = [term for near in others[max(place - 1, 0) : place + 2] for term in near.terms]
        lacking = [run for run in facts if not self._has_run(run, terms)]
        missing = frozenset(map(span_of, lacking))
        share = self._share(statement.claim, terms)
        likeness = self._meaning.likeness(statement.gist, other.gist)
        if not statement.adds_words and other.claim[0].kind == "yes or no":
            share = 1.0
        if likeness >= _PARAPHRASE and not lacking:
            share = max(share, min(likeness, 1))
        is_related = share >= _PART or self._meaning.likeness(statement.text, other.text) >= _SAME
        if is_related and self._are_opposite(statement, other):
            return Judgement("against", missing=missing)
        rivals = self._rivals(statement, other)
        if rivals and not statement.adds_words:  # any answer repeats the question's words
            return Judgement("against")
        has_none = len(lacking) == len(facts) and share < _SAME
        is_replaced = any(run[0].kind in rivals for run in lacking) or self._swaps_a_word(statement, other)
        if is_replaced or (rivals and has_none):
            return Judgement("against", min(share, _SAME), missing)
        if share >= _SAME and not lacking:
            return Judgement("same", share)
        is_part = share >= _PART or len(lacking) < len(facts)
        return Judgement("part" if is_part else "silent", share, missing)
