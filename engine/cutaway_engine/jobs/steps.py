"""A job's steps: what they may yield, and wrappers for waiting, stopping and failing."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from .. import device
from ..errors import EngineError
from ..events import Event
from .job import Job

Item = TypeVar("Item")
POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class Until:
    """A step that sets its job aside, so that others run, until a condition is met or the job is stopped."""

    is_met: Callable[[], bool]


Step = Event | Until | None  # None only gives other jobs a turn
Steps = Generator[Step, None, None]


class _Relay(Generic[Item]):
    """Takes items from an iterator on a thread of its own, so that a stalled connection cannot delay Stop."""

    def __init__(self, items: Iterator[Item], stopped: Callable[[], bool]) -> None:
        self.arrivals: queue.SimpleQueue[list[Item] | Exception] = queue.SimpleQueue()  # [] marks the end
        threading.Thread(target=self._run, args=(items, stopped), name="cutaway-network", daemon=True).start()

    def _run(self, items: Iterator[Item], stopped: Callable[[], bool]) -> None:
        try:
            for item in items:
                if stopped():
                    break
                self.arrivals.put([item])
            self.arrivals.put([])
        except Exception as error:
            self.arrivals.put(error)

    def take(self) -> list[Item] | None:
        """The next item in a list, [] at the end, or None if none comes in a moment."""
        try:
            arrival = self.arrivals.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return None
        if isinstance(arrival, Exception):
            raise arrival
        return arrival


def on_own_thread(events: Iterator[Event], job: Job[Any]) -> Steps:
    """The events of work that waits on the network, as steps that hold up no other job."""
    relay = _Relay(events, lambda: job.stopped)
    while True:
        yield Until(lambda: not relay.arrivals.empty())
        if job.stopped or not (arrival := relay.take()):
            return
        yield from arrival


def interruptible(items: Iterator[Item], stopped: Callable[[], bool]) -> Iterator[Item]:
    """Relay items from an iterator that may block for long. Raises InterruptedError once `stopped`."""
    relay = _Relay(items, stopped)
    try:
        while (arrival := relay.take()) != [] and not stopped():
            yield from arrival or ()
    except Exception:
        if not stopped():
            raise
    if stopped():
        raise InterruptedError


def until(is_over: Callable[[], bool], steps: Generator[Step, None, Item]) -> Generator[Step, None, Item | None]:
    """The steps and what they return; or None, if `is_over` between two of them."""
    while not is_over():
        try:
            step = next(steps)
        except StopIteration as end:
            result: Item = end.value
            return result
        yield step
    return None


def until_stopped(steps: Generator[Step, None, Item], job: Job[Any]) -> Generator[Step, None, Item | None]:
    return until(lambda: job.stopped, steps)


def supervised(steps: Iterator[Step]) -> Steps:
    """Keep the machine awake for a job, and put what the machine can do to it into plain words."""
    try:
        with device.awake():
            yield from steps
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise EngineError(
            f"A file could not be used{where}: {error.strerror or error}. Check the disk's space and permissions."
        ) from error
    except (RuntimeError, MemoryError) as error:
        if not device.is_out_of_memory(error):
            raise
        # The traceback's frames hold the arrays that did not fit.
        error.__traceback__ = None
        raise EngineError("Memory ran out. Close other apps, or choose a smaller window or model.") from None
