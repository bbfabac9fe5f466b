"""A text's perplexity, read through the rotating cache."""

import math
from collections.abc import Iterator, Sequence

import mlx.core as mx

from .cache.memory import Memory
from .decode import Tally, chunk_size, prefill, read_chunk
from .errors import RequestError
from .events import Prefill, Scored

PINNED = 4  # the first tokens serve as attention's sink
_LARGEST_CHUNK = 256  # every row of logits is needed here, and they are large


def score(memory: Memory, tokens: Sequence[int]) -> Iterator[Prefill | Scored]:
    if len(tokens) < 2:
        raise RequestError("A text needs at least two tokens to be scored. Give a longer one.")
    tally, loss, done, total = Tally(), 0.0, 0, len(tokens) - 1
    while done < total:
        left = (total - done) * memory.network.seconds_per_token
        yield Prefill(done=done, total=total, seconds_left=left)
        if len(memory) == memory.window:
            end = PINNED + memory.window // 4
            kept = memory.tokens[:PINNED] + memory.tokens[end:]
            memory.drop(PINNED, end)
            if unread := kept[len(memory) :]:
                for _ in prefill(memory, unread, tally, answer=False):
                    yield Prefill(done=done, total=total, seconds_left=left)
        count = chunk_size(memory, min(total - done, memory.window - len(memory), _LARGEST_CHUNK))
        logits, _ = read_chunk(memory, tokens[done : done + count], rows=count)
        targets = mx.array(list(tokens[done + 1 : done + count + 1]))[:, None]
        loss += float((mx.logsumexp(logits, axis=1) - mx.take_along_axis(logits, targets, axis=1)[:, 0]).sum())
        done += count
    yield Scored(tokens=len(tokens), perplexity=math.exp(loss / total), prefill_tokens=total + tally.prefill_tokens)
