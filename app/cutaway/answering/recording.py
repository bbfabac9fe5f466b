"""A job's events, written into a reply: its text, its tokens' probabilities and its figures."""

import time
from collections.abc import Callable
from dataclasses import asdict

from cutaway_engine import CacheUse, Event, Eviction, Finished, Prefill, Token

from ..chats.reply_info import NO_INFO, CacheRecord, ReplyInfo, Timeline
from ..chats.trace import Trace
from ..chats.tree import Node, Status
from ..settings import ChatSettings

_STATUS: dict[str, Status] = {"stop": "done", "tool_calls": "done", "length": "length", "cancelled": "stopped"}


def _trace_to_extend(reply: Node, model: str) -> Trace:
    """The reply's own, if this model wrote all of it so far."""
    lengths = (len(reply.content), len(reply.reasoning))
    earlier = reply.trace if reply.info.model == model else None
    if earlier and earlier.ends_before(len(earlier.steps)) == lengths:
        return earlier.before(len(earlier.steps))
    return Trace(lengths)


class Recording:
    """Writes into one reply. If it has text, what comes is added to it."""

    def __init__(
        self, reply: Node, model: str, settings: ChatSettings, place_of: Callable[[CacheUse], int]
    ) -> None:
        self.reply = reply
        self.trace = reply.trace = _trace_to_extend(reply, model)
        self.loading_s = 0.0
        self._place_of = place_of
        self._is_remote = bool(settings.server)
        self._thought_before = reply.info.reasoning_s or 0.0
        self._at_the_end = NO_INFO  # what is recorded only once the reply has finished
        self._accepted = 0
        self._rotated = False
        self._thought_since: float | None = None
        self._reading_from_s: float | None = None
        reply.status = "writing"
        reply.info = reply.info.grounds | reply.info.only("reasoning_s") | ReplyInfo(model=model, settings=settings)

    def _write(self, token: Token) -> None:
        self.reply.reasoning += token.reasoning
        self.reply.content += token.text
        self.trace.add(token, drafted=token.accepted > self._accepted, rotated=self._rotated)
        self._accepted = token.accepted
        self._rotated = False
        if token.reasoning:
            self._thought_since = self._thought_since or token.at_s
            self.reply.info |= ReplyInfo(reasoning_s=self._thought_before + (token.at_s - self._thought_since))

    def _finish(self, finished: Finished) -> None:
        if not self._is_remote:
            timeline = Timeline(reading_from_s=self._reading_from_s or 0.0, loading_s=self.loading_s)
            self._at_the_end |= ReplyInfo(timeline=timeline)
        self.reply.info |= self._at_the_end | ReplyInfo(stats=finished.stats)
        if finished.unapplied:
            self.reply.info |= ReplyInfo(unapplied=finished.unapplied)
        self.reply.status = _STATUS[finished.reason]

    def take(self, event: Event, arrived: float, sample: int = 0) -> None:
        """Of a batch's events, it takes those of its own `sample`."""
        if isinstance(event, Token) and event.sample == sample:
            self._write(event)
        elif isinstance(event, Eviction):
            self._rotated = True
        elif isinstance(event, Prefill) and self._reading_from_s is None:
            self._reading_from_s = time.perf_counter() - arrived
        elif isinstance(event, CacheUse):
            use = {} if self._is_remote else asdict(event)
            self._at_the_end |= ReplyInfo(cache=CacheRecord(**use, remembered_from=self._place_of(event)))
        elif isinstance(event, Finished) and sample < len(event.samples):
            self._finish(event.samples[sample])

    def close(self) -> None:
        self.reply.packed_trace = self.trace.encode() if self.trace.steps else b""
