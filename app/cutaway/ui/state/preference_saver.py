"""Keeping settings.json up to date."""

from PySide6.QtCore import QObject, QTimer

from ...errors import explain
from ...preferences import Preferences
from .notices import Notices

_PAUSE_MS = 300
_RETRY_MS = 5000


class PreferenceSaver(QObject):
    """Saves shortly after any preference changes, and goes on trying if it cannot."""

    def __init__(self, parent: QObject, preferences: Preferences, notices: Notices) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self._notices = notices
        self._has_failed = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.save)
        preferences.watch(None, lambda: self._timer.start(_PAUSE_MS))
        if preferences.problem:
            notices.warn(f"{preferences.problem} The file as it was is kept as settings.damaged.json.")
            self.save()

    def save(self) -> None:
        self._timer.stop()
        try:
            self._preferences.save()
        except OSError as error:
            if not self._has_failed:
                self._notices.announce(f"Settings could not be saved. {explain(error)}")
            self._has_failed = True
            self._timer.start(_RETRY_MS)
        else:
            self._has_failed = False
