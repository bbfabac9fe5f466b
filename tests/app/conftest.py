import gc
import subprocess
import sys

import pytest
from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtGui import QGuiApplication

from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions


@pytest.fixture
def open_window(qtbot, tiny_model):
    windows = []

    def open_window(model=None, *, wait=True, chosen=True, **options):
        window = MainWindow(ModelOptions(model=str(model or tiny_model()), **options), chosen=chosen)
        windows.append(window)
        window.session.preferences.auto_titles = False
        window.show()
        window.activateWindow()
        qtbot.waitActive(window)
        if wait:
            qtbot.waitUntil(lambda: window.session.model.phase in ("ready", "failed"), timeout=300_000)
            assert window.session.model.phase == "ready", window.session.model.status
        return window

    yield open_window
    for window in windows:
        window.quit_now()
        window.deleteLater()
    QGuiApplication.clipboard().clear()  # the offscreen one frees its data after Python has gone, and crashes
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


@pytest.fixture
def cutaway():
    """Run the real command in a process of its own."""

    def run(*arguments, stdin=b"", fails=False, wanted=None):
        command = [sys.executable, "-m", "cutaway", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=300)
        assert bool(done.returncode) == fails, done.stderr.decode()
        assert b"Traceback" not in done.stderr
        return getattr(done, wanted or ("stderr" if fails else "stdout")).decode()

    return run
