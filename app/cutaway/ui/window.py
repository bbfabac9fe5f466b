"""The main window's life: opening as it was left, and closing without losing anything."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QShowEvent

from cutaway_engine import ModelOptions

from ..preferences import Preferences
from .chat.prompt_sheet import PromptSheet
from .menus import build_menus
from .sidebar.unsaved import QuitSheet, confirm_losing_deletions
from .state.notices import Notice
from .state.session import Session
from .state.worker import Follower
from .widgets.theme import theme
from .workspace import Workspace

if TYPE_CHECKING:
    from .quick.box import QuickBox


def _follow_look(preferences: Preferences) -> None:
    preferences.watch("zoom", lambda: theme.set_zoom(preferences.zoom))
    preferences.watch("appearance", lambda: theme.apply(preferences.appearance))
    theme.zoom = preferences.zoom
    theme.apply(preferences.appearance)


class MainWindow(Workspace):
    """Owns the session, from launch to quit."""

    closing = Signal()
    closed = Signal()
    outlives_closing = sys.platform == "darwin"  # there, an app stays when its window is closed

    def __init__(self, options: ModelOptions, *, chosen: bool = False) -> None:
        """A model that was not `chosen` by name is downloaded only when the user says so."""
        session = Session(options)
        _follow_look(session.preferences)
        super().__init__(session)
        session.setParent(self)
        self._is_shut_down = False
        self._is_closed = False
        self.is_covered = False  # by the lock's page, while it cannot be closed yet
        self.setWindowTitle("Cutaway")
        self.quick_box: QuickBox | None = None  # built when it is first called
        build_menus(self, self.ask_to_quit, self.ask_quickly)
        session.open_chat.opened.connect(self._reopen_for_chat)
        self.resize(1360, 860)
        self.restoreGeometry(QByteArray.fromBase64(session.preferences.geometry.encode(errors="replace")))
        self._remembering = QTimer(self, interval=2000)
        self._remembering.timeout.connect(self._remember_geometry)
        self._remembering.start()

        session.start()
        session.serving.apply()
        if session.serving.problem:
            session.notices.tell(Notice(session.serving.problem, ("Settings", lambda: self.show_settings("API"))))
        session.notices.end_launch()
        self.composer.setFocus()
        if chosen or session.model.is_downloaded(options.model):
            QTimer.singleShot(50, self, self._load_first_model)  # once the window has been painted
        else:
            session.model.offer_one_on_disk()

    def _load_first_model(self) -> None:
        if self.session.model.phase == "absent" and not self._is_shut_down:
            self.session.model.load()

    def _remember_geometry(self) -> None:
        self.session.preferences.geometry = bytes(self.saveGeometry().toBase64().data()).decode()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.outlives_closing and not self._is_shut_down:
            self.session.save_everything()
            self._fall_silent()
            self._is_closed = True
        elif not self.ask_to_quit():
            event.ignore()

    def _reopen_for_chat(self) -> None:
        if self._is_closed and not (self._is_shut_down or self.is_covered):
            self.come_forward()

    def follow_application(self, state: Qt.ApplicationState) -> None:
        """A click on the Dock's icon comes as this, even while the app is already in front."""
        is_asked_quickly = self.quick_box and self.quick_box.isVisible()
        if state == Qt.ApplicationState.ApplicationActive and not is_asked_quickly:
            self._reopen_for_chat()

    def ask_quickly(self) -> None:
        from .quick.box import QuickBox  # not at launch, which it would slow

        if not self._is_shut_down:
            self.quick_box = self.quick_box or QuickBox(self.session.quick, self.session.model, self.come_forward)
            self.quick_box.summon()
            self.session.model.wake()  # so that it loads while the person types

    def _fall_silent(self) -> None:
        """No microphone is on, and nothing speaks, behind a window that cannot be seen."""
        self.session.dictation.finish()
        self.session.hush()

    def attach_dropped(self, files: list[Path]) -> None:
        """From the Dock's icon, to the open chat."""
        if not self._is_shut_down:
            self.come_forward()
            self.show_chat()
            self.session.documents.attach(files)

    def showEvent(self, event: QShowEvent) -> None:
        self._is_closed = False

    def keep_what_is_typed(self) -> None:
        """An edit goes to the message box, and a system prompt is saved."""
        if (editor := self.transcript_actions.editor) and editor.is_open:
            editor.leave()
        for sheet in self.findChildren(PromptSheet):
            if sheet.isVisible():
                sheet.accept()

    def cover(self) -> None:
        """Out of sight, and of the API's reach."""
        self.is_covered = True
        self._fall_silent()
        self.hide()
        self.session.serving.close()

    def uncover(self) -> None:
        self.is_covered = False
        self.session.serving.apply()
        self.come_forward()

    def is_all_saved(self) -> bool:
        """After trying."""
        session = self.session
        return not (session.save_everything() or session.projects.unsaved) and session.chats.saved.ledger.is_safe

    @property
    def is_at_long_work(self) -> bool:
        """Such as a person starts, and then walks away from."""
        is_fetching = self.session.model.phase == "downloading" or bool(self.session.library.fetches)
        is_hearing = self.session.speech.is_downloading or self.session.documents.is_transcribing
        is_hearing |= self.session.dictation.phase != "idle"
        return is_fetching or is_hearing or bool(self.teaching and self.teaching.state.is_busy)

    def ask_to_quit(self) -> bool:
        """Quit, unless a chat would be lost by it: then ask."""
        if not self._is_shut_down and (unsaved := self.session.save_everything()):
            self.come_forward()
            if not any(sheet.isVisible() for sheet in self.findChildren(QuitSheet)):
                QuitSheet(self, unsaved, self.session.chats.problem, self.quit_now).open()
            return False
        if not (self._is_shut_down or self.session.chats.saved.ledger.is_safe):
            self.come_forward()
            confirm_losing_deletions(self, self.quit_now)
            return False
        self._shut_down()
        return True

    def quit_now(self) -> None:
        """Close without asking."""
        self._shut_down()
        self.close()

    def _shut_down(self) -> None:
        if self._is_shut_down:
            return
        self._is_shut_down = True
        self._remember_geometry()
        self.hide()
        self.closing.emit()
        if self.quick_box:
            self.quick_box.close()
            self.quick_box.deleteLater()
            self.quick_box = None
        self.transfer.cancel()
        self.session.close()
        for follower in self.findChildren(Follower):  # those that widgets started
            follower.wait()
        for timer in self.findChildren(QTimer):
            timer.stop()
        self.closed.emit()
