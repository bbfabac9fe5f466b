import json
from dataclasses import replace

import mlx.core as mx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QCheckBox

import tiny
from cutaway.chats.estimate import estimate
from cutaway.chats.trace import Step, Trace
from cutaway.ui.inspector.timeline import pass_speeds, phases
from cutaway.ui.inspector.tints import span_of
from cutaway_engine import Sampling
from cutaway_engine.generation.sampling import distribution
from driving import configure, point_at, say, type_and_send, wait_for_reply
from support import SMOL, request, tokens_of

LEFT = Qt.MouseButton.LeftButton


def test_a_trace_is_small_and_comes_back(smol):
    trace = Trace()
    asked = request(
        "Tell a story about a fox.", max_tokens=80, top_logprobs=10, sampling=Sampling(seed=1, logit_bias={2: -100})
    )
    for token in tokens_of(smol.generate(asked)):
        trace.add(token, drafted=token.id % 2 == 0, rotated=token.id % 3 == 0)
    packed = trace.encode()
    assert len(packed) < 100 * len(trace.steps)
    back = Trace.decode(packed)
    assert back.pieces == trace.pieces
    for found, step in zip(back.steps, trace.steps, strict=True):
        assert replace(found, logprob=0, top=(), at_s=0) == replace(step, logprob=0, top=(), at_s=0)
        assert (found.logprob, found.at_s) == pytest.approx((step.logprob, step.at_s), abs=1e-3)
        assert dict(found.top) == pytest.approx(dict(step.top), abs=0.09)
    with pytest.raises(ValueError, match="damaged"):
        Trace.decode(packed[:-40])


@given(
    st.permutations([3.0, 1.9, 1.3, 0.7, -0.4, -2.1]),
    st.builds(
        Sampling,
        temperature=st.sampled_from([0, 0.5, 1, 2]),
        top_k=st.integers(0, 6),
        top_p=st.sampled_from([0, 0.3, 0.8, 0.95, 1]),
        min_p=st.sampled_from([0, 0.05, 0.3, 1]),
    ),
)
def test_with_no_tail_the_estimate_is_the_samplers_distribution(logits, sampling):
    logprobs = (mx.array(logits) - mx.logsumexp(mx.array(logits))).tolist()
    step = Step(0, logprobs[0], tuple(enumerate(logprobs)), 0, 0, 0)
    found = {
        entry.id: entry.sampled for entry in estimate(step, dict.fromkeys(range(6), ""), sampling) if entry.sampled
    }
    ids, weights = distribution(mx.array(logits), sampling)
    shares = weights / weights.sum()
    assert found == pytest.approx({i: p for i, p in zip(ids.tolist(), shares.tolist(), strict=True) if p}, abs=1e-4)


def test_tints_hover_branch_and_the_stored_chart(qtbot, open_window):
    window = open_window(SMOL)
    configure(window, sampling=Sampling(temperature=0), max_tokens=14)
    reply, view = say(qtbot, window, "Describe the sea."), window.transcript
    assert view.tints(reply, 0, 999) == []
    window.header.confidence.click()
    unsure = [index for index, step in enumerate(reply.trace.steps) if step.probability < 0.7]
    assert [mark[:2] for mark in view.tints(reply, 0, 999)] == [
        span_of(reply, reply.trace, index) for index in unsure
    ]
    index = next(index for index in unsure if index > 2)
    start, end = span_of(reply, reply.trace, index)
    assert reply.content[start:end] == reply.trace.pieces[reply.trace.steps[index].id].strip()

    qtbot.mouseMove(view.viewport(), point_at(view, 1, start))
    popover = window.tints.popover
    qtbot.waitUntil(popover.isVisible)
    second = popover.entries[1]
    qtbot.mouseClick(popover, LEFT, pos=QPoint(60, 36 + 45))
    branch = wait_for_reply(qtbot, window)
    assert branch.content.startswith(reply.content[: reply.trace.ends_before(index)[0]] + second.piece)
    assert (branch.parent, branch.info.stats.prefill_tokens) == (reply.parent, 1)
    window.close()

    window = open_window(SMOL, wait=False)
    window.session.model.cancel()
    view = window.transcript
    view.setFocus()
    for key in (Qt.Key.Key_Up, Qt.Key.Key_Right, Qt.Key.Key_Right):
        qtbot.keyClick(view, key)
    card = window.candidates
    assert (window.session.lens.selected[1], card.quality.text().startswith("Approximate")) == (1, True)
    assert sum(bool(row[2]) for row in card.chart.rows) == 1
    window.panel.controls.rows["temperature"].number.setValue(1)
    qtbot.waitUntil(lambda: all(row[2] for row in card.chart.rows))
    approximate = [row[2] for row in card.chart.rows]
    card.recompute.click()
    qtbot.waitUntil(lambda: card.quality.text() == "Exact", timeout=120_000)
    assert [row[2] for row in card.chart.rows] == pytest.approx(approximate, abs=0.02)


