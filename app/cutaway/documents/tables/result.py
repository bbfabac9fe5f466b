"""What a query gave, and the forms in which it is shown, copied and saved."""

import csv
import io
from dataclasses import dataclass

Shown = str | int | float | None
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
