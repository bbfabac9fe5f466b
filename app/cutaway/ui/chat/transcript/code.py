"""A block of code as boxes: its head with its buttons, and its lines or the diagram that they describe."""

import functools
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter

from ....previews.drawing import LEAST_SCALE
from ....text.markup.blocks import Block
from ....text.markup.highlight import highlight, language_name
from ...widgets.theme import colour, font, theme
from .background import background
from .boxes import Box, Spot
from .cards import paragraph
from .diagrams import Diagram
from .pane import Pane
from .text import Look, Text, line_height, without_final_break

INSET = 15
_PADDING = 12
_WRAP_COLUMNS = 1000  # minified code would otherwise be one line, and slow to paint
_TALLEST_SVG = 560
_NAMES = {"mermaid": "Mermaid", "svg": "SVG"}


def is_page(block: Block) -> bool:
    return block.language.lower() in ("html", "htm", "xhtml")


def name_of(block: Block, diagram: Diagram | None = None) -> str:
    """Empty until its lexer has been loaded."""
    known = _NAMES.get(diagram.notation if diagram else block.language.lower())
    return known or background.get(language_name, block.language)[0] or ""


@functools.cache
def _cell_width(size: int) -> float:
    return QFontMetricsF(font(size, mono=True)).horizontalAdvance("0")


@functools.lru_cache(maxsize=8)
def _code_look(look: Look, size: int) -> Look:
    return replace(look, size=size, mono=True)


def _head(box: Box, block: Block, diagram: Diagram | None, area: QRectF) -> None:
    box.height = theme.px(34)
    middle = box.height / 2 + 1
    box.fill(QRectF(area.left(), box.height, area.width(), 1), "hairline")
    is_drawn = bool(diagram and diagram.drawn)
    buttons = [("copy", "Copy", "copy code", "Copy this code")]
    buttons += [("download-simple", "Save As…", "save diagram" if is_drawn else "save code", "Save this as a file")]
    if is_page(block):
        buttons += [("arrow-square-out", "Open in Browser", "open page", "Open this page in your browser, offline")]
    right = area.right() - INSET
    for glyph, word, action, tip in buttons:
        has_room = area.width() > theme.px(130 * len(buttons) + 120 * is_drawn + 40)
        words = box.caption(word if has_room else "", -right, middle, "secondary", 500)
        picture = box.glyph(glyph, QPointF(words.left() - theme.px(12), middle), size=13)
        box.spots.append(Spot(words.united(picture).adjusted(0, 0, 6 * has_room, 0), action, tip, box.start))
        right = picture.left() - theme.px(12 if has_room else 0)
    x = area.left() + INSET
    box.waiting = not (name := name_of(block, diagram))
    x = box.caption(name, x, middle, "secondary", 500, right - x).right() + theme.px(18)
    if diagram and diagram.drawn:
        for word, action in (("Diagram", "as diagram"), ("Source", "as source")):
            is_shown = diagram.shows_source == (action == "as source")
            x = box.choice(word, x, middle, action, box.start, is_shown=is_shown)
    elif diagram and not diagram.remark:
        box.caption("Drawing…", x, middle, most=right - x)
    if diagram and diagram.remark:
        box.height += 6
        paragraph(
            box, diagram.remark, Look(theme.px(12), "secondary"), area.left() + INSET, area.width() - 2 * INSET
        )
        box.height += 6
        box.fill(QRectF(area.left(), box.height, area.width(), 1), "hairline")


def _frame(box: Box, pane: Pane, *, first: bool, last: bool) -> None:
    """The pieces of a long block overlap their neighbours and are clipped, so the frame has no seams."""
    height = box.height

    def paint(painter: QPainter) -> None:
        own = QRectF(pane.left - INSET, 0, pane.width + 2 * INSET, height)
        painter.save()
        painter.setClipRect(own, Qt.ClipOperation.IntersectClip)
        painter.setPen(colour("hairline"))
        painter.setBrush(colour("code"))
        painter.drawRoundedRect(own.adjusted(0.5, 0.5 if first else -20, -0.5, -0.5 if last else 20), 10, 10)
        painter.restore()

    box.shapes.insert(0, paint)


def source(box: Box, block: Block, diagram: Diagram | None, look: Look, area: QRectF, pane: Pane) -> None:
    """Only the first piece depends on the width, so a resize keeps the others."""
    look = _code_look(look, theme.px(13))
    if block.first:
        _head(box, block, diagram, area)
    lines = [run.text for run in block.runs]
    longest = max(map(len, lines))
    top = box.height + _PADDING * block.first
    box.ink = QRectF(pane.left, top, (longest - 1) * _cell_width(look.size), len(lines) * line_height(look))

    def lay_out() -> None:
        is_waiting = background.get(language_name, block.language)[1]  # this loads the lexer too
        runs = without_final_break(list(block.runs) if is_waiting else highlight(block.runs, block.language))
        text = box.place(Text(runs, look, _WRAP_COLUMNS * _cell_width(look.size)), pane.left, top)
        text.waiting = is_waiting
        box.ink = QRectF(pane.left, top, text.natural_width, text.height)
        pane.reach = max(pane.reach, box.ink.width())

    box.later = lay_out
    if block.first or longest > _WRAP_COLUMNS // 5 or "\u2028" in "".join(lines):  # its height is not known without
        box.realised()
    pane.reach = max(pane.reach, box.ink.width())
    box.height = box.ink.bottom() + _PADDING * block.last
    box.bar = box.height - _PADDING / 2 - 1 if block.last else None
    _frame(box, pane, first=block.first, last=block.last)


def picture(box: Box, block: Block, diagram: Diagram, area: QRectF, pane: Pane) -> None:
    drawn, image = diagram.drawn, diagram.image
    assert drawn and image is not None
    _head(box, block, diagram, area)
    zoom = theme.px(100) / 100
    largest = 0.9 if diagram.notation == "mermaid" else min(1, _TALLEST_SVG / drawn.height)
    scale = max(min(largest * zoom, pane.width / drawn.width), LEAST_SCALE[diagram.notation] * zoom)
    pane.reach = width = max(int(drawn.width * scale), 1)
    top = box.height + 1
    place = QRectF(
        round(pane.left + max(pane.width - width, 0) / 2), top + _PADDING, width, max(int(drawn.height * scale), 1)
    )
    box.ink = QRectF(pane.left, 0, width, 0)  # with no height, since a fade would hide labels
    box.height = place.bottom() + _PADDING + 4
    box.bar = box.height - 8

    def paint_paper(painter: QPainter) -> None:
        paper = QRectF(area.left() + 1, top, area.width() - 2, box.height - top - 1)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(drawn.paper))
        painter.drawRoundedRect(paper, 9, 9)
        painter.drawRect(paper.adjusted(0, 0, 0, -12))

    @functools.lru_cache(maxsize=1)
    def fitted(ratio: float) -> QImage:
        return image.scaled((place.size() * ratio).toSize(), mode=Qt.TransformationMode.SmoothTransformation)

    box.shapes.append(paint_paper)
    box.sliding.append(lambda painter: painter.drawImage(place, fitted(painter.device().devicePixelRatioF())))
    _frame(box, pane, first=True, last=True)
