"""Going over a reply that is already written, for the probability that the model gives each of its tokens."""

from collections.abc import Iterator
from dataclasses import replace

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..errors import RequestError, TooLongError
from ..events import Logprob, Prefill, Token
from ..generation.prefill import Tally, chunk_size, prefill, read_chunk
from ..generation.sampling import Choice, Draw
from ..jobs.job import Job
from ..jobs.steps import Steps
from ..models.resident import ResidentModel
from ..request import Request
from ..text.reader import ReplyReader

_LARGEST_CHUNK = 64  # every row of logits is needed here, and they are large


def _choices(entry: CacheEntry, top: int) -> Iterator[Choice | Prefill]:
    """Teacher forcing: each of the reply's tokens, weighed after all that came before it."""
    kv_cache = entry.kv_cache
    tokens = entry.window.tokens()
    first = len(tokens) - (len(entry.window.reply.ids) - entry.window.header)
    kv_cache.rewind(first - 1)
    if prompt := tokens[len(kv_cache) : first - 1]:
        yield from prefill(kv_cache, prompt, Tally(), answer=False, gives_way=lambda: True)
    while left := len(tokens) - 1 - len(kv_cache):
        start = len(kv_cache)
        count = chunk_size(kv_cache, min(left, _LARGEST_CHUNK))
        rows, _ = read_chunk(kv_cache, tokens[start : start + count], rows=count)  # [count, vocabulary]
        yield from Draw(rows, mx.array(tokens[start + 1 :][:count], mx.uint32)[:, None], top).read()


def replay(resident: ResidentModel, request: Request, job: Job[Token]) -> Steps:
    if not request.resume:
        raise RequestError("Only a conversation that ends in a reply can be replayed. Set resume.")
    vocabulary = resident.model.vocabulary
    planner = resident.planner(replace(request, background=True))
    with resident.admission.lease(planner.request, job) as lease:
        plan = yield from resident.admission.admit(lease, planner, 0)
        entry = lease.entry
        entry.follow(plan)
        reply = entry.window.reply
        if reply.size < len(reply.ids):
            raise TooLongError(
                "This reply is longer than the window, so it cannot be replayed. Choose a larger one."
            )
        reader = ReplyReader(vocabulary, resident.model.template, request, reply.ids[: entry.window.header], False)

        def named(token: int, logprob: float) -> Logprob:
            return Logprob(id=token, piece=vocabulary.piece(token), logprob=logprob)

        left = len(reply.ids) - entry.window.header
        for step in _choices(entry, request.top_logprobs or 0):
            if isinstance(step, Prefill):
                yield step
                continue
            left -= 1
            reasoning, text = reader.add(step.id)
            held_reasoning, held_text = ("", "") if left else reader.sorter.finish()
            yield Token(
                id=step.id,
                text=text + held_text,
                reasoning=reasoning + held_reasoning,
                at_s=0.0,
                logprob=named(step.id, step.logprob),
                top_logprobs=tuple(named(*candidate) for candidate in step.top),
            )
