"""An index's passages as the ranker takes them: where each term occurs, and their vectors."""

import functools
import math
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .. import ranking
from ..queries import Bearing, Query

_MOST_TERMS = 200
_MOST_PLACES = 150_000  # occurrences read for one query. The commonest terms, which say least, go unread
_MOST_BY_CHANCE = 3.5


class PassageSearch:
    """Holds what it needs of an index in memory, so it is good only until the index changes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        query = "SELECT passages.id, terms FROM files JOIN passages ON files.id = file WHERE signature IS NOT NULL"
        ids, lengths = np.array(sorted(connection.execute(query)), dtype=np.int64).reshape(-1, 2).T
        self._texts = ranking.Texts(ids, lengths) if len(ids) else None
        self._counts: dict[str, tuple[int, int]] = {}

    def _count(self, term: str) -> tuple[int, int]:
        """Its occurrences, and the passages that hold it. Counting a common term is slow, and those recur."""
        if term not in self._counts:
            row = self._connection.execute("SELECT cnt, doc FROM term_counts WHERE term = ?", (term,)).fetchone()
            if row is None:
                return 0, 0
            self._counts[term] = row
        return self._counts[term]

    @functools.cached_property
    def _vectors(self) -> list[ranking.Vectors]:
        rows = self._connection.execute("SELECT passage, pieces, data FROM vectors").fetchall()
        return [ranking.Vectors.unpacked(*zip(*rows, strict=True))] if rows else []

    def _postings(self, texts: ranking.Texts, words: str) -> Iterator[ranking.Posting]:
        """FTS5's own ranking reads every match, so its term lists are read instead, the rarest first."""
        weights = ranking.weighted_terms(words, _MOST_TERMS)
        read = 0
        for occurrences, holders, term in sorted((*self._count(term), term) for term in weights):
            if not occurrences or (read and read + occurrences > _MOST_PLACES):
                yield ranking.Posting(term, weights[term], holders)
                continue
            read += occurrences
            query = "SELECT group_concat(doc) FROM term_places WHERE term = ?"
            (listed,) = self._connection.execute(query, (term,)).fetchone()
            ids, times = np.unique(np.fromstring(listed, dtype=np.int64, sep=","), return_counts=True)
            places, known = texts.places(ids)
            yield ranking.Posting(term, weights[term], holders, places, times[known])

    def best(self, query: Query, top: int) -> tuple[list[tuple[int, float]], Bearing]:
        """Passages' ids with their scores, best first."""
        if not (texts := self._texts):
            return [], Bearing.UNCLEAR
        with ThreadPoolExecutor(1) as pool:  # neither half holds the GIL for long
            near = None if query.vector is None else pool.submit(texts.nearness, query.vector, self._vectors)
            postings = list(self._postings(texts, query.words))
            scores = texts.scores(postings, near.result() if near else None)
        fused = scores.fused
        hits = [
            (int(texts.ids[place]), float(fused[place]))
            for place in ranking.leading(fused, top)
            if scores.near is not None or fused[place]
        ]
        # The more passages there are, the more words one of them shares with any message.
        by_chance = min(max(math.log2(len(texts.ids)) - 3, 1), _MOST_BY_CHANCE)
        return hits, ranking.bearing(query, postings, scores, by_chance)
