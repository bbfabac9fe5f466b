"""Several chats answering at once, and gauges that are those of the chat that is shown."""

import json
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt

import samples
from cutaway.chats.reply_info import ReplyInfo
from cutaway.ui.state.readings import Readings
from cutaway_engine import Prefill, Sampling, Stats, Token, Waiting
from driving import configure, contents, finish_edit, say, sidebar_states, type_and_send, wait_for_reply
from support import PROSE, on_engine, request, write_adapter

ENDLESS = 30000


@pytest.fixture
def window(open_window):
    window = open_window(speculate=False)
    window.session.preferences.read_ahead = False
    return window


def start(qtbot, window, text, /, *, private=False, **settings):
    """A reply in a new chat, which goes on until it is stopped. Returns the chat and the reply."""
    window.session.open_chat.new(private=private)
    configure(window, **{"max_tokens": ENDLESS} | settings)
    type_and_send(qtbot, window, text)
    reply = window.session.turn.reply
    grows(qtbot, reply)
    qtbot.waitUntil(lambda: window.panel.state.text() == "•  Writing")
    return window.session.chat, reply


def grows(qtbot, *replies):
    before = [len(reply.content) for reply in replies]
    qtbot.waitUntil(
        lambda: all(len(reply.content) > length + 3 for reply, length in zip(replies, before, strict=True)),
        timeout=60_000,
    )


def press_escape(qtbot, window):
    qtbot.keyClick(window.composer.editor, Qt.Key.Key_Escape)


def cache_says(qtbot, window, *words):
    """Returns the tokens that the gauge counts."""
    gauge = window.panel.cache
    qtbot.waitUntil(lambda: all(word in gauge.accessibleName() for word in words), timeout=30_000)
    return int(gauge.amount.replace(",", ""))


def test_each_chat_has_its_own_reply_stop_and_gauges(qtbot, window):
    session = window.session
    first, one = start(qtbot, window, "first")
    session.open_chat.new()
    assert (window.composer.button.accessibleName(), window.panel.speed.figures) == ("Send", ("–", "–"))
    assert (window.panel.state.text(), window.panel.elsewhere.text()) == ("•  Ready", "Also running: 1 other chat")
    press_escape(qtbot, window)
    _, two = start(qtbot, window, "second", private=True, window=512)
    grows(qtbot, one, two)
    assert sidebar_states(window) == {"first": "Answering", "second": "Answering"}
    cache_says(qtbot, window, "of 512 tokens")

    press_escape(qtbot, window)
    qtbot.waitUntil(lambda: sidebar_states(window) == {"first": "Answering"})
    grows(qtbot, one)
    assert two.status == "stopped"
    session.open_chat.open(first.id)
    assert window.panel.cache.total != " of 512 tokens"
    assert window.panel.speed.figures[0] == f"{one.trace.steps[0].at_s:.2f}"
    window.composer.button.click()
    assert wait_for_reply(qtbot, window).status == "stopped"
    assert (sidebar_states(window), window.panel.elsewhere.isHidden()) == ({}, True)


def test_pause_sliders_and_candidates_reach_only_the_shown_chat(qtbot, window):
    session = window.session
    session.lens.set_enabled(True)
    first, one = start(qtbot, window, "first", sampling=Sampling(logit_bias={64: 100}))
    _, two = start(qtbot, window, "second", sampling=Sampling(logit_bias={66: 100}))
    configure(window, sampling=Sampling(logit_bias={67: 100}))
    qtbot.waitUntil(lambda: "d" in two.content)
    session.open_chat.open(first.id)
    window.composer.pause.click()
    assert sidebar_states(window) == {"first": "Paused", "second": "Answering"}
    grows(qtbot, two)
    qtbot.waitUntil(lambda: session.lens.exact and session.lens.focus == (one, len(one.content) - 1))
    assert [candidate.piece for candidate in session.lens.candidates if candidate.sampled > 0.9] == ["a"]
    assert (set(one.content), one.info.steered, two.info.steered) == ({"a"}, False, True)


