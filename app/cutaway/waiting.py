"""The one way to stop work: whoever starts it holds a cancel token, and hands that to all that waits."""

import threading
from typing import Protocol, TypeVar
from weakref import WeakSet

POLL_SECONDS = 0.05


class _Stoppable(Protocol):
    """An engine's job, or another token."""

    def stop(self) -> None: ...


Work = TypeVar("Work", bound=_Stoppable)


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

    def child(self) -> "Cancel":
        """For a part of the work, which can also be stopped alone."""
        return self.watch(Cancel())

    def check(self, wait: float = 0) -> None:
        """Raise InterruptedError if it is stopped, or comes to be within `wait` seconds."""
        if self._stopped.wait(wait) if wait else self.stopped:
            raise InterruptedError


NEVER = Cancel()  # for work that nobody can stop
