"""Reading whatever rows are left in a damaged SQLite file, and what its indexes say of the others."""

import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .lock import vault
from .pages import GARBLED, INDEX_INTERIOR, INDEX_LEAF, KINDS, TABLE_INTERIOR, TABLE_LEAF, Pages, Payload, varint

GAP = " […] "  # stands where part of a text was lost
ZEROED_BYTES = 512  # a value that ends in so many zeros lay on a page that was wiped
_FIXED_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # by a value's type code. Higher codes are blobs and texts
_TYPES: dict[str, tuple[type, ...]] = {"INTEGER": (int,), "REAL": (float, int), "TEXT": (str,), "BLOB": (bytes,)}


@dataclass(frozen=True, slots=True)
class Row:
    """One that was found. Any value may be junk."""

    values: dict[str, Any]  # without the columns that were added after it was written
    damaged: frozenset[str]  # the columns that are known to be lost, or lost in part


@dataclass(frozen=True, slots=True)
class SalvagedTable:
    """What is left of one. Going through it gives the rows that are whole."""

    found: list[Row]
    lost: list[dict[str, Any]]  # of each row that is gone, the columns that an index still has
    is_accounted_for: bool  # no row can be missing from both lists

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (row.values for row in self.found if not row.damaged)


Rows = dict[str, SalvagedTable]


# Records


@dataclass(frozen=True, slots=True)
class _Record:
    """A cell's values in order, and the places of those that are damaged."""

    rowid: int
    values: list[Any]
    types: list[type]  # as its header has them, so also of a value that is lost
    damaged: set[int]


def _type(code: int) -> type:
    if code >= len(_FIXED_SIZES):
        return str if code % 2 else bytes
    return type(None) if code == 0 else float if code == 7 else int


def _value(code: int, data: bytes) -> Any:
    if code >= len(_FIXED_SIZES):
        return data.decode() if code % 2 else data
    if code == 7:
        return struct.unpack(">d", data)[0]
    return int.from_bytes(data, signed=True) if data else {8: 0, 9: 1}.get(code)


def _words_left(payload: Payload, start: int, end: int) -> str:
    data, hole = payload.data, payload.hole
    if hole and start < hole.stop and hole.start < end:
        pieces = [data[start : hole.start], data[hole.stop : end]]
        return GAP.join(piece.decode(errors="ignore") for piece in pieces) if any(pieces) else ""
    return data[start:end].rstrip(b"\0").decode(errors="replace")


