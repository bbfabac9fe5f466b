"""Deleting chats: hidden at once, and erased when Undo has had its time."""

from collections.abc import Iterator
from contextlib import closing, suppress

from PySide6.QtCore import QObject, QSignalBlocker, QTimer, Signal

from ...answering.erase import erase_chats
from ...answering.services import Services
from ...chats.tree import Chat
from ...errors import StorageError
from ...teaching import adapters
from ...text.wording import count
from .chat_list import ChatList
from .notices import Notice, Notices
from .worker import Follower

UNDO_SECONDS = 15


class Deletions(QObject):
    """Owns the chats that can still be brought back."""

    deleted = Signal(str)

    def __init__(self, parent: QObject, services: Services, chats: ChatList, notices: Notices) -> None:
        super().__init__(parent)
        self._services = services
        self._chats = chats
        self._notices = notices
        self._undoable: list[list[Chat]] = []
        self._waiting: set[str] = set()  # a chat that has no row may still have a cache and attachments
        self.timer = QTimer(self, singleShot=True, interval=UNDO_SECONDS * 1000)
        self.timer.timeout.connect(self._erase_in_background)
        self.timer.start()  # for what a crash left half deleted
        chats.deleted_outside.connect(self._erase_what_is_left)

    def _hide(self, chat_id: str) -> Chat | None:
        if chat := self._chats.get(chat_id):
            with self._notices.guard():
                self._chats.hide(chat)
                self._waiting.add(chat.id)
                self.timer.start()
                return chat
        return None

    def delete(self, *chat_ids: str, quietly: bool = False) -> None:
        """One Undo brings them all back."""
        with QSignalBlocker(self._chats):
            hidden = list(filter(None, map(self._hide, chat_ids)))
        self._chats.changed.emit()
        if hidden and not quietly:
            self._undoable.append(hidden)
            for chat in hidden:
                self.deleted.emit(chat.id)
            what = count(len(hidden), "chat") if hidden[1:] else f"“{hidden[0].title or 'New chat'}”"
            undo = ("Undo", self.undo)
            taught = adapters.taught_by([chat.id for chat in hidden])
            lasting = (
                f" What it taught stays in the adapter “{taught[0]}”, until that is deleted." if taught else ""
            )
            self._notices.tell(
                Notice(f"Deleted {what}.{lasting}", undo, is_error=False, seconds=UNDO_SECONDS, is_lasting=True)
            )

    def undo(self) -> None:
        if self._undoable:
            self._notices.clear()
            with QSignalBlocker(self._chats):
                for chat in self._undoable.pop():
                    self._waiting.discard(chat.id)
                    self._chats.bring_back(chat)
            self._chats.changed.emit()

    def _erase(self, saved: set[str], others: set[str]) -> Iterator[None]:
        services = self._services
        erase_chats(others, self._chats.private, services.documents, services.engine)
        if saved:
            with closing(self._chats.saved.another()) as store:  # so that the window can go on reading
                erase_chats(saved, store, services.documents, services.engine)
        yield

    def _erase_in_background(self) -> None:
        store = self._chats.saved
        saved: set[str] = set()
        others = self._waiting
        with suppress(StorageError):  # the list tells of it, and the rows are found the next time
            saved = set(store.deleted()) - self._chats.unsaved.keys()
            others = {chat for chat in others - saved if not store.has(chat)}  # an import may bring one back
        messages = {message for chats in self._undoable for chat in chats for message in chat.nodes}
        self._chats.withdraw_from_others(messages, self._services.engine)
        self._undoable.clear()
        self._waiting = set()
        Follower(self, self._erase(saved, others), on_end=self._notices.report)

    def _erase_what_is_left(self, chat_id: str) -> None:
        """A command cannot reach this process's caches."""
        self._waiting.add(chat_id)
        if not self._undoable:
            self.timer.stop()
            self._erase_in_background()

    def finish(self) -> None:
        """Before the engine closes, since their caches go too."""
        self._chats.look_for_outside_changes()
        self.timer.stop()
        self._erase_in_background()
        for follower in self.findChildren(Follower):
            follower.wait()
