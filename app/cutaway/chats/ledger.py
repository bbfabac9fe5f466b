"""The deletions that were confirmed, and are not finished.

Each is an empty file whose name says what is to go. That takes no room on a full disk, needs no lock on the
database, and is still there after a kill or a repair.
"""

import hashlib
import os
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal, get_args
from urllib.parse import quote, unquote

from ..storage import paths

# A version is a message with all that follows it, and a file is an attachment with its passages.
# Remains are what is left once the rows have gone: a chat's caches, and old pages of the database.
Kind = Literal["chat", "message", "version", "file", "project", "remains"]
IN_A_CHAT: tuple[Kind, ...] = ("message", "version", "file")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True, slots=True, order=True)
class Deletion:
    """One thing that is to go. It holds none of that thing's text."""

    kind: Kind
    chat: str  # or a project, for itself, its files and its cache
    target: str = ""  # a message's id, or digests of a file's path and name

    @classmethod
    def of_file(cls, chat: str, path: str) -> "Deletion":
        return cls("file", chat, f"{_digest(path)}-{_digest(PurePath(path).name)}")

    @classmethod
    def of_remains(cls, chat: str) -> "Deletion":
        """Each is a new one, so that finishing an earlier one does not pass for finishing it."""
        return cls("remains", chat, secrets.token_hex(4))

    def is_of_path(self, path: str) -> bool:
        return self == Deletion.of_file(self.chat, path)

    def is_of_name(self, name: str) -> bool:
        return self.target.endswith(_digest(name))


def _name_of(deletion: Deletion) -> str:
    return f"{deletion.kind},{quote(deletion.chat, safe='')},{deletion.target}"


def _named(name: str) -> Deletion | None:
    """None for a stray file, such as Finder's."""
    match name.split(","):
        case [kind, chat, target] if kind in get_args(Kind):
            return Deletion(kind, unquote(chat), target)  # type: ignore[arg-type]
    return None


class Ledger:
    """Owns the folder of them. One that even the folder cannot take is held in memory."""

    def __init__(self, folder: Path | None) -> None:
        """None keeps them all in memory, for private chats."""
        self._folder = folder
        self._lock = threading.Lock()
        self._unwritten: set[Deletion] = set()

    def _write(self) -> None:
        if self._folder is None or not self._unwritten:
            return
        with suppress(OSError):
            for deletion in sorted(self._unwritten):
                paths.prepare(self._folder / _name_of(deletion))
                self._unwritten.remove(deletion)
            paths.sync_folder(self._folder)

    def add(self, *deletions: Deletion) -> None:
        with self._lock:
            self._unwritten.update(deletions)
            self._write()

    def remove(self, *deletions: Deletion) -> None:
        with self._lock:
            self._unwritten.difference_update(deletions)
            for file in [self._folder / _name_of(deletion) for deletion in deletions] if self._folder else ():
                with suppress(OSError):  # then it is only carried out again
                    file.unlink()

    def pending(self, *kinds: Kind, chat: str | None = None) -> list[Deletion]:
        """Those of the given kinds, or else all."""
        with self._lock:
            found: set[Deletion | None] = {*self._unwritten}
            with suppress(OSError):
                found.update(map(_named, os.listdir(self._folder) if self._folder else ()))  # noqa: PTH208 - it is quicker
        kinds = kinds or get_args(Kind)
        return sorted(entry for entry in found if entry and entry.kind in kinds and chat in (None, entry.chat))

    def __contains__(self, deletion: Deletion) -> bool:
        with self._lock, suppress(OSError):
            return deletion in self._unwritten or bool(
                self._folder and (self._folder / _name_of(deletion)).exists()
            )
        return False

    @property
    def is_safe(self) -> bool:
        """Whether quitting would lose none."""
        with self._lock:
            self._write()  # there may be room by now
            return not self._unwritten
