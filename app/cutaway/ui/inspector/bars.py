"""A token's candidates as bars: the chart beside the sliders, and the alternatives under the token."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QFontMetrics, QMouseEvent, QPainter
from PySide6.QtWidgets import QFrame, QWidget

from cutaway_engine import Candidate

from ..engine_panel.gauges import Gauge, write
from ..state.lens import Lens, trace_at
from ..widgets.parts import Button, ElidedLabel, column, label, row, tooltip
from ..widgets.theme import colour, font

CHART_ROWS = 6
POPOVER_ROWS = 5
_ROW = 30
_HEAD = 36


def visible(piece: str) -> str:
    return piece.replace("\n", "↵").replace("\t", "⇥").replace("\ufffd", "◌").strip() or "␣" * min(len(piece), 4)


def percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _name(painter: QPainter, x: float, baseline: float, piece: str, chosen: bool, cut: bool) -> None:
    face = font(12, 600 if chosen else 400)
    write(
        painter,
        x,
        baseline,
        QFontMetrics(face).elidedText(piece, Qt.TextElideMode.ElideRight, 76),
        face,
        "dim" if cut else "text",
    )


def _pill(painter: QPainter, x: float, y: float, width: float, height: float, tone: str) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour(tone))
    painter.drawRoundedRect(QRectF(x, y, max(width, 3), height), min(height / 2, 3), min(height / 2, 3))


def _figure(painter: QPainter, right: float, baseline: float, text: str, tone: str) -> None:
    face = font(12, tabular=True)
    write(painter, right - QFontMetrics(face).horizontalAdvance(text), baseline, text, face, tone)


def shortlist(candidates: Sequence[Candidate], chosen: int, count: int) -> list[Candidate]:
    """The likeliest few, and always the one that was written."""
    ranked = sorted(candidates, key=lambda entry: (entry.id != chosen, -max(entry.model, entry.sampled)))
    return sorted(ranked[:count], key=lambda entry: -entry.model)


class _Chart(Gauge):
    """Each candidate's probability, before and after the sampler."""

    def __init__(self) -> None:
        super().__init__("Candidates", 19 * (CHART_ROWS + 1))
        self.setToolTip(
            tooltip("Each token’s chance of being picked. The sampling controls rule out the grey ones.")
        )
        self.rows: list[tuple[str, float, float, bool]] = []  # a name, its two shares, and whether it was chosen

    def draw(self, painter: QPainter) -> None:
        longest = max((sampled or model for _, model, sampled, _ in self.rows), default=1) or 1
        for place, (name, model, sampled, chosen) in enumerate(self.rows):
            y = 19 * place
            _name(painter, 0, y + 13, name, chosen, cut=not sampled)
            _pill(
                painter,
                84,
                y + 4,
                (self.width() - 124) * (sampled or model) / longest,
                10,
                "accent" if sampled else "cut",
            )
            _figure(
                painter, self.width(), y + 13, percent(sampled) if sampled else "cut", "text" if sampled else "dim"
            )


