"""The list of chats, and the search over them."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QModelIndex, QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QListView

from ...chats.store import Summary
from ..state.session import Session
from ..widgets import dialogs
from ..widgets.parts import Button, IconButton, Menu, column, frame, label, row, shortcut_text
from ..widgets.theme import font, icon, theme
from .rows import ChatRows, RowPainter, grouped
from .transfer import FORMATS

WIDTH = 232
PAGE = 100


class _List(QListView):
    """A list that reports Delete."""

    delete_pressed = Signal()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete):
            self.delete_pressed.emit()
        else:
            super().keyPressEvent(event)


class Sidebar(QFrame):
    """Owns the search field, and loads more chats as the list is scrolled."""

    hit_opened = Signal(object, str)  # a message's id or None, and the query
    export_asked = Signal(str, str)  # a chat's id, and the format

    def __init__(self, session: Session, fold: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setFixedWidth(WIDTH)
        self._session = session
        self._limit = PAGE
        self._syncing = False
        self.search = QLineEdit(placeholderText="Search")
        self.search.setObjectName("search")
        self.search.setAccessibleName("Search all chats")
        self.search.setClearButtonEnabled(True)
        self._glass = self.search.addAction(icon("magnifying-glass"), QLineEdit.ActionPosition.LeadingPosition)
        self._glass.setText("Search")
        self.new_chat = Button("  New chat", session.open_chat.new, "row", "note-pencil")
        self.new_chat.setFont(font(13, 500))
        self.new_chat.setLayout(row(None, label(shortcut_text("Ctrl+N"), 11, tone="dim"), margins=(0, 0, 10, 0)))
        self.rows = ChatRows()
        self.view = _List()
        self.view.setAccessibleName("Chats")
        self.view.setMouseTracking(True)
        self.view.setModel(self.rows)
        self.view.setItemDelegate(RowPainter(self.rows))
        self.view.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.footer = column(spacing=0, margins=(0, 8, 0, 0))
        head = row(None, IconButton("msc.layout-sidebar-left-off", "Hide the sidebar", fold), margins=(0, 0, 0, 8))
        foot = frame("footer", self.footer)
        self.setLayout(
            column(head, self.search, 2, self.new_chat, self.view, foot, spacing=4, margins=(12, 11, 12, 10))
        )

        self._typing = QTimer(self, singleShot=True, interval=120)
        self._typing.timeout.connect(self._search)
        self.search.textChanged.connect(lambda: self._typing.start())
        self.search.returnPressed.connect(self._open_first)
        self.view.selectionModel().currentChanged.connect(self._chosen)
        self.view.doubleClicked.connect(self._rename_row)
        self.view.customContextMenuRequested.connect(self._show_menu)
        self.view.verticalScrollBar().valueChanged.connect(self._scrolled)
        self.view.delete_pressed.connect(self._delete)
        session.chats.changed.connect(self.refresh)
        session.open_chat.opened.connect(self._select_open_chat)
        session.open_chat.branch_changed.connect(self._mark_busy)
        theme.changed.connect(self._retint)
        self.refresh()

    def _retint(self) -> None:
        self._glass.setIcon(icon("magnifying-glass"))

    def _search(self) -> None:
        self._limit = PAGE
        self.refresh()

    def refresh(self) -> None:
        query = self.search.text()
        private, saved = self._session.chats.summaries(query, self._limit)
        self._has_more = len(saved) >= self._limit
        if (rows := grouped(private, saved, bool(query.strip()))) != self.rows.rows:
            place = self.view.verticalScrollBar().value()
            self._syncing = True
            self.rows.replace(rows)
            self.view.doItemsLayout()
            self._select_open_chat()
            self._syncing = True
            self.view.verticalScrollBar().setValue(place)
            self._syncing = False

    def _scrolled(self, place: int) -> None:
        if self._has_more and not self._syncing and place > self.view.verticalScrollBar().maximum() - 300:
            self._limit *= 2
            self.refresh()

    def _select_open_chat(self) -> None:
        ids = [entry.id if isinstance(entry, Summary) else None for entry in self.rows.rows]
        self._syncing = True
        chat = self._session.chat.id
        self.view.setCurrentIndex(self.rows.index(ids.index(chat)) if chat in ids else QModelIndex())
        self._syncing = False

    def _mark_busy(self) -> None:
        self.rows.busy = self._session.turn.chat.id if self._session.turn else None
        self.view.viewport().update()

    def _chosen(self, index: QModelIndex) -> None:
        # Taking focus makes Qt's view pick a current row, which is no choice of the user's.
        if not self._syncing and (chat := self.rows.chat_at(index)):
            QTimer.singleShot(0, self, lambda: self._open(chat) if self.view.selectedIndexes() else None)

    def _open(self, chat: Summary) -> None:
        self._session.open_chat.open(chat.id, chat.message)
        if self.search.text().strip():
            self.hit_opened.emit(chat.message, self.search.text())

    def _open_first(self) -> None:
        self._search()
        if chat := next((entry for entry in self.rows.rows if isinstance(entry, Summary)), None):
            self._open(chat)

    def _delete(self) -> None:
        for index in self.view.selectedIndexes():
            if chat := self.rows.chat_at(index):
                self._session.deletions.delete(chat.id)

    def _rename_row(self, index: QModelIndex) -> None:
        if chat := self.rows.chat_at(index):
            self.rename(chat.id, chat.title)

    def rename(self, chat: str, title: str) -> None:
        dialogs.ask_line(
            self, "Rename chat", title, lambda text: self._session.chats.change(chat, title=text, named=True)
        )

    def fill_menu(self, menu: Menu, chat: Summary) -> None:
        chats = self._session.chats
        menu.add("Rename…", lambda: self.rename(chat.id, chat.title))
        menu.add("Unpin" if chat.pinned else "Pin", lambda: chats.change(chat.id, pinned=not chat.pinned))
        folders = menu.submenu("Move to Folder")
        with self._session.notices.guard():
            for name in ["", *chats.saved.folders()]:
                folders.add(
                    name or "None", partial(chats.change, chat.id, folder=name), checked=name == chat.folder
                )
        folders.add(
            "New Folder…",
            lambda: dialogs.ask_line(self, "New folder", "", lambda name: chats.change(chat.id, folder=name)),
        )
        exports = menu.submenu("Export As")
        for name, form in FORMATS.items():
            exports.add(f"{name}…", partial(self.export_asked.emit, chat.id, form))
        menu.addSeparator()
        menu.add("Delete", lambda: self._session.deletions.delete(chat.id))

    def _show_menu(self, place: QPoint) -> None:
        if chat := self.rows.chat_at(self.view.indexAt(place)) or self.rows.chat_at(self.view.currentIndex()):
            menu = Menu(self)
            self.fill_menu(menu, chat)
            menu.show_at(self.view.viewport().mapToGlobal(place))
