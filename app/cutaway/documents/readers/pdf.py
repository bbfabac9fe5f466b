"""PDF, page by page."""

from collections.abc import Generator
from itertools import groupby
from pathlib import Path

from ...errors import AppError
from ..passages import Block
from .locked import LOCKED


def _pages(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs)
    return f"pages {listed}" if len(numbers) > 1 else f"page {listed}"


def read(file: Path) -> Generator[Block, None, str]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise AppError(LOCKED) from None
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