def test_a_queue_waits_only_for_its_own_chat_and_a_refusal_is_told_there(qtbot, window):
    session = window.session
    first, _ = start(qtbot, window, "first")
    configure(window, window=128)
    type_and_send(qtbot, window, PROSE[:200])
    session.open_chat.new()
    configure(window)
    type_and_send(qtbot, window, "second")
    qtbot.waitUntil(lambda: session.turn is None, timeout=60_000)
    session.replies.regenerate(session.chat.path()[-1])
    qtbot.waitUntil(lambda: session.turn is None, timeout=60_000)
    assert (len(session.chat.nodes), first.queued, window.queue.items) == (3, [PROSE[:200]], [])

    session.turns.stop_in(first.id)
    wait_for_reply(qtbot, window)
    assert (window.banner.notice, window.composer.editor.text()) == (None, "")
    session.open_chat.open(first.id)
    assert ("holds 128" in window.banner.notice.text, window.composer.editor.text()) == (True, PROSE[:200])


def test_each_chat_waits_for_its_own_approval(qtbot, open_window, tiny_model, script):
    window = open_window(tiny_model(template="json calls"))
    session = window.session
    session.preferences.searxng = "http://search.invalid"
    calls = [json.dumps({"name": "search_web", "arguments": {"query": query}}) for query in ("tides", "moons")]
    script(session.engine, *(f"<tool_call>{call}</tool_call>" for call in calls), "Very well")
    chats = []
    for text in ("first", "second"):
        session.open_chat.new()
        configure(window, max_tokens=400, web=True)
        type_and_send(qtbot, window, text)
        qtbot.waitUntil(lambda text=text: sidebar_states(window).get(text) == "Waiting for you", timeout=60_000)
        chats.append(session.chat)
    assert "moons" in window.approval.text.text()
    window.approval.deny.click()
    qtbot.waitUntil(lambda: sidebar_states(window) == {"first": "Waiting for you"}, timeout=60_000)
    assert (contents(window)[-1], window.approval.allow.isHidden()) == ("Very well", True)
    window.approval.visit.click()
    assert (session.chat, "tides" in window.approval.text.text()) == (chats[0], True)
    session.open_chat.open(chats[1].id)
    session.deletions.delete(chats[0].id)
    assert window.approval.isHidden()


def test_a_new_model_does_not_finish_a_turn_in_the_old_ones_name(qtbot, open_window, tiny_model, script):
    window = open_window(tiny_model(template="json calls"))
    session = window.session
    session.preferences.searxng = "http://search.invalid"
    call = json.dumps({"name": "search_web", "arguments": {"query": "tides"}})
    script(session.engine, f"<tool_call>{call}</tool_call>")
    configure(window, max_tokens=400, web=True)
    type_and_send(qtbot, window, "first")
    qtbot.waitUntil(window.approval.isVisible, timeout=60_000)
    session.open_chat.use_model(str(tiny_model()))
    window.approval.deny.click()
    reply = wait_for_reply(qtbot, window)
    assert (reply.status, reply.content, "model was changed" in reply.info.error) == ("failed", "", True)


def test_deleting_a_busy_chat_stops_that_reply_alone(qtbot, window):
    session = window.session
    first, one = start(qtbot, window, "first")
    type_and_send(qtbot, window, "queued")
    _, two = start(qtbot, window, "second")
    session.deletions.delete(first.id)
    qtbot.waitUntil(lambda: session.turns.of(first) is None, timeout=30_000)
    grows(qtbot, two)
    session.deletions.undo()
    assert sidebar_states(window) == {"second": "Answering"}
    stored = session.chats.saved.load(first.id)
    assert (stored.path()[-1].status, stored.path()[-1].content, stored.draft) == ("stopped", one.content, "queued")


