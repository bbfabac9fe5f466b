"""Chats and messages, written to the database's rows and read from them, inside a caller's transaction."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from cutaway_engine import Picture

from ..storage.sqlite import named_rows, storable
from ..text import terms
from . import project_rows
from .recalled import Recalled
from .schema import add_pictures, chat_from, node_from
from .tree import Chat, Node


def index(connection: sqlite3.Connection, row: int, text: str) -> None:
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


def write_node(connection: sqlite3.Connection, chat: str, node: Node) -> None:
    values = {
        "id": node.id,
        "parent": node.parent,
        "role": node.role,
        "status": node.status,
        "pinned": node.pinned,
        "created": node.created,
        "info": json.dumps(node.info.to_json()),
        "reasoning": storable(node.reasoning),
        "content": storable(node.content),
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
        index(connection, node.id, node.content)


def write(connection: sqlite3.Connection, chat: Chat, nodes: Iterable[Node]) -> None:
    values = {
        "id": chat.id,
        "title": storable(chat.title),
        "named": chat.named,
        "titled_from": chat.titled_from,
        "erased": json.dumps(chat.erased),
        "pinned": chat.pinned,
        "folder": storable(chat.project.name),
        "created": chat.created,
        "updated": chat.updated,
        "leaf": chat.leaf,
        "settings": json.dumps(chat.settings.to_json()),
        "draft": storable(chat.unsent),
    }
    before = connection.execute("SELECT title FROM chats WHERE id = ?", (chat.id,)).fetchone()
    [(number,)] = connection.execute(
        f"INSERT INTO chats ({', '.join(values)}) VALUES ({', '.join('?' * len(values))}) ON CONFLICT (id) "
        f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in values)} RETURNING number",
        list(values.values()),
    )
    if chat.project:
        project_rows.add(connection, chat.project)
    if before != (chat.title,):
        index(connection, -number, chat.title)
    _write_pictures(connection, chat.id, None, chat.unsent_pictures)
    for node in nodes:
        write_node(connection, chat.id, node)


def filled(connection: sqlite3.Connection, chat: Chat, recalled: Recalled) -> Recalled | None:
    """With its message's text, unless that has been erased."""
    if not recalled.chat:
        node = chat.nodes.get(recalled.message)
        return recalled.filled(node.role, node.created, node.content) if node else None
    query = "SELECT messages.*, title FROM messages JOIN chats ON chats.id = chat WHERE messages.id = ?"
    for row in named_rows(connection, query, recalled.message):
        node, _ = node_from(row)
        return recalled.filled(node.role, node.created, node.content, str(row["title"]))
    return None


def read(connection: sqlite3.Connection, chat_id: str) -> Chat | None:
    """Even one that is marked as deleted."""
    if not (rows := list(named_rows(connection, "SELECT * FROM chats WHERE id = ?", storable(chat_id)))):
        return None
    chat, _ = chat_from(rows[0])
    if chat.project:
        chat.project = next(iter(project_rows.read(connection, chat.project.name)), chat.project)
    nodes = list(
        map(node_from, named_rows(connection, "SELECT * FROM messages WHERE chat = ? ORDER BY id", chat_id))
    )
    chat.restore(node for node, _ in nodes)
    chat.unreadable += sum(not is_whole for _, is_whole in nodes)
    chat.unreadable += add_pictures(
        chat, named_rows(connection, "SELECT * FROM pictures WHERE chat = ? ORDER BY number", chat_id)
    )
    fill = partial(filled, connection, chat)
    for node, _ in nodes:
        node.info = node.info.with_recalled(fill)
    return chat


def delete_messages(connection: sqlite3.Connection, messages: Iterable[int]) -> None:
    ids = json.dumps(list(messages))
    for table, column in (("search", "rowid"), ("vectors", "message"), ("pictures", "message"), ("messages", "id")):
        connection.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (ids,))


def delete_chat(connection: sqlite3.Connection, chat: str) -> None:
    delete_messages(connection, message_ids(connection, chat))
    connection.execute("DELETE FROM search WHERE rowid IN (SELECT -number FROM chats WHERE id = ?)", (chat,))
    connection.execute("DELETE FROM pictures WHERE chat = ?", (chat,))
    connection.execute("DELETE FROM chats WHERE id = ?", (chat,))


def message_ids(connection: sqlite3.Connection, chat: str) -> set[int]:
    return {message for (message,) in connection.execute("SELECT id FROM messages WHERE chat = ?", (chat,))}


def recalling(connection: sqlite3.Connection, messages: Collection[int]) -> set[str]:
    """The other chats in which a reply was given one of these messages."""
    query = """SELECT id, chat, info FROM messages WHERE instr(info, '"recalled": [{')"""
    return {
        str(row["chat"])
        for row in (named_rows(connection, query) if messages else ())
        if any(found.chat and found.message in messages for found in node_from(row)[0].info.recalled)
    }
