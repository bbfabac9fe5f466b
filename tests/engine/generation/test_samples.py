"""Several samples of one prompt, against the same seeds one at a time."""

from dataclasses import replace

import pytest

import tiny
from cutaway_engine import RequestError, Sampling
from cutaway_engine.generation.sequence import Sequence
from support import PROSE, alone, assert_same_tokens, request, tokens_of

SAMPLING = Sampling(seed=11, frequency_penalty=0.3, logit_bias=dict.fromkeys(range(64, 72), 100.0))


def assert_as_if_alone(engine, asked):
    together = engine.generate(asked).result().samples
    for sample, found in enumerate(together):
        single = engine.generate(replace(asked, n=1, sampling=replace(asked.sampling, seed=11 + sample))).result()
        assert (found.text, found.reason, found.stats.seed) == (single.text, single.reason, 11 + sample)
    assert len({found.text for found in together}) > 1
    return together


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
@pytest.mark.parametrize("kv_bits", [None, 8])
def test_each_sample_has_its_own_seed_and_stop_from_one_reading(start, tiny_model, architecture, kv_bits):
    engine = start(tiny_model(architecture), kv_bits=kv_bits, speculate=False)
    asked = request("Why is the sky so blue today?", sampling=SAMPLING, max_tokens=40, n=4, stop=("ab", "cd"))
    samples = assert_as_if_alone(engine, asked)
    lengths = [sample.stats.completion_tokens for sample in samples]
    assert len(set(lengths)) > 1
    assert samples[0].stats.decode_passes == max(lengths) - 1
    assert samples[0].stats.prefill_tokens == samples[0].stats.prompt_tokens


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gpt2", "deepseek_v3"])
def test_each_sample_rotates_its_own_window(start, tiny_model, architecture):
    assert_as_if_alone(
        start(tiny_model(architecture), window=96), request("q", sampling=SAMPLING, max_tokens=120, n=3)
    )


@pytest.mark.parametrize(
    ("architecture", "kv_bits"), [("llama", None), ("qwen3_5", 8), ("gemma4", None), ("gpt_oss", 8)]
)
def test_samples_share_a_long_prompt_until_they_rotate(start, tiny_model, monkeypatch, architecture, kv_bits):
    engine = start(tiny_model(architecture), kv_bits=kv_bits, speculate=False, window=340)
    asked = request("Hi", "Hello", PROSE[:255], sampling=SAMPLING, max_tokens=40, n=3, top_logprobs=3)
    held, accept = [], Sequence.accept

    def weighing(sequence, choice):
        held.append(sequence.kv_cache.full_layers[0].held)
        accept(sequence, choice)

    monkeypatch.setattr(Sequence, "accept", weighing)
    events = list(engine.generate(asked))
    assert max(held[:12]) < 10 < 256 < held[-1]
    for sample in range(3):
        own = [event for event in events if getattr(event, "sample", None) == sample]
        one = replace(asked, n=1, sampling=replace(SAMPLING, seed=11 + sample))
        assert_same_tokens(own, alone(engine, one), 2e-2 if kv_bits else 5e-3)


def test_each_sample_keeps_to_the_schema(start, tiny_model):
    schema = {"type": "array", "items": {"enum": ["a", "bb", "c"]}, "minItems": 3, "maxItems": 9}
    assert_as_if_alone(
        start(tiny_model()), request("q", sampling=Sampling(seed=11), schema=schema, max_tokens=80, n=3)
    )


def test_stop_ends_every_sample_and_leaves_the_prompt_in_the_cache(start, tiny_model):
    engine = start(tiny_model("gemma4"))
    job = engine.generate(asked := request("q", sampling=SAMPLING, max_tokens=1000, n=8))
    job.pause()
    for _ in range(20):
        job.step()
    events = iter(job)
    while getattr(next(events), "sample", 0) != 7:
        pass
    job.stop()
    assert {sample.reason for sample in job.result().samples} == {"cancelled"}
    again = engine.generate(replace(asked, n=1, max_tokens=1))
    assert len(tokens_of(again)) == 1
    assert again.result().stats.reused_tokens


def test_there_are_at_most_eight():
    with pytest.raises(RequestError, match="from 1 to 8"):
        request("q", n=9)
