"""The real window, with real engines."""

from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QInputMethodEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractButton, QApplication, QScrollBar, QWidget

from cutaway.storage import paths
from cutaway.ui.widgets.theme import colour, theme
from cutaway_engine import Sampling
from driving import answer_sheet, click, configure, listed, say, type_and_send, wait_for_reply
from support import PROSE, SMOL, resident


def test_type_send_watch_stop_and_find_the_chat_again(qtbot, open_window):
    window = open_window(SMOL, wait=False)
    assert (window.windowTitle(), window.session.model.phase) == ("Cutaway", "absent")
    assert window.focusWidget() is window.composer.editor
    configure(window, sampling=Sampling(temperature=0, logit_bias={2: -100}), max_tokens=2000)
    type_and_send(qtbot, window, "Tell me a long story about a lighthouse.")  # before the model has loaded
    qtbot.waitUntil(lambda: window.session.turn is not None)
    reply, gauges = window.session.turn.reply, set()

    def watch():
        gauges.add((*window.panel.speed.figures, window.panel.cache.accessibleName()))
        return len(window.transcript.rows.layout(1).answer.source) > 80 and all(
            len(set(one)) > 2 for one in zip(*gauges, strict=True)
        )

    qtbot.waitUntil(watch, timeout=300_000)
    assert window.panel.memory.amount.endswith("MB")
    qtbot.keyClick(window.composer.editor, Qt.Key.Key_Escape)
    assert wait_for_reply(qtbot, window).status == "stopped"
    window.resize(1100, 700)
    qtbot.keyClicks(window.composer.editor, "half a thought")
    window.close()

    again = open_window(SMOL)
    assert listed(again) == ["Today", "Tell me a long story about a lighthouse."]
    stored = again.transcript.rows.nodes[1]
    assert (stored.content, stored.info.model) == (reply.content, SMOL)
    assert stored.info.stats.ttft_s > 0
    assert (again.composer.editor.text(), again.session.chat.settings.max_tokens) == ("half a thought", 2000)
    assert again.height() == 700
    configure(again, sampling=Sampling(temperature=0), max_tokens=4)
    qtbot.keyClick(again.composer.editor, Qt.Key.Key_Return)
    assert wait_for_reply(qtbot, again).info.stats.reused_tokens > 40


def test_first_run_downloads_on_a_click_and_can_be_cancelled(qtbot, open_window, hub, tiny_model):
    hub.publish("org/tiny", tiny_model())
    hub.share, hub.stall = 0.5, True
    window = open_window("org/tiny", wait=False, chosen=False)
    qtbot.wait(150)
    assert (window.welcome.button.text(), hub.requests) == ("Download tiny", [])
    window.welcome.button.click()
    qtbot.waitUntil(lambda: " of " in window.welcome.text.text(), timeout=60_000)
    window.welcome.button.click()
    assert window.session.model.phase == "absent"
    configure(window)
    type_and_send(qtbot, window, "typed meanwhile")
    assert len(window.queue.items) == 1
    hub.share, hub.stall = 1.0, False
    window.welcome.button.click()
    qtbot.waitUntil(lambda: window.session.model.phase in ("ready", "failed"), timeout=60_000)
    assert wait_for_reply(qtbot, window).status == "length"


def test_a_model_that_fails_says_why_and_another_can_be_chosen(qtbot, open_window, tiny_model, tmp_path):
    window = open_window(tmp_path, wait=False)
    qtbot.waitUntil(lambda: window.session.model.phase == "failed", timeout=60_000)
    assert ("no config.json" in window.welcome.text.text(), window.welcome.button.text()) == (True, "Try Again")
    window.session.model.choose(str(tiny_model(template="none")))
    qtbot.waitUntil(lambda: window.session.model.phase == "ready", timeout=60_000)
    assert "Base model" in window.header.badge.text()


