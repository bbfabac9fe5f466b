"""Room is made before a job allocates, and never at the cost of the person's open chat."""

import weakref
from dataclasses import replace
from itertools import groupby

import mlx.core as mx
import pytest

import tiny
from cutaway_engine import Finished, Job, ModelError, Sampling, Token, Waiting
from cutaway_engine.cache.kv_cache import KVCache
from support import PROSE, alone, assert_same_tokens, cool, on_engine, request, together

LETTERS = Sampling(temperature=0, logit_bias=tiny.LETTERS)


def long_chat(name, **options):
    return request(f"{name} {PROSE[:900]}", **{"chat": name, "sampling": LETTERS} | options)


@pytest.fixture
def engine(start, tiny_model):
    """With a budget for one full window and a half."""
    engine = start(tiny_model(), window=1024, speculate=False)
    full = engine.generate(long_chat("first")).result().stats.cache_bytes

    def limit(resident):
        resident.admission.budget_bytes = int(1.5 * full)
        return resident

    engine.resident = on_engine(engine, limit)
    return engine


def test_the_peak_on_switching_chats_stays_within_the_budget(engine, monkeypatch):
    held = []
    feed = KVCache.feed

    def weighed(kv_cache, *arguments, **options):
        logits = feed(kv_cache, *arguments, **options)
        held.append(kv_cache.nbytes + sum(entry.nbytes for entry in engine.resident.prefix_cache.warm))
        return logits

    monkeypatch.setattr(KVCache, "feed", weighed)
    for name in ("second", "third", "first"):
        engine.generate(long_chat(name)).result()
    assert engine.resident.admission.budget_bytes / 2 < max(held) <= engine.resident.admission.budget_bytes


@pytest.mark.parametrize("owner", ["guest", "background"])
@pytest.mark.parametrize("name", [None, "first"])
def test_others_neither_evict_nor_change_the_open_chat(engine, owner, name):
    for number in range(10):
        engine.generate(request(f"{number} {PROSE[:900]}", chat=name, **{owner: True})).result()
    stats = engine.generate(long_chat("first")).result().stats
    assert (stats.prefill_tokens, stats.reused_from) == (1, "memory")


def test_a_guest_that_cannot_fit_beside_the_open_chat_is_refused(engine):
    engine.resident.admission.limit_bytes = engine.resident.admission.budget_bytes
    with pytest.raises(ModelError, match="beside the chat in use"):
        engine.generate(long_chat("other", chat=None, guest=True)).result()
    assert engine.generate(request("short", guest=True)).result().stats.completion_tokens
    assert engine.generate(long_chat("first")).result().stats.prefill_tokens == 1


def squeeze(engine, tokens):
    """Leave the caches room for so many tokens, and note the most that they ever hold or reserve."""
    admission = engine._jobs.models.resident.admission
    admission.budget_bytes = admission.limit_bytes = engine.info.cache_size.at(tokens)
    peak, reserve = [0], admission.reserve

    def noting(lease, nbytes):
        reserve(lease, nbytes)
        held = sum(holder.nbytes for holder in admission.holders() if not holder.busy)
        peak[0] = max(peak[0], held + sum(other.nbytes for other in admission.leases))

    admission.reserve = noting
    return lambda: peak[0] / admission.limit_bytes


def story(text, max_tokens, **options):
    sampling = Sampling(seed=4, logit_bias=tiny.LETTERS)
    return request(text, sampling=sampling, max_tokens=max_tokens, top_logprobs=2, **options)


def kinds_of(events):
    return [kind for kind, _ in groupby(type(event) for event in events if isinstance(event, Waiting | Token))]


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gpt_oss", "dynamic rope"])
@pytest.mark.parametrize("written", [5, 45], ids=["before it rotates", "after"])
def test_a_guest_gives_its_memory_to_the_person_and_goes_on_with_the_same_text(
    start, tiny_model, architecture, written
):
    engine = start(tiny_model(architecture), window=64, speculate=False)
    guest = story("theirs", 70, guest=True)
    expected = alone(engine, guest)
    cool(engine)
    peak = squeeze(engine, 80)
    theirs, mine = together(engine, [guest, story("mine", 10)], [0, written])
    assert (kinds_of(theirs), kinds_of(mine)) == ([Token, Waiting, Token], [Token])
    assert_same_tokens(theirs, expected)
    assert theirs[-1].stats.reread_tokens
    assert peak() <= 1


def test_replies_that_outgrow_the_memory_together_all_end(start, tiny_model):
    engine = start(tiny_model(), window=1024, speculate=False)
    requests = [story(f"{name} {PROSE[:170]}", 90, guest=True, client=name) for name in "abc"]
    expected = [alone(engine, asked) for asked in requests]
    cool(engine)
    peak = squeeze(engine, 800)
    batch = together(engine, requests)
    for found, wanted in zip(batch, expected, strict=True):
        assert_same_tokens(found, wanted)
    assert [events[-1].stats.reread_reason for events in batch] == [None, None, "memory"]
    assert peak() <= 1


