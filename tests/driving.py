"""Using the window as a person would."""

from contextlib import closing
from dataclasses import replace

from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QPlainTextEdit

import tiny
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.storage import paths
from cutaway.ui.sidebar.rows import ProjectRow
from cutaway_engine import Sampling


def configure(window, /, **settings):
    """Short replies of plain letters, unless told otherwise."""
    defaults = {"sampling": Sampling(logit_bias=tiny.LETTERS), "max_tokens": 16}
    window.session.open_chat.set_settings(replace(window.session.chat.settings, **defaults | settings))


def type_and_send(qtbot, window, text):
    qtbot.keyClicks(window.composer.editor, text)
    qtbot.keyClick(window.composer.editor, Qt.Key.Key_Return)


def wait_for_reply(qtbot, window):
    """For every chat's. Returns the shown chat's last message."""
    qtbot.waitUntil(lambda: not (window.session.turns.all or window.session.outbox.queue), timeout=120_000)
    return (window.session.chat.path() or [None])[-1]


def say(qtbot, window, text):
    type_and_send(qtbot, window, text)
    return wait_for_reply(qtbot, window)


def sidebar_states(window):
    """What a screen reader is told of each chat that is not at rest, by title."""
    rows = window.sidebar.rows
    indexes = map(rows.index, range(rows.rowCount()))
    states = {index.data(): index.data(Qt.ItemDataRole.AccessibleDescriptionRole) for index in indexes}
    return {title: state for title, state in states.items() if state}


def chat_of(*texts, **fields):
    chat = Chat(**{"title": texts[0][:30]} | fields)
    for index, text in enumerate(texts):
        chat.add(Node(("user", "assistant")[index % 2], text, chat.leaf))
    return chat


def spot(view, index, action):
    """Where a message's button is, on the transcript's viewport."""
    for x, y, box in view.rows.layout(index).boxes:
        for found in [*box.spots, *box.bar_spots()]:
            if found.action == action:
                return (view.corner_of(index) + QPointF(x, y) + found.rect.center()).toPoint()
    raise LookupError(action)


def click(qtbot, view, index, action):
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=spot(view, index, action))


def point_at(view, index, offset):
    """Just inside the character at an offset of a message's source."""
    rect = view.rows.layout(index).rect_of(offset)
    return (view.corner_of(index) + QPointF(rect.left() + 1, rect.center().y())).toPoint()


def answer_sheet(window, text):
    [sheet] = [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]
    editor = sheet.findChild(QPlainTextEdit)
    editor.setPlainText(text) if editor else sheet.findChild(QLineEdit).setText(text)
    sheet.accept()


def listed(window):
    return [
        row if isinstance(row, str) else row.name if isinstance(row, ProjectRow) else row.title
        for row in window.sidebar.rows.rows
    ]


def store_chats(*chats):
    with closing(Store(paths.database_file())) as store:
        store.merge(chats)


def files_holding(home, text):
    return [file.name for file in home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def contents(window):
    return [node.content for node in window.transcript.rows.nodes]


def finish_edit(window, text):
    window.transcript_actions.editor.editor.set_text(text)
    window.transcript_actions.editor.accept()
