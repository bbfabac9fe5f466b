"""EPUB books by their chapters, and notebooks by their cells."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...errors import AppError
from ...text import textfile
from ..passages import TextBlock
from . import html, source_text
from .package import Element, Package
from .shown import Unread


def epub(package: Package, unread: Unread) -> Iterator[TextBlock]:
    container: Element = package.xml("META-INF/container.xml")
    contents = container.find(".//{*}rootfile").get("full-path")
    book: Element = package.xml(contents)
    parts = {item.get("id"): package.beside(contents, item.get("href", "")) for item in book.iter("{*}item")}
    locks = package.xml("META-INF/encryption.xml")
    locked = {
        package.beside("", lock.get("URI", ""))
        for lock in (() if locks is None else locks.iter("{*}CipherReference"))
    }
    sheets = [part for part in parts.values() if part.endswith(".css") and part in package and part not in locked]
    style = "".join(textfile.decode(package.read(sheet), sheet) for sheet in sheets)
    for number, entry in enumerate(book.iter("{*}itemref"), start=1):
        if (part := parts.get(entry.get("idref"), "")) in locked:
            raise AppError("is protected against copying (DRM). Use a copy without that.")
        if part not in package:
            unread.add("missing chapter")
            continue
        page = textfile.decode(package.read(part), part)
        page = re.sub(r"<title\b.*?</title>", "", page, count=1, flags=re.DOTALL)  # a reader does not show it
        yield from (replace(block, unit="chapter", number=number) for block in html.read(page, unread, style))


def _source(value: Any) -> str:
    return "".join(value) if isinstance(value, list) else str(value or "")


def _output(output: dict[str, Any], unread: Unread) -> str:
    forms = output.get("data", output)
    if any(kind.startswith(("image/", "png", "jpeg")) for kind in forms):
        unread.add("picture")
        return ""
    if "text/html" in forms and (blocks := html.read(_source(forms["text/html"]), unread, is_whole_page=False)):
        return "\n".join(filter(None, [blocks[-1].heading, *(block.text for block in blocks)]))
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    return _source(forms.get("text/markdown") or forms.get("text/plain") or forms.get("text"))


def notebook(text: str, unread: Unread) -> Iterator[TextBlock]:
    book = json.loads(text)
    cells = book["cells"] if "cells" in book else [cell for sheet in book["worksheets"] for cell in sheet["cells"]]
    for number, cell in enumerate(cells, start=1):
        source = source_text.without_embedded(_source(cell.get("source", cell.get("input"))), unread)
        unread.add("picture", len(cell.get("attachments") or ()))
        outputs = "\n".join(filter(None, (_output(output, unread).rstrip() for output in cell.get("outputs", ()))))
        yield TextBlock(source + f"\nOutput:\n{outputs}" * bool(outputs), "cell", number)
