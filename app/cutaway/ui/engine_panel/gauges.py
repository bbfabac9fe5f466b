"""The painted gauges."""

from collections.abc import Callable, Mapping, Sequence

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
from PySide6.QtWidgets import QLabel, QToolTip

from cutaway_engine import CacheUse, format_bytes

from ...text import wording
from ..state.memory import Share
from ..state.readings import Readings
from ..widgets.parts import tooltip
from ..widgets.theme import colour, font, theme
from ..widgets.zoom import set_usual_height

Segment = tuple[str, float]  # a colour's name, and a share of the bar


_CACHE_HINT = "What the model remembers of this chat. When it is full, the oldest unpinned messages are forgotten."
_MEMORY_HINT = "How much of this machine’s memory the model and its caches are using."
_ABOVE_LEGEND = 38
_LEGEND_ROW = 18
_SHARE_ROWS = 2  # kept for the legend, so that no slider moves when another chat ends
_LEAST_SHARE = 0.02  # of the memory's bar, or a cache would be too thin to see
_MOST_HOLDERS = 12
_SHARE_TONES: dict[Share, str] = {
    "Weights": "weights",
    "Speech": "speech",
    "This chat": "cache",
    "Other chats": "other_chats",
    "Programs": "programs",
    "Background": "background",
}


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


def _key(painter: QPainter, x: float, baseline: float, tone: str, text: str) -> float:
    """One entry of a legend. Returns where it ends."""
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour(tone))
    painter.drawRoundedRect(QRectF(x, baseline - 8, 8, 8), 2.5, 2.5)
    return write(painter, x + 12, baseline, text, font(11, tabular=True), "secondary")


class Gauge(QLabel):
    """A widget that paints itself in the theme's colours. It is a label, since every screen reader stops at those."""

    def __init__(self, name: str, height: int) -> None:
        super().__init__()
        self.title = name
        self.setAccessibleName(name)
        self.setFixedHeight(height)
        self.setProperty("zooms itself", True)

    def read_as(self, value: str) -> None:
        """What it shows, in words. That is part of its name, which is all that is read of a label."""
        if (name := f"{self.title}: {value or 'nothing yet'}") != self.accessibleName():
            self.setAccessibleName(name)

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
        said = [] if clock is None else [f"{self.figures[0]} seconds"]
        if readings.speed:
            said.append(f"{self.figures[1]} tokens a second")
        if readings.phase == "reading" and readings.prefill and (progress := wording.progress_of(readings.prefill)):
            said.append(f"read {progress[0]}")
        self.read_as(", ".join(said))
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
        super().__init__(name, _ABOVE_LEGEND + _LEGEND_ROW * legend_rows)
        self.setToolTip(tooltip(explanation))
        self.setAccessibleDescription(explanation)
        self.read_as("")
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
            self.read_as(amount and f"{amount}{total}. {', '.join(self._spoken_legend())}")
            self.update()

    def _spoken_legend(self) -> list[str]:
        return [text for _, text in self._legend]

    def draw(self, painter: QPainter) -> None:
        strong = font(12, 600, tabular=True)
        light = font(12, tabular=True)
        write(painter, 0, 12, self.title, strong, "text")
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
        self._draw_legend(painter)

    def _draw_legend(self, painter: QPainter) -> None:
        x = 0.0
        for tone, text in self._legend:
            if not tone:  # a line of its own
                write(painter, 0, 51 + _LEGEND_ROW, text, font(11, tabular=True), "secondary")
                continue
            x = _key(painter, x, 51, tone, text) + 10


def _whereabouts(use: CacheUse) -> str:
    if use.source is None:
        return "not read yet"
    return "on disk" if use.source == "disk" else f"{format_bytes(use.cache_bytes)} in memory"


