"""Turning the lock on and off.

The key's file says which way it is going. Each file is written beside its old self and renamed into its place, and
says by itself which form it has. So after a kill or a full disk everything opens, and the rest is done later.
"""

import itertools
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from ..errors import AppError, LockedError
from . import migration, paths, sqlite, users
from .copying import copy_database
from .lock import keychain, keyfile, vault
from .lock.marks import HIDDEN_NAME, PLAIN_DATABASE
from .pages import Pages

Report = Callable[[float], object]  # is told the share that is done
Tell = Callable[[str], object]  # hears of what was met on the way

_SMALL_FILES = (
    "settings.json",
    "settings.damaged.json",
    "mcp.json",
    "mcp-sign-ins.json",
    "api-key",
    "hub-token",
    "requests*.jsonl",
    "evaluations/*.jsonl",
)
_KEPT_COPIES = ("*.sqlite3.backup-v*", "chats.damaged-*")
_HALF_WRITTEN = (
    ".database.converting*",
    "*.sqlite3.backup-v*-partial*",
    *(f".{pattern}.[0-9]*" for pattern in (*_SMALL_FILES, *_KEPT_COPIES) if "/" not in pattern),
    "evaluations/.*.jsonl.[0-9]*",
)
_NAMED = "collection-"
_PIECE = 2**16
_GROWTH = 1.4  # of a file that is sealed in base64. A database grows by less
_SPARE_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class Hooks:
    """What a conversion calls."""

    repair: Callable[[Path], object]  # a database
    report: Report
    tell: Tell


