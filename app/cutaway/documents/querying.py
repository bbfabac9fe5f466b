"""Running a query on the tables of some indexes, within limits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import AppError
from ..text.wording import count
from ..waiting import NEVER, Cancel
from . import isolation
from .index import Index
from .tables import sql
from .tables.isolated import MAX_MEMORY_BYTES
from .tables.result import QueryResult
from .tables.table import Table, named

MAX_SECONDS = 10
LONGEST_QUERY = 10_000
MOST_ROWS = 10_000
_CHARACTERS_A_ROW = 500  # on average
_TOO_LARGE = "needs more than {}. Make it simpler, or narrow it with WHERE."
_ONLY_READS = "A query can only read the tables. Write one SELECT statement."


@dataclass(frozen=True, slots=True)
class Tables:
    """The tables of some indexes, each under a name of its own."""

    indexes: dict[Table, Index]

    @classmethod
    def of(cls, indexes: Sequence[Index]) -> "Tables":
        """A file that is in two of them counts once."""
        found: list[tuple[Table, Index]] = []
        for index in indexes:
            known = {table.path for table, _ in found}
            found += [(table, index) for table in index.tables() if table.path not in known]
        return cls(dict(zip(named([table for table, _ in found]), (index for _, index in found), strict=True)))

    @property
    def all(self) -> list[Table]:
        return list(self.indexes)

    def _explained(self, error: str, used: Sequence[Table]) -> str:
        if error == "damaged":
            return "A table's copy is damaged. Remove its file from the chat or the collection, and add it again."
        if error == "out of memory":
            return "The query " + _TOO_LARGE.format(f"{MAX_MEMORY_BYTES // 10**9} GB of memory")
        if any(words in error for words in ("authoriz", "prohibited", "one statement", "readonly", "be modified")):
            return _ONLY_READS
        if error.startswith("no such table"):
            return f"{error}. The tables are: {', '.join(table.name for table in self.all[:30]) or 'none'}."
        if error.startswith("no such column") and used:
            names = ", ".join([sql.written(column.name) for table in used for column in table.columns][:60])
            return f"{error}. The columns are: {names}. A text goes in single quotes."
        return f"{error}."

    def query(self, statement: str, cancel: Cancel = NEVER, most_rows: int = MOST_ROWS) -> QueryResult:
        """Raises AppError, with what to change."""
        if len(statement) > LONGEST_QUERY:
            raise AppError(f"The query is longer than {LONGEST_QUERY:,} characters. Shorten it.")
        mentioned = sql.names_in(statement)
        used = [table for table in self.all if table.name.casefold() in mentioned]
        _refuse_sums_of_text(statement, used)
        _refuse_numbers_as_names(statement, used)
        packed = [self.indexes[table].packed_rows(table) for table in used]
        task = {
            "sql": sql.strict(statement),
            "counting": sql.counting(sql.strict(statement)),
            "rows": most_rows,
            "characters": most_rows * _CHARACTERS_A_ROW,
            "tables": [
                {"quoted": sql.quoted(table.name), "definition": table.definition(table.name), "size": len(rows)}
                for table, rows in zip(used, packed, strict=True)
            ],
        }
        data = b"".join([json.dumps(task).encode(), b"\n", *packed])
        try:
            output = isolation.run(isolation.QUERY, data, cancel, MAX_SECONDS, 2 * MAX_MEMORY_BYTES)
        except isolation.OverLimitError as limit:
            raise AppError("The query " + _TOO_LARGE.format(limit)) from None
        result = json.loads(output or '{"error": "out of memory"}')
        if "error" in result:
            raise AppError(self._explained(result["error"], used))
        read = {(table.casefold(), column) for table, column in result["read"]}
        if "join" not in mentioned:  # SQLite does not report the columns of a USING
            used = [table for table in used if any(name == table.name.casefold() for name, _ in read)]
        cut = f" The result is cut off after {count(len(result['rows']), 'row')}."
        return QueryResult(
            sql=statement,
            columns=tuple(result["columns"]),
            rows=tuple(map(tuple, result["rows"])),
            cut=result["cut"],
            kept=result["kept"],
            account=_account(used, read, result["kept"]) + cut * result["cut"],
            paths=tuple(dict.fromkeys(table.path for table in used)),
        )


def _refuse_sums_of_text(statement: str, used: Sequence[Table]) -> None:
    """SQLite would take each text for 0, or for the digits that it begins with."""
    columns = [column for table in used for column in table.columns]
    for name in sql.summed_in(statement):
        meant = [column for column in columns if column.name.casefold() == name]
        if meant and all(column.type != "number" for column in meant):
            raise AppError(
                f"“{meant[0].name}” does not hold numbers, so it cannot be summed. {meant[0].note}".strip()
            )


def _refuse_numbers_as_names(statement: str, used: Sequence[Table]) -> None:
    """SQLite would take a column called 2023 for that number, in every row."""
    for name in sorted(
        sql.bare_numbers_in(statement) & {column.name for table in used for column in table.columns}
    ):
        raise AppError(f"Write {sql.quoted(name)} for the column of that name, or {name}.0 for the number.")


def _account(used: Sequence[Table], read: set[tuple[str, str]], kept: int | None) -> str:
    if not used:
        return "It read no table."
    if len(used) == 1 and kept is not None and kept < used[0].rows:
        counted = f"Counted {kept:,} of the {count(used[0].rows, 'row')} of {used[0].name}."
    else:
        verb = "Counted" if len(used) == 1 and kept is not None else "Drew on"
        wholes = (f"all {count(table.rows, 'row')} of {table.name}" for table in used)
        counted = f"{verb} {', and '.join(wholes)}."
    doubts = [
        column.note for table in used for column in table.columns if (table.name.casefold(), column.name) in read
    ]
    return " ".join(filter(None, dict.fromkeys([counted, *(table.note for table in used), *doubts])))
