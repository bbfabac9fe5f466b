"""A Markdown table as boxes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFontMetricsF

from ....text.markup.blocks import Block, Run, runs_right_to_left
from ...widgets.theme import font, theme
from .boxes import Box, Spot
from .pane import Pane
from .text import Look, Text

Value = TypeVar("Value")
_PADDING = 10
_NARROWEST_PROSE = 120  # a column of sentences gets no narrower
_WIDEST_WORD = 260  # a longer one, such as an address, is broken
_WORD = re.compile(r"[^\s\u0e00-\u0eff\u2e80-\u9fff]+")


def _kept(pane: Pane, name: str, block: Block, measure: Callable[[Block], Value]) -> Value:
    made_for, value = pane.kept.get((name, block.start), (None, None))
    if made_for is not block:
        pane.kept[name, block.start] = (block, value := measure(block))
    return value  # type: ignore[no-any-return]


def _widest_word(cells: Sequence[Sequence[Run]]) -> float:
    plain, mono = (QFontMetricsF(font(theme.px(13), 600, mono=mono)) for mono in (False, True))
    words = {
        (word, any("code" in run.styles for run in cell))
        for cell in cells
        for word in _WORD.findall("".join(" " if "math" in run.styles else run.text for run in cell))
    }
    widths = ((mono if is_code else plain).horizontalAdvance(word[:80]) for word, is_code in words)
    return min(max(widths, default=0), theme.px(_WIDEST_WORD))


def _words(block: Block) -> list[float]:
    return [_widest_word(column) for column in zip(*block.rows, strict=True)]


def _unwrapped(block: Block) -> list[float]:
    looks = [Look(theme.px(13), weight=weight) for weight in (600, 400)]
    return [
        max(Text(cell, looks[number > 0], 2000).natural_width for number, cell in enumerate(column))
        for column in zip(*block.rows, strict=True)
    ]


def _shared(wanted: Sequence[float], least: Sequence[float], width: float, *, fills: bool) -> list[float]:
    """Narrow columns get what they want, and the wide ones share the rest, but none gets under its least."""
    low, high = 0.0, width
    for _ in range(16):
        level = (low + high) / 2
        fits = sum(max(floor, min(size, level)) for size, floor in zip(wanted, least, strict=True)) <= width
        low, high = (level, high) if fits else (low, level)
    widths = [max(floor, min(size, low)) for size, floor in zip(wanted, least, strict=True)]
    spare = max(width - sum(widths), 0) * fills
    return [size + spare / len(widths) for size in widths]


def column_widths(pieces: Sequence[Block], pane: Pane) -> list[float]:
    """From the first piece, so that they hold still as rows come, unless a later word would be broken."""
    head = pieces[0]
    margin = 2 * theme.px(_PADDING) + 2
    has_math = any("math" in run.styles for row in head.rows for cell in row for run in cell)
    # A formula's width is known only once it is typeset.
    wanted = [size + margin for size in (_unwrapped(head) if has_math else _kept(pane, "whole", head, _unwrapped))]
    words = [_kept(pane, "words", piece, _words) for piece in pieces if piece.rows]
    least = [
        max(word + margin, min(size, theme.px(_NARROWEST_PROSE)))
        for word, size in zip(words[0], wanted, strict=True)
    ]
    widths = _shared(wanted, least, pane.width, fills=not head.last)  # later rows may be wider
    needed = [max(floor, max(column) + margin) for floor, *column in zip(least, *words, strict=True)]
    if any(need > size for need, size in zip(needed, widths, strict=True)):
        widths = _shared(wanted, needed, pane.width, fills=True)
    return widths


def is_mirrored(head: Block) -> bool:
    return runs_right_to_left(*(cell for row in head.rows for cell in row))


def rows(box: Box, block: Block, head: Block, widths: Sequence[float], look: Look, pane: Pane) -> None:
    padding = theme.px(_PADDING)
    pane.reach = total = sum(widths)
    start = pane.left + pane.width - total if pane.mirrored else pane.left
    seen = QRectF(max(start, pane.left), 0, min(total, pane.width), 1)
    side = "right" if pane.mirrored else "left"
    looks = [
        [replace(look, size=theme.px(13), weight=weight, align=align or side) for align in block.alignments]
        for weight in (400, 600)
    ]
    # The piece that is growing keeps the cells that it had.
    made_for, before = pane.kept.get("cells", (None, {}))
    given = (block.start, looks, widths, start)
    before = before if made_for == given else {}
    made: dict[object, Text] = {}
    pane.kept["cells"] = (given, made)
    for number, row in enumerate(block.rows):
        is_header = block.first and not number
        done = tallest = 0.0
        for cell, size, cell_look in zip(row, widths, looks[is_header], strict=False):
            text = before.get(key := (number, done, cell))
            if text is None or text.waiting:
                text = Text(cell, cell_look, max(size - 2 * padding, 8))
            x = start + (total - done - size if pane.mirrored else done)
            made[key] = box.place(text, x + padding, box.height + 6)
            tallest = max(tallest, text.height)
            done += size
        box.height += tallest + 13
        box.fill(seen.translated(0, box.height - 1), "cut" if is_header else "hairline")
    box.ink = QRectF(start, 0, total, box.height)
    if block.last:
        if pane.hidden:
            box.bar = box.height + 7
            box.height += 10
        middle = box.height + theme.px(14)
        glyph = box.glyph("copy", QPointF(seen.left() + padding + theme.px(6), middle), "dim", 13)
        words = box.caption("Copy Table", glyph.right() + 1, middle, "dim", 500)
        box.spots.append(Spot(words.united(glyph).adjusted(0, 0, 6, 0), "copy table", "", head.start + look.base))
        box.height += theme.px(26)
