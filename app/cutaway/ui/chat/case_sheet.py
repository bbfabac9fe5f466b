"""Saving a reply as a case for `cutaway eval`."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QPlainTextEdit, QWidget

from ...chats.tree import Node
from ...errors import AppError, explain
from ..state.notices import Notice, Notices
from ..state.open_chat import OpenChat
from ..widgets import dialogs
from ..widgets.parts import Chips, label


class CaseSheet(dialogs.Sheet):
    """Asks what a good answer must have, and which file takes the case."""

    def __init__(self, parent: QWidget, open_chat: OpenChat, notices: Notices, reply: Node) -> None:
        schema = reply.info.settings.schema if reply.info.settings else ""
        kinds = {"contains": "Contain", "exact": "Be Exactly", "pattern": "Match"} | (
            {"schema": "Fit the Schema"} if schema else {}
        )
        self.kind = Chips(
            "A good answer must",
            kinds,
            lambda kind: self.expected.setPlainText(schema if kind == "schema" else reply.content.strip()),
        )
        self.kind.choose("contains")
        self.expected: QPlainTextEdit = QPlainTextEdit(reply.content.strip(), tabChangesFocus=True)
        self.expected.setAccessibleName("What a good answer must have")
        self.problem = label(size=12, tone="error", wrap=True)
        hint = "Adds the chat up to this reply to a file of test cases. Run them with “cutaway eval”."
        super().__init__(
            parent,
            "Save as a test case",
            label(hint, 12, tone="secondary", wrap=True),
            self.kind,
            self.expected,
            self.problem,
            accept="Add to File…",
        )
        path = open_chat.chat.path(reply.id)
        asked = max(place for place, node in enumerate(path) if node.role == "user")
        self._notices = notices
        # An evaluation has no tools, so their rounds are left out.
        earlier = [node for node in path[: asked + 1] if not (node.call or node.info.calls_tools)]
        self._messages = open_chat.prompt(earlier, path[asked + 1]).request.messages

    def accept(self) -> None:
        picker = dialogs.pick(
            self, "Add to a file of cases", lambda files: self.save(files[0]), save_as="cases.jsonl", show=False
        )
        picker.setOption(QFileDialog.Option.DontConfirmOverwrite)
        picker.open()

    def save(self, file: Path) -> None:
        from ...evaluation import cases

        try:
            if not (expected := self.expected.toPlainText().strip()):
                raise AppError("Say what a good answer must have.")
            cases.append(file, self._messages, self.kind.value, expected)
        except (AppError, OSError) as error:
            self.problem.setText(explain(error))
            return
        self._notices.tell(Notice(f"Added the case to {file.name}.", is_error=False, seconds=6))
        super().accept()
