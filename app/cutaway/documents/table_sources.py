"""Tables and the results of queries, as sources that a model is given and a reply can cite."""

from collections.abc import Sequence

from ..text.wording import count
from .citations import Source
from .tables.result import QueryResult, as_shown
from .tables.table import Table, cell_text

KEPT_ROWS = 1000  # of a result, in a chat
GIVEN_ROWS = 40
_LONGEST_CELL = 200


def _about(table: Table, location: str, text: str, result: QueryResult | None = None) -> Source:
    return Source(
        path=table.path,
        signature=table.signature,
        parts=1,
        location=location,
        text=text,
        table=table.name,
        result=result,
    )


def of_table(table: Table) -> Source:
    return _about(table, f"the columns of {table.name}", table.description())


def _lines(result: QueryResult, most: int) -> list[str]:
    if result.error:
        return [f"The query failed: {result.error}", "So no total or count is known. Say that, and do not guess."]
    # With their thousands set apart, since a model that does that itself can slip by a digit.
    rows = [[cell_text(as_shown(cell), _LONGEST_CELL) or "nothing" for cell in row] for row in result.rows[:most]]
    if len(result.rows) == 1:
        return [f"{name} = {cell}" for name, cell in zip(result.columns, rows[0], strict=True)]
    if not rows:
        return ["No row matches."]
    lines = [" | ".join(row) for row in (result.columns, *rows)]
    is_whole = len(rows) == len(result.rows) and not result.cut
    total = "more than " * result.cut + count(len(result.rows), "row")
    return lines if is_whole else [*lines, f"These are only the first {len(rows):,} of {total}."]


def of_result(result: QueryResult, tables: Sequence[Table], most_rows: int = GIVEN_ROWS) -> Source:
    """It is filed under the first of `tables` that it read."""
    table = next((table for table in tables if table.path in result.paths), tables[0])
    heading = "" if result.error else f"{result.account}\nIts exact result:"
    text = "\n".join(filter(None, [f"Query: {result.sql}", heading, *_lines(result, most_rows)]))
    return _about(table, "a query", text, result)
