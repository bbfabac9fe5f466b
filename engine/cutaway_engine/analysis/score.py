"""A text's perplexity, read through the rotating cache."""

import math
from collections.abc import Iterator, Sequence

import mlx.core as mx
import numpy as np

from ..cache.admission import wait_until
from ..cache.kv_cache import KVCache
from ..errors import RequestError
from ..events import Prefill, Scored
from ..generation.prefill import Tally, chunk_size, prefill, read_chunk
from ..jobs.job import Job
from ..jobs.steps import Steps
from ..models.resident import ResidentModel
from ..request import Message, Request

PINNED = 4  # the first tokens serve as attention's sink
_LARGEST_CHUNK = 256  # every row of logits is needed here, and they are large


def score(kv_cache: KVCache, tokens: Sequence[int], likeliest: bool = False) -> Iterator[Prefill | Scored]:
    if len(tokens) < 2:
        raise RequestError("A text needs at least two tokens to be scored. Give a longer one.")
    tally = Tally()
    loss = 0.0
    choices: list[int] = []
    done = 0
    total = len(tokens) - 1
    while done < total:
        left = (total - done) * kv_cache.forward.seconds_per_token
        yield Prefill(done=done, total=total, seconds_left=left)
        if len(kv_cache) == kv_cache.window:
            end = PINNED + kv_cache.window // 4
            kept = kv_cache.tokens[:PINNED] + kv_cache.tokens[end:]
            kv_cache.drop(PINNED, end)
            if unread := kept[len(kv_cache) :]:
                for _ in prefill(kv_cache, unread, tally, answer=False):
                    yield Prefill(done=done, total=total, seconds_left=left)
        count = chunk_size(kv_cache, min(total - done, kv_cache.window - len(kv_cache), _LARGEST_CHUNK))
        logits, _ = read_chunk(kv_cache, tokens[done : done + count], rows=count)  # [count, vocabulary]
        targets = mx.array(list(tokens[done + 1 : done + count + 1]))[:, None]  # [count, 1]
        loss += float((mx.logsumexp(logits, axis=1) - mx.take_along_axis(logits, targets, axis=1)[:, 0]).sum())
        if likeliest:
            choices += np.asarray(logits).argmax(axis=1).tolist()
        done += count
    yield Scored(
        tokens=len(tokens),
        perplexity=math.exp(loss / total),
        prefill_tokens=total + tally.prefill_tokens,
        likeliest=tuple(choices),
    )


def score_text(resident: ResidentModel, text: str, likeliest: bool, job: Job[Scored]) -> Steps:
    tokens = resident.model.vocabulary.encode_text(text)
    admission = resident.admission
    needed = resident.model.forecast.cache.at(min(len(tokens), resident.model.window))
    with admission.lease(Request(messages=(Message("user", text),)), job) as lease:  # never admitted, so not kept
        yield from wait_until(lambda: admission.can_reserve(lease, needed))
        admission.reserve(lease, needed)
        yield from score(lease.entry.kv_cache, tokens, likeliest)
