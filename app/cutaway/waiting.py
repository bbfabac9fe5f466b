"""Waiting on other programs in a way that Stop can end."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
POLL_SECONDS = 0.05


def interruptible(items: Iterator[Item], stopped: Callable[[], bool]) -> Iterator[Item]:
    """Relay items from a thread that may block for long. Raises InterruptedError once `stopped`."""
    relay: queue.SimpleQueue[list[Item] | Exception] = queue.SimpleQueue()

    def work() -> None:
        try:
            for item in items:
                if stopped():
                    break
                relay.put([item])
            getattr(items, "close", bool)()  # hangs up at once
            relay.put([])
        except Exception as error:
            relay.put(error)

    threading.Thread(target=work, name="cutaway-network", daemon=True).start()
    while True:
        try:
            batch: list[Item] | Exception | None = relay.get(timeout=POLL_SECONDS)
        except queue.Empty:
            batch = None
        if stopped():
            raise InterruptedError
        if isinstance(batch, Exception):
            raise batch
        if batch == []:
            return
        yield from batch or ()
