"""The one way to what Cutaway stores: its small files, its databases, their names, and the cipher for its caches.

With no lock, all of it passes straight through. With one, this holds the key while it is unlocked.
"""

import base64
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from ...errors import LockedError
from .. import paths
from . import keychain, keyfile
from .marks import DATABASE_MARK, HIDDEN_NAME, LINE_MARK, PAGE_SIZE, PLAIN_DATABASE, is_nearly

if TYPE_CHECKING:
    from .data_key import DataKey

State = Literal["off", "key lost"] | keyfile.Stage
PlainPage = Callable[[int, bytes], bytes | None]

LONGEST_HIDDEN_NAME = 140  # bytes, so that with every suffix it still fits a file system's limit
LOST_PIECE = "\ufffd\n".encode()
_TRIAL_PAGES = 8
_CACHE_KIB = 64_000  # a page that is read again would be decrypted again

_key: "DataKey | None" = None
_last_seen: dict[Path, keyfile.KeyFile] = {}  # by data folder, while its key is held
# Which databases are encrypted. Each is looked at only once, before SQLite has it open,
# because closing any handle of a file drops all the locks that the process holds on it.
_encrypted: dict[tuple[Path, int, State], bool] = {}
_looking = threading.Lock()


# Locking and unlocking


def start_of(file: Path, size: int) -> bytes:
    with file.open("rb") as opened:
        return opened.read(size)


def _record() -> keyfile.KeyFile | None:
    """If the key's files go while it is held, what is written must still be encrypted."""
    if found := keyfile.read():
        if _key and _key.id.hex() == found.key_id:
            _last_seen[paths.data_dir()] = found
        return found
    return _last_seen.get(paths.data_dir())


def _stage() -> State:
    return found.stage if (found := _record()) else "off"


def _key_is_lost() -> LockedError:
    return LockedError(
        "This data is locked, and the files with its key are missing or damaged. "
        f"Put lock.json back in {paths.data_dir()}, from a backup. Nothing has been changed. "
        "To start afresh, move that folder away."
    )


def state() -> State:
    if (stage := _stage()) != "off":
        return stage
    try:
        is_encrypted(paths.database_file())
        with suppress(OSError):
            _unsealed(paths.settings_file().read_bytes(), paths.settings_file())
    except LockedError:
        return "key lost"
    return "off"


def record() -> keyfile.KeyFile:
    if found := _record():
        return found
    raise _key_is_lost()


def key() -> "DataKey":
    wanted = record().key_id
    if _key is None or _key.id.hex() != wanted:
        raise LockedError("Cutaway is locked. Unlock it with its passphrase.")
    return _key


def is_locked() -> bool:
    found = _record()
    return state() != "off" and not (found and _key and _key.id.hex() == found.key_id)


def hold(new: "DataKey | None") -> None:
    """Take a key, or let go of it. No database may be open."""
    global _key
    _key = new
    _encrypted.clear()
    _last_seen.clear()
    if new:
        _record()


def unlock(typed: str) -> None:
    """With the passphrase or the recovery key."""
    found = keyfile.unwrap(record(), typed)
    if is_locked():
        hold(found)
    keyfile.mend()


def unlock_from_keychain() -> bool:
    from .data_key import DataKey

    found = keyfile.read()
    secret = keychain.read(found.key_id) if found and found.in_keychain else None
    if not (found and secret and DataKey(secret).id.hex() == found.key_id):
        return False
    hold(DataKey(secret))
    keyfile.mend()
    return True


def key_for_writing() -> "DataKey | None":
    """None if what is written now is to be plain."""
    return key() if _stage() in ("on", "turning on") else None


def _of_another_key(file: Path) -> LockedError:
    return LockedError(
        f"{file} was locked with another key, and has been left as it is. Put back the lock.json that came with it."
    )


# Small files. Each line is sealed apart, so that damage costs only the lines that it touches.


def is_sealed(data: bytes) -> bool:
    return LINE_MARK in data and any(line.startswith(LINE_MARK) for line in data.splitlines())


def sealed(pieces: Iterable[bytes], own: "DataKey") -> Iterator[bytes]:
    for piece in pieces:
        yield b"%b%b:%b\n" % (LINE_MARK, own.id.hex().encode(), base64.b64encode(own.seal(piece)))


def _unsealed(data: bytes, file: Path) -> bytes:
    if not is_sealed(data):
        return data
    own = key()
    lines = [line.removeprefix(LINE_MARK).partition(b":") for line in data.splitlines() if line]
    if not any(is_nearly(key_id, own.id.hex().encode()) for key_id, _, _ in lines):
        raise _of_another_key(file)

    def piece_of(text: bytes) -> bytes:
        with suppress(ValueError):
            return own.unseal(base64.b64decode(text))
        return LOST_PIECE

    return b"".join(piece_of(text) for _, _, text in lines)


