"""The transcript as a screen reader finds it: a list of messages.

The transcript paints its own text, of which Qt's accessibility knows nothing. So a list that paints nothing lies under it.
"""

from typing import Any

from PySide6.QtCore import (
    QAbstractListModel,
    QEvent,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    QPoint,
    QRect,
    Qt,
)
from PySide6.QtGui import QAccessible, QAccessibleEvent, QPaintEvent
from PySide6.QtWidgets import QFrame, QListView, QWidget

from ....chats.transfer.captions import SPEAKERS, notes_of
from ....chats.tree import Node
from ...state.open_chat import OpenChat
from . import selection
from .view import Transcript

Index = QModelIndex | QPersistentModelIndex
_STATES = {
    "writing": "Still being written.",
    "length": "It reached the reply limit.",
    "stopped": "It was stopped.",
    "interrupted": "It was interrupted.",
}


class _SpokenMessages(QAbstractListModel):
    """Their words are worked out only when they are asked for."""

    def __init__(self, view: Transcript, open_chat: OpenChat) -> None:
        super().__init__(view)
        self._open = open_chat
        self.nodes: list[Node] = []

    def rowCount(self, parent: Index = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else len(self.nodes)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.AccessibleTextRole or not 0 <= index.row() < len(self.nodes):
            return None
        node = self.nodes[index.row()]
        words = selection.shown_text([node], (0, 0), (0, selection.END), set())
        extras = ["A picture." for _ in node.pictures] + [f"Attached: {name}." for name in node.info.attachments]
        after = [*notes_of(self._open.chat, node), _STATES.get(node.status, node.info.error)]
        return "\n".join(filter(None, [f"{SPEAKERS[node.role]}: {words}", *extras, *after]))


class SpokenTranscript(QListView):
    """Each row lies where its message does, and the two have the same message in focus."""

    def __init__(self, parent: QWidget, view: Transcript, open_chat: OpenChat) -> None:
        """`parent` is an ancestor of the view, whose own children Qt would not tell a screen reader of."""
        super().__init__(parent)
        self._parent = parent
        self._view = view
        self._messages = _SpokenMessages(view, open_chat)
        self.setAccessibleName("Messages")
        self.setModel(self._messages)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.lower()  # under the transcript's own opaque surface, so that it costs no painting
        self.hide()
        view.installEventFilter(self)
        view.placed.connect(self._follow)
        view.focus_moved.connect(self._announce)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide) and watched is self._view:
            self.setVisible(event.type() == QEvent.Type.Show)
        return super().eventFilter(watched, event)

    def _follow(self) -> None:
        surface = self._view.viewport()
        self.setGeometry(QRect(surface.mapTo(self._parent, QPoint()), surface.size()))
        if self._messages.nodes is not self._view.rows.nodes:
            self._messages.beginResetModel()
            self._messages.nodes = self._view.rows.nodes
            self._messages.endResetModel()

    def _announce(self, row: int) -> None:
        event = QAccessibleEvent(self, QAccessible.Event.Focus)
        event.setChild(row)
        QAccessible.updateAccessibility(event)

    def currentChanged(self, current: Index, previous: Index) -> None:
        """The screen reader has moved."""
        if current.isValid():
            self._view.point_out(current.row())

    def visualRect(self, index: Index) -> QRect:
        rows = self._view.rows
        if not 0 <= (row := index.row()) < len(rows.nodes):
            return QRect()
        corner = self._view.corner_of(row).toPoint()
        return QRect(corner.x(), corner.y(), round(rows.width), round(rows.tops[row + 1] - rows.tops[row]))

    def indexAt(self, point: QPoint) -> QModelIndex:
        return (
            self._messages.index(self._view.locate(point.toPointF())[0]) if self._messages.nodes else QModelIndex()
        )

    def doItemsLayout(self) -> None:
        """The transcript has done that."""

    def paintEvent(self, event: QPaintEvent) -> None:
        """And that."""
