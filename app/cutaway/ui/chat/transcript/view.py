"""The transcript widget: scrolling, painting, the pointer and the keyboard."""

import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QFrame, QToolTip

from ....chats.tree import Chat, Node
from ...widgets.parts import IconButton, is_typing, tooltip
from ...widgets.theme import colour, theme
from . import selection
from .background import background
from .boxes import Spot
from .message import REASONING_BASE
from .pane import Pane
from .rows import Rows
from .selection import END, Place
from .text import Mark

COLUMN = 760
_KEY_SLIDE = 80


class Transcript(QAbstractScrollArea):
    """Draws the rows in sight, and owns the selection."""

    placed = Signal()  # the rows may have moved
    focus_moved = Signal(int)  # to this row, by the keyboard
    typed = Signal(object)  # a key that belongs in the message box
    activated = Signal(object, object, QPoint)  # a Spot, its message, and where on the screen

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Conversation")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.rows = Rows()
        self.selected: tuple[Place, Place] | None = None  # the anchor, and the end that moves
        self.found: dict[int, list[tuple[int, int]]] = {}  # by row
        self.current_hit: Place | None = None
        self.tints: Callable[[Node, int, int], list[Mark]] = lambda *_: []  # for a span of a message
        self.focused_row: int | None = None
        self._following = True
        self._adjusting = False
        self._dragging = False
        self._scroll = 0
        self._hover: tuple[int, Spot | None] | None = None
        self._pressed: Spot | None = None
        self._held_bar: tuple[Pane, float] | None = None  # a scroll bar that is being dragged, and its boxes' x
        self._pointer = QPointF()
        self._double_clicked_at = 0.0
        self._drag_scroll = QTimer(self, interval=30)
        self._drag_scroll.timeout.connect(self._scroll_with_drag)
        self._typeset = QTimer(self, singleShot=True, interval=40)
        self._typeset.timeout.connect(self._place_formulas)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().setSingleStep(24)
        self.viewport().setMouseTracking(True)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._places: dict[
            str, tuple[int, float]
        ] = {}  # by chat that was left scrolled: a row, and how far into it
        self._chat = ""
        self.latest = IconButton("arrow-down", "Jump to the latest", self.jump_to_latest, size=16)
        self.latest.setObjectName("latest")
        self.latest.setParent(self)
        self.latest.hide()
        theme.changed.connect(self._restyle)
        background.ready.connect(self._formula_ready)
        if app := QApplication.instance():
            app.aboutToQuit.connect(self._stop_drawing)

    def _stop_drawing(self) -> None:
        """Or quitting would wait for a slow diagram."""
        self.rows.stop_drawing()

    def show_chat(self, chat: Chat, *, to_end: bool) -> None:
        """Another chat opens where it was left."""
        before = self.rows.nodes
        is_another = chat.id != self._chat
        if is_another and before and not self._following:
            index = self.rows.index_at(self._scroll)
            self._places[self._chat] = (index, self._scroll - self.rows.tops[index])
        self._chat = chat.id
        self.rows.show(chat)
        if self.rows.nodes[: len(before)] != before:
            self.selected = self._hover = None
        if to_end or is_another or (self.focused_row or 0) >= len(self.rows.nodes):
            self.focused_row = None
        self._following |= to_end or is_another
        index, inside = self._places.pop(chat.id, (len(self.rows.nodes), 0))
        if index < len(self.rows.nodes) and not to_end:
            self.rows.layout(index)
            self._following = False
            self._scroll = round(self.rows.tops[index] + inside)
        self.settle()

    def _restyle(self) -> None:
        self.rows.built.clear()
        self._relayout()

    def _relayout(self) -> None:
        self._hover = None
        index = self.rows.index_at(self._scroll)
        self.rows.width = min(theme.px(COLUMN), self.width() - (2 * 56 if self.width() > 760 else 2 * 24))
        self.rows.forget_heights()
        self._scroll = round(self.rows.tops[index]) if index > 0 else 0
        self.settle()

    def _formula_ready(self) -> None:
        if not self._typeset.isActive():
            self._typeset.start()

    def _place_formulas(self) -> None:
        for index, node in enumerate(self.rows.nodes):
            if node.id in self.rows.built:
                self.rows.layout(index, refresh=True)
        self.settle()

    def settle(self) -> None:
        self._place_rows()
        self.viewport().update()

    def show_growth(self) -> None:
        """Like `settle` when only the last message has changed. Painting less leaves the engine more."""
        last = len(self.rows.nodes) - 1
        scroll = self._scroll
        top, end = self.rows.tops[last:]
        self._place_rows()
        if top != self.rows.tops[last] or self.rows.tops[-1] < end:  # a repeat that is taken back leaves a gap
            self.viewport().update()
            return
        self.viewport().scroll(0, scroll - self._scroll)
        if top < self._scroll + self.viewport().height():
            layout = self.rows.layout(last)
            y = round(top - self._scroll + layout.changed_from) - 12
            self.viewport().update(0, y, self.width(), round(layout.height - layout.changed_from) + 80)

    def _place_rows(self) -> None:
        """Build what is in sight. Rows turn out taller or shorter than estimated, and the text must not jump."""
        rows = self.rows
        height = self.viewport().height()
        if self._following:
            rows.build_upwards(len(rows.nodes), height)
        elif rows.nodes:
            # Hold on to a row that was already built, and build outwards from it.
            first = rows.index_at(self._scroll)
            last = rows.index_at(self._scroll + height)
            anchor = next((index for index in range(first, last + 1) if rows.nodes[index].id in rows.built), first)
            distance = rows.tops[anchor] - self._scroll
            rows.build_upwards(anchor, distance)
            self._scroll = round(rows.tops[anchor] - distance)
            list(rows.between(self._scroll, self._scroll + height))
        most = max(round(rows.tops[-1]) - height, 0)
        self._scroll = most if self._following else min(max(self._scroll, 0), most)
        bar = self.verticalScrollBar()
        self._adjusting = True
        bar.setRange(0, most)
        bar.setPageStep(height)
        bar.setValue(self._scroll)
        self._adjusting = False
        self.latest.setVisible(most - self._scroll > 120)
        self.latest.move((self.width() - self.latest.width()) // 2, self.height() - self.latest.height() - 12)
        self.placed.emit()

    def jump_to_latest(self) -> None:
        self._following = True
        self.settle()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        if not self._adjusting:
            bar = self.verticalScrollBar()
            self._scroll = bar.value()
            self._following = bar.value() >= bar.maximum() - 2
            self.settle()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self.property("laid out at") != self.width():
            self._relayout()
        else:
            self.settle()
        self.setProperty("laid out at", self.width())

    def reveal(self, index: int, offset: int | None = None) -> None:
        layout = self.rows.layout(index)
        height = self.viewport().height()
        if offset is not None and (start := layout.diagram_over(offset)) is not None:
            self.show_source(self.rows.nodes[index], start, True)
        if offset is not None and self.rows.nodes[index].role == "user":
            self.rows.unfolded.add(self.rows.nodes[index].id)
            layout = self.rows.layout(index)
        if offset is not None:
            layout.slide_to(offset)
        inside = 0 if offset is None else layout.rect_of(offset).top()
        if not self._scroll <= self.rows.tops[index] + inside <= self._scroll + height - 60:
            self._following = False
            self._scroll = round(self.rows.tops[index] + inside - height / 3)
        self.settle()

    def show_source(self, node: Node, start: int, wanted: bool) -> None:
        """Switch the diagram that starts there."""
        shown = self.rows.diagrams[node.id].as_source
        (shown.add if wanted else shown.discard)(start)
        self.hold_place()
        self.rows.layout(self.rows.nodes.index(node), refresh=True)
        self.settle()

    def point_out(self, index: int) -> None:
        """Bring a message into sight, with the keyboard's ring around it."""
        self.focused_row = index
        self.setFocus()
        self.reveal(index)

    def hold_place(self) -> None:
        """Stop following the end, so that what was clicked stays under the pointer."""
        self._following = False

    @property
    def _left(self) -> float:
        return (self.width() - self.rows.width) // 2

    def corner_of(self, index: int) -> QPointF:
        return QPointF(self._left, self.rows.tops[index] - self._scroll)

    def _marks(self, index: int, first: int, last: int) -> list[Mark]:
        marks = self.tints(self.rows.nodes[index], first, last) + [
            Mark(start, end, colour("tint_strong" if (index, start) == self.current_hit else "tint_medium"))
            for start, end in self.found.get(index, ())
        ]
        if layout := self.rows.built.get(self.rows.nodes[index].id):
            marks += [Mark(start, end, colour("selected")) for start, end, _ in layout.citations]
        if self.selected:
            start, end = sorted(self.selected)
            if start[0] <= index <= end[0]:
                first = start[1] if index == start[0] else -END
                last = end[1] if index == end[0] else END
                marks.append(Mark(first, last, colour("selection")))
        return marks

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), colour("canvas"))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            top = event.rect().top()
            bottom = event.rect().bottom() + 1
            for index, layout in self.rows.between(self._scroll + top - 8, self._scroll + bottom + 8):
                corner = self.corner_of(index)
                painter.translate(corner)
                hovered = self._hover and self._hover[0] == index
                focused = index == self.focused_row and self.hasFocus()
                if (
                    self._hover
                    and hovered
                    and (spot := self._hover[1])
                    and spot.action
                    and spot.action not in ("slide", "source")
                ):
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(colour("hover"))
                    painter.drawRoundedRect(spot.rect, 6, 6)
                if focused:
                    painter.setPen(colour("accent", 0.6))
                    painter.setBrush(Qt.BrushStyle.NoBrush)
                    painter.drawRoundedRect(QRectF(-12.5, -6.5, self.rows.width + 25, layout.height), 10, 10)
                layout.draw(
                    painter,
                    top - corner.y(),
                    bottom - corner.y(),
                    partial(self._marks, index),
                    bool(hovered) or focused,
                )
                painter.translate(-corner)

    def locate(self, point: QPointF) -> tuple[int, QPointF]:
        index = self.rows.index_at(point.y() + self._scroll)
        return index, point - self.corner_of(index)

    def _place_at(self, point: QPointF) -> Place:
        index, inside = self.locate(point)
        return index, self.rows.layout(index).offset_at(inside)

    def _spot_at(self, point: QPointF) -> tuple[int, Spot | None]:
        index, inside = self.locate(point)
        return index, self.rows.layout(index).spot_at(inside)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or not self.rows.nodes:
            return
        index, self._pressed = self._spot_at(event.position())
        self.focused_row = None
        layout = self.rows.layout(index)
        pane = layout.pane_at(self.locate(event.position())[1].y())
        if pane and self._pressed and self._pressed.action == "slide":
            self._held_bar, self._pressed = (pane, layout.panes()[pane]), None
            self.mouseMoveEvent(event)
            return
        place = self._place_at(event.position())
        self._dragging = not self._pressed or self._pressed.action in ("", "link")
        if time.monotonic() - self._double_clicked_at < QApplication.doubleClickInterval() / 1000:
            near = layout.text_near(self.locate(event.position())[1])
            start, end = near[1].extent() if near else (0, 0)
            self.selected = ((index, start), (index, end))
            self._dragging = False
        elif self.selected and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.selected = (self.selected[0], place)
        elif self._dragging:
            self.selected = (place, place)
        self.viewport().update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
        if self._dragging and self.selected:
            index, offset = self.selected[1]
            start, end = selection.word_at(self.rows.nodes[index], offset)
            self.selected = ((index, start), (index, end))
            self._dragging = False
            self._double_clicked_at = time.monotonic()
            self._pressed = None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()
        if not self.rows.nodes:
            return
        if self._held_bar:
            pane, x = self._held_bar
            pane.drag_to(self._pointer.x() - self._left - x)
            self.viewport().update()
        elif self._dragging:
            self._drag_scroll.start()
            self._scroll_with_drag()
        elif (hover := self._spot_at(event.position())) != self._hover:
            self._hover = hover
            clickable = hover[1] and hover[1].action
            self.viewport().setCursor(
                Qt.CursorShape.PointingHandCursor if clickable else Qt.CursorShape.IBeamCursor
            )
            self.viewport().update()

    def _scroll_with_drag(self) -> None:
        y = self._pointer.y()
        bar = self.verticalScrollBar()
        bar.setValue(bar.value() + round(min(y, 0) + max(y - self.viewport().height(), 0)) // 2)
        x = self._pointer.x() - self._left
        self._slide(self._pointer, (min(x, 0) + max(x - self.rows.width, 0)) / 2)
        if self.selected:
            self.selected = (self.selected[0], self._place_at(self._pointer))
            self.viewport().update()

    def _slide(self, point: QPointF, distance: float) -> bool:
        """Scroll the block at a point sideways, if it can be."""
        index, inside = self.locate(point)
        if pane := self.rows.layout(index).pane_at(inside.y()) if self.rows.nodes else None:
            pane.slide(distance)
            self.viewport().update()
        return pane is not None

    def wheelEvent(self, event: QWheelEvent) -> None:
        delta = QPointF(event.pixelDelta()) if not event.pixelDelta().isNull() else QPointF(event.angleDelta()) / 2
        has_shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        is_sideways = has_shift or abs(delta.x()) > abs(delta.y())
        if not (is_sideways and self._slide(event.position(), -(delta.x() or delta.y()))):
            super().wheelEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._held_bar = None
        self._drag_scroll.stop()
        dragged = self._dragging and self.has_selection
        pressed = self._pressed
        self._pressed = None
        self._dragging = False
        if pressed and pressed.action and not dragged and self.rows.nodes:
            index, spot = self._spot_at(event.position())
            if spot and spot.action == pressed.action:
                self.activated.emit(spot, self.rows.nodes[index], event.globalPosition().toPoint())

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.rows.nodes:
            spot = self._spot_at(QPointF(event.pos()))[1]
            QToolTip.showText(event.globalPos(), tooltip(spot.tip if spot else ""), self)
            return True
        if event.type() == QEvent.Type.Leave:
            self._hover = None
            self.viewport().update()
        return super().viewportEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if self.rows.nodes:
            by_keyboard = event.reason() == QContextMenuEvent.Reason.Keyboard and self.focused_row is not None
            index = self.focused_row or 0 if by_keyboard else self.locate(QPointF(event.pos()))[0]
            self.activated.emit(Spot(QRectF(), "menu"), self.rows.nodes[index], event.globalPos())

    @property
    def has_selection(self) -> bool:
        return self.selected is not None and self.selected[0] != self.selected[1]

    def selectAll(self) -> None:
        self.selected = ((0, REASONING_BASE), (len(self.rows.nodes) - 1, END))
        self.viewport().update()

    def copy(self, *, as_markdown: bool = False) -> None:
        """The selection, or else the message that has the keyboard's focus."""
        if self.selected and self.has_selection:
            start, end = sorted(self.selected)
        elif self.focused_row is not None:
            start = (self.focused_row, 0)
            end = (self.focused_row, END)
        else:
            return
        selection.copy(self.rows.nodes, start, end, self.rows.unfolded, as_markdown=as_markdown)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        last = len(self.rows.nodes) - 1
        index = self.focused_row
        actions = {
            Qt.Key.Key_Left: "previous",
            Qt.Key.Key_Right: "next",
            Qt.Key.Key_Return: "menu",
            Qt.Key.Key_Space: "fold",
        }
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.selectAll()
        elif last >= 0 and key in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_Home, Qt.Key.Key_End):
            moved = last if index is None else index + (1 if key == Qt.Key.Key_Down else -1)
            self.focused_row = index = (
                0 if key == Qt.Key.Key_Home else last if key == Qt.Key.Key_End else min(max(moved, 0), last)
            )
            self.reveal(index)
            self.focus_moved.emit(index)
        elif (
            index is not None
            and key in (Qt.Key.Key_Left, Qt.Key.Key_Right)
            and event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        ):
            for pane in self.rows.layout(index).panes():
                pane.slide(_KEY_SLIDE if key == Qt.Key.Key_Right else -_KEY_SLIDE)
            self.viewport().update()
        elif index is not None and key in actions:
            place = self.viewport().mapToGlobal(self.corner_of(index).toPoint() + QPoint(24, 24))
            self.activated.emit(Spot(QRectF(), actions[Qt.Key(key)]), self.rows.nodes[index], place)
        elif is_typing(event):
            self.typed.emit(event)
        else:
            super().keyPressEvent(event)
