"""Chats and deletions that the disk has not taken: a notice while that lasts, and a question on quitting."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from ...chats.transfer import exporting
from ...chats.tree import Chat
from ...errors import explain
from ...storage import paths
from ...text.wording import count
from ..state.chat_list import ChatList
from ..state.deletions import Deletions
from ..state.notices import Notice
from ..widgets import dialogs
from ..widgets.parts import Button, label

_MOST_NAMED = 3


def storage_notice(chats: ChatList, deletions: Deletions) -> Notice | None:
    if not (text := chats.problem or deletions.problem):
        return None
    if chats.unsaved:
        text += f" Cutaway is holding {count(len(chats.unsaved), 'unsaved chat')}, and keeps trying."
    if deletions.problem:
        text += " What you deleted is not erased from the disk yet. Cutaway finishes that as soon as it can."

    def try_again() -> None:
        chats.try_again()
        deletions.erase()

    return Notice(text, ("Try Again", try_again))


def confirm_losing_deletions(parent: QWidget, quit_now: Callable[[], object]) -> None:
    text = "The disk is too full to record the deletion. If you quit now, what you deleted comes back."
    dialogs.confirm(parent, "A deletion could not be saved", text, "Quit Anyway", quit_now)


class QuitSheet(dialogs.Sheet):
    """Asks before unsaved chats are lost, and offers to export them."""

    def __init__(
        self, parent: QWidget, chats: Sequence[Chat], problem: str, quit_now: Callable[[], object]
    ) -> None:
        names = [f"“{chat.title or 'New chat'}”" for chat in chats[:_MOST_NAMED]]
        if len(chats) > _MOST_NAMED:
            names.append(f"{len(chats) - _MOST_NAMED:,} more")
        text = (
            f"{problem}\n\nIf you quit now, the latest changes to {', '.join(names)} are lost. "
            "Export them to another disk, and bring them back later with File, Import Chats."
        )
        self.problem = label(size=12, tone="error", wrap=True)
        self.quit_anyway = Button("Quit Anyway", self._quit)
        title = f"{count(len(chats), 'chat')} could not be saved"
        super().__init__(
            parent, title, label(text, wrap=True), self.problem, accept="Export and Quit…", extra=self.quit_anyway
        )
        self._chats = chats
        self._quit_now = quit_now

    def accept(self) -> None:
        dialogs.pick(self, "Export", lambda files: self.export(files[0]), save_as="Unsaved chats.json")

    def export(self, file: Path) -> None:
        try:
            paths.write_atomically(file, exporting.export(self._chats, "json"))
        except OSError as error:
            self.problem.setText(f"{explain(error)} Choose another place.")
        else:
            self._quit()

    def _quit(self) -> None:
        super().accept()
        self._quit_now()
