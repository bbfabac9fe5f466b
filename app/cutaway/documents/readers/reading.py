"""Any supported file as passages, within the limits."""

import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath

from ...errors import AppError
from ...text import textfile
from ...waiting import NEVER, Cancel
from ..passages import Passage, Sheet, TextBlock, passages
from . import binary, pictures, plain, scans
from .scans import Report
from .shown import Unread

MAX_FILE_BYTES = 200_000_000
MAX_FILES = 100_000

VERSION = 3  # of what the readers make of a file. An index reads a file again if an earlier one read it
_BINARY = {
    *(".pdf", ".rtf", ".docx", ".docm", ".dotx", ".doc", ".dot", ".odt", ".ott", ".pages", ".epub", ".msg"),
    *(
        ".xlsx",
        ".xlsm",
        ".xltx",
        ".xlsb",
        ".xls",
        ".ods",
        ".pptx",
        ".pptm",
        ".ppsx",
        ".ppt",
        ".pps",
        ".odp",
        ".odg",
    ),
}
_SIGNATURES = (b"\xd0\xcf", b"PK", b"{\\rt", b"\x09\x00", b"\x09\x02", b"\x09\x04", b"\x09\x08")
_CONVERT_FIRST = {".numbers", ".key"}
_WEB_PAGE = re.compile(rb"\W{0,3}\s*<(!doctype html|html|table|head|meta|body|div)\b", re.IGNORECASE)
# Passed over in a folder without a word. Any other kind is read if it turns out to be text.
_NOT_DOCUMENTS = {
    *(".ico", ".icns", ".svg", ".psd"),
    *(".mp3", ".m4a", ".wav", ".flac", ".mp4", ".mov", ".mkv", ".avi", ".ttf", ".otf", ".woff", ".woff2"),
    *(".zip", ".gz", ".tar", ".xz", ".7z", ".dmg", ".pkg", ".jar", ".whl", ".pyc", ".o", ".a", ".so", ".dylib"),
    *(".class", ".exe", ".bin", ".db", ".sqlite", ".sqlite3", ".safetensors", ".lock", ".map", ".pem"),
}
_LARGEST_ICON = 4_000  # bytes
OnSheet = Callable[[Sheet, str], object]  # hears of each sheet, and what its rows are cited by
_SKIPPED_FOLDERS = {"node_modules", "__pycache__", "__MACOSX", "site-packages"}


def _is_bundle(path: Path) -> bool:
    """Finder shows such a folder as one document."""
    return path.suffix.lower() == ".pages" and path.is_dir()


def _is_document(file: Path) -> bool:
    kind = file.suffix.lower()
    if kind in _NOT_DOCUMENTS or not (file.is_file() or _is_bundle(file)):
        return False
    return kind not in pictures.SUFFIXES or file.stat().st_size > _LARGEST_ICON


def files_in(root: Path, report: Callable[[OSError], object] = lambda _: None) -> Iterator[Path]:
    """A file itself, or the documents under a folder. Hidden files and linked folders are left out."""
    if not root.is_dir() or _is_bundle(root):
        yield root
        return
    count = 0
    for folder, folders, names in os.walk(root, onerror=report):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
        names += [name for name in folders if _is_bundle(Path(folder, name))]
        folders[:] = [name for name in folders if name not in names]
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if _is_document(file):
                if (count := count + 1) > MAX_FILES:
                    raise AppError(f"{root} holds more than {MAX_FILES:,} files. Choose folders inside it.")
                yield file


