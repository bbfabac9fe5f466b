"""How texts are scored against a query, and what the scores amount to. Documents and recall each bring their own store."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .queries import Bearing, Query
from .text import terms

# The keyword score is the share of the query that a text accounts for. For a question in another language that is
# near zero, so the embedding decides; fusing by rank would count such chance matches in full.
_KEYWORD_WEIGHT = 2.0
_SATURATION = 1.2
_LENGTH_EFFECT = 0.75  # BM25's usual k1 and b
_RUN_WEIGHT = 0.5  # a word has several runs of letters
_RARITY_POWER = 2  # for the query's side and the text's, so that filler counts for little

_REPEATED = 1.5  # times in each text that holds it: such a word is a subject, and not said in passing
_WORD = 12  # bytes of runs that count as one. Fewer match by chance, as “hello” does “shell” and “yellow”
_UNRELATED = 0.25  # a cosine that any two texts may have
_QUOTED_SHARE = 0.5  # of the query
_PLAIN_SHARE = 0.9  # of the query
_RIVAL_SHARE = 0.8  # of what a plain answer holds
_CLIFF = 0.25  # of the best score
_NEAR_CLIFF = 0.4  # of the best cosine


@dataclass(frozen=True, slots=True)
class Posting:
    """Where one term of a query occurs."""

    term: str
    weight: float
    holders: int  # how many texts hold it
    places: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # of those that were read
    times: np.ndarray | int = 1  # in each of them

    @property
    def is_run(self) -> bool:
        """Whether it is only a part of one of the query's words."""
        return self.weight == _RUN_WEIGHT


