"""What an empty chat suggests doing."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, Signal, SignalInstance
from PySide6.QtWidgets import QBoxLayout, QWidget

from ..widgets import dialogs
from ..widgets.pages import Emblem
from ..widgets.parts import Button, column, label, row

EXAMPLE = "Explain how a language model writes, in three sentences."


class _Suggestion(Button):
    """A button with an emblem, a title and a hint."""

    def __init__(self, glyph: str, title: str, hint: str, asked: SignalInstance) -> None:
        super().__init__("", asked.emit, "card")
        self.setAccessibleName(title)
        self.setAccessibleDescription(hint)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        words = column(label(title, 13, 500), label(hint, 12, tone="dim"), spacing=1)
        self.box = column(Emblem(glyph, 30), words, spacing=10, margins=(12, 12, 12, 12))
        self.setLayout(self.box)

    def sizeHint(self) -> QSize:
        return self.box.sizeHint()

    def minimumSizeHint(self) -> QSize:
        return self.box.minimumSize()


class ImportSheet(dialogs.Sheet):
    """Says what to fetch from the other app, before a file dialog asks for it."""

    def __init__(self, parent: QWidget, choose: Callable[[], object]) -> None:
        steps = (
            "1.  In the other app, export your chats. ChatGPT and Claude have this in their settings, "
            "and email you a link to a zip file.",
            "2.  Choose that file here. There is no need to unpack it.",
        )
        note = label("Your chats stay on this machine.", 12, tone="dim")
        lines = [label(step, wrap=True) for step in steps]
        super().__init__(parent, "Bring your chats from another app", *lines, note, accept="Choose File…")
        self.accepted.connect(lambda: choose())


class Suggestions(QWidget):
    """Three cards side by side, or one under another where that does not fit."""

    example_asked = Signal()
    attaching_asked = Signal()
    importing_asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.ask = _Suggestion("chat-circle", "Ask a question", "Try an example", self.example_asked)
        self.attach = _Suggestion("paperclip", "Attach a file", "Ask what it says", self.attaching_asked)
        self.bring = _Suggestion("download-simple", "Bring your chats", "From another app", self.importing_asked)
        self._cards = (self.ask, self.attach, self.bring)
        self._box = row()
        for card in self._cards:
            self._box.addWidget(card, 1)
        self.setLayout(self._box)

    def stack(self, is_stacked: bool) -> None:
        across, down = QBoxLayout.Direction.LeftToRight, QBoxLayout.Direction.TopToBottom
        self._box.setDirection(down if is_stacked else across)
        for card in self._cards:
            card.box.setDirection(across if is_stacked else down)
            card.updateGeometry()
