"""A full disk, damage and other processes, in the real window."""

import json
import resource
from contextlib import closing

import psutil
import pytest

from cutaway.chats.project import Project
from cutaway.chats.store import Store
from cutaway.chats.transfer.importing import chat_from
from cutaway.storage import paths, sqlite
from cutaway.ui.sidebar.unsaved import QuitSheet
from damaging import files_no_larger_than, filled, junk_the_page_of, run_sql
from driving import (
    chat_of,
    configure,
    contents,
    files_holding,
    listed,
    say,
    store_chats,
    type_and_send,
    wait_for_reply,
)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("cutaway.ui.state.chat_list.RETRY_SECONDS", 0.1)


def fill_the_disk(window, full=True):
    with window.session.chats.saved.database.transaction() as connection:
        connection.execute(f"PRAGMA max_page_count = {1 if full else 100_000}")  # SQLite then reports a full disk


def stored():
    with closing(Store(paths.database_file())) as store:
        return {chat.title: [node.content for node in chat.path()] for chat in store.everything()}


@pytest.fixture
def unsaved(qtbot, open_window):
    """A window whose open chat the disk never took."""
    window = open_window(window=2048)
    fill_the_disk(window)
    configure(window, system_prompt="brief", max_tokens=16)
    window.session.chat.project = Project("long " * 2000)
    say(qtbot, window, "question")
    assert listed(window) == ["Not saved yet", "question"]
    assert "disk is full" in window.storage_banner.text.text()
    return window


def test_a_chat_is_saved_by_itself_once_there_is_room(qtbot, unsaved):
    fill_the_disk(unsaved, False)
    qtbot.waitUntil(unsaved.storage_banner.isHidden)
    assert stored() == {"question": contents(unsaved)}
    assert "Not saved yet" not in listed(unsaved)


def test_a_launch_on_a_full_disk_saves_its_chats_beside_the_old_ones_later(qtbot, open_window, tiny_model):
    store_chats(chat_of("old", "chat"))
    open_window().close()  # the model is quantised while there is room
    with files_no_larger_than(0):
        window = open_window()
        configure(window)
        say(qtbot, window, "new")
        assert listed(window)[:2] == ["Not saved yet", "new"]
    qtbot.waitUntil(lambda: listed(window) == ["Today", "new", "old"])
    assert stored() == {"new": contents(window), "old": ["old", "chat"]}


def test_quitting_asks_first_and_offers_an_export(unsaved, tmp_path):
    shown = contents(unsaved)
    assert not unsaved.close()
    unsaved.findChild(QuitSheet).reject()
    assert not unsaved.close()
    [sheet] = [sheet for sheet in unsaved.findChildren(QuitSheet) if sheet.isVisible()]
    sheet.export(paths.prepare(tmp_path / "a file") / "chats.json")
    assert (unsaved.isVisible(), "another place" in sheet.problem.text()) == (True, True)
    sheet.export(tmp_path / "chats.json")
    [exported] = json.loads((tmp_path / "chats.json").read_text())
    assert [node.content for node in chat_from(exported).path()] == shown
    assert not unsaved.isVisible()


def test_a_chat_that_was_never_saved_comes_back_with_undo(qtbot, unsaved):
    shown = contents(unsaved)
    chat = unsaved.session.chat.id
    unsaved.session.deletions.delete(chat)
    assert listed(unsaved) == []
    unsaved.banner.button.click()
    unsaved.session.open_chat.open(chat)
    assert (listed(unsaved), contents(unsaved)) == (["Not saved yet", "question"], shown)


@pytest.mark.parametrize("noticed", [False, True])
def test_an_edit_in_a_chat_that_a_command_deleted_is_kept(open_window, cutaway, noticed):
    store_chats(chat := chat_of("question", "answer"))
    window = open_window()
    window.session.open_chat.open(chat.id)
    window.transcript_actions.edit(window.session.chat.path()[0])
    cutaway("chats", "delete", chat.id)
    window.transcript_actions.editor.editor.set_text("my better question")
    if noticed:
        window.session.chats.look_for_outside_changes()
    else:
        window.transcript_actions.editor.accept()
    assert (window.composer.editor.text(), contents(window)) == ("my better question", [])
    assert "deleted" in window.banner.text.text()
    assert list(stored().values()) == [[]]


