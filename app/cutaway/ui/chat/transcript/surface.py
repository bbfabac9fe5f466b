"""A message's boxes once they are placed: what is at a point, where an offset is, and painting."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from ....documents import citations
from .boxes import Box, Placed, Spot
from .pane import Pane
from .text import Mark, Text


class Surface:
    """Owns the placed boxes."""

    def __init__(self) -> None:
        self.boxes: list[Placed] = []
        self.hover_box: Box | None = None  # drawn only under the pointer or the keyboard's focus
        self.citations: list[tuple[int, int, citations.Source]] = []
        self.height = 0.0
        self.changed_from = 0.0  # the top of what has changed since it was last drawn

    def panes(self) -> dict[Pane, float]:
        """Those that can scroll, each with the x of its boxes."""
        return {box.pane: x for x, _, box in self.boxes if box.pane and box.pane.hidden}

    def pane_at(self, y: float) -> Pane | None:
        panes = (box.pane for _, top, box in self.boxes if top <= y < top + box.height and box.pane)
        return next((pane for pane in panes if pane.hidden), None)

    def slide_to(self, offset: int) -> None:
        """Scroll the block that holds an offset sideways, until that is in sight."""
        rect = self.rect_of(offset)
        if pane := self.pane_at(rect.center().y()):
            pane.reveal(rect.translated(-self.panes()[pane], 0))

    def texts(self) -> Iterator[tuple[QPointF, Text]]:
        """Each paragraph that has text, with the corner of its box."""
        return (
            (QPointF(x - box.shift, y), text) for x, y, box in self.boxes for text in box.texts if not text.is_empty
        )

    def text_near(self, point: QPointF) -> tuple[QPointF, Text] | None:
        def distance(entry: tuple[QPointF, Text]) -> tuple[float, float]:
            rect = entry[1].rect.translated(entry[0])
            return max(rect.top() - point.y(), point.y() - rect.bottom(), 0), max(
                rect.left() - point.x(), point.x() - rect.right(), 0
            )

        for _, y, box in self.boxes:
            if y - 40 < point.y() < y + box.height + 40:
                box.realised()
        return min(self.texts(), key=distance, default=None)

    def offset_at(self, point: QPointF) -> int:
        if (near := self.text_near(point)) is None:
            return 0
        corner, text = near
        rect = text.rect.translated(corner)
        if rect.top() <= point.y() <= rect.bottom():
            return text.offset_at(point - corner)
        return text.extent()[point.y() > rect.bottom()]

    def character_at(self, point: QPointF) -> int | None:
        near = self.text_near(point)
        return near[1].character_at(point - near[0]) if near else None

    def spot_at(self, point: QPointF) -> Spot | None:
        for x, y, box in self.boxes:
            for spot in [*box.spots, *box.bar_spots()]:
                if spot.rect.translated(x, y).contains(point):
                    return replace(spot, rect=spot.rect.translated(x, y))
        offset = self.character_at(point) if self.citations else None
        for start, end, source in self.citations:
            if offset is not None and start <= offset < end:
                return Spot(QRectF(), "source", source.title, source.number)
        near = self.text_near(point)
        link = near[1].link_at(point - near[0]) if near else ""
        return Spot(QRectF(), "link", link) if link else None

    def rect_of(self, offset: int) -> QRectF:
        for box in [box for _, _, box in self.boxes if box.later and box.start <= offset][-1:]:
            box.realised()
        found = next((entry for entry in self.texts() if offset < entry[1].extent()[1]), None)
        return found[1].rect_of(offset).translated(found[0]) if found else QRectF(0, 0, 1, 20)

    def draw(
        self,
        painter: QPainter,
        top: float,
        bottom: float,
        marks: Callable[[int, int], Sequence[Mark]],
        active: bool,
    ) -> None:
        """Draw the part between `top` and `bottom`."""
        self.changed_from = self.height
        for x, y, box in self.boxes:
            if y < bottom + 8 and y + box.height > top - 8 and (active or box is not self.hover_box):
                box.realised()
                painter.translate(x, y)
                for shape in box.shapes:
                    shape(painter)
                if pane := box.pane if box.pane and box.pane.hidden else None:
                    painter.save()
                    painter.setClipRect(
                        QRectF(pane.left, 0, pane.width, box.height), Qt.ClipOperation.IntersectClip
                    )
                    painter.translate(-pane.shift, 0)
                for shape in box.sliding:
                    shape(painter)
                for text in box.texts:
                    if y + text.origin.y() < bottom and y + text.origin.y() + text.height > top:
                        text.draw(painter, marks(*text.extent_between(top - y, bottom - y)))
                if pane:
                    painter.restore()
                    pane.draw_fades(painter, box.ink, box.paper)
                    if box.bar is not None:
                        pane.draw_bar(painter, box.bar)
                painter.translate(-x, -y)
