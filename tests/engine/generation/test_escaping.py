"""The loop guard, on real passes whose draws are led round in a circle."""

from dataclasses import replace

import numpy as np
import pytest

import tiny
from circling import BEFORE, CIRCLE, ROUND, WAY_OUT
from cutaway_engine import Message, Rewind, Sampling, ThoughtCut, Token
from cutaway_engine.generation.steering import MOST_TRIES
from support import alone, request, together


def asking(**options):
    usual = {"sampling": Sampling(temperature=0), "max_tokens": 900, "escape_loops": True, "top_logprobs": 2}
    return request("Go", **usual | options)


def kept(events, sample=0):
    tokens = []
    for event in (event for event in events if getattr(event, "sample", None) == sample):
        if isinstance(event, Rewind) and event.tokens:
            assert event.text == sum(len(token.text) for token in tokens[-event.tokens :])
            del tokens[-event.tokens :]
        tokens += [event] if isinstance(event, Token) else []
    return tokens


def logprobs(tokens):
    return [token.logprob.logprob for token in tokens]


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gpt_oss"])
@pytest.mark.parametrize("way", ["plain", "drafts", "batch", "samples"])
def test_a_loop_is_taken_back_and_the_cache_is_as_if_it_had_never_been(start, tiny_model, lead, architecture, way):
    engine = start(tiny_model(architecture), speculate=way == "drafts")
    lead(engine)
    asked = asking(n=2 if way == "samples" else 1)
    events, *_ = together(engine, [asked, asking(max_tokens=200, escape_loops=False)][: 1 + (way == "batch")])
    stats = events[-1].stats
    assert events[-1].text == "".join(token.text for token in kept(events)) == BEFORE + WAY_OUT
    assert (stats.loops_escaped, stats.completion_tokens) == (1, len(kept(events)))
    assert stats.rewound_tokens > len(ROUND) - 2
    assert stats.reread_reason == ("loop" if architecture == "qwen3_5" else None)
    assert (bool(stats.accepted_tokens), bool(stats.shared_passes)) == (way == "drafts", way == "batch")
    lead(engine, BEFORE + WAY_OUT)
    straight = alone(engine, asking(escape_loops=False))
    np.testing.assert_allclose(logprobs(kept(events, asked.n - 1)), logprobs(kept(straight)), atol=1e-3)


@pytest.mark.parametrize("window", [64, 160])
def test_a_loop_whose_start_has_rotated_out_is_still_taken_back(start, tiny_model, lead, window):
    engine = start(tiny_model(), window=window)
    lead(engine)
    assert engine.generate(asking()).result().text == BEFORE + WAY_OUT


def test_a_stream_is_steered_onward(start, tiny_model, lead):
    engine = start(tiny_model(), speculate=False)
    lead(engine, CIRCLE.replace(". ", ".\n").replace("own.", "own, as it is."))
    events = list(engine.generate(asking(rewinds=False)))
    assert [event for event in events if isinstance(event, Rewind)] == [Rewind(tokens=0, text=0, reasoning=0)]
    assert events[-1].text == "".join(event.text for event in events if isinstance(event, Token))
    assert events[-1].text.endswith(WAY_OUT)


def test_after_a_few_tries_the_reply_is_ended_where_the_loop_began(start, tiny_model, lead):
    engine = start(tiny_model())
    lead(engine, stubborn=True)
    finished = engine.generate(asking()).result()
    assert (finished.text, finished.reason) == (BEFORE, "stop")
    assert (finished.stats.ended_in_loop, finished.stats.loops_escaped) == (True, MOST_TRIES)


def test_a_thought_that_stays_in_its_loop_is_closed_and_answered(start, tiny_model, lead):
    engine = start(tiny_model("llama", "opens thinking"))
    lead(engine, BEFORE + ROUND * 2, stubborn=True)
    events = list(engine.generate(asking(max_tokens=len(BEFORE) + 100)))
    assert ThoughtCut(reason="loop") in events
    assert events[-1].reasoning == BEFORE + "\n"
    assert events[-1].text and not events[-1].stats.ended_in_loop


def test_a_continued_reply_that_repeats_its_start_loses_only_what_is_new(start, tiny_model, lead):
    engine = start(tiny_model())
    lead(engine)
    asked = asking()
    asked = replace(asked, messages=(*asked.messages, Message("assistant", BEFORE)), resume=True)
    assert engine.generate(asked).result().text == WAY_OUT


def test_the_guard_is_off_unless_asked_for_and_changes_no_text_that_does_not_loop(start, tiny_model, lead):
    engine = start(tiny_model())
    letters = asking(sampling=Sampling(seed=1, logit_bias=tiny.LETTERS), max_tokens=60)
    assert alone(engine, letters)[-1].text == alone(engine, replace(letters, escape_loops=False))[-1].text
    lead(engine)
    assert (
        engine.generate(request("Go", sampling=Sampling(temperature=0), max_tokens=300)).result().text
        == CIRCLE[:300]
    )


def test_a_loop_is_taken_back_to_a_whole_character(start, tiny_model, lead):
    engine = start(tiny_model(), speculate=False)
    once = "他每天早上都去海边散步。她觉得那里的风景非常美丽。"
    lead(engine, once * 6)
    events = list(engine.generate(asking()))
    assert events[-1].text == once + WAY_OUT
    assert len(kept(events)) == len(events[-1].text.encode()) + 1
