"""The pages around the chat: what they offer, what fits, and what a screen reader is told."""

import json
import re
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QAction
from PySide6.QtWidgets import QDialog, QFileDialog, QLabel, QMenu, QPushButton, QScrollArea

from cutaway.cli.launcher import info_plist
from cutaway.text.wording import progress_of
from cutaway.ui.chat.suggestions import EXAMPLE
from cutaway.ui.widgets.parts import label, shortcut_text
from cutaway_engine import Downloading, Prefill
from driving import configure, say


@pytest.fixture
def window(open_window):
    """With no model loaded, which is quicker."""
    return open_window(wait=False, chosen=False, model="nobody/nothing")


def shown_sheet(window):
    [sheet] = [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]
    return sheet


def test_menus_are_short_and_help_lists_every_shortcut(qtbot, window):
    for menu in window.menuBar().findChildren(QMenu):
        assert sum(not entry.isSeparator() for entry in menu.actions()) <= 9, menu.title()
    qtbot.keyClick(window, Qt.Key.Key_Equal, Qt.KeyboardModifier.ControlModifier)  # which is in a submenu
    assert window.session.preferences.zoom == 1
    window.zoom(0)
    qtbot.keyClick(window, Qt.Key.Key_Slash, Qt.KeyboardModifier.ControlModifier)
    sheet = shown_sheet(window)
    listed = {line.text() for line in sheet.findChildren(QLabel)}
    for entry in filter(QAction.shortcuts, window.menuBar().findChildren(QAction)):
        assert {entry.text().rstrip("…"), shortcut_text(entry.shortcut().toString())} <= listed
    assert [button.text() for button in sheet.findChildren(QPushButton)] == ["Done"]


def test_an_empty_chat_suggests_what_to_do(window):
    suggestions = window.welcome.suggestions
    editor = window.composer.editor
    assert suggestions.isVisible()
    suggestions.ask.click()
    assert editor.text() == EXAMPLE
    editor.set_text("My own")
    suggestions.ask.click()
    assert editor.text() == "My own"
    suggestions.attach.click()
    assert shown_sheet(window).windowTitle() == "Attach files"
    shown_sheet(window).reject()
    suggestions.bring.click()
    shown_sheet(window).accept()
    assert isinstance(shown_sheet(window), QFileDialog) and shown_sheet(window).windowTitle() == "Import chats"


def test_the_library_leads_to_teaching(window):
    window.show_library()
    window.library.teach.click()
    assert window.teaching.isVisible()
    assert window.teaching.empty.button.isVisible() and not window.teaching.action.isVisible()


def test_an_empty_page_gives_way_to_its_contents(window, tmp_path):
    dialog = window.show_settings("Prompts")
    assert dialog.prompts.empty.button.isVisible() and not dialog.prompts.text.isVisible()
    dialog.prompts.add("Brief")
    assert dialog.prompts.text.isVisible() and not dialog.prompts.empty.isVisible()
    dialog.reject()
    window.show_documents()
    page = window.documents_page
    assert page.empty.button.isVisible() and page.embedder.isVisible() and not page.names.isVisible()
    (papers := tmp_path / "papers").mkdir()
    window.session.documents.add("Flat", [papers])
    page.enter()
    assert page.names.isVisible() and not page.empty.isVisible()


def test_no_word_is_left_alone_on_a_line(qtbot):
    line = label(text := "Hi, you all", wrap=True)
    qtbot.addWidget(line)
    assert (line.text(), line.property("text")) == (text, "Hi, you\u00a0all")


def test_a_time_left_waits_for_a_real_rate():
    assert progress_of(Prefill(done=64, total=900, seconds_left=80))[0] == "64 of 900 tokens"
    assert progress_of(Prefill(done=320, total=900, seconds_left=9))[0].endswith("about 9 s left")
    assert "left" not in progress_of(Downloading(done_bytes=10**4, total_bytes=10**9, bytes_per_s=1e4))[0]
    assert progress_of(Downloading(done_bytes=10**8, total_bytes=10**9, bytes_per_s=1e8))[0].endswith(
        "about 9 s left"
    )