def test_stepping_with_an_exact_chart_then_branching_from_the_keyboard(qtbot, open_window):
    window = open_window()
    window.header.confidence.click()
    configure(window, sampling=Sampling(logit_bias=tiny.LETTERS), max_tokens=30000)
    type_and_send(qtbot, window, "hello")
    reply = window.session.turn.reply
    qtbot.waitUntil(lambda: len(reply.content) > 3)
    window.composer.pause.click()
    qtbot.wait(200)
    count = len(reply.content)
    window.composer.step.click()
    qtbot.waitUntil(lambda: window.session.lens.exact and window.session.lens.focus == (reply, count))
    assert (len(reply.content), window.panel.state.text().endswith("Paused")) == (count + 1, True)
    window.panel.controls.rows["top_k"].number.setValue(2)
    qtbot.waitUntil(lambda: sum(bool(entry.sampled) for entry in window.session.lens.candidates) == 2)
    assert len(reply.content) == count + 1

    configure(window)
    window.transcript.setFocus()
    for key in (Qt.Key.Key_Up, Qt.Key.Key_Right, Qt.Key.Key_Down, Qt.Key.Key_Return):
        qtbot.keyClick(window.transcript, key)
    qtbot.waitUntil(lambda: window.session.chat.leaf != reply.id)
    assert (reply.status, len(wait_for_reply(qtbot, window).trace.steps)) == ("stopped", 16)


def test_the_inspector(qtbot, open_window, tiny_model):
    window = open_window(tiny_model("qwen3_5_moe"), window=128, wait=False)
    configure(window, max_tokens=120)
    reply = say(qtbot, window, "hello")
    inspector = window.show_inspector("Timeline", reply)
    assert all(seconds > 0 for _, _, seconds in phases(reply)[::3])
    assert any(step.rotated for step in reply.trace.steps)
    assert not inspector.grab().isNull()
    window.show_inspector("Prompt")
    qtbot.waitUntil(lambda: "no longer fit" in inspector.prompt.summary.text())
    assert inspector.prompt.text.toPlainText().startswith("<|open|>user")
    inspector.prompt.findChild(QCheckBox).click()
    assert inspector.prompt.text.toPlainText().startswith("<|open|>256 u84 ")
    window.show_inspector("Tokenizer")
    inspector.sample.setPlainText("a北")
    qtbot.waitUntil(lambda: inspector.tokens.summary.text().startswith("4 tokens for 2 characters"))
    assert inspector.tokens.text.toPlainText().count("+") == 2

    window.header.confidence.click()
    window.show_inspector("Attention")
    window.session.lens.select((reply, 3))
    qtbot.waitUntil(lambda: "hello" in inspector.attention.text.toPlainText())
    inspector.layer.setCurrentIndex(1)
    inspector.layer.activated.emit(1)
    assert "has no attention" in inspector.attention.summary.text()
    assert "went to experts" in inspector.attention.summary.text()


def test_the_tokens_command(cutaway):
    text = "Hello 👩 <|im_end|>"
    found = json.loads(cutaway("tokens", "--model", SMOL, text, "--json"))
    assert ("".join(found["pieces"]), len(found["pieces"]), 2 in found["ids"]) == (text, len(found["ids"]), False)


def test_tokens_of_one_pass_share_its_time():
    assert pass_speeds([1, 1.5, 2, 2, 2]) == [(1.5, 2), (2, 6)]


def test_a_damaged_trace_is_worked_out_again(qtbot, open_window):
    window = open_window()
    configure(window)
    reply = say(qtbot, window, "hello")
    recorded = reply.trace
    reply.trace, reply.packed_trace = None, reply.packed_trace[:-9]
    assert reply.trace is None
    window.header.confidence.click()
    qtbot.waitUntil(lambda: reply.trace is not None, timeout=20_000)
    assert [(step.id, step.text_end) for step in reply.trace.steps] == [
        (step.id, step.text_end) for step in recorded.steps
    ]
    assert [step.logprob for step in reply.trace.steps] == pytest.approx(
        [step.logprob for step in recorded.steps], abs=1e-3
    )
    assert window.session.chats.saved.load(window.session.chat.id).nodes[reply.id].trace


def test_a_growing_reply_repaints_its_last_lines_and_looks_as_a_whole_paint_does(qtbot, open_window):
    window = open_window()
    configure(window, max_tokens=400)
    window.header.confidence.toggle()
    reply = say(qtbot, window, "hello")
    view, text = window.transcript, reply.content
    reply.status, reply.content = "writing", text[:-3]
    view.settle()
    before = view.viewport().grab().toImage()
    reply.content = text
    layout = view.rows.layout(1)
    top = round(view.corner_of(1).y() + layout.changed_from)
    assert layout.changed_from > 30
    after = view.viewport().grab().toImage()
    assert before != after
    assert before.copy(0, 0, view.width(), top) == after.copy(0, 0, view.width(), top)
