"""The rows of a table that are not data: totals, subtotals, and notes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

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
_STATISTIC = re.compile(  # Max may be a person, so these count only at the foot
    r"\W*(?:min(?:imum)?|max(?:imum)?|mean|avg|median|count|st(?:d|andard)?\W*dev(?:iation)?|"
    r"net(?: \w+)?|balance(?: due)?|amount due|difference)\W*",
    re.IGNORECASE,
)
_BALANCE = re.compile(
    r"\W*(?:(?:opening|closing|previous|starting|ending) balance|(?:balance )?(?:carried|brought) (?:forward|down))\W*",
    re.IGNORECASE,
)
_EVERYTHING = re.compile(r"\W*(?:all|overall)\b", re.IGNORECASE)
_NO_COINCIDENCE = 8  # so many rows do not add up to the next by chance
_LONGEST_FOOT = 10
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


@dataclass(slots=True)
class Totals:
    """The places of the rows that sum up others, and of those that may."""

    sure: set[int] = field(default_factory=set)
    doubtful: set[int] = field(default_factory=set)


def _is_called(cells: Sequence[object], *patterns: re.Pattern[str]) -> bool:
    return any(isinstance(cell, str) and pattern.fullmatch(cell) for cell in cells for pattern in patterns)


def _foot(rows: Sequence[CellRow], names: Sequence[str]) -> range:
    """The last rows, from a total or a blank row on, if each is a statistic or lacks the first column's label."""
    of_a_column = re.compile(rf"(?:{_WORDS}) (?:{'|'.join(map(re.escape, names))})\W*", re.IGNORECASE)
    start = len(rows)
    for place in reversed(range(len(rows))[1:][-_LONGEST_FOOT:]):
        number, cells = rows[place]
        is_statistic = _is_called(cells[:1], _STATISTIC)
        leading = [cells[column] for column in filled(rows[place])[:1]]
        if _is_called(leading, _NAMED, of_a_column) or (is_statistic and number > rows[place - 1][0] + 1):
            start = place
        elif cells[0] and not is_statistic:
            break
    return range(start, len(rows))


def _sums_the_rest(first: CellRow, numbers: Sequence[Sequence[Value]]) -> bool:
    """As “All regions” does above its regions."""
    for head, *rest in numbers:
        if not (isinstance(head, float) and math.isclose(head, math.fsum(filter(None, rest)), rel_tol=1e-6)):  # type: ignore[arg-type]
            return False
    is_labelled = any(isinstance(cell, str) and _EVERYTHING.match(cell) for cell in first[1])
    summed = sum(len(list(filter(None, column[1:]))) for column in numbers)
    return summed >= (2 if is_labelled else _NO_COINCIDENCE)


def totals_in(rows: Sequence[CellRow], typed: Sequence[tuple[Column, list[Value]]]) -> Totals:
    """A shop may be called Total, so a label is not enough: the row must add up, or stand apart."""
    labelled = [place for place, (column, _) in enumerate(typed) if column.type != "number"]
    numbers = [values for column, values in typed if column.type == "number"]
    found = Totals()
    if not (rows and numbers):
        return found
    texts = {
        cell
        for place in range(len(typed))
        for cell in {cells[place] for _, cells in rows}
        if isinstance(cell, str) and len(cell) < _LONGEST_LABEL
    }
    labels = {text for text in texts if _MENTIONED.search(text) or _BALANCE.fullmatch(text)}
    foot = _foot(rows, [column.name for column, _ in typed])
    sums = _Sums(numbers)
    usual = sorted(sum(bool(cells[place]) for place in labelled) for _, cells in rows[:50])
    usual_labels = usual[len(usual) // 2]
    for place, (_, cells) in enumerate(rows):
        own = labels.intersection(cells) if labels else set()
        if not (own or place in (0, len(rows) - 1) or place in foot):
            continue
        others = sum(bool(cells[column]) and cells[column] not in own for column in labelled)
        is_bare = others + bool(own) < usual_labels or not labelled
        summed = sums.rows_summed_by(place)
        is_named = _is_called(list(own), _NAMED)
        if place in foot or _is_called(list(own), _BALANCE) or (not place and _sums_the_rest(rows[0], numbers)):
            is_total = True
        elif not own:
            is_total = summed >= (2 if is_bare and labelled else _NO_COINCIDENCE)
        elif others and not (is_bare or is_named):  # it has a date or the like, as the other rows do
            is_total = summed >= _NO_COINCIDENCE // 2
        else:
            is_total = summed > 1 or (not others and (is_bare or (is_named and (not place or summed > 0))))
        if is_total:
            found.sure.add(place)
            sums.leave_out(place)
        elif own and (summed > 1 or not others):
            found.doubtful.add(place)
    return found


def notes_in(rows: Sequence[CellRow], typed: Sequence[tuple[Column, list[Value]]]) -> set[int]:
    """The places of lone texts: where a value belongs, over sections, or at the foot after a blank row or a total."""
    if len(typed) < 2:
        return set()
    lone = {
        place: column
        for place, row in enumerate(rows)
        if row[1].count("") == len(typed) - 1 and isinstance(row[1][column := filled(row)[0]], str)
    }
    found = {place for place, column in lone.items() if typed[column][1][place] is None}
    over_sections = {
        place
        for place, column in lone.items()
        if not column and place + 1 < len(rows) and place + 1 not in lone
        if not place or rows[place][0] > rows[place - 1][0] + 1
    }
    if 0 in over_sections and len(over_sections) > 1:
        found |= over_sections
    foot = len(rows)
    while (foot - 1 in lone and typed[lone[foot - 1]][0].type == "text") or foot - 1 in found:
        foot -= 1
    for place in range(max(foot, 1), len(rows)):
        if _is_called(rows[place - 1][1], _NAMED) or rows[place][0] > rows[place - 1][0] + 1:
            return found | set(range(place, len(rows)))
    return found
