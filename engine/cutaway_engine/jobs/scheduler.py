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


class Priority(IntEnum):
    """Who waits for a job."""

    QUICK = 0  # short steps, which go before all others
    PERSON = 1
    GUEST = 2
    READ_AHEAD = 3
    BACKGROUND = 4
    LIBRARY = 5


# How the engine's time is divided among those that have work.
SHARES = {
    Priority.PERSON: 6,
    Priority.GUEST: 3,
    Priority.READ_AHEAD: 6,
    Priority.BACKGROUND: 1,
    Priority.LIBRARY: 1,
}
_IN_SPARE_TIME = (Priority.READ_AHEAD, Priority.LIBRARY)  # these get none while the person has work
Account = tuple[object, ...]


class Task:
    """The scheduler's side of a job: its steps, its owner's priority, and the model that it names."""

    def __init__(
        self, job: Job[Any], steps: Steps, priority: Priority, model: int | None = None, client: str = ""
    ) -> None:
        """`model` is the number of a switch, as `ModelManager` counts them; None if it needs no chat model."""
        self.job = job
        self.steps = steps
        self.priority = priority
        self.model = model
        # Time is divided among priorities, then among each one's clients, then among each client's jobs.
        self.accounts: tuple[Account, ...] = ((priority,), (priority, client), (priority, client, id(self)))
        self.awaited: Until | None = None
        self._paused_since: float | None = None

    def can_step(self) -> bool:
        paused = self.job._is_resting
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
        self._ahead: dict[Account, float] = {}  # by how many seconds each has had more than its share

    def submit(self, task: Task) -> None:
        with self._changed:
            if self._closing:
                raise RuntimeError("The engine is closed.")
            # Reading ahead is a guess about the next request, so any newer work supersedes it.
            if Priority.QUICK < task.priority <= Priority.READ_AHEAD:
                self.stop(lambda other: other.priority == Priority.READ_AHEAD)
            self._tasks.append(task)
            task.job._scheduler_waits = self._changed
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

    def _least_served(self, tasks: list[Task], level: int) -> list[Task]:
        """The tasks of the account that has had the least. A newcomer starts level with that one."""
        ahead = {task.accounts[level]: self._ahead.get(task.accounts[level], 0.0) for task in tasks}
        chosen = min(ahead, key=ahead.__getitem__)
        self._ahead |= {account: seconds - ahead[chosen] for account, seconds in ahead.items()}
        return [task for task in tasks if task.accounts[level] == chosen]

    def _next(self) -> Task | None:
        ready = sorted((task for task in self._tasks if task.can_step()), key=lambda task: task.priority)
        if ending := [task for task in ready if task.job.stopped or task.job._is_ending]:
            return ending[0]
        if not ready or ready[0].priority == Priority.QUICK:
            return next(iter(ready), None)
        if ready[0].priority == Priority.PERSON:
            ready = [task for task in ready if task.priority not in _IN_SPARE_TIME]
        for level in range(3):
            ready = self._least_served(ready, level)
        return ready[0]

    def _step(self, task: Task) -> None:
        started = time.perf_counter()
        goes_on = task.step()
        seconds = time.perf_counter() - started
        for account in task.accounts if task.priority in SHARES else ():
            self._ahead[account] = self._ahead.get(account, 0.0) + seconds / SHARES[task.priority]
        if not goes_on:
            with self._changed:
                self._tasks.remove(task)
                # A priority's account stays, or a stream of short jobs would never pay.
                in_use = {account for other in self._tasks for account in other.accounts}
                self._ahead = {key: lead for key, lead in self._ahead.items() if key in in_use or len(key) == 1}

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
            if task:
                self._step(task)
            if time.monotonic() >= upkeep_at:
                self._keep_up()
                upkeep_at = time.monotonic() + UPKEEP_SECONDS
