"""Noticing that it is time to lock: nobody has touched Cutaway for a while, or its key was pressed."""

import time

from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence, QWindow

LOCK_KEYS = "Ctrl+Shift+L"
_TOUCHES = frozenset(
    {
        QEvent.Type.KeyPress,
        QEvent.Type.MouseButtonPress,
        QEvent.Type.MouseMove,
        QEvent.Type.Wheel,
        QEvent.Type.TouchBegin,
    }
)


class InputWatch(QObject):
    """It goes by the wall clock, so that time asleep counts."""

    idle = Signal()
    pressed = Signal()  # while a dialog or a menu keeps the keys from the menu bar

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._is_on = False
        self._seconds = 0
        self.touched_at = time.time()
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self._check)
        if isinstance(application := QGuiApplication.instance(), QGuiApplication):
            application.focusWindowChanged.connect(self._follow)

    def start(self, minutes: int) -> None:
        """With 0, no time is too long."""
        self._is_on = True
        self._seconds = 60 * minutes
        self.touched_at = time.time()
        self._timer.start()
        self._follow(QGuiApplication.focusWindow())

    def stop(self) -> None:
        self._is_on = False
        self._timer.stop()

    def _follow(self, window: QWindow | None) -> None:
        """A filter on the whole application would slow every frame."""
        if window and self._is_on:
            window.installEventFilter(self)

    def _check(self) -> bool:
        if has_passed := 0 < self._seconds <= time.time() - self.touched_at:
            self.stop()
            QTimer.singleShot(0, self, self.idle.emit)
        return has_passed

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (self._is_on and event.type() in _TOUCHES):
            return False
        if self._check():  # the first touch after a long sleep must not count as having been there
            return True
        self.touched_at = time.time()
        if is_ours := isinstance(event, QKeyEvent) and QKeySequence(event.keyCombination()) == QKeySequence(
            LOCK_KEYS
        ):
            QTimer.singleShot(0, self, self.pressed.emit)
        return is_ours
