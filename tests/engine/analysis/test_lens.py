from dataclasses import replace

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from cutaway_engine import Message, Request, Sampling, Token
from cutaway_engine.analysis.lens import chart
from cutaway_engine.generation.sampling import count_tokens, distribution, gumbel_max, noise
from support import GREEDY, Conversation, ids_of, on_engine, request, resident

LETTERS = replace(GREEDY, logit_bias=tiny.LETTERS)


def resumed(messages, written, **options):
    return Request(messages=(*messages, Message("assistant", "")), resume=True, written=tuple(written), **options)


def plain_attention(loaded, tokens):
    """Each attention layer's last row, from one pass with no cache, in NumPy."""
    rows, original = [], mx.fast.scaled_dot_product_attention

    def record(queries, keys, values, *, scale, mask=None, sinks=None):
        repeated = np.repeat(np.array(keys[0]), queries.shape[1] // keys.shape[1], axis=0)
        scores = np.exp(np.einsum("hd,hkd->hk", np.array(queries[0, :, -1]), repeated).astype(float) * scale)
        scores *= np.array(mask[-1]) if isinstance(mask, mx.array) else 1
        rows.append((scores / (scores.sum(1) + (0 if sinks is None else np.exp(np.array(sinks))))[:, None]).mean(0))
        return original(queries, keys, values, scale=scale, mask=mask, sinks=sinks)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mx.fast, "scaled_dot_product_attention", record)
        loaded.model.forward.module(mx.array([tokens]))
    return rows


def inspect_last_reply(chat):
    asked = resumed(chat.messages[:-1], [token.id for token in chat.tokens[:5]], chat="one")
    found = chat.engine.inspect(asked).result()
    tokens = [token for piece in found.pieces for token in piece.ids]
    return found, on_engine(chat.engine, lambda loaded: plain_attention(loaded, tokens))


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_attention_and_experts(start, tiny_model, architecture):
    chat = Conversation(start(tiny_model(architecture)), {"sampling": LETTERS, "chat": "one"})
    chat.say("a question that is longer than a sliding layer's window")
    before = resident(chat.engine)
    found, expected = inspect_last_reply(chat)
    ours = [view.attention for view in found.layers if view.attention is not None]
    assert np.allclose(ours, expected, atol=1e-4)
    assert (len(ours) < len(found.layers)) == ("qwen3_5" in architecture)
    assert {len(view.experts) for view in found.layers} == {
        2 if "moe" in architecture or architecture == "gpt_oss" else 0
    }
    assert resident(chat.engine) == before


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "llama3 rope"])
def test_attention_after_rotation(start, tiny_model, architecture):
    """The first layer's keys depend on nothing earlier, so there a plain pass over what was kept must agree."""
    chat = Conversation(start(tiny_model(architecture), window=128), {"sampling": LETTERS, "chat": "one"})
    chat.messages.append(Message("system", "Be brief."))
    assert [chat.say(f"question {turn}") for turn in range(8)][-1].stats.evicted_tokens
    found, expected = inspect_last_reply(chat)
    assert np.allclose(found.layers[0].attention, expected[0], atol=1e-4)
    assert sum(found.layers[1].attention) == pytest.approx(1, abs=1e-4)


DRAWS = 5000


@given(
    st.lists(st.floats(-4, 4, width=32), min_size=2, max_size=10, unique=True),
    st.builds(
        Sampling,
        temperature=st.sampled_from([0, 0.7, 1, 2]),
        top_k=st.integers(0, 6),
        top_p=st.floats(0, 1),
        min_p=st.floats(0, 1),
        presence_penalty=st.sampled_from([0, 1.5]),
    ),
)
def test_the_charts_survivors_are_the_samplers(logits, sampling):
    shares = {token: after for token, _, after in chart(mx.array(logits), sampling, [0]) if after}
    ids, probabilities = distribution(mx.array(logits), sampling, count_tokens(len(logits), mx.array([0])))
    rows = [mx.broadcast_to(values, (DRAWS, values.size)) for values in (ids, probabilities)]
    drawn = gumbel_max(*rows, [noise(1, 0, DRAWS * 10).reshape(DRAWS, 10)]).flatten().tolist()
    assert (
        set(drawn)
        <= shares.keys()
        == {token for token, p in zip(ids.tolist(), probabilities.tolist(), strict=True) if p}
    )
    assert all(abs(drawn.count(token) / DRAWS - share) < 0.03 for token, share in shares.items())


def test_a_branch_reads_one_token_and_goes_on_from_the_chosen_one(start, tiny_model):
    engine = start(tiny_model())
    sampling = Sampling(seed=2, logit_bias=tiny.LETTERS)
    chat = Conversation(engine, {"sampling": sampling, "chat": "one", "max_tokens": 20})
    chat.say("first")
    original = [token.id for token in chat.tokens]
    chat.say("second")
    for token in (original[7], 90):
        job = engine.generate(
            resumed(chat.messages[:1], original[:7], next_token=token, sampling=sampling, max_tokens=13, chat="one")
        )
        branch = ids_of(job)
        assert (branch[0], job.result().stats.prefill_tokens) == (token, 1)
        assert (branch == original[7:]) == (token == original[7])


def test_a_branch_in_mid_character_completes_it(start, tiny_model):
    engine = start(tiny_model())
    [piece] = engine.tokenize("北").result().pieces
    asked = resumed([Message("user", "q")], piece.ids[:2], next_token=piece.ids[2], max_tokens=1)
    assert engine.generate(asked).result().text == "北"


def test_pause_step_and_resume(start, tiny_model):
    engine = start(tiny_model())
    blocker = engine.generate(request("first", sampling=LETTERS, max_tokens=10**6))
    job = engine.generate(request("q", sampling=LETTERS, max_tokens=9, top_logprobs=1))
    job.pause()
    blocker.stop()
    tokens = (event for event in job if isinstance(event, Token))
    for position in range(3):
        job.step()
        token = next(tokens)
        seen = engine.candidates(Sampling()).result()
        assert (seen.position, seen.top[0].model) == (
            position,
            pytest.approx(np.exp(token.top_logprobs[0].logprob), rel=1e-4),
        )
    job.resume()
    assert len(list(tokens)) == 6


def test_the_prompt_is_marked_by_what_the_window_holds(start, tiny_model):
    chat = Conversation(start(tiny_model(), window=128), {"sampling": LETTERS}, [Message("system", "Be brief.")])
    for turn in range(6):
        stats = chat.say(f"问题 {turn}").stats
    pieces = chat.engine.prompt(Request(messages=tuple(chat.messages[:-1]))).result().pieces
    text = {
        state: "".join(piece.text for piece in pieces if piece.state == state)
        for state in ("pinned", "kept", "out")
    }
    assert resident(chat.engine)[1].startswith(text["pinned"] + text["kept"])
    assert ("Be brief." in text["pinned"], "问题 0" in text["out"]) == (True, True)
    assert sum(len(piece.ids) for piece in pieces if piece.state == "out") == stats.evicted_tokens


def test_unloading_ends_a_paused_reply_which_would_hold_the_model(start, tiny_model):
    engine = start(tiny_model())
    job = engine.generate(request("q", sampling=LETTERS, max_tokens=10**6))
    next(event for event in job if isinstance(event, Token))
    job.pause()
    engine.unload().result()
    assert job.result().reason == "cancelled"
