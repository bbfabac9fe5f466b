"""The one place that opens, migrates, checks and repairs a SQLite file."""

import errno
import functools
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ..errors import DamagedError, RemovedError, StorageError
from . import paths
from .ownership import owning
from .salvage import UNREADABLE, Rows, lenient_text, salvage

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


def named_rows(connection: sqlite3.Connection, query: str, *values: object) -> Iterator[dict[str, Any]]:
    cursor = connection.execute(query, values)
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, row, strict=True)) for row in cursor)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _definitions(connection: sqlite3.Connection) -> set[str]:
    return {"".join(str(sql).split()) for (sql,) in connection.execute("SELECT sql FROM sqlite_master") if sql}


@functools.cache
def _expected_definitions(migrations: tuple[str, ...]) -> set[str]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("".join(migrations))
        return _definitions(connection)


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


class Database:
    """Owns one connection, for any thread. It connects when it is used, so a failure to open is tried again."""

    def __init__(self, file: Path | None, schema: Schema) -> None:
        """None keeps it in memory."""
        self.file = file
        self._schema = schema
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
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
        connection = sqlite3.connect(self.file or ":memory:", self._schema.busy_seconds, check_same_thread=False)
        connection.text_factory = lenient_text
        return connection

    def _checked_version(self, connection: sqlite3.Connection) -> int:
        version = _version(connection)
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

    def _migrate(self, connection: sqlite3.Connection, version: int) -> None:
        latest = len(self._schema.migrations)
        if version and self.file:
            backup = paths.prepare(self.file.with_name(f"{self.file.name}.backup-v{version}"))
            with closing(sqlite3.connect(backup)) as copy:
                connection.backup(copy)
        try:
            steps = "".join(self._schema.migrations[version:])
            connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {latest}; COMMIT;")
        except sqlite3.OperationalError:
            connection.rollback()
            if _version(connection) != latest:  # unless another process got there first
                raise

    def _follow_file(self, file: Path) -> None:
        """Make it if it is new, and let go of it if another connection has repaired it."""
        if not file.exists() and _rebuilt(file).exists():  # a repair was cut off at its last step
            _rebuilt(file).rename(file)
        if self.identity is None:
            paths.prepare(file)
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

    def _connect(self) -> sqlite3.Connection:
        if self._closed:
            raise RemovedError(f"{self._schema.name} is closed.")
        if self.file:
            self._follow_file(self.file)
        if self._connection is None:
            connection = self._open()
            try:
                version = self._checked_version(connection)
                connection.executescript(_PRAGMAS)
                connection.execute(f"PRAGMA synchronous = {'FULL' if self._schema.is_original else 'NORMAL'}")
                if version < len(self._schema.migrations):
                    self._migrate(connection, version)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._connect() as connection:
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
        except (OSError, *UNREADABLE) as error:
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
            with closing(self._open()) as connection:
                detail = self._find_damage(connection, thorough)
        except UNREADABLE as error:
            if cause := self._outside_cause(error):
                raise cause from error
            detail = str(error) if isinstance(error, sqlite3.Error) else "its schema is garbled"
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
            report = refill(salvage(file, rebuilt, self._schema.tables), rebuilt)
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
