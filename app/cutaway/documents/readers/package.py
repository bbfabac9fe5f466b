"""The ZIP of XML parts that Office, OpenDocument, EPUB and Pages files all are."""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from lxml import etree

from ...errors import AppError
from .shown import LOCKED, Unread

MAX_EXPANDED_BYTES = 500_000_000
TOO_LARGE = f"expands to more than {MAX_EXPANDED_BYTES // 10**6} MB. Split it."
Element = Any
_SAFELY: dict[str, Any] = {
    "resolve_entities": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
}
_UNREAD_PARTS = {
    "chart": r"/charts/chart(Ex)?\d*\.xml$",
    "diagram": r"/diagrams/data\d*\.xml$",
    "embedded file": r"/embeddings/(oleObject|.*\.(docx?|pptx?|pdf|vsdx?)$)",
    "picture": r"(/media|^Pictures)/.*\.(png|jpe?g|gif|tiff?|bmp|svg|webp|heic|emf|wmf|pdf)$",
}


def name_of(element: Element) -> str:
    """Without its namespace, in which Strict and Transitional files differ."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element | None, name: str, default: str = "") -> str:
    items = element.items() if element is not None else ()
    return str(next((value for key, value in items if key.rpartition("}")[2] == name), default))


def child(element: Element | None, *names: str) -> Element | None:
    return None if element is None else element.find("/".join(f"{{*}}{name}" for name in names))


def value(element: Element | None, *names: str, default: str = "") -> str:
    return attribute(child(element, *names), "val", default)


def parse(data: bytes) -> Element:
    return etree.fromstring(data, etree.XMLParser(huge_tree=True, **_SAFELY))


class Package:
    """Owns an archive that is within the limits."""

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        entries = self._archive.infolist()
        # zipfile never gives more than an entry's stated size.
        if sum(entry.file_size for entry in entries) > MAX_EXPANDED_BYTES:
            raise AppError(TOO_LARGE)
        if any(entry.flag_bits & 1 for entry in entries):
            raise AppError(LOCKED)
        self._entries = {entry.filename.replace("\\", "/").lstrip("/").lower(): entry for entry in entries}
        self.names = [entry.filename for entry in entries]

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def read(self, name: str) -> bytes:
        return self._archive.read(self._entries[name.lower()])

    def xml(self, name: str | None) -> Element | None:
        return parse(self.read(name)) if name and name in self else None

    def each(self, name: str, *tags: str) -> Iterator[Element]:
        """A large part's elements, each let go of after its turn."""
        with self._archive.open(self._entries[name.lower()]) as part:
            for _, element in etree.iterparse(part, tag=[f"{{*}}{tag}" for tag in tags], huge_tree=True, **_SAFELY):
                yield element
                element.clear()

    def beside(self, part: str, target: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(part), unquote(target))).lstrip("/")

    def related(self, part: str, kind: str) -> dict[str, str]:
        """By id, the parts of one kind that an Office part links to. The package itself is the part ""."""
        folder, name = posixpath.split(part)
        links = self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))
        return {
            link.get("Id"): self.beside(part, link.get("Target", ""))
            for link in (() if links is None else links)
            if link.get("Type", "").endswith(f"/{kind}")
        }

    def first_related(self, part: str, kind: str) -> str | None:
        return next(iter(self.related(part, kind).values()), None)

    def count_unread(self, unread: Unread, read: Collection[str] = ()) -> None:
        """`read` names the parts that were read after all."""
        names = [name for name in self.names if name not in read]
        for noun, pattern in _UNREAD_PARTS.items():
            unread.add(noun, sum(bool(re.search(pattern, name, re.IGNORECASE)) for name in names))
