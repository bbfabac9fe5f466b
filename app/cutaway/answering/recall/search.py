"""Which exchanges bear on a question. Messages are scored by the ranker, and share their scores with their neighbours."""

import calendar
import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

import numpy as np

from ... import ranking
from ...queries import Bearing, Query
from ...text import terms
from .message_index import MessageIndex

_DATE_WEIGHT = 2.0
_MOST_TERMS = 80
_MOST_EXCHANGES = 40
_NEIGHBOURS = (0.7, 0.3, 0.15, 0.1)  # what is asked about is often said a little before or after it is named
_LEAST_SHARE = 0.15  # of the best score
_SAMPLE = 500  # vectors, for their mean
_COMMON = 0.1  # a word that more of the messages hold names nothing
_MONTHS = {terms.fold(name): number for number, name in enumerate(calendar.month_name) if name}


class MessageSearch:
    """Scores some branches' exchanges against one question."""

    def __init__(self, index: MessageIndex, branches: Sequence[np.ndarray], question: str) -> None:
        self._index = index
        self.rows = np.concatenate(branches)
        self.branch_of = np.repeat(np.arange(len(branches)), [len(branch) for branch in branches])
        self._texts = ranking.Texts(self.rows["id"], self.rows["length"])
        self._starts = np.flatnonzero(self.rows["asks"] | (np.diff(self.branch_of, prepend=-1) != 0))
        self._words = list(self._postings(question))
        self._dates = [np.flatnonzero(dated) for dated in self._dated(question)]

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

    def _postings(self, question: str) -> Iterator[ranking.Posting]:
        first, last = int(self.rows["id"].min()), int(self.rows["id"].max())
        for term, weight in ranking.weighted_terms(question, _MOST_TERMS).items():
            expression = self._index.expression_for_run(term) if len(term) == 4 else f'"{terms.terms(term)}"'
            places, _ = self._texts.places(self._index.matching(expression, first, last))
            yield ranking.Posting(term, weight, len(places), places)

    def _nearness(self, model: str, vector: np.ndarray) -> np.ndarray | None:
        batches = [batch for batch in self._index.vectors(model) if batch.matrix.shape[1] == len(vector)]
        step = len(self.rows) // _SAMPLE + 1
        sample = [batch.matrix[np.flatnonzero(self._texts.places(batch.owners)[1])[::step]] for batch in batches]
        if not any(map(len, sample)):
            return None
        # Less their mean, or small talk, which is near to everything, would lead.
        return self._texts.nearness(vector - np.concatenate(sample).mean(axis=0), batches)

    def _scores(self, query: Query, model: str) -> ranking.Scores | None:
        """None for a question that names nothing here, such as “go on”."""
        if query.is_small_talk:  # earlier small talk is as near to it as can be
            return None
        dates = [ranking.Posting("", _DATE_WEIGHT, len(places), places) for places in self._dates]
        near = None if query.vector is None else self._nearness(model, query.vector)
        scores = self._texts.scores([*self._words, *dates], near)
        rare = [posting for posting in self._words if posting.holders <= max(_COMMON * len(self.rows), 4)]
        bearing = ranking.bearing(query, rare, scores)
        is_dated = bearing == Bearing.UNCLEAR and any(date.holders for date in dates)
        return scores if bearing >= Bearing.NAMED or is_dated else None

    def _with_neighbours(self, scores: np.ndarray) -> np.ndarray:
        shared = scores.copy()
        for step, share in enumerate(_NEIGHBOURS, start=1):
            is_same_chat = self.branch_of[step:] == self.branch_of[:-step]
            shared[step:] += share * scores[:-step] * is_same_chat
            shared[:-step] += share * scores[step:] * is_same_chat
        return shared

    def _by_exchange(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """An exchange is as good as its best message."""
        best: np.ndarray = np.maximum.reduceat(values * counted, self._starts)
        return best

    def best(self, query: Query, model: str, kept: Collection[int]) -> list[list[int]]:
        """The exchanges that bear on it, best first, each as the places of the messages that may be recalled.

        Those at the places in `kept` are in the window.
        """
        if (scores := self._scores(query, model)) is None:
            return []
        may_come = ~self.rows["barred"] & (self.rows["length"] > 0)
        fused = scores.fused
        own = np.maximum(fused - np.median(fused), 0) * may_come
        shared = self._with_neighbours(own)
        floor = _LEAST_SHARE * shared.max()
        may_come[list(kept)] = False
        worth = self._by_exchange(shared, may_come)
        worth *= ranking.worth_giving(
            self._by_exchange(own, may_come),
            self._by_exchange(scores.held, may_come),
            None if scores.near is None else self._by_exchange(scores.near, may_come),
        )
        ends = np.append(self._starts[1:], len(self.rows))
        return [
            [place for place in range(self._starts[exchange], ends[exchange]) if may_come[place]]
            for exchange in ranking.leading(worth, _MOST_EXCHANGES)
            if worth[exchange] > floor
        ]
