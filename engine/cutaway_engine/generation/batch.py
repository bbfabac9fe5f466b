"""Decoding several samples of one prompt together, a token of each in every pass."""

from collections.abc import Generator, Sequence
from typing import TypeVar

import mlx.core as mx

from ..cache.fork import Fork
from .prefill import Tally
from .reply import Reply
from .sampling import Choice, Draw, read_together

Item = TypeVar("Item")


def _pass(fork: Fork, replies: Sequence[Reply], draws: Sequence[Draw], *, are_read: bool) -> list[Draw]:
    logits = fork.feed(mx.concatenate([draw.tokens for draw in draws]))  # [replies, vocabulary]
    return [
        reply.sampler.draw(row[None], reply.written, None if are_read else draw.tokens)
        for reply, row, draw in zip(replies, logits, draws, strict=True)
    ]


def _only(rows: Sequence[int], items: list[Item]) -> list[Item]:
    return [items[row] for row in rows] if items else []


def decode_together(
    fork: Fork, logits: mx.array, replies: list[Reply], tally: Tally
) -> Generator[tuple[Reply, Choice], None, None]:
    """Until all are over, or the fork is full. Each reply must take its token before the next is asked for."""
    # logits: [vocabulary], after the prompt's last token
    draws = [reply.sampler.draw(logits[None], reply.written) for reply in replies]
    runs_ahead = False  # the first tokens are not kept waiting
    while True:
        following = _pass(fork, replies, draws, are_read=False) if runs_ahead and fork.has_room else []
        yield from zip(replies, read_together(draws), strict=True)
        going = [row for row, reply in enumerate(replies) if not reply.is_over]
        if not going or not (following or fork.has_room):
            return
        if len(going) < len(replies):
            fork.keep(going)
            replies = _only(going, replies)
        draws = _only(going, following) or _pass(fork, replies, _only(going, draws), are_read=True)
        tally.passes += 1
        runs_ahead = not replies[0].sampler.constraint
