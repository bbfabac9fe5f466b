"""The one place that opens, checks and repairs a SQLite file."""

import errno
import functools
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ..errors import DamagedError, RemovedError, StorageError
from . import migration, paths
from .lock import vault
from .ownership import owning
from .salvage import ZEROED_BYTES, Rows, salvage

SMALL_BYTES = 4_000_000  # up to this size, a whole check takes no time that anyone would notice
REPAIR_AGAIN_SECONDS = 10.0
_SUFFIXES = ("-wal", "-shm", "")
# Secure deletion zeroes freed pages, and temporary tables never reach the disk.
# On a Mac, fsync stops at the drive's own cache.
_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Schema:
    """A kind of database. Each has an FTS5 table called `search`."""

    name: str  # as a message calls it
    # Version n is reached by running the first n scripts. Each must change a table or an index, which tells a
    # newer version from a flipped bit, and a released one never changes.
    migrations: tuple[str, ...]
    tables: tuple[str, ...]  # those that a repair reads
    is_original: bool  # it cannot be made again: so each commit reaches the disk, and a damaged file is kept
    busy_seconds: float


def storable(text: str) -> str:
    """SQLite refuses lone surrogates, which JSON and clipboards can hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def named_rows(connection: sqlite3.Connection, query: str, *values: object) -> Iterator[dict[str, Any]]:
    cursor = connection.execute(query, values)
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, row, strict=True)) for row in cursor)


def _lenient_text(data: bytes) -> str:
    return data.decode(errors="replace")


def _has_zeroed_value(connection: sqlite3.Connection, table: str) -> bool:
    """SQLite's own check misses a zeroed page that was the last of a long row."""
    query = "SELECT name FROM pragma_table_info(?) WHERE type IN ('TEXT', 'BLOB')"
    tests = [
        f"substr(CAST({column} AS BLOB), -{ZEROED_BYTES}) = zeroblob({ZEROED_BYTES})"
        for (column,) in connection.execute(query, (table,))
    ]
    return bool(tests and connection.execute(f"SELECT 1 FROM {table} WHERE {' OR '.join(tests)}").fetchone())


def _definitions(connection: sqlite3.Connection) -> set[str]:
    return {"".join(str(sql).split()) for (sql,) in connection.execute("SELECT sql FROM sqlite_master") if sql}


@functools.cache
def _expected_definitions(migrations: tuple[str, ...]) -> set[str]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("".join(migrations))
        return _definitions(connection)


def _unreadable(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """SQLite's message can quote a damaged name, and a damaged length can ask for any amount of memory."""
    return vault.database_errors(UnicodeDecodeError, MemoryError, *others)


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0))


def backups(file: Path) -> list[Path]:
    return sorted(file.parent.glob(f"{file.name}.backup-*"))


def damaged_files(file: Path) -> list[Path]:
    return sorted(file.parent.glob(f"{file.stem}.damaged-*"))


def delete(file: Path) -> None:
    for path in (*backups(file), *(Path(f"{file}{suffix}") for suffix in _SUFFIXES)):
        path.unlink(missing_ok=True)
    shutil.rmtree(_rebuilt(file).parent, ignore_errors=True)


def _rebuilt(file: Path) -> Path:
    return file.with_name(f".{file.stem}.repair") / "rebuilt"


def finish_repair(file: Path) -> None:
    """One that was cut off at its last step."""
    if not file.exists() and _rebuilt(file).exists():
        _rebuilt(file).rename(file)


def rename(file: Path, target: Path) -> None:
    """Of one that is closed. Its backups would keep the old name, and are not needed."""
    with closing(vault.connect(file)) as connection, suppress(*vault.database_errors()):
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    file.rename(target)
    delete(file)


