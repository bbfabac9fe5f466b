"""Markdown blocks as boxes: text to select, shapes to paint and spots to click."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter

from ....text.markup.blocks import Block
from ....text.markup.highlight import highlight, language_name
from ...widgets.theme import colour, font, icon, theme
from .background import background
from .text import Look, Text, is_right_to_left, line_height, without_final_break

_CELL_PADDING = 10
_HEADINGS = {1: 1.4, 2: 1.22, 3: 1.08}


@dataclass(frozen=True, slots=True)
class Spot:
    """An area that does something when it is clicked."""

    rect: QRectF
    action: str  # none for a spot that only has a tooltip
    tip: str = ""
    offset: int = 0


@dataclass(slots=True, eq=False)
class Box:
    """What one block draws, relative to its own corner."""

    height: float = 0
    texts: list[Text] = field(default_factory=list)
    shapes: list[Callable[[QPainter], None]] = field(default_factory=list)
    spots: list[Spot] = field(default_factory=list)
    start: int = 0  # in the source
    later: Callable[[], None] | None = None  # adds its texts, once it comes into sight

    def realised(self) -> "Box":
        if self.later:
            self.later()
            self.later = None
        return self

    def place(self, text: Text, x: float, y: float) -> Text:
        text.origin = QPointF(x, y)
        self.texts.append(text)
        return text

    def fill(
        self, rect: QRectF, tone: str, radius: float = 0, border: str = "", clip: QRectF | None = None
    ) -> None:
        def paint(painter: QPainter) -> None:
            painter.save()
            if clip is not None:
                painter.setClipRect(clip, Qt.ClipOperation.IntersectClip)
            painter.setPen(colour(border) if border else Qt.PenStyle.NoPen)
            painter.setBrush(colour(tone))
            painter.drawRoundedRect(rect.adjusted(0.5, 0.5, -0.5, -0.5) if border else rect, radius, radius)
            painter.restore()

        self.shapes.append(paint)

    def frame(self, width: float) -> None:
        """Make it a card, behind all that it has so far."""
        self.fill(QRectF(0, 0, width, self.height), "code", 10, "hairline")
        self.shapes.insert(0, self.shapes.pop())

    def caption(
        self, text: str, x: float, middle: float, tone: str = "dim", weight: int = 400, most: float = 9999
    ) -> QRectF:
        """A short label that is no part of the message. A negative `x` is where it ends."""
        face = font(theme.px(12), weight)
        metrics = QFontMetricsF(face)
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, max(most, 0))
        width = metrics.horizontalAdvance(text)
        rect = QRectF(-x - width if x < 0 else x, middle - 12, width, 24)

        def paint(painter: QPainter) -> None:
            painter.setFont(face)
            painter.setPen(colour(tone))
            painter.drawText(QPointF(rect.left(), round(middle + metrics.capHeight() / 2)), text)

        self.shapes.append(paint)
        return rect

    def glyph(self, name: str, centre: QPointF, tone: str = "secondary", size: int = 15) -> QRectF:
        size = theme.px(size)
        rect = QRectF(centre.x() - size / 2, centre.y() - size / 2, size, size)
        self.shapes.append(lambda painter: icon(name, tone).paint(painter, rect.toRect()))
        return rect.adjusted(-5, -5, 5, 5)


def gap_before(block: Block, previous: Block | None) -> int:
    if previous is None or not block.first:
        return 0
    if block.heading:
        return theme.px(16)
    return theme.px(5 if block.marker and previous.indent else 10)


@functools.cache
def _cell_width(size: int) -> float:
    return QFontMetricsF(font(size, mono=True)).horizontalAdvance("0")


def _code_lines(block: Block, look: Look, width: float) -> int | None:
    """How many lines it takes, if that is known without laying it out."""
    columns = max(int(width / _cell_width(look.size)), 1)
    count = 0
    for run in block.runs:
        if run.text.isascii() and "\t" not in run.text:
            count += max(-(-len(run.text.rstrip()) // columns), 1)
        elif len(run.text.encode(errors="replace")) + 4 * run.text.count("\t") < columns:
            count += 1
        else:
            return None
    return count


def _code(box: Box, block: Block, look: Look, left: float, width: float) -> None:
    head = theme.px(34) if block.first else 0
    top = head + 12 * block.first
    look = replace(look, size=theme.px(13), mono=True)
    name, waiting = background.get(language_name, block.language)  # this loads the lexer too

    def lay_out() -> None:
        is_waiting = background.get(language_name, block.language)[1]
        runs = without_final_break(list(block.runs) if is_waiting else highlight(block.runs, block.language))
        box.place(Text(runs, look, width - 30), left + 15, top).waiting = is_waiting or waiting

    box.later = lay_out
    lines = None if block.first else _code_lines(block, look, width - 30)
    box.height = top + (lines * line_height(look) if lines else box.realised().texts[0].height) + 12 * block.last
    # The pieces of a long block overlap their neighbours and are clipped, so the frame has no seams.
    area = QRectF(left, 0, width, box.height)
    box.fill(area.adjusted(0, 0 if block.first else -20, 0, 0 if block.last else 20), "code", 10, "hairline", area)
    if block.first:
        box.fill(QRectF(left, head, width, 1), "hairline")
        box.caption(name or "", left + 15, head / 2 + 1, "secondary", 500)
        word = box.caption("Copy", -(left + width - 15), head / 2 + 1, "secondary", 500)
        picture = box.glyph("copy", QPointF(word.left() - theme.px(12), head / 2 + 1), size=13)
        box.spots.append(
            Spot(word.united(picture).adjusted(0, 0, 6, 0), "copy code", "Copy this code", block.start + look.base)
        )


@functools.lru_cache(maxsize=16)
def _column_widths(head: Block, size: int, width: float) -> list[float]:
    """From a table's first piece. Narrow columns get what they want, and the wide ones share the rest."""
    looks = [Look(size, weight=weight) for weight in (600, 400)]
    count = len(head.alignments)
    wanted = [
        max(Text(row[place], looks[number > 0], width).natural_width for number, row in enumerate(head.rows))
        + 2 * theme.px(_CELL_PADDING)
        + 2
        for place in range(count)
    ]
    widths = [0.0] * count
    spare = width
    for done, place in enumerate(sorted(range(count), key=wanted.__getitem__)):
        widths[place] = min(wanted[place], spare / (count - done))
        spare -= widths[place]
    return widths if head.last else [size + spare / count for size in widths]  # later rows may be wider