def weighted_terms(query: str, most: int) -> dict[str, float]:
    """Of a long query, those at its two ends."""
    query = query[:20_000]
    wanted = list(dict.fromkeys(terms.with_fragments(query)))
    if len(wanted) > most:
        wanted = wanted[: most // 2] + wanted[-most // 2 :]
    words = set(terms.terms(query).split())
    return {term: _RUN_WEIGHT if len(term) == 4 and term not in words else 1.0 for term in wanted}


def _names_something(query: str, postings: Sequence[Posting], by_chance: float) -> bool:
    """Whether its words are evidence. In passing, small talk may share `by_chance` words with one of the texts."""
    found = [posting for posting in postings if len(posting.places)]
    # Size is in bytes, which follow how much a word says in any script more closely than letters do.
    if terms.asks(query) and any(len(posting.term.encode()) > 2 for posting in found):
        return True
    codes = {terms.fold(word) for word in re.findall(r"\w+", query[:20_000]) if len(word) > 2 and word.isupper()}
    if any(posting.term in codes or re.search(r"\d", posting.term) for posting in found):
        return True
    if not (telling := [posting for posting in found if len(posting.term.encode()) > 3]):
        return False
    if any(not posting.is_run and np.mean(posting.times) >= _REPEATED for posting in telling):
        return True
    places = np.concatenate([posting.places for posting in telling])
    sizes = [len(posting.term.encode()) if posting.is_run else _WORD for posting in telling]
    shared = np.bincount(places, np.repeat(sizes, [posting.places.size for posting in telling]))
    return bool(shared.max() >= by_chance * _WORD)


@dataclass(frozen=True, slots=True)
class Scores:
    """For each text, how well it matches one query."""

    keywords: np.ndarray  # BM25, as a share of the query
    held: np.ndarray  # the share of the query that it holds, however long it is
    near: np.ndarray | None  # a cosine

    @property
    def fused(self) -> np.ndarray:
        fused: np.ndarray = _KEYWORD_WEIGHT * self.keywords + (0 if self.near is None else self.near)
        return fused


class Texts:
    """The texts that are ranked, each known by its place among them."""

    def __init__(self, ids: np.ndarray, lengths: np.ndarray) -> None:
        """There is at least one."""
        self.ids = ids
        self._order = np.argsort(ids, kind="stable")
        self._sorted_ids = ids[self._order]
        self._damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * lengths / max(lengths.mean(), 1))

    def places(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where those of the texts stand that are here, and which those are."""
        found = np.minimum(np.searchsorted(self._sorted_ids, ids), len(self.ids) - 1)
        known = self._sorted_ids[found] == ids
        return self._order[found[known]], known

    def nearness(self, vector: np.ndarray, batches: Iterable["Vectors"]) -> np.ndarray | None:
        """A text is as near as its nearest piece. One that is not embedded yet is neither helped nor harmed."""
        near = np.full(len(self.ids), -np.inf, np.float32)
        for batch in batches:
            places, known = self.places(batch.owners)
            # Not by BLAS, whose threads go on spinning afterwards, and slow the next pass of a model on a CPU.
            np.maximum.at(near, places, np.einsum("ij,j->i", batch.matrix, vector.astype(np.float32))[known])
        is_embedded = np.isfinite(near)
        return np.where(is_embedded, near, near[is_embedded].mean()) if is_embedded.any() else None

    def scores(self, postings: Iterable[Posting], near: np.ndarray | None) -> Scores:
        count = len(self.ids)
        keywords = np.zeros(count)
        held = np.zeros(count)
        whole = 0.0
        for posting in postings:
            rarity = math.log(1 + (max(count - posting.holders, 0) + 0.5) / (posting.holders + 0.5))
            weight = posting.weight * rarity**_RARITY_POWER
            places, times = posting.places, posting.times
            keywords[places] += weight * times * (_SATURATION + 1) / (times + self._damping[places])
            held[places] += weight
            whole += weight
        return Scores(keywords / (whole or 1), held / (whole or 1), near)


@dataclass(frozen=True, slots=True)
class Vectors:
    """A vector for each piece of some texts."""

    owners: np.ndarray  # [pieces]: their texts' ids
    matrix: np.ndarray  # [pieces, width]

    @classmethod
    def unpacked(cls, ids: Sequence[int], counts: Sequence[int], blobs: Sequence[bytes]) -> "Vectors":
        """From the rows that both stores keep: each text's number of pieces, and their vectors in f16."""
        matrix = np.frombuffer(b"".join(blobs), "<f2").reshape(sum(counts), -1).astype(np.float32)
        return cls(np.repeat(ids, counts), np.nan_to_num(matrix, copy=False))


def leading(scores: np.ndarray, most: int) -> list[int]:
    """The places of the highest, best first."""
    places = np.argpartition(-scores, min(most, len(scores)) - 1)[:most]
    return sorted(places.tolist(), key=lambda place: (-scores[place], place))


def bearing(query: Query, postings: Sequence[Posting], scores: Scores, by_chance: float = 1) -> Bearing:
    """Whether a message is about any of the texts."""
    is_near = scores.near is not None and scores.near.max() > max(query.near_small_talk, _UNRELATED)
    if query.is_small_talk and not is_near:
        return Bearing.SMALL_TALK
    if not (is_near or _names_something(query.words, postings, by_chance)):
        return Bearing.UNCLEAR
    return Bearing.QUOTED if scores.keywords.max() > _QUOTED_SHARE else Bearing.NAMED


def _is_far_ahead(scores: np.ndarray, place: int, cliff: float) -> bool:
    return bool(np.delete(scores, place).max(initial=0) < cliff * scores[place])


def worth_giving(fused: np.ndarray, held: np.ndarray, near: np.ndarray | None) -> np.ndarray:
    """Any text may be, unless one plainly answers. Then only it is, and those that hold nearly as much of the query.

    One plainly answers if it holds nearly all of the query, or if no other comes close to it.
    """
    best = int(fused.argmax())
    if (
        held[best] >= _PLAIN_SHARE
        or _is_far_ahead(fused, best, _CLIFF)
        or (near is not None and _is_far_ahead(near, best, _NEAR_CLIFF))
    ):
        worth: np.ndarray = held > _RIVAL_SHARE * max(held[best], _PLAIN_SHARE)
        worth[best] = True
        return worth
    return np.ones(len(fused), bool)
