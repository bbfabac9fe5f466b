"""A table: what is known of it, and its rows as a small SQLite database."""

import re
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import PurePath

from ...text.wording import count
from ..passages import CellRow, SheetCells
from . import sql
from .columns import Column, Value, kind_of, typed
from .layout import Region, distinct, filled_down, regions
from .totals import notes_in, totals_in

MOST_COLUMNS = 1000
_SAMPLE_ROWS = 3
_SHOWN_COLUMNS = 60
_SHOWN_CHARACTERS = 40
_MOST_NAMED = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Table:
    """All but its rows."""

    label: str  # what tells it from the file's other tables
    location: str
    rows: int
    columns: tuple[Column, ...]
    sample: tuple[tuple[Value, ...], ...]
    title: str = ""
    note: str = ""  # which of the sheet's rows and columns were left out
    # These come from the index that holds it.
    path: str = ""
    signature: str = ""
    id: int = 0
    name: str = ""  # in SQL

    def definition(self, name: str) -> str:
        """Every number is REAL, or 7 / 2 would be 3. Text matches in either case, as in a spreadsheet."""
        types = {"number": "REAL", "date": "TEXT", "text": "TEXT COLLATE NOCASE"}
        columns = ", ".join(f"{sql.quoted(column.name)} {types[column.type]}" for column in self.columns)
        return f"CREATE TABLE {sql.quoted(name)} ({columns})"

    def description(self, sample_rows: int = _SAMPLE_ROWS) -> str:
        """For a model that is to query it."""
        shown = self.columns[:_SHOWN_COLUMNS]
        about = "; ".join(filter(None, [cell_text(self.title, 2 * _SHOWN_CHARACTERS), count(self.rows, "row")]))
        lines = [f"CREATE TABLE {sql.written(self.name)} ( -- {about}"]
        lines += [_described(column, is_last=column is shown[-1]) for column in shown]
        lines += [f"  -- and {count(more, 'more column')}" for more in [len(self.columns) - len(shown)] if more]
        lines.append(");")
        if sample := self.sample[:sample_rows]:
            lines.append(f"-- The first {count(len(sample), 'row')} of {self.rows:,}:")
            lines += ["-- " + " | ".join(cell_text(value, _SHOWN_CHARACTERS) for value in row) for row in sample]
        return "\n".join(lines)


PackedTable = tuple[Table, bytes]  # with its rows


def cell_text(value: Value | int, longest: int | None = None) -> str:
    """On one line, if it has a `longest`."""
    text = "" if value is None else value if isinstance(value, str) else f"{value:.15g}"
    text = " ".join(text.split()) if longest else text
    return f"{text[: longest - 1]}…" if longest and len(text) > longest else text


def _described(column: Column, *, is_last: bool) -> str:
    remarks = [
        "as YYYY-MM-DD" * (column.type == "date"),
        "a fraction: 0.25 is 25%" if column.unit == "%" else column.unit and f"in {column.unit}",
        column.choices and f"one of {', '.join(sql.literal(' '.join(text.split())) for text in column.choices)}",
        column.note,
    ]
    kind = {"number": "REAL", "date": "DATE", "text": "TEXT"}[column.type]
    remark = "; ".join(map(str, filter(None, remarks)))
    return f"  {sql.written(column.name)} {kind}{',' * (not is_last)}" + f" -- {remark}" * bool(remark)


def _packed(table: Table, values: Sequence[Sequence[Value]]) -> bytes:
    """zlib's checksum also keeps a damaged row from changing a total."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(table.definition("rows"))
        connection.executemany(
            f"INSERT INTO `rows` VALUES ({','.join('?' * len(values))})", zip(*values, strict=True)
        )
        connection.commit()
        return zlib.compress(connection.serialize(), 1)


def _named_rows(rows: Sequence[CellRow], places: set[int]) -> str:
    """So that a person can look them up."""

    def name_of(row: CellRow) -> str:
        labels = [cell for cell in row[1] if isinstance(cell, str) and kind_of(cell) == "text" and cell][:1]
        return f"row {row[0]}" + "".join(f" (“{cell_text(label, _SHOWN_CHARACTERS)}”)" for label in labels)

    names = [name_of(rows[place]) for place in sorted(places)[:_MOST_NAMED]]
    return ", ".join(names) + ", …" * (len(places) > _MOST_NAMED)


def _table(region: Region, sheet: SheetCells, unit: str, label: str) -> PackedTable | None:
    names = region.names[:MOST_COLUMNS]
    rows = (
        [(number, cells[:MOST_COLUMNS]) for number, cells in region.rows] if region.names != names else region.rows
    )

    def read(rows: Sequence[CellRow]) -> list[tuple[Column, list[Value]]]:
        return typed(
            names, ([cells[place] for _, cells in rows] for place in range(len(names))), sheet.decimal_comma
        )

    columns = read(rows)
    if remarks := notes_in(rows, columns):
        columns = read(rows := [row for place, row in enumerate(rows) if place not in remarks])
    totals = totals_in(rows, columns)
    left_out, doubtful = (_named_rows(rows, places) for places in (totals.sure, totals.doubtful))
    if not (rows := [row for place, row in enumerate(rows) if place not in totals.sure]):
        return None
    rows, grouping = filled_down(rows)
    if totals.sure or grouping:
        columns = read(rows)
    values = [values for _, values in columns]
    notes = [
        f"Left out {count(len(totals.sure), 'row')} of totals: {left_out}." * bool(left_out),
        f"Counted as data, though it may be a total: {doubtful}." * bool(doubtful),
        *(f"A blank in “{name}” takes the value above it." for name in names[:grouping]),
        f"Only the first {MOST_COLUMNS:,} columns are kept." * (names != region.names),
        sheet.note,
    ]
    table = Table(
        label=label,
        location=f"{unit}s {rows[0][0]}–{rows[-1][0]}",
        rows=len(rows),
        columns=tuple(column for column, _ in columns),
        sample=tuple(zip(*(column[:_SAMPLE_ROWS] for column in values[:_SHOWN_COLUMNS]), strict=True)),
        title=region.title,
        note=" ".join(filter(None, notes)),
    )
    return table, _packed(table, values)


def tables_in(sheet: SheetCells, unit: str) -> Iterator[PackedTable]:
    """`unit` is what the sheet's rows are cited by."""
    found = list(regions(sheet.rows))
    for region in found:
        label = f"{sheet.name} {region.title[:30]}" if len(found) > 1 else sheet.name
        if table := _table(region, sheet, unit, label):
            yield table


def named(tables: Sequence[Table]) -> list[Table]:
    """After their files, and after their sheets where a file has several."""
    per_file = Counter(table.path for table in tables)

    def name_of(table: Table) -> str:
        stem = PurePath(table.path).stem
        words = stem if per_file[table.path] == 1 else f"{stem} {table.label.removeprefix(stem)}"
        name = "_".join(re.findall(r"[^\W_]+", words.lower())) or "table"
        return name if sql.written(name) == name and not name.startswith(("sqlite_", "pragma_")) else f"t_{name}"

    return [
        replace(table, name=name) for table, name in zip(tables, distinct(map(name_of, tables), "_"), strict=True)
    ]
