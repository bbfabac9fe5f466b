"""The container that Pages and Numbers have shared since 2013: protocol buffers, in Snappy's frames, in a ZIP file."""

import io
from collections.abc import Iterator

import cramjam

from ...errors import AppError
from .package import MAX_EXPANDED_BYTES, TOO_LARGE, Package
from .shown import LOCKED


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


class Protobuf:
    """A message, read by its fields' numbers. A field that is absent is empty or zero."""

    def __init__(self, data: bytes = b"") -> None:
        self._numbers: dict[int, list[int]] = {}
        self._bytes: dict[int, list[bytes]] = {}
        stream = io.BytesIO(data)
        while stream.tell() < len(data):
            field, wire = divmod(_varint(stream), 8)
            if wire == 2:
                self._bytes.setdefault(field, []).append(stream.read(_varint(stream)))
            else:
                number = int.from_bytes(stream.read(8 if wire == 1 else 4), "little") if wire else _varint(stream)
                self._numbers.setdefault(field, []).append(number)

    def numbers(self, field: int) -> list[int]:
        return self._numbers.get(field, [])

    def number(self, field: int, default: int = 0) -> int:
        return self._numbers.get(field, [default])[-1]

    def data(self, field: int) -> bytes:
        return b"".join(self._bytes.get(field, ()))

    def text(self, field: int) -> str:
        return self.data(field).decode(errors="replace")

    def each(self, field: int) -> list["Protobuf"]:
        return [Protobuf(data) for data in self._bytes.get(field, ())]

    def part(self, *fields: int) -> "Protobuf":
        return Protobuf(self.data(fields[0])).part(*fields[1:]) if fields else self


def _unpacked(data: bytes) -> bytes:
    frames = io.BytesIO(data)
    whole = bytearray()
    while header := frames.read(4):
        frame = frames.read(int.from_bytes(header[1:], "little"))
        if len(whole) + cramjam.snappy.decompress_raw_len(frame) > MAX_EXPANDED_BYTES:
            raise AppError(TOO_LARGE)
        whole += bytes(cramjam.snappy.decompress_raw(frame))
    return bytes(whole)


def records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The id, the type and the content of each object in an .iwa part."""
    stream = io.BytesIO(data := _unpacked(data))
    while stream.tell() < len(data):
        header = Protobuf(stream.read(_varint(stream)))
        for place, about in enumerate(header.each(2)):
            content = stream.read(about.number(3))
            if not place:  # the rest are for older versions of the app
                yield header.number(1), about.number(1), content


def index_of(package: Package) -> Package:
    """A bundle keeps its parts in a ZIP file of their own."""
    if any(name.endswith(".iwph") for name in package.names):
        raise AppError(LOCKED)
    inner = next((name for name in package.names if name.endswith("Index.zip")), None)
    return Package(package.read(inner)) if inner else package


def words(storage: Protobuf) -> str:
    """The text of a text storage, without the marks that stand for pictures."""
    return storage.text(3).replace("\ufffc", "").replace("\u2028", " ")
