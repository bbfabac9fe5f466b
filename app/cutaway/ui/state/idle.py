"""Giving a model's memory back when nobody has used it for a while."""

from PySide6.QtCore import QObject, QTimer

from ...preferences import Preferences
from .gauges import Gauges
from .model import ModelState
from .replies import Replies


class IdleUnloading(QObject):
    """Owns the timer, which any activity starts afresh."""

    def __init__(
        self, parent: QObject, preferences: Preferences, model: ModelState, replies: Replies, gauges: Gauges
    ) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self._model = model
        self._replies = replies
        self._gauges = gauges
        self.timer = QTimer(self, singleShot=True)
        self.timer.timeout.connect(self._unload)
        model.changed.connect(self.note_activity)
        gauges.changed.connect(self.note_activity)
        preferences.watch("unload_minutes", self.note_activity)

    def note_activity(self) -> None:
        if minutes := self._preferences.unload_minutes:
            self.timer.start(minutes * 60_000)
        else:
            self.timer.stop()

    def _unload(self) -> None:
        if self._replies.turn is None and self._gauges.serving is None and self._model.phase == "ready":
            self._model.unload()
