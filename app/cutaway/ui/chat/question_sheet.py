"""An MCP server's question to the person."""

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QScrollArea, QWidget

from ...tools.tool import Question
from ..widgets import dialogs
from ..widgets.form import SchemaForm
from ..widgets.parts import column, frame, label
from ..widgets.theme import theme


class QuestionSheet(dialogs.Sheet):
    """Its form, or the address that it wants opened. Cancel leaves the question open."""

    def __init__(self, parent: QWidget, question: Question) -> None:
        self._question = question
        self.form = SchemaForm(question.form)
        hint = f"It wants you to open {question.url}" if question.url else "Your answers go to that server."
        texts = (label(question.text, wrap=True), label(hint, 12, tone="dim", wrap=True))
        scroll = QScrollArea(widgetResizable=True)
        scroll.setWidget(frame("", column(*texts, self.form, None, margins=(0, 0, 8, 0))))
        accept = "Open in Browser" if question.url else "Send"
        super().__init__(parent, f"“{question.server}” asks", scroll, accept=accept)
        self.resize(
            theme.scaled(480), min(theme.scaled(200 + 80 * len(self.form.fields)), parent.window().height() - 60)
        )
        watch = QTimer(self, interval=200)
        watch.timeout.connect(lambda: self.reject() if question.answered.is_set() else None)  # its call has ended
        watch.start()

    def accept(self) -> None:
        if (values := self.form.values()) is None:
            return
        if (address := QUrl(self._question.url)).scheme() in ("http", "https"):
            QDesktopServices.openUrl(address)
        self._question.reply(values if address.isEmpty() or address.scheme() in ("http", "https") else None)
        super().accept()
