"""Which messages bear on a question: BM25 and embeddings, each standardised, shared with their neighbours."""

import calendar
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from ...text import terms
from .message_index import MessageIndex

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75  # BM25's usual k1 and b
_RUN_WEIGHT = 0.5  # a word has several runs of letters
_DATE_WEIGHT = 2.0
_MOST_TERMS = 80
_NEIGHBOURS = (0.5, 0.3, 0.15, 0.1)  # an answer often lacks the words of the question before it
_LEAST_SHARE = 0.1  # of the best score
_SAMPLE = 500  # vectors, for their mean
_COMMON = 0.1  # a word that more of the messages hold names nothing
_NEAR = 0.3  # a cosine, above that with the mean
_MONTHS = {terms.fold(name): number for number, name in enumerate(calendar.month_name) if name}


def _standardised(scores: np.ndarray) -> np.ndarray:
    result: np.ndarray = (scores - np.median(scores)) / (scores.std() or 1)
    return result


class Ranking:
    """Scores some branches' messages against one question."""

    def __init__(self, index: MessageIndex, branches: Sequence[np.ndarray]) -> None:
        self._index = index
        self.rows = np.concatenate(branches)
        self.branch_of = np.repeat(np.arange(len(branches)), [len(branch) for branch in branches])
        self._order = np.argsort(self.rows["id"], kind="stable")
        self._sorted_ids = self.rows["id"][self._order]
        self._names_something = False

    def places(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where those of the messages stand that are here, and which those are."""
        found = np.minimum(np.searchsorted(self._sorted_ids, ids), len(self._order) - 1)
        known = self._sorted_ids[found] == ids
        return self._order[found[known]], known

    def _dated(self, question: str) -> Iterator[np.ndarray]:
        """The messages of each year, month and day that a question names."""
        words = re.findall(r"\d+|[^\W\d]+", terms.fold(question))
        if not any(word.isdecimal() or word in _MONTHS for word in words):
            return
        offset = datetime.now().astimezone().utcoffset()
        days = (self.rows["created"] + (offset.total_seconds() if offset else 0)).astype("datetime64[s]")
        months = days.astype("datetime64[M]")
        numbers = [int(word) for word in words if word.isdecimal() and len(word) < 5]
        yield from (months.astype(int) // 12 + 1970 == number for number in numbers if number > 1970)
        named = {_MONTHS[word] for word in words if word in _MONTHS}
        named |= {int(month) for month in re.findall(r"(?<=\d{4}-)\d\d|\d\d?(?=[月월])", question)}
        for month in named:
            yield (in_month := months.astype(int) % 12 + 1 == month)
            day = (days.astype("datetime64[D]") - months).astype(int) + 1
            yield in_month & np.isin(day, numbers)

    def _postings(self, question: str) -> Iterator[tuple[np.ndarray, float]]:
        """For each term, the places of the messages that hold it, and its weight."""
        wanted = list(dict.fromkeys(terms.with_fragments(question[:20_000])))
        if len(wanted) > _MOST_TERMS:
            wanted = wanted[: _MOST_TERMS // 2] + wanted[-_MOST_TERMS // 2 :]
        words = set(terms.terms(question[:20_000]).split())
        first, last = int(self._sorted_ids[0]), int(self._sorted_ids[-1])
        for term in wanted:
            expression = self._index.expression_for_run(term) if len(term) == 4 else f'"{terms.terms(term)}"'
            places, _ = self.places(self._index.matching(expression, first, last))
            is_telling = len(term) > 2 or not (term.isascii() and term.isalpha())
            self._names_something |= is_telling and 0 < len(places) <= max(_COMMON * len(self.rows), 4)
            yield places, _RUN_WEIGHT if len(term) == 4 and term not in words else 1.0
        for dated in self._dated(question):
            self._names_something |= bool(dated.any())
            yield np.flatnonzero(dated), _DATE_WEIGHT

    def _keywords(self, question: str) -> np.ndarray:
        count = len(self.rows)
        scores = np.zeros(count)
        for places, weight in self._postings(question):
            rarity = math.log(1 + (count - len(places) + 0.5) / (len(places) + 0.5))
            scores[places] += (
                weight * rarity**2
            )  # for the question's side and the message's: most of chat is filler
        lengths = self.rows["length"] / max(self.rows["length"].mean(), 1)
        damped: np.ndarray = scores / (1 + _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * lengths))
        return damped

    def _similarity(self, model: str, vector: np.ndarray) -> np.ndarray:
        """A message is as near as its nearest piece. One that is not embedded yet is neither helped nor harmed."""
        batches = [
            (vectors.matrix, *self.places(vectors.owners))
            for vectors in self._index.vectors(model)
            if vectors.matrix.shape[1] == len(vector)
        ]
        step = len(self.rows) // _SAMPLE + 1
        sample = [row for matrix, _, known in batches for row in matrix[np.flatnonzero(known)[::step]]]
        # Less their mean, or small talk, which is near to everything, would lead.
        centred = vector - np.mean(sample, axis=0) if sample else vector
        near = np.full(len(self.rows), -np.inf)
        for matrix, places, known in batches:
            # Not by BLAS, whose threads go on spinning afterwards, and slow the next pass of a model on a CPU.
            np.maximum.at(near, places, np.einsum("ij,j->i", matrix, centred)[known])
        self._names_something |= bool(near.max() > _NEAR)
        is_embedded = np.isfinite(near)
        scores = np.zeros(len(near))
        if is_embedded.sum() > 1:
            scores[is_embedded] = _standardised(near[is_embedded])
        return scores

    def _with_neighbours(self, scores: np.ndarray) -> np.ndarray:
        shared = scores.copy()
        for step, share in enumerate(_NEIGHBOURS, start=1):
            is_same_chat = self.branch_of[step:] == self.branch_of[:-step]
            shared[step:] += share * scores[:-step] * is_same_chat
            shared[:-step] += share * scores[step:] * is_same_chat
        return shared

    def best(self, question: str, model: str, vector: np.ndarray | None, most: int) -> list[int]:
        """The places of the open messages that bear on it, best first. None do on a mere “go on”."""
        scores = _standardised(self._keywords(question))
        if vector is not None:
            scores += self._similarity(model, vector)
        scores = self._with_neighbours(scores)
        scores[~self.rows["is_open"] | (self.rows["length"] == 0)] = 0
        if not self._names_something:
            return []
        leading = np.argpartition(-scores, min(most, len(scores)) - 1)[:most]
        floor = max(_LEAST_SHARE * scores.max(), 0)
        return sorted((int(place) for place in leading if scores[place] > floor), key=lambda place: -scores[place])
