"""The list of chats, and the search over them."""

from collections.abc import Callable, Collection, Sequence

from PySide6.QtCore import QItemSelectionModel, QModelIndex, QPoint, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from ...chats.listing import Summary
from ...preferences import SIDEBAR_WIDTHS, Preferences
from ...text import terms
from ..state.activity import Activity
from ..state.chat_list import ChatList
from ..state.deletions import Deletions
from ..state.open_chat import OpenChat
from ..state.projects import Projects
from ..widgets.parts import Button, IconButton, Menu, column, frame, label, row, shortcut_text
from ..widgets.theme import font, icon, theme
from .list_view import ChatListView, Edge
from .menus import ChatMenus
from .rows import ChatRows, ProjectRow, Row, grouped

PAGE = 100


def _key(entry: Row) -> object:
    return entry.id if isinstance(entry, Summary) else (entry.name,) if isinstance(entry, ProjectRow) else None


class Sidebar(QFrame):
    """Owns the search field, and loads more chats as the list is scrolled."""

    hit_opened = Signal(object, str)  # a message's id or None, and the query
    chat_clicked = Signal()

    def __init__(
        self,
        preferences: Preferences,
        chats: ChatList,
        open_chat: OpenChat,
        projects: Projects,
        deletions: Deletions,
        activity: Activity,
        menus: ChatMenus,
        fold: Callable[[], None],
    ) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setProperty("zooms itself", True)
        self._preferences = preferences
        self._chats = chats
        self._open = open_chat
        self._projects = projects
        self._deletions = deletions
        self._activity = activity
        self.menus = menus
        self._limit = PAGE
        self._syncing = False
        self.search = QLineEdit(placeholderText="Search")
        self.search.setObjectName("search")
        self.search.setAccessibleName("Search all chats")
        self.search.setClearButtonEnabled(True)
        self._glass = self.search.addAction(icon("magnifying-glass"), QLineEdit.ActionPosition.LeadingPosition)
        self._glass.setText("Search")
        self.new_chat = Button("  New chat", open_chat.new, "row", "note-pencil")
        self.new_chat.setFont(font(13, 500))
        self.new_chat.setLayout(row(None, label(shortcut_text("Ctrl+N"), 11, tone="dim"), margins=(0, 0, 10, 0)))
        self.new_project = Button("  New project", menus.create_project, "row", "folder-simple-plus")
        self.rows = ChatRows()
        self.view = ChatListView(self.rows)
        self._edge = Edge(self)
        self.footer = column(spacing=0, margins=(0, 8, 0, 0))
        head = row(None, IconButton("msc.layout-sidebar-left-off", "Hide the sidebar", fold), margins=(0, 0, 0, 8))
        foot = frame("footer", self.footer)
        self.setLayout(
            column(
                head,
                self.search,
                2,
                column(self.new_chat, self.new_project, spacing=0),
                self.view,
                foot,
                spacing=4,
                margins=(12, 11, 12, 10),
            )
        )

        self._typing = QTimer(self, singleShot=True, interval=120)
        self._typing.timeout.connect(self._search)
        self.search.textChanged.connect(lambda: self._typing.start())
        self.search.returnPressed.connect(self._open_first)
        self.view.selectionModel().selectionChanged.connect(self._chosen)
        self.view.clicked.connect(self._clicked)
        self.view.fold_pressed.connect(lambda: self._fold(self.view.currentIndex()))
        self.view.caret_clicked.connect(projects.toggle_collapsed)
        self.view.dropped.connect(lambda name: projects.move(self._selected_ids(), projects.named(name)))
        self._edge.dragged.connect(self._widen)
        preferences.watch("collapsed_folders", self.refresh)
        self.view.doubleClicked.connect(self._rename_row)
        self.view.customContextMenuRequested.connect(self._show_menu)
        self.view.verticalScrollBar().valueChanged.connect(self._scrolled)
        self.view.delete_pressed.connect(self._delete)
        chats.changed.connect(self.refresh)
        projects.changed.connect(self.refresh)
        open_chat.opened.connect(self._select_open_chat)
        activity.changed.connect(self._mark_busy)
        theme.changed.connect(self._retint)
        self.refresh()

    def _retint(self) -> None:
        self._glass.setIcon(icon("magnifying-glass"))
        self.view.doItemsLayout()

    def _widen(self, width: int) -> None:
        self._preferences.sidebar_width = min(
            max(round(width / theme.chrome), SIDEBAR_WIDTHS[0]), SIDEBAR_WIDTHS[-1]
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._edge.setGeometry(self.width() - 6, 0, 6, self.height())

    def _search(self) -> None:
        self._limit = PAGE
        self.refresh()

    def refresh(self) -> None:
        query = self.search.text()
        collapsed = self._preferences.collapsed_folders
        private, saved = self._chats.summaries(query, self._limit, collapsed)
        self.rows.are_results = bool(query.strip())
        projects = [ProjectRow(project.name, project.name in collapsed) for project in self._projects.all()]
        if self.rows.are_results:
            projects = [project for project in projects if terms.fold(query.strip()) in terms.fold(project.name)]
        self._has_more = len(saved) >= self._limit
        if (rows := grouped(private, saved, projects, are_results=self.rows.are_results)) != self.rows.rows:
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
        """A choice of several rows outlasts a change to the list. That of one is what is open."""
        keys = {*map(_key, selected)} & {*map(_key, self.rows.rows)}
        if keys and len(selected) > 1:
            self._select(keys)

    def _select_open_chat(self) -> None:
        self._syncing = True
        chat = self._open.chat
        self._select([chat.id if self._chats.is_listed(chat) else (chat.project.name,)])
        self._syncing = False

    def step(self, direction: int) -> None:
        """Open the chat after the open one, or before it."""
        chats = [entry for entry in self.rows.rows if isinstance(entry, Summary)]
        place = next((place for place, chat in enumerate(chats) if chat.id == self._open.chat.id), -1) + direction
        if 0 <= place < len(chats):
            self._open_row(chats[place])

    def _mark_busy(self) -> None:
        if (states := self._activity.by_chat) != self.rows.states:
            self.rows.states = states
            self.view.viewport().update()

    def _chosen(self) -> None:
        def open_if_alone() -> None:
            selected = self._selected()
            if len(selected) == 1 and isinstance(selected[0], Summary):
                self._open_row(selected[0])
            elif len(selected) == 1 and isinstance(selected[0], ProjectRow):
                self._open.show_project(self._projects.named(selected[0].name))

        if not self._syncing:
            QTimer.singleShot(0, self, open_if_alone)

    def _fold(self, index: QModelIndex) -> None:
        if project := self.rows.project_at(index):
            self._projects.toggle_collapsed(project.name)

    def _clicked(self, index: QModelIndex) -> None:
        if len(self._selected()) == 1:
            self.chat_clicked.emit()

    def _open_row(self, chat: Summary) -> None:
        self._open.open(chat.id, chat.message)
        if self.search.text().strip():
            self.hit_opened.emit(chat.message, self.search.text())

    def _open_first(self) -> None:
        self._search()
        if chat := next((entry for entry in self.rows.rows if isinstance(entry, Summary)), None):
            self._open_row(chat)

    def _delete(self) -> None:
        selected = self._selected()
        if len(selected) == 1 and isinstance(selected[0], ProjectRow):
            self.menus.confirm_deletion(self._projects.named(selected[0].name))
        else:
            self._deletions.delete(*self._selected_ids())

    def _rename_row(self, index: QModelIndex) -> None:
        if chat := self.rows.chat_at(index):
            self.menus.rename(chat.id, chat.title)
        elif project := self.rows.project_at(index):
            self.menus.rename_project(self._projects.named(project.name))

    def _show_menu(self, place: QPoint) -> None:
        index = self.view.indexAt(place)
        index = index if index.isValid() else self.view.currentIndex()
        menu = Menu(self)
        if project := self.rows.project_at(index):
            self.menus.fill_project_menu(menu, self._projects.named(project.name))
        elif chat := self.rows.chat_at(index):
            selected = [entry for entry in self._selected() if isinstance(entry, Summary)]
            self.menus.fill_menu(menu, selected if chat in selected else [chat])
        else:
            return
        menu.show_at(self.view.viewport().mapToGlobal(place))
