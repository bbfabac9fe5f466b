"""Waiting on other programs in a way that Stop can end."""

from collections.abc import Callable, Iterator

from cutaway_engine.jobs.steps import Item, on_own_thread

Stopped = Callable[[], bool]
POLL_SECONDS = 0.05


def interruptible(items: Iterator[Item], stopped: Stopped) -> Iterator[Item]:
    """Relay items from a thread that may block for long. Raises InterruptedError once `stopped`."""
    try:
        for item in on_own_thread(items, stopped):
            if stopped():
                break
            if item is not None:
                yield item
    except Exception:
        if not stopped():
            raise
    if stopped():
        raise InterruptedError
