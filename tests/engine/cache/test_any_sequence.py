"""Any sequence of things that a user can do, against an engine with nothing cached."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import tiny
from cutaway_engine import Finished, Job, Message, Request, Sampling, TooLongError
from cutaway_engine.generation.generate import generate
from cutaway_engine.generation.loop import Loop
from support import cool, on_engine, resident, tokens_of

WINDOW = 200
ACTIONS = st.tuples(
    st.sampled_from(["send", "send", "send", "stop", "edit", "regenerate", "pin", "switch", "type"]),
    st.text("ab ", min_size=1, max_size=20),
    st.integers(0, 1000),
)


def stop_after(engine, request, steps):
    def run(loaded):
        job, finished = Job(), None
        for count, event in enumerate(generate(loaded, Loop(), request, job)):
            finished = event if isinstance(event, Finished) else finished
            if count == steps:
                job.stop()
        return finished

    return on_engine(engine, run)


def check(engine, fresh, request):
    job = engine.generate(request)
    tokens, finished = tokens_of(job), job.result()
    text = resident(engine)[1]
    assert finished.stats.cache_tokens <= WINDOW
    assert text.startswith("<|open|>system\nBe brief.")
    for message in [*filter(lambda message: message.pinned, request.messages), request.messages[-1]]:
        assert f"{message.role}\n{message.content}<|close|>" in text
    if not finished.stats.evicted_tokens:
        cool(fresh)
        expected = tokens_of(fresh.generate(request))
        assert [token.id for token in tokens] == [token.id for token in expected]
        for found, wanted in zip(tokens, expected, strict=True):
            assert [c.logprob for c in found.top_logprobs] == pytest.approx(
                [c.logprob for c in wanted.top_logprobs], abs=1e-3
            )
    return finished


@pytest.mark.parametrize(
    "architecture",
    [
        "llama",
        "qwen3_5",
        "dynamic rope",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("gemma4", "gpt_oss")),
    ],
)
def test_any_sequence(start, tiny_model, architecture):
    engine = start(tiny_model(architecture), window=WINDOW)
    fresh = start(tiny_model(architecture), window=WINDOW, speculate=False)

    @settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.lists(ACTIONS, min_size=8, max_size=20), st.booleans())
    def run(actions, named):
        cool(engine)
        chats, current = {name: [Message("system", "Be brief.")] for name in "AB"}, "A"
        for action, text, number in actions:
            messages = chats[current]
            if action == "switch":
                current = "B" if current == "A" else "A"
                continue
            if action == "pin":
                place = number % len(messages)
                messages[place] = replace(messages[place], pinned=not messages[place].pinned)
                continue
            if action == "regenerate" and len(messages) > 1:
                asked = messages[:-1]
            else:
                keep = 1 + 2 * (number % (len(messages) // 2 + 1)) if action == "edit" else len(messages)
                asked = [*messages[:keep], Message("user", text)]
            request = Request(
                messages=tuple(asked),
                sampling=Sampling(seed=number, logit_bias=tiny.LETTERS),
                max_tokens=1 + number % 40,
                top_logprobs=5,
                chat=current if named else None,
            )
            try:
                if action == "type":
                    engine.read_ahead(request).result()
                    continue
                finished = (
                    stop_after(engine, request, number % 9) if action == "stop" else check(engine, fresh, request)
                )
            except TooLongError:
                assert any(message.pinned for message in asked)
                continue
            chats[current] = [*asked, Message("assistant", finished.text if finished else "")]

    run()
