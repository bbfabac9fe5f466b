"""Deleted means gone, whatever else is going on."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from PySide6.QtWidgets import QDialog

import samples
from cutaway.chats.check import AnswerCheck, Sample
from cutaway.chats.ledger import Deletion
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.store import Store
from cutaway.chats.transfer import exporting
from cutaway.storage import paths
from cutaway.ui.chat.delete_sheet import DeleteSheet
from damaging import files_no_larger_than
from driving import (
    answer_sheet,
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

TEXTS = ("Where is zanzibar?", "An island.", "How large?", "Quite kumquat.")


@pytest.fixture
def window(open_window, monkeypatch):
    monkeypatch.setattr("cutaway.ui.state.chat_list.RETRY_SECONDS", 0.1)
    chat = chat_of(*TEXTS, title="Zanzibar travel", named=True)
    chat.titled_from = chat.path()[0].id
    store_chats(chat)
    window = open_window(window=2048)
    window.session.open_chat.open(chat.id)
    configure(window)
    return window


def delete(window, place, **options):
    window.session.messages.delete(window.session.chat.path()[place], whole_version=False, **options)


def erased(qtbot, window):
    deletions = window.session.deletions
    qtbot.waitUntil(lambda: not (deletions.is_erasing or deletions.problem), timeout=30_000)


def stored(chat):
    with closing(Store(paths.database_file())) as store:
        return [node.content for node in store.load(chat.id).nodes.values()]


def test_a_message_and_then_its_chat_are_both_gone(qtbot, window, home):
    delete(window, 3)
    window.session.deletions.delete(window.session.chat.id)
    erased(qtbot, window)
    assert listed(window) == [] and not files_holding(home, "kumquat")
    window.close()
    assert not files_holding(home, "island")


@pytest.mark.parametrize("how", ["itself", "duplicate", "imported", "renamed"])
def test_a_title_goes_with_its_message_unless_the_person_wrote_it(qtbot, window, home, tmp_path, how):
    session = window.session
    first = session.chat
    if how == "renamed":
        window.sidebar.menus.rename(first.id, first.title)
        answer_sheet(window, "Zanzibar, mine")
    elif how == "duplicate":
        session.messages.duplicate(first.id)
        session.deletions.delete(first.id, quietly=True)
    elif how == "imported":
        (file := tmp_path / "chat.json").write_text("".join(exporting.export(first, "json")))
        session.deletions.delete(first.id)
        window.transfer.import_files([file])
        qtbot.waitUntil(lambda: "Imported 1" in window.banner.text.text())
        session.open_chat.open(first.id)
    delete(window, 0)
    erased(qtbot, window)
    assert session.chat.title == ("Zanzibar, mine" if how == "renamed" else "How large?")
    assert (
        bool(files_holding(home, "anzibar")) == bool(session.chats.saved.search("zanzibar")) == (how == "renamed")
    )


@pytest.mark.parametrize(("written", "title"), [("Boats in winter", "Do boats float?"), ("A Pleasant Chat", "")])
def test_a_title_must_share_a_word_with_its_chat(qtbot, window, script, written, title):
    window.session.open_chat.new()
    window.session.preferences.auto_titles = True
    configure(window)
    script(window.session.engine, "Yes.", f'{written}"')
    say(qtbot, window, "Do boats float?")
    qtbot.waitUntil(lambda: window.session.chat.named, timeout=30_000)
    assert window.session.chat.title == (written if title else "Do boats float?")


@pytest.mark.parametrize("obstacle", ["a full disk", "a reader"])
def test_what_cannot_be_erased_yet_is_said_and_finished_later(qtbot, window, home, obstacle):
    chat = window.session.chat
    with closing(sqlite3.connect(paths.database_file())) as other:
        if obstacle == "a reader":
            other.execute("BEGIN")
            other.execute("SELECT * FROM chats").fetchall()
        with files_no_larger_than(0 if obstacle == "a full disk" else 10**12):
            delete(window, 3)
            qtbot.waitUntil(lambda: "not erased from the disk yet" in window.storage_banner.text.text())
            assert contents(window) == stored(chat) == list(TEXTS[:3])
            assert files_holding(home, "kumquat") and not window.session.chats.saved.search("kumquat")
    qtbot.waitUntil(window.storage_banner.isHidden, timeout=30_000)
    assert not files_holding(home, "kumquat")


@pytest.mark.parametrize("what", ["message", "chat"])
@pytest.mark.parametrize("finisher", ["window", "command"])
def test_a_deletion_outlasts_quitting_on_a_full_disk(qtbot, window, open_window, cutaway, home, what, finisher):
    with files_no_larger_than(0):
        delete(window, 3) if what == "message" else window.session.deletions.delete(window.session.chat.id)
        window.quit_now()
    assert files_holding(home, "kumquat")
    cutaway("chats", "list") if finisher == "command" else open_window(wait=False)
    qtbot.waitUntil(lambda: not files_holding(home, "kumquat"), timeout=30_000)
    assert bool(files_holding(home, "island")) == (what == "message")


def test_quitting_asks_if_a_deletion_could_not_even_be_noted(window):
    paths.database_file().with_suffix(".deleting").write_text("a file, where the folder should be")
    with files_no_larger_than(0):
        delete(window, 3)
        window.session.chats.unsaved.clear()
        window.session.save_everything = list
        assert not window.close()
    assert [sheet.windowTitle() for sheet in window.findChildren(QDialog)] == ["A deletion could not be saved"]


KILLED = """
import os, signal, sys
from cutaway.cli import main
from cutaway.{module} import {owner}
{owner}.{step} = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.mark.parametrize(
    "place", ["chats.store Store settle", "documents.collections Documents forget_chat", "chats.store Store scrub"]
)
def test_a_deletion_is_finished_after_a_kill_at_any_step(cutaway, home, place):
    store_chats(chat := chat_of(*TEXTS))
    program = KILLED.format_map(dict(zip(("module", "owner", "step"), place.split(), strict=True)))
    assert subprocess.run([sys.executable, "-c", program, "chats", "delete", chat.id]).returncode == -signal.SIGKILL
    assert files_holding(home, "zanzibar")
    assert cutaway("chats", "list") == ""
    assert not files_holding(home, "zanzibar") and not any((home / "chats.deleting").iterdir())


