"""A sheet's cells, as they are shown and as they really are. Every workbook's reader fills one."""

from collections.abc import Iterator
from typing import TypeVar

from ...text.wording import count
from ..passages import Cell, SheetCells, TextBlock
from . import plain
from .shown import Unread

_Content = TypeVar("_Content", str, Cell)
_LONGEST_MERGE = 10_000


def _row(rows: dict[int, list[_Content]], number: int, column: int) -> list[_Content]:
    cells = rows.setdefault(number, [])
    cells += [""] * (column + 1 - len(cells))
    return cells


class SheetGrid:
    """Rows count from 1, as a spreadsheet shows them, and columns from 0."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        self._texts: dict[int, list[str]] = {}
        self._values: dict[int, list[Cell]] = {}

    def put(self, row: int, column: int, text: str, value: Cell = "") -> None:
        """`value` is for a number or a date, which its format may show rounded."""
        _row(self._texts, row, column)[column] = text
        _row(self._values, row, column)[column] = value or text

    def remark(self, row: int, column: int, text: str) -> None:
        """It is read after the cell, and is no part of its value."""
        cells = _row(self._texts, row, column)
        cells[column] = f"{cells[column]} {text}".strip()

    def merge_down(self, first: int, last: int, column: int) -> None:
        """A label that reaches down belongs to all those rows. A number still counts once."""
        text = _row(self._texts, first, column)[column]
        value = _row(self._values, first, column)[column]
        for row in range(first + 1, min(last, first + _LONGEST_MERGE) + 1):
            if row in self._texts and not (cells := _row(self._texts, row, column))[column]:
                cells[column] = text
                _row(self._values, row, column)[column] = value if isinstance(value, str) else ""

    def _visible(self, rows: dict[int, list[_Content]]) -> list[tuple[int, list[_Content]]]:
        hidden = self.hidden_columns
        return [
            (number, [cell for place, cell in enumerate(cells) if place not in hidden] if hidden else cells)
            for number, cells in sorted(rows.items())
            if number not in self.hidden_rows
        ]

    def blocks(self, unread: Unread) -> Iterator[TextBlock]:
        rows = sum(any(self._texts.get(row, ())) for row in self.hidden_rows)
        every = self._texts.values() if self.hidden_columns else ()
        used = {place for cells in every for place, cell in enumerate(cells) if cell}
        unread.add("hidden row", rows)
        unread.add("hidden column", len(used & self.hidden_columns))
        unit = f"sheet {self.name}, row"
        yield from plain.table(self._visible(self._texts), unit)
        note = f"Left out {count(rows, 'hidden row')}." * bool(rows)
        yield TextBlock("", unit, 0, sheet=SheetCells(self.name, self._visible(self._values), note=note))
