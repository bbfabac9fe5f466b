"""From a file's lines, rows or pages to passages that know where they are from."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

# In UTF-8 bytes, which follow tokens in any script more closely than characters do.
LONGEST = 1800
_ENOUGH = 900  # past this, a passage ends at the next blank line
_CITED_ALONE = ("page", "slide", "chapter")
_BREAKS = (r"(?<=[.!?؟।])\s+|(?<=[。！？])", r"\n", r"\s+")
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*m|[\0-\x08\x0b-\x1f\x7f\ud800-\udfff\ufeff\ufffe]")


Cell = str | tuple[float, str]  # a text, or a workbook's number with its currency or "%". Its dates are ISO text
CellRow = tuple[int, list[Cell]]  # with its number


class SheetCells(NamedTuple):
    """A spreadsheet's cells, in which its tables are looked for."""

    name: str
    rows: list[CellRow]
    decimal_comma: bool = False  # how to read 1,234 if no other number tells
    note: str = ""  # which rows were left out


@dataclass(frozen=True, slots=True)
class TextBlock:
    """What a reader finds: a line, a row, a paragraph or a page."""

    text: str
    unit: str  # what `number` counts, such as "line" or "sheet Sales, row"
    number: int
    heading: str = ""  # repeated in each passage, as a table's header is
    is_scan: bool = False  # its text has to be, or was, recognised in a picture
    sheet: SheetCells | None = None  # a block with no text follows a sheet's rows, and brings this

    def to_json(self) -> str:
        return json.dumps([self.text, self.unit, self.number, self.heading, self.is_scan, self.sheet])

    @classmethod
    def from_json(cls, line: bytes) -> "TextBlock":
        text, unit, number, heading, is_scan, sheet = json.loads(line)
        if sheet:
            sheet = SheetCells(*sheet)
            for _, cells in sheet.rows:
                cells[:] = (cell if isinstance(cell, str) else (cell[0], cell[1]) for cell in cells)
        return cls(text, unit, number, heading, is_scan, sheet)


@dataclass(frozen=True, slots=True)
class Passage:
    """Neighbouring blocks, at the size that is searched and cited."""

    text: str
    location: str


def _size(text: str) -> int:
    return len(text.encode())


def _split(text: str) -> Iterator[str]:
    """Even pieces, cut at the best kind of break that is near."""
    start = 0
    left = _size(text)
    while left > LONGEST:
        wanted = left // -(-left // (LONGEST * 9 // 10))
        head = text[start : start + wanted].encode()[:wanted].decode(errors="ignore")
        ends = ([found.end() for found in re.finditer(pattern, head)] for pattern in _BREAKS)
        head = head[: next((found[-1] for found in ends if found and found[-1] > len(head) // 2), len(head))]
        yield head
        start = start + len(head)
        left = left - _size(head)
    yield text[start:]


def _join(blocks: list[TextBlock]) -> Passage:
    filled = [block for block in blocks if block.text.strip()]
    first = filled[0]
    last = filled[-1]
    text = "\n".join([first.heading, *(block.text for block in blocks)]).strip("\n").rstrip()
    span = f" {first.number}" if first.number == last.number else f"s {first.number}–{last.number}"
    return Passage(text, first.unit + span + " (recognised text)" * first.is_scan)


def passages(blocks: Iterable[TextBlock]) -> Iterator[Passage]:
    """All of the text, in order and with no overlap, so that the passages also make up the whole file."""
    held: list[TextBlock] = []
    size = 0
    for whole in blocks:
        heading = _UNPRINTABLE.sub("", whole.heading)[:LONGEST]
        for text in _split(_UNPRINTABLE.sub("", whole.text)):
            block = replace(whole, text=text, heading=heading)
            if held and (
                size + _size(text) > LONGEST
                or (size > _ENOUGH and not text.strip())
                or (block.unit, heading) != (held[0].unit, held[0].heading)
                or (block.unit.rpartition(", ")[2] in _CITED_ALONE and block.number != held[0].number)
            ):
                yield _join(held)
                held = []
                size = 0
            if held or text.strip():
                held.append(block)
                size += _size(text) + 1
    if held:
        yield _join(held)
