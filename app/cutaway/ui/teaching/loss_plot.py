"""Training and held-out loss, step by step."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from cutaway_engine import TrainingStep

from ..engine_panel.gauges import Gauge, write
from ..widgets.theme import colour, font


class LossPlot(Gauge):
    """A line for each loss, with a ring on the step whose adapter is kept."""

    def __init__(self) -> None:
        super().__init__("Loss", 190)
        self._total = 1
        self._training: list[tuple[int, float]] = []
        self._held_out: list[tuple[int, float]] = []

    def show_steps(self, steps: Sequence[TrainingStep], total: int) -> None:
        self._total = max(total, len(steps) - 1, 1)
        self._training = [(step.step, step.loss) for step in steps if step.loss is not None]
        self._held_out = [(step.step, step.held_out_loss) for step in steps if step.held_out_loss is not None]
        self.read_as(", ".join(f"{loss:.2f} at step {step}" for step, loss in self._held_out))
        self.setVisible(bool(steps))
        self.update()

    def draw(self, painter: QPainter) -> None:
        area = QRectF(34, 30, self.width() - 42, self.height() - 52)
        highest = max((loss for _, loss in self._training + self._held_out), default=0) or 1

        def point(step: int, loss: float) -> QPointF:
            return QPointF(
                area.left() + area.width() * step / self._total, area.bottom() - area.height() * loss / highest
            )

        for loss in (0, highest / 2, highest):
            painter.setPen(colour("hairline"))
            painter.drawLine(point(0, loss), point(self._total, loss))
            write(painter, 0, point(0, loss).y() + 4, f"{loss:.1f}", font(11, tabular=True), "dim")
        write(painter, area.left(), self.height() - 4, "Loss at each step. Lower is better.", font(11), "dim")
        x = area.left()
        for name, losses, tone, width in (
            ("Training", self._training, "secondary", 1),
            ("Held out", self._held_out, "accent", 2),
        ):
            painter.setPen(QPen(colour(tone), width))
            painter.drawPolyline([point(*entry) for entry in losses])
            x = write(painter, x, 14, f"{name} {losses[-1][1]:.2f}" if losses else name, font(12, 500), tone) + 16
        if self._held_out:
            painter.setPen(QPen(colour("accent"), 2))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawEllipse(point(*min(self._held_out, key=lambda entry: entry[1])), 4, 4)
