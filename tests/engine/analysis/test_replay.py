import pytest

import tiny
from cutaway_engine import Message, Request, RequestError, Sampling, TooLongError
from support import request, resident, tokens_of

LETTERS = Sampling(seed=1, logit_bias=tiny.LETTERS)


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gemma4"])
def test_a_replay_gives_the_probabilities_that_the_reply_had(start, tiny_model, architecture):
    engine = start(tiny_model(architecture))
    written = tokens_of(
        engine.generate(request("Hello", sampling=LETTERS, max_tokens=90, top_logprobs=3, chat="a"))
    )
    before = resident(engine)
    text = "".join(token.text for token in written)
    again = tokens_of(engine.replay(request("Hello", text, resume=True, top_logprobs=3, chat="a")))
    assert [(token.id, token.text) for token in again] == [(token.id, token.text) for token in written]
    for found, token in zip(again, written, strict=True):
        assert found.logprob.logprob == pytest.approx(token.logprob.logprob, abs=2e-3)
        assert found.top_logprobs[0].logprob == pytest.approx(token.top_logprobs[0].logprob, abs=2e-3)
    assert resident(engine) == before


def test_reasoning_and_answer_are_told_apart(start, tiny_model):
    engine = start(tiny_model(template="opens thinking"))
    messages = (Message("user", "Hi"), Message("assistant", "Yes <", reasoning="Hm"))
    tokens = tokens_of(engine.replay(Request(messages=messages, resume=True)))
    assert ["".join(getattr(token, part) for token in tokens) for part in ("reasoning", "text")] == ["Hm", "Yes <"]


def test_what_cannot_be_replayed_is_refused(start, tiny_model):
    engine = start(tiny_model(), window=64)
    with pytest.raises(RequestError, match="ends in a reply"):
        engine.replay(request("Hi")).result()
    with pytest.raises(TooLongError, match="longer than the window"):
        engine.replay(request("Hi", "a" * 200, resume=True)).result()
