"""Conversations out of a file, one at a time, so an export of any size fits in memory."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO, Any, Literal, cast

from ...errors import AppError
from ...text import textfile
from . import gemini
from .report import Report

Form = Literal["json", "gemini json", "gemini html"]
MAX_CONVERSATION_BYTES = 100 * 10**6
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_CHUNK = 2**20
_BETWEEN = re.compile(r"[\s,\ufeff]*")


@dataclass(frozen=True, slots=True)
class HistoryFile:
    """A file of conversations, on disk or inside a ZIP."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]
    messages: "HistoryFile | None" = None  # Jan keeps a thread's in a file beside it
    form: Form = "json"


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
            if isinstance(error, RecursionError):
                raise AppError(
                    f"{name}: conversation {count + 1:,} is nested too deeply, so the rest was not read. "
                    "If it is from LibreChat, export it with Recursive turned off."
                ) from None
            cause = (
                f"is over {MAX_CONVERSATION_BYTES // 10**6} MB, or damaged" if too_large else "is not valid JSON"
            )
            raise AppError(
                f"{name}: conversation {count + 1:,} {cause}, so the rest was not read. Export it again."
            ) from None
        count += 1
        yield value


def _entries(source: HistoryFile) -> Iterator[tuple[Any, int]]:
    """Each value in the file, with how many of its bytes have been read."""
    try:
        with source.open() as file:
            text = textfile.stream(io.BufferedReader(cast(Any, file)), strict=True)
            if source.form == "gemini html":
                from . import takeout_html  # its libraries are slow to load

                values = takeout_html.entries(text, source.name, MAX_CONVERSATION_BYTES)
            else:
                values = _values(text, source.name)
            for value in values:
                yield value, file.tell()
    except UnicodeError:
        raise AppError(f"{source.name} is not UTF-8 or UTF-16 text. Import the file as it was exported.") from None
    except ZIP_FAULTS as error:
        raise AppError(
            f"{source.name} cannot be read from its ZIP ({error}). Unzip it and import the folder."
        ) from None


def conversations(source: HistoryFile, report: Report) -> Iterator[tuple[Any, float]]:
    """Each conversation, with how many of the file's bytes are done."""
    if not source.size:
        raise AppError(f"{source.name} is empty. Export it again.")
    if source.form != "json":
        chats = gemini.gathered(lambda: (entry for entry, _ in _entries(source)), report, MAX_CONVERSATION_BYTES)
        yield from ((chat, share * source.size) for chat, share in chats)
        return
    for value, position in _entries(source):
        if isinstance(value, dict) and source.messages:
            value["thread_messages"] = [message for message, _ in _entries(source.messages)]
        if isinstance(value, dict) and "chunkedPrompt" in value:
            value["file_name"] = PurePath(source.name).name
        yield value, position