@pytest.mark.parametrize("how", ["quit", "reload"])
def test_every_reply_is_saved_when_the_window_or_the_model_goes(qtbot, window, open_window, how):
    started = [start(qtbot, window, text) for text in ("first", "second", "third")]
    if how == "reload":
        for turn in window.session.turns.all[:2]:
            turn.set_paused(True)
        window.session.model.load()
        grows(qtbot, started[2][1])
        assert window.panel.state.text() == "•  Writing"
        assert "Waiting for the reply in “third”" in window.model_banner.notice.text
        press_escape(qtbot, window)
        wait_for_reply(qtbot, window)
        assert "another chat stopped" in window.banner.notice.text
    window.close()
    chats = open_window(wait=False).session.chats
    for chat, reply in started:
        stored = chats.get(chat.id).path()[-1]
        assert (stored.status, stored.content) == ("stopped", reply.content)


@pytest.mark.parametrize("how", ["cancel", "choose it again"])
def test_a_change_of_model_that_waits_can_be_taken_back(qtbot, window, tiny_model, how):
    session = window.session
    old = session.model.options.model
    first, one = start(qtbot, window, "first")
    _, two = start(qtbot, window, "second")
    session.turns.toggle_pause()
    stream = session.engine.generate(request("Hello", guest=True, max_tokens=ENDLESS))
    stream.pause()
    session.open_chat.new()
    session.open_chat.use_model(str(tiny_model("qwen3")))
    configure(window)
    for text in ("third", "fourth"):
        type_and_send(qtbot, window, text)
    grows(qtbot, one)
    assert "the reply in “first” before" in window.model_banner.notice.text
    assert (window.panel.state.text(), sidebar_states(window)["third"]) == ("•  Waiting to load", "Queued")
    qtbot.waitUntil(lambda: "Other chats" in window.panel.memory.accessibleName())
    third = session.chat
    session.open_chat.open(first.id)
    assert (window.panel.state.text(), window.panel.elsewhere.text()) == ("•  Writing", "")
    session.open_chat.open(third.id)

    window.model_banner.button.click() if how == "cancel" else session.open_chat.use_model(old)
    qtbot.waitUntil(lambda: session.turn is None, timeout=30_000)
    assert (contents(window), window.composer.editor.text()) == ([], "third\n\nfourth")
    session.turns.stop_in(first.id)
    session.outbox.send()
    qtbot.waitUntil(lambda: session.turn is None, timeout=30_000)
    reply = third.path()[-1]
    assert (reply.status, reply.info.model, session.engine.loaded().result().model) == ("length", old, old)
    assert (two.status, stream.stopped, window.panel.state.text()) == ("writing", False, "•  Ready")


def test_a_cancel_that_comes_too_late_loads_the_old_model_again(qtbot, window, tiny_model):
    session = window.session
    old = session.model.info
    session.open_chat.use_model(str(tiny_model("qwen3")))
    session.engine.loaded().result()  # the window has heard nothing of it yet
    session.model.cancel()
    qtbot.waitUntil(lambda: session.model.info is not None and session.model.info is not old, timeout=30_000)
    assert session.model.info.model == session.engine.loaded().result().model == old.model


def test_a_check_and_an_edit_wait_for_the_reply(qtbot, window):
    session = window.session
    chat, reply = start(qtbot, window, "first")
    session.checks.check(reply)
    assert (session.checks.running, window.banner.notice.text) == (None, "A reply is still being written.")
    window.banner.dismiss()
    window.transcript_actions.edit(chat.path()[0])
    finish_edit(window, "second")
    grows(qtbot, reply)
    assert (window.transcript_actions.editor.is_open, window.composer.editor.text()) == (True, "")
    window.banner.button.click()
    wait_for_reply(qtbot, window)
    configure(window)
    window.transcript_actions.editor.accept()
    assert (wait_for_reply(qtbot, window).status, contents(window)[0]) == ("length", "second")


