"""CSV as spreadsheets save it: any common delimiter, and a title above the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from ..errors import AppError
from .textfile import MAX_BYTES

Row = tuple[int, list[str]]  # with its number, as a spreadsheet shows it
_DECLARED = re.compile(r'"?sep=(.)"?\n')


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_BYTES)
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def delimiter_of(text: str) -> str:
    if declared := _DECLARED.match(text):
        return declared[1]

    def fitness(delimiter: str) -> int:
        widths = Counter(len(row) for row in islice(_rows(text[:200_000], delimiter), 100) if len(row) > 1)
        return max(widths.values(), default=0)

    # The comma comes last, since it ties with the true delimiter where every row has a decimal comma.
    return max("\t;|,", key=fitness) if any(map(fitness, "\t;|,")) else ","


def _check_quotes(text: str, delimiter: str) -> None:
    """A quote that is never closed would swallow the rest of the file. Other stray ones do no harm."""
    whole = 0
    try:
        for _ in _rows(text, delimiter, strict=True):
            whole += 1
    except csv.Error as error:
        if "end of data" in str(error):
            raise ValueError(f"a quote in row {whole + 1} is never closed") from None


def read_csv(text: str, name: str) -> list[Row]:
    """The rows that hold anything."""
    try:
        delimiter = delimiter_of(text)
        text = text[declared.end() :] if (declared := _DECLARED.match(text)) else text
        _check_quotes(text, delimiter)
        rows = [
            (number, [cell.strip() for cell in row]) for number, row in enumerate(_rows(text, delimiter), start=1)
        ]
    except (csv.Error, ValueError) as error:
        raise AppError(f"{name} is not valid CSV ({error}). Save it again from a spreadsheet.") from None
    return [row for row in rows if any(row[1])]


def header_place(rows: Sequence[Row]) -> int:
    """Titles and notes above a header fill fewer cells than the table's rows do."""
    filled = [sum(map(bool, cells)) for _, cells in rows[:50]]
    usual = sorted(filled)[len(filled) * 2 // 3] if filled else 0
    return next((place for place, count in enumerate(filled) if count >= min(usual, max(2, usual / 2))), 0)
