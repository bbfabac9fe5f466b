"""Reading and writing chats. One store may be used from several threads."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import AppError
from ..settings import ChatSettings
from ..text import terms
from . import database
from .tree import Chat, Node

_SUMMARY = "chats.id, title, chats.pinned, folder, updated"


@dataclass(frozen=True, slots=True)
class Summary:
    id: str
    title: str
    pinned: bool
    folder: str
    updated: float
    message: int | None = None  # a search hit's


def _storable(text: str) -> str:
    """SQLite refuses lone surrogates, which JSON and clipboards can hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def node_from(row: sqlite3.Row) -> Node:
    columns = {name: row[name] for name in ("id", "parent", "role", "status", "created", "reasoning", "content")}
    return Node(**columns, pinned=bool(row["pinned"]), info=json.loads(row["info"]), packed_trace=row["trace"])


def chat_from(row: sqlite3.Row) -> Chat:
    columns = {name: row[name] for name in ("id", "title", "folder", "created", "updated", "leaf", "draft")}
    settings = ChatSettings.from_json(json.loads(row["settings"]))
    return Chat(**columns, named=bool(row["named"]), pinned=bool(row["pinned"]), settings=settings)


class Store:
    def __init__(self, file: Path | None) -> None:
        """None gives a store in memory, for private chats."""
        self.file = file
        self._connection = database.connect(file)
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, database.explained(), self._connection:
                yield self._connection
        except database.DamagedError:
            if self.file:
                with suppress(OSError):
                    damage_flag(self.file).touch()
            raise

    def _index(self, row: int, text: str) -> None:
        self._connection.execute("REPLACE INTO search (rowid, terms) VALUES (?, ?)", (row, terms.index_entry(text)))

    def _write(self, chat: Chat, nodes: Iterable[Node]) -> None:
        values = {
            "id": chat.id,
            "title": _storable(chat.title),
            "named": chat.named,
            "pinned": chat.pinned,
            "folder": _storable(chat.folder),
            "created": chat.created,
            "updated": chat.updated,
            "leaf": chat.leaf,
            "settings": json.dumps(chat.settings.to_json()),
            "draft": _storable(chat.unsent),
        }
        before = self._connection.execute("SELECT title FROM chats WHERE id = ?", (chat.id,)).fetchone()
        [(number,)] = self._connection.execute(
            f"INSERT INTO chats ({', '.join(values)}) VALUES ({', '.join('?' * len(values))}) ON CONFLICT (id) "
            f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in values)} RETURNING number",
            list(values.values()),
        )
        if before is None or before["title"] != chat.title:
            self._index(-number, chat.title)
        for node in nodes:
            self._write_node(chat.id, node)

    def _write_node(self, chat: str, node: Node) -> None:
        texts = (json.dumps(node.info), _storable(node.reasoning), _storable(node.content))
        # A chat that was deleted meanwhile, perhaps by another process, must stay deleted.
        written = self._connection.execute(
            "REPLACE INTO messages (id, chat, parent, role, status, pinned, created, info, reasoning, content, trace) "
            "SELECT ?, id, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM chats WHERE id = ?",
            (
                node.id,
                node.parent,
                node.role,
                node.status,
                node.pinned,
                node.created,
                *texts,
                node.packed_trace,
                chat,
            ),
        )
        if written.rowcount and node.status != "writing":
            self._index(node.id, texts[2])

    def save(self, chat: Chat, nodes: Iterable[Node] = ()) -> None:
        """Write a chat's own fields and the given messages, all or nothing."""
        with self._transaction():
            self._write(chat, nodes)

    def save_node(self, chat: str, node: Node, *, follows: bool = False) -> None:
        """If it `follows`, the shown branch goes on to it from its parent."""
        with self._transaction() as connection:
            self._write_node(chat, node)
            if follows:
                connection.execute(
                    "UPDATE chats SET leaf = ? WHERE id = ? AND leaf = ?", (node.id, chat, node.parent)
                )

    def merge(self, chats: Iterable[Chat]) -> tuple[int, int]:
        """Store whole chats; one that is already here gains the messages it lacks. Counts the new and the grown."""
        added = extended = 0
        with self._transaction() as connection:
            for chat in chats:
                if not connection.execute("UPDATE chats SET deleted = NULL WHERE id = ?", (chat.id,)).rowcount:
                    self._write(chat, chat.nodes.values())
                    added += 1
                elif missing := (known := self._read(chat.id)).graft(chat, _storable):
                    self._write(known, missing)
                    extended += 1
        return added, extended

    def remove_node(self, node: Node) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM messages WHERE id = ?", (node.id,))
            connection.execute("DELETE FROM search WHERE rowid = ?", (node.id,))

    def has(self, chat: str) -> bool:
        with self._transaction() as connection:
            return bool(
                connection.execute("SELECT 1 FROM chats WHERE id = ? AND deleted IS NULL", (chat,)).fetchone()
            )

    def _read(self, chat_id: str) -> Chat:
        query = "SELECT * FROM chats WHERE id = ? AND deleted IS NULL"
        if (row := self._connection.execute(query, (_storable(chat_id),)).fetchone()) is None:
            raise AppError(f"There is no chat with the id {chat_id!r}. “cutaway chats list” shows the ids.")
        chat = chat_from(row)
        rows = self._connection.execute("SELECT * FROM messages WHERE chat = ? ORDER BY id", (chat_id,))
        chat.nodes = {row["id"]: node_from(row) for row in rows}
        if chat.leaf not in chat.nodes:
            chat.leaf = max(chat.nodes, default=None)
        return chat

    def load(self, chat_id: str) -> Chat:
        with self._transaction():
            return self._read(chat_id)

    def everything(self) -> Iterator[Chat]:
        return (self.load(summary.id) for summary in self.summaries())

    def summaries(self, limit: int = -1) -> list[Summary]:
        """Pinned chats, then each folder's, then the rest; the newest first in each."""
        with self._transaction() as connection:
            rows = connection.execute(
                f"SELECT {_SUMMARY} FROM chats WHERE deleted IS NULL "
                "ORDER BY pinned DESC, folder = '', folder, updated DESC LIMIT ?",
                (limit,),
            )
            return [Summary(*row) for row in rows]

    def search(self, query: str, limit: int | None = None) -> list[Summary]:
        """Chats whose title, or one of whose messages, holds every word. Titles come first."""
        query = _storable(query)
        expression = terms.match_expression(query)
        symbols = terms.symbols(query)
        if not expression:
            return []
        live = "WHERE search MATCH ? AND deleted IS NULL"
        queries = [
            f"SELECT {_SUMMARY}, NULL, title FROM search JOIN chats ON number = -search.rowid "
            f"{live} AND search.rowid < 0 ORDER BY search.rowid",
            f"SELECT {_SUMMARY}, messages.id, content FROM search JOIN messages ON messages.id = search.rowid "
            f"JOIN chats ON chats.id = chat {live} ORDER BY search.rowid DESC",
        ]
        found: dict[str, Summary] = {}
        with self._transaction() as connection:
            for sql in queries:
                for *summary, text in connection.execute(sql, (expression,)):
                    if len(found) == limit:
                        break
                    if summary[0] not in found and all(symbol in terms.fold(text) for symbol in symbols):
                        found[summary[0]] = Summary(*summary)
        return list(found.values())

    def folders(self) -> list[str]:
        with self._transaction() as connection:
            query = "SELECT DISTINCT folder FROM chats WHERE deleted IS NULL AND folder != '' ORDER BY folder"
            return [folder for (folder,) in connection.execute(query)]

    def revision(self) -> int:
        """Changes when another connection writes."""
        with self._transaction() as connection:
            return int(connection.execute("PRAGMA data_version").fetchone()[0])

    def close_interrupted(self) -> None:
        """Mark the replies that a crash cut off. Only the window writes replies, so only it may call this."""
        with self._transaction() as connection:
            for row in connection.execute("SELECT * FROM messages WHERE status = 'writing'").fetchall():
                node = node_from(row)
                node.status = "interrupted"
                self._write_node(row["chat"], node)

    def set_deleted(self, chat: str, deleted: bool) -> None:
        """Hide a chat, or bring it back. `purge` makes it final."""
        with self._transaction() as connection:
            connection.execute(
                "UPDATE chats SET deleted = ? WHERE id = ?", (time.time() if deleted else None, chat)
            )

    def deleted(self) -> list[str]:
        with self._transaction() as connection:
            return [chat for (chat,) in connection.execute("SELECT id FROM chats WHERE deleted IS NOT NULL")]

    def purge(self, chats: list[str]) -> None:
        """Erase chats from the database, its search index, its write-ahead log and its backups."""
        with self._transaction() as connection:
            for chat in chats:
                connection.execute(
                    "DELETE FROM search WHERE rowid IN "
                    "(SELECT id FROM messages WHERE chat = :id UNION SELECT -number FROM chats WHERE id = :id)",
                    {"id": chat},
                )
                connection.execute("DELETE FROM messages WHERE chat = ?", (chat,))
                connection.execute("DELETE FROM chats WHERE id = ?", (chat,))
            # FTS5 only marks terms as deleted, until its segments are merged.
            connection.execute("INSERT INTO search (search) VALUES ('optimize')")
        with self._transaction() as connection:
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise AppError(
                    "The chat is deleted, but another program is reading the database, so its text stays in the "
                    "write-ahead log until that program closes."
                )
            for backup in database.backups(self.file) if self.file else ():
                backup.unlink()


def damage_flag(file: Path) -> Path:
    """Left by a store that met damage in mid-use, for the next launch to act on."""
    return file.with_name(f"{file.name}.needs-recovery")
