"""A passage in the file that it came from."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import AppError
from ..waiting import Cancel
from .citations import Source
from .indexing import PASTED, signature_of
from .readers import binary

GONE = "The file cannot be found where it was."
CHANGED = "The file has changed since it was read."

_PAGE = re.compile(r"page (\d+)(?:$| \(|, )")
# Not web pages, which run scripts and fetch things, nor the kinds that are made for macros.
_SAFE_TO_OPEN = {
    *(".pdf", ".txt", ".text", ".md", ".markdown", ".rtf", ".epub", ".csv", ".tsv", ".eml", ".emlx", ".msg"),
    *(".doc", ".docx", ".odt", ".pages", ".xls", ".xlsx", ".ods", ".numbers", ".ppt", ".pptx", ".odp"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"),
}
# How scripts, launchers, programs and Finder's aliases begin. A desktop may go by that, whatever the name.
_RUNNABLE = (b"#!", b"[Desktop Entry]", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"book\0\0\0\0mark")
_BUNDLES = {
    *(".app", ".appex", ".action", ".bundle", ".framework", ".kext", ".mpkg", ".pkg", ".plugin", ".prefpane"),
    *(".saver", ".scptd", ".service", ".workflow", ".xpc", ".xcodeproj", ".xcworkspace", ".playground"),
    *(".pages", ".numbers", ".key", ".rtfd", ".mbox", ".photoslibrary", ".sparsebundle"),
}


class MarkedPage(NamedTuple):
    """Its boxes are left, top, right and bottom, as shares of the picture."""

    png: bytes
    passage: Sequence[Sequence[float]]
    closest: Sequence[Sequence[float]]


def has_file(source: Source) -> bool:
    return not (source.is_web or source.signature.startswith(PASTED)) and Path(source.path).is_absolute()


def trouble_with(path: str, known_signature: str) -> str:
    """Why a file is no longer what was read, if that is so."""
    if (signature := signature_of(Path(path))) == "missing":
        return GONE
    is_same = signature.split()[:2] == known_signature.split()[:2]
    return "" if is_same or not known_signature else CHANGED


def trouble(source: Source) -> str:
    return trouble_with(source.path, source.signature) if has_file(source) else ""


def page_number(source: Source) -> int:
    """0 unless it is from one page of the PDF at its path. Notes are the model's words, and stand on no page."""
    is_pdf = has_file(source) and bool(source.signature) and source.path.lower().endswith(".pdf")
    page = _PAGE.match(source.location)
    return int(page[1]) if page and is_pdf and not source.notes else 0


def is_recognised(source: Source) -> bool:
    return "(recognised text" in source.location


def page_of(
    source: Source, text: str, closest: Sequence[tuple[int, int]], width: int, cancel: Cancel
) -> Iterator[MarkedPage]:
    """A passage's page, `width` pixels wide. `text` is the passage as it is set out, and `closest` are spans of it."""
    if problem := trouble(source):
        raise AppError(problem)
    quotation = json.dumps(["" if is_recognised(source) else text, closest]).encode()
    data = quotation + b"\n" + Path(source.path).read_bytes()
    printed = binary.run(source.name, data, cancel, "draw", str(page_number(source)), str(width))
    if problem := trouble(source):  # it may have been saved meanwhile
        raise AppError(problem)
    marks, _, png = printed.partition(b"\n")
    if not png:
        raise AppError("The page could not be drawn.")
    yield MarkedPage(png, *json.loads(marks))


def document_of(source: Source) -> Path | None:
    """Its file, past any links, if opening that can only show it."""
    file = Path(os.path.realpath(source.path))
    with suppress(OSError):
        if has_file(source) and file.suffix.lower() in _SAFE_TO_OPEN and file.is_file():
            with file.open("rb") as opened:
                return None if opened.read(16).startswith(_RUNNABLE) else file
    return None


def folder_of(source: Source) -> Path:
    """The nearest folder around its file that is not a bundle, since opening an app's folder would run it."""
    folder = Path(os.path.realpath(Path(source.path).parent))
    while folder != folder.parent and (
        folder.suffix.lower() in _BUNDLES or any(folder.glob("Contents/Info.plist"))
    ):
        folder = folder.parent
    return folder
