"""Conversations that share their passes, against each of them alone."""

import json
from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

import seeing
import tiny
from cutaway_engine import Eviction, Job, Message, Prefill, Request, Sampling, Token
from cutaway_engine.generation import loop
from cutaway_engine.generation.sampling import Sampler
from cutaway_engine.models.forward import ForwardPass
from support import PROSE, alone, assert_same_tokens, cool, on_engine, request, together, tokens_of

LETTERS = Sampling(seed=1, logit_bias=tiny.LETTERS)
LIST = {"type": "array", "items": {"enum": ["a", "bb", "c"]}, "minItems": 6, "maxItems": 9}


def writing(text, max_tokens=20, **options):
    return request(text, **{"sampling": LETTERS, "max_tokens": max_tokens, "top_logprobs": 3} | options)


def assert_as_if_alone(engine, requests, joins=None, tolerance=1e-4):
    cool(engine)
    batch = together(engine, requests, joins)
    for asked, events in zip(requests, batch, strict=True):
        assert_same_tokens(events, alone(engine, asked), tolerance)
    return batch


def conversation(number, history, pins, max_tokens, window, seed):
    messages = [Message("system", f"{number}.")]
    for turn in range(history):
        messages += [
            Message("user", "ab" * turn, pinned=bool(pins) and not turn),
            Message("assistant", "c" * number),
        ]
    sampling = Sampling(seed=seed, temperature=seed % 3 / 2, top_k=seed % 7, logit_bias=tiny.LETTERS)
    return Request(
        messages=(*messages, Message("user", "q" * (1 + seed % 9))),
        sampling=replace(sampling, frequency_penalty=seed % 2 / 5),
        max_tokens=max_tokens,
        window=window,
        top_logprobs=1 + seed % 4,
        stop=("ab",) if number == 2 else (),
    )


@pytest.mark.parametrize("kv_bits", [None, 8])
@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_logits_in_a_batch_are_those_alone_through_joins_leaves_and_rotations(
    start, tiny_model, architecture, kv_bits, seed
):
    pick = Random(f"{architecture} {kv_bits} {seed}").randint
    requests = [conversation(0, 2, True, 40, 96, 5)]
    requests += [
        conversation(number, pick(0, 3), pick(0, 1), pick(6, 40), 32 * pick(3, 4), pick(0, 99))
        for number in (1, 2, 3)
    ]
    engine = start(tiny_model(architecture), kv_bits=kv_bits, speculate=False)
    joins = [0, *(pick(1, 25) for _ in range(3))]
    # In a quantised cache, rounding can move a key by a whole step.
    first, *_ = assert_as_if_alone(engine, requests, joins, 3e-2 if kv_bits else 1e-4)
    written = [isinstance(event, Token) for event in first]
    assert any(isinstance(event, Eviction) for event in first[written.index(True) :])
    assert first[-1].stats.shared_passes > 4


@pytest.mark.parametrize(
    ("architecture", "batches"),
    [("gemma3", True), ("mamba", True), ("gpt2", False), ("deepseek_v3", False), ("falcon_h1", False)],
)
def test_a_model_that_rejects_rows_takes_turns(start, tiny_model, architecture, batches):
    engine = start(tiny_model(architecture), speculate=False)
    batch = assert_as_if_alone(engine, [writing("one"), writing("two, and more")])
    assert bool(batch[0][-1].stats.shared_passes) == batches


def test_each_keeps_its_own_schema(start, tiny_model):
    shaped = writing("a list", 80, sampling=Sampling(seed=3), schema=LIST)
    free, held = assert_as_if_alone(start(tiny_model(), speculate=False), [writing("free", 60), shaped])
    assert len(json.loads(held[-1].text)) >= 6
    assert free[-1].stats.shared_passes > 10


@pytest.mark.parametrize("family", seeing.CONFIGS)
def test_each_keeps_its_own_pictures(start, tmp_path, family):
    engine = start(seeing.build(tmp_path / family, family), bits=None, speculate=False)
    shown = [
        replace(writing("", 8), messages=(Message("user", "What?", pictures=(picture,)),))
        for picture in seeing.two_pictures()
    ]
    batch = assert_as_if_alone(engine, [writing("no picture", 60), *shown], tolerance=1e-3)
    assert all(events[-1].stats.shared_passes for events in batch)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("drafts", ["lookup", "draft model", "head"])
