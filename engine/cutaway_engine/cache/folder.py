"""The folder of caches: what belongs in it, and removing the rest. Apart from `disk`, so that this needs no MLX.

It holds a folder for each model, and in that one for each conversation. Anything else in those may hold a chat's
text, and is removed. A caller may keep other files beside the models' folders, so there only our own names go.
"""

import fcntl
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..cipher import CacheCipher

FORMAT = 4
INDEX = "index.json"
LOCK_SECONDS = 10.0

_MODEL = r"[0-9a-f]{16}-(f32|packed)-kv\d"
_TODAYS_MODEL = re.compile(f"{FORMAT}-{_MODEL}")
_ANY_MODEL = re.compile(rf"\d+-{_MODEL}.*")  # of any format, or a file manager's copy
_ANY_CHAT = re.compile(r"chat-[0-9a-f]{24}.*")
_CONVERSATION = re.compile(r"(chat-)?[0-9a-f]{24}(\.guest)?")
_FILE = re.compile(rf"{re.escape(INDEX)}|[0-9a-f]{{12}}\.safetensors")


@dataclass(frozen=True, slots=True)
class CacheStore:
    """Where caches are kept, and how."""

    root: Path
    cap_bytes: int
    cipher: CacheCipher | None = None


def chat_file_stem(chat: str) -> str:
    return "chat-" + hashlib.sha256(chat.encode()).hexdigest()[:24]


def _take_lock(descriptor: int, root: Path) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError as error:
            if time.monotonic() > deadline:
                raise TimeoutError(error.errno, "Another Cutaway is writing to it", str(root)) from None
            time.sleep(0.02)
        except OSError:  # a file system that has no locks
            return


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Held for every change, so that another process's half-written cache is never taken for a stray.

    The lock is on the folder itself, which takes no room on a full disk.
    """
    descriptor = os.open(root, os.O_RDONLY)
    try:
        _take_lock(descriptor, root)
        yield
    finally:
        os.close(descriptor)


def _is_folder(path: Path) -> bool:
    """A link is never followed: what it leads to is not ours."""
    return not path.is_symlink() and path.is_dir()


def remove(paths: Iterable[Path]) -> None:
    """One that cannot be removed does not spare the others."""
    failures = []
    for path in paths:
        try:
            if _is_folder(path):
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _is_todays_model(path: Path) -> bool:
    return bool(_TODAYS_MODEL.fullmatch(path.name)) and _is_folder(path)


def _is_conversation(path: Path) -> bool:
    return bool(_CONVERSATION.fullmatch(path.name)) and _is_folder(path) and (path / INDEX).is_file()


def conversations(root: Path) -> list[Path]:
    """The folders of today's format, of every model."""
    models = filter(_is_todays_model, root.iterdir())
    return [path for model in models for path in model.iterdir() if _is_conversation(path)]


def _strays_of_model(model: Path) -> Iterator[Path]:
    for path in model.iterdir():
        if _is_conversation(path):
            yield from (file for file in path.iterdir() if not _FILE.fullmatch(file.name) or _is_folder(file))
        else:
            yield path


def strays(root: Path) -> Iterator[Path]:
    for path in root.iterdir():
        if _is_todays_model(path):
            yield from _strays_of_model(path)
        elif _ANY_MODEL.fullmatch(path.name) or _ANY_CHAT.fullmatch(path.name):
            yield path
        elif _is_folder(path):  # a model's folder that was renamed, or else someone's own
            with suppress(PermissionError):
                yield from (inner for inner in path.iterdir() if _ANY_CHAT.fullmatch(inner.name))


def forget(root: Path, chat: str) -> None:
    """Remove a chat's caches, of every model and owner, and every stray."""
    if not root.is_dir():
        return
    stem = chat_file_stem(chat)
    with locked(root):
        remove([*(path for path in conversations(root) if path.name.startswith(stem)), *strays(root)])


def forget_guests(root: Path) -> None:
    if root.is_dir():
        with locked(root):
            remove([*(path for path in conversations(root) if path.suffix == ".guest"), *strays(root)])