class CandidateCard(QFrame):
    """The chart, with its heading and the way to inspect the token."""

    def __init__(self, lens: Lens) -> None:
        super().__init__()
        self.setObjectName("card")
        self._lens = lens
        self.chart = _Chart()
        self._after = ElidedLabel(11)
        self.quality = ElidedLabel(11)
        self._after.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.recompute = Button("Recompute", lens.inspect, "flat")
        self.recompute.setFont(font(11, 500))
        head = row(label("Candidates", 12, 600), self._after)
        foot = row(self.quality, self.recompute, spacing=0)
        head.setStretch(1, 1)
        foot.setStretch(0, 1)
        self.quality.setFixedHeight(24)
        self.setLayout(column(head, self.chart, foot, spacing=4, margins=(13, 11, 13, 4)))
        lens.changed.connect(self._show)
        self.hide()

    def _show(self) -> None:
        lens = self._lens
        self.setVisible(lens.focus is not None)
        if lens.focus is None or (trace := trace_at(lens.focus)) is None:
            return
        index = lens.focus[1]
        chosen = trace.steps[index].id
        shown = shortlist(lens.candidates, chosen, CHART_ROWS)
        model, sampled = (
            max(1 - sum(getattr(entry, share) for entry in shown), 0) for share in ("model", "sampled")
        )
        self.chart.rows = [
            (visible(entry.piece), entry.model, entry.sampled, entry.id == chosen) for entry in shown
        ]
        self.chart.rows.append(("all others", model, sampled if sampled > 1e-5 else 0, False))
        self.chart.read_as(
            ", ".join(f"{name} {percent(share) if share else 'cut'}" for name, _, share, _ in self.chart.rows)
        )
        self.chart.update()
        before = "".join(trace.pieces[step.id] for step in trace.steps[max(index - 3, 0) : index])
        self._after.setText(f"after “{visible(before)}”" if before else "the first token")
        self.quality.setText(
            "Exact" if lens.exact else "Recomputing…" if lens.inspecting else "Approximate, from the top ten"
        )
        self.recompute.setVisible(not lens.exact and not lens.inspecting)


class Alternatives(Gauge):
    """Floats over the transcript, under a token."""

    picked = Signal(int)

    def __init__(self, parent: QWidget) -> None:
        super().__init__("Alternatives", 0)
        self.setParent(parent)
        self.setFixedWidth(316)
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.entries: list[Candidate] = []
        self.current: int | None = None
        self._chosen = -1
        self.hide()

    def show_candidates(self, candidates: Sequence[Candidate], chosen: int) -> None:
        entries = shortlist(candidates, chosen, POPOVER_ROWS)
        if [entry.id for entry in entries] != [entry.id for entry in self.entries]:
            self.current = None
        self.entries = entries
        self._chosen = chosen
        self.setFixedHeight(_HEAD + _ROW * len(entries) + 40)
        self.read_as(", ".join(f"{visible(entry.piece)} {percent(entry.model)}" for entry in entries))
        self.update()

    def move_current(self, step: int) -> None:
        self.current = ((-(step > 0) if self.current is None else self.current) + step) % len(self.entries)
        self.update()

    def pick(self) -> None:
        if self.current is not None:
            self.picked.emit(self.entries[self.current].id)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        place = int((event.position().y() - _HEAD) // _ROW)
        self.current = place if 0 <= place < len(self.entries) else None
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.pick()

    def draw(self, painter: QPainter) -> None:
        painter.setPen(colour("track"))
        painter.setBrush(colour("popover"))
        painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 10, 10)
        write(painter, 14, 24, "Alternatives", font(12, 600), "text")
        _figure(painter, 240, 24, "Model", "secondary")
        _figure(painter, 302, 24, "Sampled", "secondary")
        longest = max((max(entry.model, entry.sampled) for entry in self.entries), default=1) or 1
        for place, entry in enumerate(self.entries):
            y = _HEAD + _ROW * place
            if place == self.current:
                _pill(painter, 6, y, self.width() - 12, _ROW, "selected")
            write(painter, 14, y + 19, "✓" if entry.id == self._chosen else "", font(11), "accent")
            _name(painter, 32, y + 19, visible(entry.piece), entry.id == self._chosen, cut=not entry.sampled)
            _pill(painter, 116, y + 9, 80 * entry.model / longest, 5, "cut")
            if entry.sampled:
                _pill(painter, 116, y + 16, 80 * entry.sampled / longest, 5, "accent")
            _figure(painter, 240, y + 19, percent(entry.model), "secondary")
            _figure(
                painter,
                302,
                y + 19,
                percent(entry.sampled) if entry.sampled else "cut",
                "accent" if entry.sampled else "dim",
            )
        painter.fillRect(QRectF(1, self.height() - 35, self.width() - 2, 1), colour("track"))
        write(painter, 14, self.height() - 13, "Click one to rewrite the reply from here", font(12), "secondary")
