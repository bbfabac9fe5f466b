"""Which job steps next. Plain Python: no arrays pass through here."""

import logging
import threading
import time
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from .job import Job
from .steps import POLL_SECONDS, Steps, Until

UPKEEP_SECONDS = 2.0
PATIENCE_SECONDS = 1.0  # how long guests may keep titles and indexing from their next step


class Priority(IntEnum):
    """Who waits for a job. Lower goes first, and jobs of one priority run in order of arrival."""

    QUICK = 0  # short steps, which may cut into a reply
    PERSON = 1
    GUEST = 2
    READ_AHEAD = 3
    BACKGROUND = 4
    LIBRARY = 5


class Task:
    """The scheduler's side of a job: its steps, its owner's priority, and the model that it names."""

    def __init__(self, job: Job[Any], steps: Steps, priority: Priority, model: int | None = None) -> None:
        """`model` is the number of a switch, as `ModelManager` counts them; None if it needs no chat model."""
        self.job = job
        self.steps = steps
        self.priority = priority
        self.model = model
        self.stepped_at = time.monotonic()
        self.awaited: Until | None = None
        self._paused_since: float | None = None

    def can_step(self) -> bool:
        paused = self.job._allowance == 0 and not self.job.stopped
        if self._paused_since is not None:
            self.job.paused_seconds += time.perf_counter() - self._paused_since
        self._paused_since = time.perf_counter() if paused else None
        waiting = self.awaited is not None and not (self.job.stopped or self.awaited.is_met())
        return not (paused or waiting)

    def step(self) -> bool:
        """Advance once; False when the job has ended."""
        self.awaited = None
        try:
            step = next(self.steps)
        except StopIteration:
            self.job._end()
            return False
        except Exception as error:
            self.job._end(error)
            return False
        if isinstance(step, Until):
            self.awaited = step
        elif step is not None:
            self.job._publish(step)
        self.stepped_at = time.monotonic()
        return True

    def run_alone(self) -> None:
        """Take every step on this thread, with no scheduler."""
        while self.step():
            while not self.can_step():
                time.sleep(POLL_SECONDS)


class Scheduler:
    """Owns the queue of tasks, and steps them one at a time on the thread that calls `run`."""

    def __init__(self, upkeep: Callable[[], None]) -> None:
        """`upkeep` is called between steps every few seconds, however long the queue is."""
        self._upkeep = upkeep
        self._tasks: list[Task] = []
        self._changed = threading.Condition()
        self._closing = False

    def submit(self, task: Task) -> None:
        with self._changed:
            if self._closing:
                raise RuntimeError("The engine is closed.")
            # Reading ahead is a guess about the next request, so any newer work supersedes it.
            if Priority.QUICK < task.priority <= Priority.READ_AHEAD:
                self.stop(lambda other: other.priority == Priority.READ_AHEAD)
            self._tasks.append(task)
            task.job._wake = self._notify
            self._changed.notify()

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify()

    def stop(self, chosen: Callable[[Task], bool]) -> None:
        """Stopped tasks go first, so they have all ended before any other takes its next step."""
        with self._changed:
            for task in filter(chosen, self._tasks):
                task.job.stop()

    def forget(self, chat: str) -> None:
        """Tell every job so far, however little it has done, that this chat's cache is not to be kept."""
        with self._changed:
            for task in self._tasks:
                task.job._forgotten.add(chat)

    def has(self, chosen: Callable[[Task], bool]) -> bool:
        with self._changed:
            return any(map(chosen, self._tasks))

    def close(self) -> None:
        """Stop every job; `run` returns once they have wound up."""
        with self._changed:
            self._closing = True
            self.stop(lambda _: True)
            self._changed.notify()

    def _next(self) -> Task | None:
        ready = [task for task in self._tasks if task.can_step()]
        first = min(ready, key=lambda task: (not task.job.stopped, task.priority), default=None)
        if first is None or first.job.stopped or first.priority != Priority.GUEST:
            return first
        # Guests can keep the queue full for hours, so the work behind them gets a step now and then.
        behind = min((task for task in ready if task.priority > Priority.READ_AHEAD), key=_rank, default=None)
        return behind if behind and time.monotonic() - behind.stepped_at > PATIENCE_SECONDS else first

    def _keep_up(self) -> None:
        try:
            self._upkeep()
        except Exception:  # were this thread to end, every job would wait for ever
            logging.getLogger(__name__).exception("Upkeep failed.")

    def run(self) -> None:
        upkeep_at = time.monotonic() + UPKEEP_SECONDS
        while True:
            with self._changed:
                if self._closing and not self._tasks:
                    return
                if (task := self._next()) is None:
                    polling = any(other.awaited for other in self._tasks)
                    self._changed.wait(POLL_SECONDS if polling else upkeep_at - time.monotonic())
            if task and not task.step():
                with self._changed:
                    self._tasks.remove(task)
            if time.monotonic() >= upkeep_at:
                self._keep_up()
                upkeep_at = time.monotonic() + UPKEEP_SECONDS


def _rank(task: Task) -> Priority:
    return task.priority
