"""Branches, finding things, presets and privacy, in the real window."""

import json
import re
import socket
import time
from datetime import date

import psutil
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QCheckBox

from cutaway.chats.project import Project
from cutaway.ui.chat.transcript.boxes import Spot
from cutaway_engine import Sampling
from driving import (
    answer_sheet,
    chat_of,
    click,
    configure,
    contents,
    files_holding,
    finish_edit,
    listed,
    say,
    store_chats,
    type_and_send,
    wait_for_reply,
)
from histories import chatgpt
from support import SMOL, resident


def test_edits_and_second_tries_are_versions(qtbot, open_window, tiny_model):
    window = open_window()
    view, session = window.transcript, window.session
    configure(window)
    first = say(qtbot, window, "one")
    click(qtbot, view, 1, "regenerate")
    second = wait_for_reply(qtbot, window)
    assert second.info.stats.seed != first.info.stats.seed
    session.replies.regenerate(second, model=str(tiny_model("qwen3")))
    assert wait_for_reply(qtbot, window).info.model == str(tiny_model("qwen3"))
    assert session.chat.settings.model == str(tiny_model())
    click(qtbot, view, 1, "previous")
    assert contents(window) == ["one", second.content]
    window.transcript_actions.edit(second)
    finish_edit(window, "my own words")
    say(qtbot, window, "go on")
    assert "my own words" in resident(session.engine)[1]
    click(qtbot, view, 0, "edit")
    finish_edit(window, "two")
    wait_for_reply(qtbot, window)
    assert (contents(window)[0], len(contents(window))) == ("two", 2)
    click(qtbot, view, 0, "previous")
    assert contents(window)[:3] == ["one", "my own words", "go on"]
    assert len(window.session.chats.saved.load(session.chat.id).nodes) == 9


def test_reading_other_chats_and_queueing_while_a_reply_streams(qtbot, open_window):
    store_chats(other := chat_of("other", "chat"))
    window = open_window()
    configure(window, max_tokens=30000)
    type_and_send(qtbot, window, "first")
    busy = window.session.chat
    configure(window)
    type_and_send(qtbot, window, "second")
    assert window.session.chats.saved.load(busy.id).draft == "second"  # so a crash would not lose it
    window.session.open_chat.open(other.id)
    qtbot.keyClicks(window.composer.editor, "its own draft")
    qtbot.waitUntil(lambda: len(busy.path()[1].content) > 30)
    assert contents(window) == ["other", "chat"]
    window.session.turns.stop_in(busy.id)
    wait_for_reply(qtbot, window)
    window.session.open_chat.open(busy.id)
    assert (contents(window)[2], len(contents(window)[3]), window.composer.editor.text()) == ("second", 16, "")
    assert window.session.chats.saved.load(busy.id).draft == ""
    window.session.open_chat.open(other.id)
    assert window.composer.editor.text() == "its own draft"


def test_a_title_is_written_without_touching_the_chats_cache(qtbot, open_window):
    window = open_window(SMOL)
    window.session.preferences.auto_titles = True
    configure(window, sampling=Sampling(temperature=0), max_tokens=6)
    say(qtbot, window, "Could you please tell me how I should go about baking sourdough bread?")
    qtbot.waitUntil(lambda: window.session.chat.named, timeout=60_000)
    assert re.search(
        "baking|bread", listed(window)[1].lower()
    )  # which the first words, its title until now, stop short of
    assert say(qtbot, window, "Thanks").info.stats.prefill_tokens <= 16


