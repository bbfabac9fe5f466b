"""Typesetters and lexers are slow to import and to run, so the transcript asks for them on another thread."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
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
        self._worker = ThreadPoolExecutor(1, "cutaway-typesetter")

    def get(self, function: Callable[..., Value], *arguments: Hashable) -> tuple[Value | None, bool]:
        """The function's result, and whether it is still awaited."""
        key = (function, arguments)
        if key in self._done:
            return self._done[key], False
        if key not in self._asked:
            if len(self._done) > _MOST_KEPT:
                self._done.clear()
            self._asked.add(key)
            self._worker.submit(self._work, function, arguments)
        return None, True

    def _work(self, function: Callable[..., Any], arguments: tuple[Hashable, ...]) -> None:
        self._done[function, arguments] = function(*arguments)
        self._asked.discard((function, arguments))
        self.ready.emit()


background = Background()
