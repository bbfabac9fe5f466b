"""Reading, writing and deleting chats. One store may be used from several threads.

A deletion counts from the moment that it is in the ledger: nothing is read or written as if it had not been made.
"""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ..errors import AppError
from ..storage.salvage import Rows
from ..storage.sqlite import Database, healing, storable
from . import erasing, listing, project_rows, rows
from .grafting import graft
from .ledger import IN_A_CHAT, Deletion, Ledger
from .listing import Summary
from .project import NO_PROJECT, Project
from .recalled import Recalled
from .recovery import recover
from .schema import SCHEMA
from .tree import Chat, Node

_SCRUB_PATIENCE_MS = 500  # while it waits for a reader, nobody can write


def _refill(salvaged: Rows, file: Path) -> str:
    recovered = recover(salvaged)
    with closing(Store(file)) as store:
        for project in recovered.projects:
            store.add_project(project)
        store.merge(recovered.chats)
        store.delete(*(Deletion("chat", chat) for chat in recovered.deleted))
    return recovered.report()


class Store:
    """Owns the chat database, which it repairs when it meets damage."""

    def __init__(self, file: Path | None, tell: Callable[[str], object] = lambda _: None) -> None:
        """None gives a store in memory, for private chats. `tell` hears of each repair, on any thread."""
        self.database = Database(file, SCHEMA)
        self.ledger = Ledger(file and file.with_name(f"{file.stem}.deleting"))
        self._tell = tell

    @property
    def is_private(self) -> bool:
        return self.database.file is None

    def another(self) -> "Store":
        """The same chats on a connection of its own, so that long work keeps nobody else waiting."""
        other = Store(self.database.file, self._tell)
        other.ledger = self.ledger
        return other

    def close(self) -> None:
        self.database.close()

    def repair(self) -> None:
        if report := self.database.repair(_refill):
            self._tell(report)

    @healing
    def verify(self) -> None:
        """Look for the damage that raises no error, such as a chat missing from an index."""
        self.database.check(thorough=self.database.is_small)

    def damage(self) -> list[str]:
        """A sentence for each chat with a damaged record. It repairs nothing, and raises if the file is damaged."""
        self.database.check(thorough=True)
        with self.database.transaction() as connection:
            chats = [str(chat) for (chat,) in connection.execute("SELECT id FROM chats WHERE deleted IS NULL")]
            return [chat.damage for chat in (rows.read(connection, chat) for chat in chats) if chat and chat.damage]

    # Writing

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        self.settle()
        with self.database.transaction() as connection:
            yield connection

    @healing
    def save(self, chat: Chat, nodes: Collection[Node] = ()) -> None:
        """Write a chat's own fields and the given messages, all or nothing."""
        with self._writing() as connection:
            rows.write(connection, chat, nodes)

    @healing
    def save_node(self, chat: str, node: Node, *, follows: bool = False) -> None:
        """If it `follows`, the shown branch goes on to it from its parent."""
        with self._writing() as connection:
            rows.write_node(connection, chat, node)
            if follows:
                query = "UPDATE chats SET leaf = ? WHERE id = ? AND leaf = ?"
                connection.execute(query, (node.id, chat, node.parent))

    @healing
    def merge(self, chats: Collection[Chat]) -> tuple[int, int]:
        """Store whole chats; one that is already here gains the messages it lacks. Counts the new and the grown.

        One that was deleted and is not erased yet gives way, so that only what is in `chats` comes back.
        """
        for chat_id in {chat.id for chat in chats}.intersection(self.deleted()):
            self.purge(chat_id)
        added = extended = 0
        with self._writing() as connection:
            for chat in chats:
                if (known := rows.read(connection, chat.id)) is None:
                    rows.write(connection, chat, chat.nodes.values())
                    added += 1
                elif changed := graft(known, chat, storable):
                    rows.write(connection, known, changed)
                    extended += 1
        return added, extended

    @healing
    def remove_node(self, node: Node) -> None:
        """For one that never had an answer, and so is in no cache. Any other is deleted."""
        with self._writing() as connection:
            rows.delete_messages(connection, [node.id])

    # Reading

    def _read(self, connection: sqlite3.Connection, chat_id: str) -> Chat | None:
        if chat := rows.read(connection, chat_id) if self._has(connection, chat_id) else None:
            for deletion in self.ledger.pending(*IN_A_CHAT, chat=chat_id):
                erasing.carry_out(chat, deletion)
            if chat.project and Deletion("project", chat.project.id) in self.ledger:
                chat.project = NO_PROJECT
        return chat

    @healing
    def filled(self, chat: Chat, recalled: Recalled) -> Recalled | None:
        with self.database.transaction() as connection:
            if recalled.chat and self.ledger.pending("message", "version", chat=recalled.chat):
                source = self._read(connection, recalled.chat)
                if not (source and recalled.message in source.nodes):
                    return None
            return rows.filled(connection, chat, recalled)

    def _has(self, connection: sqlite3.Connection, chat: str) -> bool:
        query = "SELECT 1 FROM chats WHERE id = ? AND deleted IS NULL"
        is_stored = connection.execute(query, (storable(chat),)).fetchone()
        return bool(is_stored) and Deletion("chat", chat) not in self.ledger

    @healing
    def has(self, chat: str) -> bool:
        with self.database.transaction() as connection:
            return self._has(connection, chat)

    @healing
    def load(self, chat_id: str) -> Chat:
        with self.database.transaction() as connection:
            if chat := self._read(connection, chat_id):
                return chat
        raise AppError(f"There is no chat with the id {chat_id!r}. “cutaway chats list” shows the ids.")

    @healing
    def message_ids(self, chat: str) -> set[int]:
        with self.database.transaction() as connection:
            return rows.message_ids(connection, chat)

    def everything(self, project: str = "") -> Iterator[Chat]:
        listed = self.in_project(project) if project else self.summaries()
        return (self.load(summary.id) for summary in listed if self.has(summary.id))

    def _without_deleted(self, connection: sqlite3.Connection, found: list[Summary], query: str) -> list[Summary]:
        """The rows may still hold what the ledger says has gone."""
        affected = {deletion.chat for deletion in self.ledger.pending("chat", *IN_A_CHAT)}
        shown = []
        for summary in found:
            if summary.id not in affected:
                shown.append(summary)
            elif (chat := self._read(connection, summary.id)) and (not query or listing.is_hit(summary, chat)):
                shown.append(replace(summary, title=chat.title))
        return shown

    @healing
    def summaries(self, limit: int = -1, collapsed: Collection[str] = ()) -> list[Summary]:
        with self.database.transaction() as connection:
            return self._without_deleted(connection, listing.in_order(connection, limit, collapsed), "")

    @healing
    def search(self, query: str, limit: int | None = None) -> list[Summary]:
        with self.database.transaction() as connection:
            return self._without_deleted(connection, listing.search(connection, storable(query), limit), query)

    @healing
    def with_good_replies(self) -> list[str]:
        with self.database.transaction() as connection:
            query = """SELECT DISTINCT chat FROM messages JOIN chats ON chats.id = chat
                WHERE deleted IS NULL AND instr(info, '"good": true') ORDER BY chat"""
            return [str(chat) for (chat,) in connection.execute(query)]

    @healing
    def using_collection(self, name: str) -> list[str]:
        """The chats whose settings may name it."""
        with self.database.transaction() as connection:
            query = "SELECT id FROM chats WHERE deleted IS NULL AND instr(settings, ?)"
            return [str(chat) for (chat,) in connection.execute(query, (json.dumps(name),))]

    @healing
    def citing(self, path: str) -> list[str]:
        """The chats whose replies may have been given some of this file."""
        with self.database.transaction() as connection:
            query = """SELECT DISTINCT chat FROM messages JOIN chats ON chats.id = chat
                WHERE deleted IS NULL AND instr(info, ?)"""
            return [str(chat) for (chat,) in connection.execute(query, (json.dumps(path),))]

    @healing
    def revision(self) -> int:
        """Changes when another connection writes."""
        with self.database.transaction() as connection:
            return int(connection.execute("PRAGMA data_version").fetchone()[0])

    @healing
    def close_interrupted(self) -> None:
        """Mark the replies that a crash cut off. Only the window writes replies, so only it may call this."""
        with self.database.transaction() as connection:
            query = "UPDATE messages SET status = 'interrupted' WHERE status = 'writing' RETURNING id, content"
            for number, content in connection.execute(query).fetchall():
                rows.index(connection, number, str(content))

    # Projects

    @healing
    def projects(self) -> list[Project]:
        deleted = {deletion.chat for deletion in self.ledger.pending("project")}
        with self.database.transaction() as connection:
            return [project for project in project_rows.read(connection) if project.id not in deleted]

    @healing
    def in_project(self, name: str) -> list[Summary]:
        with self.database.transaction() as connection:
            return self._without_deleted(connection, listing.in_project(connection, storable(name)), "")

    @healing
    def add_project(self, project: Project) -> bool:
        """False if its name is taken."""
        with self._writing() as connection:
            return project_rows.add(connection, project)

    @healing
    def save_project(self, project: Project) -> None:
        with self._writing() as connection:
            project_rows.write(connection, project)

    def take_over_recall(self, folders: Collection[str]) -> None:
        """An earlier release kept these folders' switch in the settings file."""
        for project in self.projects() if folders else ():
            if project.name in folders and not project.recall:
                self.save_project(replace(project, recall=True))

    @healing
    def move(self, projects: Mapping[str, str]) -> dict[str, str]:
        """Put chats in projects, by their names. Returns where those chats which are here were."""
        before: dict[str, str] = {}
        with self._writing() as connection:
            for chat, name in projects.items():
                before |= connection.execute("SELECT id, folder FROM chats WHERE id = ?", (chat,)).fetchall()
                connection.execute("UPDATE chats SET folder = ? WHERE id = ?", (storable(name), chat))
        return before

    # Deleting. `answering/erase.py` takes these steps, and those outside the database.

    def delete(self, *deletions: Deletion) -> None:
        """They count even if this raises StorageError. A chat is only hidden, until it is purged or restored."""
        self.ledger.add(*deletions)
        self.settle()

    def _withdraw(self, connection: sqlite3.Connection, messages: Collection[int]) -> None:
        for chat in filter(None, (rows.read(connection, chat) for chat in rows.recalling(connection, messages))):
            self.ledger.add(Deletion.of_remains(chat.id))  # first, since only the references tell which these are
            rows.write(connection, chat, erasing.withdraw(chat, messages))

    @healing
    def withdraw(self, messages: Collection[int]) -> None:
        """Take messages out of the other chats that recalled them."""
        with self._writing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._withdraw(connection, messages)

    def _carry_out(self, deletion: Deletion) -> None:
        with self.database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")  # so that nothing is saved between the reading and the writing
            if chat := rows.read(connection, deletion.chat):
                erased = erasing.carry_out(chat, deletion)
                self._withdraw(connection, erased.messages)
                rows.delete_messages(connection, erased.messages)
                rows.write(connection, chat, erased.changed)
        if deletion.kind != "file":  # which has still to leave the chat's attachments
            self.ledger.add(Deletion.of_remains(deletion.chat))
            self.ledger.remove(deletion)

    @healing
    def settle(self) -> None:
        """Bring the rows into line with the ledger."""
        for deletion in self.ledger.pending(*IN_A_CHAT):
            self._carry_out(deletion)
        for deletion in self.ledger.pending("project"):
            with self.database.transaction() as connection:
                project_rows.delete(connection, deletion.chat)
        if hidden := [deletion.chat for deletion in self.ledger.pending("chat")]:
            with self.database.transaction() as connection:
                query = (
                    "UPDATE chats SET deleted = ? WHERE deleted IS NULL AND id IN (SELECT value FROM json_each(?))"
                )
                connection.execute(query, (time.time(), json.dumps(hidden)))

    @healing
    def restore(self, chat: str) -> None:
        """Undo the deletion of a chat that has not been purged."""
        self.ledger.remove(Deletion("chat", chat))
        with self.database.transaction() as connection:
            connection.execute("UPDATE chats SET deleted = NULL WHERE id = ? AND deleted NOT NULL", (chat,))

    @healing
    def deleted(self) -> set[str]:
        """The chats that are hidden."""
        with self.database.transaction() as connection:
            marked = connection.execute("SELECT id FROM chats WHERE deleted IS NOT NULL")
            return {chat for (chat,) in marked} | {deletion.chat for deletion in self.ledger.pending("chat")}

    @healing
    def purge(self, chat: str) -> None:
        """Take a hidden chat's rows out, and its messages out of the chats that recalled them."""
        self.ledger.add(Deletion.of_remains(chat))
        with self.database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._withdraw(connection, rows.message_ids(connection, chat))
            rows.delete_chat(connection, chat)
        self.ledger.remove(Deletion("chat", chat))

    @healing
    def scrub(self) -> None:
        """Take what was deleted out of the search index, the write-ahead log and the backups."""
        with self.database.transaction() as connection:
            connection.execute(f"PRAGMA busy_timeout = {_SCRUB_PATIENCE_MS}")
        try:
            self.database.scrub()
        finally:
            with self.database.transaction() as connection:
                connection.execute(f"PRAGMA busy_timeout = {SCHEMA.busy_seconds * 1000:.0f}")