def _blocks(name: str, data: bytes, unread: Unread, cancel: Cancel, report: Report) -> Iterable[TextBlock]:
    from . import books, html, mail  # they bring in lxml, which a launch can do without

    kind = PurePath(name).suffix.lower()
    if kind in (".doc", ".xls") and not data.startswith(_SIGNATURES):
        # What websites offer as Word and Excel files is often a page, or a table of text.
        kind = (
            ".mht"
            if data[:12].lower() == b"mime-version"
            else ".html"
            if _WEB_PAGE.match(data)
            else ".csv"
            if kind == ".xls"
            else kind
        )
    if kind in pictures.SUFFIXES:
        return scans.read_picture_file(name, data, unread, cancel, report)
    if kind == ".pdf":
        return scans.read_pdf(name, data, unread, cancel, report)
    if kind in _BINARY:
        return binary.blocks(name, data, unread, cancel)
    mailed = {".eml": mail.message, ".emlx": mail.apple_mail, ".mbox": mail.mailbox}
    mailed |= dict.fromkeys((".mht", ".mhtml", ".webarchive"), mail.saved_page)
    if read_mail := mailed.get(kind or f".{name}"):  # Apple Mail exports a folder with "mbox" inside
        is_wide = kind != ".webarchive" and b"\0" in data[:200]  # saved as UTF-16
        return read_mail(textfile.decode(data, name).encode() if is_wide else data, name, unread)
    text = textfile.read(io.BytesIO(data), name)
    if kind in (".csv", ".tsv"):
        return plain.csv(text, name)
    if kind == ".ipynb":
        return books.notebook(text, unread)
    return html.read(text, unread) if kind in (".html", ".htm", ".xhtml") else plain.lines(text)


def _without_sheets(blocks: Iterable[TextBlock], on_sheet: OnSheet) -> Iterator[TextBlock]:
    for block in blocks:
        if block.sheet:
            on_sheet(block.sheet, block.unit)
        else:
            yield block


def read_data(
    name: str,
    data: bytes,
    cancel: Cancel = NEVER,
    report: Report = lambda *_: None,
    on_sheet: OnSheet = lambda *_: None,
) -> tuple[list[Passage], str]:
    """A file's passages, and a note on anything in it that was not read. Raises InterruptedError if it is stopped."""
    found = []
    size = 0
    unread = Unread()
    try:
        for passage in passages(_without_sheets(_blocks(name, data, unread, cancel, report), on_sheet)):
            cancel.check()
            if (size := size + len(passage.text)) > textfile.MAX_BYTES:
                raise AppError(f"{name} holds more than {textfile.MAX_BYTES // 10**6} MB of text. Split it.")
            found.append(passage)
    except (AppError, OSError):
        raise
    except Exception:  # whatever a parser makes of one file, the rest must go on
        raise AppError(f"{name} is malformed. Save it again, or as plain text.") from None
    if not found:
        note = str(unread)
        raise AppError(
            f"{name} cannot be read: {note if 'no text' in note else f'no text found; {note}'.rstrip('; ')}."
        )
    return found, str(unread)


def _zipped(bundle: Path, parts: list[Path]) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for part in parts:
            archive.write(part, part.relative_to(bundle))
    return data.getvalue()


def read(
    file: Path, cancel: Cancel = NEVER, report: Report = lambda *_: None, on_sheet: OnSheet = lambda *_: None
) -> tuple[list[Passage], str]:
    """`read_data`, for a file on disk."""
    if file.suffix.lower() in _CONVERT_FIRST:
        raise AppError(f"{file.name} is in a format that Cutaway does not read. Export it as PDF, .xlsx or .pptx.")
    parts = [part for part in file.rglob("[Ii]ndex*") if part.is_file()] if _is_bundle(file) else [file]
    parts += file.glob("Index/*.iwa") if _is_bundle(file) else ()
    if sum(part.stat().st_size for part in parts) > MAX_FILE_BYTES:
        raise AppError(f"{file.name} is larger than {MAX_FILE_BYTES // 10**6} MB. Split it.")
    if not (file.is_file() or _is_bundle(file)):
        raise AppError(f"{file.name} is not a regular file. Save its text to one.")
    return read_data(
        file.name, _zipped(file, parts) if _is_bundle(file) else file.read_bytes(), cancel, report, on_sheet
    )
