"""Bringing a database up to date behind a backup, and reading one that the disk has no room to bring up to date."""

import errno
import fcntl
import math
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from . import paths
from .lock import vault

RETRY_SECONDS = 1.0
_SPARE_BYTES = 200_000  # for the log's index, and the file system's own records
_LARGEST_COMPARED = 500_000_000  # bytes. Comparing takes as much memory again
_WRITING = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def version_of(connection: sqlite3.Connection) -> int:
    return _pragma(connection, "user_version")


def _size(connection: sqlite3.Connection) -> int:
    return _pragma(connection, "page_count") * _pragma(connection, "page_size")


def is_lack_of_room(error: Exception) -> bool:
    """SQLite reports a quota, and a full disk at some of its steps, only as a failure to write."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    # SQLCipher's errors do not say which step it was.
    writing = (
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_IOERR_WRITE,
        sqlite3.SQLITE_IOERR_SHMOPEN,
        sqlite3.SQLITE_IOERR_SHMSIZE,
    )
    return getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, *writing)


def _run_steps(connection: sqlite3.Connection, migrations: Sequence[str], version: int) -> None:
    steps = "".join(migrations[version:])
    try:
        connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {len(migrations)}; COMMIT;")
    except vault.database_errors():
        connection.rollback()
        if version_of(connection) != len(migrations):  # unless another process got there first
            raise


# Until there is room


def _page_hashes(connection: sqlite3.Connection) -> set[tuple[int, int]]:
    data = connection.serialize()
    size = _pragma(connection, "page_size")
    return {(start, hash(data[start : start + size])) for start in range(0, len(data), size)}


def _refuse_writing(action: int, table: str | None, _column: str | None, database: str | None, _by: object) -> int:
    # Opening a virtual table asks to write the schema, and does not.
    is_writing = action in _WRITING and database == "main" and table != "sqlite_master"
    return sqlite3.SQLITE_DENY if is_writing else sqlite3.SQLITE_OK


class StandIn:
    """A migrated copy in memory, which refuses every write. All of a process's connections to a file share one."""

    def __init__(self, original: sqlite3.Connection, migrations: Sequence[str]) -> None:
        self.lock = threading.RLock()
        self.tried_at = time.monotonic()
        self.connection = copy = vault.connect_like(original, None)
        copy.text_factory = original.text_factory
        copy.execute("PRAGMA temp_store = MEMORY")
        original.backup(copy)
        size = _size(copy)
        before = _page_hashes(copy) if size <= _LARGEST_COMPARED and hasattr(copy, "serialize") else None
        _run_steps(copy, migrations, version_of(copy))
        logged = len(_page_hashes(copy) - before) * _pragma(copy, "page_size") if before else _size(copy)
        # The backup and the file's growth come to its new size. Each page in the log has a header.
        self.needed_bytes = _size(copy) + logged * 101 // 100 + _SPARE_BYTES
        copy.set_authorizer(_refuse_writing)

    def __del__(self) -> None:
        self.connection.close()

    @property
    def room(self) -> str:
        """Rounded up, so that freeing this much is enough."""
        return f"{math.ceil(self.needed_bytes / 1e6):,} MB"


_stand_ins: WeakValueDictionary[tuple[Path, int, int], StandIn] = WeakValueDictionary()
_stand_ins_lock = threading.Lock()


def stand_in(original: sqlite3.Connection, file: Path, migrations: Sequence[str]) -> StandIn:
    status = file.stat()
    key = (file, status.st_ino, status.st_mtime_ns)
    with _stand_ins_lock:
        found = _stand_ins[key] = _stand_ins.get(key) or StandIn(original, migrations)
        return found


# Migrating


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, since a full disk may have no room for a file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # not every file system has it
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _backup_of(file: Path, version: int) -> Path:
    return file.with_name(f"{file.name}.backup-v{version}")


def _remove_parts(file: Path, version: int) -> None:
    """A backup of the version that a file is still at is from a migration that failed, or was killed."""
    backup = _backup_of(file, version)
    for path in (backup, *file.parent.glob(f"{backup.name}-*")):
        path.unlink(missing_ok=True)


def _back_up(connection: sqlite3.Connection, backup: Path) -> None:
    partial = paths.prepare(backup.with_name(f"{backup.name}-partial"))
    with closing(vault.connect_like(connection, partial)) as copy:
        copy.executescript("PRAGMA journal_mode = OFF; PRAGMA fullfsync = ON;")
        connection.backup(copy)
    partial.replace(backup)


def remove_killed_backups(file: Path) -> None:
    """Before the file is opened, since one of them may be what fills the disk."""
    if parts := list(file.parent.glob(f"{file.name}.backup-v*-partial*")):
        with _alone_in(file.parent):  # or it may still be being written
            for part in parts:
                part.unlink(missing_ok=True)


def migrate(
    connection: sqlite3.Connection, file: Path | None, migrations: Sequence[str], waiting: StandIn | None
) -> None:
    """All or nothing. `waiting` has stood in since an earlier try, and knows how much room it takes."""
    if file is None or not version_of(connection):
        _run_steps(connection, migrations, 0)
        return
    with _alone_in(file.parent):
        if (version := version_of(connection)) == len(migrations):
            return
        _remove_parts(file, version)
        is_too_soon = waiting and time.monotonic() - waiting.tried_at < RETRY_SECONDS
        needed = waiting.needed_bytes - _SPARE_BYTES // 2 if waiting else _size(connection)
        if is_too_soon or shutil.disk_usage(file.parent).free < needed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        try:
            _back_up(connection, _backup_of(file, version))
            _run_steps(connection, migrations, version)
        except BaseException:
            _remove_parts(file, version)
            if waiting:  # a quota does not show in the free space
                waiting.tried_at = time.monotonic()
            raise