def _table(box: Box, block: Block, head: Block, look: Look, left: float, width: float) -> None:
    padding = theme.px(_CELL_PADDING)
    has_math = any("math" in run.styles for row in head.rows for cell in row for run in cell)
    # A formula's width is known only once it is typeset.
    widths = (_column_widths.__wrapped__ if has_math else _column_widths)(head, theme.px(13), width)
    for number, row in enumerate(block.rows):
        is_header = block.first and not number
        x = left
        tallest = 0.0
        for cell, size, align in zip(row, widths, block.alignments, strict=False):
            cell_look = replace(look, size=theme.px(13), weight=600 if is_header else 400, align=align)
            tallest = max(
                tallest,
                box.place(Text(cell, cell_look, max(size - 2 * padding, 8)), x + padding, box.height + 6).height,
            )
            x += size
        box.height += tallest + 13
        box.fill(QRectF(left, box.height - 1, sum(widths), 1), "cut" if is_header else "hairline")


def build(block: Block, head: Block, look: Look, width: float) -> Box:
    """`head` is the first piece of the block."""
    box = Box(start=block.start + look.base)
    step = theme.px(24)
    mirrored = block.kind == "text" and is_right_to_left(block.runs)
    inset = min(block.indent * step + block.quotes * 16, width / 2)
    left = 0 if mirrored else inset
    inner = width - inset
    if block.kind == "code":
        _code(box, block, look, left, inner)
    elif block.kind == "table":
        _table(box, block, head, look, left, inner)
    elif block.kind == "rule":
        box.height = 13
        box.fill(QRectF(left, 6, inner, 1), "hairline")
    else:
        if block.heading:
            look = replace(look, size=round(look.size * _HEADINGS.get(block.heading, 1)), weight=600)
        look = replace(
            look, tone="secondary" if block.quotes else look.tone, align="center" if block.kind == "math" else ""
        )
        box.height = box.place(Text(block.runs, look, inner), left, 0).height
    is_task = bool(block.runs) and block.runs[0].text in ("☐", "☑") and not block.marker[:1].isdigit()
    if block.marker and not is_task:
        face = font(look.size)
        middle = round(look.size * 1.45) / 2
        advance = QFontMetricsF(face).horizontalAdvance(block.marker)
        gap = theme.px(10 if len(block.marker) == 1 else 6)
        point = QPointF(
            inner + gap if mirrored else left - gap - advance, round(middle + QFontMetricsF(face).capHeight() / 2)
        )

        def paint_marker(painter: QPainter) -> None:
            painter.setFont(face)
            painter.setPen(colour("dim"))
            painter.drawText(point, block.marker)

        box.shapes.append(paint_marker)
    for level in range(block.quotes):
        box.fill(QRectF(width - level * 16 - 3 if mirrored else level * 16, -3, 3, box.height + 6), "track", 1.5)
    return box