def test_groups_rename_and_delete_with_undo(qtbot, open_window):
    day = 86400
    ages = {"new": 0, "old": 3 * day, "filed": 0, "kept": 400 * day}
    chats = {name: chat_of(name, "reply", updated=time.time() - age) for name, age in ages.items()}
    store_chats(*chats.values())
    window = open_window(wait=False)
    window.session.chats.change(chats["kept"].id, pinned=True)
    window.session.chats.change(chats["filed"].id, project=Project("Work"))
    window.sidebar.menus.rename(chats["new"].id, "new")
    answer_sheet(window, "renamed")
    everything = ["Pinned", "kept", "Projects", "Work", "filed", "Today", "renamed", "Previous 7 days", "old"]
    assert listed(window) == everything
    view = window.sidebar.view
    qtbot.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, pos=view.visualRect(view.model().index(8)).center()
    )
    qtbot.waitUntil(lambda: contents(window) == ["old", "reply"])
    view.setFocus()
    qtbot.keyClick(view, Qt.Key.Key_Backspace)
    assert (listed(window), contents(window)) == (everything[:-2], [])
    window.banner.button.click()
    assert listed(window) == everything


def test_search_jumps_to_the_hit_even_on_another_branch(qtbot, open_window):
    chat = chat_of("start", "reply", "我想去北京旅行", *["filler\n\n" * 20, "more 北京"] * 10)
    chat.leaf = chat.path()[1].id
    store_chats(chat, chat_of("unrelated", "reply"))
    window = open_window(wait=False)
    window.sidebar.search.setText("想去北京")
    qtbot.keyClick(window.sidebar.search, Qt.Key.Key_Return)
    view = window.transcript
    assert (listed(window), view.current_hit) == (["Results", "start"], (2, 1))
    assert 0 <= view.corner_of(2).y() < view.height()
    window.find_bar.field.setText("北京")
    window.find_bar.step(-1)
    assert (window.find_bar.count.text(), view.current_hit) == ("11 of 11", (22, 5))
    assert 0 <= view.corner_of(22).y() < view.height()


def test_presets_and_the_date(qtbot, open_window, tiny_model):
    (tiny_model(seed=7) / "generation_config.json").write_text('{"temperature": 0.6, "top_k": 20}')
    window = open_window(tiny_model(seed=7))
    session = window.session
    offered = session.open_chat.presets.applied_to(session.chat.settings)
    assert list(offered) == ["Precise", "Balanced", "Creative", "Model’s own"]
    assert offered["Model’s own"].sampling == Sampling(temperature=0.6, top_k=20)
    configure(window, system_prompt="Today is {date}. {other}")
    window.panel.controls.save_preset("Mine")
    session.open_chat.presets.set_default("Mine")
    window.close()
    window = open_window()
    assert window.panel.controls.preset.text().startswith("Mine")
    say(qtbot, window, "hello")
    assert f"{date.today():%B %Y}. {{other}}" in resident(window.session.engine)[1]


def test_code_is_copied_whole_and_only_safe_links_open(qtbot, open_window, monkeypatch):
    code = "\n".join(f"line_{number} = {number}" for number in range(120))
    store_chats(chat := chat_of("question", f"```python\n{code}\n```"))
    window = open_window(wait=False)
    window.session.open_chat.open(chat.id)
    window.transcript.verticalScrollBar().setValue(0)
    click(qtbot, window.transcript, 1, "copy code")
    assert QGuiApplication.clipboard().text() == code
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    for link in ("file:///etc/hosts", "mailto:a@example.invalid"):
        window.transcript.activated.emit(Spot(None, "link", link), chat.path()[1], window.pos())
    assert opened == ["mailto:a@example.invalid"]


def test_import_and_export_in_the_window(qtbot, open_window, tmp_path):
    (tmp_path / "conversations.json").write_text(json.dumps([chatgpt(), {"title": "bad"}]))
    window = open_window()
    window.transfer.import_files([tmp_path / "conversations.json"])
    qtbot.waitUntil(lambda: window.banner.text.text() == "Imported 1 chat, 1 skipped.")
    assert listed(window) == ["November 2023", "Trip to 北京"]
    window.session.open_chat.open(window.sidebar.rows.rows[1].id)
    configure(window)
    assert say(qtbot, window, "go on").status == "length"
    window.transfer.export(None, "json", tmp_path / "all.json")
    qtbot.waitUntil(lambda: "Exported" in window.banner.text.text())
    assert len(json.loads((tmp_path / "all.json").read_text())[0]["messages"]) == 6


