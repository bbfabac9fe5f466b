"""Which job steps next. Plain Python: no arrays pass through here."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from enum import IntEnum
from typing import Generic, TypeVar, cast

from .events import Event
from .request import Sampling

Result = TypeVar("Result")
Steps = Generator[Event | None, None, None]

IDLE_SECONDS = 2.0


class Priority(IntEnum):
    """Lower goes first. Jobs of one priority run in order of arrival."""

    QUICK = 0  # a single short step, which may cut into a reply
    PERSON = 1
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

    def stop(self) -> None:
        """End the job at its next step."""
        self._stopped.set()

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
        self.job, self.steps, self.priority = job, steps, priority

    def step(self) -> bool:
        """Advance once; False when the job has ended."""
        try:
            event = next(self.steps)
        except StopIteration:
            self.job._events.put(None)
        except Exception as error:
            self.job._events.put(error)
        else:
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
            self._changed.notify()

    def stop(self, priority: Priority) -> None:
        with self._changed:
            for task in self._tasks:
                if task.priority == priority:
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
                if not self._changed.wait_for(lambda: self._tasks or self._closing, IDLE_SECONDS):
                    task = None
                elif not self._tasks:
                    return
                else:
                    # Stopped jobs go first: they hand back the caches that the others want.
                    task = min(self._tasks, key=lambda task: (not task.job.stopped, task.priority))
            if task is None:
                self._on_idle()
            elif not task.step():
                with self._changed:
                    self._tasks.remove(task)
