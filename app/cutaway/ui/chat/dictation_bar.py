"""The microphone's button, and the meter that shows while it is on."""

from collections import deque

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from ...sound.transcript import clock
from ..state.dictation import Dictation
from ..widgets.parts import Button, ElidedLabel, IconButton, row, shortcut_text, tooltip
from ..widgets.theme import colour

DICTATION_KEYS = "Ctrl+Shift+Space"
_BARS = 24
_SILENT_FOR_SECONDS = 2


class LevelMeter(QWidget):
    """How loud the last second was, the latest at the right."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = deque([0.0] * _BARS, _BARS)
        self.setFixedSize(_BARS * 4, 20)
        self.setAccessibleName("Microphone level")

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour("accent"))
            step = self.width() / _BARS
            for place, level in enumerate(self.levels):
                height = max(level * self.height(), 2)
                painter.drawRoundedRect(QRectF(place * step, (self.height() - height) / 2, step / 2, height), 1, 1)


class DictationBar(QWidget):
    """A line in the composer. Its `button` goes among the composer's own."""

    def __init__(self, dictation: Dictation) -> None:
        super().__init__()
        self._dictation = dictation
        self._phase = ""
        self.button = IconButton("microphone", "Dictate", dictation.toggle, size=16)
        self.meter = LevelMeter()
        self.status = ElidedLabel(12, "secondary")
        self.done = Button("Done", dictation.finish, "flat")
        line = row(4, self.meter, self.status, Button("Cancel", dictation.cancel, "flat"), self.done)
        line.setStretchFactor(self.status, 1)
        self.setLayout(line)
        dictation.changed.connect(self._show)
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        """The microphone is never on with nothing to show it."""
        if self._dictation.microphone:
            self._dictation.finish()

    def _show(self) -> None:
        microphone = self._dictation.microphone
        if self._phase != (phase := self._dictation.phase):
            self._phase = phase
            look = ("microphone-fill", "Finish dictating", "error") if microphone else ("microphone", "Dictate")
            self.button.show_as(*look)
            self.button.setToolTip(tooltip(f"{look[1]} ({shortcut_text(DICTATION_KEYS)})"))
            self.button.setEnabled(phase != "transcribing")
            self.meter.levels.extend([0.0] * _BARS)
            self.meter.setVisible(bool(microphone))
            self.done.setVisible(bool(microphone))
            self.setVisible(phase != "idle")
        self.status.setText("Transcribing…")
        if microphone:
            is_mute = not microphone.has_signal and microphone.seconds > _SILENT_FOR_SECONDS
            self.status.setText(
                f"{clock(microphone.seconds)} · {'No sound is arriving' if is_mute else 'Listening'}"
            )
            self.meter.levels.append(microphone.level)
            self.meter.update()
