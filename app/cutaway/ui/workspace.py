"""The main window's layout."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QMainWindow, QSizePolicy, QStackedWidget, QWidget

from ..answering.evidence import Quotation
from ..chats.tree import Chat, Node
from ..preferences import ZOOM_RANGE
from .chat.approval import ApprovalBar
from .chat.check_view import CheckView
from .chat.composer import Composer
from .chat.editor import files_in, picture_in
from .chat.header import Header
from .chat.queue import Queue
from .chat.suggestions import EXAMPLE, ImportSheet
from .chat.tool_chip import ToolChip
from .chat.transcript.actions import TranscriptActions
from .chat.transcript.feed import TranscriptFeed
from .chat.transcript.find import FindBar
from .chat.transcript.spoken import SpokenTranscript
from .chat.transcript.view import COLUMN, Transcript
from .chat.welcome import Welcome, model_notice
from .documents.page import DocumentsPage
from .documents.playing import TranscriptSheet
from .documents.sources import Sources
from .engine_panel import panel
from .engine_panel.controls import Controls
from .inspector.bars import CandidateCard
from .inspector.inspector import Inspector
from .inspector.tints import Legend, Tints
from .models.compare import CompareDialog
from .models.page import LibraryPage
from .projects.page import ProjectPage
from .settings.dialog import SettingsDialog
from .settings.models import TokenSheet
from .sidebar import sidebar
from .sidebar.menus import ChatMenus
from .sidebar.transfer import Transfer
from .sidebar.unsaved import storage_notice
from .state.notices import Notice
from .state.session import Session
from .state.teaching import Teaching
from .teaching.page import TeachingPage
from .widgets import dock
from .widgets.banner import Banner
from .widgets.parts import Button, centred, column, frame, row
from .widgets.sides import share_out
from .widgets.theme import NARROWEST, theme
from .widgets.zoom import follow_zoom


class Workspace(QMainWindow):
    """Owns the widgets: where each goes, and which are shown."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.transfer = Transfer(self, session.chats, session.deletions, session.notices, self._write_pdf)
        self._asked_for: QWidget | None = None  # the side that wins when both do not fit
        self._build_sidebar()
        self._build_chat()
        self._build_panels()
        self._lay_out()
        self._connect()
        self._show_state()
        self.setAcceptDrops(True)
        self.setMinimumSize(NARROWEST, 420)

    def _write_pdf(self, chat: Chat, file: Path) -> None:
        from .chat.paper import write_pdf  # not at launch, which it would slow

        write_pdf(chat, file, self.session.services.closing)

    def _build_sidebar(self) -> None:
        session = self.session
        preferences = session.preferences
        chats = session.chats
        menus = ChatMenus(self, chats, session.open_chat, session.projects, session.deletions, session.messages)
        menus.export_asked.connect(self.transfer.choose_export)
        self.sidebar = sidebar.Sidebar(
            preferences,
            chats,
            session.open_chat,
            session.projects,
            session.deletions,
            session.activity,
            menus,
            self.toggle_sidebar,
        )
        self.sidebar.footer.addWidget(Button("  Models", self.show_library, "row", "cube"))
        self.sidebar.footer.addWidget(Button("  Documents", self.show_documents, "row", "folder-simple"))
        self.sidebar.footer.addWidget(Button("  Settings", self.show_settings, "row", "gear-six"))

    def _build_chat(self) -> None:
        session = self.session
        open_chat = session.open_chat
        model = session.model
        preferences = session.preferences
        turns = session.turns
        self.header = Header(
            open_chat, model, turns, session.chats, preferences, self.toggle_sidebar, self.toggle_panel
        )
        self.transcript = Transcript()
        self._feed = TranscriptFeed(self.transcript, open_chat, model, turns, session.gauges, session.activity)
        self.transcript_actions = TranscriptActions(
            self.transcript,
            open_chat,
            model,
            session.replies,
            turns,
            session.messages,
            session.pins,
            session.checks,
            session.recall,
            session.notices,
        )
        self.tints = Tints(self.transcript, session.lens)
        self.legend = Legend()
        self.find_bar = FindBar(self.transcript)
        self.welcome = Welcome(open_chat, model, preferences, self.show_library)
        self.model_banner = Banner()
        self.storage_banner = Banner(closable=False)
        self.queue = Queue(open_chat, session.outbox)
        self.banner = Banner()
        self.approval = ApprovalBar(open_chat, turns, preferences)
        tools = ToolChip(
            session.engine, preferences, model, open_chat, session.notices, lambda: self.show_settings("Tools")
        )
        self.composer = Composer(
            open_chat,
            model,
            preferences,
            turns,
            session.outbox,
            session.pictures,
            session.documents,
            session.dictation,
            tools,
        )

    def _build_panels(self) -> None:
        session = self.session
        self.dock = dock.Dock()
        self.inspector: Inspector | None = None
        self.sources: Sources | None = None
        self.check_view: CheckView | None = None
        self.candidates = CandidateCard(session.lens)
        controls = Controls(session.open_chat, session.model, self.candidates)
        self.panel = panel.Panel(
            session.open_chat,
            session.model,
            session.gauges,
            session.memory,
            session.activity,
            controls,
            self.toggle_panel,
        )

    def _lay_out(self) -> None:
        self.pages = QStackedWidget()
        self.pages.addWidget(self.welcome)
        self.pages.addWidget(self.transcript)
        below = QWidget()
        below.setLayout(
            column(
                self.legend,
                self.model_banner,
                self.storage_banner,
                self.queue,
                self.banner,
                self.approval,
                self.composer,
                self.panel.strip,
            )
        )
        self._below = centred(below, COLUMN + 16)
        middle = column(self.header, self.find_bar, self.pages, self._below, spacing=0)
        middle.setStretch(2, 1)
        self._middle = frame("canvas", middle)
        self.spoken = SpokenTranscript(self._middle, self.transcript, self.session.open_chat)
        self.library: LibraryPage | None = None  # built when it is first opened
        self.documents_page: DocumentsPage | None = None
        self.teaching: TeachingPage | None = None
        self.project_page: ProjectPage | None = None
        self._places = QStackedWidget()
        for stack in (self._places, self.pages):  # or a page that is not shown would hold the width
            stack.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self._places.addWidget(frame("canvas", row(self._middle, self.dock, self.panel, spacing=0)))
        self.setCentralWidget(frame("canvas", row(self.sidebar, self._places, spacing=0)))

    def _connect(self) -> None:
        session = self.session
        session.notices.told.connect(self.banner.tell)
        for signal in (
            session.open_chat.opened,
            session.open_chat.branch_changed,
            session.open_chat.settings_changed,
            session.model.changed,
            session.chats.changed,
            session.projects.changed,
            session.deletions.changed,
        ):
            signal.connect(self._show_state)
        session.replies.window_too_small.connect(self._offer_larger_window)
        session.model.token_asked.connect(lambda: TokenSheet(self, session.model.load).open())
        session.pins.refused.connect(self._offer_larger_window)
        session.open_chat.opened.connect(self._opened)
        session.deletions.erased.connect(self._put_quotations_away)
        session.open_chat.branch_changed.connect(self.find_bar.refresh)
        self.header.confidence.setChecked(session.lens.enabled)
        self.header.confidence.toggled.connect(session.lens.set_enabled)
        session.preferences.watch("confidence", self._show_state)
        self.transcript_actions.inspector_asked.connect(self.show_inspector)
        suggestions = self.welcome.suggestions
        suggestions.example_asked.connect(self._offer_example)
        suggestions.attaching_asked.connect(self.composer.attachments.choose_files)
        suggestions.importing_asked.connect(lambda: ImportSheet(self, self.transfer.choose_import).open())
        self.header.project_asked.connect(lambda: session.open_chat.show_project(session.chat.project))
        session.projects.changed.connect(self.header.refresh)
        self.header.library_asked.connect(self.show_library)
        self.composer.attachments.page_asked.connect(self.show_documents)
        self.composer.attachments.offerings_asked.connect(self.show_offerings)
        self.header.servers_asked.connect(lambda: self.show_settings("Servers"))
        self.sidebar.hit_opened.connect(self.find_bar.jump_to)
        session.read_ahead.measured.connect(self.composer.show_room)
        self.transcript_actions.sources_asked.connect(self.show_sources)
        self.transcript_actions.citation_clicked.connect(lambda: self.sources.play() if self.sources else None)
        self.transcript_actions.reading_asked.connect(session.read_aloud.toggle)
        self.transcript_actions.recording_clicked.connect(session.documents.show_transcript)
        session.read_aloud.changed.connect(lambda: self._feed.show_reading(session.read_aloud.reply))
        session.documents.transcript_asked.connect(
            lambda index, path: TranscriptSheet(self, index, path, session.player).open()
        )
        self.transcript_actions.check_asked.connect(self.show_check)
        self.dock.changed.connect(self._dock_changed)
        for signal in (self.sidebar.chat_clicked, session.open_chat.begun):
            signal.connect(self.show_chat)
        self.transcript_actions.quoted.connect(self.composer.add_quotation)
        self.composer.editor.went_up.connect(self.transcript_actions.edit_last_question)
        self.transcript_actions.edit_ended.connect(self._focus_composer_if_free)
        for signal in (self.sidebar.view.typed, self.transcript.typed):
            signal.connect(self.composer.take_key)
        for name in ("sidebar_width", "zoom"):
            session.preferences.watch(name, self._arrange)
        QShortcut(QKeySequence("Esc"), self, self.escape)

    def _offer_example(self) -> None:
        """Selected, so that typing replaces it. A draft is left alone."""
        editor = self.composer.editor
        if not editor.text():
            editor.set_text(EXAMPLE)
            editor.selectAll()
        self.composer.setFocus()

    def _go_to(self, page: LibraryPage | DocumentsPage | TeachingPage) -> None:
        if self._places.indexOf(page) < 0:
            self._places.addWidget(page)
            follow_zoom(page)
        self._places.setCurrentWidget(page)
        self._make_way()
        page.enter()

    def show_library(self) -> None:
        session = self.session
        if self.library is None:
            state = session.library
            self.library = LibraryPage(state, session.model, session.preferences, self.show_chat)
            self.library.teaching_asked.connect(self.show_teaching)
            self.library.detail.compare_asked.connect(
                lambda: CompareDialog(self, state, session.engine, session.model, session.turns).open()
            )
        self._go_to(self.library)

    def show_documents(self) -> None:
        session = self.session
        self.documents_page = self.documents_page or DocumentsPage(
            session.documents, session.open_chat, session.preferences, session.notices, self.show_chat
        )
        self._go_to(self.documents_page)

    def show_teaching(self) -> None:
        session = self.session
        if self.teaching is None:
            state = Teaching(
                session, session.engine, session.model, session.chats, session.open_chat, session.turns
            )
            self.teaching = TeachingPage(state, session.model, session.chats, session.notices, self.show_chat)
        self._go_to(self.teaching)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if (files_in(event.mimeData()) or event.mimeData().hasImage()) and not self._places.currentIndex():
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        page = self.project_page
        is_on_page = (
            page and page.isVisible() and page.isAncestorOf(self.childAt(event.position().toPoint()) or self)
        )
        if (files := files_in(event.mimeData())) and is_on_page:
            self.session.documents.add_to_project(self.session.chat.project, files)
        elif files:
            self.session.documents.attach(files)
        elif picture := picture_in(event.mimeData()):
            self.session.pictures.add_pasted(picture)
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def show_inspector(self, tab: str, reply: Node | None = None) -> Inspector:
        session = self.session
        self.inspector = self.inspector or Inspector(
            session.lens, session.engine, session.model, session.open_chat, session.turns
        )
        self.show_chat()
        self.dock.present("Inspector", self.inspector)
        self.inspector.present(tab, reply)
        return self.inspector

    def show_sources(self, quotations: Sequence[Quotation], place: int) -> None:
        self.sources = self.sources or Sources(self.session.player, self.session.documents.show_transcript)
        self.dock.present("Sources", self.sources)
        self.sources.present(quotations, place)

    def show_offerings(self) -> None:
        from .chat.offerings_sheet import OfferingsSheet  # not at launch, which it would slow

        OfferingsSheet(self, self.session.mcp, self.session.open_chat, self.session.documents).open()

    def show_check(self, reply: Node) -> None:
        self.check_view = self.check_view or CheckView()
        self.dock.present("Check", self.check_view)
        self.check_view.present(self.session.chat, reply)

    def show_chat(self) -> None:
        self._make_way()
        self._places.setCurrentIndex(0)
        self.composer.setFocus()

    def _focus_composer_if_free(self) -> None:
        if not self.transcript.rows.editing[0]:
            self.composer.setFocus()

    def _put_quotations_away(self) -> None:
        """They may be of another chat, or of what has been erased."""
        if self.dock.page in (self.sources, self.check_view):
            self.dock.put_away()

    def _opened(self) -> None:
        self._places.setCurrentIndex(0)
        self.find_bar.finish()
        self._put_quotations_away()
        if not (self.sidebar.view.hasFocus() or self.sidebar.search.hasFocus()):
            self.composer.setFocus()

    def _page_of_project(self) -> ProjectPage:
        session = self.session
        if self.project_page is None:
            self.project_page = ProjectPage(
                session.projects,
                session.project_head,
                session.open_chat,
                session.chats,
                session.model,
                session.documents,
                session.preferences,
                self.sidebar.menus.fill_project_menu,
            )
            self.pages.addWidget(self.project_page)
            follow_zoom(self.project_page)
        return self.project_page

    def _show_state(self) -> None:
        session = self.session
        chat = session.chat
        page = self.transcript if chat.nodes else self._page_of_project() if chat.project else self.welcome
        self.pages.setCurrentWidget(page)
        local = page is not self.welcome and not chat.settings.server
        self.legend.setVisible(session.lens.enabled and local and bool(chat.nodes))
        self.model_banner.tell(model_notice(session.open_chat, session.model) if local else None)
        self.storage_banner.tell(storage_notice(session.chats, session.deletions))

    def _arrange(self) -> None:
        """Fold the sides that do not fit, without forgetting that the user wants them."""
        if theme.fit_chrome(self.width()):
            follow_zoom(self)
        preferences = self.session.preferences
        wanted: dict[QWidget, int] = {
            self.dock: dock.WIDTH * bool(self.dock.page),
            self.sidebar: preferences.sidebar_width * preferences.sidebar_shown,
            self.panel: panel.WIDTH * preferences.panel_shown,
        }
        room = share_out(self.width(), wanted, self._asked_for, self.dock)
        self._middle.setVisible(room > 0)
        self._places.setVisible(room > 0 or self.sidebar.isHidden())
        self.header.sidebar_button.setVisible(self.sidebar.isHidden())
        self.header.panel_button.setVisible(self.panel.isHidden())
        self.panel.strip.setVisible(self.panel.isHidden())
        margin = 48 if room > 760 else 16
        self._below.setContentsMargins(margin, 4, margin, 8 if self.panel.isHidden() else 20)

    def _dock_changed(self) -> None:
        if self.sources and self.dock.page is not self.sources:
            self.sources.clear()
        self._asked_for = self.dock if self.dock.page else None
        self._arrange()

    def _make_way(self) -> None:
        """A sidebar that covers the window has done its work."""
        if self._places.isHidden():
            self._asked_for = None
            self._arrange()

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

    def _offer_larger_window(self, text: str, chat: str) -> None:
        self.session.notices.tell(Notice(text, ("Change Window", self._focus_window_size), chat=chat))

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
        lens = self.session.lens
        activity = self.session.activity
        if self.session.dictation.phase != "idle":
            self.session.dictation.cancel()
        elif self.session.read_aloud.reply or self.session.player.playback:
            self.session.hush()
        elif self._places.currentIndex():
            self.show_chat()
        elif lens.selected:
            lens.select(None)
            return
        elif self.find_bar.field.hasFocus() or not (activity.can_stop or self.find_bar.isHidden()):
            self.find_bar.finish()
        elif self.sidebar.search.hasFocus() and self.sidebar.search.text():
            self.sidebar.search.clear()
        elif self.dock.page and not activity.can_stop:
            self.dock.put_away()
        else:
            activity.stop()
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
        session = self.session
        dialog = SettingsDialog(self, session, page)
        dialog.finished.connect(session.open_chat.review_settings)
        dialog.open()
        return dialog