def test_a_message_longer_than_the_window_is_refused_and_the_draft_stays(qtbot, open_window):
    window = open_window(window=128)
    assert say(qtbot, window, PROSE[:300]) is None
    assert window.composer.editor.text() == PROSE[:300]
    assert "holds 128" in window.banner.text.text()
    qtbot.waitUntil(lambda: window.composer.count.text() == "300 tokens · too long")
    window.banner.button.click()
    assert window.focusWidget() is window.panel.controls.rows["window"].number


def test_a_cut_reply_offers_continue(qtbot, open_window):
    window = open_window()
    configure(window)
    reply = say(qtbot, window, "hello")
    start = reply.content
    click(qtbot, window.transcript, 1, "continue")
    assert wait_for_reply(qtbot, window) is reply
    assert (reply.content[:16], len(reply.content)) == (start, 32)


def test_the_transcript_marks_where_memory_begins_and_pins_outlive_it(qtbot, open_window):
    window = open_window(window=192)
    configure(window)
    window.composer.system.click()
    answer_sheet(window, "Be brief.")
    window.session.pins.toggle(say(qtbot, window, "pinned question"))
    for turn in range(6):
        say(qtbot, window, f"question {turn}")
    text, rows = resident(window.session.engine)[1], window.transcript.rows
    assert "Be brief." in text
    assert "pinned question" in text
    settings = [rows.layout(index)._state[0] for index in range(0, 14, 2)]
    assert [not setting.forgotten for setting in settings] == [node.content in text for node in rows.nodes[::2]]
    assert sum(setting.memory_begins for setting in settings) == 1

    for node in rows.nodes[2:8:2]:
        window.session.pins.toggle(node)
        qtbot.wait(150)
    qtbot.waitUntil(lambda: "room for 144" in window.banner.text.text())
    assert [node.pinned for node in rows.nodes[2:8:2]] == [True, False, False]


def test_sliders_steer_the_running_reply_and_belong_to_their_chat(qtbot, open_window):
    window = open_window(speculate=False)
    configure(window, sampling=Sampling(logit_bias={64: 100, 65: 90}), max_tokens=30000)
    type_and_send(qtbot, window, "hello")
    reply, controls = window.session.turn.reply, window.panel.controls
    qtbot.waitUntil(lambda: len(reply.content) > 20)
    assert "b" not in reply.content
    controls.rows["frequency_penalty"].slider.setValue(80)
    qtbot.waitUntil(lambda: "b" in reply.content)
    window.composer.button.click()
    wait_for_reply(qtbot, window)
    first = window.session.chat.id
    window.session.open_chat.new()
    assert controls.rows["frequency_penalty"].number.value() == 0
    window.session.open_chat.open(first)
    assert controls.rows["frequency_penalty"].number.value() == 2
    controls.rows["frequency_penalty"].reset_button.click()
    assert window.session.chat.settings.sampling.frequency_penalty == 0


def test_the_wheel_does_not_move_a_slider(open_window):
    row = open_window(wait=False, chosen=False).panel.controls.rows["temperature"]
    for widget in (row.slider, row.number):
        buttons, keys, phase = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        QApplication.sendEvent(
            widget, QWheelEvent(QPointF(), QPointF(), QPoint(), QPoint(0, 240), buttons, keys, phase, False)
        )
    assert row.number.value() == 0.7


def test_the_draft_is_read_while_it_is_typed_unless_that_is_off(qtbot, open_window):
    window = open_window()
    configure(window)
    for enabled in (True, False):
        window.session.preferences.read_ahead = enabled
        window.composer.editor.setPlainText(PROSE[:400] if enabled else PROSE[400:800])
        qtbot.waitUntil(lambda: window.composer.count.text().startswith("400 tokens"))
        qtbot.wait(600)
        window.composer.button.click()
        assert (wait_for_reply(qtbot, window).info.stats.prefill_tokens < 20) == enabled


