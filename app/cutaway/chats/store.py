"""Reading and writing chats. One store may be used from several threads."""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from cutaway_engine import Picture

from ..errors import AppError
from ..storage.salvage import Rows
from ..storage.sqlite import Database, healing, named_rows
from ..text import terms
from . import listing
from .listing import Summary
from .recalled import Recalled
from .recovery import recover
from .schema import SCHEMA, add_pictures, chat_from, node_from
from .tree import Chat, Node


def _storable(text: str) -> str:
    """SQLite refuses lone surrogates, which JSON and clipboards can hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _index(connection: sqlite3.Connection, row: int, text: str) -> None:
    connection.execute("REPLACE INTO search (rowid, terms) VALUES (?, ?)", (row, terms.index_entry(text)))


def _write_pictures(
    connection: sqlite3.Connection, chat: str, message: int | None, pictures: Sequence[Picture]
) -> None:
    place = "FROM pictures WHERE chat = ? AND message IS ?"
    stored = [digest for (digest,) in connection.execute(f"SELECT digest {place} ORDER BY number", (chat, message))]
    if stored != [picture.digest for picture in pictures]:
        connection.execute(f"DELETE {place}", (chat, message))
        connection.executemany(
            "INSERT INTO pictures (chat, message, digest, width, height, data) VALUES (?, ?, ?, ?, ?, ?)",
            [(chat, message, picture.digest, picture.width, picture.height, picture.data) for picture in pictures],
        )


def _write_node(connection: sqlite3.Connection, chat: str, node: Node) -> None:
    values = {
        "id": node.id,
        "parent": node.parent,
        "role": node.role,
        "status": node.status,
        "pinned": node.pinned,
        "created": node.created,
        "info": json.dumps(node.info.to_json()),
        "reasoning": _storable(node.reasoning),
        "content": _storable(node.content),
        "trace": node.packed_trace,
    }
    # A chat that was deleted meanwhile, perhaps by another process, must stay deleted.
    written = connection.execute(
        f"REPLACE INTO messages (chat, {', '.join(values)}) SELECT id{', ?' * len(values)} FROM chats WHERE id = ?",
        [*values.values(), chat],
    )
    if written.rowcount and node.pictures:
        _write_pictures(connection, chat, node.id, node.pictures)
    if written.rowcount and node.status != "writing":
        _index(connection, node.id, node.content)


def _write(connection: sqlite3.Connection, chat: Chat, nodes: Iterable[Node]) -> None:
    values = {
        "id": chat.id,
        "title": _storable(chat.title),
        "named": chat.named,
        "titled_from": chat.titled_from,
        "pinned": chat.pinned,
        "folder": _storable(chat.folder),
        "created": chat.created,
        "updated": chat.updated,
        "leaf": chat.leaf,
        "settings": json.dumps(chat.settings.to_json()),
        "draft": _storable(chat.unsent),
    }
    before = connection.execute("SELECT title FROM chats WHERE id = ?", (chat.id,)).fetchone()
    [(number,)] = connection.execute(
        f"INSERT INTO chats ({', '.join(values)}) VALUES ({', '.join('?' * len(values))}) ON CONFLICT (id) "
        f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in values)}, deleted = NULL RETURNING number",
        list(values.values()),
    )
    if before != (chat.title,):
        _index(connection, -number, chat.title)
    _write_pictures(connection, chat.id, None, chat.unsent_pictures)
    for node in nodes:
        _write_node(connection, chat.id, node)


def _filled(connection: sqlite3.Connection, chat: Chat, recalled: Recalled) -> Recalled | None:
    """With its message's text, unless that has been erased."""
    if not recalled.chat:
        node = chat.nodes.get(recalled.message)
        return recalled.filled(node.role, node.created, node.content) if node else None
    query = "SELECT messages.*, title FROM messages JOIN chats ON chats.id = chat WHERE messages.id = ?"
    for row in named_rows(connection, query, recalled.message):
        node, _ = node_from(row)
        return recalled.filled(node.role, node.created, node.content, str(row["title"]))
    return None


