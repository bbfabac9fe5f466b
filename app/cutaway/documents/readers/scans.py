"""Files whose text may have to be recognised: PDFs and pictures."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from cutaway_engine import Picture, RequestError, read_picture

from ...errors import AppError
from ...waiting import NEVER, Cancel
from ..passages import TextBlock
from . import binary
from .shown import Unread

Report = Callable[[int, int], object]  # hears how many of a file's scanned pages are done, and how many there are


def _pages(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs)
    return f"pages {listed}" if len(numbers) > 1 else f"page {listed}"


def read_pdf(name: str, data: bytes, unread: Unread, cancel: Cancel, report: Report) -> Iterator[TextBlock]:
    """Each scanned page is recognised by itself, so the limits hold for a page and not for the whole."""
    blocks = list(binary.blocks(name, data, unread, cancel))
    total = sum(block.is_scan for block in blocks)
    done = 0
    blank = {block.number for block in blocks if block.unit == "page"}
    for block in blocks:
        found = block.text
        if block.is_scan:
            report(done, total)
            [seen] = binary.blocks(name, data, unread, cancel, "recognise", str(block.number))
            found = "\n".join([seen.text, *(line for line in block.text.splitlines() if line not in seen.text)])
            done += 1
        if block.unit == "page" and found.strip():
            blank.discard(block.number)
        yield replace(block, text=found)
    if blank:
        unread.remark(f"no text found on {_pages(sorted(blank))}")


def read_picture_file(name: str, data: bytes, unread: Unread, cancel: Cancel) -> Iterable[TextBlock]:
    try:
        picture = read_picture(data, name)
    except RequestError as error:
        raise AppError(str(error)) from None
    if name.lower().endswith((".tif", ".tiff")):
        unread.remark("only the first page of a TIFF file is read")
    return binary.blocks(name, picture.data, unread, cancel, "recognise")


def text_in(picture: Picture) -> str:
    return "".join(block.text for block in binary.blocks("The picture", picture.data, Unread(), NEVER, "recognise"))
