"""The list of chats, and the search over them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from PySide6.QtCore import QItemSelectionModel, QModelIndex, QPoint, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from ...chats.listing import Summary
from ...errors import StorageError
from ...preferences import SIDEBAR_WIDTHS
from ...text.wording import count
from ..state.session import Session
from ..widgets import dialogs
from ..widgets.parts import Button, IconButton, Menu, column, frame, label, row, shortcut_text
from ..widgets.theme import font, icon, theme
from .list_view import ChatListView, Edge
from .rows import ChatRows, Folder, Row, grouped
from .transfer import FORMATS

PAGE = 100


def _key(entry: Row) -> object:
    return entry.id if isinstance(entry, Summary) else (entry.name,) if isinstance(entry, Folder) else None


class Sidebar(QFrame):
    """Owns the search field, and loads more chats as the list is scrolled."""

    hit_opened = Signal(object, str)  # a message's id or None, and the query
    export_asked = Signal(object, str)  # chats' ids, and the format
    chat_clicked = Signal()

    def __init__(self, session: Session, fold: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setProperty("zooms itself", True)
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
        self.view = ChatListView(self.rows)
        self._edge = Edge(self)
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
        self.view.selectionModel().selectionChanged.connect(self._chosen)
        self.view.clicked.connect(self._clicked)
        self.view.fold_pressed.connect(lambda: self._fold(self.view.currentIndex()))
        self.view.dropped.connect(lambda folder: session.filing.move(self._selected_ids(), folder))
        self._edge.dragged.connect(self._widen)
        session.preferences.watch("collapsed_folders", self.refresh)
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
        self.view.doItemsLayout()

    def _widen(self, width: int) -> None:
        self._session.preferences.sidebar_width = min(
            max(round(width / theme.chrome), SIDEBAR_WIDTHS[0]), SIDEBAR_WIDTHS[-1]
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._edge.setGeometry(self.width() - 6, 0, 6, self.height())

    def _search(self) -> None:
        self._limit = PAGE
        self.refresh()

    def refresh(self) -> None:
        query = self.search.text()
        collapsed = self._session.preferences.collapsed_folders
        private, saved = self._session.chats.summaries(query, self._limit, collapsed)
        self.rows.are_results = bool(query.strip())
        folders = None if self.rows.are_results else [Folder(name, name in collapsed) for name in self._folders()]
        self._has_more = len(saved) >= self._limit
        if (rows := grouped(private, saved, folders)) != self.rows.rows:
            selected = self._selected()
            place = self.view.verticalScrollBar().value()
            self._syncing = True
            self.rows.replace(rows)
            self.view.doItemsLayout()
            self._select_open_chat()
            self._syncing = True
            self._select_again(selected)
            self.view.verticalScrollBar().setValue(place)
            self._syncing = False

    def _scrolled(self, place: int) -> None:
        if self._has_more and not self._syncing and place > self.view.verticalScrollBar().maximum() - 300:
            self._limit *= 2
            self.refresh()

    def _folders(self) -> list[str]:
        with suppress(StorageError):  # the list of chats tells of it
            return self._session.chats.saved.folders()
        return []

    def _selected(self) -> list[Row]:
        return [self.rows.rows[index.row()] for index in sorted(self.view.selectedIndexes(), key=QModelIndex.row)]

    def _selected_ids(self) -> list[str]:
        return [entry.id for entry in self._selected() if isinstance(entry, Summary)]

    def _select(self, keys: Collection[object]) -> None:
        flags = QItemSelectionModel.SelectionFlag
        selection = self.view.selectionModel()
        selection.clear()
        for place, entry in enumerate(self.rows.rows):
            if _key(entry) in keys:
                selection.setCurrentIndex(self.rows.index(place), flags.Select)

    def _select_again(self, selected: Sequence[Row]) -> None:
        """A choice of several chats, or of a folder, outlasts a change to the list. One chat's is the open one's."""
        keys = {*map(_key, selected)} & {*map(_key, self.rows.rows)}
        if keys and (len(selected) > 1 or isinstance(selected[0], Folder)):
            self._select(keys)

    def _select_open_chat(self) -> None:
        self._syncing = True
        self._select([self._session.chat.id])
        self._syncing = False

    def step(self, direction: int) -> None:
        """Open the chat after the open one, or before it."""
        chats = [entry for entry in self.rows.rows if isinstance(entry, Summary)]
        place = (
            next((place for place, chat in enumerate(chats) if chat.id == self._session.chat.id), -1) + direction
        )
        if 0 <= place < len(chats):
            self._open(chats[place])

    def _mark_busy(self) -> None:
        self.rows.busy = self._session.turn.chat.id if self._session.turn else None
        self.view.viewport().update()

    def _chosen(self) -> None:
        def open_if_alone() -> None:
            selected = self._selected()
            if len(selected) == 1 and isinstance(selected[0], Summary):
                self._open(selected[0])

        if not self._syncing:
            QTimer.singleShot(0, self, open_if_alone)

    def _fold(self, index: QModelIndex) -> None:
        if folder := self.rows.folder_at(index):
            self._session.filing.toggle_collapsed(folder.name)

    def _clicked(self, index: QModelIndex) -> None:
        if len(self._selected()) == 1 and self.rows.chat_at(index):
            self.chat_clicked.emit()
        elif len(self._selected()) == 1:
            self._fold(index)

    def _open(self, chat: Summary) -> None:
        self._session.open_chat.open(chat.id, chat.message)
        if self.search.text().strip():
            self.hit_opened.emit(chat.message, self.search.text())

    def _open_first(self) -> None:
        self._search()
        if chat := next((entry for entry in self.rows.rows if isinstance(entry, Summary)), None):
            self._open(chat)

    def _delete(self) -> None:
        selected = self._selected()
        if len(selected) == 1 and isinstance(selected[0], Folder):
            self._confirm_deletion(selected[0].name)
        else:
            self._session.deletions.delete(*self._selected_ids())

    def _confirm_deletion(self, folder: str) -> None:
        chats = self._session.chats.in_folder(folder)
        text = f"This deletes the {count(len(chats), 'chat')} in it."
        dialogs.confirm(self, f"Delete “{folder}”?", text, "Delete", lambda: self._session.deletions.delete(*chats))

    def _rename_row(self, index: QModelIndex) -> None:
        if chat := self.rows.chat_at(index):
            self.rename(chat.id, chat.title)

    def rename(self, chat: str, title: str) -> None:
        def renamed(text: str) -> None:
            if text != title:  # or a title that was made from a message would pass for the person's
                self._session.chats.change(chat, title=text, named=True, titled_from=None)

        dialogs.ask_line(self, "Rename chat", title, renamed)

    def _add_exports(self, menu: Menu, ids: Sequence[str]) -> None:
        exports = menu.submenu("Export As")
        for name, form in FORMATS.items():
            exports.add(f"{name}…", partial(self.export_asked.emit, ids, form))

    def fill_menu(self, menu: Menu, chats: Sequence[Summary]) -> None:
        session = self._session
        ids = [chat.id for chat in chats]
        if len(chats) == 1:
            [chat] = chats
            menu.add("Rename…", lambda: self.rename(chat.id, chat.title))
            menu.add(
                "Unpin" if chat.pinned else "Pin", lambda: session.chats.change(chat.id, pinned=not chat.pinned)
            )
            menu.add("Duplicate", lambda: session.messages.duplicate(chat.id))
        folders = menu.submenu("Move to Folder")
        for name in ["", *self._folders()]:
            is_there = all(chat.folder == name for chat in chats)
            folders.add(name or "None", partial(session.filing.move, ids, name), checked=is_there)
        folders.add(
            "New Folder…", lambda: dialogs.ask_line(self, "New folder", "", partial(session.filing.move, ids))
        )
        self._add_exports(menu, ids)
        menu.addSeparator()
        menu.add(f"Delete {len(ids):,} Chats" if ids[1:] else "Delete", lambda: session.deletions.delete(*ids))

    def fill_folder_menu(self, menu: Menu, folder: str) -> None:
        session = self._session
        menu.add(
            "Rename…",
            lambda: dialogs.ask_line(self, "Rename folder", folder, partial(session.filing.rename, folder)),
        )
        shares = folder in session.preferences.recall_folders
        menu.add("Recall Across This Folder", lambda: session.recall.toggle_folder(folder), checked=shares)
        self._add_exports(menu, session.chats.in_folder(folder))
        menu.addSeparator()
        menu.add("Remove Folder, Keep Its Chats", lambda: session.filing.move(session.chats.in_folder(folder), ""))
        menu.add("Delete Folder and Its Chats…", lambda: self._confirm_deletion(folder))

    def _show_menu(self, place: QPoint) -> None:
        index = self.view.indexAt(place)
        index = index if index.isValid() else self.view.currentIndex()
        menu = Menu(self)
        if folder := self.rows.folder_at(index):
            self.fill_folder_menu(menu, folder.name)
        elif chat := self.rows.chat_at(index):
            selected = [entry for entry in self._selected() if isinstance(entry, Summary)]
            self.fill_menu(menu, selected if chat in selected else [chat])
        else:
            return
        menu.show_at(self.view.viewport().mapToGlobal(place))
