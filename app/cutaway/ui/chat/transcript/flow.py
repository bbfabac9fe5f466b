"""A run of Markdown blocks as boxes, one under the other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFontMetricsF, QPainter

from ....text.markup.blocks import Block, pieces_from, runs_right_to_left
from ...widgets.theme import colour, font, theme
from . import code, table
from .boxes import Box, Placed
from .diagrams import Diagram
from .pane import Pane
from .text import Look, Text

_HEADINGS = {1: 1.4, 2: 1.22, 3: 1.08}


def _gap_before(block: Block, previous: Block) -> int:
    if not block.first:
        return 0
    if block.heading:
        return theme.px(16)
    return theme.px(5 if block.marker and previous.indent else 10)


def _area(block: Block, width: float, *, mirrored: bool) -> QRectF:
    """What its lists and quotes leave it."""
    inset = min(block.indent * theme.px(24) + block.quotes * 16, width / 2)
    return QRectF(0 if mirrored else inset, 0, width - inset, 1)


def _prose(box: Box, block: Block, look: Look, area: QRectF) -> None:
    if block.kind == "rule":
        box.height = 13
        box.fill(area.translated(0, 6), "hairline")
        return
    if block.heading:
        look = replace(look, size=round(look.size * _HEADINGS.get(block.heading, 1)), weight=600)
    look = replace(
        look, tone="secondary" if block.quotes else look.tone, align="center" if block.kind == "math" else ""
    )
    box.height = box.place(Text(block.runs, look, area.width()), area.left(), 0).height


def _margin(box: Box, block: Block, look: Look, area: QRectF, width: float, *, mirrored: bool) -> None:
    """A list's bullet or number, and the bars of quotes."""
    is_task = (
        bool(block.marker and block.runs) and block.runs[0].text in ("☐", "☑") and not block.marker[0].isdigit()
    )
    if block.marker and not is_task:
        face = font(box.texts[0].look.size if block.heading and box.texts else look.size)
        metrics = QFontMetricsF(face)
        gap = theme.px(10 if len(block.marker) == 1 else 6)
        point = QPointF(
            area.right() + gap if mirrored else area.left() - gap - metrics.horizontalAdvance(block.marker),
            round(round(face.pixelSize() * 1.45) / 2 + metrics.capHeight() / 2),
        )

        def paint_marker(painter: QPainter) -> None:
            painter.setFont(face)
            painter.setPen(colour("dim"))
            painter.drawText(point, block.marker)

        box.shapes.append(paint_marker)
    for level in range(block.quotes):
        box.fill(QRectF(width - level * 16 - 3 if mirrored else level * 16, -3, 3, box.height + 6), "track", 1.5)


class Flow:
    """Keeps the boxes whose blocks have not changed."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._placed: list[Placed] = []
        self._given: list[object] = []  # what each box depends on, besides its block
        self._diagrams: Mapping[int, Diagram] = {}
        self._panes: dict[int, Pane] = {}  # by where the block starts
        self._look = Look(0)
        self._area = QRectF()

    def lay_out(
        self, blocks: Sequence[Block], diagrams: Mapping[int, Diagram], look: Look, area: QRectF, refresh: bool
    ) -> list[Placed]:
        """Down from the top of `area`. `refresh` rebuilds the boxes that were waiting for a formula or a lexer."""
        if self._look != look:
            self._blocks, self._placed, self._given = [], [], []
        is_stale = refresh or (diagrams, area) != (self._diagrams, self._area)
        self._look, self._area = look, area
        # A growing text keeps its earlier blocks themselves, so the search from the end is short.
        same = 0 if is_stale else min(len(blocks), len(self._blocks))
        while same and blocks[same - 1] is not self._blocks[same - 1]:
            same -= 1
        while 0 < same < len(blocks) and not blocks[same].first:
            same -= 1
        old = {
            block.start: (block, given, box)
            for block, given, (_, _, box) in zip(
                self._blocks[same:], self._given[same:], self._placed[same:], strict=True
            )
            if not (refresh and box.is_waiting)
        }
        del self._placed[same:], self._given[same:]
        self._diagrams = diagrams
        while (index := len(self._placed)) < len(blocks):
            top = area.top()
            if index:
                top = (
                    self._placed[-1][1] + self._placed[-1][2].height + _gap_before(blocks[index], blocks[index - 1])
                )
            for given, box in self._boxes(pieces_from(blocks, index), old):
                self._placed.append((area.left(), top, box))
                self._given.append(given)
                top += box.height
        self._blocks = list(blocks)
        return self._placed

    def _pane(self, head: Block) -> Pane | None:
        if head.kind not in ("code", "table"):
            return None
        pane = self._panes.setdefault(head.start, Pane())
        pane.mirrored = head.kind == "table" and table.is_mirrored(head)
        area = _area(head, self._area.width(), mirrored=pane.mirrored)
        inset = code.INSET * (head.kind == "code")
        pane.left, pane.width = area.left() + inset, max(area.width() - 2 * inset, 1)
        return pane

    def _boxes(
        self, pieces: Sequence[Block], old: Mapping[int, tuple[Block, object, Box]]
    ) -> Iterator[tuple[object, Box]]:
        """For the pieces of one block."""
        head = pieces[0]
        look, width = self._look, self._area.width()
        pane = self._pane(head)
        diagram = self._diagrams.get(head.start)
        widths = table.column_widths(pieces, pane) if pane and head.kind == "table" else []
        if pane:
            pane.reach = 0
        whole = (diagram, widths, width, pane and pane.mirrored)
        later = (diagram, pane.left) if pane and head.kind == "code" else whole  # those lines suit any width
        reach = 0.0
        for block in pieces:
            given = whole if block.first else later
            before, given_before, box = old.get(block.start, (None, None, None))
            if box and given_before == given and (before is block or before == block):
                reach = max(reach, box.ink.width())
                yield given, box
                continue
            box = Box(start=block.start + look.base, pane=pane)
            mirrored = pane.mirrored if pane else block.kind == "text" and runs_right_to_left(block.runs)
            area = _area(block, width, mirrored=mirrored)
            if not pane:
                _prose(box, block, look, area)
            elif widths:
                table.rows(box, block, head, widths, look, pane)
            elif not (diagram and diagram.drawn) or diagram.shows_source:
                box.paper = "code"
                code.source(box, block, diagram, look, area, pane)
            elif block.first:
                code.picture(box, block, diagram, area, pane)
            _margin(box, block, look, area, width, mirrored=mirrored)
            yield given, box
        if pane:
            pane.reach = max(pane.reach, reach)
