"""Prefill, then decode: the one loop."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..events import Eviction, Prefill
from .sampling import Choice, Sampler

if TYPE_CHECKING:
    from .speculation import Drafter

CHUNK_SECONDS = 0.5  # Stop is heard between chunks
_PATIENT_SHARE = 0.3  # work that nobody is waiting for takes shorter steps, to give way sooner
_LARGEST_CHUNK = 2048  # bounds prefill's scratch memory


@dataclass(slots=True)
class Tally:
    prefill_tokens: int = 0
    prefill_seconds: float = 0.0
    reread_tokens: int = 0
    passes: int = 0
    drafted: int = 0
    accepted: int = 0


def chunk_size(kv_cache: KVCache, remaining: int, seconds: float = CHUNK_SECONDS) -> int:
    """As many tokens as take about half a second, evened out so that no short pass is left over."""
    size = min(max(seconds / kv_cache.forward.seconds_per_token, 1), _LARGEST_CHUNK)
    passes = max(-(-remaining // _LARGEST_CHUNK), int(remaining / size + 0.7), 1)
    return -(-remaining // passes)


def read_chunk(kv_cache: KVCache, tokens: Sequence[int], rows: int = 0) -> tuple[mx.array, float]:
    """One pass, and the seconds it took. With no `rows` the logits are never computed."""
    started = time.perf_counter()
    logits = kv_cache.feed(tokens, max(rows, 1))
    mx.eval(kv_cache.arrays(), [logits] if rows else [])
    seconds = time.perf_counter() - started
    forward = kv_cache.forward
    # A short pass is mostly overhead, and says little about a long one.
    if seconds > CHUNK_SECONDS / 2 or seconds / len(tokens) < forward.seconds_per_token:
        forward.seconds_per_token = seconds / len(tokens)
    return logits, seconds


def prefill(
    kv_cache: KVCache,
    tokens: Sequence[int],
    tally: Tally,
    checkpoints: Sequence[int] = (),
    *,
    answer: bool = True,
    patient: bool = False,
) -> Generator[Prefill, None, mx.array]:
    """Read tokens in chunks, and return the logits after the last. Without `answer` they stay lazy."""
    base = len(kv_cache)
    done = 0
    stops = [point - base for point in checkpoints if kv_cache.needs_checkpoints]
    breaks = [*stops, len(tokens)]
    if answer and not kv_cache.forward.skips_logits:
        breaks.append(len(tokens) - 1)
    while True:
        left = (len(tokens) - done) * kv_cache.forward.seconds_per_token
        yield Prefill(done=done, total=len(tokens), seconds_left=left)
        if done in stops:
            kv_cache.checkpoint()
        count = chunk_size(
            kv_cache,
            min(point for point in breaks if point > done) - done,
            CHUNK_SECONDS * (_PATIENT_SHARE if patient else 1),
        )
        last = done + count == len(tokens)
        logits, seconds = read_chunk(kv_cache, tokens[done : done + count], rows=int(last and answer))
        done += count
        tally.prefill_tokens += count
        tally.prefill_seconds += seconds
        if last:
            return logits[-1]


def decode(
    entry: CacheEntry, logits: mx.array, sampler: Sampler, drafter: "Drafter", limit: int, tally: Tally
) -> Iterator[Choice | Prefill | Eviction]:
    """Yield up to `limit` tokens, the first from prefill's logits. The caller ends it at an end token."""
    kv_cache = entry.kv_cache
    reply = entry.window.reply.ids
    written = reply[entry.window.header :]
    draw = sampler.draw(logits, written)
    rows = logits
    draft: list[int] = []  # tokens that the memory holds on trust; `rows` has the logits after each
    for count in range(1, limit + 1):
        if draw.sampling is not sampler.sampling:
            draw = sampler.draw(draw.logits, written)
        # Keep the device busy: enqueue the next pass before reading this token. The first is not kept waiting.
        following = None
        if 1 < count < limit and entry.room and not (draft or sampler.constraint or drafter.is_promising()):
            following = sampler.draw(kv_cache.feed_unread(draw.token)[0], written, in_flight=draw.token)
        choice = draw.read()
        if following:
            kv_cache.tokens.append(choice.id)
        reply.append(choice.id)
        written.append(choice.id)
        drafter.observe(choice.id, draft)
        agrees = bool(draft) and draft[0] == choice.id
        tally.accepted += agrees
        yield choice
        if count == limit:
            return
        if agrees:
            draw = sampler.draw(rows[0], written)
            draft = draft[1:]
            rows = rows[1:]
            continue
        if following:
            draw = following
        else:
            kv_cache.rewind(len(kv_cache) - len(draft))
            if not entry.room:
                yield Eviction(tokens=entry.rotate())
            if len(unread := entry.unread()) > 1:  # this model cannot close a gap
                tally.reread_tokens += len(unread) - 1
                yield from prefill(kv_cache, unread[:-1], tally, answer=False)
            draft = yield from drafter.propose(min(entry.room, limit - count) - 1, written)
            rows = kv_cache.feed([choice.id, *draft], len(draft) + 1)
            draw = sampler.draw(rows[0], written)
            rows = rows[1:]
            tally.drafted += len(draft)
        tally.passes += 1
