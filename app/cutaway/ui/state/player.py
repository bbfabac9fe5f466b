"""Playing a recording from a point."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from ...errors import AppError, explain
from ...sound import devices
from ...sound.recording import SoundFile


class Player(QObject):
    """Owns the speakers while a recording plays. Only one does at a time."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.playback: devices.Playback | None = None
        self.problem = ""  # why the latest did not play
        self._timer = QTimer(self, interval=200)
        self._timer.timeout.connect(self._tick)

    def play(self, path: str, start: float) -> None:
        self.stop()
        try:
            self.playback = devices.Playback(SoundFile(Path(path)), start)
            self._timer.start()
        except (AppError, OSError) as error:
            self.problem = explain(error)
        self.changed.emit()

    def _tick(self) -> None:
        self.stop() if self.playback and self.playback.has_ended else self.changed.emit()

    def stop(self) -> None:
        if self.playback:
            self.playback.close()
        self.playback = None
        self.problem = ""
        self._timer.stop()
        self.changed.emit()
