"""The painted gauges."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QVariantAnimation
from PySide6.QtGui import (
    QFont,
    QFontMetricsF,
    QHelpEvent,
    QLinearGradient,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
)
from PySide6.QtWidgets import QToolTip, QWidget

from cutaway_engine import Loaded, format_bytes

from ...text import wording
from ..state.readings import Readings
from ..widgets.parts import tooltip
from ..widgets.theme import colour, font, theme

Segment = tuple[str, float]  # a colour's name, and a share of the bar


_CACHE_HINT = "What the model remembers of this chat: when it is full, the oldest unpinned turns leave."
_LEGEND_ROW = 18


def write(painter: QPainter, x: float, baseline: float, text: str, face: QFont, tone: str) -> float:
    """Draw text, and return where it ends."""
    painter.setFont(face)
    painter.setPen(colour(tone))
    painter.drawText(QPointF(x, baseline), text)
    return x + QFontMetricsF(face).horizontalAdvance(text)


def _bar(painter: QPainter, rect: QRectF, segments: Sequence[Segment], slide: tuple[int, float] = (0, 0)) -> None:
    """`slide` shifts the segments from that index on to the right, by a share of the bar."""
    outline = QPainterPath()
    outline.addRoundedRect(rect, rect.height() / 2, rect.height() / 2)
    painter.fillPath(outline, colour("track"))
    x = rect.left()
    for index, (tone, share) in enumerate(segments):
        if index == slide[0]:
            x += slide[1] * rect.width()
        if share > 0:
            width = share * rect.width()
            part = QPainterPath()
            # Turns too thin to tell apart run together.
            part.addRect(x, rect.top(), width - 1 if width > 4 else max(width + 0.5, 1.5), rect.height())
            painter.fillPath(outline.intersected(part), colour(tone))
            x += width


class Gauge(QWidget):
    """A widget that paints itself in the theme's colours."""

    def __init__(self, name: str, height: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFixedHeight(height)
        self.setProperty("zooms itself", True)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.draw(painter)

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError


class ZoomedGauge(Gauge):
    """One that is drawn at its usual size, and magnified."""

    def __init__(self, name: str, height: int) -> None:
        super().__init__(name, height)
        self.setProperty("zooms itself", False)

    @property
    def span(self) -> float:
        return self.width() / theme.chrome

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.scale(theme.chrome, theme.chrome)
            self.draw(painter)


class SpeedGauge(ZoomedGauge):
    """The first-token clock and the speed, over prefill's progress or the speed's history."""

    def __init__(self) -> None:
        super().__init__("First token and speed", 112)
        self._readings = Readings()
        self.figures = ("–", "–")

    def show_readings(self, readings: Readings) -> None:
        self._readings = readings
        clock = readings.clock
        self.figures = (
            "–" if clock is None else f"{clock:.2f}" if clock < 99.995 else f"{clock:.0f}",
            wording.speed(readings.speed) if readings.speed else "–",
        )
        self.setAccessibleDescription("First token {} seconds, speed {} tokens a second".format(*self.figures))
        self.update()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            first = "How long you waited from Send to the first word."
            speed = "How many tokens, or pieces of words, the model writes each second."
            QToolTip.showText(event.globalPos(), tooltip(first if event.x() < self.width() / 2 else speed), self)
            return True
        return super().event(event)

    def draw(self, painter: QPainter) -> None:
        for x, name, figure, unit in zip(
            (0, self.span * 0.52), ("First token", "Speed"), self.figures, ("s", "tok/s"), strict=True
        ):
            write(painter, x, 12, name, font(12, 500), "secondary")
            end = write(painter, x, 43, figure, font(26, 600, tabular=True), "cut" if figure == "–" else "text")
            if figure != "–":
                write(painter, end + 4, 43, unit, font(13, 500), "secondary")
        readings = self._readings
        area = QRectF(0, 56, self.span - 6, 54)
        if readings.phase == "reading" and readings.prefill and (progress := wording.progress_of(readings.prefill)):
            _bar(painter, QRectF(0, 72, self.span, 6), [("accent", progress[1] or 0.02)])
            write(painter, 0, 98, progress[0], font(11, tabular=True), "secondary")
        elif len(readings.speeds) > 1:
            self._sparkline(painter, area, list(readings.speeds))
        else:
            painter.setPen(QPen(colour("track"), 1.5, Qt.PenStyle.DotLine, Qt.PenCapStyle.RoundCap))
            painter.drawLine(QPointF(1, 92), QPointF(self.span - 1, 92))

    def _sparkline(self, painter: QPainter, area: QRectF, speeds: list[float]) -> None:
        step = area.width() / max(len(speeds) - 1, 12)
        top = max(speeds) * 1.12
        points = [
            QPointF(1 + index * step, area.bottom() - area.height() * speed / top)
            for index, speed in enumerate(speeds)
        ]
        line = QPainterPath(points[0])
        for point, following in zip(points[1:], [*points[2:], points[-1]], strict=True):
            line.quadTo(point, (point + following) / 2)
        fill = QPainterPath(line)
        fill.lineTo(points[-1].x(), area.bottom())
        fill.lineTo(1, area.bottom())
        shade = QLinearGradient(area.topLeft(), area.bottomLeft())
        shade.setStops([(0, colour("accent", 0.24)), (1, colour("accent", 0))])
        painter.fillPath(fill, shade)
        painter.strokePath(line, QPen(colour("accent"), 1.6, c=Qt.PenCapStyle.RoundCap))
        painter.setPen(Qt.PenStyle.NoPen)
        for radius, alpha in ((5.5, 0.2), (3, 1)) if self._readings.phase == "writing" else ():
            painter.setBrush(colour("accent", alpha))
            painter.drawEllipse(points[-1], radius, radius)


class BarGauge(ZoomedGauge):
    """A heading, a bar in segments, and their legend."""

    def __init__(self, name: str, explanation: str, legend_rows: int = 1) -> None:
        super().__init__(name, 38 + _LEGEND_ROW * legend_rows)
        self.setToolTip(tooltip(explanation))
        self.amount = ""
        self.total = ""
        self._segments: list[Segment] = []
        self._legend: list[tuple[str, str]] = []
        self._slide = QVariantAnimation(self)
        self._slide.setDuration(450)
        self._slide.setEndValue(0.0)
        self._slide.valueChanged.connect(lambda: self.update())

    def _show_bytes(self, used: int, total: int, segments: list[Segment], legend: list[tuple[str, str]]) -> None:
        amount = format_bytes(used)
        limit = format_bytes(total)
        self._show(amount[:-3] if amount[-2:] == limit[-2:] else amount, f" of {limit}", segments, legend)

    def _show(self, amount: str, total: str, segments: list[Segment], legend: list[tuple[str, str]]) -> None:
        state = (amount, total, segments, legend)
        if state != (self.amount, self.total, self._segments, self._legend):
            self.amount, self.total, self._segments, self._legend = state
            self.setAccessibleDescription(f"{self.amount}{self.total}. " + ", ".join(text for _, text in legend))
            self.update()

    def draw(self, painter: QPainter) -> None:
        strong = font(12, 600, tabular=True)
        light = font(12, tabular=True)
        write(painter, 0, 12, self.accessibleName(), strong, "text")
        width = QFontMetricsF(strong).horizontalAdvance(self.amount) + QFontMetricsF(light).horizontalAdvance(
            self.total
        )
        write(
            painter,
            write(painter, self.span - width, 12, self.amount, strong, "text"),
            12,
            self.total,
            light,
            "secondary",
        )
        _bar(painter, QRectF(0, 22, self.span, 10), self._segments, (1, self._slide.currentValue() or 0.0))
        x = 0.0
        for tone, text in self._legend:
            if not tone:  # a line of its own
                write(painter, 0, 51 + _LEGEND_ROW, text, font(11, tabular=True), "secondary")
                continue
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(colour(tone))
            painter.drawRoundedRect(QRectF(x, 43, 8, 8), 2.5, 2.5)
            x = write(painter, x + 12, 51, text, font(11), "secondary") + 10


class CacheGauge(BarGauge):
    """What fills the window, in tokens. Bytes would mislead: a cache's arrays grow ahead of its tokens."""

    def __init__(self) -> None:
        super().__init__("Cache", _CACHE_HINT, legend_rows=2)
        self._evicted: int | None = None

    def show_readings(self, readings: Readings, window: int | None, recalled: int = 0) -> None:
        use = readings.cache
        forgotten = f"Forgotten {use.evicted:,}" if use and use.evicted else "Nothing forgotten"
        legend = [
            ("pinned", "Pinned"),
            ("accent", "Kept"),
            ("recalled", "Recalled"),
            ("track", "Free"),
            ("", forgotten),
        ]
        if use is None:
            self._evicted = None
            self._show(*(("0", f" of {window:,} tokens") if window else ("", "")), [], legend)
            return
        if self._evicted is not None and use.evicted > self._evicted:  # the kept turns slide into the gap
            self._slide.stop()
            self._slide.setStartValue(min((use.evicted - self._evicted) / use.window, 0.5))
            self._slide.start()
        self._evicted = use.evicted
        unpinned = sum(use.turns)
        recalled = min(recalled, unpinned)
        kept = [("accent", turn * (1 - recalled / unpinned) / use.window) for turn in use.turns]
        segments = [("pinned", use.pinned / use.window), *kept, ("recalled", recalled / use.window)]
        legend[-1] = ("", f"{forgotten} · {format_bytes(use.cache_bytes)} in memory")
        self._show(f"{use.pinned + unpinned:,}", f" of {use.window:,} tokens", segments, legend)


class MemoryGauge(BarGauge):
    """What fills the memory, in bytes."""

    def __init__(self) -> None:
        super().__init__(
            "Memory", "The model’s weights and its chats’ caches, against what this machine can give them."
        )

    def show_readings(self, readings: Readings, model: Loaded | None) -> None:
        if model is None:
            self._show("", "", [], [("weights", "Weights"), ("cache", "Cache"), ("track", "Free")])
            return
        total = model.memory_bytes
        weights = model.weight_bytes + (readings.cache.tower_bytes if readings.cache else 0)
        cache = readings.cache.cache_bytes + readings.cache.other_bytes if readings.cache else 0
        legend = [
            ("weights", f"Weights {weights / 1e9:.1f}"),
            ("cache", f"Cache {cache / 1e9:.{2 if 0 < cache < 1e8 else 1}f}"),
            ("track", f"Free {(total - weights - cache) / 1e9:.1f}"),
        ]
        self._show_bytes(weights + cache, total, [("weights", weights / total), ("cache", cache / total)], legend)