def test_enter_commits_an_input_methods_text_and_shift_enter_breaks_the_line(qtbot, open_window):
    window = open_window()
    editor = window.composer.editor
    qtbot.keyClicks(editor, "a")
    QApplication.sendEvent(editor, QInputMethodEvent("北京", []))
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    qtbot.keyClick(editor, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    assert (editor.text(), window.session.chat.nodes) == ("a北京\n", {})


def test_quitting_in_mid_reply_keeps_what_was_written(qtbot, open_window):
    window = open_window()
    configure(window, max_tokens=30000)
    type_and_send(qtbot, window, "hello")
    reply = window.session.turn.reply
    qtbot.waitUntil(lambda: len(reply.content) > 20)
    window.close()
    stored = open_window().session.chat.path()[-1]
    assert (stored.status, stored.content) == ("stopped", reply.content)
    assert [file for file in (paths.data_dir(), *paths.data_dir().rglob("*")) if file.stat().st_mode & 0o077] == []


def test_a_narrow_window_folds_its_sides_and_keeps_a_strip(qtbot, open_window):
    window = open_window()
    window.resize(720, 600)
    configure(window)
    say(qtbot, window, "hello")
    assert (window.sidebar.isHidden(), window.panel.isHidden(), window.width()) == (True, True, 720)
    assert window.panel.strip.isVisible()
    assert "First token" in window.panel.strip.text()
    window.resize(1360, 600)
    qtbot.waitUntil(lambda: window.panel.isVisible() and window.sidebar.isVisible())


def test_every_control_has_a_name(open_window):
    window = open_window()
    window.show_settings()
    unnamed = [
        widget
        for widget in window.findChildren(QWidget)
        if widget.focusPolicy() & Qt.FocusPolicy.TabFocus
        and not (widget.accessibleName() or widget.parent().accessibleName() or isinstance(widget, QScrollBar))
        and not (isinstance(widget, QAbstractButton) and widget.objectName().startswith(("qt_", "Scroll")))
    ]
    assert unnamed == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_meets_wcag_aa(qapp, monkeypatch, scheme):
    def luminance(name):
        channels = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour(name).getRgbF()[:3]]
        return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), channels, strict=True)) + 0.05

    monkeypatch.setattr(theme, "scheme", scheme)
    grounds = ["canvas", "sidebar", "panel", "card", "hover", "bubble"]
    pairs = [(ink, ground) for ink in ("text", "secondary", "dim", "accent", "ok", "error") for ground in grounds]
    pairs += [(ink, "code") for ink in ("keyword", "string", "function", "number", "dim")]
    for ink, ground in [*pairs, ("on_accent", "accent"), ("text", "selection"), ("text", "tint_strong")]:
        darker, lighter = sorted((luminance(ink), luminance(ground)))
        assert lighter / darker >= 4.5, (ink, ground)


def test_reasoning_folds_and_thinking_has_a_switch(qtbot, open_window, tiny_model, script):
    window = open_window(tiny_model(template="opens thinking"))
    script(window.session.engine, "let me see</think>Yes", "No")
    window.session.open_chat.set_settings(replace(window.session.chat.settings, max_tokens=64))
    reply = say(qtbot, window, "hello")
    assert (reply.reasoning, reply.content, reply.info.reasoning_s > 0) == ("let me see", "Yes", True)
    layout = window.transcript.rows.layout(1)
    assert len(list(layout.texts())) == 1
    click(qtbot, window.transcript, 1, "fold")
    assert len(list(layout.texts())) == 2
    window.composer.think.click()
    reply = say(qtbot, window, "again")
    assert (reply.reasoning, reply.content) == ("", "No")


def test_three_more_answers_are_versions_from_one_reading(qtbot, open_window):
    window = open_window()
    configure(window)
    first = say(qtbot, window, "hello there")
    window.session.replies.more_answers(first)
    wait_for_reply(qtbot, window)
    chat = window.session.chats.saved.load(window.session.chat.id)
    _, *more = chat.children()[first.parent]
    assert [node.status for node in more] == ["length"] * 3
    assert len({node.content for node in more}) == 3
    assert all(len(node.trace.steps) == 16 and node.info.stats.prefill_tokens <= 2 for node in more)
