"""Deleting chats, messages and versions. Each is out of sight at once, and erased in the background until that is done."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import EngineError

from ...answering.erase import hide_deleted_files
from ...answering.services import Services
from ...chats.ledger import Deletion
from ...chats.tree import Chat
from ...errors import StorageError, explain
from ...teaching import adapters
from ...text.wording import count
from . import chat_list
from .chat_list import ChatList
from .notices import Notice, Notices
from .worker import Follower

UNDO_SECONDS = 15


def lasting_lesson(chats: Collection[str]) -> str:
    """What deleting cannot reach, as a sentence to add."""
    taught = adapters.taught_by(chats)
    return f" What it taught stays in the adapter “{taught[0]}”, until that is deleted." if taught else ""


class Deletions(QObject):
    """Owns the chats that can still be brought back, and the erasing of all else that the ledgers hold."""

    deleted = Signal(str)  # a chat
    erased = Signal()  # messages have left a chat, or what a chat recalled
    changed = Signal()  # a round of erasing has ended

    def __init__(self, parent: QObject, services: Services, chats: ChatList, notices: Notices) -> None:
        super().__init__(parent)
        self._services = services
        self._chats = chats
        self._notices = notices
        self._undoable: list[list[Chat]] = []
        self._is_wanted_again = False
        self.is_erasing = False
        self.problem = ""  # why something that was deleted is not erased yet
        self.timer = QTimer(self, singleShot=True, interval=UNDO_SECONDS * 1000)
        self.timer.timeout.connect(self.make_final)
        self._retry = QTimer(self, singleShot=True)
        self._retry.timeout.connect(self.erase)
        self._retry.start(0)  # for what a kill or a full disk cut short
        self._hide_files()
        chats.deleted_outside.connect(self._erase_what_is_left)

    # Deleting

    def delete(self, *chat_ids: str, quietly: bool = False, remark: str = "") -> None:
        """One Undo brings them all back."""
        hidden = list(filter(None, map(self._chats.get, chat_ids)))
        for chat in hidden:
            self._chats.delete(chat, Deletion("chat", chat.id))
        self._chats.settle()
        if quietly:
            self.erase()
        elif hidden:
            self._undoable.append(hidden)
            self.timer.start()
            for chat in hidden:
                self.deleted.emit(chat.id)
            what = count(len(hidden), "chat") if hidden[1:] else f"“{hidden[0].title or 'New chat'}”"
            text = f"Deleted {what}.{remark}{lasting_lesson([chat.id for chat in hidden])}"
            self._notices.tell(
                Notice(text, ("Undo", self.undo), is_error=False, seconds=UNDO_SECONDS, is_lasting=True)
            )

    def undo(self) -> None:
        if self._undoable:
            self._notices.clear()
            self._chats.bring_back([chat for chat in self._undoable.pop() if not self._is_imported_again(chat)])

    def _is_imported_again(self, chat: Chat) -> bool:
        with suppress(StorageError):
            return self._chats.store_of(chat).has(chat.id)
        return False

    def make_final(self) -> None:
        """Undo has had its time."""
        self.timer.stop()
        messages = {message for chats in self._undoable for chat in chats for message in chat.nodes}
        self._undoable.clear()
        if messages:
            self._chats.withdraw(messages)
            self.erased.emit()
        self.erase()

    def delete_from(self, chat: Chat, *deletions: Deletion) -> None:
        """Messages, versions and files. There is no Undo."""
        self._chats.delete(chat, *deletions)
        self._follow_ledgers()

    def delete_stored(self, *deletions: Deletion) -> None:
        """What is in no chat: a project, or one of its files. There is no Undo."""
        self._chats.saved.ledger.add(*deletions)
        self._follow_ledgers()

    def _follow_ledgers(self) -> None:
        self._hide_files()
        self._chats.settle()
        self.erased.emit()
        self.erase()

    def withdraw(self, messages: Collection[int]) -> None:
        """Take messages out of the other chats that recalled them, and out of those chats' caches."""
        self._chats.withdraw(messages)
        with self._notices.guard():
            self._chats.saved.withdraw(messages)
        if self._chats.saved.ledger.pending("remains"):
            self.erased.emit()
            self.erase()

    def _hide_files(self) -> None:
        for store in (self._chats.private, self._chats.saved):
            for chat in {deletion.chat for deletion in store.ledger.pending("file")}:
                with suppress(StorageError):  # then they cannot be read either
                    hide_deleted_files(self._services.documents, store, chat)

    def _erase_what_is_left(self, chat_id: str) -> None:
        """A command cannot reach this process's caches."""
        self._chats.saved.ledger.add(Deletion("chat", chat_id))
        self.erase()

    # Erasing

    def round_of_erasing(self) -> Callable[[], None]:
        """Work for another thread, which erases all that is final now."""
        chats = self._chats
        spared = {chat.id for group in self._undoable for chat in group} | chats.brought_back
        private = chats.private.deleted() - spared
        saved = {deletion.chat for deletion in chats.saved.ledger.pending("chat")}
        with suppress(StorageError):  # the list of chats tells of it
            saved = chats.saved.deleted()
        saved -= spared

        def work() -> None:
            self._services.eraser.finish(chats.private, private)
            if saved or any(deletion.kind != "chat" for deletion in chats.saved.ledger.pending()):
                with closing(chats.saved.another()) as store:  # so that the window can go on reading
                    self._services.eraser.finish(store, saved)

        return work

    def erase(self) -> None:
        self._retry.stop()
        self._is_wanted_again = self.is_erasing
        if self.is_erasing:
            return
        self.is_erasing = True
        started = time.monotonic()
        work = self.round_of_erasing()

        def steps() -> Iterator[None]:
            yield work()

        def ended(error: Exception | None) -> None:
            self.is_erasing = False
            self.problem = explain(error) if error else ""
            self.changed.emit()
            if self._is_wanted_again:
                self.erase()
            elif error:  # a database that is held makes each try wait, and other writers with it
                self._retry.start(round(1000 * max(chat_list.RETRY_SECONDS, 5 * (time.monotonic() - started))))

        Follower(self, steps(), on_end=ended)

    def finish(self) -> None:
        """Before the engine closes, since their caches go too. What fails now is finished at the next launch."""
        self._chats.look_for_outside_changes()
        self.make_final()
        for follower in self.findChildren(Follower):
            follower.wait()
        with suppress(StorageError, EngineError, OSError):
            self.round_of_erasing()()
