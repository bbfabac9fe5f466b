"""Noticing that nobody has touched Cutaway for a while."""

import time

from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QWindow

_TOUCHES = frozenset(
    {
        QEvent.Type.KeyPress,
        QEvent.Type.MouseButtonPress,
        QEvent.Type.MouseMove,
        QEvent.Type.Wheel,
        QEvent.Type.TouchBegin,
    }
)


class IdleWatch(QObject):
    """It goes by the wall clock, so that time asleep counts."""

    passed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._seconds = 0
        self.touched_at = time.time()
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self._check)

    def watch(self, minutes: int) -> None:
        """0 ends it."""
        self._seconds = 60 * minutes
        self.touched_at = time.time()
        self._timer.start() if minutes else self._timer.stop()
        self._follow(QGuiApplication.focusWindow())

    def _follow(self, window: QWindow | None) -> None:
        """A filter on the whole application would slow every frame."""
        if window and self._seconds:
            window.installEventFilter(self)

    def _check(self) -> bool:
        self._follow(QGuiApplication.focusWindow())
        if has_passed := 0 < self._seconds <= time.time() - self.touched_at:
            self.watch(0)
            QTimer.singleShot(0, self, self.passed.emit)
        return has_passed

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (self._seconds and event.type() in _TOUCHES):
            return False
        if self._check():  # the first touch after a long sleep must not count as having been there
            return True
        self.touched_at = time.time()
        return False