def test_a_private_chat_writes_nothing_and_a_deleted_one_leaves_nothing(qtbot, open_window, home):
    window = open_window()
    for text, private in (("zanzibar", True), ("timbuktu", False)):
        window.session.open_chat.new(private=private)
        configure(window)
        say(qtbot, window, text)
    assert listed(window) == ["Private", "zanzibar", "Today", "timbuktu"]
    window.close()
    assert (files_holding(home, "zanzibar"), len(files_holding(home, "timbuktu"))) == ([], 2)
    window = open_window()
    window.session.deletions.delete(window.session.chat.id)
    window.session.deletions.timer.start(0)
    qtbot.waitUntil(lambda: not (files_holding(home, "timbuktu") or list(home.glob("caches/*/*"))))


def test_the_commands_work_while_the_window_is_open(qtbot, open_window, cutaway, home):
    window = open_window()
    configure(window)
    say(qtbot, window, "timbuktu")
    [chat] = json.loads(cutaway("chats", "list", "--json"))
    cutaway("chats", "delete", chat["id"])
    assert files_holding(home, "timbuktu") == []
    window.session.open_chat.save()
    qtbot.waitUntil(lambda: listed(window) == [] and contents(window) == [])
    window.close()
    assert files_holding(home, "timbuktu") == []


def test_a_whole_chat_opens_no_connection(qtbot, open_window, smol, monkeypatch):
    attempts = []
    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, lambda *arguments: attempts.append(arguments))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **_: attempts.append(arguments))
    before = set(psutil.Process().net_connections())  # this also sees sockets that Qt or Rust open
    window = open_window(SMOL)
    configure(window, sampling=Sampling(temperature=0), max_tokens=4)
    window.session.replies.edit(
        say(qtbot, window, "hello"), '![x](http://127.0.0.1:9/p.png) <img src="http://127.0.0.1:9/q">'
    )
    window.grab()
    assert (attempts, set(psutil.Process().net_connections()) - before) == ([], set())
    assert window.show_settings().privacy.heading.text().endswith("none")


def test_the_offline_switch_blocks_and_every_request_is_listed(qtbot, open_window, hub, tiny_model):
    hub.publish("org/tiny", tiny_model())
    window = open_window("org/tiny", wait=False, chosen=False)
    page = window.show_settings().privacy
    switch = page.findChild(QCheckBox)
    switch.click()
    window.session.model.load()
    qtbot.waitUntil(lambda: window.session.model.phase == "failed", timeout=60_000)
    assert ("work offline" in window.session.model.status, hub.requests) == (True, [])
    switch.click()
    window.session.model.load()
    qtbot.waitUntil(lambda: window.session.model.phase == "ready", timeout=60_000)
    qtbot.waitUntil(lambda: page.requests.topLevelItemCount() == len(hub.requests) + 1)
    rows = [page.requests.topLevelItem(index).text(1) for index in reversed(range(len(hub.requests) + 1))]
    assert rows == [f"Blocked: GET {hub.url}{hub.requests[0]}", *(f"GET {hub.url}{path}" for path in hub.requests)]


def test_a_queued_message_survives_pinning_and_an_undone_deletion(qtbot, open_window):
    window = open_window()
    configure(window, max_tokens=30000)
    for text in ("first", "queued"):
        type_and_send(qtbot, window, text)
    chat = window.session.chat.id
    window.session.chats.change(chat, pinned=True)
    assert window.session.chats.saved.load(chat).draft == "queued"
    window.session.deletions.delete(chat)
    window.session.deletions.undo()
    wait_for_reply(qtbot, window)
    window.session.open_chat.open(chat)
    assert window.composer.editor.text() == "queued"


def test_the_old_model_does_not_answer_for_one_that_failed(qtbot, open_window, hub):
    window = open_window()
    window.session.model.choose("org/missing")
    assert say(qtbot, window, "hello").status == "failed"
