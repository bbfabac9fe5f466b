"""The Prompts page of Settings: the library of system prompts."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from ...preferences import Preferences
from ..state.presets import Presets
from ..widgets import dialogs
from ..widgets.pages import EmptyPage
from ..widgets.parts import Button, Switch, column, frame, plain_list, row
from .controls import MARGINS


class PromptsPage(QWidget):
    """The list of names, beside the selected prompt, which is saved as it is typed."""

    def __init__(self, preferences: Preferences, presets: Presets) -> None:
        super().__init__()
        self._preferences = preferences
        self._presets = presets
        self.names = plain_list("System prompts")
        self.text = QPlainTextEdit(
            placeholderText="Tell the model how to answer. For example: Be brief, and use British spelling.",
            tabChangesFocus=True,
        )
        self.text.setAccessibleName("The prompt")
        self.is_default = Switch("Use for new chats")
        self._remove = Button("Remove…", self._confirm_removal)
        names = frame("card", column(self.names, margins=(4, 4, 4, 4)))
        names.setFixedWidth(170)
        buttons = row(Button("Add…", self._ask_name), self._remove, None, self.is_default)
        self._filled = frame("", column(row(names, self.text), buttons))
        self.empty = EmptyPage(
            "note-pencil",
            "No saved prompts yet",
            "A system prompt tells the model how to answer. Save the ones you like, and use them in any chat.",
            Button("Add a Prompt…", self._ask_name, "primary"),
        )
        self.setLayout(column(self.empty, self._filled, margins=MARGINS))
        self.names.currentRowChanged.connect(self._show)
        self.text.textChanged.connect(lambda: presets.save_prompt(self._chosen, self.text.toPlainText()))
        self.is_default.clicked.connect(lambda on: setattr(preferences, "default_prompt", self._chosen * on))
        self._list()

    @property
    def _chosen(self) -> str:
        return self.names.currentItem().text() if self.names.currentRow() >= 0 else ""

    def _ask_name(self) -> None:
        dialogs.ask_line(self, "Name this prompt", "", self.add)

    def add(self, name: str) -> None:
        self._presets.save_prompt(name, self._preferences.prompts.get(name, ""))
        self._list(name)
        self.text.setFocus()

    def _confirm_removal(self) -> None:
        name = self._chosen

        def remove() -> None:
            self._presets.delete_prompt(name)
            self._list()

        dialogs.confirm(self, f"Remove “{name}”?", "Chats that use it keep their copy.", "Remove", remove)

    def _list(self, chosen: str = "") -> None:
        names = sorted(self._preferences.prompts)
        self.names.clear()
        self.names.addItems(names)
        self.names.setCurrentRow(names.index(chosen) if chosen in names else 0)
        self._show()

    def _show(self) -> None:
        with QSignalBlocker(self.text):
            self.text.setPlainText(self._preferences.prompts.get(self._chosen, ""))
        self.is_default.setChecked(bool(self._chosen) and self._chosen == self._preferences.default_prompt)
        self.empty.setVisible(not self._preferences.prompts)
        self._filled.setVisible(bool(self._preferences.prompts))
