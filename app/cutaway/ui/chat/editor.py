"""The box in which a message is typed."""

import re
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer, QEvent, QMimeData, Qt, Signal
from PySide6.QtGui import QGuiApplication, QImage, QImageWriter, QInputMethodEvent, QKeyEvent
from PySide6.QtWidgets import QTextEdit

from ..widgets.theme import BODY, font, theme

_MOST_LINES = 10
# Qt lays a whole paragraph out again at each key, so a very long one is cut, by breaks that are not in the text.
_LONG_LINE = re.compile(r"[^\n]{1000}(?=[^\n]{1000})")
_SOFT_BREAK = "\u2063"


def files_in(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def picture_in(data: QMimeData) -> bytes:
    """Word and Numbers put a picture of the selection beside its text, and a browser puts a picture's address."""
    has_prose = bool(data.text().strip()) and not re.fullmatch(r"(https?|data|blob):\S+", data.text().strip())
    if not data.hasImage() or has_prose:
        return b""
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QImageWriter(buffer, b"PNG")
    writer.setQuality(90)  # little compression, which is quick
    writer.write(QImage(data.imageData()))
    return bytes(buffer.data().data())


def _with_soft_breaks(text: str) -> str:
    return "\n".join(
        _LONG_LINE.sub(f"\\g<0>{_SOFT_BREAK}\n", line) if len(line) > 2000 else line for line in text.split("\n")
    )


def _as_typed(shown: str) -> str:
    return (
        shown.replace("\u2029", "\n")
        .replace("\u2028", "\n")
        .replace(f"{_SOFT_BREAK}\n", "")
        .replace(_SOFT_BREAK, "")
    )


class Editor(QTextEdit):
    """The message box. It grows with its text, and Return sends."""

    files_given = Signal(list)
    picture_given = Signal(bytes)
    long_text_given = Signal(str)
    submitted = Signal()
    went_up = Signal()  # from an empty box
    resized = Signal()
    focus_changed = Signal(bool)

    def __init__(self, is_too_long: Callable[[str], bool]) -> None:
        super().__init__(acceptRichText=False, tabChangesFocus=True)
        self._is_too_long = is_too_long
        self.setAccessibleName("Message")
        self.setProperty("zooms itself", True)
        self._composing = ""
        self.document().setDocumentMargin(0)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        theme.changed.connect(self._zoom)
        self._zoom()

    def _zoom(self) -> None:
        self.setFont(font(theme.px(BODY)))
        self._fit()

    def _fit(self) -> None:
        line = self.fontMetrics().lineSpacing()
        self.setFixedHeight(min(max(round(self.document().size().height()), line), line * _MOST_LINES) + 4)
        self.resized.emit()

    def text(self) -> str:
        # toPlainText would turn no-break spaces into plain ones.
        return _as_typed(self.document().toRawText())

    def set_text(self, text: str) -> None:
        self.setPlainText(_with_soft_breaks(text))

    def createMimeDataFromSelection(self) -> QMimeData:
        self._copied = QMimeData()  # Qt takes it over, but Python must not free it first
        self._copied.setText(_as_typed(self.textCursor().selectedText()))
        return self._copied

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return bool(files_in(source)) or source.hasImage() or super().canInsertFromMimeData(source)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if files := files_in(source):
            self.files_given.emit(files)
        elif picture := picture_in(source):
            self.picture_given.emit(picture)
        elif self._is_too_long(source.text()):
            self.long_text_given.emit(source.text())
        else:
            self.insert_text(source.text())

    def insert_text(self, text: str) -> None:
        self.insertPlainText(_with_soft_breaks(text))
        self.ensureCursorVisible()

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = event.preeditString()
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier  # which a Mac sets for its arrows
        if event.key() == Qt.Key.Key_Up and is_plain and self.document().isEmpty() and not self._composing:
            self.went_up.emit()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif self._composing:
            commit = QInputMethodEvent()
            commit.setCommitString(self._composing)
            self.inputMethodEvent(commit)
            QGuiApplication.inputMethod().reset()
        elif event.modifiers() & (Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.AltModifier):
            self.insertPlainText("\n")
            self.ensureCursorVisible()
        else:
            self.submitted.emit()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            self.focus_changed.emit(event.type() == QEvent.Type.FocusIn)
        return super().event(event)
