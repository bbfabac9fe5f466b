"""The window through which code, a table or a diagram is seen when it is too wide for the column."""

from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QLinearGradient, QPainter

from ...widgets.theme import colour

_FADE = 24


@dataclass(slots=True, eq=False)
class Pane:
    """Shared by a block's pieces, so that they scroll sideways as one. It outlives their boxes."""

    left: float = 0
    width: float = 0
    reach: float = 0  # the width of what is behind it
    mirrored: bool = False  # it starts at the right
    scrolled: float = 0  # from its start
    kept: dict[object, tuple[object, Any]] = field(default_factory=dict)  # a table's measures, and its latest cells

    @property
    def hidden(self) -> float:
        return max(int(self.reach - self.width), 0)

    @property
    def shift(self) -> int:
        """How far to the left its content is drawn."""
        return round(min(self.scrolled, self.hidden) * (-1 if self.mirrored else 1))

    def slide(self, distance: float) -> None:
        """Bring what is to the right into sight."""
        moved = min(self.scrolled, self.hidden) + (-distance if self.mirrored else distance)
        self.scrolled = min(max(moved, 0), self.hidden)

    def reveal(self, rect: QRectF) -> None:
        """`rect` is where something is drawn now."""
        if rect.left() < self.left or rect.right() > self.left + self.width:
            self.slide(rect.center().x() - self.left - self.width / 2)

    def _thumb_width(self) -> float:
        return max(self.width**2 / self.reach, 32)

    def drag_to(self, x: float) -> None:
        """Put the middle of its scroll bar there."""
        thumb = self._thumb_width()
        share = min(max((x - self.left - thumb / 2) / max(self.width - thumb, 1), 0), 1)
        self.scrolled = self.hidden * (1 - share if self.mirrored else share)

    def draw_bar(self, painter: QPainter, middle: float) -> None:
        thumb = self._thumb_width()
        share = min(self.scrolled / self.hidden, 1)
        x = self.left + (self.width - thumb) * (1 - share if self.mirrored else share)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour("cut", 0.55))
        painter.drawRoundedRect(QRectF(x, middle - 2.5, thumb, 5), 2.5, 2.5)

    def draw_fades(self, painter: QPainter, ink: QRectF, tone: str) -> None:
        """On each side where `ink` goes on. The scroll bar of a long block may be far out of sight."""
        right = self.left + self.width
        for edge, inner, goes_on in (
            (self.left, self.left + _FADE, ink.left() - self.shift < self.left - 1),
            (right, right - _FADE, ink.right() - self.shift > right + 1),
        ):
            if goes_on:
                fade = QLinearGradient(QPointF(edge, 0), QPointF(inner, 0))
                fade.setStops([(0, colour(tone)), (1, colour(tone, 0))])
                painter.fillRect(QRectF(min(edge, inner), ink.top(), _FADE, ink.height()), fade)
