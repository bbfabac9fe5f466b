"""The box in which a quick question is typed and answered."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QCursor, QGuiApplication, QKeySequence, QShortcut, QTextCursor
from PySide6.QtWidgets import QDialog, QTextEdit

from ...chats.tree import Node, title_from
from ...text import wording
from ...text.markup.blocks import parse
from ..chat.editor import Editor
from ..chat.rich_text import RichText
from ..state.model import ModelState
from ..state.quick_question import QuickQuestion
from ..widgets.parts import Button, ElidedLabel, column, frame, label, row, tooltip
from ..widgets.theme import BODY, colour, font, theme
from ..widgets.zoom import follow_zoom

_WIDTH = 600
_TALLEST_ANSWER = 420
_LONGEST_CLIPBOARD = 200_000  # characters
_SHOWN_OF_A_QUESTION = 300
_ENDINGS = {"stopped": "Stopped", "length": "Reached the reply limit"}


class QuickBox(QDialog):
    """It has no parent, so that the main window stays where it is."""

    def __init__(self, state: QuickQuestion, model: ModelState, show_window: Callable[[], object]) -> None:
        super().__init__(None, Qt.WindowType.Tool | Qt.WindowType.WindowStaysOnTopHint)
        self.setAttribute(Qt.WidgetAttribute.WA_MacAlwaysShowToolWindow)
        self.setWindowTitle("Quick Question")
        self._state = state
        self._model = model
        self._show_window = show_window
        self._taken = ""  # from the clipboard
        self._drawn: object = None
        self.editor = Editor(lambda _: False)
        self.editor.setAccessibleName("Question")
        self.answer = QTextEdit(readOnly=True, tabChangesFocus=True)
        self.answer.setAccessibleName("Answer")
        self.answer.setStyleSheet("QTextEdit { border: none; background: transparent; }")
        self.answer.setProperty("zooms itself", True)
        self.clipboard = Button("Use Clipboard", self._toggle_clipboard, "chip", "clipboard-text")
        self.clipboard.setCheckable(True)
        self.clipboard.setFont(font(12, 500))
        self.status = ElidedLabel()
        self.problem = label(size=12, tone="error", wrap=True)
        self.stop = Button("Stop", state.stop, "flat")
        self.keep = Button("Open in Window", self._keep)
        controls = row(self.clipboard, self.status, self.stop, self.keep)
        controls.setStretchFactor(self.status, 1)
        field = frame("composer", column(self.editor, margins=(14, 12, 12, 10)))
        self.setLayout(column(self.answer, field, self.problem, controls, spacing=10, margins=(14, 14, 14, 12)))
        self.editor.submitted.connect(self._ask)
        self.editor.resized.connect(self._fit)
        state.refused.connect(self._put_back)
        for signal in (state.changed, model.changed, theme.changed):
            signal.connect(self._show)
        QShortcut(QKeySequence("Ctrl+O"), self, self._keep)
        QShortcut(QKeySequence("Ctrl+Shift+V"), self, self.clipboard.click)
        QShortcut(QKeySequence("Ctrl+W"), self, self.reject)
        follow_zoom(self)

    def summon(self) -> None:
        """On the screen that has the pointer."""
        if self.isHidden():
            screen = (QGuiApplication.screenAt(QCursor.pos()) or self.screen()).availableGeometry()
            self.setFixedWidth(min(theme.scaled(_WIDTH), screen.width()))
            self.move(screen.center().x() - self.width() // 2, screen.top() + screen.height() // 6)
            self.show()
        self._show()
        self.raise_()
        self.activateWindow()
        self.editor.setFocus()

    def _toggle_clipboard(self) -> None:
        """It is read now, and at no other time."""
        text = QGuiApplication.clipboard().text().strip() if self.clipboard.isChecked() else ""
        self._state.problem = ""
        if self.clipboard.isChecked() and not 0 < len(text) <= _LONGEST_CLIPBOARD:
            too_long = "The clipboard’s text is too long for a quick question. Paste it in the window."
            self._state.problem = too_long if text else "The clipboard holds no text. Copy some first."
            text = ""
        self._taken = text
        self._show()
        self.editor.setFocus()

    def _ask(self) -> None:
        text = "\n\n".join(filter(None, [self.editor.text().strip(), self._taken]))
        if text and not self._state.turn and self._state.ask(text):
            self._clear()

    def _clear(self) -> None:
        self._taken = ""
        self.editor.set_text("")
        self._show()

    def _put_back(self, text: str) -> None:
        self.editor.set_text("\n\n".join(filter(None, [text, self.editor.text()])))
        self.editor.moveCursor(QTextCursor.MoveOperation.End)

    def _keep(self) -> None:
        self._state.keep("\n\n".join(filter(None, [self.editor.text().strip(), self._taken])))
        self.reject()
        self._show_window()

    def done(self, result: int) -> None:
        self._state.dismiss()
        self._clear()
        super().done(result)

    def _draw(self, nodes: list[Node]) -> None:
        bar = self.answer.verticalScrollBar()
        place = None if bar.value() >= bar.maximum() - 4 else bar.value()
        document = self.answer.document()
        document.clear()
        writer = RichText(document, theme.px(BODY), colour)
        for number, node in enumerate(nodes):
            if node.role == "user":
                shown = node.content[:_SHOWN_OF_A_QUESTION] + "…" * (len(node.content) > _SHOWN_OF_A_QUESTION)
                writer.line(" ".join(shown.split()), writer.style("secondary", weight=600), 16 if number else 0)
            else:
                writer.blocks(parse(node.content))
        self.answer.setVisible(bool(nodes))
        self._fit()
        bar.setValue(bar.maximum() if place is None else place)

    def _fit(self) -> None:
        height = round(self.answer.document().size().height()) + 8
        self.answer.setFixedHeight(min(height, theme.scaled(_TALLEST_ANSWER)))
        self.adjustSize()

    def _status(self, reply: Node | None) -> str:
        if self._taken:
            return f"{wording.count(len(self._taken), 'character')}: {title_from(self._taken)}"
        if self._state.turn and self._model.phase != "ready":
            return self._model.status
        if self._state.turn and reply:
            return "Writing" if reply.content else "Thinking" if reply.reasoning else "Reading"
        return " · ".join(
            filter(None, [_ENDINGS.get(reply.status, "") if reply else "", "Not saved", "Esc closes"])
        )

    def _show(self) -> None:
        state = self._state
        nodes = state.chat.path() if state.chat else []
        if self._drawn != (drawn := ([node.content for node in nodes], colour("text"), theme.zoom)):
            self._drawn = drawn
            self._draw(nodes)
        self.editor.setPlaceholderText("Ask a follow-up" if nodes else f"Ask {self._model.name}")
        self.clipboard.setChecked(bool(self._taken))
        self.clipboard.setToolTip(tooltip(self._taken[:500] or "Add the clipboard’s text to the question"))
        self.status.setText(self._status(nodes[-1] if nodes else None))
        self.problem.setText(state.problem)
        self.problem.setVisible(bool(state.problem))
        self.stop.setVisible(state.turn is not None)
        self._fit()