class CacheGauge(BarGauge):
    """What fills the window, in tokens. Bytes would mislead: a cache's arrays grow ahead of its tokens."""

    def __init__(self) -> None:
        super().__init__("Cache", _CACHE_HINT, legend_rows=2)
        self._chat = ""
        self._evicted: int | None = None
        self._parts: list[str] = []

    def _spoken_legend(self) -> list[str]:
        """The eye takes these figures from the bar."""
        return [*self._parts, self._legend[-1][1]]

    def show_use(self, use: CacheUse | None, chat: str, recalled: int) -> None:
        """With no `use` nothing is known, and nothing is claimed."""
        legend = [("pinned", "Pinned"), ("accent", "Kept"), ("recalled", "Recalled"), ("track", "Free")]
        evicted_before = self._evicted if chat == self._chat else None
        self._chat = chat
        self._evicted = use.evicted if use else None
        if use is None:
            self._show("", "", [], legend)
            return
        if evicted_before is not None and use.evicted > evicted_before:  # the kept turns slide into the gap
            self._slide.stop()
            self._slide.setStartValue(min((use.evicted - evicted_before) / use.window, 0.5))
            self._slide.start()
        unpinned = sum(use.turns)
        recalled = min(recalled, unpinned)
        kept = [("accent", turn * (1 - recalled / unpinned) / use.window) for turn in use.turns]
        segments = [("pinned", use.pinned / use.window), *kept, ("recalled", recalled / use.window)]
        self._parts = [f"{use.pinned:,} pinned", f"{unpinned - recalled:,} kept", f"{recalled:,} recalled"]
        forgotten = f"{wording.count(use.evicted, 'token')} forgotten" if use.evicted else "Nothing forgotten"
        legend.append(("", f"{forgotten} · {_whereabouts(use)}"))
        self._show(f"{use.pinned + unpinned:,}", f" of {use.window:,} tokens", segments, legend)


class MemoryGauge(BarGauge):
    """Who holds the memory, in bytes. Hovering names each chat and program."""

    def __init__(self, holders: Callable[[], list[tuple[str, int]]]) -> None:
        super().__init__("Memory", _MEMORY_HINT, legend_rows=_SHARE_ROWS)
        self._holders = holders

    def show_shares(self, shares: Mapping[Share, int], total: int, experts: str) -> None:
        held = {name: size for name, size in shares.items() if size or name == "This chat"}
        rows = max(_SHARE_ROWS, (len(held) + 1) // 2)
        set_usual_height(self, _ABOVE_LEGEND + _LEGEND_ROW * (rows + bool(experts)))
        if not shares:
            self._show("", "", [], [(_SHARE_TONES[name], name) for name in ("Weights", "This chat")])
            return
        used = sum(shares.values())
        legend = [(_SHARE_TONES[name], f"{name} {format_bytes(size)}") for name, size in held.items()]
        if len(legend) < 2 * rows:
            legend.append(("track", f"Free {format_bytes(max(total - used, 0))}"))
        legend += [("", experts)] if experts else []
        segments = [(_SHARE_TONES[name], max(size / total, _LEAST_SHARE)) for name, size in held.items() if size]
        self._show_bytes(used, total, segments, legend)

    def _draw_legend(self, painter: QPainter) -> None:
        for place, (tone, text) in enumerate(self._legend):
            line, column = divmod(place, 2)
            if tone:
                _key(painter, column * self.span / 2, 51 + line * _LEGEND_ROW, tone, text)
            else:  # a line of its own
                write(painter, 0, 51 + (line + column) * _LEGEND_ROW, text, font(11, tabular=True), "secondary")

    def detail(self) -> str:
        holders = self._holders()
        lines = [f"{format_bytes(size)} · {name}" for name, size in holders[:_MOST_HOLDERS]]
        if rest := holders[_MOST_HOLDERS:]:
            lines.append(f"{format_bytes(sum(size for _, size in rest))} · {len(rest):,} more")
        return "\n".join([_MEMORY_HINT, "", *lines]).strip()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), tooltip(self.detail()), self)
            return True
        return super().event(event)