def test_read_it_all_is_background_work_and_adds_no_turns_to_the_inspector(qtbot, open_window, tmp_path):
    window = open_window(window=1400)
    session = window.session
    configure(window)
    session.documents.attach([samples.write(tmp_path / "notes", long=PROSE * 60)])
    session.replies.read_it_all(say(qtbot, window, "Who?"))
    qtbot.waitUntil(lambda: bool(session.memory.shares["Background"]), timeout=30_000)
    assert "no longer listed" not in window.panel.memory.detail()
    view = window.show_inspector("Prompt").prompt
    qtbot.waitUntil(lambda: "is being written" in view.summary.text(), timeout=30_000)
    text = "".join(piece.text for piece in view._pieces)
    assert (text.count("user"), text.count("assistant")) == (1, 1)


def test_another_adapter_or_model_waits_for_the_other_chats(qtbot, window, tiny_model, monkeypatch, tmp_path):
    session = window.session
    folder = write_adapter(tmp_path / "adapter")
    monkeypatch.setattr(session.model, "adapter_for", lambda settings: folder if settings.adapter else None)
    configure(window)
    reply = say(qtbot, window, "second")
    second = session.chat
    first, one = start(qtbot, window, "first")
    session.open_chat.open(second.id)
    session.replies.regenerate(reply, model=str(tiny_model("qwen3")))
    assert "other chats’ replies" in window.banner.notice.text
    configure(window, adapter="mine")
    type_and_send(qtbot, window, "again")
    grows(qtbot, one)
    assert sidebar_states(window) == {"first": "Answering", "second": "Queued"}
    session.turns.stop_in(first.id)
    assert (wait_for_reply(qtbot, window).status, session.model.taught) == ("length", folder)


def test_the_cache_gauge_shows_what_the_next_reply_will_find(qtbot, window, open_window):
    session = window.session
    configure(window)
    say(qtbot, window, PROSE[:100])
    chat = session.chat
    session.open_chat.new()
    assert window.panel.cache.amount == ""
    assert cache_says(qtbot, window, "Nothing forgotten") < 20
    session.open_chat.open(chat.id)
    found = cache_says(qtbot, window, "in memory")
    assert say(qtbot, window, "More").info.stats.reused_tokens == found > 100

    window.close()
    window = open_window()
    window.session.preferences.read_ahead = False
    found = cache_says(qtbot, window, "on disk")
    assert say(qtbot, window, "More").info.stats.reused_tokens == found
    window.session.messages.delete(window.session.chat.path()[0], whole_version=False)
    assert cache_says(qtbot, window, "not read yet") == 0


def test_an_edited_reply_has_no_speed_and_is_not_in_the_cache(qtbot, window):
    configure(window)
    reply = say(qtbot, window, PROSE[:100])
    before = cache_says(qtbot, window, "in memory")
    window.session.replies.edit(reply, "1 2 3")
    assert window.panel.speed.figures == ("–", "–")
    qtbot.waitUntil(lambda: 0 < int(window.panel.cache.amount or 0) < before - 10, timeout=30_000)
    found = cache_says(qtbot, window, "in memory")
    assert say(qtbot, window, "More").info.stats.reused_tokens == found


def test_the_cache_gauge_and_the_line_in_the_transcript_agree(qtbot, window):
    session = window.session
    configure(window, window=192)
    for turn in range(6):
        say(qtbot, window, f"question {turn}")
    chat = session.chat
    session.open_chat.new()
    session.open_chat.open(chat.id)
    assert "Nothing forgotten" not in window.panel.cache.accessibleName()
    assert cache_says(qtbot, window, "of 192", "tokens forgotten") and window.transcript.rows.remembered_from
    configure(window, window=1024)
    cache_says(qtbot, window, "of 1,024", "Nothing forgotten")
    assert window.transcript.rows.remembered_from == 0


