"""Giving a model's memory back when nobody has used it for a while."""

from PySide6.QtCore import QObject, QTimer

from ...preferences import Preferences
from .activity import Activity
from .model import ModelState


class IdleUnloading(QObject):
    """Owns the timer, which any activity starts afresh."""

    def __init__(self, parent: QObject, preferences: Preferences, model: ModelState, activity: Activity) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self._model = model
        self._activity = activity
        self.timer = QTimer(self, singleShot=True)
        self.timer.timeout.connect(self._unload)
        activity.changed.connect(self.note_activity)
        preferences.watch("unload_minutes", self.note_activity)

    def note_activity(self) -> None:
        if minutes := self._preferences.unload_minutes:
            self.timer.start(minutes * 60_000)
        else:
            self.timer.stop()

    def _unload(self) -> None:
        if self._model.phase == "ready" and not self._activity.uses_model:
            self._model.unload()
