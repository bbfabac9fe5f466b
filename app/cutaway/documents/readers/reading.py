"""Any supported file as passages, within the limits."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePath

from ...errors import AppError
from ...text import textfile
from ...waiting import NEVER, Cancel
from ..passages import Passage, SheetCells, TextBlock, passages
from . import archives, binary, captions, folders, pictures, plain, scans, source_text
from .containers import Found, Unpacking
from .scans import Report
from .shown import DAMAGED, MALFORMED, Unread

VERSION = 4  # of what the readers make of a file. An index reads a file again if an earlier one read it
_BINARY = {
    *(".rtf", ".docx", ".docm", ".dotx", ".doc", ".dot", ".odt", ".ott", ".pages", ".epub"),
    *(".xlsx", ".xlsm", ".xltx", ".xlsb", ".xls", ".ods", ".numbers"),
    *(".pptx", ".pptm", ".ppsx", ".ppt", ".pps", ".odp", ".odg"),
}
_SIGNATURES = (b"\xd0\xcf", b"PK", b"{\\rt", b"\x09\x00", b"\x09\x02", b"\x09\x04", b"\x09\x08")
_WEB_PAGE = re.compile(rb"\W{0,3}\s*<(!doctype html|html|table|head|meta|body|div)\b", re.IGNORECASE)
_UNNAMED = {
    b"%PDF-": ".pdf",
    b"\xd0\xcf\x11\xe0": ".doc",
    b"{\\rtf": ".rtf",
    b"\x89PNG": ".png",
    b"\xff\xd8\xff": ".jpg",
}
OnSheet = Callable[[SheetCells, str], object]  # hears of each sheet, and what its rows are cited by


def _kind(name: str, data: bytes) -> str:
    """As a suffix, which is mostly the name's own."""
    kind = PurePath(name).suffix.lower()
    if kind in (".doc", ".xls") and not data.startswith(_SIGNATURES):
        # What websites offer as Word and Excel files is often a page, or a table of text.
        if data[:12].lower() == b"mime-version":
            return ".mht"
        return ".html" if _WEB_PAGE.match(data) else ".csv" if kind == ".xls" else kind
    if re.search("[a-z]", kind):  # the end of "Minutes 3.4" is no suffix
        return kind
    if name == "mbox":  # Apple Mail exports a folder with this inside
        return ".mbox"
    if data.startswith(b"PK\3\4"):
        return ".docx" if b"[Content_Types].xml" in data or data[30:38] == b"mimetype" else ".zip"
    return next((kind for signature, kind in _UNNAMED.items() if data.startswith(signature)), "")


def _from_text(kind: str, name: str, text: str, unread: Unread) -> Iterable[TextBlock]:
    from . import books, html  # they bring in lxml, which a launch can do without

    if kind in (".csv", ".tsv"):
        return plain.csv(text, name)
    if kind == ".ipynb":
        return books.notebook(text, unread)
    if kind in (".vtt", ".srt"):
        return captions.read(text)
    if kind in (".md", ".markdown", ".mdx", ".rmd", ".qmd"):
        return source_text.markdown(text, unread)
    if kind in (".json", ".jsonl", ".ndjson", ".geojson"):
        return source_text.json_lines(text)
    return html.read(text, unread) if kind in (".html", ".htm", ".xhtml") else plain.lines(text)


def _found(name: str, data: bytes, unread: Unread, cancel: Cancel, *, report: Report) -> Found:
    from . import mail

    kind = _kind(name, data)
    if kind == ".key":
        raise AppError(f"{name} is in a format that Cutaway does not read. Export it as PDF or .pptx.")
    if kind in pictures.SUFFIXES:
        return scans.read_picture_file(name, data, unread, cancel, report)
    if kind == ".pdf":
        return scans.read_pdf(name, data, unread, cancel, report)
    if kind in _BINARY:
        return binary.blocks(name, data, unread, cancel)
    if kind == ".zip":
        return archives.members(data, name, unread)
    if kind == ".msg":
        if not (data := binary.run(name, data, cancel, "convert")):
            raise AppError(f"{name} {DAMAGED}")
        return mail.message(data, name, unread)
    mailed = {".eml": mail.message, ".emlx": mail.apple_mail, ".mbox": mail.mailbox}
    mailed |= dict.fromkeys((".mht", ".mhtml", ".webarchive"), mail.saved_page)
    if read_mail := mailed.get(kind):
        is_wide = kind != ".webarchive" and b"\0" in data[:200]  # saved as UTF-16
        return read_mail(textfile.decode(data, name).encode() if is_wide else data, name, unread)
    return _from_text(kind, name, textfile.read(io.BytesIO(data), name), unread)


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
    blocks = Unpacking(partial(_found, report=report), cancel).blocks(name, data, unread)
    try:
        for passage in passages(_without_sheets(blocks, on_sheet)):
            cancel.check()
            if (size := size + len(passage.text)) > textfile.MAX_BYTES:
                raise AppError(f"{name} holds more than {textfile.MAX_BYTES // 10**6} MB of text. Split it.")
            found.append(passage)
    except (AppError, OSError):
        raise
    except Exception:  # whatever a parser makes of one file, the rest must go on
        raise AppError(f"{name} {MALFORMED}") from None
    finally:
        blocks.close()
    if not found:
        note = str(unread)
        raise AppError(
            f"{name} cannot be read: {note if 'no text' in note else f'no text found; {note}'.rstrip('; ')}."
        )
    return found, str(unread)


def read(
    file: Path, cancel: Cancel = NEVER, report: Report = lambda *_: None, on_sheet: OnSheet = lambda *_: None
) -> tuple[list[Passage], str]:
    """`read_data`, for a file on disk."""
    is_bundle = folders.is_bundle(file)
    parts = (
        [part for part in file.rglob("*") if folders.is_bundle_text(part) and part.is_file()]
        if is_bundle
        else [file]
    )
    if sum(part.stat().st_size for part in parts) > archives.MAX_FILE_BYTES:
        raise AppError(f"{file.name} {archives.TOO_LARGE}")
    if is_bundle:
        data = archives.zipped((str(part.relative_to(file)), part.read_bytes()) for part in parts)
    elif file.is_file():
        data = file.read_bytes()
    else:
        raise AppError(f"{file.name} is not a regular file. Save its text to one.")
    return read_data(file.name, data, cancel, report, on_sheet)
