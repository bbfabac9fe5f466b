"""From the cells of a table's columns to their types and their real values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from ...text.wording import count
from ..passages import Cell
from . import dates, numbers

Value = str | float | None
Kind = Literal["number", "date", "text"]

_NOTHING = re.compile(r"[$€£¥\s]*[-–—]+[$€£¥\s]*|n/?a|null|none|nan|", re.IGNORECASE)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # as East Asian keyboards type digits
_NUMBERING = re.compile(r"(?:.* )?(?:version|release|section|clause|chapter)", re.IGNORECASE)  # 1.10 is not 1.1
_SAMPLE = 300  # cells that show whether a column is worth parsing
_FEW_CHOICES = 24


@dataclass(frozen=True, slots=True)
class Column:
    """What is known of a column, apart from its values."""

    name: str
    type: Kind
    unit: str = ""  # a currency or a measure. With "%", the values are fractions
    note: str = ""  # a doubt about its values, in a sentence
    choices: tuple[str, ...] = ()  # all the texts in it, if they are few and they repeat


def _shortened(text: str) -> str:
    return text if len(text) <= 30 else f"{text[:29]}…"


def as_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell[0]:.15g}"


def _narrow(text: str) -> str:
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def _number(cell: Cell) -> numbers.Number | None:
    return numbers.read(_narrow(cell)) if isinstance(cell, str) else numbers.Number(cell[0], cell[0], cell[1])


def _date(cell: Cell) -> dates.Date | None:
    return dates.read(_narrow(cell)) if isinstance(cell, str) else None


def kind_of(cell: Cell) -> Kind:
    return "number" if _number(cell) else "date" if _date(cell) else "text"


class _Parsed:
    """A column's distinct cells, each read in both of the ways that its kind can be written."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        counts = Counter(cells)
        self.filled = {cell: times for cell, times in counts.items() if not _NOTHING.fullmatch(as_text(cell))}
        sample = list(islice(self.filled, 0, None, len(self.filled) // _SAMPLE + 1))
        kinds = Counter(kind for kind in map(kind_of, sample) if kind != "text")
        self.kind: Kind = max(kinds, key=kinds.__getitem__, default="text")
        if self.kind == "number" and any(isinstance(cell, str) and numbers.is_code(cell) for cell in self.filled):
            self.kind = "text"
        read = _number if self.kind == "number" else _date
        every = () if self.kind == "text" else self.filled
        self.readings = {cell: found for cell in every if (found := read(cell))}
        self.units = {found.unit for found in self.readings.values() if isinstance(found, numbers.Number)}
        self.odd = [cell for cell in self.filled if cell not in self.readings]
        # The ways, by their place in a reading, for which some cell can be read in no other.
        self.proven = {way for found in self.readings.values() for way in (0, 1) if found[1 - way] is None}
        self.doubtful = [
            cell for cell, found in self.readings.items() if None not in found and found[0] != found[1]
        ]

    def times(self, cells: Iterable[Cell]) -> int:
        return sum(map(self.filled.__getitem__, cells))


def _as_written(name: str, parsed: _Parsed, note: str = "") -> tuple[Column, list[Value]]:
    values: list[Value] = [as_text(cell) or None for cell in parsed.cells]
    distinct = [value for value in dict.fromkeys(values) if isinstance(value, str)]
    are_choices = len(distinct) <= min(_FEW_CHOICES, len(values) // 2) and all(len(text) < 40 for text in distinct)
    return Column(name, "text", note=note, choices=tuple(sorted(distinct)) if are_choices else ()), values


def _doubts(name: str, parsed: _Parsed, units: Sequence[str]) -> Iterable[str]:
    if parsed.odd:
        odd = count(parsed.times(parsed.odd), "cell")
        example = _shortened(as_text(parsed.odd[0]))
        yield f"“{name}” is mixed: {odd} with no {parsed.kind}, such as “{example}”, counted as empty."
    if len(units) > 1:
        yield f"“{name}” mixes {' and '.join(units[:4])}, and nothing is converted."


def _typed(name: str, parsed: _Parsed, proven: set[int], usual: int | None) -> tuple[Column, list[Value]]:
    """`proven` has the ways that the whole table shows, and `usual` the one to take if it shows none."""
    if (
        parsed.kind == "number"
        and _NUMBERING.fullmatch(name)
        and any("." in as_text(cell) for cell in parsed.filled)
    ):
        return _as_written(name, parsed)
    read, odd = parsed.times(parsed.readings), parsed.times(parsed.odd)
    units = sorted(parsed.units - {""})
    has_unlike_measures = len(units) > 1 and not all(map(numbers.CURRENCY.fullmatch, units))
    if read <= odd or has_unlike_measures:
        is_mixed = read * 5 > odd
        return _as_written(name, parsed, f"“{name}” is mixed, so it is kept as text." * is_mixed)
    ways = parsed.proven or proven
    way = min(ways) if len(ways) == 1 else usual if not parsed.proven else None
    if way is None and parsed.doubtful:
        example = as_text(parsed.doubtful[0])
        doubt = "day and month cannot be told apart" if parsed.kind == "date" else "the decimal mark is unclear"
        return _as_written(name, parsed, f"In “{name}”, {doubt} (as in {example}), so it is kept as text.")
    first = way or 0
    value_of = {
        cell: found[1 - first] if found[first] is None else found[first] for cell, found in parsed.readings.items()
    }
    column = Column(name, parsed.kind, units[0] if len(units) == 1 else "", " ".join(_doubts(name, parsed, units)))
    return column, list(map(value_of.get, parsed.cells))


def typed(
    names: Sequence[str], cells: Iterable[Sequence[Cell]], decimal_comma: bool
) -> list[tuple[Column, list[Value]]]:
    """`cells` are by column. One column's 1.234,5 or 27/12 shows how to read another's 1.234 or 03/04."""
    columns = list(map(_Parsed, cells))
    found = []
    for name, parsed in zip(names, columns, strict=True):
        alike = [other for other in columns if other.kind == parsed.kind and len(other.readings) > len(other.odd)]
        proven = {way for other in alike for way in other.proven}
        found.append(_typed(name, parsed, proven, int(decimal_comma) if parsed.kind == "number" else None))
    return found
