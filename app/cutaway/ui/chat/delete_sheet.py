"""Asking before a message or a version is erased, and saying all that goes with it."""

from pathlib import PurePath

from PySide6.QtWidgets import QWidget

from ...chats import erasing, titles
from ...chats.tree import Chat, Node
from ...text.wording import count
from ..state.deletions import lasting_lesson
from ..state.messages import Messages, deletion_of
from ..widgets import dialogs
from ..widgets.parts import Button, label

_MOST_NAMED = 4


def _companions(chat: Chat, messages: set[int], files: list[str]) -> list[str]:
    found = [f"{count(len(messages) - 1, 'message')} that followed it"] * (len(messages) > 1)
    found += [f"“{PurePath(path).name}”" for path in files[:_MOST_NAMED]]
    if more := len(files[_MOST_NAMED:]):
        found.append(count(more, "more attachment"))
    if any(titles.is_made_from(chat, chat.nodes[number]) for number in messages):
        found.append("The chat’s title, which was made from it")
    made = [source for node in chat.nodes.values() if node.parent in messages for source in node.info.sources]
    if any(source.result for source in made):
        found.append("The query that was written for it")
    if any(source.notes for source in made):
        found.append("The notes that Read It All made for it")
    if checked := erasing.checked_after(chat, messages):
        found.append(f"{count(len(checked), 'check')} of later answers")
    return found


class DeleteSheet(dialogs.Sheet):
    """The files that came with it go too, unless the person keeps them."""

    def __init__(self, parent: QWidget, messages: Messages, chat: Chat, node: Node, *, whole_version: bool) -> None:
        going = erasing.messages_of(chat, deletion_of(chat, node, whole_version=whole_version))
        files = messages.files_of(chat, going)
        text = f"It is erased from Cutaway, and cannot be brought back.{lasting_lesson([chat.id])}"
        if companions := _companions(chat, going, files):
            text += "\n\nErased with it:\n" + "\n".join(f"•  {companion}" for companion in companions)
        if files:
            text += "\n\nYour own files stay where they are."
        self.text = label(text, wrap=True)
        self.keep = (
            Button(f"Delete, but Keep the Attachment{'s' * (len(files) > 1)}", self._keep_files) if files else None
        )
        self._keeps_files = False
        title = "Delete this version?" if whole_version else "Delete this message?"
        super().__init__(parent, title, self.text, accept="Delete", extra=self.keep or 0, destroys=True)
        self.accepted.connect(
            lambda: messages.delete(node, whole_version=whole_version, keeps_files=self._keeps_files)
        )

    def _keep_files(self) -> None:
        self._keeps_files = True
        self.accept()
