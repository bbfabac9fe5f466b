"""Which job steps next. Plain Python: no arrays pass through here."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from enum import IntEnum
from typing import Generic, TypeVar, cast

from ..events import Event, Token
from ..request import Sampling

Result = TypeVar("Result")
Steps = Generator[Event | None, None, None]

IDLE_SECONDS = 2.0


class Priority(IntEnum):
    """Lower goes first. Jobs of one priority run in order of arrival."""

    QUICK = 0  # a single short step, which may cut into a reply
    PERSON = 1
    GUEST = 2
    READ_AHEAD = 3
    BACKGROUND = 4
    LIBRARY = 5


class Job(Generic[Result]):
    """A thread-safe handle on work in the engine. Iterate over it, once, for its events."""

    def __init__(self) -> None:
        self.sampling: Sampling | None = None
        self._events: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._last: Event | None = None
        self._ended = False
        self._allowance: int | None = None  # tokens that a paused job may still give
        self._wake: Callable[[], object] = bool
        self.paused_seconds = 0.0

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

    def __iter__(self) -> Iterator[Event]:
        while not self._ended:
            item = self._events.get()
            if item is None or isinstance(item, Exception):
                self._ended = True
                if item is not None:
                    raise item
            else:
                self._last = item
                yield item

    def result(self) -> Result:
        """Wait for the job, and return its last event."""
        for _ in self:
            pass
        return cast(Result, self._last)


class Task:
    """The scheduler's side of a job."""

    def __init__(self, job: Job[Result], steps: Steps, priority: Priority) -> None:
        self.job = job
        self.steps = steps
        self.priority = priority
        self._held_since: float | None = None

    def can_step(self) -> bool:
        held = self.job._allowance == 0 and not self.job.stopped
        if self._held_since is not None:
            self.job.paused_seconds += time.perf_counter() - self._held_since
        self._held_since = time.perf_counter() if held else None
        return not held

    def step(self) -> bool:
        """Advance once; False when the job has ended."""
        try:
            event = next(self.steps)
        except StopIteration:
            self.job._events.put(None)
        except Exception as error:
            self.job._events.put(error)
        else:
            if isinstance(event, Token) and self.job._allowance:
                self.job._allowance -= 1
            if event is not None:
                self.job._events.put(event)
            return True
        return False


class Scheduler:
    def __init__(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._tasks: list[Task] = []
        self._changed = threading.Condition()
        self._closing = False

    def submit(self, task: Task) -> None:
        with self._changed:
            if self._closing:
                raise RuntimeError("The engine is closed.")
            # Reading ahead is a guess about the next request, so any newer work supersedes it.
            if Priority.QUICK < task.priority <= Priority.READ_AHEAD:
                self.stop(Priority.READ_AHEAD)
            self._tasks.append(task)
            task.job._wake = self._notify
            self._changed.notify()

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify()

    def _ready(self) -> list[Task]:
        return [task for task in self._tasks if task.can_step()]

    def stop(self, priority: Priority) -> None:
        with self._changed:
            for task in self._tasks:
                if task.priority == priority:
                    task.job.stop()

    def stop_waiting(self) -> None:
        """Stop the jobs that later work would overtake: the paused ones, guests, and those in the background."""
        with self._changed:
            for task in self._tasks:
                if task.job.paused or task.priority in (Priority.GUEST, Priority.BACKGROUND):
                    task.job.stop()

    def close(self) -> None:
        """Stop every job; `run` returns once they have wound up."""
        with self._changed:
            self._closing = True
            for task in self._tasks:
                task.job.stop()
            self._changed.notify()

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ready() or self._closing, IDLE_SECONDS)
                if self._closing and not self._tasks:
                    return
                # Stopped jobs go first: they hand back the caches that the others want.
                task = min(self._ready(), key=lambda task: (not task.job.stopped, task.priority), default=None)
            if task is None:
                self._on_idle()
            elif not task.step():
                with self._changed:
                    self._tasks.remove(task)
