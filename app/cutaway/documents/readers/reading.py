"""Any supported file as passages, within the limits."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ...errors import AppError
from ...text import textfile
from ..passages import Block, Passage, passages
from . import html, mail, plain

MAX_FILE_BYTES = 200_000_000
MAX_FILES = 100_000
MAX_SECONDS = 180
MAX_MEMORY_BYTES = 2 * 10**9
ISOLATED_READER = ["-P", "-m", "cutaway.documents.readers.isolated"]

_OFFICE = {".pdf", ".docx", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_CONVERT_FIRST = {".doc", ".rtf", ".odt", ".pages", ".numbers", ".key", ".ppt", ".pptx", ".msg", ".epub"}
# Passed over in a folder without a word. Any other kind is read if it turns out to be text.
_NOT_DOCUMENTS = {
    *(".png", ".jpg", ".jpeg", ".gif", ".heic", ".webp", ".tif", ".tiff", ".bmp", ".ico", ".icns", ".svg", ".psd"),
    *(".mp3", ".m4a", ".wav", ".flac", ".mp4", ".mov", ".mkv", ".avi", ".ttf", ".otf", ".woff", ".woff2"),
    *(".zip", ".gz", ".tar", ".xz", ".7z", ".dmg", ".pkg", ".jar", ".whl", ".pyc", ".o", ".a", ".so", ".dylib"),
    *(".class", ".exe", ".bin", ".db", ".sqlite", ".sqlite3", ".safetensors", ".lock", ".map", ".pem"),
}
_SKIPPED_FOLDERS = {"node_modules", "__pycache__", "__MACOSX", "site-packages"}


def files_in(root: Path, report: Callable[[OSError], object] = bool) -> Iterator[Path]:
    """A file itself, or the documents under a folder. Hidden files and linked folders are left out."""
    if not root.is_dir():
        yield root
        return
    count = 0
    for folder, folders, names in os.walk(root, onerror=report):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if file.suffix.lower() not in _NOT_DOCUMENTS and file.is_file():
                if (count := count + 1) > MAX_FILES:
                    raise AppError(f"{root} holds more than {MAX_FILES:,} files. Choose folders inside it.")
                yield file


def _run_reader(file: Path, stopped: Callable[[], bool]) -> bytes:
    command = [sys.executable, *ISOLATED_READER, str(file.absolute())]
    deadline = time.monotonic() + MAX_SECONDS
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as reader:
        try:
            while not stopped():
                with suppress(subprocess.TimeoutExpired):
                    return reader.communicate(timeout=0.1)[0]
                with suppress(psutil.Error):
                    if psutil.Process(reader.pid).memory_info().rss > MAX_MEMORY_BYTES:
                        raise AppError(
                            f"{file.name} takes over {MAX_MEMORY_BYTES // 10**9} GB of memory to read. Split it."
                        )
                if time.monotonic() > deadline:
                    raise AppError(f"{file.name} takes over {MAX_SECONDS} s to read. Split it.")
            raise InterruptedError
        finally:
            reader.kill()


def _office(file: Path, stopped: Callable[[], bool]) -> tuple[Iterable[Block], str]:
    *lines, last = _run_reader(file, stopped).splitlines() or [b""]
    if not last.startswith(b"{"):
        raise AppError(f"{file.name} is damaged, or is not the kind of file that its name says. Save it again.")
    if error := json.loads(last).get("error"):
        raise AppError(f"{file.name} {error}")
    return (Block(*json.loads(line)) for line in lines), json.loads(last)["note"]


def _blocks(file: Path, stopped: Callable[[], bool]) -> tuple[Iterable[Block], str]:
    kind = file.suffix.lower()
    if kind in _CONVERT_FIRST:
        raise AppError(
            f"{file.name} is in a format that Cutaway does not read. Export it as PDF, .docx, .xlsx or text."
        )
    size = file.stat().st_size
    if not file.is_file():
        raise AppError(f"{file.name} is not a regular file. Save its text to one.")
    if size > MAX_FILE_BYTES:
        raise AppError(f"{file.name} is larger than {MAX_FILE_BYTES // 10**6} MB. Split it.")
    with file.open("rb") as source:
        if kind in _OFFICE:
            return _office(file, stopped)
        if kind in (".eml", ".mbox") or file.name == "mbox":  # Apple Mail exports a folder with "mbox" inside
            data = source.read()
            if b"\0" in data[:200]:  # saved as UTF-16
                data = textfile.decode(data, file.name).encode()
            return (mail.message if kind == ".eml" else mail.mailbox)(data, file.name), ""
        text = textfile.read(source, file.name)
    if kind in (".csv", ".tsv"):
        return plain.csv(text, file.name), ""
    return html.read(text) if kind in (".html", ".htm", ".xhtml") else plain.lines(text), ""


def read(file: Path, stopped: Callable[[], bool] = bool) -> tuple[list[Passage], str]:
    """A file's passages, and a note on anything in it that was not read. Raises InterruptedError if `stopped`."""
    found = []
    size = 0
    try:
        blocks, note = _blocks(file, stopped)
        for passage in passages(blocks):
            if stopped():
                raise InterruptedError
            if (size := size + len(passage.text)) > textfile.MAX_BYTES:
                raise AppError(f"{file.name} holds more than {textfile.MAX_BYTES // 10**6} MB of text. Split it.")
            found.append(passage)
    except (AppError, OSError):
        raise
    except Exception:  # whatever a parser makes of one file, the rest must go on
        raise AppError(f"{file.name} is malformed. Save it again, or as plain text.") from None
    if not found:
        raise AppError(f"{file.name} cannot be read: no text found.")
    return found, note
