"""Bar and line charts of a query's result. Each series has a chart, and so a scale, of its own."""

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter, QPen, QPolygonF

from ....documents.tables.result import as_shown
from ....documents.tables.series import Series
from ...widgets.theme import colour, theme
from .boxes import Box, Spot

MOST_BARS = 40
_MOST_DOTS = 60


def _width(text: str) -> float:
    return Box().caption(text, 0, 0).width()


def _title(box: Box, series: Series, left: float, width: float) -> None:
    box.caption(series.name, left, box.height + theme.px(12), "text", 600, width)
    box.height += theme.px(28)


def bars(box: Box, series: Series, left: float, width: float) -> None:
    """They lie on their sides, so that every label can be read."""
    _title(box, series, left, width)
    figures = list(map(as_shown, series.values))
    label_room = min(max(map(_width, series.labels)) + 1, width * 0.3)
    figure_room = min(max(map(_width, figures)) + 1, width * 0.3)
    known = [0.0, *(value for value in series.values if value is not None)]
    scale = (width - label_room - figure_room - 24) / (max(known) - min(known) or 1)
    zero = left + label_room + 12 - min(known) * scale
    line = theme.px(24)
    top = box.height
    for label, value, figure in zip(series.labels, series.values, figures, strict=True):
        middle = box.height + line / 2
        box.caption(label, left, middle, "secondary", most=label_room)
        box.fill(QRectF(zero, middle - line * 0.3, (value or 0) * scale, line * 0.6).normalized(), "accent", 2)
        box.caption(figure, -(left + width), middle, "text", most=figure_room)
        box.spots.append(Spot(QRectF(left, box.height, width, line), "", f"{label}: {figure}"))
        box.height += line
    box.fill(QRectF(zero - 0.5, top, 1, box.height - top), "cut")


def line(box: Box, series: Series, left: float, width: float) -> None:
    _title(box, series, left, width)
    ticks = series.ticks
    figures = [as_shown(float(f"{tick:.6g}")) for tick in ticks]
    figure_room = min(max(map(_width, figures)) + 1, width * 0.3)
    area = QRectF(left + figure_room + 12, box.height + 6, width - figure_room - 16, theme.px(160))

    def height_of(value: float) -> float:
        return area.bottom() - area.height() * (value - ticks[0]) / (ticks[-1] - ticks[0])

    for tick, figure in zip(ticks, figures, strict=True):
        box.fill(QRectF(area.left(), round(height_of(tick)), area.width(), 1), "hairline" if tick else "cut")
        box.caption(figure, -(left + figure_room), height_of(tick), most=figure_room)
    runs: list[list[QPointF]] = [[]]  # a missing value breaks the line
    free = left
    for place, label, value in sorted(
        zip(series.places, series.labels, series.values, strict=True), key=lambda each: each[0]
    ):
        x = area.left() + place * area.width()
        size = min(_width(label) + 1, width / 3)
        if (start := min(x - size / 2, left + width - size)) >= free:
            box.caption(label, start, area.bottom() + theme.px(14), most=size)
            free = start + size + theme.px(14)
        if value is None:
            runs.append([])
            continue
        runs[-1].append(point := QPointF(x, height_of(value)))
        box.spots.append(Spot(QRectF(x - 7, point.y() - 7, 14, 14), "", f"{label}: {as_shown(value)}"))

    def paint(painter: QPainter) -> None:
        painter.save()
        painter.setPen(QPen(colour("accent"), 2))
        painter.setBrush(colour("accent"))
        for run in runs:
            painter.drawPolyline(QPolygonF(run))
            for point in run if len(series.values) <= _MOST_DOTS or len(run) == 1 else ():
                painter.drawEllipse(point, 2, 2)
        painter.restore()

    box.shapes.append(paint)
    box.height = area.bottom() + theme.px(28)
