"""The Prompts page of Settings: the library of system prompts."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from ...preferences import Preferences
from ..state.presets import Presets
from ..widgets import dialogs
from ..widgets.parts import Button, column, frame, plain_list, row


class PromptsPage(QWidget):
    """The list of names, beside the selected prompt, which is saved as it is typed."""

    def __init__(self, preferences: Preferences, presets: Presets) -> None:
        super().__init__()
        self._preferences = preferences
        self._presets = presets
        self.names = plain_list("System prompts")
        self.names.setFixedWidth(160)
        self.text = QPlainTextEdit(
            placeholderText="Prompts that you keep here can be put in any chat.", tabChangesFocus=True
        )
        self.text.setAccessibleName("The prompt")
        self.is_default = QCheckBox("Use for new chats")
        self.is_default.setAccessibleName(self.is_default.text())
        self._remove = Button("Remove…", self._confirm_removal)
        add = Button("Add…", lambda: dialogs.ask_line(self, "Name this prompt", "", self.add))
        body = row(frame("card", column(self.names, margins=(4, 4, 4, 4))), self.text)
        self.setLayout(column(body, row(add, self._remove, None, self.is_default), margins=(4, 24, 4, 0)))
        self.names.currentRowChanged.connect(self._show)
        self.text.textChanged.connect(lambda: presets.save_prompt(self._chosen, self.text.toPlainText()))
        self.is_default.clicked.connect(lambda on: setattr(preferences, "default_prompt", self._chosen * on))
        self._list()

    @property
    def _chosen(self) -> str:
        return self.names.currentItem().text() if self.names.currentRow() >= 0 else ""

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
        for widget in (self.text, self.is_default, self._remove):
            widget.setEnabled(bool(self._chosen))
