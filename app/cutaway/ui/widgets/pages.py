"""What whole pages share: their header, and how they look with nothing in them."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QTreeWidget, QWidget

from .parts import Button, Item, centred, column, frame, label, row
from .theme import colour, icon


def page_header(title: str, leave: Callable[[], object], *extras: Item) -> QFrame:
    head = frame("header", row(label(title, 14, 600), None, *extras, Button("Done", leave), margins=(22, 0, 16, 0)))
    head.setFixedHeight(53)
    return head


class Emblem(QWidget):
    """A glyph on a tinted tile."""

    def __init__(self, glyph: str, size: int) -> None:
        super().__init__()
        self._glyph = glyph
        self.setFixedSize(size, size)

    def paintEvent(self, event: QPaintEvent) -> None:
        inset = self.width() // 5
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour("bubble"))
            painter.drawRoundedRect(self.rect(), self.width() / 4, self.width() / 4)
            icon(self._glyph, "accent").paint(painter, self.rect().adjusted(inset, inset, -inset, -inset))


class EmptyPage(QWidget):
    """Says in a sentence what a page is for, with its main button under that sentence."""

    def __init__(self, glyph: str, title: str, text: str, button: Button | None = None) -> None:
        super().__init__()
        self.button = button
        if button:
            self.setFocusProxy(button)
        self.title = label(title, 17, 600, wrap=True)
        self.text = label(text, tone="secondary", wrap=True)
        for line in (self.title, self.text):
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        emblem = row(None, Emblem(glyph, 52), None)
        parts = column(None, emblem, 6, self.title, self.text, 8, row(None, button or 0, None), None)
        self.setLayout(centred(frame("", parts), 400, (16, 16, 16, 40)))


class ListTable(QTreeWidget):
    """Rows under headings. With none, it says what will appear there."""

    def __init__(self, name: str, headings: list[str], when_empty: str) -> None:
        super().__init__()
        self._when_empty = when_empty
        self.setAccessibleName(name)
        self.setRootIsDecorated(False)
        self.setHeaderLabels(headings)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.topLevelItemCount():
            with QPainter(self.viewport()) as painter:
                painter.setPen(colour("dim"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect().adjusted(16, 0, -16, 0), flags, self._when_empty)
