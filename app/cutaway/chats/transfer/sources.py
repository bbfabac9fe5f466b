"""Conversations out of files, folders and ZIPs, one at a time, so an export of any size fits in memory."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, cast

from ...errors import AppError
from ...text import textfile

MAX_EXPANDED_BYTES = 2 * 10**9
MAX_EXPANSION = 200  # times, for a ZIP that expands to more than one conversation's limit
MAX_CONVERSATION_BYTES = 100 * 10**6
_CHUNK = 2**20
_SNIFFED = 2**18
_OF_A_HISTORY = re.compile(r'"(mapping|chat_messages|history|messages)"\s*:\s*[\[{]')
_THREAD = "thread.json"
_THREAD_MESSAGES = "messages.jsonl"
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_BETWEEN = re.compile(r"[\s,\ufeff]*")


@dataclass(frozen=True, slots=True)
class HistoryFile:
    """A file of conversations, on disk or inside a ZIP."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]
    messages: "HistoryFile | None" = None  # Jan keeps a thread's in a file beside it


def _is_history(source: HistoryFile) -> bool:
    """One that cannot be opened counts, so that the import names its fault."""
    if re.search(r"(^|[./])conversations?(-\d+)?\.json$", source.name.lower()):
        return True
    try:
        with source.open() as file:
            start = file.read(_SNIFFED).replace(b"\0", b"").decode("latin-1")
    except (OSError, *_ZIP_FAULTS):
        return True
    return bool(_OF_A_HISTORY.search(start))


def _histories(sources: list[HistoryFile], where: Path, passed_over: list[str]) -> list[HistoryFile]:
    by_name = {
        PurePath(source.name): source for source in sources if not PurePath(source.name).name.startswith(".")
    }
    chosen = []
    for name, source in sorted(by_name.items()):
        if name.name == _THREAD and (messages := by_name.get(name.with_name(_THREAD_MESSAGES))):
            chosen.append(replace(source, size=source.size + messages.size, messages=messages))
        elif name.suffix.lower() == ".json" and _is_history(source):
            chosen.append(source)
        elif name.suffix.lower() == ".json":
            passed_over.append(name.name)
    if not chosen:
        raise AppError(f"{where} holds no conversations. Choose a chat export.")
    return chosen


def _from_zip(path: Path, archive: zipfile.ZipFile, passed_over: list[str]) -> list[HistoryFile]:
    members = [
        HistoryFile(entry.filename, entry.file_size, partial(archive.open, entry)) for entry in archive.infolist()
    ]
    chosen = _histories(members, path, passed_over)
    # zipfile never gives more than a member's stated size, so these sizes can be trusted.
    expanded = sum(source.size for source in chosen)
    if expanded > min(MAX_EXPANDED_BYTES, max(MAX_CONVERSATION_BYTES, MAX_EXPANSION * path.stat().st_size)):
        raise AppError(
            f"{path} would expand to {expanded / 1e9:.1f} GB. The limit for a ZIP is {MAX_EXPANDED_BYTES // 10**9} GB "
            f"and {MAX_EXPANSION} times its size. If you trust it, unzip it and import the folder."
        )
    return chosen


def _plain(path: Path) -> HistoryFile:
    return HistoryFile(str(path), path.stat().st_size, lambda: path.open("rb"))


@contextmanager
def open_sources(path: Path, passed_over: list[str]) -> Iterator[list[HistoryFile]]:
    with ExitStack() as stack:
        folder = path.parent if path.name in (_THREAD, _THREAD_MESSAGES) and path.exists() else path
        if folder.is_dir():
            yield _histories(
                [_plain(file) for file in folder.rglob("*.json*") if file.is_file()], path, passed_over
            )
            return
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        try:
            sources = (
                _from_zip(path, stack.enter_context(zipfile.ZipFile(path)), passed_over)
                if is_zip
                else [_plain(path)]
            )
        except zipfile.BadZipFile:
            raise AppError(f"{path} is a damaged or incomplete ZIP. Download it again.") from None
        yield sources


def _values(text: IO[str], name: str) -> Iterator[Any]:
    """The items of a JSON array, or one value after another."""
    decoder = json.JSONDecoder(strict=False)
    buffer = ""
    place = 0
    count = 0
    in_array = False
    while True:
        place = _BETWEEN.match(buffer, place).end()  # type: ignore[union-attr]
        if buffer[place : place + 1] == ("]" if in_array else "["):
            place = place + 1
            in_array = not in_array
            continue
        try:
            value, place = decoder.raw_decode(buffer, place)
        except (ValueError, RecursionError) as error:
            buffer = buffer[place:]
            place = 0
            cut_off = isinstance(error, json.JSONDecodeError)
            too_large = len(buffer) > MAX_CONVERSATION_BYTES
            if cut_off and not too_large and (more := text.read(max(_CHUNK, len(buffer)))):
                buffer += more
                continue
            if not buffer and not in_array:
                return
            cause = (
                f"is over {MAX_CONVERSATION_BYTES // 10**6} MB, or damaged" if too_large else "is not valid JSON"
            )
            raise AppError(
                f"{name}: conversation {count + 1:,} {cause}, so the rest was not read. Export it again."
            ) from None
        count += 1
        yield value


def conversations(source: HistoryFile) -> Iterator[tuple[Any, int]]:
    """Each conversation, with how many of the file's bytes have been read."""
    if not source.size:
        raise AppError(f"{source.name} is empty. Export it again.")
    try:
        with source.open() as file:
            buffered = io.BufferedReader(cast(Any, file))
            for value in _values(textfile.stream(buffered, strict=True), source.name):
                if source.messages and isinstance(value, dict):
                    lines = conversations(source.messages) if source.messages.size else ()
                    value["thread_messages"] = [message for message, _ in lines]
                yield value, file.tell()
    except UnicodeError:
        raise AppError(f"{source.name} is not UTF-8 or UTF-16 text. Import the file as it was exported.") from None
    except _ZIP_FAULTS as error:
        raise AppError(
            f"{source.name} cannot be read from its ZIP ({error}). Unzip it and import the folder."
        ) from None
