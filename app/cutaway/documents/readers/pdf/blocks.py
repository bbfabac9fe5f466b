"""From pages of lines and tables to blocks, with a table's header wherever its rows go."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import cast

from ...passages import LONGEST, TextBlock
from .geometry import Area
from .lines import cell_text
from .ruled import FIGURE, YEAR, PageTable
from .spelling import Hyphens, plain

_FURNITURE = 4  # lines of a page's head or foot, which may come between the parts of one table
_TALLEST_HEADER = 3
_ROMAN = re.compile("[ivx]{2,}")


@dataclass(frozen=True, slots=True)
class TableText:
    """A table, once its page is closed."""

    rows: list[list[str]]
    columns: list[Area]
    fonts: list[set[int]]  # of its first rows


@dataclass(frozen=True, slots=True)
class PageText:
    """Its lines and tables, in the order of reading."""

    parts: list[str | TableText]
    is_scan: bool


def table_text(table: PageTable) -> TableText:
    fonts = [{cell[0].paint.font for cell in row if cell} for row in table.cells[: _TALLEST_HEADER + 1]]
    rows = [[plain(cell_text(cell)) for cell in row] for row in table.cells]
    return TableText(rows, table.columns, fonts)


def _has_figures(row: list[str]) -> bool:
    return any((FIGURE.fullmatch(cell) or _ROMAN.fullmatch(cell)) and not YEAR.fullmatch(cell) for cell in row)


def _header_rows(table: TableText) -> int:
    """How many rows head the table. A title, or a heading over several columns, can come above the main one."""
    for place, row in enumerate(table.rows[:_TALLEST_HEADER]):
        if _has_figures(row):
            return place
        if all(row[1:]) and len(set(row)) == len(row):
            return place + 1
    words = takewhile(lambda row: not _has_figures(row), table.rows[: _TALLEST_HEADER + 1])
    return _TALLEST_HEADER if len(list(words)) == _TALLEST_HEADER else 1


def _has_own_header(table: TableText) -> bool:
    """Whether figures, or another font, set its first rows off from the rest."""
    count = _header_rows(table)
    if not 0 < count < len(table.rows):
        return False
    return table.fonts[count - 1] != table.fonts[count] or all(map(_has_figures, table.rows[count : count + 2]))


def _lines_up(table: TableText, other: TableText) -> bool:
    return len(table.columns) == len(other.columns) and all(
        column.shared_width(same) > 0 for column, same in zip(table.columns, other.columns, strict=True)
    )


def _widened(table: TableText, before: TableText) -> TableText:
    """A column that is empty on this page is still a column."""
    places = [
        [place for place, same in enumerate(before.columns) if column.shared_width(same) > 0]
        for column in table.columns
    ]
    if any(len(found) != 1 for found in places) or len({found[0] for found in places}) < max(
        len(places), len(before.columns) / 2
    ):
        return table
    cells = [dict(zip((found[0] for found in places), row, strict=True)) for row in table.rows]
    rows = [[row.get(place, "") for place in range(len(before.columns))] for row in cells]
    return TableText(rows, before.columns, table.fonts)


def _texts(page: PageText) -> Iterator[str]:
    for part in page.parts:
        yield from [part] if isinstance(part, str) else (cell for row in part.rows for cell in row)


class TableWriter:
    """Owns the last table and its header, since the next page may go on with it."""

    def __init__(self, hyphens: Hyphens) -> None:
        self._hyphens = hyphens
        self._header: list[str] = []
        self.open: TableText | None = None

    def _lines(self, rows: list[list[str]]) -> list[str]:
        return [
            " | ".join(" ".join(self._hyphens.mended(cell).split()) for cell in row).rstrip(" |") for row in rows
        ]

    def blocks(self, table: TableText, number: int, is_at_top: bool) -> list[TextBlock]:
        before = self.open if is_at_top and not _has_own_header(table) else None
        if before and _lines_up(wide := _widened(table, before), before):
            body = [line for line in self._lines(wide.rows) if line not in self._header]
        else:
            self.open = table
            # Dates or sizes can head columns too, and are then in a font of their own.
            count = _header_rows(table) or int(table.fonts[0] != table.fonts[1] == table.fonts[-1])
            self._header = self._lines(table.rows[:count])
            body = self._lines(table.rows[count:])
            whole = "\n".join(self._header + body)
            if not body or len(whole.encode()) <= LONGEST:  # it stays in one piece, and with the text round it
                return [TextBlock(whole, "page", number)]
        return [TextBlock(line, "page", number, "\n".join(self._header)) for line in body]


def blocks(pages: list[PageText]) -> Iterator[TextBlock]:
    hyphens = Hyphens(text for page in pages for text in _texts(page))
    tables = TableWriter(hyphens)
    for number, page in enumerate(pages, start=1):
        found: list[TextBlock] = []
        first = next((part for part in page.parts[: _FURNITURE + 1] if isinstance(part, TableText)), None)
        for is_text, same in groupby(page.parts, lambda part: isinstance(part, str)):
            if is_text:
                found.append(TextBlock(hyphens.mended("\n".join(map(str, same))), "page", number))
                continue
            for table in cast(Iterator[TableText], same):
                found += tables.blocks(table, number, table is first)
        if all(isinstance(part, str) for part in page.parts[-_FURNITURE - 1 :]):
            tables.open = None
        if page.is_scan or not found:
            text = "\n".join(dict.fromkeys(text for block in found for text in (block.heading, block.text) if text))
            found = [TextBlock(text, "page", number, is_scan=page.is_scan)]
        yield from found
