"""The list's own handling of keys and drags, and the edge by which the sidebar is widened."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QDragLeaveEvent, QDragMoveEvent, QDropEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QListView, QWidget

from ...chats.listing import Summary
from ..widgets.parts import is_typing
from ..widgets.theme import theme
from .rows import ChatRows, ProjectRow, Row, RowPainter

_CARET_WIDTH = 26


class ChatListView(QListView):
    """Reports what the keys and drops ask for."""

    delete_pressed = Signal()
    fold_pressed = Signal()
    caret_clicked = Signal(str)  # a project's name
    typed = Signal(object)  # a key that belongs in the message box
    dropped = Signal(str)  # the selected chats, on the project of this name

    def __init__(self, rows: ChatRows) -> None:
        super().__init__()
        self._rows = rows
        self.setAccessibleName("Chats")
        self.setMouseTracking(True)
        self.setModel(rows)
        self.setItemDelegate(RowPainter(rows))
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setDragDropMode(QListView.DragDropMode.DragDrop)
        self.setDropIndicatorShown(False)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete):
            if not event.isAutoRepeat():
                self.delete_pressed.emit()
        elif event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Left, Qt.Key.Key_Right):
            self.fold_pressed.emit()
        elif is_typing(event):
            self.typed.emit(event)
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Selecting a row opens it, so neither a right click nor a click on a project's caret selects."""
        project = self._rows.project_at(self.indexAt(event.position().toPoint()))
        if event.button() != Qt.MouseButton.LeftButton:
            event.accept()
        elif project and event.position().x() < theme.scaled(_CARET_WIDTH):
            self.caret_clicked.emit(project.name)
        else:
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and event.position().x() >= theme.scaled(_CARET_WIDTH):
            super().mouseDoubleClickEvent(event)
        else:
            self.mousePressEvent(event)

    def _project_under(self, event: QDropEvent) -> str:
        index = self.indexAt(event.position().toPoint())
        entry: Row = self._rows.rows[index.row()] if index.isValid() else ""
        return entry.name if isinstance(entry, ProjectRow) else entry.project if isinstance(entry, Summary) else ""

    def _point_at(self, project: str) -> None:
        self._rows.drop_target = next(
            (row for row in self._rows.rows if isinstance(row, ProjectRow) and row.name == project), None
        )
        self.viewport().update()

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        super().dragMoveEvent(event)  # which scrolls
        self._point_at(self._project_under(event))
        event.setAccepted(event.source() is self)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._point_at("")

    def dropEvent(self, event: QDropEvent) -> None:
        self._point_at("")
        self.dropped.emit(self._project_under(event))
        event.accept()


class Edge(QWidget):
    """A strip along the sidebar's right."""

    dragged = Signal(int)  # to this far from the sidebar's left

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setCursor(Qt.CursorShape.SplitHCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.dragged.emit(self.x() + round(event.position().x()))
