"""Where a reply's time went."""

from itertools import pairwise

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen, QPolygonF

from cutaway_engine import Stats

from ...chats.tree import Node
from ...text import wording
from ..engine_panel.gauges import Gauge, write
from ..widgets.theme import colour, font


def phases(node: Node) -> list[tuple[str, str, float]]:
    """Each phase's name, colour and seconds. A continued reply shows its latest part."""
    stats = node.info.stats
    marks = node.info.timeline
    if not (stats and marks and stats.ttft_s and node.trace and node.trace.steps):
        return []
    reading_from = min(marks.reading_from_s, stats.ttft_s)
    loading = min(marks.loading_s, reading_from)
    return [
        ("Loading", "weights", loading),
        ("Waiting", "cut", reading_from - loading),
        ("Reading", "cache", stats.ttft_s - reading_from),
        ("Writing", "accent", max(node.trace.steps[-1].at_s - stats.ttft_s, 0)),
    ]


def pass_speeds(times: list[float]) -> list[tuple[float, float]]:
    """When each pass ended, and its tokens a second. Tokens that arrive together share the wait for them."""
    together = (times[-1] - times[0]) / len(times) / 4
    passes: list[tuple[float, int]] = []
    for at in times:
        passes.append((at, passes.pop()[1] + 1 if passes and at - passes[-1][0] <= together else 1))
    return [(end, count / (end - start)) for (start, _), (end, count) in pairwise(passes)]


class TimelineChart(Gauge):
    """A reply's phases as a bar, and the speed of each pass as a line."""

    def __init__(self) -> None:
        super().__init__("Timeline", 310)
        self._node: Node | None = None

    def show_reply(self, node: Node | None) -> None:
        self._node = node
        parts = phases(node) if node else []
        self.read_as(", ".join(f"{name} {seconds:.2f} s" for name, _, seconds in parts))
        self.update()

    def draw(self, painter: QPainter) -> None:
        node = self._node
        if node is None or node.trace is None or not (parts := phases(node)):
            text = (
                "No timings were recorded for this reply." if node else "Send a message to see where the time goes."
            )
            write(painter, 0, 24, text, font(13), "secondary")
            return
        scale = (self.width() - 4) / sum(part[2] for part in parts)
        x = 0.0
        for place, (name, tone, seconds) in enumerate(parts):
            painter.fillRect(QRectF(x, 0, max(seconds * scale - 1, 0), 14), colour(tone))
            left, baseline = place % 2 * self.width() / 2, 34 + place // 2 * 19
            painter.fillRect(QRectF(left, baseline - 8, 8, 8), colour(tone))
            write(painter, left + 13, baseline, f"{name} {seconds:.2f} s", font(12), "secondary")
            x += seconds * scale
        painter.translate(0, 14)
        steps = node.trace.steps[-(node.info.stats or Stats()).completion_tokens :]
        speeds = pass_speeds([step.at_s for step in steps])
        top = max((speed for _, speed in speeds), default=1)
        write(painter, 0, 76, f"Writing speed, up to {wording.speed(top)} tok/s", font(12, 500), "text")
        painter.fillRect(QRectF(0, 240, self.width(), 1), colour("hairline"))
        painter.setPen(QPen(colour("accent"), 1.5))
        painter.drawPolyline(QPolygonF([QPointF(at * scale, 240 - 150 * speed / top) for at, speed in speeds]))
        for step in steps:
            if step.rotated:
                painter.setPen(QPen(colour("pinned"), 1, Qt.PenStyle.DashLine))
                painter.drawLine(QPointF(step.at_s * scale, 88), QPointF(step.at_s * scale, 240))
            if step.drafted:
                painter.fillRect(QRectF(step.at_s * scale - 1, 245, 2, 8), colour("ok"))
        rotations = sum(step.rotated for step in steps)
        drafted = sum(step.drafted for step in steps)
        keys = [f"Dashed lines mark {wording.count(rotations, 'rotation')} of the cache."] if rotations else []
        keys += [f"Ticks mark {wording.count(drafted, 'drafted token')}."] if drafted else []
        for place, key in enumerate(keys):
            write(painter, 0, 272 + 18 * place, key, font(12), "secondary")