class Database:
    """Owns one connection, for any thread. It connects when it is used, so a failure to open is tried again."""

    def __init__(self, file: Path | None, schema: Schema) -> None:
        """None keeps it in memory."""
        self.file = file
        self._schema = schema
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._stand_in: migration.StandIn | None = None
        self.identity: int | None = None  # the file's inode, which a repair changes
        self.is_damaged = False
        self._closed = False
        self._failed_repair: tuple[float, StorageError] | None = None

    @property
    def is_small(self) -> bool:
        with suppress(OSError):
            return self.file is None or self.file.stat().st_size <= SMALL_BYTES
        return True

    # Opening

    def _open(self) -> sqlite3.Connection:
        connection = vault.connect(self.file, self._schema.busy_seconds)
        connection.text_factory = _lenient_text
        return connection

    def _open_to_read(self) -> sqlite3.Connection:
        """For a moment, and even on a disk with no room for the file that connections share."""
        connection = self._open()
        try:
            migration.version_of(connection)
        except _unreadable() as error:
            connection.close()
            if not migration.is_lack_of_room(error):
                raise
            connection = self._open()
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    def _checked_version(self, connection: sqlite3.Connection) -> int:
        version = migration.version_of(connection)
        latest = len(self._schema.migrations)
        if 0 <= version <= latest:
            return version
        for known in range(1, latest + 1):
            one_bit_off = ((version ^ known) & 0xFFFFFFFF).bit_count() == 1
            if one_bit_off and _definitions(connection) == _expected_definitions(self._schema.migrations[:known]):
                raise self.damaged("its version is garbled")
        raise StorageError(
            f"{self.file} was written by a newer Cutaway, and has been left untouched. Update Cutaway to open it."
        )

    def _follow_file(self, file: Path) -> None:
        """Make it if it is new, and let go of it if another connection has repaired it."""
        finish_repair(file)
        if self.identity is None:
            paths.prepare(file)
            migration.remove_killed_backups(file)
        try:
            identity = file.stat().st_ino
        except FileNotFoundError:
            raise RemovedError(
                f"{self._schema.name} has been removed from {file.parent}. Restart Cutaway."
            ) from None
        if identity != self.identity:
            self._disconnect()
            self.identity = identity
            self.is_damaged = False

    def _open_migrated(self) -> sqlite3.Connection:
        connection = self._open()
        try:
            version = self._checked_version(connection)
            connection.executescript(_PRAGMAS)
            vault.keep_pages(connection)
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._schema.is_original else 'NORMAL'}")
            if version < len(self._schema.migrations):
                migration.migrate(connection, self.file, self._schema.migrations, self._stand_in)
        except BaseException:
            connection.close()
            raise
        return connection

    def _stand_in_for(self, file: Path) -> migration.StandIn | None:
        """None if it is not a migration that lacks room."""
        with closing(self._open_to_read()) as connection:
            if not 0 < self._checked_version(connection) < len(self._schema.migrations):
                return None
            return migration.stand_in(connection, file, self._schema.migrations)

    def _connect(self) -> sqlite3.Connection:
        if self._closed:
            raise RemovedError(f"{self._schema.name} is closed.")
        if self.file:
            self._follow_file(self.file)
        if self._connection is None:
            try:
                self._connection = self._open_migrated()
            except vault.database_errors(OSError) as error:
                is_short = migration.is_lack_of_room(error)
                self._stand_in = self._stand_in_for(self.file) if self.file and is_short else None
                if self._stand_in is None:
                    raise
                return self._stand_in.connection
            self._stand_in = None
        return self._connection

    @property
    def obstacle(self) -> str:
        """Why it could only be read when it was last used, as a sentence; or nothing."""
        if self._stand_in is None:
            return ""
        return (
            f"{self._schema.name} needs {self._stand_in.room} of free space to be updated for this version of "
            "Cutaway. Until then it can be read, but nothing is saved. Free some space."
        )

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            connection = self._connect()
            stand_in = self._stand_in  # held, since its connection closes with it
            with stand_in.lock if stand_in else nullcontext(), connection:
                yield connection

    def scrub(self) -> None:
        """Take what was deleted out of the search index, the backups and the log."""
        with self.transaction() as connection:
            # FTS5 only marks terms as deleted, until its segments are merged.
            connection.execute("INSERT INTO search (search) VALUES ('optimize')")
        with self.transaction() as connection:
            for backup in backups(self.file) if self.file else ():
                backup.unlink()
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StorageError(f"{self._schema.name} is being read by another program. Close that program.")

    def _disconnect(self) -> None:
        self._stand_in = None
        if self._connection:
            self._connection.close()
            self._connection = None

    def rest(self) -> bool:
        """Give back the file's handles until it is used again. False if it is in use, or is held only in memory."""
        if self.file is None or not self._lock.acquire(blocking=False):
            return False
        try:
            self._disconnect()
        finally:
            self._lock.release()
        return True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    # Failing

    def damaged(self, detail: str) -> DamagedError:
        """Note damage, for `repair` to act on."""
        self.is_damaged = True
        return DamagedError(f"{self._schema.name} is damaged: {detail}.")

    def _outside_cause(self, error: Exception) -> StorageError | None:
        """What a disk or another program can do to a database, as a sentence."""
        name = self._schema.name
        folder = self.file and self.file.parent
        if isinstance(error, OSError):
            return StorageError(f"{name} cannot be saved in {folder}: {error.strerror}.")
        if _code(error) == sqlite3.SQLITE_READONLY and self.file and os.access(self.file, os.W_OK):
            return None  # its header says so, and its permissions do not
        causes = {
            sqlite3.SQLITE_AUTH: self.obstacle,
            sqlite3.SQLITE_FULL: "The disk is full, so nothing more can be saved. Free some space.",
            sqlite3.SQLITE_IOERR: f"{name} cannot be saved. Check that the disk is connected and not full.",
            sqlite3.SQLITE_BUSY: f"{name} is held by another program. Close it and try again.",
            sqlite3.SQLITE_READONLY: f"{name} is read-only. Check the permissions of {folder}.",
            sqlite3.SQLITE_CANTOPEN: f"{name} cannot be opened. Check the permissions of {folder}.",
        }
        cause = causes.get(_code(error) & 0xFF)
        return StorageError(cause) if cause else None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Expected failures become StorageErrors. A mistake in SQL stays a bug."""
        try:
            yield
        except InterruptedError:
            raise
        except _unreadable(OSError) as error:
            if cause := self._outside_cause(error):
                raise cause from error
            if _code(error) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self.damaged(str(error)) from error
            self.check(thorough=True)  # a damaged schema makes good SQL fail
            raise

    def _find_damage(self, connection: sqlite3.Connection, thorough: bool) -> str | None:
        connection.execute("BEGIN")  # one snapshot, though another process may be making the tables
        version = self._checked_version(connection)
        definitions = _definitions(connection)
        if not (version or definitions):
            return None  # it is new
        if not version or not _expected_definitions(self._schema.migrations[:version]) <= definitions:
            return "its schema is garbled"
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            return str(verdict).splitlines()[-1]
        if self._schema.is_original and any(_has_zeroed_value(connection, table) for table in self._schema.tables):
            return "a page is zeroed"
        connection.rollback()
        if thorough:  # it reads every text again, and holds off writers meanwhile
            connection.execute("INSERT INTO search (search) VALUES ('integrity-check')")
        return None

    def check(self, *, thorough: bool) -> None:
        """Raise DamagedError if the file is damaged. It changes nothing, and has a connection of its own."""
        if self.file is None or not self.file.exists():
            return
        with self._lock, self._explained():
            self._follow_file(self.file)  # so that what is found is held against this file, and not a repaired one
        try:
            with closing(self._open_to_read()) as connection:
                detail = self._find_damage(connection, thorough)
        except _unreadable() as error:
            if cause := self._outside_cause(error):
                raise cause from error
            detail = str(error) if isinstance(error, vault.database_errors()) else "its schema is garbled"
        if detail:
            raise self.damaged(detail)

    # Repairing

    def _rebuild(self, file: Path, refill: Callable[[Rows, Path], str]) -> str:
        """The damaged file stays in place until the new one is whole, so a repair that fails is tried again."""
        rebuilt = _rebuilt(file)
        shutil.rmtree(rebuilt.parent, ignore_errors=True)
        try:
            with closing(Database(rebuilt, self._schema)) as empty, empty.transaction():
                pass
            report = refill(salvage(file, self._schema.migrations, self._schema.tables), rebuilt)
            if Path(f"{rebuilt}-wal").exists():  # closing could not move the log into the file
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except BaseException:
            shutil.rmtree(rebuilt.parent, ignore_errors=True)
            raise
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 1000}"
        aside = file.with_name(f"{file.stem}.damaged-{stamp}{file.suffix}")
        if self._schema.is_original:
            report += f" The damaged file is kept as {aside.name}."
        else:
            aside = rebuilt.with_name("damaged")
        for suffix in _SUFFIXES:
            with suppress(FileNotFoundError):
                Path(f"{file}{suffix}").rename(f"{aside}{suffix}")
        with suppress(FileNotFoundError):  # another connection may have finished this step
            rebuilt.rename(file)
        shutil.rmtree(rebuilt.parent)
        return report

    def repair(self, refill: Callable[[Rows, Path], str]) -> str | None:
        """Replace a damaged file, and say what came of it; None if it has been repaired meanwhile.

        `refill` writes what it can of the salvaged rows into a new database at the given path, and reports on them.
        """
        with self._lock, self._explained(), owning() as is_owner:
            if self.file:
                self._follow_file(self.file)
            if not self.is_damaged or self.file is None:
                return None
            if not is_owner:
                raise DamagedError(
                    f"{self._schema.name} is damaged, and Cutaway's window is using it. "
                    "Quit Cutaway and try again: it is repaired then."
                )
            if self._failed_repair and time.monotonic() - self._failed_repair[0] < REPAIR_AGAIN_SECONDS:
                raise self._failed_repair[1]
            self._disconnect()
            try:
                report = self._rebuild(self.file, refill)
            except (OSError, StorageError) as error:
                cause = f"{error.strerror}." if isinstance(error, OSError) else error
                failure = StorageError(f"{self._schema.name} is damaged, and could not be repaired yet. {cause}")
                self._failed_repair = (time.monotonic(), failure)
                raise failure from error
            self._follow_file(self.file)
            self.is_damaged = False
            return report


class _Repairable(Protocol):
    """Whatever owns a database, and knows how to refill it."""

    def repair(self) -> None: ...


Owner = TypeVar("Owner", bound=_Repairable)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def healing(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """When a method meets damage, have its object repair the database, and call it once more."""

    @functools.wraps(method)
    def healed(owner: Owner, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return method(owner, *arguments, **options)
        except DamagedError:
            owner.repair()
            return method(owner, *arguments, **options)

    return healed
