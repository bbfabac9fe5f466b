"""Apple's Pages: XML up to Pages '09, and since then the container that it shares with Numbers."""

import re
import zlib
from collections.abc import Iterator

from ...errors import AppError
from ..passages import TextBlock
from . import iwork
from .package import MAX_EXPANDED_BYTES, TOO_LARGE, Element, Package, attribute, name_of, parse
from .shown import LOCKED, Unread

_TEXT_STORAGE = (2001, 2005)  # the types of record, as Pages numbers them
_UNREAD_TYPES = {6001: "table", 5021: "chart", 3005: "picture"}
_NOT_SHOWN = {"ghost-text", "ghost-text-ref", "prototype", "section-prototypes", "stylesheet", "changed"}


def _modern(package: Package, unread: Unread) -> Iterator[str]:
    for name in package.names:
        if re.search(r"(Document|CalculationEngine)[-\d]*\.iwa$", name):
            for _, kind, record in iwork.records(package.read(name)):
                if kind in _TEXT_STORAGE and "Document" in name:
                    yield from re.split("[\n\x04\x05\x0c]", iwork.words(iwork.Protobuf(record)))
                elif kind in _UNREAD_TYPES:
                    unread.add(_UNREAD_TYPES[kind])


def _inline(element: Element) -> str:
    parts = (
        (
            ""
            if name_of(part) in _NOT_SHOWN or part.find(".//{*}p") is not None
            else _inline(part) or " " * (name_of(part) in ("tab", "lnbr"))
        )
        + (part.tail or "")
        for part in element
    )
    return str(element.text or "") + "".join(parts)


def _older(element: Element, unread: Unread) -> Iterator[str]:
    name = name_of(element)
    if name == "grid":  # its cells are listed row by row
        cells = [
            next(
                (attribute(text, "s") or "".join(text.itertext()) for text in cell.iter("{*}ct")),
                attribute(cell, "v"),
            )
            for cell in element.iterfind("{*}datasource/*")
        ]
        width = int(attribute(element, "numcols", "1"))
        yield from (" | ".join(cells[start : start + width]).rstrip(" |") for start in range(0, len(cells), width))
    elif name in ("chart-info", "media"):
        unread.add("chart" if name == "chart-info" else "picture")
    elif name not in _NOT_SHOWN:
        yield _inline(element) if name == "p" else ""
        for part in element:
            yield from _older(part, unread)


def _paragraphs(package: Package, unread: Unread) -> Iterator[str]:
    if not (index := next((name for name in package.names if re.search(r"(^|/)index\.xml(\.gz)?$", name)), None)):
        return _modern(package, unread)
    try:
        data = package.read(index)
    except NotImplementedError:  # a method of Apple's own
        raise AppError(LOCKED) from None
    if index.endswith(".gz"):
        data = zlib.decompressobj(wbits=31).decompress(data, MAX_EXPANDED_BYTES + 1)
    if len(data) > MAX_EXPANDED_BYTES:
        raise AppError(TOO_LARGE)
    root = parse(data)
    if root.tag.endswith("/namespaces/ls}document"):
        raise AppError("is from Numbers '09, whose tables are not read. Open it in Numbers, and save it again.")
    return _older(root, unread)


def read(package: Package, unread: Unread) -> Iterator[TextBlock]:
    texts = filter(str.strip, _paragraphs(package, unread))
    return (TextBlock(text, "paragraph", number) for number, text in enumerate(texts, start=1))
