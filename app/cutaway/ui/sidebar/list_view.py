"""The list's own handling of keys and drags, and the edge by which the sidebar is widened."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QDragLeaveEvent, QDragMoveEvent, QDropEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QListView, QWidget

from ...chats.listing import Summary
from ..widgets.parts import is_typing
from .rows import ChatRows, Folder, Row, RowPainter


class ChatListView(QListView):
    """Reports what the keys and drops ask for."""

    delete_pressed = Signal()
    fold_pressed = Signal()
    typed = Signal(object)  # a key that belongs in the message box
    dropped = Signal(str)  # the selected chats, on this folder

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

    def _folder_under(self, event: QDropEvent) -> str:
        index = self.indexAt(event.position().toPoint())
        entry: Row = self._rows.rows[index.row()] if index.isValid() else ""
        return entry.name if isinstance(entry, Folder) else entry.folder if isinstance(entry, Summary) else ""

    def _point_at(self, folder: str) -> None:
        self._rows.drop_target = next(
            (row for row in self._rows.rows if isinstance(row, Folder) and row.name == folder), None
        )
        self.viewport().update()

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        super().dragMoveEvent(event)  # which scrolls
        self._point_at(self._folder_under(event))
        event.setAccepted(event.source() is self)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._point_at("")

    def dropEvent(self, event: QDropEvent) -> None:
        self._point_at("")
        self.dropped.emit(self._folder_under(event))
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
