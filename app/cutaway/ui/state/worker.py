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
        on_items: Callable[[list[Item]], object] = len,
        on_end: Callable[[Exception | None], object] = bool,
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
