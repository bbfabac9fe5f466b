"""Confidence in the transcript: tints, their legend, and reaching a token by pointer or keyboard."""

from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPen

from ...chats.trace import Trace
from ...chats.tree import Node
from ..chat.transcript.message import REASONING_BASE
from ..chat.transcript.text import Mark
from ..chat.transcript.view import Transcript
from ..engine_panel.gauges import Gauge, write
from ..state.lens import Focus, Lens, trace_at
from ..widgets.theme import colour, font
from .bars import Alternatives

_Line = Qt.PenStyle
# The least probability of each band, its name, its tint, and an underline so that colour is not the only sign.
BANDS = (
    (0.7, "over 70%", "", _Line.NoPen),
    (0.4, "40–70%", "tint_light", _Line.DotLine),
    (0.15, "15–40%", "tint_medium", _Line.DashLine),
    (0.0, "under 15%", "tint_strong", _Line.SolidLine),
)


def span_of(node: Node, trace: Trace, index: int) -> tuple[int, int]:
    """Where a token's text is among the transcript's offsets, without its leading space."""
    step = trace.steps[index]
    (text, thought) = trace.ends_before(index)
    source = node.content
    start = text
    end = step.text_end
    base = 0
    if step.reasoning_end > thought:
        source = node.reasoning
        start = thought
        end = step.reasoning_end
        base = REASONING_BASE
    return base + end - len(source[start:end].lstrip()), base + end


def _index_at(trace: Trace, offset: int) -> int:
    return trace.index_at(offset if offset >= 0 else offset - REASONING_BASE, reasoning=offset < 0)


def _doubts(node: Node, start: int, end: int) -> list[Mark]:
    """The sentences that a check has marked. They show while Confidence is off."""
    return [
        Mark(
            found.start,
            found.end,
            colour("tint_medium" if found.mark == "doubted" else "tint_light"),
            _Line.DashLine if found.mark == "doubted" else _Line.DotLine,
        )
        for found in (node.info.check.sentences if node.info.check else ())
        if found.start < end and start < found.end and found.mark
    ]


class Legend(Gauge):
    """Says what the tints mean."""

    def __init__(self) -> None:
        super().__init__("Probability: " + ", ".join(band[1] for band in BANDS), 24)

    def draw(self, painter: QPainter) -> None:
        face = font(12)
        caution = "Likely is not the same as true."
        x = write(painter, 8, 16, "Probability", font(12, 500), "secondary") + 12
        for _, name, tone, line in BANDS:
            width = QFontMetrics(face).horizontalAdvance(name) + 14
            painter.setPen(colour(tone or "hairline"))
            painter.setBrush(colour(tone or "canvas"))
            painter.drawRoundedRect(QRectF(x, 2.5, width, 19), 5, 5)
            write(painter, x + 7, 16, name, face, "text")
            if tone:
                painter.setPen(QPen(colour("secondary"), 1, line))
                painter.drawLine(QPointF(x + 7, 19.5), QPointF(x + width - 7, 19.5))
            x += width + 6
        if (left := self.width() - 8 - QFontMetrics(face).horizontalAdvance(caution)) > x:
            write(painter, left, 16, caution, face, "secondary")


