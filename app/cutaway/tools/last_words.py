"""The end of what a server writes to stderr. It may quote a call, so it is kept in memory and never in a file."""

import os
import select
import threading
from contextlib import suppress

_KEPT_BYTES = 600


class LastWords:
    """Owns a pipe, and a thread that keeps it from filling."""

    def __init__(self) -> None:
        self._reading, writing = os.pipe()
        os.set_blocking(self._reading, False)
        self.stream = os.fdopen(writing, "w")  # for the server
        self._kept = b""
        self._has_ended = False
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, name="cutaway-stderr", daemon=True).start()

    def _take(self) -> None:
        with self._lock, suppress(BlockingIOError):
            if not self._has_ended:
                data = os.read(self._reading, 2**20)
                self._kept = (self._kept + data)[-_KEPT_BYTES:]
                self._has_ended = not data

    def _follow(self) -> None:
        waiting = select.poll()
        waiting.register(self._reading, select.POLLIN)
        while not self._has_ended:
            waiting.poll()
            self._take()
        os.close(self._reading)

    def lines(self) -> list[str]:
        self._take()
        return [line.strip() for line in self._kept.decode(errors="replace").splitlines() if line.strip()]

    def forget(self) -> None:
        self._take()
        self._kept = b""

    def close(self) -> None:
        self.stream.close()
