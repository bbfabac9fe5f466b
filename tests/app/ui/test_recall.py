from PySide6.QtCore import QMimeData

from driving import chat_of, click, configure, files_holding, say, store_chats, wait_for_reply
from support import PROSE

FACT = "My locker code is 7391."


def test_a_reply_shows_what_it_recalled_and_leads_to_it(qtbot, open_window):
    store_chats(chat := chat_of(FACT, "Noted.", *PROSE.split(". ") * 4))
    window = open_window()
    window.session.open_chat.open(chat.id)
    configure(window, window=900)
    reply = say(qtbot, window, "What is my locker code?")
    view = window.transcript
    fact = view.rows.nodes[0]
    last = len(view.rows.nodes) - 1
    assert reply.info.recalled[0].text == FACT and window.session.gauges.recalled_tokens
    for action in ("fold recall", "bar", "pin recalled"):
        click(qtbot, view, last, action)
    assert fact.info.barred and window.session.chats.saved.load(chat.id).path()[0].info.barred
    click(qtbot, view, last, "jump")
    assert view.focused_row == 0


def test_an_edit_takes_a_message_out_of_the_chats_that_recalled_it(qtbot, open_window):
    store_chats(source := chat_of("Which code?", FACT))
    window = open_window()
    session = window.session
    session.preferences.recall_all_chats = True
    configure(window)
    reply = say(qtbot, window, "My locker code?")
    asking = session.chat
    assert FACT in [found.text for found in reply.info.recalled]
    session.open_chat.open(source.id)
    session.replies.edit(session.chat.path()[-1], "Never mind.")
    for chat in (asking, session.chats.saved.load(asking.id)):
        assert FACT not in [found.text for found in chat.path()[-1].info.recalled]


def test_a_long_paste_is_attached_read_whole_on_a_click_and_turned_back(qtbot, open_window, home):
    window = open_window()
    configure(window, window=1200)
    text = "\n\n".join(f"  Entry {number}: {PROSE[:200]}" for number in range(40))
    data = QMimeData()
    data.setText(text)
    window.composer.editor.insertFromMimeData(data)
    qtbot.waitUntil(lambda: bool(window.composer.attachments.chips))
    assert not window.session.chat.draft
    say(qtbot, window, "Summarise")
    click(qtbot, window.transcript, 1, "whole")
    reading = wait_for_reply(qtbot, window).info.whole
    assert reading.read == reading.passages > 1
    window.session.documents.turn_back("Pasted text 1")
    qtbot.waitUntil(lambda: not window.composer.attachments.chips)
    assert window.composer.editor.text() == text
    assert not files_holding(home / "documents", "Entry 39")
