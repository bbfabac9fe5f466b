"""Plain text by its lines, and tables by their rows."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import cast

from ...text import tables
from ..passages import CellRow, SheetCells, TextBlock


def lines(text: str, unit: str = "line", heading: str = "") -> Iterator[TextBlock]:
    return (TextBlock(line, unit, number, heading) for number, line in enumerate(text.split("\n"), start=1))


def table(rows: Sequence[tables.Row], unit: str = "row") -> Iterator[TextBlock]:
    used = sorted({place for _, cells in rows for place, cell in enumerate(cells) if cell})

    def line(cells: list[str]) -> str:
        return " | ".join(" ".join(cells[place].split()) for place in used if place < len(cells)).rstrip(" |")

    rows = [row for row in rows if any(row[1])]
    header = tables.header_place(rows)
    # Years can head columns; other numbers mean that there is no header.
    headless = bool(rows) and any(re.fullmatch(r"(?![12]\d{3}$)-?\d[\d.,]*", cell) for cell in rows[header][1])
    for place, (number, cells) in enumerate(rows):
        if headless and place >= header:
            yield TextBlock(line(cells), unit, number)
        elif place > header:
            yield TextBlock(line(cells), unit, number, line(rows[header][1]))
        elif place < header or place == len(rows) - 1:
            yield TextBlock(
                line(cells) if sum(map(bool, cells)) > 1 else " ".join("".join(cells).split()), unit, number
            )


def csv(text: str, name: str) -> Iterator[TextBlock]:
    rows = tables.read_csv(text, name)
    yield from table(rows)
    sheet = SheetCells(
        PurePath(name).stem, cast(list[CellRow], rows), decimal_comma=tables.delimiter_of(text) == ";"
    )
    yield TextBlock("", "row", 0, sheet=sheet)
