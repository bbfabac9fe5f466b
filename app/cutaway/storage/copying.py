"""A database copied row by row, into or out of encryption. SQLite's own backup cannot cross between the two."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from .lock import vault

if TYPE_CHECKING:
    from .lock.data_key import DataKey

_STEPS_A_REPORT = 20_000


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _copy_schema(copy: sqlite3.Connection) -> None:
    """In its first order, so that each table has the root page by which a repair knows it."""
    entries = copy.execute("SELECT name, sql FROM old.sqlite_master WHERE sql NOT NULL ORDER BY rowid").fetchall()
    for name, definition in entries:
        if not copy.execute("SELECT 1 FROM main.sqlite_master WHERE name = ?", (name,)).fetchone():
            copy.execute(definition)  # FTS5 and AUTOINCREMENT make further tables by themselves


def copy_database(source: Path, target: Path, key: "DataKey | None", advance: Callable[[], None]) -> None:
    """Into a new file, under `key`. A source that is damaged raises SQLCipher's error."""
    source_key = vault.key().for_sqlcipher if vault.is_encrypted(source) else ""
    with closing(vault.connect_with_sqlcipher(target, key)) as copy:
        copy.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY; PRAGMA fullfsync = ON;")
        copy.execute("ATTACH ? AS old KEY ?", (str(source), source_key))
        copy.set_progress_handler(advance, _STEPS_A_REPORT)
        # A copy of a damaged file would look whole, and lack rows without a sign.
        if copy.execute("PRAGMA old.integrity_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it is damaged")
        copy.execute("PRAGMA old.wal_checkpoint(TRUNCATE)").fetchall()
        [version] = copy.execute("PRAGMA old.user_version").fetchone()
        _copy_schema(copy)
        query = (
            "SELECT name FROM old.sqlite_master WHERE type = 'table' AND rootpage ORDER BY name = 'sqlite_sequence'"
        )
        with copy:
            for table in [_quoted(name) for (name,) in copy.execute(query)]:
                copy.execute(f"DELETE FROM main.{table}")
                copy.execute(f"INSERT INTO main.{table} SELECT * FROM old.{table}")
        copy.execute(f"PRAGMA main.user_version = {version}")
