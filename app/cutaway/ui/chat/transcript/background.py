"""Typesetters and lexers are slow to import and to run, so the transcript asks for them on another thread."""

import threading
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Signal

Value = TypeVar("Value")
_MOST_KEPT = 4000


class Background(QObject):
    """Owns a thread for slow work, and its results."""

    ready = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._done: dict[Hashable, Any] = {}
        self._asked: set[Hashable] = set()
        self._waiting: SimpleQueue[tuple[Callable[..., Any], tuple[Hashable, ...]]] = SimpleQueue()
        # A daemon, so that quitting never waits for a formula.
        threading.Thread(target=self._work, name="cutaway-typesetter", daemon=True).start()

    def get(self, function: Callable[..., Value], *arguments: Hashable) -> tuple[Value | None, bool]:
        """The function's result, and whether it is still awaited."""
        key = (function, arguments)
        if key in self._done:
            return self._done[key], False
        if key not in self._asked:
            if len(self._done) > _MOST_KEPT:
                self._done.clear()
            self._asked.add(key)
            self._waiting.put(key)
        return None, True

    def _work(self) -> None:
        while True:
            function, arguments = key = self._waiting.get()
            self._done[key] = function(*arguments)
            self._asked.discard(key)
            self.ready.emit()


background = Background()
