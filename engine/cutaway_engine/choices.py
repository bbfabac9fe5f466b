"""How likely a reply is to begin with each of several texts."""

import math
from collections.abc import Generator, Iterator, Sequence
from typing import cast

import mlx.core as mx

from .cache.context import Context
from .decode import Tally, prefill, read_chunk
from .errors import RequestError, TooLongError
from .events import Prefill, Weighed
from .models.load import Model
from .reply import checkpoints_for

Tokens = tuple[int, ...]


def _logprob(logits: mx.array, tokens: Sequence[int]) -> float:
    chosen = mx.take_along_axis(logits, mx.array(list(tokens))[:, None], axis=1)[:, 0]
    return cast(float, (chosen - mx.logsumexp(logits, axis=1)).sum().item())


def _rest(context: Context, tokens: Tokens, tally: Tally) -> Generator[Prefill | None, None, float]:
    """The log-probability of all but a choice's first token. The memory is left as it was."""
    memory = context.memory
    if unread := context.window.tokens()[len(memory) :]:  # a hybrid may have gone back further than it was asked
        yield from prefill(memory, unread, tally, answer=False)
    memory.checkpoint()
    logits, _ = read_chunk(memory, tokens[:-1], rows=len(tokens) - 1)
    memory.rewind(context.window.used)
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


def weigh(model: Model, context: Context, choices: Sequence[str]) -> Iterator[Prefill | Weighed | None]:
    vocabulary, reply = model.vocabulary, context.window.reply
    spelt = [tuple(vocabulary.encode(vocabulary.escape(choice))) for choice in choices]
    if not spelt or not all(spelt) or len(set(spelt)) < len(spelt):
        raise RequestError("The choices must all differ, and none may be empty.")
    reply.ids += vocabulary.encode(model.template.reasoning.lead_in(vocabulary.decode(reply.ids)))
    if (longest := max(map(len, spelt))) > (room := context.window.size - context.window.used):
        raise TooLongError(
            f"A choice is {longest:,} tokens long, and the window has room for {room:,}. Choose a larger window."
        )
    tally = Tally()
    first = yield from prefill(context.memory, context.unread(), tally, checkpoints_for(context))
    logprobs = {}
    for tokens in spelt:
        rest = (yield from _rest(context, tokens, tally)) if len(tokens) > 1 else 0.0
        logprobs[tokens] = _logprob(first[None], tokens[:1]) + rest
    own = _without_longer(logprobs)
    yield Weighed(
        logprobs=tuple(own[tokens] for tokens in spelt),
        prefill_tokens=tally.prefill_tokens,
        cache_bytes=context.memory.nbytes,
    )
