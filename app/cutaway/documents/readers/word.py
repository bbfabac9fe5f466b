"""Word's .docx: paragraphs, tables and notes."""

import zipfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from ..passages import Block
from . import plain

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"


_SPACES = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}


def _word_text(element: Any) -> str:
    """Tracked insertions, fields and text boxes too, which python-docx's own `text` leaves out."""
    if element.tag in (_FALLBACK, f"{_WORD}pPr", f"{_WORD}moveFrom"):
        return ""
    if element.tag == f"{_WORD}t":
        return element.text or ""
    text = _SPACES.get(element.tag) or "".join(map(_word_text, element))
    return f"{text} " if element.tag == f"{_WORD}p" else text


def _word_body(parent: Any) -> Iterator[Any]:
    for element in parent:
        yield from [element] if element.tag in (f"{_WORD}p", f"{_WORD}tbl") else _word_body(element)


def read(file: Path) -> Generator[Block, None, str]:
    import docx
    from docx.oxml.parser import parse_xml

    document = docx.Document(str(file))
    paragraphs = 0
    tables = 0
    for element in _word_body(document.element.body):
        if element.tag == f"{_WORD}tbl":
            tables += 1
            rows = [
                [_word_text(cell).strip() for cell in row.findall(f"{_WORD}tc")]
                for row in element.findall(f"{_WORD}tr")
            ]
            yield from plain.table([row for row in enumerate(rows, start=1) if any(row[1])], f"table {tables}, row")
        elif text := _word_text(element).strip():
            paragraphs += 1
            yield Block(text, "paragraph", paragraphs)
    with zipfile.ZipFile(file) as archive:
        for kind in ("header", "footer", "footnote", "endnote", "comment"):
            parts = [
                parse_xml(archive.read(name)) for name in archive.namelist() if name.startswith(f"word/{kind}")
            ]
            texts = [
                _word_text(note).strip()
                for part in parts
                for note in (part if "note" in kind or kind == "comment" else [part])
            ]
            yield from (Block(text, kind, number) for number, text in enumerate(filter(None, texts), start=1))
    return ""
