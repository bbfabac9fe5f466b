"""Starting the window's process."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEvent, QTimer
from PySide6.QtGui import QFileOpenEvent, QIcon, QPixmap
from PySide6.QtWidgets import QApplication

from cutaway_engine import ModelOptions

from ..errors import AppError
from .instance import Instance
from .keeper import Keeper
from .widgets import icon

_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


class Application(QApplication):
    """Passes on what the system asks: to quit, which may be refused, and to open files dropped on the Dock icon."""

    may_quit: Callable[[], bool] = staticmethod(lambda: True)
    _take_files: Callable[[list[Path]], object] | None = None
    _dropped: tuple[Path, ...] = ()

    def give_files_to(self, take: Callable[[list[Path]], object]) -> None:
        """Also those that started the app, which may have come before there was a window."""
        self._take_files = take
        QTimer.singleShot(0, self._pass_files_on)

    def _pass_files_on(self) -> None:
        if self._take_files and self._dropped:
            files, self._dropped = list(self._dropped), ()
            self._take_files(files)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Quit and not self.may_quit():
            event.ignore()
            return True
        if isinstance(event, QFileOpenEvent) and event.url().isLocalFile():
            self._dropped += (Path(event.url().toLocalFile()),)
            QTimer.singleShot(0, self._pass_files_on)  # each file of one drop comes as an event of its own
            return True
        return super().event(event)


def make_application() -> Application:
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAYS)):
        raise AppError("There is no display to open the window on. Run it from a desktop, or use “cutaway ask”.")
    # The window needs the GIL many times a frame, and would wait 5 ms for it each time the engine has it.
    sys.setswitchinterval(0.0005)
    app = Application(["Cutaway"])
    app.setQuitOnLastWindowClosed(False)  # the window says when
    app.setApplicationName("Cutaway")
    app.setDesktopFileName("cutaway")
    app.setWindowIcon(QIcon(QPixmap.fromImage(icon.image(256))))
    return app


def run_window(options: Callable[[], ModelOptions], *, chosen: bool) -> int:
    app = make_application()
    instance = Instance()
    if not instance.claim():
        print("Cutaway is already open, and has been brought forward.", file=sys.stderr)
        return 0
    keeper = Keeper(options, chosen=chosen)
    instance.summoned.connect(keeper.come_forward)
    instance.asked.connect(keeper.ask_quickly)
    keeper.closing.connect(instance.stop_answering)
    keeper.closed.connect(app.exit)
    keeper.start()
    app.may_quit = keeper.ask_to_quit
    app.give_files_to(keeper.attach_dropped)
    app.applicationStateChanged.connect(keeper.follow_application)
    sys.excepthook = lambda kind, error, trace: keeper.tell_of(error)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: QTimer.singleShot(0, keeper.quit_now))
    # Python handles a signal only when it runs, which it does not while Qt is idle.
    wake = QTimer(app, interval=250)
    wake.timeout.connect(lambda: None)
    wake.start()
    try:
        return app.exec()
    finally:
        keeper.quit_now()
        instance.release()
