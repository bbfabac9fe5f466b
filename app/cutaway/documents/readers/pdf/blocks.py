"""From pages of lines and tables to blocks, with a table's header wherever its rows go."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from ...passages import LONGEST, TextBlock
from .geometry import Area
from .lines import cell_text
from .ruled import FIGURE, PageTable
from .spelling import Hyphens, plain

_FURNITURE = 4  # lines of a page's head or foot, which may come between the parts of one table
_YEAR = re.compile(r"(19|20)\d\d([/–-]\d+)?")


@dataclass(frozen=True, slots=True)
class TableText:
    """A table, once its page is closed."""

    rows: list[list[str]]
    columns: list[Area]
    has_own_font: bool  # its first row has


@dataclass(frozen=True, slots=True)
class PageText:
    """Its lines and tables, in the order of reading."""

    parts: list[str | TableText]
    is_scan: bool


def table_text(table: PageTable) -> TableText:
    fonts = [{cell[0].paint.font for cell in row if cell} for row in table.cells[:2]]
    rows = [[plain(cell_text(cell)) for cell in row] for row in table.cells]
    return TableText(rows, table.columns, fonts[0] != fonts[-1])


def _header_rows(table: TableText) -> int:
    """How many rows head the table. A title, or a heading over several columns, can come above the main one."""
    for place, row in enumerate(table.rows[:3]):
        if any(FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in row):
            return place
        if all(row[1:]):
            return place + 1
    return 1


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
    return TableText(rows, before.columns, table.has_own_font)


def _texts(page: PageText) -> Iterator[str]:
    for part in page.parts:
        yield from [part] if isinstance(part, str) else (cell for row in part.rows for cell in row)


def blocks(pages: list[PageText]) -> Iterator[TextBlock]:
    hyphens = Hyphens(text for page in pages for text in _texts(page))

    def lines(rows: list[list[str]]) -> list[str]:
        return [" | ".join(" ".join(hyphens.mended(cell).split()) for cell in row).rstrip(" |") for row in rows]

    before: TableText | None = None  # the table that ended the last page
    header: list[str] = []
    for number, page in enumerate(pages, start=1):
        found: list[TextBlock] = []
        above = 0
        for is_text, same in groupby(page.parts, lambda part: isinstance(part, str)):
            parts = list(same)
            if is_text:
                above += len(parts)
                found.append(TextBlock(hyphens.mended("\n".join(map(str, parts))), "page", number))
            for table in (part for part in parts if isinstance(part, TableText)):
                count = _header_rows(table)
                is_headless = not count or not (table.has_own_font or _has_figures(table))
                if (
                    before
                    and above <= _FURNITURE
                    and is_headless
                    and _lines_up(wide := _widened(table, before), before)
                ):
                    table = wide
                    body = [line for line in lines(table.rows) if line not in header]
                    is_short = False
                else:
                    header, body = lines(table.rows[:count]), lines(table.rows[count:])
                    is_short = len("\n".join(header + body).encode()) <= LONGEST
                if is_short or not body:  # it stays whole, and with the text round it
                    found.append(TextBlock("\n".join(header + body), "page", number))
                else:
                    found += [TextBlock(line, "page", number, "\n".join(header)) for line in body]
                before = table
                above = _FURNITURE + 1
        if all(isinstance(part, str) for part in page.parts[-_FURNITURE - 1 :]):
            before = None
        if page.is_scan or not found:
            text = "\n".join(dict.fromkeys(text for block in found for text in (block.heading, block.text) if text))
            found = [TextBlock(text, "page", number, is_scan=page.is_scan)]
        yield from found


def _has_figures(table: TableText) -> bool:
    """Whether figures stand under words, which are then surely a header."""
    first, *others = table.rows
    return any(head and FIGURE.fullmatch(cell) for row in others[:3] for head, cell in zip(first, row, strict=True))
