"""Reading whatever rows are left in a damaged SQLite file."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

Rows = dict[str, list[dict[str, Any]]]  # by table. Any value may be junk
# SQLite's message can quote a damaged name, and a damaged length can ask for any amount of memory.
UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
_PAGE = 4096
_LARGEST_ID = 2**63 - 1


def lenient_text(data: bytes) -> str:
    return data.decode(errors="replace")


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def _neighbour(connection: sqlite3.Connection, table: str, start: int, direction: int) -> int | None:
    comparison, order = (">=", "ASC") if direction > 0 else ("<=", "DESC")
    query = f"SELECT rowid FROM {table} NOT INDEXED WHERE rowid {comparison} ? ORDER BY rowid {order} LIMIT 1"
    row = connection.execute(query, (start,)).fetchone()
    return int(row[0]) if row else None


def _walk(connection: sqlite3.Connection, table: str, start: int, direction: int) -> Iterator[int]:
    """Ids in order, up to the first that cannot be read."""
    with suppress(*UNREADABLE):
        while 0 <= start <= _LARGEST_ID and (found := _neighbour(connection, table, start, direction)) is not None:
            if (found - start) * direction < 0:  # a damaged id is out of order
                return
            yield found
            start = found + direction


def _reachable_ids(connection: sqlite3.Connection, table: str) -> set[int]:
    """At a bad page, jump ever further, then walk back from where that lands, since it may have passed good rows."""
    ids = set(_walk(connection, table, _LARGEST_ID, -1))
    last = -1
    jump = 1
    while last + jump <= _LARGEST_ID:
        if ahead := list(_walk(connection, table, last + jump, 1)):
            ids.update(ahead, _walk(connection, table, ahead[0], -1))
            last = ahead[-1]
            jump = 1
        else:
            jump *= 2
    return ids


def _row(connection: sqlite3.Connection, table: str, number: int) -> tuple[Any, ...] | None:
    """One value whose length is garbled fails the whole row, so then each column is read alone."""
    with suppress(*UNREADABLE):
        whole: tuple[Any, ...] = connection.execute(f"SELECT * FROM {table} WHERE rowid = ?", (number,)).fetchone()
        return whole
    values: list[Any] = []
    with suppress(*UNREADABLE):
        for column in _columns(connection, table):
            values.append(None)
            with suppress(*UNREADABLE, TypeError):
                query = f'SELECT "{column}" FROM {table} WHERE rowid = ?'
                values[-1] = connection.execute(query, (number,)).fetchone()[0]
    return tuple(values)


def _rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    with suppress(*UNREADABLE):
        yield from connection.execute(f"SELECT * FROM {table} NOT INDEXED")
        return
    yield from filter(
        None, (_row(connection, table, number) for number in sorted(_reachable_ids(connection, table)))
    )


def _read(file: Path, tables: Sequence[str]) -> dict[str, list[tuple[Any, ...]]]:
    with closing(sqlite3.connect(file)) as connection:
        connection.text_factory = lenient_text
        with suppress(*UNREADABLE):
            connection.execute("PRAGMA writable_schema = ON")  # also lets SQLite read a file that is cut short
        return {table: list(_rows(connection, table)) for table in tables}


def salvage(damaged: Path, healthy: Path, tables: Sequence[str]) -> Rows:
    """`healthy` is an empty database of the same schema, beside which a copy is made: `damaged` is not touched."""
    copy = healthy.with_name("copy")
    shutil.copyfile(damaged, copy)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{damaged}-wal", f"{copy}-wal")
    as_found = _read(copy, tables)
    # The header or the schema may be what is damaged, and a new database has the same first page.
    first_page = bytearray(healthy.read_bytes()[:_PAGE])
    first_page[28:40] = bytes(12)  # page count and free list: unknown
    with copy.open("r+b") as file:
        file.write(first_page)
    mended = _read(copy, tables)
    copy.unlink()
    rows: Rows = {}
    with closing(sqlite3.connect(healthy)) as connection:
        for table in tables:
            columns = _columns(connection, table)
            distinct = dict.fromkeys(mended[table] + as_found[table])
            rows[table] = [dict(zip(columns, row, strict=False)) for row in distinct]
    return rows
