"""The engine's thread, and the way its events reach the window."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from PySide6.QtCore import QObject, QThread, QTimer

from cutaway_engine import Engine

FRAME_MS = 34  # at most 30 batches a second
CPU_FRAME_MS = 150  # without a GPU, whatever the window spends is taken from the engine
Item = TypeVar("Item")


class EngineThread(QThread):
    """Importing MLX, loading and generating all happen here, so the window is up first."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self.setStackSize(16 * 2**20)  # a Mac gives a thread 512 KB, too little for deep imports

    def run(self) -> None:
        self._engine.run()


class Follower(QObject, Generic[Item]):
    """Consumes a blocking iterable on a thread of its own, and hands its items over in batches."""

    def __init__(
        self,
        parent: QObject,
        items: Iterable[Item],
        on_items: Callable[[list[Item]], object] = lambda items: None,
        on_end: Callable[[Exception | None], object] = lambda error: None,
        frame_ms: int = FRAME_MS,
    ) -> None:
        super().__init__(parent)
        self._on_items = on_items
        self._on_end = on_end
        self._waiting: deque[Item] = deque()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._consume, args=(items,), daemon=True)
        self._thread.start()
        self._timer = QTimer(self, interval=frame_ms)
        self._timer.timeout.connect(self._deliver)
        self._timer.start()

    def _consume(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                self._waiting.append(item)
        except Exception as error:
            self._error = error

    def _deliver(self) -> None:
        ended = not self._thread.is_alive()
        if batch := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            self._on_items(batch)
        if ended:
            self._timer.stop()
            self.deleteLater()
            self._on_end(self._error)

    def wait(self) -> None:
        """Let the work finish, and deliver nothing more: for quitting."""
        self._timer.stop()
        self._thread.join()


class Poll(QObject, Generic[Item]):
    """A question that is put again and again, and never twice at once, so that it cannot flood the engine."""

    def __init__(
        self,
        parent: QObject,
        begin: Callable[[], Iterable[Item] | None],
        on_answer: Callable[[Item | None], object],
    ) -> None:
        """The answer is the last of what `begin` gives, which may block. It is None if there is none to be had."""
        super().__init__(parent)
        self._begin = begin
        self._on_answer = on_answer
        self._is_waiting = False
        self._is_outdated = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._put)

    def ask(self, within_ms: int = FRAME_MS) -> None:
        if not self._timer.isActive() or self._timer.remainingTime() > within_ms:
            self._timer.start(within_ms)

    def start_over(self) -> None:
        """The question has changed, so an answer that is on its way is dropped."""
        self._is_outdated = True
        self.ask()

    def _put(self) -> None:
        if self._is_waiting:
            self.ask()
            return
        self._is_outdated = False
        if (items := self._begin()) is None:
            self._on_answer(None)
            return
        self._is_waiting = True
        answers: list[Item] = []

        def ended(error: Exception | None) -> None:
            self._is_waiting = False
            if not self._is_outdated:
                self._on_answer(answers[-1] if answers and not error else None)

        Follower(self, items, answers.extend, ended)
