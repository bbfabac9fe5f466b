"""A thought that is closed before its end."""

import json
from dataclasses import replace

import pytest

import tiny
from cutaway_engine import Message, RequestError, Sampling, ThoughtCut, Token
from support import alone, assert_same_tokens, on_engine, request, together

LETTERS = Sampling(seed=2, logit_bias=tiny.LETTERS)


def asking(budget, **options):
    return request("Why?", **{"sampling": LETTERS, "max_tokens": 40, "thinking_budget": budget} | options)


def spelt(engine, events):
    ids = [event.id for event in events if isinstance(event, Token)]
    return on_engine(engine, lambda loaded: loaded.model.vocabulary.decode(ids))


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5"])
@pytest.mark.parametrize("budget", [0, 7])
def test_a_spent_budget_closes_the_thought_and_nothing_is_read_again(start, tiny_model, architecture, budget):
    engine = start(tiny_model(architecture, "opens thinking"))
    events = alone(engine, asking(budget))
    finished = events[-1]
    thought, answer = spelt(engine, events).split("\n</think>\n\n")
    assert (len(thought), finished.reasoning.strip(), finished.text) == (budget, thought, answer)
    assert len(answer) > 20
    assert [event for event in events if isinstance(event, ThoughtCut)] == [ThoughtCut(reason="budget")]
    stats = finished.stats
    assert (stats.reasoning_tokens, stats.thought_cut, stats.prefill_tokens) == (
        budget,
        "budget",
        stats.prompt_tokens,
    )
    assert alone(engine, asking(None))[-1].reasoning.startswith(thought)


@pytest.mark.usefixtures("eager")
def test_the_budget_is_exact_with_drafts_in_a_batch_and_for_each_sample(start, tiny_model):
    engine = start(tiny_model("qwen3_5", "opens thinking"))
    few = Sampling(seed=1, logit_bias={64: 100.0, 65: 100.0})
    requests = [asking(budget, sampling=few) for budget in (17, 22)]
    for asked, events in zip(requests, together(engine, requests), strict=True):
        drafted = alone(engine, asked)
        assert drafted[-1].stats.accepted_tokens and drafted[-1].stats.reasoning_tokens == asked.thinking_budget
        assert_same_tokens(events, drafted)
    samples = engine.generate(asking(5, n=3)).result().samples
    assert [(len(sample.reasoning.strip()), bool(sample.text)) for sample in samples] == [(5, True)] * 3


def test_answer_now_closes_it_at_the_next_token(start, tiny_model):
    engine = start(tiny_model("llama", "opens thinking"), speculate=False)
    job = engine.generate(asking(None, max_tokens=10**6))
    job.pause()
    for _ in range(6):
        job.step()
        next(event for event in job if isinstance(event, Token))
    job.answer_now()
    job.resume()
    assert next(event for event in job if isinstance(event, Token | ThoughtCut)) == ThoughtCut(reason="asked")
    next(event for event in job if isinstance(event, Token) and event.text)
    job.stop()
    assert (job.result().stats.reasoning_tokens, job.result().stats.thought_cut) == (6, "asked")


def test_a_model_that_would_close_its_thought_again_shows_no_marker(start, tiny_model):
    engine = start(tiny_model("llama", "opens thinking"))
    [closer] = on_engine(engine, lambda loaded: loaded.model.vocabulary.encode("</think>"))
    eager = replace(LETTERS, logit_bias={**dict.fromkeys(tiny.LETTERS, 50), closer: 100})
    events = alone(engine, asking(0, sampling=eager))
    assert spelt(engine, events).count("</think>") == 1
    assert events[-1].text.isalpha()


@pytest.mark.parametrize("tools", [(), ({"type": "function", "function": {"name": "add"}},)])
def test_channels_lead_to_the_final_one_unless_a_tool_may_be_called(start, tiny_model, tools):
    engine = start(tiny_model("gpt_oss", "harmony"))
    asked = asking(4, tools=tools)
    events = alone(engine, replace(asked, messages=(*asked.messages, Message("assistant", "", "So")), resume=True))
    after = spelt(engine, events)[4:]
    assert after.startswith("<|end|>")
    assert after.startswith("<|end|><|start|>assistant<|channel|>final<|message|>") != bool(tools)
    assert events[-1].text.isalpha()


def test_a_thought_within_its_budget_is_left_alone(start, tiny_model, script):
    engine = start(tiny_model("llama", "opens thinking"))
    script(engine, "Hm.</think>Yes.")
    finished = engine.generate(asking(30)).result()
    assert (finished.reasoning, finished.text, finished.stats.thought_cut) == ("Hm.", "Yes.", None)


def test_a_schema_holds_after_a_thought_that_is_cut(start, tiny_model):
    engine = start(tiny_model("llama", "opens thinking"))
    asked = replace(
        asking(3, schema={"enum": ["abc"]}),
        messages=(Message("user", "?"), Message("assistant", "", "So")),
        resume=True,
    )
    finished = engine.generate(asked).result()
    assert (json.loads(finished.text), finished.stats.thought_cut) == ("abc", "budget")


@pytest.mark.parametrize("bad", [-1, 1.5, "9", True])
def test_a_bad_budget_is_named(bad):
    with pytest.raises(RequestError, match="thinking_budget"):
        asking(bad)
