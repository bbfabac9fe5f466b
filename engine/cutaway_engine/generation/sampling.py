"""From logits to a token: penalties and bias, temperature, top-k, top-p, min-p, draw."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import mlx.core as mx

from ..request import Sampling

if TYPE_CHECKING:
    from .constraints import Constraint

_BLOCK = 64
_GREEDY_BELOW = 1e-4  # a smaller temperature would overflow, and is greedy in effect


def top_k(scores: mx.array, k: int) -> mx.array:
    """The ids of the k highest scores, highest first."""
    if scores.size < 4 * k * _BLOCK:
        return mx.argsort(-scores)[:k]
    # They all lie in the k blocks with the highest maxima, so most of the vocabulary is never sorted.
    blocks = mx.pad(scores, (0, -scores.size % _BLOCK), constant_values=-mx.inf)
    blocks = blocks.reshape(-1, _BLOCK)  # [vocabulary / block, block]
    best = mx.argpartition(-blocks.max(axis=1), k - 1)[:k]
    candidates = blocks[best].flatten()
    places = mx.argpartition(-candidates, k - 1)[:k]
    places = places[mx.argsort(-candidates[places])]
    return mx.minimum(best[places // _BLOCK] * _BLOCK + places % _BLOCK, scores.size - 1)


def _log_total(logits: mx.array) -> mx.array:
    """logsumexp, which is most of what recording a token costs. On a CPU, MLX's power takes half the time of its exp."""
    highest = logits.max()
    return highest + mx.log(mx.power(math.e, logits - highest).sum())


def has_penalties(sampling: Sampling) -> bool:
    return (sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty) != (1, 0, 0)


def _adjust(logits: mx.array, sampling: Sampling, written: mx.array | None) -> mx.array:
    if written is not None and written.size:
        counts = mx.zeros_like(logits).at[written].add(1)
        penalty = sampling.repetition_penalty
        damped = mx.where(logits > 0, logits / penalty, logits * penalty) - sampling.presence_penalty
        logits = mx.where(counts > 0, damped - counts * sampling.frequency_penalty, logits)
    if bias := {token: value for token, value in sampling.logit_bias.items() if token < logits.size}:
        logits = logits.at[mx.array(list(bias))].add(mx.array(list(bias.values()), dtype=mx.float32))
    return logits


def distribution(
    logits: mx.array, sampling: Sampling, written: mx.array | None = None
) -> tuple[mx.array, mx.array]:
    """Candidate ids and their probabilities, which are 0 for those that were cut.

    logits: [vocabulary]. `written` holds the reply's tokens so far, which the penalties count: [written].
    Both results are [candidates].
    """
    logits = _adjust(logits, sampling, written)
    if sampling.temperature < _GREEDY_BELOW:
        return mx.argmax(logits, keepdims=True), mx.ones(1)
    if sampling.top_k or sampling.top_p < 1:
        ids = top_k(logits, min(sampling.top_k or logits.size, logits.size))
        logits = logits[ids]
    else:
        ids = mx.arange(logits.size, dtype=mx.uint32)
    probabilities = mx.softmax(logits / sampling.temperature)
    if sampling.top_p < 1:
        ahead = mx.cumsum(probabilities, inclusive=False)
        probabilities = mx.where(ahead < max(sampling.top_p, 1e-9), probabilities, 0)
    if sampling.min_p:
        probabilities = mx.where(probabilities >= sampling.min_p * probabilities.max(), probabilities, 0)
    return ids, probabilities / probabilities.sum()


def uniform(seed: int, position: int) -> float:
    """Keyed by position, so neither speculation nor branching changes a draw."""
    digest = hashlib.blake2b(f"{seed} {position}".encode(), digest_size=3).digest()
    return int.from_bytes(digest) / 2**24


def pick(ids: mx.array, probabilities: mx.array, chance: float) -> mx.array:
    if ids.size == 1:
        return ids
    running = mx.cumsum(probabilities)
    reached = (running >= chance * running[-1]) & (probabilities > 0)
    return ids[mx.argmax(reached, keepdims=True)]


@dataclass(frozen=True, slots=True)
class Choice:
    """A drawn token, read back from the device."""

    id: int
    logits: mx.array
    logprob: float = 0.0
    top: tuple[tuple[int, float], ...] = ()


class Draw:
    """A token that the device may still be computing."""

    def __init__(self, logits: mx.array, token: mx.array, sampling: Sampling, top: int | None) -> None:
        self.logits = logits
        self.token = token
        self.sampling = sampling
        self._result = token
        if top is not None:
            ids = mx.concatenate([token, top_k(logits, top)]) if top else token
            # Ids are exact in f32, so all of it comes back in one read.
            self._result = mx.stack([ids.astype(mx.float32), logits[ids] - _log_total(logits)])  # [2, 1 + top]
        mx.async_eval(self._result)

    def read(self) -> Choice:
        if self._result is self.token:
            return Choice(cast(int, self.token.item()), self.logits)
        ids, logprobs = cast(list[list[float]], self._result.tolist())
        return Choice(
            int(ids[0]), self.logits, logprobs[0], tuple(zip(map(int, ids[1:]), logprobs[1:], strict=True))
        )


class Sampler:
    """Owns a reply's seed and controls, and draws each of its tokens."""

    def __init__(self, sampling: Sampling, seed: int, top_logprobs: int | None = None) -> None:
        """`seed` stands in while `sampling` has none."""
        self.sampling = sampling
        self._seed = seed
        self._top = top_logprobs
        self.forced: dict[int, int] = {}  # the tokens that the user has picked, by position
        self.constraint: Constraint | None = None  # it must have seen every token before a draw

    @property
    def seed(self) -> int:
        return self._seed if self.sampling.seed is None else self.sampling.seed

    def draw(self, logits: mx.array, written: Sequence[int], in_flight: mx.array | None = None) -> Draw:
        """The token after `written` and, if given, one more that has not been read yet."""
        position = len(written) + (in_flight is not None)
        allowed = self.constraint.allowed(logits.size) if self.constraint else None
        if position in self.forced:
            return Draw(logits, mx.array([self.forced[position]], mx.uint32), self.sampling, self._top)
        history = None
        if has_penalties(self.sampling):
            history = mx.array(list(written), dtype=mx.uint32)
            history = history if in_flight is None else mx.concatenate([history, in_flight])
        chance = uniform(self.seed, position)
        candidates = logits if allowed is None else mx.where(allowed, logits, -mx.inf)
        return Draw(
            logits, pick(*distribution(candidates, self.sampling, history), chance), self.sampling, self._top
        )
