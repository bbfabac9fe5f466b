"""What a query gave, and the forms in which it is shown, copied and saved."""

import csv
import io
from dataclasses import dataclass

Shown = str | int | float | None
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_shown(cell: Shown, *, decimals: int = 0, is_label: bool = False) -> str:
    """On one line. Thousands are set apart, but not in what may be a year or an id."""
    if cell is None or isinstance(cell, str):
        return " ".join((cell or "").split())
    if is_label or (isinstance(cell, int) and not decimals and abs(cell) < 10_000):
        return str(cell)
    if "e" in (text := f"{cell:,.15g}"):
        return text
    whole, _, fraction = text.partition(".")
    return f"{whole}.{fraction.ljust(min(decimals, 2), '0')}".rstrip(".")


@dataclass(frozen=True, slots=True, kw_only=True)
class QueryResult:
    """A query with its rows, or with why it failed."""

    sql: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[Shown, ...], ...] = ()
    cut: bool = False  # it had more rows than a result may hold
    kept: int | None = None  # how many of the table's rows met its conditions, where that is known
    account: str = ""  # how many rows were counted, and any doubt about them
    paths: tuple[str, ...] = ()  # of the files that it read
    error: str = ""

    def as_csv(self, delimiter: str = ",") -> str:
        """A spreadsheet would run a text that begins like a formula, so it gets an apostrophe."""
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(
            [
                f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
                for cell in row
            ]
            for row in (self.columns, *self.rows)
        )
        return text.getvalue()
