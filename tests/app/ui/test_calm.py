"""The pages around the chat: what they offer, what fits, and what a screen reader is told."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QFileDialog, QLabel, QMenu, QPushButton

from cutaway.ui.chat.suggestions import EXAMPLE
from cutaway.ui.widgets.parts import shortcut_text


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
