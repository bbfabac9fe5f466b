"""Room is made before a job allocates, and never at the cost of the person's open chat."""

import pytest

import tiny
from cutaway_engine import ModelError, Sampling
from cutaway_engine.cache.kv_cache import KVCache
from support import PROSE, on_engine, request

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
