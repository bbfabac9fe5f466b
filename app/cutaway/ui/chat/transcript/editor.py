"""Editing a message where it stands."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame

from ....chats.tree import Node
from ...widgets.parts import Button, ElidedLabel, column, row
from ...widgets.zoom import follow_zoom
from ..editor import Editor
from .view import Transcript


class MessageEditor(QFrame):
    """Takes a message's place in the transcript. It ends with the text to `save`, or else to `keep` from being lost."""

    def __init__(
        self,
        view: Transcript,
        node: Node,
        can_save: Callable[[], bool],
        save: Callable[[str], object],
        keep: Callable[[str], object],
    ) -> None:
        super().__init__(view.viewport())
        self.setObjectName("composer")
        self._view = view
        self._node = node
        self._can_save = can_save
        self._save = save
        self._keep = keep
        self.is_open = True
        self.editor = Editor(lambda _: False)
        self.editor.setAccessibleName("Edit message")
        self.editor.set_text(node.content)
        self.editor.moveCursor(QTextCursor.MoveOperation.End)
        self.editor.submitted.connect(self.accept)
        hint = ElidedLabel()
        hint.setText("The original is kept as an earlier version.")
        confirm = Button("Send" if node.role == "user" else "Save", self.accept, "primary")
        buttons = row(hint, Button("Cancel", self.cancel), confirm)
        buttons.setStretch(0, 1)
        self.setLayout(column(self.editor, buttons, margins=(16, 14, 12, 10)))
        follow_zoom(self)
        view.hold_place()
        view.placed.connect(self._follow)
        self.editor.resized.connect(self._make_room)
        self.show()
        self._make_room()
        view.reveal(view.rows.nodes.index(node))
        self.editor.setFocus()

    def _make_room(self) -> None:
        if self.is_open:
            self._view.rows.editing = (self._node.id, self.editor.height() + 70)
            self._view.settle()

    def _follow(self) -> None:
        rows = self._view.rows
        if self._node not in rows.nodes:
            self.leave()
            return
        index = rows.nodes.index(self._node)
        top = rows.layout(index).body_top
        corner = self._view.corner_of(index).toPoint()
        self.setGeometry(corner.x(), corner.y() + round(top), round(rows.width), rows.editing[1])

    def cancel(self) -> None:
        if self.is_open:
            self.is_open = False
            self._view.placed.disconnect(self._follow)
            self._view.rows.editing = (0, 0)
            self._view.settle()
            self.hide()
            self.deleteLater()

    def leave(self) -> None:
        text = self.editor.text()
        self.cancel()
        if text != self._node.content:
            self._keep(text)

    def accept(self) -> None:
        # Asking may send a queued message, and whatever changes the branch can close this.
        if self._can_save() and self.is_open:
            text = self.editor.text()
            self.cancel()
            self._save(text)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:  # before the window's own Esc
            event.accept()
            if event.type() == QEvent.Type.KeyPress:
                self.cancel()
            return True
        return super().event(event)
