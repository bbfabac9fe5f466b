"""The SQLite file: its schema, its versions, and what happens when it is damaged."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..errors import StorageError
from ..storage import paths

# Version n is reached by running the first n scripts. A released script never changes.
MIGRATIONS = [
    """
    CREATE TABLE chats (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        title TEXT NOT NULL,
        named INTEGER NOT NULL,
        pinned INTEGER NOT NULL,
        folder TEXT NOT NULL,
        created REAL NOT NULL,
        updated REAL NOT NULL,
        deleted REAL,
        leaf INTEGER,
        settings TEXT NOT NULL,
        draft TEXT NOT NULL
    );
    CREATE INDEX chats_listed ON chats (pinned DESC, folder = '', folder, updated DESC) WHERE deleted IS NULL;
    CREATE INDEX chats_deleted ON chats (deleted) WHERE deleted IS NOT NULL;
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        chat TEXT NOT NULL,
        parent INTEGER,
        role TEXT NOT NULL,
        status TEXT NOT NULL,
        pinned INTEGER NOT NULL,
        created REAL NOT NULL,
        info TEXT NOT NULL,
        reasoning TEXT NOT NULL,
        content TEXT NOT NULL,
        trace BLOB NOT NULL
    );
    CREATE INDEX messages_by_chat ON messages (chat);
    CREATE INDEX messages_unfinished ON messages (id) WHERE status = 'writing';
    -- A row's id is a message's id, or minus a chat's number for its title.
    CREATE VIRTUAL TABLE search USING fts5 (terms, tokenize = 'ascii', columnsize = 0);
    """,
]
_SUFFIXES = ("", "-wal", "-shm")


class DamagedError(StorageError):
    pass


@contextmanager
def explained() -> Iterator[None]:
    """Turn what a disk can do to a database into a sentence. Mistakes in SQL stay bugs."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Chats cannot be saved in {paths.data_dir()}: {error.strerror}.") from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedError(
                "The chat database is damaged. Restart Cutaway: it sets the file aside and recovers what it can."
            ) from error
        causes = {
            sqlite3.SQLITE_FULL: "The disk is full, so chats are not being saved. Free some space.",
            sqlite3.SQLITE_IOERR: "The disk would not take the chats. Check that it is connected and not full.",
            sqlite3.SQLITE_BUSY: "Another program is holding the chat database. Close it and try again.",
            sqlite3.SQLITE_READONLY: f"The chat database is read-only. Check the permissions of {paths.data_dir()}.",
            sqlite3.SQLITE_CANTOPEN: f"The chat database cannot be opened. Check the permissions of {paths.data_dir()}.",
        }
        if code not in causes:
            raise
        raise StorageError(causes[code]) from error


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: sqlite3.Connection, file: Path | None) -> None:
    version = _version(connection)
    if version and file:
        with closing(sqlite3.connect(paths.prepare(file.with_name(f"{file.name}.backup-v{version}")))) as backup:
            connection.backup(backup)
    try:
        steps = "".join(MIGRATIONS[version:])
        connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {len(MIGRATIONS)}; COMMIT;")
    except sqlite3.OperationalError:
        connection.rollback()
        if _version(connection) != len(MIGRATIONS):  # unless another process got there first
            raise


def connect(file: Path | None) -> sqlite3.Connection:
    """Open a database, or one in memory for None, at the current version."""
    with explained():
        connection = sqlite3.connect(
            paths.prepare(file) if file else ":memory:", timeout=5, check_same_thread=False
        )
        try:
            if _version(connection) > len(MIGRATIONS):
                raise StorageError(
                    f"{file} was written by a newer Cutaway, and has been left untouched. Update Cutaway to open it."
                )
            # Secure deletion zeroes freed pages, and temporary tables never reach the disk.
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
                "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
            )
            if _version(connection) < len(MIGRATIONS):
                _migrate(connection, file)
        except BaseException:
            connection.close()
            raise
    connection.row_factory = sqlite3.Row
    return connection


def backups(file: Path) -> list[Path]:
    return sorted(file.parent.glob(f"{file.name}.backup-*"))


def damaged_files(file: Path) -> list[Path]:
    return sorted(file.parent.glob(f"{file.stem}.damaged-*"))


def set_aside(file: Path) -> Path:
    aside = file.with_name(
        f"{file.stem}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 1000}{file.suffix}"
    )
    with explained():
        for suffix in _SUFFIXES:
            with suppress(FileNotFoundError):
                Path(f"{file}{suffix}").rename(f"{aside}{suffix}")
    return aside
