"""A chat's system prompt, with the library of saved ones."""

from dataclasses import replace
from functools import partial

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ...preferences import Preferences
from ...settings import DATE_PLACEHOLDER
from ..state.open_chat import OpenChat
from ..widgets import dialogs
from ..widgets.parts import Button, Menu, label
from ..widgets.theme import BODY, font

_HINT = f"Instructions that the model keeps for the whole chat. Write {DATE_PLACEHOLDER} for today’s date."


class PromptSheet(dialogs.Sheet):
    """Edits the prompt of the chat that it was opened for."""

    def __init__(self, parent: QWidget, open_chat: OpenChat, preferences: Preferences) -> None:
        self.editor = QPlainTextEdit(open_chat.chat.settings.system_prompt, tabChangesFocus=True)
        self.editor.setAccessibleName("System prompt")
        self.editor.setFont(font(BODY))
        self.editor.setMinimumSize(440, 220)
        self.editor.moveCursor(QTextCursor.MoveOperation.End)
        self._library = Button("Saved Prompts  ▾", self._show_library)
        hint = label(_HINT, 12, tone="secondary", wrap=True)
        super().__init__(parent, "System prompt", hint, self.editor, accept="Save", extra=self._library)
        self._open = open_chat
        self._preferences = preferences
        self.editor.setFocus()

    def _take(self, text: str) -> None:
        """As an edit, which Undo takes back."""
        self.editor.selectAll()
        self.editor.insertPlainText(text)

    def _show_library(self) -> None:
        text = self.editor.toPlainText()
        save = self._open.presets.save_prompt
        menu = Menu(self)
        for name, prompt in sorted(self._preferences.prompts.items()):
            menu.add(name, partial(self._take, prompt), checked=prompt == text)
        menu.addSeparator()
        menu.add(
            "Save This Prompt…",
            lambda: dialogs.ask_line(self, "Name this prompt", "", lambda name: save(name, text)),
            enabled=bool(text.strip()),
        )
        menu.show_at(self._library)

    def accept(self) -> None:
        self._open.set_settings(replace(self._open.chat.settings, system_prompt=self.editor.toPlainText()))
        super().accept()
