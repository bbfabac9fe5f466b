"""Opening the user's chats, and saving what can be read from a damaged database."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from . import database
from .store import Store, chat_from, damage_flag, node_from
from .tree import Chat, title_from

_UNREADABLE = (sqlite3.Error, ValueError, TypeError, IndexError)


def _rows(connection: sqlite3.Connection, table: str) -> Iterator[sqlite3.Row]:
    """A scan stops at a bad page, so try again from ever further past the last row that was read."""
    last = 0
    jump = 1
    while last + jump < 2**63:
        try:
            start = last + jump
            jump = jump * 2
            for row in connection.execute(f"SELECT rowid AS row, * FROM {table} WHERE rowid >= ?", (start,)):
                if jump > 2:  # the jump may have passed good rows: walk back to the damage
                    yield from _rows_before(connection, table, row["row"], last)
                last = max(last, row["row"])
                jump = 1
                yield row
            break
        except sqlite3.Error:
            continue
    yield from _rows_before(connection, table, 2**63 - 1, last)


def _rows_before(connection: sqlite3.Connection, table: str, end: int, start: int) -> Iterator[sqlite3.Row]:
    with suppress(sqlite3.Error):
        yield from connection.execute(
            f"SELECT * FROM {table} WHERE rowid > ? AND rowid < ? ORDER BY rowid DESC", (start, end)
        )


def _read(file: Path) -> list[Chat]:
    chats: dict[str, Chat] = {}
    deleted: set[str] = set()
    with closing(sqlite3.connect(file)) as connection:
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda data: data.decode(errors="replace")
        with suppress(sqlite3.Error):
            connection.execute("PRAGMA writable_schema = ON")  # also lets SQLite read a file that is cut short
        for row in _rows(connection, "chats"):
            with suppress(*_UNREADABLE):
                chats[row["id"]] = chat_from(row)
                deleted |= {row["id"]} if row["deleted"] else set()
        for row in _rows(connection, "messages"):
            with suppress(*_UNREADABLE):
                node = node_from(row)
                if row["chat"] not in chats:
                    chats[row["chat"]] = Chat(id=row["chat"], title=title_from(node.content), updated=node.created)
                if isinstance(node.content, str) and isinstance(node.reasoning, str):
                    chats[row["chat"]].nodes[node.id] = node
    for chat in chats.values():
        chat.nodes = dict(sorted(chat.nodes.items()))
        previous = None
        for node in chat.nodes.values():
            if node.parent is not None and not (node.parent in chat.nodes and node.parent < node.id):
                node.parent = previous  # bridge what was lost
            previous = node.id
    return [chat for chat in chats.values() if chat.id not in deleted]


def _salvage(damaged: Path, healthy: Path) -> list[Chat]:
    """Works on a copy, so the damaged file stays as it was found."""
    with tempfile.TemporaryDirectory(dir=damaged.parent) as folder:
        copy = Path(shutil.copy(damaged, folder))
        with suppress(FileNotFoundError):
            shutil.copy(f"{damaged}-wal", folder)
        if chats := _read(copy):
            return chats
        # The header or the schema may be what is damaged: a new database has the same first page.
        first_page = bytearray(healthy.read_bytes()[:4096])
        first_page[28:40] = bytes(12)  # page count and free list: unknown
        with copy.open("r+b") as file:
            file.write(first_page)
        return _read(copy)


def open_store(file: Path) -> tuple[Store, str | None]:
    """The store, and what to tell the user if it had to be recovered."""
    if not damage_flag(file).exists():
        store = None
        try:
            store = Store(file)
            store.summaries(1)
            return store, None
        except database.DamagedError:
            if store:
                store.close()
    aside = database.set_aside(file)
    Store(file).close()
    store = Store(file)
    with database.explained():
        count, _ = store.merge(_salvage(aside, file))
        damage_flag(file).unlink(missing_ok=True)
    return store, (
        f"The chat database was damaged. {count:,} {'chat was' if count == 1 else 'chats were'} recovered, "
        f"and the damaged file was set aside as {aside.name}."
    )
