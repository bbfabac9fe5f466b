import json
from dataclasses import replace

import numpy as np
import pytest

import tiny
from cutaway_engine import ModelError, Sampling
from cutaway_engine.generation.speculation import Costs
from support import GREEDY, Conversation, ids_of, on_engine, plain_logprobs, request, resident, tokens_of

TWO_LETTERS = {64: 100.0, 65: 100.0}


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("architecture", "drafts"),
    [
        *tiny.dense_first([*tiny.CATALOGUE, "dynamic rope", "mamba", "falcon_h1"], "lookup"),
        ("llama", "draft model"),
        *(pytest.param(name, "draft model", marks=pytest.mark.slow) for name in ("gemma4", "qwen3_5")),
        *tiny.dense_first(["qwen3_5", "qwen3_5_moe"], "prediction head"),
    ],
)
def test_speculation_changes_no_token_even_across_rotation(start, tiny_model, tmp_path, architecture, drafts):
    model = tiny_model(architecture)
    draft_model = str(tiny_model(architecture, seed=2)) if drafts == "draft model" else None
    if drafts == "prediction head":
        draft_model = str(tiny.build_head(tmp_path / "head", architecture))
    plain = Conversation(start(model, window=128, speculate=False))
    fast = Conversation(start(model, window=128, draft_model=draft_model))
    sampled = Sampling(seed=5, temperature=0.5, logit_bias=TWO_LETTERS, frequency_penalty=0.1)
    for sampling in (sampled, replace(GREEDY, logit_bias=TWO_LETTERS), sampled):
        expected, found = (chat.say("abab", sampling=sampling, max_tokens=150) for chat in (plain, fast))
        assert found.text == expected.text
        assert found.stats.decode_passes + found.stats.accepted_tokens == expected.stats.decode_passes == 149
        assert found.stats.cache_tokens <= 128
    assert 0 < found.stats.accepted_tokens < found.stats.drafted_tokens
    assert (found.stats.speculation, expected.stats.speculation) == (drafts, "off")


@pytest.mark.usefixtures("eager")
def test_sampled_output_keeps_the_models_distribution(start, tiny_model):
    engine = start(tiny_model(template="none"))
    prompt, counts, accepted = "aabbabaaabbb", np.zeros(8), 0
    for seed in range(800):
        job = engine.generate(request(prompt, sampling=Sampling(seed=seed, logit_bias=TWO_LETTERS), max_tokens=4))
        counts[int("".join(str(token - 64) for token in ids_of(job)[:3]), 2)] += 1
        accepted += job.result().stats.accepted_tokens
    expected = []
    for outcome in range(8):
        bits = [int(bit) for bit in f"{outcome:03b}"]
        rows = np.exp(plain_logprobs(engine, resident(engine)[0][:12] + [64 + bit for bit in bits])[11:14, 64:66])
        expected.append(800 * np.prod(rows[range(3), bits] / rows.sum(axis=1)))
    assert accepted > 200
    assert ((counts - expected) ** 2 / expected).sum() < 24.3  # chi-squared, 7 degrees, p = 0.001


def test_copying_takes_few_passes(smol, script, eager):
    text = "The ferry left for the islands at seven, carrying mail, milk and a few sleepy children."
    script(smol, text)
    stats = smol.generate(request(f"Repeat: {text}", max_tokens=40)).result().stats
    assert stats.decode_passes < stats.completion_tokens / 2


def test_lookup_backs_off_when_its_guesses_miss(start, tiny_model):
    sampling = Sampling(seed=1, temperature=50, top_k=6, logit_bias=dict.fromkeys(range(64, 70), 100.0))
    stats = start(tiny_model()).generate(request("q", sampling=sampling, max_tokens=600)).result().stats
    assert stats.drafted_tokens < 300  # nearly every position has a match, and 5 in 6 are wrong


def test_drafts_stop_when_wide_passes_cost_too_much():
    costs = Costs()
    assert costs.best_length([0.95] * 15) >= 7
    costs.record(0, 0.1)
    for length in [1, 2, 3, 4, 7, 15] * 4:
        costs.record(length, 0.1 * (length + 1))
    assert costs.best_length([0.95] * 15) == 0


def test_a_draft_model_must_share_the_vocabulary(start, tiny_model):
    with pytest.raises(ModelError, match="another vocabulary"):
        start(tiny_model(), draft_model=str(tiny_model(template="harmony")))


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("architecture", ["qwen3_5", "gpt_oss"])
def test_drafts_are_verified_on_packed_weights_in_bf16(start, tiny_model, architecture):
    engine = start(tiny_model(architecture, bf16=True), packed=True)
    job = engine.generate(
        request("abab", sampling=Sampling(seed=1, logit_bias=TWO_LETTERS), max_tokens=40, top_logprobs=0)
    )
    written = tokens_of(job)
    prompt = resident(engine)[0][: job.result().stats.prompt_tokens]
    rows = plain_logprobs(engine, prompt + [token.id for token in written])[len(prompt) - 1 :]
    assert 0 < job.result().stats.accepted_tokens < job.result().stats.drafted_tokens
    assert (
        np.median([abs(token.logprob.logprob - row[token.id]) for token, row in zip(written, rows, strict=False)])
        < 0.03
    )


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("architecture", ["llama", "qwen3_5"])
@pytest.mark.parametrize("text", ["one two three", "one two three four five six"])
def test_a_reply_that_ends_inside_a_draft_leaves_its_own_tokens_in_the_cache(
    start, tiny_model, script, architecture, text
):
    engine = start(tiny_model(architecture))
    script(engine, text)
    engine.generate(request("one two three four five six seven", max_tokens=60, stop=("five",))).result()
    held, wanted = on_engine(
        engine,
        lambda loaded: (loaded.prefix_cache.warm[0].kv_cache.tokens, loaded.prefix_cache.warm[0].window.tokens()),
    )
    assert held in (wanted, wanted[:-1])


@pytest.mark.usefixtures("eager")
def test_a_schema_holds_along_a_draft(start, tiny_model):
    schema = {"type": "array", "items": {"enum": ["abc", "abd"]}, "minItems": 12, "maxItems": 12}
    asked = request("q", schema=schema, sampling=Sampling(seed=3, frequency_penalty=0.2), max_tokens=120)
    fast, plain = (start(tiny_model(), speculate=on).generate(asked).result() for on in (True, False))
    assert fast.text == plain.text
    assert len(json.loads(fast.text)) == 12
    assert 20 < fast.stats.accepted_tokens < fast.stats.drafted_tokens
