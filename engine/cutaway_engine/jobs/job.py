"""The caller's handle on work in the engine."""

import queue
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar, cast

from ..events import Event, Token
from ..request import Sampling

Result = TypeVar("Result")


class Job(Generic[Result]):
    """A thread-safe handle on work in the engine. Iterate over it, once, for its events."""

    def __init__(self) -> None:
        self.sampling: Sampling | None = None
        self.paused_seconds = 0.0
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()  # None marks the end
        self._stopped = threading.Event()
        self._last: Event | None = None
        self._error: Exception | None = None
        self._allowance: int | None = None  # tokens that a paused job may still give
        self._forgotten: set[str] = set()  # chats forgotten since it was submitted, whose caches it must not keep
        self._must_answer = False
        self._is_ending = False  # another job's step has ended its work
        self._scheduler_waits: threading.Condition | None = None

    def stop(self) -> None:
        """End the job at its next step."""
        self._stopped.set()
        self._wake()

    def pause(self) -> None:
        self._allowance = 0

    def step(self) -> None:
        """Go on for one token, then pause."""
        self._allowance = (self._allowance or 0) + 1
        self._wake()

    def resume(self) -> None:
        self._allowance = None
        self._wake()

    @property
    def paused(self) -> bool:
        return self._allowance is not None

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def set_sampling(self, sampling: Sampling) -> None:
        """Choose the next token, and those after it, with these values."""
        self.sampling = sampling

    def answer_now(self) -> None:
        """Close the reply's thought, so that its answer begins."""
        self._must_answer = True

    def __iter__(self) -> Iterator[Event]:
        while (event := self._events.get()) is not None:
            yield event
        self._events.put(None)  # whoever asks next meets the same end
        if self._error:
            raise self._error

    def result(self) -> Result:
        """Wait for the job, and return its last event. Every call gives the same outcome."""
        for _ in self:
            pass
        return cast(Result, self._last)

    @property
    def _is_resting(self) -> bool:
        """Paused, with no step left to take."""
        return self._allowance == 0 and not self.stopped

    def _wake(self) -> None:
        if self._scheduler_waits:
            with self._scheduler_waits:
                self._scheduler_waits.notify()

    def _publish(self, event: Event) -> None:
        if isinstance(event, Token) and self._allowance:
            self._allowance -= 1
        self._last = event
        self._events.put(event)

    def _end(self, error: Exception | None = None) -> None:
        self._error = error
        self._events.put(None)
