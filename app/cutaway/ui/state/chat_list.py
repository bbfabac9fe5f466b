"""All the chats, as the window sees them: saved ones, private ones, and deletions that can be undone."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from weakref import WeakValueDictionary

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Engine, EngineError, Job

from ...chats.recovery import open_store
from ...chats.store import Store, Summary
from ...chats.tree import Chat, Node
from ...documents.collections import Documents
from ...errors import AppError, StorageError, explain
from ...storage import paths
from ..widgets.banner import Notice
from .worker import Follower

UNDO_SECONDS = 15


class ChatList(QObject):
    changed = Signal()
    gone = Signal(str)
    notice = Signal(object)

    def __init__(self, engine: Engine, documents: Documents) -> None:
        super().__init__()
        self._engine = engine
        self._documents = documents
        self.private = Store(None)
        self.opening_notice: Notice | None = None
        try:
            self.saved, recovery = open_store(paths.database_file())
            self.saved.close_interrupted()
            self.opening_notice = Notice(recovery) if recovery else None
        except StorageError as error:
            self.saved = Store(None)
            self.opening_notice = Notice(f"{error} Until then, chats last only while this window is open.")
        self._open: WeakValueDictionary[str, Chat] = WeakValueDictionary()  # stored chats that are in use
        self._used: set[str] = set()  # those for which the engine may hold a cache
        self._unsaved: dict[str, Chat] = {}  # held in memory until a save succeeds
        self._undoable: list[Chat] = []
        self._revision = self.saved.revision()
        self._purge_timer = QTimer(self, singleShot=True, interval=UNDO_SECONDS * 1000)
        self._purge_timer.timeout.connect(self._purge_in_background)
        self._purge_timer.start()  # for what a crash left half deleted
        self._watch = QTimer(self, interval=1500)
        self._watch.timeout.connect(self._look_for_outside_changes)
        self._watch.start()

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (AppError, EngineError) as error:
            self.notice.emit(Notice(str(error)))

    def report(self, error: Exception | None) -> None:
        if error:
            self.notice.emit(Notice(explain(error)))

    def store_of(self, chat: Chat) -> Store:
        return self.private if chat.private else self.saved

    def get(self, chat_id: str) -> Chat | None:
        """One object a chat, so that a reply which is being written shows wherever the chat is opened."""
        chat = self._open.get(chat_id)
        if chat is None:
            with self.guard():
                is_private = self.private.has(chat_id)
                chat = self._open[chat_id] = (self.private if is_private else self.saved).load(chat_id)
                chat.private = is_private
                self._used.add(chat_id)
        return chat

    def summaries(self, query: str, limit: int) -> tuple[list[Summary], list[Summary]]:
        """The private chats and the saved ones."""
        with self.guard():
            private, saved = (
                store.search(query, limit) if query.strip() else store.summaries(limit)
                for store in (self.private, self.saved)
            )
            listed = {summary.id for summary in saved}
            stranded = [chat for chat in self._unsaved.values() if chat.id not in listed]
            return private, [Summary(chat.id, chat.title, False, "", chat.updated) for chat in stranded] + saved
        return [], []

    def save(self, chat: Chat, nodes: Iterable[Node] = ()) -> None:
        retry = chat.id in self._unsaved
        store = self.store_of(chat)
        try:
            if chat.id in self._open and not retry and not store.has(chat.id):
                return  # it was deleted
            store.save(chat, chat.nodes.values() if retry else nodes)
            self._unsaved.pop(chat.id, None)
        except StorageError as error:
            self.failed_to_save(chat, error)
        self._open[chat.id] = chat
        self._used.add(chat.id)
        self.changed.emit()

    def failed_to_save(self, chat: Chat, error: StorageError) -> None:
        self._unsaved[chat.id] = chat
        self.notice.emit(Notice(str(error), ("Try Again", self._save_again)))

    def _save_again(self) -> None:
        for chat in list(self._unsaved.values()):
            self.save(chat)

    def is_stored(self, chat: Chat) -> bool:
        return chat.id in self._open

    def change(self, chat_id: str, **fields: object) -> None:
        if chat := self.get(chat_id):
            for name, value in fields.items():
                setattr(chat, name, value)
            self.save(chat)

    def delete(self, chat_id: str, *, quietly: bool = False) -> None:
        if (chat := self.get(chat_id)) is None:
            return
        with self.guard():
            self.store_of(chat).set_deleted(chat.id, True)
            self._unsaved.pop(chat.id, None)
            self._purge_timer.start()
            if not quietly:
                self._undoable.append(chat)
                self.gone.emit(chat.id)
                text = f"Deleted “{chat.title or 'New chat'}”."
                self.notice.emit(Notice(text, ("Undo", self.undo_delete), is_error=False, seconds=UNDO_SECONDS))
            self.changed.emit()

    def undo_delete(self) -> None:
        if self._undoable:
            chat = self._undoable.pop()
            with self.guard():
                self.store_of(chat).set_deleted(chat.id, False)
            self.save(chat)
            self.notice.emit(None)
            self.changed.emit()

    def _purge(self, chats: list[str], caches: list[Job[None]]) -> Iterator[None]:
        for job in caches:  # first, since until the rows go they record what is still to be erased
            job.result()
        if chats:
            # On a connection of its own, so that the window can go on reading.
            with closing(Store(self.saved.file)) as store:
                store.purge(chats)
        yield

    def _start_purge(self) -> Iterator[None]:
        self._undoable.clear()
        with self.guard():
            private = self.private.deleted()
            chats = self.saved.deleted()
            self.private.purge(private)
            for chat in private + chats:
                self._documents.forget_chat(chat)
            return self._purge(chats, [self._engine.forget(chat) for chat in private + chats])
        return iter(())

    def _purge_in_background(self) -> None:
        Follower(self, self._start_purge(), on_end=self.report)

    def _look_for_outside_changes(self) -> None:
        """The commands import and delete while the window is open."""
        try:
            if (revision := self.saved.revision()) == self._revision:
                return
            self._revision = revision
            for chat in self._used - self._unsaved.keys() - {chat.id for chat in self._undoable}:
                if not (self.saved.has(chat) or self.private.has(chat)):
                    self._used.remove(chat)
                    self.gone.emit(chat)
                    self._engine.forget(chat)
                    self._documents.forget_chat(chat)
        except StorageError:
            return  # the next save reports it
        self.changed.emit()

    def finish_deletions(self) -> None:
        """Before the engine closes, since their caches go too."""
        self._look_for_outside_changes()
        self._watch.stop()
        self._purge_timer.stop()
        with self.guard():
            list(self._start_purge())

    def close(self) -> None:
        self._save_again()
        self.saved.close()
        self.private.close()
