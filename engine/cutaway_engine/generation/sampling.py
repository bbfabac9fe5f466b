"""From logits to a token: penalties and bias, temperature, top-k, top-p, min-p, draw."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import mlx.core as mx

from ..request import Sampling

if TYPE_CHECKING:
    from .constraints import Constraint

Draft = list[int] | mx.array  # guesses at the next tokens, on the host or still on the device

AVOIDED_RUN = 6  # tokens
_ANY = -1  # in an avoided run
_AVOIDED = -1e4  # far below any logit, yet finite: a schema may allow nothing else
_BLOCK = 64
_GREEDY_BELOW = 1e-4  # a smaller temperature would overflow, and is greedy in effect
_TO_UNIT = (1 - 2**-23) / 2**32  # from 32 bits to a number that stays below 1 in f32


def _take(values: mx.array, places: mx.array) -> mx.array:
    return mx.take_along_axis(values, places, axis=-1)


def top_k(scores: mx.array, k: int) -> mx.array:
    """The ids of each row's k highest scores, highest first."""
    *rows, size = scores.shape
    if size < 4 * k * _BLOCK:
        return mx.argsort(-scores)[..., :k]
    # They all lie in the k blocks with the highest maxima, so most of the vocabulary is never sorted.
    blocks = mx.pad(scores.reshape(-1, size), [(0, 0), (0, -size % _BLOCK)], constant_values=-mx.inf)
    blocks = blocks.reshape(len(blocks), -1, _BLOCK)  # [rows, vocabulary / block, block]
    best = mx.argpartition(-blocks.max(axis=2), k - 1)[:, :k]
    candidates = mx.take_along_axis(blocks, best[..., None], axis=1).flatten(1)
    places = mx.argpartition(-candidates, k - 1)[:, :k]
    places = _take(places, mx.argsort(-_take(candidates, places)))
    return mx.minimum(_take(best, places // _BLOCK) * _BLOCK + places % _BLOCK, size - 1).reshape(*rows, k)


def has_penalties(sampling: Sampling) -> bool:
    return (sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty) != (1, 0, 0)


def count_tokens(size: int, written: mx.array, draft: mx.array | None = None) -> mx.array:
    """How often each id has been written: [vocabulary], or with a draft [1 + drafted, vocabulary] as it goes on."""
    counts = mx.zeros(size).at[written].add(1)
    if draft is None:
        return counts
    after_it = mx.tri(1 + draft.size, draft.size, k=-1)  # [1 + drafted, drafted]
    return mx.broadcast_to(counts, (1 + draft.size, size)).at[:, draft].add(after_it)


def _adjust(logits: mx.array, sampling: Sampling, counts: mx.array | None) -> mx.array:
    if counts is not None:
        penalty = sampling.repetition_penalty
        damped = mx.where(logits > 0, logits / penalty, logits * penalty) - sampling.presence_penalty
        logits = mx.where(counts > 0, damped - counts * sampling.frequency_penalty, logits)
    size = logits.shape[-1]
    if bias := {token: value for token, value in sampling.logit_bias.items() if token < size}:
        logits = logits + mx.zeros(size).at[mx.array(list(bias))].add(mx.array(list(bias.values()), mx.float32))
    return logits


def distribution(logits: mx.array, sampling: Sampling, counts: mx.array | None = None) -> tuple[mx.array, mx.array]:
    """Candidate ids and their weights: the probabilities before the cuts, and 0 for those that were cut.

    logits, and the `counts` that the penalties go by: [..., vocabulary]. Both results are [..., candidates].
    """
    logits = _adjust(logits, sampling, counts)
    size = logits.shape[-1]
    if sampling.temperature < _GREEDY_BELOW:
        ids = mx.argmax(logits, axis=-1, keepdims=True)
        return ids, mx.ones(ids.shape)
    if sampling.top_k or sampling.top_p < 1:
        ids = top_k(logits, min(sampling.top_k or size, size))
        logits = _take(logits, ids)
    else:
        ids = mx.broadcast_to(mx.arange(size, dtype=mx.uint32), logits.shape)
    probabilities = mx.softmax(logits / sampling.temperature, axis=-1)
    if sampling.top_p < 1:
        ahead = mx.cumsum(probabilities, axis=-1, inclusive=False)
        probabilities = mx.where(ahead < max(sampling.top_p, 1e-9), probabilities, 0)
    if sampling.min_p:
        least = sampling.min_p * probabilities.max(axis=-1, keepdims=True)
        probabilities = mx.where(probabilities >= least, probabilities, 0)
    return ids, probabilities


def _bar_runs(logits: mx.array, runs: mx.array, recent: mx.array) -> mx.array:
    """Bar each run's last token wherever its others were just written. It is done on the device, which has the latest."""
    # logits: [rows, vocabulary]; runs: [runs, length]; recent: the tokens up to the last row's, [length - 2 + rows]
    before = mx.as_strided(recent, (len(logits), 1, AVOIDED_RUN - 1), (1, 0, 1))
    matches = ((before == runs[:, :-1]) | (runs[:, :-1] == _ANY)).all(axis=-1)  # [rows, runs]
    return logits.at[:, runs[:, -1]].add(matches * _AVOIDED)


def noise(seed: int, position: int, size: int) -> mx.array:
    """32 random bits for each token id. They are keyed by position, so no batch, draft or branch changes a draw."""
    key = int.from_bytes(hashlib.blake2b(f"{seed} {position}".encode(), digest_size=8).digest())
    # New keys are plain random bits, in one kernel. `uniform` would take six more, over the whole vocabulary.
    return mx.random.split(mx.random.key(key), -(-size // 2)).reshape(1, -1)


def gumbel_max(ids: mx.array, weights: mx.array, noises: list[mx.array]) -> mx.array:
    """The candidate with the highest log(weight) - log(-log(uniform)), which is a fair draw.

    Each token has noise of its own, so two that swap places by rounding seldom change the result.
    """
    # ids, weights: [rows, candidates]; each of the noises: [1, vocabulary]; the result: [rows, 1]
    uniform = _take(mx.concatenate(noises), ids) * _TO_UNIT
    return _take(
        ids, mx.argmin(weights / mx.log(uniform), axis=-1, keepdims=True)
    )  # the same order, with one logarithm


@dataclass(frozen=True, slots=True)
class Choice:
    """A drawn token, read back from the device."""

    id: int
    logits: mx.array
    logprob: float = 0.0
    top: tuple[tuple[int, float], ...] = ()


class _Readback:
    """Draws' tables side by side, on their way to the host."""

    def __init__(self, table: mx.array) -> None:
        self._table = table
        mx.async_eval(table)

    @cached_property
    def rows(self) -> list[list[float]]:
        """This is where the host waits for the device."""
        return cast(list[list[float]], self._table.tolist())


class Draw:
    """A token for each row of logits, which the device may still be computing."""

    def __init__(
        self,
        logits: mx.array,
        tokens: mx.array,
        top: int | None,
        draft: mx.array | None = None,
        settings: object = None,
    ) -> None:
        """With a `draft`, a row stands only if the tokens drawn before it are the draft's."""
        # logits: [rows, vocabulary]; tokens: [rows, 1]; draft: [rows - 1]
        self.logits = logits
        self.tokens = tokens.flatten()
        self.settings = settings
        self._top = top
        self._is_draft = draft is not None
        columns = [tokens]
        if top is not None:
            ids = mx.concatenate([tokens, top_k(logits, top)], axis=1) if top else tokens
            columns = [ids, _take(logits, ids) - mx.logsumexp(logits, axis=-1, keepdims=True)]
        if draft is not None:
            agrees = mx.concatenate([mx.ones(1), self.tokens[:-1] == draft])
            columns.append(mx.cumprod(agrees)[:, None])
        # Ids are exact in f32, so all of it comes back in one read.
        self.table = mx.concatenate(columns, axis=1)  # [rows, ids + logprobs + stands]
        self.readback: _Readback | None = None
        self.start = 0  # its first column in the readback

    def _choice(self, row: int, values: list[float]) -> Choice:
        if self._top is None:
            return Choice(int(values[0]), self.logits[row])
        ids = values[: 1 + self._top]
        (token, logprob), *top = zip(map(int, ids), values[len(ids) :], strict=False)
        return Choice(token, self.logits[row], logprob, tuple(top))

    def read(self) -> list[Choice]:
        """The rows that stand."""
        enqueue([self])
        assert self.readback is not None
        table = [row[self.start : self.start + self.table.shape[1]] for row in self.readback.rows]
        return [self._choice(row, values) for row, values in enumerate(table) if not self._is_draft or values[-1]]


def enqueue(draws: Sequence[Draw]) -> None:
    """Set draws going on the device, if they are not yet, so that one read will bring them all back."""
    if draws := [draw for draw in draws if draw.readback is None]:
        readback = _Readback(mx.concatenate([draw.table for draw in draws], axis=1))
        start = 0
        for draw in draws:
            draw.readback = readback
            draw.start = start
            start += draw.table.shape[1]


class Sampler:
    """Owns a reply's seed and controls, and draws each of its tokens."""

    def __init__(self, sampling: Sampling, seed: int, top_logprobs: int | None = None, sample: int = 0) -> None:
        """`seed` stands in while `sampling` has none. Each further `sample` of a request takes the next seed."""
        self.sampling = sampling
        self.top = top_logprobs
        self._seed = seed
        self._sample = sample
        self.forced: dict[int, int] = {}  # the tokens that are not left to the model, by position
        self._banned: frozenset[int] = frozenset()
        self._avoided: frozenset[tuple[int, ...]] = frozenset()
        self._runs: mx.array | None = None  # both of those, as one table
        self.constraint: Constraint | None = None  # it must have seen every written token before a draw

    @property
    def seed(self) -> int:
        return (self._seed if self.sampling.seed is None else self.sampling.seed) + self._sample

    @property
    def settings(self) -> object:
        """All that a draw depends on and that can change in mid-reply."""
        phase = self.constraint and self.constraint.phase
        return self.sampling, phase, len(self.forced), self._banned, self._avoided

    def ban(self, tokens: Iterable[int]) -> None:
        self._banned |= set(tokens)
        self._tabulate()

    def avoid(self, runs: Iterable[Sequence[int]]) -> None:
        """A run's last token will not be drawn after its others."""
        self._avoided |= set(map(tuple, runs))
        self._tabulate()

    def stop_avoiding(self) -> None:
        self._avoided = frozenset()
        self._tabulate()

    def _tabulate(self) -> None:
        runs = [*self._avoided, *((token,) for token in self._banned)]
        padded = [[_ANY] * (AVOIDED_RUN - len(run)) + list(run) for run in runs]
        self._runs = mx.array(padded, mx.int32) if runs else None

    def choose(
        self, logits: mx.array, written: Sequence[int], unread: mx.array | None = None, draft: Draft | None = None
    ) -> mx.array:
        """The token after `written` and any that are still `unread` on the device, then after each of a draft's."""
        # logits: [1 + drafted, vocabulary]; the result: [1 + drafted, 1]
        rows, size = logits.shape
        position = len(written) + (0 if unread is None else unread.size)
        if self.constraint:
            allowed = self.constraint.allowed(size, draft if isinstance(draft, list) else [])
            logits = logits if allowed is None else mx.where(allowed, logits, -mx.inf)
        if position in self.forced:
            return mx.array([[self.forced[position]]], mx.uint32)
        if self._runs is not None:
            parts = [[_ANY] * AVOIDED_RUN, list(written[-AVOIDED_RUN:]), unread, draft]
            recent = mx.concatenate([mx.array(part).astype(mx.int32) for part in parts if part is not None])
            logits = _bar_runs(logits, self._runs, recent[2 - AVOIDED_RUN - rows :])
        counts = None
        if has_penalties(self.sampling):
            history = mx.array(list(written), dtype=mx.uint32)
            history = history if unread is None else mx.concatenate([history, unread])
            counts = count_tokens(size, history, None if draft is None else mx.array(draft))
        ids, weights = distribution(logits, self.sampling, counts)
        if ids.shape[-1] == 1:
            return ids
        return gumbel_max(ids, weights, [noise(self.seed, position + row, size) for row in range(rows)])

    def draw(
        self, logits: mx.array, written: Sequence[int], unread: mx.array | None = None, draft: Draft | None = None
    ) -> Draw:
        """`choose`, with all that the host will want to read."""
        tokens = self.choose(logits, written, unread, draft)
        return Draw(logits, tokens, self.top, None if draft is None else mx.array(draft), self.settings)
