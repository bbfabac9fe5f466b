"""What the gauges show, kept up from the engine's events. No Qt."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from cutaway_engine import CacheUse, Event, Finished, Prefill, Stats, Token, Waiting

from ...chats.tree import Node

_SPARKLINE_POINTS = 80
_SAMPLE_SECONDS = 0.15


def latest_stats(path: Sequence[Node]) -> Stats:
    return next((node.info.stats for node in reversed(path) if node.info.stats), Stats())


@dataclass(slots=True)
class Readings:
    """One reply's figures, as far as it has come."""

    phase: Literal["idle", "waiting", "waiting its turn", "reading", "writing"] = "idle"
    sent_at: float = 0.0
    ttft_s: float | None = None
    speed: float | None = None
    speeds: deque[float] = field(default_factory=lambda: deque(maxlen=_SPARKLINE_POINTS))
    prefill: Prefill | None = None
    cache: CacheUse | None = None
    drafted: int = 0
    accepted: int = 0
    counts_tokens: bool = True  # a server's chunks may hold any number
    _times: deque[float] = field(default_factory=deque)
    _sampled_at: float = 0.0

    @classmethod
    def of(cls, stats: Stats) -> Self:
        """The figures of a reply that has ended. Its cache may be gone, so that gauge is left to the engine."""
        return cls(
            ttft_s=stats.ttft_s or None,
            speed=stats.decode_tps or None,
            drafted=stats.drafted_tokens,
            accepted=stats.accepted_tokens,
        )

    def restarted(self, sent_at: float) -> "Readings":
        return Readings(phase="waiting", sent_at=sent_at, cache=self.cache, counts_tokens=self.counts_tokens)

    @property
    def clock(self) -> float | None:
        """Runs from Send until the first token."""
        return time.perf_counter() - self.sent_at if self.ttft_s is None and self.phase != "idle" else self.ttft_s

    def take(self, event: Event) -> None:
        if isinstance(event, Waiting):
            self.phase = "waiting its turn"
            self.speed = None
            self._times.clear()  # or the wait would pass for slow writing
        elif isinstance(event, Prefill):
            self.phase = "reading"
            self.prefill = event
        elif isinstance(event, CacheUse) and self.counts_tokens:
            self.cache = event
        elif isinstance(event, Token):
            self.phase = "writing"
            self.ttft_s = self.ttft_s or event.at_s
            self.drafted = event.drafted
            self.accepted = event.accepted
            if self.counts_tokens:
                self._time(event.at_s)
        elif isinstance(event, Finished):
            self.speed = event.stats.decode_tps or None

    def _time(self, at: float) -> None:
        times = self._times
        times.append(at)
        while len(times) > 2 and at - times[1] > 1.0:
            times.popleft()
        if at - times[0] >= _SAMPLE_SECONDS and at - self._sampled_at >= _SAMPLE_SECONDS:
            self.speed = (len(times) - 1) / (at - times[0])
            self._sampled_at = at
            self.speeds.append(self.speed)
