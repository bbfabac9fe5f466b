"""Prefill: reading a prompt into the cache, in chunks short enough for Stop to be heard."""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import mlx.core as mx

from .. import device
from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..events import Prefill, RereadReason
from ..models.forward import TILE
from ..text.picture_tokens import is_picture

CHUNK_SECONDS = 0.5  # Stop is heard between chunks
_SHORT_CHUNK_SECONDS = 0.15  # for work that must not keep the person waiting
CLOSING_TOKENS = 8  # a template's glue after a reply, which is new to the cache but no re-reading
_LARGEST_CHUNK = 2048  # bounds prefill's scratch memory


@dataclass(slots=True, eq=False)
class Tally:
    """What a request has cost so far."""

    prefill_tokens: int = 0
    prefill_seconds: float = 0.0
    reread_tokens: int = 0
    reread_reason: RereadReason | None = None
    passes: int = 0
    shared_passes: int = 0
    drafted: int = 0
    accepted: int = 0


def chunk_size(kv_cache: KVCache, remaining: int, seconds: float = CHUNK_SECONDS) -> int:
    """Whole tiles that take about half a second. The last chunk takes in what would be a short pass."""
    size = min(max(int(seconds / kv_cache.forward.seconds_per_token), 1), _LARGEST_CHUNK)
    tiles = [tile for tile in (kv_cache.forward.tile, TILE) if tile <= 2 * size]
    if tiles or device.detect_device().kind != "cpu":  # a CPU that is slower still must hear Stop first
        tile = max(tiles, default=TILE)
        size = max(size // tile, 1) * tile
    return remaining if remaining <= min(size * 1.3, _LARGEST_CHUNK) else size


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
    gives_way: Callable[[], bool] = lambda: False,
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
        yield (progress := Prefill(done=done, total=len(tokens), seconds_left=left))
        if done in stops:
            kv_cache.checkpoint(keeping=checkpoints)
        next_break = min(point for point in breaks if point > done)
        count = chunk_size(kv_cache, next_break - done, _SHORT_CHUNK_SECONDS if gives_way() else CHUNK_SECONDS)
        if vision := kv_cache.forward.vision:
            count = vision.chunk_end(tokens, done + count) - done
            yield from (progress for _ in vision.encode(tokens[done : done + count], kv_cache.pictures))
        last = done + count == len(tokens)
        logits, seconds = read_chunk(kv_cache, tokens[done : done + count], rows=int(last and answer))
        done += count
        tally.prefill_tokens += count
        tally.prefill_seconds += seconds
        if last:
            return logits[-1]  # [vocabulary]


def checkpoints_for(entry: CacheEntry) -> list[int]:
    """Just before the question, for an edit, and just before the reply's header, to regenerate.

    Also just after the question: templates drop the reasoning of all its rounds of calls once the next one comes.
    And after its pictures, for another question about them.
    """
    window = entry.window
    question = window.position(window.question)
    if 0 < question - len(entry.kv_cache) <= CLOSING_TOKENS:
        question = len(entry.kv_cache)  # near enough, and it saves a pass
    answer = window.position(window.question + 1)
    pictured = [
        end for end, token in enumerate(window.tokens()[question:answer], question + 1) if is_picture(token)
    ]
    return [question, *pictured[-1:], answer, window.position(window.reply.message)]