@pytest.mark.parametrize("kind", ["file", "paste", "taken off"])
def test_what_came_with_a_message_is_named_and_goes_too(qtbot, window, home, tmp_path, kind):
    session = window.session
    if kind == "paste":
        window.session.documents.attach_text("The code is quagga.")
    else:
        window.session.documents.attach([samples.write(tmp_path / "notes", lease="The code is quagga.")])
    reply = say(qtbot, window, "The code?")
    later = say(qtbot, window, "Again?")
    assert session.chat.given(reply) == session.chat.given(later) != []
    if kind == "taken off":
        window.session.documents.detach(window.session.documents.attached()[0].path)
        qtbot.waitUntil(lambda: not window.session.documents._running, timeout=60_000)
    sheet = DeleteSheet(
        window, session.messages, session.chat, session.chat.nodes[reply.parent], whole_version=False
    )
    assert ("“Pasted text 1”" if kind == "paste" else "“lease.txt”") in sheet.text.text()
    sheet.accept()
    assert not window.session.documents.attached() and not window.composer.attachments.chips
    last = say(qtbot, window, "And now?")
    assert not any(session.chat.given(node) or node.info.unseen for node in (reply, later, last))
    erased(qtbot, window)
    session.engine.unload().result()
    assert not files_holding(home, "quagga") and not files_holding(home, "lease.txt")


def test_a_file_stays_while_another_version_came_with_it(qtbot, window, tmp_path):
    session = window.session
    window.session.documents.attach([samples.write(tmp_path / "notes", lease="The code is quagga.")])
    say(qtbot, window, "The code?")
    session.replies.edit(session.chat.path()[-2], "Which code?")
    wait_for_reply(qtbot, window)
    session.messages.delete(session.chat.path()[-2], whole_version=True)
    assert contents(window)[-2] == "The code?" and window.session.documents.attached()
    assert session.chat.given(session.chat.path()[-1])


