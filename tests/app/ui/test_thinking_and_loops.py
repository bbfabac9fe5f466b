"""A reply always arrives: the thinking budget, Answer Now and the loop guard, through the real window."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QGuiApplication

from circling import BEFORE, CIRCLE, WAY_OUT
from cutaway.answering.recording import Recording
from cutaway.chats.editing import reply_before
from cutaway.chats.reply_info import RepeatMark, ReplyInfo
from cutaway.chats.tree import Node
from cutaway.settings import ChatSettings
from cutaway.ui.chat.transcript.boxes import Box
from cutaway.ui.engine_panel.controls import Controls
from cutaway_engine import Logprob, Rewind, Sampling, Stats, Token
from driving import click, configure, say, spot, type_and_send, wait_for_reply


@pytest.fixture
def captions(monkeypatch):
    """The labels of a message, which are painted and so cannot be read back."""
    written = []
    caption = Box.caption
    monkeypatch.setattr(
        Box, "caption", lambda box, text, *rest, **more: written.append(text) or caption(box, text, *rest, **more)
    )

    def of(window, index):
        written.clear()
        window.transcript.rows.layout(index, refresh=True)
        return list(written)

    return of


def tips(window, index):
    return [found.tip for _, _, box in window.transcript.rows.layout(index).boxes for found in box.spots]


def begin_paused(qtbot, window):
    turns = window.session.turns
    turns.started.connect(lambda turn: turn.set_paused(True), Qt.ConnectionType.SingleShotConnection)
    type_and_send(qtbot, window, "Why?")
    qtbot.waitUntil(lambda: bool(turns.shown.reply.reasoning or turns.step()), timeout=30_000)
    return turns.shown.reply


@pytest.mark.parametrize(
    ("limit", "budget", "applied"), [(4096, None, 2730), (4096, 0, 0), (4096, 9999, 3840), (30, 30, 20), (1, 5, 0)]
)
def test_no_budget_takes_the_whole_limit(limit, budget, applied):
    assert ChatSettings(max_tokens=limit, thinking_budget=budget).applied_thinking_budget == applied


def test_the_budget_ends_the_thought_and_its_slider_is_only_for_thinking(qtbot, open_window, tiny_model, captions):
    window = open_window(tiny_model(template="opens thinking"))
    slider = window.findChild(Controls).rows["thinking_budget"]
    configure(window, max_tokens=30)
    assert (slider.isHidden(), slider.number.value()) == (False, 20)
    reply = say(qtbot, window, "Why?")
    assert (len(reply.reasoning.strip()), bool(reply.content)) == (20, True)
    title, why = captions(window, 1)[:2]
    assert title.startswith("Thought for") and why == "Cut short at its budget"
    slider.number.setValue(5)
    assert len(say(qtbot, window, "And?").reasoning.strip()) == 5
    slider.reset_button.click()
    assert window.session.chat.settings.thinking_budget is None

    for settings in ({"thinking": False}, {"thinking": True, "server": "Studio"}):
        configure(window, **settings)
        assert slider.isHidden()
    assert window.findChild(Controls).loop_guard.isHidden()


def test_answer_now_reaches_only_the_shown_chat_and_ends_a_pause(qtbot, open_window, tiny_model, captions):
    window = open_window(tiny_model(template="opens thinking"))
    [item] = [action for action in window.findChildren(QAction) if action.text() == "Answer Now"]
    configure(window, max_tokens=60)
    first_chat, first = window.session.chat, begin_paused(qtbot, window)
    window.session.open_chat.new()
    assert not item.isEnabled()
    configure(window, max_tokens=60)
    second = begin_paused(qtbot, window)
    qtbot.waitUntil(lambda: "Answer Now" in captions(window, 1))
    click(qtbot, window.transcript, 1, "answer now")
    qtbot.waitUntil(lambda: window.session.turn is None, timeout=30_000)
    assert second.content and "Cut short by Answer Now" in captions(window, 1)
    with pytest.raises(LookupError):
        spot(window.transcript, 1, "answer now")
    assert (first.content, first.info.thought_cut, item.isEnabled()) == ("", None, False)

    window.session.open_chat.open(first_chat.id)
    item.trigger()
    assert wait_for_reply(qtbot, window).info.thought_cut == "asked"


def test_a_repeat_leaves_the_screen_and_its_mark_survives_a_restart(qtbot, open_window, lead):
    window = open_window()
    configure(window, max_tokens=300, sampling=Sampling(temperature=0))
    lead(window.session.engine)
    reply = say(qtbot, window, "Go")
    assert reply.content == BEFORE + WAY_OUT and reply.trace.covers(reply.content)
    assert f"Took back {reply.info.stats.rewound_tokens} " in reply.info.account()
    assert not reply_before(reply, 10).info.repeats

    window.quit_now()
    window = open_window()
    assert window.session.chat.path()[-1].info.repeats == (RepeatMark(offset=len(BEFORE)),)
    assert "It began to repeat itself here, and went another way." in tips(window, 1)
    window.transcript.selectAll()
    window.transcript.copy()
    assert QGuiApplication.clipboard().text().strip().endswith(reply.content)

    window.findChild(Controls).loop_guard.click()
    assert say(qtbot, window, "Again").content == CIRCLE[:300]


def test_each_sample_takes_back_only_its_own_tokens():
    def token(sample, text="", reasoning=""):
        return Token(
            id=1,
            logprob=Logprob(id=1, piece="x", logprob=-1.0),
            sample=sample,
            at_s=1.0,
            text=text,
            reasoning=reasoning,
        )

    rewind = Rewind(tokens=1, text=0, reasoning=2, sample=1)
    events = [token(sample, reasoning=thought) for thought in ("a", "bb") for sample in (0, 1)]
    events += [rewind, token(1, text="c"), token(1, text="dd"), replace(rewind, text=2, reasoning=0)]
    events += [Rewind(tokens=0, text=0, reasoning=0, sample=0)]
    replies = [Node("assistant"), Node("assistant")]
    for sample, reply in enumerate(replies):
        recording = Recording(reply, "model", ChatSettings())
        for event in events:
            recording.take(event, 0, sample)
        recording.close()
    assert [(reply.reasoning, reply.content, len(reply.trace.steps)) for reply in replies] == [
        ("abb", "", 2),
        ("a", "c", 2),
    ]
    assert [reply.info.repeats for reply in replies] == [
        (),
        (RepeatMark(offset=1, in_reasoning=True), RepeatMark(offset=1)),
    ]


def test_a_branch_at_the_answers_first_token_keeps_the_thoughts_heading(qtbot, open_window, tiny_model):
    window = open_window(tiny_model(template="opens thinking"))
    configure(window, max_tokens=30, thinking_budget=6)
    reply = say(qtbot, window, "Why?")
    first = next(place for place, step in enumerate(reply.trace.steps) if step.text_end)
    assert [reply_before(reply, place).info.thought_cut for place in (2, first)] == [None, "budget"]


def test_a_reply_that_was_stopped_before_it_began_has_one_line_under_it(qtbot, open_window, captions):
    window = open_window()
    configure(window)
    reply = say(qtbot, window, "Hi")
    reply.info |= ReplyInfo(stats=Stats(prompt_tokens=9, prefill_tokens=9))
    assert "\n" in reply.info.account()
    assert not any("\n" in caption for caption in captions(window, 1))