@pytest.mark.parametrize("tokens", [400, 700, 1100])
def test_samples_with_little_memory_go_in_waves(start, tiny_model, tokens):
    engine = start(tiny_model(), window=340, speculate=False)
    asked = story(PROSE[:280], 60, n=3)
    expected = alone(engine, asked)
    cool(engine)
    peak = squeeze(engine, tokens)
    assert_same_tokens(list(engine.generate(asked)), expected)
    assert peak() <= 1


def finishing_order(engine, requests, monkeypatch, joins=None):
    order, publish = [], Job._publish

    def noting(job, event):
        order.extend([event.stats.seed] if isinstance(event, Finished) else [])
        publish(job, event)

    monkeypatch.setattr(Job, "_publish", noting)
    numbered = [replace(asked, sampling=replace(asked.sampling, seed=n)) for n, asked in enumerate(requests)]
    together(engine, numbered, joins)
    return order


def test_programs_take_turns_at_memory(start, tiny_model, monkeypatch):
    engine = start(tiny_model(), window=64, speculate=False)
    squeeze(engine, 80)
    requests = [story(str(place), 20, guest=True, client=name) for place, name in enumerate("aaabb")]
    assert finishing_order(engine, requests, monkeypatch, [0, 0, 0, 10, 10]) == [0, 3, 1, 4, 2]


def test_a_programs_further_requests_wait_and_keep_no_other_waiting(start, tiny_model, monkeypatch):
    monkeypatch.setattr("cutaway_engine.cache.admission.MOST_PER_CLIENT", 2)
    lengths = [("a", 60), ("a", 90), ("a", 1), ("b", 1)]
    requests = [story("q", length, guest=True, client=name) for name, length in lengths]
    assert finishing_order(start(tiny_model()), requests, monkeypatch)[:2] == [3, 0]


def test_a_waiting_request_can_be_stopped(start, tiny_model):
    engine = start(tiny_model(), window=64, speculate=False)
    squeeze(engine, 80)
    first = engine.generate(story("first", 10**6))
    next(event for event in first if isinstance(event, Token))
    second = engine.generate(story("second", 5))
    assert next(iter(second)) == Waiting()
    second.stop()
    assert second.result().reason == "cancelled"
    first.pause()  # and a paused reply keeps no other of the person's waiting
    assert engine.generate(story("third", 5)).result().reason == "length"
    first.stop()


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5"])
def test_requests_that_come_together_read_their_shared_opening_once(start, tiny_model, architecture):
    engine = start(tiny_model(architecture))
    requests = [story(question, 4, system=PROSE[:600]) for question in ("one", "two", "three")]
    batch = together(engine, requests)
    assert sum(events[-1].stats.prefill_tokens for events in batch) < 750
    assert_same_tokens(batch[2], alone(engine, requests[2]))


def test_memory_names_who_holds_what_and_no_chat_that_is_forgotten(start, tiny_model):
    engine = start(tiny_model())
    kept = engine.generate(story("kept", 4, chat="kept")).result().stats.cache_bytes
    engine.generate(story("theirs", 4, guest=True, client="curl")).result()
    running = engine.generate(story("gone", 10**6, chat="gone"))
    next(event for event in running if isinstance(event, Token))

    def holders():
        return [(one.chat, one.owner, one.client, one.busy) for one in engine.memory().result().holders]

    assert holders() == [
        ("kept", "person", "", False),
        (None, "guest", "curl", False),
        ("gone", "person", "", True),
    ]
    assert engine.memory().result().holders[0].nbytes == kept
    engine.forget("gone").result()
    assert holders()[-1] == (None, "person", "", True)
    running.stop()


def test_freed_buffers_do_not_pile_up_over_prompts_of_many_lengths(start, tiny_model):
    engine = start(tiny_model(), speculate=False)
    spare = []
    for length in range(100, 900, 100):
        engine.generate(story(PROSE[:length], 2, background=True)).result()
        spare.append(on_engine(engine, lambda _: mx.get_cache_memory()))
    assert max(spare) < 4 * engine.info.cache_size.at(1024)


def test_a_reply_keeps_no_other_conversations_cache_in_memory(start, tiny_model):
    engine = start(tiny_model(), speculate=False)
    jobs = []
    for text in ("first", "second"):
        jobs.append(engine.generate(story(text, 10**6, chat=text)))
        next(event for event in jobs[-1] if isinstance(event, Token))
    first = on_engine(engine, lambda loaded: weakref.ref(loaded.admission.leases[0].entry.kv_cache))
    jobs[1].pause()
    jobs[0].stop()
    jobs[0].result()
    engine.forget("first").result()
    assert on_engine(engine, lambda _: first() is None)
    jobs[1].stop()
