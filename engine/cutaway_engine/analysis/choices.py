"""How likely a reply is to begin with each of several texts."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import cast

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..errors import RequestError, TooLongError
from ..events import Prefill, Weighed
from ..generation.prefill import Tally, checkpoints_for, prefill, read_chunk
from ..jobs.job import Job
from ..jobs.steps import Steps
from ..models.load import Model
from ..models.resident import ResidentModel
from ..request import Request

Tokens = tuple[int, ...]


def _logprob(logits: mx.array, tokens: Sequence[int]) -> float:
    chosen = mx.take_along_axis(logits, mx.array(list(tokens))[:, None], axis=1)[:, 0]
    return cast(float, (chosen - mx.logsumexp(logits, axis=1)).sum().item())


def _rest(entry: CacheEntry, tokens: Tokens, tally: Tally) -> Generator[Prefill | None, None, float]:
    """The log-probability of all but a choice's first token. The cache is left as it was."""
    kv_cache = entry.kv_cache
    if unread := entry.window.tokens()[len(kv_cache) :]:  # a hybrid may have gone back further than it was asked
        yield from prefill(kv_cache, unread, tally, answer=False)
    kv_cache.checkpoint()
    logits, _ = read_chunk(kv_cache, tokens[:-1], rows=len(tokens) - 1)
    kv_cache.rewind(entry.window.used)
    yield None
    return _logprob(logits, tokens[1:])


def _without_longer(logprobs: dict[Tokens, float]) -> dict[Tokens, float]:
    """A choice that begins another keeps only the probability that the other leaves."""
    own: dict[Tokens, float] = {}
    for tokens in sorted(logprobs, key=len, reverse=True):
        whole = logprobs[tokens]
        taken = sum(math.exp(value - whole) for other, value in own.items() if other[: len(tokens)] == tokens)
        own[tokens] = whole + math.log(max(1 - taken, 1e-7))
    return own


def _weigh(model: Model, entry: CacheEntry, choices: Sequence[str]) -> Iterator[Prefill | Weighed | None]:
    vocabulary = model.vocabulary
    reply = entry.window.reply
    spelt = [tuple(vocabulary.encode(vocabulary.escape(choice))) for choice in choices]
    if not spelt or not all(spelt) or len(set(spelt)) < len(spelt):
        raise RequestError("The choices must all differ, and none may be empty.")
    reply.ids += vocabulary.encode(model.template.habits.reasoning.lead_in(vocabulary.decode(reply.ids)))
    if (longest := max(map(len, spelt))) > (room := entry.window.size - entry.window.used):
        raise TooLongError(
            f"A choice is {longest:,} tokens long, and the window has room for {room:,}. Choose a larger window."
        )
    tally = Tally()
    first = yield from prefill(entry.kv_cache, entry.unread(), tally, checkpoints_for(entry))
    logprobs = {}
    for tokens in spelt:
        rest = (yield from _rest(entry, tokens, tally)) if len(tokens) > 1 else 0.0
        logprobs[tokens] = _logprob(first[None], tokens[:1]) + rest
    own = _without_longer(logprobs)
    yield Weighed(
        logprobs=tuple(own[tokens] for tokens in spelt),
        prefill_tokens=tally.prefill_tokens,
        cache_bytes=entry.kv_cache.nbytes,
    )


def weigh(resident: ResidentModel, request: Request, choices: Sequence[str], job: Job[Weighed]) -> Steps:
    planner = resident.planner(replace(request, thinking=False))
    longest = max(
        (len(choice.encode(errors="replace")) for choice in choices), default=0
    )  # a token is a byte or more
    with resident.admission.lease(request, job) as lease:
        plan = yield from resident.admission.admit(lease, planner, longest)
        lease.entry.follow(plan)
        yield from _weigh(resident.model, lease.entry, choices)