class Tints(QObject):
    """Tints the transcript, and turns the pointer and the keys into a choice of token."""

    def __init__(self, view: Transcript, lens: Lens) -> None:
        super().__init__(view)
        self._view = view
        self._lens = lens
        self._hovered: Focus | None = None
        self._under_pointer: Focus | None = None
        self._drawn: object = None
        self.popover = Alternatives(view)
        self.popover.picked.connect(self._pick)
        # A short rest first, so that the pointer can cross other tokens on its way to the popover.
        self._resting = QTimer(self, singleShot=True, interval=220)
        self._resting.timeout.connect(self._rest)
        view.tints = self._marks
        view.installEventFilter(self)
        view.viewport().installEventFilter(self)
        view.verticalScrollBar().valueChanged.connect(self._show)
        lens.changed.connect(self._show)

    @property
    def shown(self) -> Focus | None:
        focus = (self._hovered or self._lens.selected) if self._lens.enabled else None
        return focus if focus and trace_at(focus) and focus[0] in self._view.rows.nodes else None

    def _marks(self, node: Node, start: int, end: int) -> list[Mark]:
        if not (self._lens.enabled and (trace := node.trace)):
            return _doubts(node, start, end)
        marks = []
        for index in range(_index_at(trace, start), min(_index_at(trace, end) + 1, len(trace.steps))):
            _, _, tone, line = next(band for band in BANDS if trace.steps[index].probability >= band[0])
            if tone := "selection" if (node, index) in (self._lens.selected, self._hovered) else tone:
                marks.append(Mark(*span_of(node, trace, index), colour(tone), line))
        return marks

    def _show(self) -> None:
        view = self._view
        focus = self.shown
        lens = self._lens
        if (state := (lens.enabled, lens.selected, self._hovered)) != self._drawn:
            self._drawn = state
            view.viewport().update()
        if focus is None or (trace := trace_at(focus)) is None:
            self.popover.hide()
            return
        index = view.rows.nodes.index(focus[0])
        rect = (
            view.rows.layout(index).rect_of(span_of(focus[0], trace, focus[1])[0]).translated(view.corner_of(index))
        )
        candidates = lens.candidates if focus == lens.focus else lens.estimate(focus)
        self.popover.show_candidates(candidates, trace.steps[focus[1]].id)
        below = rect.bottom() + 4 + self.popover.height() <= view.height()
        y = rect.bottom() + 4 if below else max(rect.top() - 4 - self.popover.height(), 0)
        self.popover.move(round(min(max(rect.left() - 24, 8), view.width() - self.popover.width() - 16)), round(y))
        self.popover.setVisible(-rect.height() < rect.top() < view.height())

    def _pick(self, token: int) -> None:
        if focus := self.shown:
            self._hovered = None
            self._lens.branch(focus, token)
            self._show()

    def _token_at(self, point: QPointF) -> Focus | None:
        index, inside = self._view.locate(point)
        node = self._view.rows.nodes[index]
        offset = self._view.rows.layout(index).character_at(inside)
        if (
            offset is None
            or node.trace is None
            or (place := _index_at(node.trace, offset)) >= len(node.trace.steps)
        ):
            return None
        return (node, place) if offset < 0 or offset >= node.trace.start[0] else None

    def _rest(self) -> None:
        if not self.popover.underMouse():
            self._hovered = self._under_pointer
            self._show()

    def _step(self, direction: int) -> bool:
        view = self._view
        focus = self._lens.selected
        node = focus[0] if focus else view.rows.nodes[view.focused_row] if view.focused_row is not None else None
        if node is None or (trace := node.trace) is None:
            return False
        count = len(trace.steps)
        first = focus[1] + direction if focus else 0 if direction > 0 else count - 1
        for index in range(first, count if direction > 0 else -1, direction):
            start, end = span_of(node, trace, index)
            if start < end and (start >= 0 or node.id in view.rows.unfolded):
                self._hovered = None
                view.reveal(view.rows.nodes.index(node), start)
                self._lens.select((node, index))
                view.setAccessibleDescription(self.popover.accessibleDescription())
                break
        return True

    def _press(self, event: QKeyEvent) -> bool:
        key = event.key()
        if key in (Qt.Key.Key_Left, Qt.Key.Key_Right) and not event.modifiers() & Qt.KeyboardModifier.AltModifier:
            return self._step(1 if key == Qt.Key.Key_Right else -1)
        if self._lens.selected and key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.popover.move_current(1 if key == Qt.Key.Key_Down else -1)
        elif self._lens.selected and key == Qt.Key.Key_Return:
            self.popover.pick()
        else:
            return False
        return True

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Resize:
            QTimer.singleShot(0, self, self._show)  # once the text has been laid out again
        if kind not in _WATCHED or not (self._lens.enabled and self._view.rows.nodes):
            return False
        if isinstance(event, QKeyEvent):
            return self._press(event)
        if watched is not self._view.viewport():
            return False
        token = self._token_at(event.position()) if isinstance(event, QMouseEvent) else None
        if kind == QEvent.Type.MouseButtonRelease and not self._view.has_selection:
            self._hovered = None
            self._lens.select(token)
        elif token != self._under_pointer or token is None:
            self._resting.start()
        self._under_pointer = token
        return False


_WATCHED = (QEvent.Type.KeyPress, QEvent.Type.MouseMove, QEvent.Type.MouseButtonRelease, QEvent.Type.Leave)
