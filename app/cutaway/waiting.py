"""Waiting for work, one piece or several at once.

There is one way to stop it: whoever starts it holds a cancel token, and hands that to all that waits.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol, TypeVar
from weakref import WeakSet

if TYPE_CHECKING:
    from cutaway_engine import Job

POLL_SECONDS = 0.05
AT_ONCE = 8  # requests that one client keeps in the engine
_AHEAD = 4  # items that each other worker may do while a slow one holds up their results


class _Stoppable(Protocol):
    """An engine's job, or another token."""

    def stop(self) -> None: ...


Work = TypeVar("Work", bound=_Stoppable)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancel:
    """Once stopped, from any thread, it stays so. Work that notices raises InterruptedError."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._watched: WeakSet[_Stoppable] = WeakSet()

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
            watched = list(self._watched)
        for work in watched:
            work.stop()

    def watch(self, work: Work) -> Work:
        """Stop a job when this stops, or at once if it has."""
        with self._lock:
            self._watched.add(work)
        if self.stopped:
            work.stop()
        return work

    def result(self, job: "Job[Result]") -> Result:
        """Wait for a job. Raises InterruptedError if anything stops it, such as the model going."""
        result = self.watch(job).result()
        if job.stopped:
            raise InterruptedError
        return result

    def child(self) -> "Cancel":
        """For a part of the work, which can also be stopped alone."""
        return self.watch(Cancel())

    def check(self, wait: float = 0) -> None:
        """Raise InterruptedError if it is stopped, or comes to be within `wait` seconds."""
        if self._stopped.wait(wait) if wait else self.stopped:
            raise InterruptedError


NEVER = Cancel()  # for work that nobody can stop


def in_order(
    work: Callable[[Item, Cancel], Result], items: Iterable[Item], at_once: int = AT_ONCE, cancel: Cancel = NEVER
) -> Generator[Result]:
    """Work on several items at once, each on a thread, so that the engine can batch their requests.

    Results, and errors, come in the items' order. Closing the generator stops the work that is left.
    """
    cancel = cancel.child()
    workers = ThreadPoolExecutor(at_once, "cutaway-client")
    begun: deque[Future[Result]] = deque()
    try:
        for item in items:
            begun.append(workers.submit(work, item, cancel))
            while begun and (begun[0].done() or len(begun) > (at_once - 1) * _AHEAD):
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        workers.shutdown(wait=False, cancel_futures=True)
        cancel.stop()
        workers.shutdown()
