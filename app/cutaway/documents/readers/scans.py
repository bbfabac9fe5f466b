"""Files whose text may have to be recognised: PDFs and pictures."""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from cutaway_engine import Picture, RequestError, count_picture_pages

from ...errors import AppError
from ...text.languages import AUTOMATIC
from ...waiting import NEVER, Cancel
from ..passages import TextBlock
from . import binary
from .recognised import RecogniserError
from .shown import Unread

Report = Callable[[int, int], object]  # hears how many of a file's scanned pages are done, and how many there are


@dataclass
class Recogniser:
    """Owns the language that scans are read in, and the count of the pages that were."""

    language: str = AUTOMATIC
    pages: int = 0

    @cached_property
    def signature(self) -> str:
        """It changes when a scan might be read otherwise: another language was chosen, or installed."""
        from . import tesseract  # not at launch, which it would slow

        models = []
        with suppress(RecogniserError):
            models = [] if sys.platform == "darwin" else tesseract.installed()
        return f"{self.language}-{zlib.crc32(' '.join(models).encode()):x}"

    def read(self, name: str, data: bytes, kind: str, page: int, cancel: Cancel) -> tuple[str, str]:
        """A page's text, and the way out if any was left out. The limits hold for a page and not for the whole."""
        self.pages += 1
        way_out = Unread()
        [seen] = binary.blocks(name, data, way_out, cancel, "recognise", kind, str(page), self.language)
        return seen.text, str(way_out)


# Set by whoever reads a file, so that it reaches a scan however deep in mails and archives that lies.
RECOGNISER: ContextVar[Recogniser] = ContextVar("recogniser")


def _pages(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs)
    return f"pages {listed}" if len(numbers) > 1 else f"page {listed}"


def _recognised(
    name: str, data: bytes, kind: str, blocks: list[TextBlock], unread: Unread, cancel: Cancel, report: Report
) -> Iterator[TextBlock]:
    recogniser = RECOGNISER.get(Recogniser())
    total = sum(block.is_scan for block in blocks)
    done = 0
    blank = {block.number for block in blocks if block.unit == "page"}
    doubted: dict[tuple[bool, str], list[int]] = {}
    for block in blocks:
        found = block.text
        if block.is_scan:
            report(done, total)
            seen, way_out = recogniser.read(name, data, kind, block.number, cancel)
            words = " ".join(seen.split())
            typed = (line for line in block.text.splitlines() if " ".join(line.split()) not in words)
            found = "\n".join([seen, *typed])
            done += 1
            if way_out:
                doubted.setdefault((bool(seen), way_out), []).append(block.number)
                blank.discard(block.number)
        if block.unit == "page" and found.strip():
            blank.discard(block.number)
        yield replace(block, text=found)
    if blank and kind == "picture" and total == 1:
        unread.remark("no text found (to ask what it shows, attach it by itself for a model that sees)")
    elif blank:
        unread.remark(f"no text found on {_pages(sorted(blank))}")
    for (has_text, way_out), numbers in doubted.items():
        what = "not everything was recognised" if has_text else "no text was recognised"
        unread.remark(f"{what} on {_pages(numbers)} ({way_out})")


def read_pdf(name: str, data: bytes, unread: Unread, cancel: Cancel, report: Report) -> Iterator[TextBlock]:
    return _recognised(name, data, "pdf", list(binary.blocks(name, data, unread, cancel)), unread, cancel, report)


def read_picture_file(
    name: str, data: bytes, unread: Unread, cancel: Cancel, report: Report = lambda *_: None
) -> Iterator[TextBlock]:
    try:
        total = count_picture_pages(data, name)
    except RequestError as error:
        raise AppError(str(error)) from None
    pages = [TextBlock("", "page", number, is_scan=True) for number in range(1, total + 1)]
    return _recognised(name, data, "picture", pages, unread, cancel, report)


def text_in(picture: Picture, language: str) -> str:
    text, way_out = Recogniser(language).read("The picture", picture.data, "picture", 1, NEVER)
    if way_out and not text:
        raise AppError(f"No text was recognised in a picture ({way_out}).")
    return f"{text}\n[Not everything was recognised.]" if way_out else text
