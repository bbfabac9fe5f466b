"""The main window's layout."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from ..chats.tree import Node
from ..preferences import ZOOM_RANGE
from .chat.approval import ApprovalBar
from .chat.composer import Composer, files_in
from .chat.header import Header
from .chat.transcript.actions import TranscriptActions
from .chat.transcript.find import FindBar
from .chat.transcript.view import COLUMN, Transcript
from .chat.welcome import Welcome, model_notice
from .documents.page import DocumentsPage
from .engine_panel import panel
from .inspector.bars import CandidateCard
from .inspector.inspector import Inspector
from .inspector.tints import Legend, Tints
from .models.page import LibraryPage
from .settings.dialog import SettingsDialog
from .settings.models import TokenSheet
from .sidebar import sidebar
from .sidebar.transfer import Transfer
from .sidebar.unsaved import storage_notice
from .state.documents import DocumentsState
from .state.lens import Lens
from .state.notices import Notice
from .state.read_ahead import ReadAhead
from .state.serving import Serving
from .state.session import Session
from .widgets.banner import Banner
from .widgets.parts import Button, centred, column, frame, row

_NARROWEST_CHAT = 480


class Workspace(QMainWindow):
    """Owns the widgets: where each goes, and which are shown."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.documents = DocumentsState(session)
        self.serving = Serving(session)
        self.read_ahead = ReadAhead(session)
        self.transfer = Transfer(self, session)
        self._asked_for: QWidget | None = None  # the side that wins when both do not fit
        self._build()
        self._connect()
        self._show_state()
        self.setAcceptDrops(True)
        self.setMinimumSize(520, 420)

    def _build(self) -> None:
        session = self.session
        self.sidebar = sidebar.Sidebar(session, self.toggle_sidebar)
        self.header = Header(session, self.toggle_sidebar, self.toggle_panel)
        self.transcript = Transcript()
        self.transcript_actions = TranscriptActions(self.transcript, session)
        self.lens = Lens(session)
        self.tints = Tints(self.transcript, self.lens)
        self.legend = Legend()
        self.candidates = CandidateCard(self.lens)
        self.inspector: Inspector | None = None
        self.find_bar = FindBar(self.transcript)
        self.welcome = Welcome(session, self.show_library)
        self.model_banner = Banner()
        self.storage_banner = Banner(closable=False)
        self.queue_banner = Banner()
        self.banner = Banner()
        self.composer = Composer(session, self.documents, lambda: self.show_settings("Tools"))
        self.approval = ApprovalBar(session)
        self.panel = panel.Panel(session, self.candidates, self.toggle_panel)
        self.sidebar.footer.addWidget(Button("  Models", self.show_library, "row", "cube"))
        self.sidebar.footer.addWidget(Button("  Documents", self.show_documents, "row", "folder-simple"))
        self.sidebar.footer.addWidget(Button("  Settings", self.show_settings, "row", "gear-six"))
        self.pages = QStackedWidget()
        self.pages.addWidget(self.welcome)
        self.pages.addWidget(self.transcript)
        below = QWidget()
        below.setLayout(
            column(
                self.legend,
                self.model_banner,
                self.storage_banner,
                self.queue_banner,
                self.banner,
                self.approval,
                self.composer,
                self.panel.strip,
            )
        )
        self._below = centred(below, COLUMN + 16)
        middle = column(self.header, self.find_bar, self.pages, self._below, spacing=0)
        middle.setStretch(2, 1)
        self.library: LibraryPage | None = None  # built when it is first opened
        self.documents_page: DocumentsPage | None = None
        self._places = QStackedWidget()
        self._places.addWidget(frame("canvas", row(middle, self.panel, spacing=0)))
        self.setCentralWidget(frame("canvas", row(self.sidebar, self._places, spacing=0)))

    def _connect(self) -> None:
        session = self.session
        session.notices.told.connect(self.banner.tell)
        for signal in (
            session.open_chat.opened,
            session.open_chat.branch_changed,
            session.status_changed,
            session.open_chat.settings_changed,
            session.model.changed,
            session.chats.changed,
        ):
            signal.connect(self._show_state)
        session.replies.window_too_small.connect(self._offer_larger_window)
        session.model.token_asked.connect(lambda: TokenSheet(self, session.model.load).open())
        session.pins.refused.connect(self._offer_larger_window)
        session.open_chat.opened.connect(self._opened)
        session.open_chat.branch_changed.connect(self.find_bar.refresh)
        self.header.confidence.setChecked(self.lens.enabled)
        self.header.confidence.toggled.connect(self.lens.set_enabled)
        self.header.confidence.toggled.connect(lambda: session.status_changed.emit())
        self.transcript_actions.inspector_asked.connect(self.show_inspector)
        self.header.library_asked.connect(self.show_library)
        self.composer.attachments.page_asked.connect(self.show_documents)
        self.header.servers_asked.connect(lambda: self.show_settings("Servers"))
        self.sidebar.hit_opened.connect(self.find_bar.jump_to)
        self.sidebar.export_asked.connect(self.transfer.choose_export)
        self.composer.editor.textChanged.connect(self.read_ahead.schedule)
        self.read_ahead.measured.connect(self.composer.show_room)
        QShortcut(QKeySequence("Esc"), self, self.escape)

    def show_library(self) -> None:
        if self.library is None:
            self.library = LibraryPage(self.session, self.show_chat)
            self._places.addWidget(self.library)
        self._places.setCurrentWidget(self.library)
        self.library.enter()

    def show_documents(self) -> None:
        if self.documents_page is None:
            self.documents_page = DocumentsPage(self.documents, self.show_chat)
            self._places.addWidget(self.documents_page)
        self._places.setCurrentWidget(self.documents_page)
        self.documents_page.enter()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if files_in(event.mimeData()) and not self._places.currentIndex():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.documents.attach(files_in(event.mimeData()))
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def show_inspector(self, tab: str, reply: Node | None = None) -> Inspector:
        self.inspector = self.inspector or Inspector(self, self.lens)
        self.inspector.present(tab, reply)
        return self.inspector

    def show_chat(self) -> None:
        self._places.setCurrentIndex(0)
        self.composer.setFocus()

    def _opened(self) -> None:
        self._places.setCurrentIndex(0)
        self.find_bar.finish()
        if not (self.sidebar.view.hasFocus() or self.sidebar.search.hasFocus()):
            self.composer.setFocus()

    def _show_state(self) -> None:
        session = self.session
        self.pages.setCurrentWidget(self.transcript if session.chat.nodes else self.welcome)
        local = bool(session.chat.nodes) and not session.chat.settings.server
        self.legend.setVisible(self.lens.enabled and local)
        self.model_banner.tell(model_notice(session.model) if local else None)
        self.storage_banner.tell(storage_notice(session.chats))
        queued = [" ".join(text[:200].split())[:60] for text in session.chat.queued]
        waiting = "Sends after this reply" if session.turn else "Sends once there is a model"
        notice = Notice(
            f"{waiting}: {'; '.join(queued)}",
            ("Edit", partial(session.outbox.take_back, session.chat.id)),
            is_error=False,
        )
        self.queue_banner.tell(notice if queued else None)

    def _arrange(self) -> None:
        """Fold the sides that do not fit, without forgetting that the user wants them."""
        wanted = {
            self.sidebar: self.session.preferences.sidebar_shown,
            self.panel: self.session.preferences.panel_shown,
        }
        spare = self.width() - _NARROWEST_CHAT
        for side in sorted(wanted, key=lambda side: side is not self._asked_for):
            fits = side is self._asked_for or side.maximumWidth() <= spare - 40
            side.setVisible(wanted[side] and fits)
            if not side.isHidden():
                spare -= side.maximumWidth()
        self.header.sidebar_button.setVisible(self.sidebar.isHidden())
        self.header.panel_button.setVisible(self.panel.isHidden())
        self.panel.strip.setVisible(self.panel.isHidden())
        margin = 48 if spare + _NARROWEST_CHAT > 760 else 16
        self._below.setContentsMargins(margin, 4, margin, 8 if self.panel.isHidden() else 20)

    def toggle_sidebar(self) -> None:
        self.session.preferences.sidebar_shown = self.sidebar.isHidden()
        self._asked_for = self.sidebar
        self._arrange()

    def toggle_panel(self) -> None:
        self.session.preferences.panel_shown = self.panel.isHidden()
        self._asked_for = self.panel
        self._arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() < event.oldSize().width():
            self._asked_for = None
        self._arrange()

    def _offer_larger_window(self, text: str) -> None:
        self.banner.tell(Notice(text, ("Change Window", self._focus_window_size)))

    def _focus_window_size(self) -> None:
        if self.panel.isHidden():
            self.toggle_panel()
        self.panel.focus_control("window")

    def search_chats(self) -> None:
        if self.sidebar.isHidden():
            self.toggle_sidebar()
        self.sidebar.search.selectAll()
        self.sidebar.search.setFocus()

    def escape(self) -> None:
        if self._places.currentIndex():
            self.show_chat()
        elif self.lens.selected:
            self.lens.select(None)
            return
        elif self.find_bar.field.hasFocus() or not (self.session.turn or self.find_bar.isHidden()):
            self.find_bar.finish()
        elif self.sidebar.search.hasFocus() and self.sidebar.search.text():
            self.sidebar.search.clear()
        else:
            self.session.replies.stop()
        self.composer.setFocus()

    def come_forward(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def zoom(self, zoom: int) -> None:
        if zoom in ZOOM_RANGE:
            self.session.preferences.zoom = zoom

    def show_settings(self, page: str = "General") -> SettingsDialog:
        dialog = SettingsDialog(self, self.session, self.serving, page)
        dialog.finished.connect(self.header.refresh)
        dialog.finished.connect(lambda: self.session.open_chat.settings_changed.emit())
        dialog.open()
        return dialog