def read(file: Path) -> bytes:
    """A damaged line comes back as the replacement character."""
    return _unsealed(file.read_bytes(), file)


def write(file: Path, text: str) -> None:
    data = text.encode(errors="replace")
    own = key_for_writing()
    paths.write_atomically(file, b"".join(sealed(data.splitlines(keepends=True), own)) if own else data)


def append(file: Path, text: str) -> None:
    """In the form that the file has."""
    data = text.encode(errors="replace")
    start = start_of(paths.prepare(file), PAGE_SIZE)
    own = key() if is_sealed(start) else None if start else key_for_writing()
    with file.open("ab") as out:
        # The last line may have been cut off.
        out.write(b"\n" + b"".join(sealed([data], own)) if own else data)


# Names


def stored_names(name: str) -> list[str]:
    """What a file that tells of its contents may be called. A new one takes the first."""
    if _stage() == "off":
        return [name]
    hidden = HIDDEN_NAME + key().hide_name(name)
    return [hidden, name] if key_for_writing() else [name, hidden]


def true_name(stored: str) -> str:
    """Raises ValueError if it is another key's."""
    return key().reveal_name(stored.removeprefix(HIDDEN_NAME)) if stored.startswith(HIDDEN_NAME) else stored


# Databases


def has_encrypted_pages(data: bytes) -> bool:
    pages = (data[place * PAGE_SIZE : (place + 1) * PAGE_SIZE] for place in range(_TRIAL_PAGES))
    own = key()
    return any(own.plain_page(number, page) for number, page in enumerate(pages, start=1))


def _looks_encrypted(file: Path, stage: State) -> bool:
    """A file under a wrong or missing key reads as junk, and must never be repaired for that."""
    start = start_of(file, _TRIAL_PAGES * PAGE_SIZE)
    is_marked = is_nearly(start[: len(DATABASE_MARK)], DATABASE_MARK)
    if stage == "off":
        if is_marked:
            raise _key_is_lost()
        return False
    if not start:
        return key_for_writing() is not None
    if has_encrypted_pages(start):
        return True
    if is_marked and not is_nearly(start[len(DATABASE_MARK) : len(PLAIN_DATABASE)], key().id):
        raise _of_another_key(file)
    return is_marked or (stage == "on" and not is_nearly(start[: len(PLAIN_DATABASE)], PLAIN_DATABASE))


def is_encrypted(file: Path) -> bool:
    """Of a database. One that is not there yet will be as all new files are."""
    stage = _stage()
    with _looking, suppress(OSError):  # SQLite then says what is wrong with it
        known = (file, file.stat().st_ino, stage)
        if known not in _encrypted:
            _encrypted[known] = _looks_encrypted(file, stage)
        return _encrypted[known]
    return key_for_writing() is not None


def connect_with_sqlcipher(file: Path | None, own: "DataKey | None", busy_seconds: float = 5) -> sqlite3.Connection:
    """Its connections behave as those of `sqlite3` do, but raise errors of their own."""
    import sqlcipher3

    connection = sqlcipher3.connect(str(file or ":memory:"), busy_seconds, check_same_thread=False)
    connection.execute("PRAGMA cipher_log_level = NONE")
    if own:
        connection.execute(f'PRAGMA key = "{own.for_sqlcipher}"')
    return cast(sqlite3.Connection, connection)


def connect(file: Path | None, busy_seconds: float = 5) -> sqlite3.Connection:
    """None is one in memory."""
    if file and is_encrypted(file):
        return connect_with_sqlcipher(file, key(), busy_seconds)
    return sqlite3.connect(file or ":memory:", busy_seconds, check_same_thread=False)


def connect_like(original: sqlite3.Connection, file: Path | None) -> sqlite3.Connection:
    """A new database that `original` can be backed up into."""
    if isinstance(original, sqlite3.Connection):
        return sqlite3.connect(file or ":memory:", check_same_thread=False)
    return connect_with_sqlcipher(file, key())


def keep_pages(connection: sqlite3.Connection) -> None:
    if not isinstance(connection, sqlite3.Connection):
        connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")


def database_errors(*others: type[Exception]) -> tuple[type[Exception], ...]:
    """For an `except`, which asks only once something has been raised."""
    cipher = sys.modules.get("sqlcipher3")
    return (sqlite3.Error, cipher.Error, *others) if cipher else (sqlite3.Error, *others)


def page_reader(file: Path) -> PlainPage | None:
    """For a repair. None if the file is plain."""
    return key().plain_page if is_encrypted(file) else None