def spoken(widget):
    """What a screen reader finds in a widget: each thing's role and name."""

    def walk(face):
        if not face.state().invisible:
            yield face.role(), face.text(QAccessible.Text.Name)
            for place in range(face.childCount() if face.role() != QAccessible.Role.ComboBox else 0):
                yield from walk(face.child(place))

    return list(walk(QAccessible.queryAccessibleInterface(widget)))


def test_the_panel_fits_and_a_screen_reader_reads_its_gauges_and_every_control(qtbot, open_window):
    window = open_window()
    window.resize(1280, 700)
    configure(window)
    say(qtbot, window, "Hello")
    panel = window.panel
    assert [name for name, row in panel.controls.rows.items() if row.isVisible()] == ["temperature", "window"]
    assert panel.findChild(QScrollArea).verticalScrollBar().maximum() == 0

    def read(widget):
        return "\n".join(name for role, name in spoken(widget) if role == QAccessible.Role.StaticText)

    qtbot.waitUntil(lambda: bool(re.search(r"Cache: [1-9]\d* of 2,048 tokens. \d+ pinned, \d+ kept", read(panel))))
    assert f"First token and speed: {panel.speed.figures[0]} seconds" in read(panel)
    assert re.search(r"Memory: [\d.]+ MB of [\d.]+ GB. Weights", read(panel))
    window.toggle_panel()
    assert "of 2,048 tokens" in read(panel.strip)

    controls = ("Button", "CheckBox", "ComboBox", "EditableText", "List", "Slider", "SpinBox", "Tree")
    found = spoken(window)
    for show in (window.show_library, window.show_documents, window.show_teaching):
        show()
        found += spoken(window.centralWidget())
    dialog = window.show_settings()
    for place in range(dialog.tabs.count()):
        dialog.tabs.setCurrentIndex(place)
        found += spoken(dialog)
    assert len(found) > 200 and [role for role, name in found if role.name in controls and not name] == []


_DROPPING = """
import json, sys
from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QFileOpenEvent
from cutaway.ui import app, keeper
from cutaway_engine import ModelOptions

def drop(url):
    app.Application.sendEvent(app.Application.instance(), QFileOpenEvent(url))

class Dropped(keeper.MainWindow):
    def __init__(self, *given, **options):
        drop(QUrl.fromLocalFile(sys.argv[1]))
        drop(QUrl("cutaway:etc"))
        app.Application.processEvents()
        super().__init__(*given, **options)
        self.show_documents()
        self.later = [sys.argv[2]]
        self.session.documents.changed.connect(self.look)

    def look(self):
        names = sorted(file.name for file in self.session.documents.attached())
        if names and self.later:
            drop(QUrl.fromLocalFile(self.later.pop()))
        elif len(names) > 1:
            print(json.dumps([names, self.composer.isVisible()]))
            QTimer.singleShot(0, self.quit_now)

keeper.MainWindow = Dropped
sys.exit(app.run_window(lambda: ModelOptions(model="nobody/nothing"), chosen=False))
"""


def test_files_dropped_on_the_dock_icon_are_attached_even_during_launch(tmp_path):
    files = [tmp_path / name for name in ("early.txt", "later.txt")]
    for file in files:
        file.write_text(f"This came {file.stem}.")
    done = subprocess.run([sys.executable, "-c", _DROPPING, *files], capture_output=True, text=True, timeout=60)
    assert json.loads(done.stdout.splitlines()[0]) == [["early.txt", "later.txt"], True], done.stderr
    [kind] = info_plist()["CFBundleDocumentTypes"]
    assert kind["LSHandlerRank"] == "None" and "public.data" in kind["LSItemContentTypes"]