def test_a_reply_speculates_before_and_after_it_has_company(start, tiny_model, tmp_path, drafts):
    models = {"draft model": str(tiny_model("qwen3_5", seed=2)), "head": str(tiny.build_head(tmp_path / "head"))}
    engine = start(tiny_model("qwen3_5"), draft_model=models.get(drafts))
    sampling = Sampling(seed=1, logit_bias={64: 100.0, 65: 100.0})
    requests = [writing("abab", 70, sampling=sampling), writing("short", 8)]
    first, _ = assert_as_if_alone(engine, requests, [0, 20], 1e-3)
    tokens = [event for event in first if isinstance(event, Token)]
    assert 0 < tokens[19].drafted < tokens[-1].drafted
    assert first[-1].stats.shared_passes


def test_a_long_prompt_takes_turns_with_a_reply(start, tiny_model, monkeypatch):
    monkeypatch.setattr("cutaway_engine.generation.prefill.chunk_size", lambda _, left, seconds: min(left, 16))
    engine = start(tiny_model(), speculate=False)
    order, publish = [], Job._publish
    monkeypatch.setattr(Job, "_publish", lambda job, event: (order.append(type(event)), publish(job, event)))
    together(engine, [writing("long", 60), writing(PROSE, 1)], [0, 1])
    assert list(pairwise(kind for kind in order if kind in (Prefill, Token))).count((Prefill, Token)) > 4


def test_an_error_in_one_sequence_ends_that_one_alone(start, tiny_model, monkeypatch):
    engine = start(tiny_model("qwen3_5"), speculate=False)
    choose = Sampler.choose

    def failing(sampler, logits, written, *others):
        if sampler.seed == 13 and len(written) == 5:
            raise ValueError("unlucky")
        return choose(sampler, logits, written, *others)

    monkeypatch.setattr(Sampler, "choose", failing)
    sound = [writing("one"), writing("three")]
    first, failed, last = together(engine, [sound[0], writing("two", sampling=replace(LETTERS, seed=13)), sound[1]])
    assert str(failed) == "unlucky"
    assert first[-1].stats.reread_tokens == 0
    for asked, events in zip(sound, (first, last), strict=True):
        assert_same_tokens(events, alone(engine, asked))


def test_a_pass_that_fails_is_taken_again_by_each_alone(start, tiny_model, monkeypatch):
    engine = start(tiny_model("qwen3_5"), speculate=False)
    passes, batch = [], ForwardPass.batch

    def failing(forward, *arguments):
        passes.append(batch(forward, *arguments))  # after its layers have taken their keys
        if len(passes) == 4:
            raise RuntimeError("[metal::malloc] Resource limit exceeded.")
        return passes[-1]

    monkeypatch.setattr(ForwardPass, "batch", failing)
    assert_as_if_alone(engine, [writing("one"), writing("two")])
    assert len(passes) == 4


def test_pause_and_stop_reach_one_reply_only(start, tiny_model):
    engine = start(tiny_model(), speculate=False)
    paused, stopped = (engine.generate(writing(text, 10**6)) for text in ("one", "two"))
    for job in (paused, stopped):
        next(event for event in job if isinstance(event, Token))
    paused.pause()
    held = on_engine(engine, lambda loaded: loaded.admission.leases[0].entry.window.total)
    assert engine.generate(writing("three")).result().stats.shared_passes
    stopped.stop()
    assert stopped.result().reason == "cancelled"
    assert on_engine(engine, lambda loaded: loaded.admission.leases[0].entry.window.total) == held
    paused.stop()


def test_programs_do_not_ride_in_the_persons_passes(start, tiny_model, monkeypatch):
    engine = start(tiny_model(), speculate=False)
    widths, run_pass = [], loop._run_pass

    def noting(batch):
        widths.extend([len(batch)] if any(sequence.lease.owner == "person" for sequence in batch) else [])
        run_pass(batch)

    monkeypatch.setattr(loop, "_run_pass", noting)
    monkeypatch.setattr(loop, "MOST_ROWS", 4)
    guests = [engine.generate(writing(name, 10**6, guest=True, client=name)) for name in "abcde"]
    for guest in guests:
        next(event for event in guest if isinstance(event, Token))
    engine.generate(writing("mine", 100)).result()
    for guest in guests:
        guest.stop()
    assert set(widths) == {1, 4}
    assert all(len(tokens_of(guest)) > 1 for guest in guests)


def test_a_load_lets_the_persons_earlier_reply_end(start, tiny_model):
    engine = start(tiny_model())
    job = engine.generate(writing("mine", 100))
    engine.unload().result()
    assert job.result().reason == "length"
