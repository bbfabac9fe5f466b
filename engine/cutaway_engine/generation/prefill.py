"""Prefill: reading a prompt into the cache, in chunks that are quick for the device, with Stop heard meanwhile."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import mlx.core as mx

from .. import device
from ..cache.entry import CacheEntry
from ..cache.kv_cache import KVCache
from ..device.metal import TILE
from ..events import Prefill, RereadReason
from ..text.picture_tokens import is_picture
from .pace import Pace

CHUNK_SECONDS = 0.5  # Stop is heard this often
_SHORT_CHUNK_SECONDS = 0.15  # for work that must not keep the person waiting
CLOSING_TOKENS = 8  # a template's glue after a reply, which is new to the cache but no re-reading
_LARGEST_CHUNK = 2048
# A chunk reads nearly every expert, however short it is. So a mixture that keeps nobody waiting takes long ones.
_MIXTURE_SECONDS = 2.0
_FROM_DISK_SECONDS = 8.0
_LONG_CHUNK = 512  # the least of those. Else a short chunk's slow rate would keep the next one short


class _StoppedError(Exception):
    """Ends a pass between two layers."""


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
    """Whole tiles that take about so long, and fit the working room. The last takes in what would be a short pass."""
    shape = kv_cache.forward.shape
    size = max(int(seconds / kv_cache.forward.seconds_per_token), 1)
    fitting = shape.most_rows(len(kv_cache) + min(remaining, _LARGEST_CHUNK))
    most = max(min(fitting, _LARGEST_CHUNK) // TILE, 1) * TILE
    if device.detect_device().kind != "cpu" or shape.experts_on_disk:
        size = max(size, _LONG_CHUNK if seconds > CHUNK_SECONDS else shape.grouped_rows)
    if 2 * size >= TILE:  # a CPU that is slower still must hear Stop first
        size = min(max(size // TILE, 1) * TILE, most)
    return remaining if remaining <= min(size * 1.3, most) else size


def _seconds_for(kv_cache: KVCache, *, gives_way: bool, is_alone: bool) -> float:
    shape = kv_cache.forward.shape
    if gives_way:
        return _SHORT_CHUNK_SECONDS
    if is_alone and shape.experts:
        return _FROM_DISK_SECONDS if shape.experts_on_disk else _MIXTURE_SECONDS
    if is_alone and device.detect_device().kind == "cpu":
        # A pass unpacks every weight, and fewer rows than a tile would not repay that.
        return max(TILE * kv_cache.forward.seconds_per_token, CHUNK_SECONDS)
    return CHUNK_SECONDS


@contextmanager
def _hearing_stop(kv_cache: KVCache, count: int, is_stopped: Callable[[], bool]) -> Iterator[None]:
    """Compute a pass of `count` tokens a group of layers at a time. A Stop leaves the cache as it was before."""
    layers = len(kv_cache.layers)
    group = max(int(layers * CHUNK_SECONDS / (count * kv_cache.forward.seconds_per_token)), 1)

    def enter(depth: int, hidden: mx.array) -> None:
        if 0 < depth < layers and depth % group == 0:  # later layers have no cache, and may never be computed
            mx.eval(hidden, kv_cache.arrays())
        if is_stopped():
            raise _StoppedError

    with kv_cache.undoing(_StoppedError), kv_cache.forward.watching_blocks(enter):
        yield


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
    is_alone: Callable[[], bool] = lambda: False,
    is_stopped: Callable[[], bool] = lambda: False,
) -> Generator[Prefill, None, mx.array]:
    """Read tokens in chunks, and return the logits after the last. Without `answer` they stay lazy.

    Once `is_stopped`, a long chunk is given up, and the caller must take no further step.
    """
    base = len(kv_cache)
    done = 0
    stops = [point - base for point in checkpoints if kv_cache.needs_checkpoints]
    breaks = [*stops, len(tokens)]
    if answer and not kv_cache.forward.skips_logits:
        breaks.append(len(tokens) - 1)
    pace = Pace(kv_cache.forward.seconds_per_token)
    while True:
        left = pace.seconds_for(done, len(tokens))
        yield (progress := Prefill(done=done, total=len(tokens), seconds_left=left))
        if done in stops:
            kv_cache.checkpoint(keeping=checkpoints)
        next_break = min(point for point in breaks if point > done)
        allowed = _seconds_for(kv_cache, gives_way=gives_way(), is_alone=is_alone())
        count = chunk_size(kv_cache, next_break - done, allowed)
        if vision := kv_cache.forward.vision:
            count = vision.chunk_end(tokens, done + count) - done
            yield from (progress for _ in vision.encode(tokens[done : done + count], kv_cache.pictures))
        last = done + count == len(tokens)
        is_long = allowed > CHUNK_SECONDS or kv_cache.forward.shape.experts
        try:
            with _hearing_stop(kv_cache, count, is_stopped) if is_long else nullcontext():
                logits, seconds = read_chunk(kv_cache, tokens[done : done + count], rows=int(last and answer))
        except _StoppedError:
            continue
        if count > CLOSING_TOKENS:  # a short pass is mostly overhead
            pace.note(done, count, seconds)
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
