"""PDF, Word and Excel. Run as a process of its own, since a hostile file can crash or bloat their parsers.

It prints a JSON line for each block, then {"note"} or {"error"}.
"""

import json
import sys
import zipfile
from collections.abc import Generator, Iterator
from dataclasses import astuple
from datetime import datetime, time
from itertools import groupby
from pathlib import Path
from typing import Any

from ...errors import AppError
from ..passages import Block
from . import plain

MAX_EXPANDED_BYTES = 500_000_000
_LOCKED = "is protected by a password. Save a copy without one."
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_SPACES = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}


def _pages(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs)
    return f"page{'s' * (len(numbers) > 1)} {listed}"


def _pdf(file: Path) -> Generator[Block, None, str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise AppError(_LOCKED) from None
        raise
    blank = []
    for number, page in enumerate(document, start=1):
        # PDFium marks a word that was hyphenated at the end of a line.
        text = page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "").replace("\x02", "")
        if text.strip():
            yield Block(text, "page", number)
        else:
            blank.append(number)
        page.close()
    note = f"no text found on {_pages(blank)}" if blank else ""
    if blank and len(blank) == len(document):
        raise AppError(f"cannot be read: {note}. If it is a scan, run text recognition (OCR) on it first.")
    return note


def _word_text(element: Any) -> str:
    """Tracked insertions, fields and text boxes too, which python-docx's own `text` leaves out."""
    if element.tag in (_FALLBACK, f"{_WORD}pPr", f"{_WORD}moveFrom"):
        return ""
    if element.tag == f"{_WORD}t":
        return element.text or ""
    return _SPACES.get(element.tag) or "".join(map(_word_text, element)) + " " * (element.tag == f"{_WORD}p")


def _word_body(parent: Any) -> Iterator[Any]:
    for element in parent:
        yield from [element] if element.tag in (f"{_WORD}p", f"{_WORD}tbl") else _word_body(element)


def _word(file: Path) -> Generator[Block, None, str]:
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


def _cell(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def _excel(file: Path) -> Generator[Block, None, str]:
    from python_calamine import CalamineWorkbook, PasswordError

    try:
        book = CalamineWorkbook.from_path(file)
    except PasswordError:
        raise AppError(_LOCKED) from None
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name)
        rows = enumerate(([*map(_cell, row)] for row in sheet.to_python()), start=(sheet.start or (0, 0))[0] + 1)
        yield from plain.table([row for row in rows if any(row[1])], f"sheet {name}, row")
    return ""


def _read(file: Path) -> Generator[Block, None, str]:
    kind = file.suffix.lower()
    if kind == ".pdf":
        return _pdf(file)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_EXPANDED_BYTES:
                raise AppError(f"expands to more than {MAX_EXPANDED_BYTES // 10**6} MB. Split it.")
    elif "EncryptedPackage".encode("utf-16-le") in file.read_bytes():
        raise AppError(_LOCKED)
    return _word(file) if kind == ".docx" else _excel(file)


def main(file: str) -> None:
    try:
        blocks = _read(Path(file))
        while True:
            print(json.dumps(astuple(next(blocks))))
    except StopIteration as end:
        print(json.dumps({"note": end.value}))
    except AppError as error:
        print(json.dumps({"error": str(error)}))


if __name__ == "__main__":
    main(sys.argv[1])
