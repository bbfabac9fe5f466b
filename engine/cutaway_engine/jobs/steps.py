"""Wrappers for a job's steps."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from .. import device
from ..errors import EngineError
from ..events import Event
from .scheduler import Job, Steps

Item = TypeVar("Item")


def on_own_thread(events: Iterator[Item | None], stopped: Callable[[], bool]) -> Generator[Item | None, None, None]:
    """Relay work that waits on the network, with a None now and then, so that a stalled connection cannot delay Stop."""
    relay: queue.SimpleQueue[Item | Exception | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            for event in events:
                if stopped():
                    break
                if event is not None:
                    relay.put(event)
            relay.put(None)
        except Exception as error:
            relay.put(error)

    threading.Thread(target=work, name="cutaway-network", daemon=True).start()
    while True:
        try:
            item = relay.get(timeout=0.05)
        except queue.Empty:
            yield None
            continue
        if isinstance(item, Exception):
            raise item
        if item is None:
            return
        yield item


def until_stopped(steps: Iterator[Event | None], job: Job[Any]) -> Steps:
    if not job.stopped:
        for step in steps:
            yield step
            if job.stopped:
                return


def supervised(steps: Steps) -> Steps:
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
