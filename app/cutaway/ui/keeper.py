"""Opens the window once the data is unlocked, and closes it to lock, or to turn the lock on or off."""

import gc
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication, QDialog, QMenu, QToolTip

from cutaway_engine import ModelOptions

from .. import locking
from ..errors import AppError, explain
from ..preferences import Preferences
from ..storage import converting
from ..storage.lock import vault
from .lock.page import LockPage
from .lock.watch import InputWatch
from .quick.summons import Summons
from .state.lock import Conversion
from .state.notices import Notice
from .state.worker import Follower
from .widgets.theme import theme
from .window import MainWindow

if TYPE_CHECKING:
    from ..api.locked import LockedApi

_LOOK_AGAIN_MS = 1000
_KILL_IS_SAFE = "Nothing is lost if this is interrupted."


class Keeper(QObject):
    """Owns the window, and the page that stands in for it."""

    closed = Signal()
    closing = Signal()
    progressed = Signal(str, float)  # from a conversion's thread

    def __init__(self, options: Callable[[], ModelOptions], *, chosen: bool) -> None:
        """The `options` may depend on settings, which cannot be read until they are unlocked."""
        super().__init__()
        self._options = options
        self._chosen = chosen
        self.window: MainWindow | None = None
        self.page: LockPage | None = None
        self.watch = InputWatch(self)
        self.summons = Summons(self, self.ask_quickly, self.come_forward)
        self.is_converting = False
        self._api: LockedApi | None = None
        self._is_quitting = False
        self._waits_for_work = False
        self._outcome = ""  # of a conversion
        self._told: list[str] = []  # what it met on the way
        self._dropped: list[Path] = []
        self._letting_go = QTimer(self, singleShot=True, interval=_LOOK_AGAIN_MS)
        self._letting_go.timeout.connect(self._let_go)
        self.watch.pressed.connect(self.lock)
        self.watch.idle.connect(lambda: self.lock(waits_for_work=True))
        self.progressed.connect(lambda doing, share: self._page().show_work(doing, _KILL_IS_SAFE, share))

    def start(self) -> None:
        given = locking.passphrase_from_environment()
        if not vault.is_locked():
            self._go_in()
            return
        theme.apply(Preferences.load().appearance)
        self._ask()
        if vault.state() != "key lost" and (given or vault.record().in_keychain):
            self._unlock(lambda: vault.unlock(given) if given else vault.unlock_from_keychain())

    # The page

    def _page(self) -> LockPage:
        if self.page is None:
            self.page = LockPage()
            self.page.typed.connect(lambda typed: self._unlock(lambda: vault.unlock(typed)))
            self.page.continued.connect(self._go_on)
            self.page.close_asked.connect(self.ask_to_quit)
        if self.page.isHidden():
            if self.window:
                self.page.setGeometry(self.window.geometry())
            self.page.show()
        return self.page

    def _ask(self, problem: str = "") -> None:
        try:
            vault.record()
        except AppError as error:
            self._page().show_problem("Cutaway’s key is missing", str(error), "Look Again")
            return
        self._page().ask(problem)
        preferences = self.window.session.preferences if self.window else Preferences.load()
        if preferences.api and self._api is None:
            from ..api.locked import LockedApi

            with suppress(OSError):  # its port is taken, which the window will say
                self._api = LockedApi(preferences.api_port)

    def _stop_refusing(self) -> None:
        if self._api:
            self._api.close()
            self._api = None

    def _unlock(self, attempt: Callable[[], object]) -> None:
        self._page().show_work("Unlocking")
        self._letting_go.stop()

        def steps() -> Iterator[None]:
            attempt()
            yield

        def ended(error: Exception | None) -> None:
            if error or vault.is_locked():
                self._ask(explain(error) if error else "")
                self._let_go()
            else:
                self._go_in()

        Follower(self, steps(), on_end=ended)

    def _go_on(self) -> None:
        """After a problem."""
        self._ask() if vault.is_locked() else self._open()

    # Opening

    def _go_in(self) -> None:
        if self.window is None and vault.state() != "off" and converting.is_unfinished():
            self._convert("Decrypting" if vault.state() == "turning off" else "Encrypting", locking.finish)
        else:
            self._open()

    def _make_window(self) -> MainWindow:
        window = MainWindow(self._options(), chosen=self._chosen)
        window.closing.connect(self.closing)
        window.closed.connect(self.closed)
        requests = window.session.lock_requests
        requests.lock_asked.connect(self.lock, Qt.ConnectionType.QueuedConnection)
        requests.conversion_asked.connect(self._close_and_convert, Qt.ConnectionType.QueuedConnection)
        window.session.preferences.watch("lock_minutes", self._watch_idleness)
        self.summons.follow(window.session.preferences)
        return window

    def _open(self) -> None:
        self._stop_refusing()
        if self.window:
            self.window.uncover()
        else:
            try:
                self.window = self._make_window()
            except AppError as error:
                if vault.state() == "off":
                    raise
                self._page().show_problem("Cutaway could not be opened", str(error))
                return
            self.window.show()
        if self.page:
            self.page.note.clear()
            self.page.hide()
        if text := " ".join(filter(None, [self._outcome, *self._told])):
            self.window.session.notices.tell(Notice(text, is_error=bool(self._told), is_lasting=True))
        self._outcome = ""
        self._told.clear()
        self._watch_idleness()
        self.attach_dropped([])

    def _watch_idleness(self) -> None:
        if self.window and vault.state() != "off":
            self.watch.start(self.window.session.preferences.lock_minutes)

    # Closing

    def _clear_screen(self) -> None:
        if self.window:
            self.window.keep_what_is_typed()
        QToolTip.hideText()
        for widget in QApplication.topLevelWidgets():
            if isinstance(widget, QDialog | QMenu) and widget.isVisible():
                widget.close()
        self.watch.stop()

    def _close_window(self) -> None:
        if window := self.window:
            window.closing.disconnect(self.closing)
            window.closed.disconnect(self.closed)
            window.quit_now()
            self.window = None
            window.deleteLater()
            del window
            QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            gc.collect()

    def lock(self, *, waits_for_work: bool = False) -> None:
        """The screen is cleared at once. The key goes as soon as nothing would be lost with it."""
        if self._shown_window and self.window and vault.state() != "off":
            self._clear_screen()
            self.window.cover()
            self._waits_for_work = waits_for_work
            self._ask()
            QTimer.singleShot(0, self, self._let_go)  # once the page has been painted

    def _let_go(self) -> None:
        if not (self.window and self.window.is_covered):
            return
        if not self.window.is_all_saved():
            reason = "the disk has room for your latest changes"
        elif self._waits_for_work and self.window.is_at_long_work:
            reason = "a download, a transcription or a lesson has ended"
        else:
            self._close_window()
            vault.hold(None)
            self._page().note.clear()
            return
        self._page().note.setText(f"The key stays in memory until {reason}.")
        self._letting_go.start()

    def _close_and_convert(self, doing: str, conversion: Conversion) -> None:
        if self.window and not self.window.is_all_saved():
            self.window.banner.tell(Notice("Some changes are not saved yet. Free some space, and try again."))
            return
        self._clear_screen()
        self._page().show_work(doing, _KILL_IS_SAFE)
        self._close_window()
        self._convert(doing, conversion)

    def _convert(self, doing: str, conversion: Conversion) -> None:
        self._page().show_work(doing, _KILL_IS_SAFE)
        self.is_converting = True
        shown = 0.0

        def report(share: float) -> None:
            nonlocal shown
            if abs(share - shown) >= 0.005:
                self.progressed.emit(doing, shown := share)

        def steps() -> Iterator[None]:
            conversion(report, self._told.append)
            yield

        def ended(error: Exception | None) -> None:
            self.is_converting = False
            QCoreApplication.sendPostedEvents(self)  # or the last of its progress would bring the page back
            if self._is_quitting:
                self.quit_now()
            elif error:
                self._page().show_problem(f"{doing} did not finish", explain(error))
            else:
                self._outcome = (
                    "The lock is off." if vault.state() == "off" else "The lock is on, and all is encrypted."
                )
                self._open()

        Follower(self, steps(), on_end=ended)

    # What the system asks of the app

    @property
    def _shown_window(self) -> MainWindow | None:
        return self.window if self.window and not self.window.is_covered else None

    def come_forward(self) -> None:
        if window := self._shown_window:
            window.come_forward()
        elif self.page:
            self.page.showNormal()
            self.page.raise_()
            self.page.activateWindow()

    def ask_quickly(self) -> None:
        """While it is locked, this asks for the passphrase."""
        window.ask_quickly() if (window := self._shown_window) else self.come_forward()

    def follow_application(self, state: Qt.ApplicationState) -> None:
        if window := self._shown_window:
            window.follow_application(state)

    def attach_dropped(self, files: list[Path]) -> None:
        """They wait until it is unlocked."""
        self._dropped += files
        if self._dropped and (window := self._shown_window):
            window.attach_dropped(self._dropped)
            self._dropped = []

    def tell_of(self, error: BaseException) -> None:
        text = explain(error)
        if window := self._shown_window:
            window.banner.tell(Notice(text))
        elif self.page:
            self.page.note.setText(text)

    def ask_to_quit(self) -> bool:
        if window := self._shown_window:
            return window.ask_to_quit()
        if self.window and not self.window.is_all_saved():
            self._page().ask(
                "Your latest changes are not saved yet. Unlock Cutaway to export them, or free some space."
            )
            return False
        self.quit_now()
        return not self.is_converting

    def quit_now(self) -> None:
        """A conversion ends first."""
        self._is_quitting = True
        if self.is_converting:
            self._page().note.setText("Cutaway quits when this has finished.")
            return
        self._stop_refusing()
        for follower in self.findChildren(Follower):
            follower.wait()
        if self.page:
            self.page.hide()
        if self.window:
            self.window.quit_now()
        else:
            self.closed.emit()