def test_a_message_sent_to_a_chat_that_a_command_deleted_is_kept(qtbot, open_window, cutaway):
    store_chats(chat := chat_of("question", "answer"))
    window = open_window()
    window.session.open_chat.open(chat.id)
    cutaway("chats", "delete", chat.id)
    type_and_send(qtbot, window, "one more")
    wait_for_reply(qtbot, window)
    assert "one more" in (window.composer.editor.text(), *contents(window))
    assert "question" not in stored()


def test_damage_is_told_at_launch_and_its_file_can_be_removed(open_window, home):
    filled(paths.database_file())
    junk_the_page_of(paths.database_file(), b"{}answer 30")
    paths.settings_file().write_text('{"offline": true,}')
    window = open_window(wait=False)
    assert "lost from" in window.banner.text.text()
    assert "settings.json is damaged" in window.banner.text.text()
    assert (len(listed(window)), window.header.place.text()) == (61, "Offline")
    [remove] = window.show_settings().privacy.remove_buttons
    remove.click()
    assert sqlite.damaged_files(paths.database_file()) == []


def test_the_open_chat_with_a_broken_record_still_shows(qtbot, open_window):
    window = open_window()
    configure(window)
    reply = say(qtbot, window, "question")
    window.close()
    run_sql(paths.database_file(), "UPDATE messages SET info = '{\"stats\": [1]}', trace = 'junk'")
    window = open_window()
    window.session.lens.set_enabled(True)
    window.grab()
    assert (contents(window), "damaged" in window.banner.text.text()) == (["question", reply.content], True)


def test_a_command_moves_no_file_under_the_window(qtbot, open_window, cutaway):
    file = paths.database_file()
    chats = filled(file)
    window = open_window(wait=False)
    window.session.open_chat.open(chats[30].id)
    window.session.chats.saved.database.rest()
    junk_the_page_of(file, b"{}answer 30")
    assert "window is using it" in cutaway("chats", "export", "--all", fails=True)
    assert sqlite.damaged_files(file) == []
    window.session.chats.saved.verify()  # the window may, and puts back what it still had in memory
    qtbot.waitUntil(lambda: len(stored()["question 30"]) == 2)
    assert window.session.chat.id == chats[30].id


@pytest.mark.parametrize("marker", [b"SQLite format", b"The door code"])
def test_a_chat_whose_attachment_index_is_damaged_answers(qtbot, open_window, tmp_path, marker):
    (tmp_path / "memo.txt").write_text("The door code is 7431.")
    window = open_window()
    window.session.documents.attach([tmp_path / "memo.txt"])
    qtbot.waitUntil(lambda: bool(window.session.documents.attached()))
    window.close()
    junk_the_page_of(next(paths.documents_dir().glob("*.sqlite3")), marker)
    window = open_window()
    assert "was damaged" in window.banner.text.text()
    configure(window)
    reply = say(qtbot, window, "The code?")
    assert reply.status == "length"
    assert [source.text for source in reply.info.sources] == ["The door code is 7431."] * (
        marker == b"SQLite format"
    )


def test_a_hundred_chats_with_attachments_fit_in_a_macs_open_files(qtbot, open_window, tmp_path):
    (tmp_path / "memo.txt").write_text("zanzibar")
    window = open_window(wait=False, chosen=False)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 100, limits[1]))
    try:
        for _ in range(100):
            window.session.open_chat.new()
            window.session.documents.attach([tmp_path / "memo.txt"])
            qtbot.waitUntil(lambda: bool(window.session.documents.attached()))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert window.banner.isHidden()
    window.close()
    assert len(files_holding(paths.documents_dir(), "zanzibar")) == 100