def _record(rowid: int, payload: Payload) -> _Record:
    """Raises one of GARBLED."""
    data, hole = payload.data, payload.hole
    header_end, place = varint(data, 0)
    record = _Record(rowid, [], [], set())
    end = header_end
    while place < header_end:
        code, place = varint(data, place)
        start, end = end, end + (_FIXED_SIZES[code] if code < len(_FIXED_SIZES) else (code - 12) // 2)
        record.types.append(_type(code))
        own = data[start:end]
        is_cut = len(own) < end - start or max(start, hole.start) < min(end, hole.stop)
        if not (is_cut or own.endswith(bytes(ZEROED_BYTES))):
            with suppress(UnicodeDecodeError):
                record.values.append(_value(code, own))
                continue
        record.damaged.add(len(record.values))
        record.values.append(_words_left(payload, start, end) if _type(code) is str else None)
    if end < len(data) and record.values:  # a length is garbled, and which is not known
        record.damaged.add(len(record.values) - 1)
    return record


# What the records of a table or an index look like


@dataclass(frozen=True, slots=True)
class _Shape:
    """A table or an index, as the schema has it."""

    name: str
    columns: list[str | None]  # None for an index's expression, and for the rowid that its entries end in
    types: list[tuple[type, ...]]
    fewest: int  # columns, as the oldest version wrote them
    key: str | None = None  # the column that stands for the rowid
    is_index: bool = False
    is_partial: bool = False

    def fits(self, record: _Record) -> bool:
        """A wide table is still known with one garbled type."""
        misfits = sum(found not in allowed for found, allowed in zip(record.types, self.types, strict=False))
        return self.fewest <= len(record.types) <= len(self.types) and misfits <= len(self.types) // 7

    def named(self, values: Sequence[Any]) -> dict[str, Any]:
        return {column: value for column, value in zip(self.columns, values, strict=False) if column}


_ANY = (type(None), int, float, str, bytes)
_SCHEMA = _Shape("", ["type", "name", "table", "root", "sql"], [(str,), (str,), (str,), (int,), _ANY], 5)


def _table_shape(connection: sqlite3.Connection, table: str, earlier: _Shape | None) -> _Shape:
    columns = connection.execute('SELECT name, type, "notnull", pk FROM pragma_table_info(?)', (table,)).fetchall()
    key = next((name for name, kind, _, is_key in columns if is_key and kind == "INTEGER"), None)
    types = [
        (type(None),) if name == key else _TYPES.get(kind, _ANY) + (type(None),) * (not is_required)
        for name, kind, is_required, _ in columns
    ]
    return _Shape(table, [column[0] for column in columns], types, (earlier and earlier.fewest) or len(types), key)


def _index_shapes(connection: sqlite3.Connection, table: _Shape) -> Iterator[_Shape]:
    types = dict(zip(table.columns, table.types, strict=True)) | {table.key: (int,), None: _ANY}
    for name, is_partial in connection.execute("SELECT name, partial FROM pragma_index_list(?)", (table.name,)):
        columns = [column for (column,) in connection.execute("SELECT name FROM pragma_index_info(?)", (name,))]
        allowed = [*(types[column] for column in columns), (int,)]
        yield _Shape(name, [*columns, None], allowed, len(allowed), is_index=True, is_partial=is_partial)


@dataclass(frozen=True, slots=True)
class _Expected:
    """What a file of these migrations holds."""

    tables: list[list[_Shape]]  # those that are to be read, each followed by its indexes
    names: set[str]  # of every table and index
    first_roots: dict[str, int]  # the first version's root pages, which are the same in every file


def _expected(migrations: Sequence[str], tables: Sequence[str]) -> _Expected:
    shapes: dict[str, _Shape] = {}
    roots: list[dict[str, int]] = []
    with closing(sqlite3.connect(":memory:")) as connection:
        for script in migrations:
            connection.executescript(script)
            roots.append(dict(connection.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage")))
            shapes = {table: _table_shape(connection, table, shapes.get(table)) for table in tables}
        indexed = [[shape, *_index_shapes(connection, shape)] for shape in shapes.values()]
    return _Expected(indexed, set(roots[-1]), roots[0])


# Trees


@dataclass(slots=True)
class _Tree:
    """The records that could be read of a table or an index."""

    records: list[_Record] = field(default_factory=list)
    pages: set[int] = field(default_factory=set)
    is_whole: bool = True


class _RowReader:
    """Follows each tree from its root, and looks through the whole file for the leaves of one that is broken."""

    def __init__(self, pages: Pages, expected: _Expected) -> None:
        self._pages = pages
        self._first_roots = expected.first_roots
        self._claims = Counter[int]()  # how often a page is named as a root or a child: twice is once too often
        schema = self._walk(_SCHEMA, 1)
        entries = [_SCHEMA.named(record.values) for record in schema.records]
        named = {entry["name"]: entry["root"] for entry in entries if entry["root"]}
        self._roots = {name: root for name, root in named.items() if name in expected.names}
        self._claims = pages.parents + Counter(self._roots.values())
        self._is_schema_whole = schema.is_whole and self._first_roots.keys() <= named.keys() <= expected.names

    def _lacks_only_its_schema(self) -> bool:
        has_roots = all(self._pages.kind(root) in KINDS for root in self._first_roots.values())
        return not self._is_schema_whole and has_roots and self._pages.lost <= {1}

    def _fitting(self, shape: _Shape, number: int) -> list[_Record]:
        records = []
        for cell in filter(None, self._pages.cells(number)):
            with suppress(*GARBLED):
                if shape.fits(_record(cell.rowid, Payload(cell.local))):  # before its overflow pages are read
                    records.append(_record(cell.rowid, self._pages.payload(cell)))
        return records

    def _walk(self, shape: _Shape, root: int) -> _Tree:
        pages = self._pages
        kinds = (INDEX_LEAF, INDEX_INTERIOR) if shape.is_index else (TABLE_LEAF, TABLE_INTERIOR)
        tree = _Tree()
        waiting = [root]
        while waiting:
            number = waiting.pop()
            if number in tree.pages or pages.kind(number) not in kinds:
                tree.is_whole = False
                continue
            tree.pages.add(number)
            waiting += reversed(pages.children(number))
            tree.is_whole &= self._claims[number] <= 1
            if pages.kind(number) != TABLE_INTERIOR:
                records = self._fitting(shape, number)
                tree.records += records
                tree.is_whole &= len(records) == len(pages.cells(number)) and pages.is_laid_out(number)
        return tree

    def _tree(self, shape: _Shape) -> _Tree:
        if shape.name in self._roots:
            return self._walk(shape, self._roots[shape.name])
        tree = self._walk(shape, self._first_roots.get(shape.name, 0))
        tree.is_whole = False
        return tree

    def _stray_leaves(self) -> set[int]:
        """Those that no root leads to."""
        reached: set[int] = set()
        waiting = [1, *self._roots.values()]
        while waiting:
            if (number := waiting.pop()) not in reached and self._claims[number] <= 1:
                reached.add(number)
                waiting += self._pages.children(number)
        return {number for number in self._pages.used if self._pages.kind(number) == TABLE_LEAF} - reached

    def table(self, shape: _Shape, *indexes: _Shape) -> SalvagedTable:
        tree = self._tree(shape)
        if not tree.is_whole:
            for number in self._stray_leaves() - tree.pages:
                tree.records += self._fitting(shape, number)
        found = [_row(shape, record) for record in sorted(tree.records, key=lambda record: record.rowid)]
        if tree.is_whole:
            return SalvagedTable(found, [], is_accounted_for=True)
        rowids = {record.rowid for record in tree.records}
        lost: dict[int, dict[str, Any]] = {}
        is_unborn = self._is_schema_whole and shape.name not in self._roots  # a later version made the table
        is_accounted_for = is_unborn or self._lacks_only_its_schema()
        for index in indexes:
            entries = self._tree(index)
            is_accounted_for |= entries.is_whole and not index.is_partial
            for entry in entries.records:
                if not entry.damaged and (rowid := entry.values[-1]) not in rowids:
                    known = lost.setdefault(rowid, {shape.key: rowid} if shape.key else {})
                    known |= index.named(entry.values)
        return SalvagedTable(found, list(lost.values()), is_accounted_for)


def _row(shape: _Shape, record: _Record) -> Row:
    values = shape.named(record.values) | ({shape.key: record.rowid} if shape.key else {})
    return Row(values, frozenset(str(shape.columns[place]) for place in record.damaged))


def salvage(file: Path, migrations: Sequence[str], tables: Sequence[str]) -> Rows:
    """From a file at any version of these migrations, with its write-ahead log. It is only read."""
    expected = _expected(migrations, tables)
    log = b""
    with suppress(FileNotFoundError):  # first, since another connection's closing moves it into the file
        log = Path(f"{file}-wal").read_bytes()
    reader = _RowReader(Pages(file.read_bytes(), log, vault.page_reader(file)), expected)
    return {table.name: reader.table(table, *indexes) for table, *indexes in expected.tables}
