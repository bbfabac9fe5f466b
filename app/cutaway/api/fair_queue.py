"""Whose request is answered next."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.2


class FairQueue:
    """Programs take turns, so that one with many requests cannot keep another waiting. Each one's stay in order."""

    def __init__(self) -> None:
        self._lines: dict[str, deque[object]] = {}  # by program. The first one's first request is being answered
        self._changed = threading.Condition()

    def _is_first(self, ticket: object) -> bool:
        return next(iter(self._lines.values()))[0] is ticket

    def _leave(self, program: str, ticket: object) -> None:
        had_turn = self._is_first(ticket)
        line = self._lines[program]
        line.remove(ticket)
        if had_turn or not line:
            del self._lines[program]
        if had_turn and line:
            self._lines[program] = line
        self._changed.notify_all()

    @contextmanager
    def turn(self, program: str, has_left: Callable[[], bool]) -> Iterator[None]:
        """Waits for it, unless the client leaves."""
        ticket = object()
        with self._changed:
            self._lines.setdefault(program, deque()).append(ticket)
            while not (self._is_first(ticket) or has_left()):
                self._changed.wait(_POLL_SECONDS)
        try:
            yield
        finally:
            with self._changed:
                self._leave(program, ticket)