def _found(*patterns: str) -> list[Path]:
    folders = (paths.data_dir(), paths.documents_dir())
    return sorted(
        {file for folder in folders for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    )


def _databases() -> list[Path]:
    return [
        file for file in (paths.database_file(), *sorted(paths.documents_dir().glob("*.sqlite3"))) if file.is_file()
    ]


def _kept_copies() -> list[Path]:
    """Backups and damaged files. A log comes before its database, which may need it."""
    return _found(*_KEPT_COPIES)[::-1]


def _size(file: Path) -> int:
    return sum(part.stat().st_size for part in (file, Path(f"{file}-wal")) if part.is_file())


def _rename(file: Path, tell: Tell) -> None:
    """A collection's name is encrypted, or decrypted. One that was put back beside its newer self gets another."""
    name = vault.true_name(file.stem.removeprefix(_NAMED))
    for number in itertools.count(1):
        free = name if number == 1 else f"{name[:40]} {number}"
        if (target := file.with_stem(_NAMED + vault.stored_names(free)[0])) == file:
            return
        if not target.exists():
            sqlite.rename(file, target)
            if free != name:
                tell(f"There were two collections called “{unquote(name)}”. One is now “{unquote(free)}”.")
            return


def _check_names() -> None:
    for name in (file.stem.removeprefix(_NAMED) for file in _databases() if file.stem.startswith(_NAMED)):
        if len(name.encode()) > vault.LONGEST_HIDDEN_NAME and not name.startswith(HIDDEN_NAME):
            raise AppError(
                f"The name of the collection “{name[:30]}…” is too long to be encrypted. Rename it first."
            )


def check_room() -> None:
    """One file at a time is there twice. The caches go first."""
    sizes = list(map(_size, [*_databases(), *_kept_copies(), *_found(*_SMALL_FILES)]))
    needed = max(sizes, default=0) * _GROWTH + sum(sizes) * 0.05 + _SPARE_BYTES
    paths.data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    if (lacking := needed - shutil.disk_usage(paths.data_dir()).free) > 0:
        raise AppError(f"That needs {math.ceil(lacking / 1e6):,} MB more of free space. Make room, and try again.")


def _clear_leftovers() -> None:
    """What a kill left half made, and the caches, which are not worth converting."""
    for folder in (paths.data_dir(), paths.documents_dir()):
        for repair in folder.glob(".*.repair"):
            sqlite.finish_repair(folder / f"{repair.stem.removeprefix('.')}.sqlite3")
            shutil.rmtree(repair)
    for file in _found(*_HALF_WRITTEN):
        file.unlink()
    with suppress(FileNotFoundError):
        for cached in paths.cache_dir().iterdir():
            shutil.rmtree(cached) if cached.is_dir() and not cached.is_symlink() else cached.unlink()


def _convert_database(file: Path, repair: Callable[[Path], object], report: Report) -> None:
    partial = file.with_name(".database.converting")
    size = max(_size(file), 1)

    def advance() -> None:
        report(min(partial.stat().st_size / size, 1))

    def copy() -> None:
        partial.unlink(missing_ok=True)
        copy_database(file, paths.prepare(partial), vault.key_for_writing(), advance)

    try:
        try:
            copy()
        except vault.database_errors() as error:
            if migration.is_lack_of_room(error):
                raise
            repair(file)
            copy()
        if (log := Path(f"{file}-wal")).exists() and log.stat().st_size:
            raise AppError(f"{file.name} is being read by another program. Close that program, and try again.")
        for companion in (log, Path(f"{file}-shm")):
            companion.unlink(missing_ok=True)
        paths.put_in_place(partial, file)
    finally:
        partial.unlink(missing_ok=True)
        vault.hold(vault.key())  # which forgets what form each file had


def _convert_kept_copy(file: Path) -> None:
    """Byte for byte, since it may be damaged."""
    if not file.exists():
        return
    if key := vault.key_for_writing():
        if not vault.is_sealed(data := file.read_bytes()):
            pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
            paths.write_atomically(file, b"".join(vault.sealed(pieces, key)))
        return
    data = vault.read(file)
    log = Path(f"{file}-wal")
    is_encrypted = vault.has_encrypted_pages(data)
    if is_encrypted:
        data = Pages(data, log.read_bytes() if log.exists() else b"", vault.key().plain_page).image
    paths.write_atomically(file, data)
    if is_encrypted:
        log.unlink(missing_ok=True)


def _convert_small_file(file: Path) -> None:
    key = vault.key_for_writing()
    if vault.is_sealed(data := file.read_bytes()) != bool(key):
        paths.write_atomically(
            file, b"".join(vault.sealed(data.splitlines(keepends=True), key)) if key else vault.read(file)
        )


def _needs_converting(file: Path) -> bool:
    with suppress(LockedError):  # another key's, which is left as it is
        return vault.is_encrypted(file) != bool(vault.key_for_writing())
    return False


def plain_files() -> list[Path]:
    """Such as one that was put back from a backup. It needs no key, and no database may be open."""
    small = [file for file in _found(*_SMALL_FILES) if (data := file.read_bytes()) and not vault.is_sealed(data)]
    return small + [file for file in _databases() if vault.start_of(file, len(PLAIN_DATABASE)) == PLAIN_DATABASE]


def foreign_files() -> Iterator[Path]:
    """Those that the key in hand does not open."""
    for file in (*_databases(), *_found(*_SMALL_FILES)):
        try:
            vault.is_encrypted(file) if file.suffix == ".sqlite3" else vault.read(file)
            vault.true_name(file.stem.removeprefix(_NAMED))
        except (LockedError, ValueError):
            yield file


def damaged_small_files() -> Iterator[Path]:
    for file in _found(*_SMALL_FILES):
        with suppress(LockedError):
            if vault.is_sealed(file.read_bytes()) and vault.LOST_PIECE in vault.read(file):
                yield file


def is_unfinished() -> bool:
    return bool(plain_files()) if (state := vault.state()) == "on" else state != "off"


def _convert_all(hooks: Hooks) -> None:
    _clear_leftovers()
    sizes = {file: _size(file) for file in _databases() if _needs_converting(file)}
    total = max(sum(sizes.values()), 1)
    done = 0
    for file, size in sizes.items():
        _convert_database(file, hooks.repair, lambda share: hooks.report((done + share * size) / total))  # noqa: B023
        hooks.report((done := done + size) / total)
    for file in (file for file in _databases() if file.stem.startswith(_NAMED)):
        with suppress(ValueError, LockedError):  # another key's
            _rename(file, hooks.tell)
    for convert, files in ((_convert_kept_copy, _kept_copies()), (_convert_small_file, _found(*_SMALL_FILES))):
        for file in files:
            with suppress(LockedError):  # another key's
                convert(file)
    for folder in filter(Path.is_dir, (paths.documents_dir(), paths.data_dir() / "evaluations", paths.data_dir())):
        paths.sync_folder(folder)  # before the key's file says that it is done


def _finish(hooks: Hooks) -> None:
    try:
        _convert_all(hooks)
        record = vault.record()
        if record.stage == "turning off":
            paths.readable_settings_file().unlink(missing_ok=True)
            keyfile.remove()
            vault.hold(None)
        elif record.stage != "on":
            keyfile.write(replace(record, stage="on"))
    except vault.database_errors(OSError) as error:
        cause = (
            "The disk is full or cannot be written"
            if migration.is_lack_of_room(error)
            else f"It was stopped by an error ({error})"
        )
        raise AppError(
            f"{cause}, so only some of the files are converted. Nothing is lost, and Cutaway goes on from there "
            "when it is next unlocked."
        ) from error


def finish(hooks: Hooks) -> None:
    """Go on the way that it was going. It must be unlocked."""
    with users.alone():
        _finish(hooks)


def turn_on(passphrase: str, recovery_key: str, hooks: Hooks, begin: Callable[[], object]) -> None:
    """`begin` is called once nothing stands in the way, and before anything is encrypted."""
    from .lock.data_key import DataKey

    with users.alone():
        if vault.state() != "off":
            raise AppError("The lock is on already.")
        _check_names()
        check_room()
        record = keyfile.new(key := DataKey.new(), passphrase, recovery_key)
        begin()
        vault.hold(key)
        keyfile.write(record)
        _finish(hooks)


def turn(stage: keyfile.Stage, hooks: Hooks) -> None:
    """Turn a lock off, or back on if that was not finished. It must be unlocked."""
    with users.alone():
        vault.key()
        check_room()
        if stage == "turning off":
            if foreign := next(foreign_files(), None):
                raise AppError(
                    f"This key does not open {foreign}, so nothing was changed. Move that file away, and try again."
                )
            for file in damaged_small_files():
                hooks.tell(f"{file.name} was damaged, and has lost a line.")
        if (record := vault.record()).in_keychain and stage == "turning off":
            keychain.remove(record.key_id)
            record = replace(record, in_keychain=False)
        keyfile.write(replace(record, stage=stage))
        _finish(hooks)
