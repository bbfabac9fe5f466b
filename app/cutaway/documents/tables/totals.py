"""The rows of a table that are not data: totals, subtotals, and notes."""

import math
import re
from collections.abc import Sequence

from ..passages import CellRow
from .columns import Column, Value
from .layout import filled

_WORDS = (
    r"(?:grand |sub[- ]?|sous-)?totals?|sum|average|(?:gesamt|zwischen)?summe|(?:ins)?gesamt|total général|totale|"
    r"totaal|totalt|suma|soma|summa|razem|celkem|toplam|итого|всего|合计|总计|小计|合計|総計|小計|합계|المجموع|الإجمالي"
)
_NAMED = re.compile(rf"\W*(?:{_WORDS})\W*", re.IGNORECASE)
_MENTIONED = re.compile(
    rf"^\W*(?:{_WORDS})\b|\b(?:{_WORDS})\W*$", re.IGNORECASE
)  # “Fuel total”, but “Total Gym” too
_NO_COINCIDENCE = 8  # so many rows do not add up to the next by chance
_LONGEST_LABEL = 60


class _Sums:
    """Running sums of the columns of numbers, over the rows that are data."""

    def __init__(self, columns: Sequence[Sequence[Value]]) -> None:
        self._columns = columns
        self._marks = [(0, [0.0] * len(columns))]  # at the start and at the latest totals: rows so far, and sums
        self._now = self._marks[0]
        self._next = 0

    def rows_summed_by(self, place: int) -> int:
        """How many of the rows above add up to this one, in some column. Ask in the rows' order."""
        rows, sums = self._now
        added = (math.fsum(filter(None, column[self._next : place])) for column in self._columns)  # type: ignore[arg-type]
        self._now = rows + place - self._next, [one + other for one, other in zip(sums, added, strict=True)]
        self._next = place
        rows, sums = self._now
        for earlier_rows, earlier_sums in self._marks:
            for column, total, earlier in zip(self._columns, sums, earlier_sums, strict=True):
                value = column[place]
                if value and isinstance(value, float) and math.isclose(value, total - earlier, rel_tol=1e-6):
                    return rows - earlier_rows
        return 0

    def leave_out(self, place: int) -> None:
        self._next = place + 1
        self._marks[1:] = [*self._marks[1:], self._now][-30:]


def totals_in(rows: Sequence[CellRow], typed: Sequence[tuple[Column, list[Value]]]) -> set[int]:
    """Their places. A shop may be called Total, so a label is not enough: the row must add up, or stand apart."""
    labelled = [place for place, (column, _) in enumerate(typed) if column.type != "number"]
    labels = {
        cell
        for place in range(len(typed))
        for cell in {cells[place] for _, cells in rows}
        if isinstance(cell, str) and len(cell) < _LONGEST_LABEL and _MENTIONED.search(cell)
    }
    sums = _Sums([values for column, values in typed if column.type == "number"])
    usual = sorted(sum(bool(cells[place]) for place in labelled) for _, cells in rows[:50])
    usual_labels = usual[len(usual) // 2] if usual else 0
    found: set[int] = set()
    for place, (_, cells) in enumerate(rows):
        own = labels.intersection(cells) if labels else ()
        is_last = place == len(rows) - 1
        if not (own or is_last):
            continue
        others = sum(bool(cells[column]) and cells[column] not in own for column in labelled)
        is_bare = others + bool(own) < usual_labels or not labelled
        summed = sums.rows_summed_by(place)
        if own:
            is_named = any(isinstance(cell, str) and _NAMED.fullmatch(cell) for cell in own)
            is_at_an_end = place == 0 or place >= len(rows) - 3
            is_total = summed > 1 or (not others and (is_bare or (is_named and (is_at_an_end or summed > 0))))
        else:
            is_total = summed >= (2 if is_bare and labelled else _NO_COINCIDENCE)
        if is_total and len(labelled) < len(typed):
            found.add(place)
            sums.leave_out(place)
    return found


def notes_in(rows: Sequence[CellRow], typed: Sequence[tuple[Column, list[Value]]]) -> set[int]:
    """The places of lone texts: where a value belongs, or at the foot after a blank row or a total."""
    if len(typed) < 2:
        return set()
    lone = {
        place: column
        for place, row in enumerate(rows)
        if row[1].count("") == len(typed) - 1 and isinstance(row[1][column := filled(row)[0]], str)
    }
    found = {place for place, column in lone.items() if typed[column][1][place] is None}
    foot = len(rows)
    while (foot - 1 in lone and typed[lone[foot - 1]][0].type == "text") or foot - 1 in found:
        foot -= 1
    for place in range(max(foot, 1), len(rows)):
        follows_total = any(isinstance(cell, str) and _NAMED.fullmatch(cell) for cell in rows[place - 1][1])
        if follows_total or rows[place][0] > rows[place - 1][0] + 1:
            return found | set(range(place, len(rows)))
    return found
