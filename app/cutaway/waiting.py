"""What code that waits on other programs is given, so that Stop can end the wait."""

from collections.abc import Callable

Stopped = Callable[[], bool]
POLL_SECONDS = 0.05
