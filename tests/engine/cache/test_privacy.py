"""Whose cache a request may start from, and that a forgotten chat's stays gone."""

import os
from dataclasses import replace

import pytest

import tiny
from cutaway_engine import Engine, EngineError, ModelOptions, Prefill, Sampling, Token
from cutaway_engine.cache import folder
from support import PROSE, on_engine, request

LETTERS = Sampling(temperature=0, logit_bias=tiny.LETTERS)


def secret(**options):
    return request(PROSE[:200], **{"sampling": LETTERS, "max_tokens": 2} | options)


def reused(engine, **options):
    return engine.generate(secret(**options)).result().stats.reused_tokens


def untimed(engine, asked):
    stats = replace(engine.generate(asked).result().stats, ttft_s=0, prefill_tps=0, decode_tps=0, seed=0)
    return stats, engine.measure(asked).result()


@pytest.mark.parametrize("name", [None, "mine"])
@pytest.mark.parametrize("guessed", [None, "mine"])
@pytest.mark.parametrize("where", ["memory", "disk", "in use"])
def test_a_guest_sees_the_same_whatever_the_person_has_asked(start, tiny_model, tmp_path, name, guessed, where):
    engine = start(tiny_model(), tmp_path / "caches")
    if where == "in use":
        job = engine.generate(secret(chat=name, max_tokens=10**6))
        next(event for event in job if isinstance(event, Token))
        job.pause()
    else:
        reused(engine, chat=name)
    if where == "disk":
        engine.load(ModelOptions(model=str(tiny_model()))).result()
    unused = start(tiny_model())
    for background in (True, False):
        guess = secret(chat=guessed, guest=True, background=background)
        assert untimed(engine, guess) == untimed(unused, guess)


def test_guests_share_among_themselves_and_not_with_the_person(start, tiny_model):
    engine = start(tiny_model())
    assert reused(engine, guest=True, private=True) == 0
    assert reused(engine, guest=True, private=True) > 200
    assert [reused(engine, background=True), reused(engine)] == [0, 0]


def test_the_number_of_the_persons_chats_takes_no_guests_place(start, tiny_model):
    engine = start(tiny_model())
    for number in range(10):
        engine.generate(request("q", chat=str(number), max_tokens=1)).result()
    reused(engine, guest=True)
    engine.generate(request("another", guest=True)).result()
    assert reused(engine, guest=True) > 200
    assert on_engine(engine, lambda loaded: len(loaded.prefix_cache.warm)) == 12


def test_a_private_chats_cache_serves_only_that_chat_and_its_checks(start, tiny_model):
    engine = start(tiny_model())
    reused(engine, chat="private", private=True)
    assert reused(engine, chat="private", private=True, background=True) > 200
    assert [reused(engine, chat=name, background=True) for name in ("other", None)] == [0, 0]
    assert reused(engine, chat="other") == 0


@pytest.mark.parametrize("stage", ["queued", "reading", "writing", "waiting for its model"])
def test_no_earlier_job_brings_a_forgotten_chat_back(start, tiny_model, tmp_path, stage):
    engine = start(tiny_model(), tmp_path / "caches")
    reused(engine, chat="gone")
    ahead = engine.generate(request("q", sampling=LETTERS, max_tokens=10**6, private=True))
    if stage == "waiting for its model":
        engine.load(ModelOptions(model=str(tiny_model(seed=1))))
    job = engine.generate(secret(chat="gone", max_tokens=50))
    job.pause()
    ahead.stop()
    if stage in ("reading", "writing"):
        job.step()
        next(event for event in job if isinstance(event, Prefill if stage == "reading" else Token))
    engine.forget("gone").result()
    assert reused(engine, chat="gone", background=True) < 10
    job.resume()
    assert job.result().reason == "length"
    assert "gone" not in on_engine(engine, lambda loaded: [entry.name for entry in loaded.prefix_cache.warm])
    engine.unload().result()
    assert not list(tmp_path.glob("caches/*/*"))


def test_a_forgotten_chat_is_kept_again_once_it_goes_on(start, tiny_model):
    engine = start(tiny_model())
    engine.forget("chat")
    assert [reused(engine, chat="chat") > 200 for _ in range(2)] == [False, True]


def test_a_cache_that_cannot_be_deleted_is_an_error(start, tiny_model, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    engine = start(tiny_model(), tmp_path / "caches")
    reused(engine, chat="gone")
    engine.unload().result()
    with monkeypatch.context() as patch, pytest.raises(EngineError, match="not permitted"):
        patch.setattr(os, "unlink", refuse)
        engine.forget("gone").result()
    monkeypatch.setattr(folder, "LOCK_SECONDS", 0)
    with folder.locked(tmp_path / "caches"), pytest.raises(EngineError, match="Another Cutaway is writing"):
        engine.forget("gone").result()
    with Engine(tmp_path / "models", cache_dir=tmp_path / "caches") as later:
        later.forget("gone").result()
    assert not list(tmp_path.glob("caches/*/*"))