def test_a_deleted_file_is_not_given_while_the_disk_is_full(qtbot, window, tmp_path):
    window.session.documents.attach([samples.write(tmp_path / "notes", lease="The code is quagga.")])
    say(qtbot, window, "The code?")
    with files_no_larger_than(0):
        delete(window, -2)
        reply = say(qtbot, window, "What is the code, quagga?")
        assert reply.content and not reply.info.given and not window.session.documents.attached()


def test_a_copy_is_not_made_without_its_files(qtbot, window, tmp_path):
    window.session.documents.attach([samples.write(tmp_path / "notes", lease="The code is quagga.")])
    say(qtbot, window, "The code?")
    with files_no_larger_than(0):
        window.session.messages.duplicate(window.session.chat.id)
    assert "Could not make" in window.banner.text.text() and listed(window) == ["Today", "Zanzibar travel"]
    erased(qtbot, window)
    assert len(list(paths.documents_dir().glob("*.sqlite3"))) == 1


def test_the_checks_of_later_answers_go_since_they_may_quote_it(qtbot, window, home):
    chat = window.session.chat
    for reply, text in zip(chat.path()[1::2], ("It is far.", "You asked how large, okapi."), strict=True):
        reply.info |= ReplyInfo(check=AnswerCheck(consistency=1, samples=(Sample(text, 0),)))
        window.session.open_chat.save(reply)
    delete(window, 2)
    erased(qtbot, window)
    assert files_holding(home, "It is far.") and not files_holding(home, "okapi")


def test_a_reply_in_progress_is_stopped_and_the_deletion_goes_ahead(qtbot, window, home):
    configure(window, max_tokens=100_000)
    type_and_send(qtbot, window, "Go on")
    qtbot.waitUntil(lambda: bool(contents(window)[-1]) and len(contents(window)) == 6, timeout=30_000)
    delete(window, 3)
    window.quit_now()
    assert not files_holding(home, "kumquat") and files_holding(home, "Go on")


@pytest.mark.parametrize("place", [0, 1, 3])
def test_an_earlier_export_doubles_nothing_and_brings_nothing_back(qtbot, window, tmp_path, place):
    chat = window.session.chat
    (file := tmp_path / "chat.json").write_text("".join(exporting.export(chat, "json")))
    delete(window, place)
    say(qtbot, window, "Later")
    shown = contents(window)
    window.transfer.import_files([file])
    qtbot.waitUntil(lambda: "already here" in window.banner.text.text())
    assert contents(window) == stored(chat) == shown


def test_an_export_puts_back_in_its_place_what_was_lost_and_not_deleted(qtbot, window, tmp_path):
    chat = window.session.chat
    exported = json.loads("".join(exporting.export(chat, "json"))) | {"id": "other"}
    whole = tmp_path / "whole.json"
    whole.write_text(json.dumps(exported))
    del exported["tree"][1]
    for place, entry in enumerate(exported["tree"]):
        entry["parent"] = place - 1 if place else None
    (part := tmp_path / "part.json").write_text(json.dumps(exported | {"leaf": 2}))
    for file, report in ((part, "Imported 1"), (whole, "1 updated")):
        window.transfer.import_files([file])
        qtbot.waitUntil(lambda report=report: report in window.banner.text.text())
        window.session.open_chat.open("other")
    assert contents(window) == list(TEXTS) and len(window.session.chat.nodes) == 4


def test_a_stray_file_in_the_ledger_is_passed_over(tmp_path):
    with closing(Store(tmp_path / "chats.sqlite3")) as store:
        store.ledger.add(odd := Deletion("chat", "a,b/ç"))
        (tmp_path / "chats.deleting" / ".DS_Store").touch()
        assert store.ledger.pending() == [odd]
