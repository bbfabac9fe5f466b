"""A chat's own model, and the sampling values that come with it."""

import shutil
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt

from cutaway import catalogue
from cutaway.chats.reply_info import ReplyInfo
from cutaway.preferences import Preferences
from cutaway.settings import MODELS_OWN, ChatSettings, built_in_presets
from cutaway.ui.engine_panel.controls import Controls
from cutaway_engine import Sampling
from driving import chat_of, configure, say, store_chats, type_and_send, wait_for_reply

PLAIN = Sampling(temperature=0.3, presence_penalty=1.5)
THINKING = Sampling(temperature=0.9, top_k=20)


@pytest.fixture
def published(tiny_model, monkeypatch):
    """A model that thinks, with values in the catalogue."""
    model = str(tiny_model(template="opens thinking"))
    entry = replace(catalogue.entries()[-1], id=model, sampling=PLAIN, thinking_sampling=THINKING)
    find = catalogue.find
    monkeypatch.setattr(catalogue, "find", lambda name: entry if name == model else find(name))
    return model


def change(window, **settings):
    window.session.open_chat.set_settings(replace(window.session.chat.settings, **settings))


def use(qtbot, window, model):
    window.session.open_chat.use_model(str(model))
    qtbot.waitUntil(lambda: window.session.model.phase == "ready", timeout=60_000)


def test_a_new_chat_follows_the_publisher_until_a_slider_moves(qtbot, open_window, published, tiny_model):
    window = open_window(published, wait=False)
    controls = window.findChild(Controls)
    temperature = controls.rows["temperature"].number
    change(window, max_tokens=6)
    assert not controls.values_to_come.isHidden()
    reply = say(qtbot, window, "Sent before it has loaded")
    assert (reply.info.settings.sampling, reply.info.steered, temperature.value()) == (THINKING, False, 0.9)
    assert controls.preset.text().startswith(MODELS_OWN)
    change(window, schema='{"type": "boolean"}')  # which turns thinking off
    assert say(qtbot, window, "Hi").info.settings.sampling == window.session.chat.settings.sampling == PLAIN
    change(window, schema="", thinking=False)
    assert say(qtbot, window, "Hi").info.settings.sampling == window.session.chat.settings.sampling == PLAIN
    use(qtbot, window, tiny_model())
    assert (temperature.value(), controls.preset.text().split()[0]) == (0.7, "Balanced")
    temperature.setValue(1.2)
    use(qtbot, window, published)
    assert say(qtbot, window, "Hi").info.settings.sampling == replace(
        built_in_presets()["Balanced"], temperature=1.2
    )


def test_a_default_that_was_chosen_stays(open_window, published):
    Preferences(default_preset="Precise").save()
    open_chat = open_window(published).session.open_chat
    assert open_chat.chat.settings.sampling == built_in_presets()["Precise"]
    open_chat.presets.set_default("Balanced")
    open_chat.new()
    assert open_chat.chat.settings.sampling == built_in_presets()["Balanced"]


def test_opening_a_chat_loads_nothing_and_sending_loads_its_model(qtbot, open_window, tiny_model):
    first, second = str(tiny_model()), str(tiny_model(seed=1))
    older = chat_of("Hi", "Hello")
    older.path()[-1].info = ReplyInfo(model=second, settings=ChatSettings())
    imported = chat_of("From another app", "Hello")
    imported.path()[-1].info = ReplyInfo(model="gpt-4o")
    store_chats(older, imported)
    window = open_window(first)
    session = window.session
    session.open_chat.open(older.id)
    assert (session.model.info.model, window.panel.cache.amount) == (first, "")
    assert session.open_chat.answerer == catalogue.display_name(second)
    assert "not loaded" in window.model_banner.notice.text
    configure(window)
    assert say(qtbot, window, "Hi").info.model == session.model.info.model == second

    session.open_chat.use_model(first)
    session.model.cancel()
    assert session.chat.settings.model == second
    use(qtbot, window, first)
    say(qtbot, window, "Hi")
    rows = window.transcript.rows
    assert [rows.layout(index)._state[0].is_by_another for index in (3, 5)] == [True, False]

    session.open_chat.open(imported.id)
    configure(window)
    assert say(qtbot, window, "Hi").info.model == first


def test_a_message_for_another_model_waits_for_the_other_chats(qtbot, open_window, tiny_model):
    second = str(tiny_model(seed=1))
    store_chats(other := chat_of("Hi", "Hello", settings=ChatSettings(model=second, max_tokens=4)))
    window = open_window()
    session = window.session
    configure(window)
    session.turns.started.connect(lambda turn: turn.set_paused(True), Qt.ConnectionType.SingleShotConnection)
    type_and_send(qtbot, window, "First")
    busy = session.turn
    session.open_chat.open(other.id)
    type_and_send(qtbot, window, "Second")
    assert session.outbox.obstacle(session.chat) == "Waiting for its model"
    session.open_chat.open(busy.chat.id)
    session.turns.toggle_pause()
    assert wait_for_reply(qtbot, window).status == "length"
    assert session.chats.get(other.id).path()[-1].info.model == second
    assert session.chat.settings.model == str(tiny_model())


def test_a_model_that_is_gone_is_not_downloaded_and_the_text_stays(qtbot, open_window, tiny_model, tmp_path):
    lost = shutil.copytree(tiny_model(), tmp_path / "lost")
    window = open_window(lost)
    session = window.session
    configure(window)
    reply = say(qtbot, window, "Hi")
    chat = session.chat
    session.open_chat.new()
    use(qtbot, window, tiny_model())
    shutil.rmtree(lost)
    session.open_chat.open(chat.id)
    type_and_send(qtbot, window, "Still there?")
    session.replies.regenerate(reply)
    assert (chat.draft, len(chat.nodes), session.model.phase) == ("Still there?", 2, "ready")
    assert "lost, is not on this machine" in window.banner.notice.text
    window.banner.notice.action[1]()
    assert say(qtbot, window, "").info.model == str(tiny_model())


def test_the_first_run_offers_the_best_model_and_a_quick_one(open_window, hub, monkeypatch):
    monkeypatch.setattr(catalogue, "installed_memory", lambda: 128 * 2**30)
    monkeypatch.setattr(catalogue, "expects_gpu", lambda: True)
    monkeypatch.setattr(catalogue, "expected_bandwidth", lambda: 546e9)
    best, quick = catalogue.recommended(), catalogue.quick_start()
    window = open_window(quick.id, wait=False, chosen=False)
    model = window.session.model
    for button, entry in ((window.welcome.button, best), (window.welcome.quick, quick)):
        assert model.phase == "absent" and button.isVisible() and entry.name in button.text()
        button.click()
        assert (model.options.model, model.phase) == (entry.id, "downloading")
        model.cancel()
