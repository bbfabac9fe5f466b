"""Runs one query, in a process of its own that holds nothing but copies of the tables that it names.

It takes a line of JSON on stdin, then each table's packed rows, and prints JSON: the result, or {"error"}.
"""

import json
import math
import sqlite3
import sys
import zlib
from typing import IO, Any

MAX_MEMORY_BYTES = 10**9
_LONGEST_VALUE = 10**6
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_DIGITS = 12  # a long sum's last digits are rounding errors


def _load(connection: sqlite3.Connection, tables: list[dict[str, Any]], packed: IO[bytes]) -> None:
    for table in tables:
        connection.execute("ATTACH ':memory:' AS packed")
        connection.deserialize(zlib.decompress(packed.read(table["size"])), name="packed")
        connection.execute(table["definition"])
        connection.execute(f"INSERT INTO main.{table['quoted']} SELECT * FROM packed.`rows`")
        connection.execute("DETACH packed")


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.hex()
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return None
    rounded = float(f"{value:.{_DIGITS}g}") if abs(value) < 10 ** (_DIGITS - 2) else round(value, 2)
    return int(rounded) if rounded.is_integer() and abs(rounded) < 2**53 else rounded


def _run(connection: sqlite3.Connection, task: dict[str, Any]) -> dict[str, Any]:
    read: set[tuple[str, str]] = set()

    def authorise(action: int, table: str | None, column: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ:
            if str(table).lower().startswith(("sqlite_", "pragma_")):
                return sqlite3.SQLITE_DENY
            read.add((str(table), str(column)))
        return sqlite3.SQLITE_OK if action in _READS else sqlite3.SQLITE_DENY

    connection.execute("PRAGMA query_only = ON")
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
    connection.set_authorizer(authorise)
    cursor = connection.execute(task["sql"])
    if not cursor.description:
        raise sqlite3.DatabaseError("not authorized")
    result: dict[str, Any] = {"columns": [column[0] for column in cursor.description], "rows": [], "cut": False}
    size = 0
    for row in cursor:
        size += sum(len(str(value)) for value in row)
        if len(result["rows"]) == task["rows"] or size > task["characters"]:
            result["cut"] = True
            break
        result["rows"].append(list(map(_plain, row)))
    try:
        [(result["kept"],)] = connection.execute(task["counting"])
    except (sqlite3.Error, ValueError):  # there is no such query, or it leans on an alias
        result["kept"] = None
    return result | {"read": sorted(read)}


def main() -> None:
    task = json.loads(sys.stdin.buffer.readline())
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.execute("PRAGMA temp_store = MEMORY")  # a sort must leave no rows on the disk
    connection.execute(f"PRAGMA hard_heap_limit = {MAX_MEMORY_BYTES}")
    try:
        _load(connection, task["tables"], sys.stdin.buffer)
        result = _run(connection, task)
    except zlib.error:
        result = {"error": "damaged"}
    except MemoryError:
        result = {"error": "out of memory"}
    except (sqlite3.Error, ValueError) as error:
        result = {"error": str(error)}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
