"""All the chats, as the window sees them: saved ones, private ones, and those that the disk has not taken yet."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from PySide6.QtCore import QObject, QSignalBlocker, QTimer, Signal

from ...chats import erasing
from ...chats.ledger import Deletion
from ...chats.listing import Summary
from ...chats.project import Project
from ...chats.store import Store
from ...chats.tree import Chat, Node
from ...errors import StorageError
from ...storage import paths
from .notices import Notices
from .worker import Follower

RETRY_SECONDS = 2.0


class ChatList(QObject):
    """Owns the stores, and one object for each chat in use. A chat that cannot be saved is kept until it can."""

    changed = Signal()
    changed_outside = Signal()
    grown_outside = Signal()  # an import has added to a chat that is in use
    deleted_outside = Signal(str)  # a command has erased this chat

    def __init__(self, parent: QObject, notices: Notices) -> None:
        super().__init__(parent)
        self._notices = notices
        self.saved = Store(paths.database_file(), notices.announce)
        self.private = Store(None)
        self.unsaved: dict[str, Chat] = {}
        self.problem = ""  # why the database cannot be used just now
        self._in_use: WeakValueDictionary[str, Chat] = WeakValueDictionary()
        self._hidden: WeakValueDictionary[str, Chat] = WeakValueDictionary()  # those that Undo still holds
        self.brought_back: set[str] = set()  # by Undo, though the database may still have them as deleted
        self._on_disk: set[str] = set()  # as far as this window knows
        self._is_open = False
        self._file_identity: int | None = None
        self._revision: int | None = None
        self._retry = QTimer(self, singleShot=True)
        self._retry.timeout.connect(self.try_again)
        self._watch = QTimer(self, interval=1500)
        self._watch.timeout.connect(self.look_for_outside_changes)
        self._watch.start()
        self.try_again()

    # Reading

    def store_of(self, chat: Chat) -> Store:
        return self.private if chat.private else self.saved

    def is_listed(self, chat: Chat) -> bool:
        return chat.id in self._in_use

    def in_use(self) -> list[Chat]:
        return list(self._in_use.values())

    def get(self, chat_id: str) -> Chat | None:
        """One object a chat, so that a reply which is being written shows wherever the chat is opened."""
        chat = self._in_use.get(chat_id)
        if chat is None:
            with self._notices.guard():
                is_private = self.private.has(chat_id)
                chat = (self.private if is_private else self.saved).load(chat_id)
                chat.private = is_private
                self._follow_repair()
                self._remember(chat)
        return chat

    def title_of(self, chat_id: str) -> str | None:
        """None for a chat that has been deleted, or never saved."""
        with suppress(StorageError):
            is_there = chat_id in self._in_use or self.private.has(chat_id) or self.saved.has(chat_id)
            if is_there and (chat := self.get(chat_id)):
                return chat.title
        return None

    def summaries(
        self, query: str, limit: int, collapsed: Collection[str] = ()
    ) -> tuple[list[Summary], list[Summary]]:
        """The private chats, and the others with the unsaved first."""

        def listed(store: Store) -> list[Summary]:
            return store.search(query, limit) if query.strip() else store.summaries(limit, collapsed)

        try:
            saved = listed(self.saved)
        except StorageError as error:
            self._fail(error)
            saved = []
        hits = {summary.id: summary for summary in saved}
        unsaved = [
            replace(hits.get(chat.id) or Summary(chat.id, updated=chat.updated), title=chat.title, unsaved=True)
            for chat in self.unsaved.values()
            if chat.id in hits or not query.strip()
        ]
        others = [summary for summary in saved if summary.id not in self.unsaved]
        return listed(self.private), unsaved + others

    # Saving

    def _remember(self, chat: Chat) -> None:
        self._in_use[chat.id] = chat
        if not chat.private:
            self._on_disk.add(chat.id)

    def _verify_in_background(self) -> Iterator[None]:
        with closing(self.saved.another()) as store:
            store.verify()
        yield

    def _open_database(self) -> None:
        """Once, as soon as the disk allows."""
        if self._is_open:
            return
        if self.saved.database.is_small:
            self.saved.verify()
        self.saved.close_interrupted()
        self._is_open = True
        if not self.saved.database.is_small:
            Follower(self, self._verify_in_background(), on_end=self._notices.report)

    def _write(self, chat: Chat, nodes: Collection[Node]) -> None:
        if not chat.private:
            self._open_database()
            if self._is_deleted_outside(chat.id):
                return
        store = self.store_of(chat)
        if chat.id in self.brought_back:
            store.restore(chat.id)
            self.brought_back.remove(chat.id)
        is_behind = chat.id in self.unsaved
        # Work that ends late may still hold a message that has been deleted.
        store.save(
            chat, list(chat.nodes.values()) if is_behind else [node for node in nodes if node.id in chat.nodes]
        )
        self.unsaved.pop(chat.id, None)
        self._remember(chat)

    def save(self, chat: Chat, nodes: Collection[Node] = ()) -> None:
        if chat.deleted:
            return
        self._in_use[chat.id] = chat
        try:
            self._write(chat, nodes)
        except StorageError as error:
            self.keep_unsaved(chat, error)
        self.changed.emit()

    def change(self, chat_id: str, **fields: object) -> None:
        if chat := self.get(chat_id):
            for name, value in fields.items():
                setattr(chat, name, value)
            self.save(chat)

    def move(self, projects: Mapping[str, Project]) -> dict[str, str]:
        """Put each chat in its project, and return the names of those that they were in."""
        before: dict[str, str] = {}
        with self._notices.guard():
            for store in (self.saved, self.private):
                before |= store.move({chat: project.name for chat, project in projects.items()})
            for chat in self.in_use():
                chat.project = projects.get(chat.id, chat.project)
        self.changed.emit()
        return before

    def in_project(self, project: Project) -> list[Summary]:
        with suppress(StorageError):  # reading the list tells of it
            return self.saved.in_project(project.name)
        return []

    def follow_project(self, known: Project, now: Project) -> None:
        """The chats in memory must not save a project as it was."""
        for chat in (*self.in_use(), *self._hidden.values()):
            if chat.project.name == known.name:
                chat.project = now

    def _fail(self, error: StorageError) -> None:
        self.problem = str(error)
        if not self._retry.isActive():
            self._retry.start(round(RETRY_SECONDS * 1000))

    def keep_unsaved(self, chat: Chat, error: StorageError) -> None:
        if not chat.deleted:
            self.unsaved[chat.id] = chat
            self._fail(error)
            self.changed.emit()

    def try_again(self) -> None:
        started = time.monotonic()
        self.problem = ""
        try:
            self._open_database()
            for chat in list(self.unsaved.values()):
                self._write(chat, ())
        except StorageError as error:
            self.problem = str(error)
            # A locked database makes each try wait, and the window with it.
            self._retry.start(round(1000 * max(RETRY_SECONDS, 10 * (time.monotonic() - started))))
        self.changed.emit()

    # Deleting, and what other processes do

    def delete(self, chat: Chat, *deletions: Deletion) -> None:
        """A chat leaves the list, and its messages and files leave it. That holds whatever the disk allows."""
        store = self.store_of(chat)
        store.ledger.add(*deletions)
        for deletion in deletions:
            if deletion.kind == "chat":
                self._drop(chat.id)
            else:
                self.withdraw(erasing.carry_out(chat, deletion).messages)

    def settle(self) -> None:
        """After one or more deletions."""
        for store in (self.private, self.saved):
            with suppress(StorageError):  # whoever finishes them tells of it
                store.settle()
        self.changed.emit()

    def bring_back(self, chats: Collection[Chat]) -> None:
        with QSignalBlocker(self):  # the list is read again once, and not for each
            for chat in chats:
                chat.deleted = False
                self.brought_back.add(chat.id)
                self.store_of(chat).ledger.remove(Deletion("chat", chat.id))
                self.save(chat, list(chat.nodes.values()))
        self.changed.emit()

    def withdraw(self, messages: Collection[int]) -> None:
        """Out of the other chats in memory that recalled them, which could otherwise put them in a cache again."""
        for chat in (*self.in_use(), *self._hidden.values()):
            if chat.nodes.keys().isdisjoint(messages) and erasing.withdraw(chat, messages):
                self.store_of(chat).ledger.add(Deletion.of_remains(chat.id))

    def _drop(self, chat_id: str) -> None:
        self._on_disk.discard(chat_id)
        self.brought_back.discard(chat_id)
        self.unsaved.pop(chat_id, None)
        if chat := self._in_use.pop(chat_id, None):
            chat.deleted = True
            self._hidden[chat_id] = chat

    def _follow_repair(self) -> None:
        """A repaired file may lack what is still in memory: that is saved again, not taken for deleted."""
        identity = self.saved.database.identity
        if self._file_identity not in (None, identity):
            self._on_disk.clear()
            for chat in list(self._in_use.values()):
                if not (chat.private or chat.deleted):
                    self.unsaved[chat.id] = chat
            self._retry.start(0)
        self._file_identity = identity

    def _is_deleted_outside(self, chat_id: str) -> bool:
        is_there = self.saved.has(chat_id)
        self._follow_repair()
        if is_there or chat_id not in self._on_disk:
            return False
        self._drop(chat_id)
        self.deleted_outside.emit(chat_id)
        return True

    def _take_imported(self, chat: Chat) -> None:
        if chat.id in self.unsaved or self.saved.message_ids(chat.id) <= chat.nodes.keys():
            return
        stored = self.saved.load(chat.id)
        if stored.nodes.keys() <= chat.nodes.keys():
            return
        for node in stored.nodes.values():
            chat.nodes.get(node.id, node).parent = node.parent
        chat.nodes = {number: chat.nodes.get(number, node) for number, node in stored.nodes.items()} | chat.nodes
        chat.leaf = stored.leaf
        chat.updated = stored.updated
        self.grown_outside.emit()

    def look_for_outside_changes(self) -> None:
        """The commands import and delete while the window is open."""
        try:
            revision = self.saved.revision()
            self._follow_repair()
            if revision == self._revision:
                return
            self._revision = revision
            for chat_id in list(self._on_disk):
                if not self._is_deleted_outside(chat_id) and (chat := self._in_use.get(chat_id)):
                    self._take_imported(chat)
        except StorageError:
            return  # the next save reports it
        self.changed_outside.emit()
        self.changed.emit()

    def close(self) -> None:
        self.try_again()
        self._retry.stop()
        self.saved.close()
        self.private.close()
