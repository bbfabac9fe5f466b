"""Apple's Pages: XML up to Pages '09, and since then protocol buffers in Snappy's frames."""

import io
import re
import zlib
from collections.abc import Iterator

import cramjam

from ...errors import AppError
from ..passages import TextBlock
from .package import MAX_EXPANDED_BYTES, TOO_LARGE, Element, Package, attribute, name_of, parse
from .shown import LOCKED, Unread

_TEXT_STORAGE = (2001, 2005)  # the types of record, as Pages numbers them
_UNREAD_TYPES = {6001: "table", 5021: "chart", 3005: "picture"}
_NOT_SHOWN = {"ghost-text", "ghost-text-ref", "prototype", "section-prototypes", "stylesheet", "changed"}


def _number(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        field, wire = divmod(_number(stream), 8)
        yield (
            field,
            _number(stream) if wire == 0 else stream.read(_number(stream) if wire == 2 else 8 if wire == 1 else 4),
        )


def _unpacked(data: bytes) -> bytes:
    frames = io.BytesIO(data)
    whole = bytearray()
    while header := frames.read(4):
        frame = frames.read(int.from_bytes(header[1:], "little"))
        if len(whole) + cramjam.snappy.decompress_raw_len(frame) > MAX_EXPANDED_BYTES:
            raise AppError(TOO_LARGE)
        whole += bytes(cramjam.snappy.decompress_raw(frame))
    return bytes(whole)


def _records(data: bytes) -> Iterator[tuple[int | bytes, bytes]]:
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        for field, about in _fields(stream.read(_number(stream))):
            if field == 2 and isinstance(about, bytes):
                facts = dict(_fields(about))
                yield facts[1], stream.read(int(facts[3]))


def _modern(package: Package, unread: Unread) -> Iterator[str]:
    for name in package.names:
        if re.search(r"(Document|CalculationEngine)[-\d]*\.iwa$", name):
            for kind, record in _records(_unpacked(package.read(name))):
                if kind in _TEXT_STORAGE and "Document" in name:
                    texts = (
                        text.decode() for field, text in _fields(record) if field == 3 and isinstance(text, bytes)
                    )
                    yield from re.split(
                        "[\n\x04\x05\x0c]", "".join(texts).replace("\ufffc", "").replace("\u2028", " ")
                    )
                elif isinstance(kind, int) and kind in _UNREAD_TYPES:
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
    if any(name.endswith(".iwph") for name in package.names):
        raise AppError(LOCKED)
    if inner := next((name for name in package.names if name.endswith("Index.zip")), None):
        return _modern(Package(package.read(inner)), unread)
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
    return _older(parse(data), unread)


def read(package: Package, unread: Unread) -> Iterator[TextBlock]:
    texts = filter(str.strip, _paragraphs(package, unread))
    return (TextBlock(text, "paragraph", number) for number, text in enumerate(texts, start=1))
