"""The pane beside the chat, for sources and the Inspector."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from .parts import IconButton, column, label, row
from .zoom import follow_zoom

WIDTH = 400


class Dock(QFrame):
    """Shows one page at a time, under its title."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.setProperty("zooms itself", True)
        self.page: QWidget | None = None
        self._title = label(size=14, weight=600)
        self._body = column()
        holder = QWidget()
        holder.setLayout(self._body)
        scroll = QScrollArea(widgetResizable=True)
        scroll.setWidget(holder)
        scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        head = row(self._title, None, IconButton("x", "Close", self.put_away, size=16), margins=(17, 12, 12, 8))
        self.setLayout(column(head, scroll, spacing=0))

    def present(self, title: str, page: QWidget) -> None:
        if self.page and self.page is not page:
            self.page.hide()
        self.page = page
        self._title.setText(title)
        self._body.addWidget(page)
        follow_zoom(page)
        page.show()
        self.changed.emit()

    def put_away(self) -> None:
        if self.page:
            self.page.hide()
            self.page = None
            self.changed.emit()