def test_the_memory_gauge_shows_who_holds_what(qtbot, window):
    session = window.session
    gauge = window.panel.memory
    chats = []
    for text in ("zanzibar", "timbuktu"):
        session.open_chat.new()
        configure(window)
        say(qtbot, window, text)
        chats.append(session.chat)
    session.engine.generate(request(PROSE[:200], guest=True, client="editor")).result()
    qtbot.waitUntil(lambda: "Programs" in gauge.accessibleName(), timeout=30_000)
    assert all(name in gauge.detail() for name in ("This chat", "“zanzibar”", "“editor”"))
    shares = session.memory.shares
    amount = gauge.amount
    session.open_chat.new()
    assert session.memory.shares == shares | {
        "This chat": 0,
        "Other chats": shares["This chat"] + shares["Other chats"],
    }
    assert gauge.amount == amount

    session.deletions.delete(chats[0].id)
    assert ("zanzibar" in gauge.detail(), "timbuktu" in gauge.detail()) == (False, True)
    session.deletions.make_final()
    qtbot.waitUntil(lambda: session.memory.shares["Other chats"] == shares["This chat"], timeout=30_000)


def test_a_check_is_shown_in_its_own_chat_and_escape_stops_it(qtbot, window):
    session = window.session
    configure(window)
    reply = say(qtbot, window, "When?")
    chat = session.chat
    configure(window, max_tokens=100_000)
    reply.info |= ReplyInfo(stats=replace(reply.info.stats, completion_tokens=50_000))
    session.checks.check(reply)
    assert (window.panel.state.text(), sidebar_states(window)) == ("•  Checking", {"When?": "Checking"})
    qtbot.waitUntil(lambda: window.banner.notice is not None)
    session.open_chat.new()
    press_escape(qtbot, window)
    session.idle.timer.timeout.emit()
    assert (window.banner.notice, window.panel.elsewhere.text()) == (None, "Also running: 1 check")
    session.open_chat.open(chat.id)
    assert ("Checking" in window.banner.notice.text, session.model.phase) == (True, "ready")
    qtbot.wait(300)
    assert session.checks.running
    press_escape(qtbot, window)
    qtbot.waitUntil(lambda: window.panel.state.text() == "•  Ready", timeout=30_000)
    assert (reply.info.check, window.banner.notice) == (None, None)


def test_a_reply_that_waits_for_memory_says_so_and_goes_on(qtbot, window):
    session = window.session
    on_engine(session.engine, lambda resident: setattr(resident.admission, "budget_bytes", 1))
    first, _ = start(qtbot, window, "first")
    session.open_chat.new()
    configure(window)
    type_and_send(qtbot, window, "second")
    qtbot.waitUntil(lambda: window.panel.state.text() == "•  Waiting its turn", timeout=30_000)
    assert (window.transcript.rows.live[0], contents(window)[-1]) == ("Waiting its turn", "")
    session.turns.stop_in(first.id)
    assert wait_for_reply(qtbot, window).status == "length"


def test_watching_the_memory_does_not_keep_the_model_wired(qtbot, open_window, monkeypatch):
    monkeypatch.setattr("cutaway.ui.state.memory._AT_REST_MS", 10)
    monkeypatch.setattr("cutaway_engine.jobs.scheduler.UPKEEP_SECONDS", 0.05)
    monkeypatch.setattr("cutaway_engine.models.manager.UNWIRE_AFTER_SECONDS", 0.5)
    open_window()
    released = []
    monkeypatch.setattr("cutaway_engine.device.release_memory", lambda: released.append(True))
    qtbot.waitUntil(lambda: bool(released), timeout=10_000)


def test_a_wait_does_not_pass_for_slow_writing():
    readings = Readings(phase="waiting")

    def write(*times):
        for at in times:
            readings.take(Token(id=1, text="a", reasoning="", at_s=at))

    write(1.0, 1.25)
    readings.take(Waiting())
    assert (readings.phase, readings.speed) == ("waiting its turn", None)
    readings.take(Prefill(done=0, total=8, seconds_left=1))
    write(9.0, 9.25)
    assert (readings.phase, readings.ttft_s, list(readings.speeds)) == ("writing", 1.0, [4, 4])


def test_a_reply_that_shared_its_passes_does_not_set_the_models_speed(window):
    stats = Stats(completion_tokens=41, decode_passes=40, decode_tps=10)
    window.session.model.record_speed(stats)
    window.session.model.record_speed(replace(stats, decode_tps=4, shared_passes=30))
    assert list(window.session.preferences.speeds.values()) == [10]
