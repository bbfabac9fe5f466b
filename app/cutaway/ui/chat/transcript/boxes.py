"""A box: text to select, shapes to paint and spots to click."""

from collections.abc import Callable
from dataclasses import dataclass, field

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter

from ...widgets.theme import colour, font, icon, theme
from .pane import Pane
from .text import Text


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
    waiting: bool = False  # for the name of its language
    pane: Pane | None = None  # through which its texts are seen
    sliding: list[Callable[[QPainter], None]] = field(default_factory=list)  # shapes that scroll with them
    ink: QRectF = field(default_factory=QRectF)  # what those cover
    paper: str = "canvas"  # the colour behind them
    bar: float | None = None  # the height of the pane's scroll bar, in the last piece of a block

    @property
    def is_waiting(self) -> bool:
        return self.waiting or any(text.waiting for text in self.texts)

    @property
    def shift(self) -> int:
        return self.pane.shift if self.pane else 0

    def bar_spots(self) -> list[Spot]:
        if self.bar is None or not (self.pane and self.pane.hidden):
            return []
        return [Spot(QRectF(self.pane.left, self.bar - 6, self.pane.width, 12), "slide")]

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

    def choice(self, name: str, x: float, middle: float, action: str, offset: int, *, is_shown: bool) -> float:
        """One of the ways to show a card. Returns where the next can begin."""
        area = Box().caption(name, x, middle, weight=500).adjusted(-8, 1, 8, -1)
        if is_shown:
            self.fill(area, "selected", 6)
        self.caption(name, x, middle, "text" if is_shown else "secondary", 500)
        self.spots.append(Spot(area, action, "", offset))
        return area.right() + 10


Placed = tuple[float, float, Box]  # with its x and y
