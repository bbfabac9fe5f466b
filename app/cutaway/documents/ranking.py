"""Keyword and embedding scores, and their fusion."""

import functools
import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..text import terms

# The keyword score is the share of the query that a passage accounts for. For a question in another language that is
# near zero, so the embedding decides; fusing by rank would count such chance matches in full.
KEYWORD_WEIGHT = 1.5
_SATURATION = 1.2
_LENGTH_EFFECT = 0.75  # BM25's usual k1 and b
_MOST_TERMS = 200
_MOST_PLACES = 150_000  # occurrences read for one query. The commonest terms, which say least, go unread


class Ranker:
    """Holds what it needs of an index in memory, so it is good only until the index changes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        query = "SELECT passages.id, terms FROM files JOIN passages ON files.id = file WHERE signature IS NOT NULL"
        self._ids, lengths = np.array(sorted(connection.execute(query)), dtype=np.int64).reshape(-1, 2).T
        usual = max(lengths.sum(), 1) / max(len(lengths), 1)
        self._damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * lengths / usual)
        self._counts: dict[str, tuple[int, int]] = {}

    def _count(self, term: str) -> tuple[int, int]:
        """Its occurrences, and the passages that hold it. Counting a common term is slow, and those recur."""
        if term not in self._counts:
            row = self._connection.execute("SELECT cnt, doc FROM term_counts WHERE term = ?", (term,)).fetchone()
            if row is None:
                return 0, 0
            self._counts[term] = row
        return self._counts[term]

    def _places(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the passages that are known stand in `_ids`, and which those are."""
        places = np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1)
        known = self._ids[places] == ids
        return places[known], known

    @functools.cached_property
    def _vectors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        rows = self._connection.execute("SELECT passage, pieces, data FROM vectors").fetchall()
        if not rows:
            return None
        ids, counts, blobs = zip(*rows, strict=True)
        matrix = np.frombuffer(b"".join(blobs), dtype="<f2").reshape(sum(counts), -1).astype(np.float32)
        return np.array(ids), np.cumsum([0, *counts[:-1]]), matrix

    def _keywords(self, query: str) -> np.ndarray:
        execute = self._connection.execute
        count = len(self._ids)
        wanted = list(dict.fromkeys(terms.with_fragments(query[:20_000])))
        half = _MOST_TERMS // 2
        wanted = wanted if len(wanted) <= _MOST_TERMS else wanted[:half] + wanted[-half:]
        counted = [(*self._count(term), term) for term in wanted]
        scores = np.zeros(count)
        whole = 0.0
        read = 0
        for occurrences, passages, term in sorted(counted):
            rarity = math.log(1 + (max(count - passages, 0) + 0.5) / (passages + 0.5))
            whole += rarity
            if occurrences and (not read or read + occurrences <= _MOST_PLACES):
                read += occurrences
                (listed,) = execute("SELECT group_concat(doc) FROM term_places WHERE term = ?", (term,)).fetchone()
                ids, times = np.unique(np.fromstring(listed, dtype=np.int64, sep=","), return_counts=True)
                places, known = self._places(ids)
                scores[places] += rarity * times[known] * (_SATURATION + 1) / (times[known] + self._damping[places])
        return scores / (whole or 1)

    def _similarity(self, vector: np.ndarray) -> np.ndarray:
        assert self._vectors
        ids, starts, matrix = self._vectors
        # Not by BLAS, whose threads go on spinning afterwards, and slow the next pass of a model on a CPU.
        near = np.einsum("ij,j->i", matrix, vector.astype(np.float32))
        best = np.maximum.reduceat(near, starts)  # a passage is as near as its nearest piece
        scores = np.full(len(self._ids), best.mean())  # those not embedded yet are neither helped nor harmed
        places, known = self._places(ids)
        scores[places] = best[known]
        return scores

    def best(self, query: str, vector: np.ndarray | None, top: int) -> list[tuple[int, float]]:
        if not len(self._ids):
            return []
        with ThreadPoolExecutor(1) as pool:  # neither half holds the GIL for long
            similarity = pool.submit(self._similarity, vector) if vector is not None and self._vectors else None
            scores = KEYWORD_WEIGHT * self._keywords(query) + (similarity.result() if similarity else 0)
        leading = np.argpartition(-scores, min(top, len(scores)) - 1)[:top]
        order = sorted(leading, key=lambda place: (-scores[place], place))
        return [
            (int(self._ids[place]), float(scores[place]))
            for place in order
            if similarity is not None or scores[place]
        ]