def _read(connection: sqlite3.Connection, chat_id: str) -> Chat:
    query = "SELECT * FROM chats WHERE id = ? AND deleted IS NULL"
    if not (rows := list(named_rows(connection, query, _storable(chat_id)))):
        raise AppError(f"There is no chat with the id {chat_id!r}. “cutaway chats list” shows the ids.")
    chat, _ = chat_from(rows[0])
    read = list(
        map(node_from, named_rows(connection, "SELECT * FROM messages WHERE chat = ? ORDER BY id", chat_id))
    )
    chat.restore(node for node, _ in read)
    chat.unreadable += sum(not is_whole for _, is_whole in read)
    chat.unreadable += add_pictures(
        chat, named_rows(connection, "SELECT * FROM pictures WHERE chat = ? ORDER BY number", chat_id)
    )
    fill = partial(_filled, connection, chat)
    for node, _ in read:
        node.info = node.info.with_recalled(fill)
    return chat


def _delete_messages(connection: sqlite3.Connection, messages: Iterable[int]) -> None:
    ids = json.dumps(list(messages))
    for table, column in (("search", "rowid"), ("vectors", "message"), ("pictures", "message"), ("messages", "id")):
        connection.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (ids,))


def _refill(rows: Rows, file: Path) -> str:
    recovered = recover(rows)
    with closing(Store(file)) as store:
        store.merge(recovered.chats)
        for chat in recovered.deleted:
            store.hide(chat)
    return recovered.report()


