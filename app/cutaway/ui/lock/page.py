"""The window that stands in for Cutaway's while it is locked, or is being converted. It shows nothing that is stored."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QCloseEvent, QKeySequence, QPixmap, QShortcut
from PySide6.QtWidgets import QLabel, QMainWindow, QProgressBar, QWidget

from ..widgets import icon
from ..widgets.dialogs import secret_field
from ..widgets.parts import Button, centred, column, frame, label, restyle, row

_ASKING = "Type your passphrase, or your recovery key."


class LockPage(QMainWindow):
    """A title and a sentence, with a field or a bar."""

    typed = Signal(str)
    continued = Signal()
    close_asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Cutaway")
        picture = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        pixmap = QPixmap.fromImage(icon.image(160))
        pixmap.setDevicePixelRatio(2)
        picture.setPixmap(pixmap)
        self.title = label(size=22, weight=600, wrap=True)
        self.text = label(size=14, tone="secondary", wrap=True)
        self.note = label(size=12, tone="dim", wrap=True)
        for line in (self.title, self.text, self.note):
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.field = secret_field("Passphrase")
        self.button = Button("Unlock", self._submit, "primary")
        self.onward = Button("Continue", self.continued.emit, "primary")
        self._form = QWidget()
        self._form.setLayout(row(self.field, self.button))
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        self._bar.setAccessibleName("Progress")
        card = QWidget()
        parts = (picture, self.title, self.text, 4, self._form, self._bar, row(None, self.onward, None), self.note)
        card.setLayout(column(None, *parts, None, spacing=10))
        self.setCentralWidget(frame("canvas", centred(card, 400, (24, 0, 24, 24))))
        self.resize(720, 560)
        self.field.returnPressed.connect(self._submit)
        for keys in ("Ctrl+Q", "Ctrl+W"):
            QShortcut(QKeySequence(keys), self, self.close_asked.emit)

    def _submit(self) -> None:
        typed = self.field.text()
        self.field.setText("")  # which also forgets what Undo would bring back
        if typed:
            self.typed.emit(typed)

    def _show(self, title: str, text: str, part: QWidget | None, *, is_error: bool = False) -> None:
        self.title.setText(title)
        self.text.setText(text)
        restyle(self.text, "tone", "error" if is_error else "secondary")
        for other in (self._form, self._bar, self.onward):
            other.setVisible(other is part)

    def ask(self, problem: str = "") -> None:
        self._show("Cutaway is locked", problem or _ASKING, self._form, is_error=bool(problem))
        self.field.setFocus()

    def show_work(self, title: str, text: str = "", share: float | None = None) -> None:
        """With no `share`, its bar pulses."""
        self._show(title, text, self._bar)
        self._bar.setMaximum(0 if share is None else 1000)
        self._bar.setValue(round(1000 * (share or 0)))

    def show_problem(self, title: str, text: str, way_on: str = "Continue") -> None:
        self.onward.setText(way_on)
        self.onward.setAccessibleName(way_on)
        self._show(title, text, self.onward, is_error=True)
        self.onward.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        self.close_asked.emit()
