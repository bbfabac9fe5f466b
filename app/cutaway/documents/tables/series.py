"""A result of labels and numbers, as a chart needs it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from .result import QueryResult, Shown, as_shown

_MOST_SERIES = 3


@dataclass(frozen=True, slots=True)
class Series:
    """One column of numbers, beside the labels of the result's first column."""

    name: str
    labels: list[str]
    values: list[float | None]
    places: list[float]  # along a line, from 0 to 1

    @property
    def ticks(self) -> list[float]:
        """Round numbers, evenly apart, that span the values and zero."""
        known = [0.0, *(value for value in self.values if value is not None)]
        span = (max(known) / 4 - min(known) / 4) or 0.25
        power = 10.0 ** math.floor(math.log10(span))
        step = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= span)
        first, last = math.floor(min(known) / step), math.ceil(max(known) / step)
        return [number * step for number in range(first, max(last, first + 1) + 1)]


def _position(label: Shown) -> float:
    if not isinstance(label, str):
        return float(label)  # type: ignore[arg-type]
    if label.isdecimal():
        return float(label)
    moment = datetime.fromisoformat(f"{label}-01" if len(label) == len("2025-03") else label)
    return (moment - datetime.min).total_seconds()


def _places(labels: list[Shown]) -> list[float]:
    """Dates and numbers stand at their true distances. Other labels are evenly apart."""
    positions = [float(place) for place in range(len(labels))]
    with suppress(TypeError, ValueError):
        positions = list(map(_position, labels))
    first, last = min(positions), max(positions)
    return [(position - first) / (last - first or 1) for position in positions]


def series_of(result: QueryResult) -> list[Series]:
    """None if it cannot be charted."""
    if len(result.rows) < 2:
        return []
    labels, *columns = (list(column) for column in zip(*result.rows, strict=True))
    texts, places = [as_shown(label, is_label=True) for label in labels], _places(labels)
    return [
        Series(name, texts, [None if value is None else float(value) for value in column], places)
        for name, column in zip(result.columns[1:], columns, strict=True)
        if any(value is not None for value in column)
        and all(value is None or (not isinstance(value, str) and abs(value) < 1e300) for value in column)
    ][:_MOST_SERIES]