class Store:
    """Owns the chat database, which it repairs when it meets damage."""

    def __init__(self, file: Path | None, tell: Callable[[str], object] = bool) -> None:
        """None gives a store in memory, for private chats. `tell` hears of each repair, on any thread."""
        self.database = Database(file, SCHEMA)
        self._tell = tell

    def another(self) -> "Store":
        """The same chats on a connection of its own, so that long work keeps nobody else waiting."""
        return Store(self.database.file, self._tell)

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
            return list(filter(None, (_read(connection, chat).damage for chat in chats)))

    @healing
    def save(self, chat: Chat, nodes: Collection[Node] = ()) -> None:
        """Write a chat's own fields and the given messages, all or nothing. A hidden chat comes back."""
        with self.database.transaction() as connection:
            _write(connection, chat, nodes)

    @healing
    def save_node(self, chat: str, node: Node, *, follows: bool = False) -> None:
        """If it `follows`, the shown branch goes on to it from its parent."""
        with self.database.transaction() as connection:
            _write_node(connection, chat, node)
            if follows:
                query = "UPDATE chats SET leaf = ? WHERE id = ? AND leaf = ?"
                connection.execute(query, (node.id, chat, node.parent))

    @healing
    def merge(self, chats: Collection[Chat]) -> tuple[int, int]:
        """Store whole chats; one that is already here gains the messages it lacks. Counts the new and the grown."""
        added = extended = 0
        with self.database.transaction() as connection:
            for chat in chats:
                if not connection.execute("UPDATE chats SET deleted = NULL WHERE id = ?", (chat.id,)).rowcount:
                    _write(connection, chat, chat.nodes.values())
                    added += 1
                    continue
                known = _read(connection, chat.id)
                if missing := known.graft(chat, _storable):
                    _write(connection, known, missing)
                    extended += 1
        return added, extended

    @healing
    def remove_node(self, node: Node) -> None:
        """For one that never had an answer. `answering/erase.py` erases any other."""
        with self.database.transaction() as connection:
            _delete_messages(connection, [node.id])

    @healing
    def purge_messages(self, chat: Chat, messages: Collection[int], changed: Collection[Node]) -> None:
        """Erase messages as `purge` erases chats, and save those that changed with their going."""
        with self.database.transaction() as connection:
            _delete_messages(connection, messages)
            _write(connection, chat, changed)
        self.database.scrub()

    @healing
    def filled(self, chat: Chat, recalled: Recalled) -> Recalled | None:
        with self.database.transaction() as connection:
            return _filled(connection, chat, recalled)

    @healing
    def messages_of(self, chats: Collection[str]) -> set[int]:
        with self.database.transaction() as connection:
            query = "SELECT id FROM messages WHERE chat IN (SELECT value FROM json_each(?))"
            return {message for (message,) in connection.execute(query, (json.dumps(list(chats)),))}

    @healing
    def recalling(self, messages: Collection[int]) -> set[str]:
        """The other chats in which a reply was given one of these messages."""
        with self.database.transaction() as connection:
            query = """SELECT * FROM messages WHERE instr(info, '"recalled": [{')"""
            return {
                str(row["chat"])
                for row in (named_rows(connection, query) if messages else ())
                if any(found.chat and found.message in messages for found in node_from(row)[0].info.recalled)
            }

    @healing
    def withdraw(self, chat_id: str, messages: Collection[int]) -> None:
        """Take messages out of what a chat's replies recalled."""
        with self.database.transaction() as connection:
            chat = Chat()
            chat.restore(
                node_from(row)[0]
                for row in named_rows(connection, "SELECT * FROM messages WHERE chat = ?", chat_id)
            )
            for node in chat.withdraw(messages):
                connection.execute(
                    "UPDATE messages SET info = ? WHERE id = ?", (json.dumps(node.info.to_json()), node.id)
                )

    @healing
    def has(self, chat: str) -> bool:
        with self.database.transaction() as connection:
            query = "SELECT 1 FROM chats WHERE id = ? AND deleted IS NULL"
            return bool(connection.execute(query, (_storable(chat),)).fetchone())

    @healing
    def load(self, chat_id: str) -> Chat:
        with self.database.transaction() as connection:
            return _read(connection, chat_id)

    def everything(self) -> Iterator[Chat]:
        return (self.load(summary.id) for summary in self.summaries() if self.has(summary.id))

    @healing
    def summaries(self, limit: int = -1, collapsed: Collection[str] = ()) -> list[Summary]:
        with self.database.transaction() as connection:
            return listing.in_order(connection, limit, collapsed)

    @healing
    def search(self, query: str, limit: int | None = None) -> list[Summary]:
        with self.database.transaction() as connection:
            return listing.search(connection, _storable(query), limit)

    @healing
    def move(self, folders: Mapping[str, str]) -> dict[str, str]:
        """Returns the folders that those chats which are here were in."""
        before: dict[str, str] = {}
        with self.database.transaction() as connection:
            for chat, folder in folders.items():
                before |= connection.execute("SELECT id, folder FROM chats WHERE id = ?", (chat,)).fetchall()
                connection.execute("UPDATE chats SET folder = ? WHERE id = ?", (_storable(folder), chat))
        return before

    @healing
    def folders(self) -> list[str]:
        with self.database.transaction() as connection:
            query = "SELECT DISTINCT folder FROM chats WHERE deleted IS NULL AND folder != '' ORDER BY folder"
            return [str(folder) for (folder,) in connection.execute(query)]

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
                _index(connection, number, str(content))

    @healing
    def hide(self, chat: str) -> None:
        """Mark a chat as deleted. `purge` makes that final, and `save` undoes it."""
        with self.database.transaction() as connection:
            connection.execute("UPDATE chats SET deleted = ? WHERE id = ?", (time.time(), chat))

    @healing
    def deleted(self) -> list[str]:
        with self.database.transaction() as connection:
            return [chat for (chat,) in connection.execute("SELECT id FROM chats WHERE deleted IS NOT NULL")]

    @healing
    def purge(self, chats: Collection[str]) -> None:
        """Erase chats from the database, its search index, its write-ahead log and its backups."""
        with self.database.transaction() as connection:
            erased = 0
            for chat in chats:
                messages = connection.execute("SELECT id FROM messages WHERE chat = ?", (chat,))
                _delete_messages(connection, [message for (message,) in messages])
                connection.execute(
                    "DELETE FROM search WHERE rowid IN (SELECT -number FROM chats WHERE id = ?)", (chat,)
                )
                connection.execute("DELETE FROM pictures WHERE chat = ?", (chat,))
                erased += connection.execute("DELETE FROM chats WHERE id = ?", (chat,)).rowcount
        if erased:
            self.database.scrub()
