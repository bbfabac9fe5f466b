from dataclasses import replace

import numpy as np
import pytest

import tiny
from cutaway_engine import ModelError, Sampling
from cutaway_engine.generation.speculation import Costs
from support import GREEDY, Conversation, ids_of, plain_logprobs, request, resident

TWO_LETTERS = {64: 100.0, 65: 100.0}


@pytest.fixture
def eager(monkeypatch):
    """Draft as much as is allowed, whatever the clock says."""
    monkeypatch.setattr(Costs, "best_length", lambda self, rates: min(len(rates), 7))


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma4", "gemma4_moe", "gpt_oss", "dynamic rope"])
@pytest.mark.parametrize("drafts", ["lookup", "draft model"])
def test_speculation_changes_no_token_even_across_rotation(start, tiny_model, architecture, drafts):
    model = tiny_model(architecture)
    draft_model = str(tiny_model(seed=2)) if drafts == "draft model" else None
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
    for length in [1, 3, 7, 15] * 4:
        costs.record(length, 0.1 * (length + 1))
    assert costs.best_length([0.95] * 15) == 0


def test_recurrent_models_turn_speculation_off_and_say_so(start, tiny_model):
    sampling = replace(GREEDY, logit_bias=tiny.LETTERS)
    stats = start(tiny_model("qwen3_5")).generate(request("q", sampling=sampling, max_tokens=60)).result().stats
    assert (stats.drafted_tokens, "cannot be rewound" in stats.speculation) == (0, True)


def test_a_draft_model_must_share_the_vocabulary(start, tiny_model):
    with pytest.raises(ModelError, match="another vocabulary"):
        start(tiny_model(), draft_model=str(tiny_model(template="harmony")))
