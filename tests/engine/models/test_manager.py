"""One model in memory, and jobs that run on the model they were made for."""

import weakref

import tiny
from cutaway_engine import Downloading, ModelOptions, Sampling, Token
from cutaway_engine.models import load
from support import on_engine, request

LETTERS = Sampling(temperature=0, logit_bias=tiny.LETTERS)


def test_a_switch_during_a_pause_frees_the_old_model_before_the_new_one_loads(start, tiny_model, monkeypatch):
    engine = start(tiny_model())
    old = on_engine(engine, lambda resident: weakref.ref(resident.model.forward))
    paused = engine.generate(request("q", sampling=LETTERS, max_tokens=10**6))
    next(event for event in paused if isinstance(event, Token))
    paused.pause()
    alive = []
    original = load.load

    def noting(*arguments):
        alive.append(old() is not None)
        return original(*arguments)

    monkeypatch.setattr(load, "load", noting)
    engine.load(ModelOptions(model=str(tiny_model("qwen3")))).result()
    assert (alive, paused.result().reason) == ([False], "cancelled")


def test_a_job_runs_on_the_model_that_was_asked_for_before_it(start, tiny_model):
    engine = start(tiny_model())
    engine.load(ModelOptions(model=str(tiny_model("qwen3"))))
    assert engine.loaded().result().model == str(tiny_model("qwen3"))


def test_a_stalled_download_blocks_no_other_job(start, tiny_model, hub):
    engine = start(tiny_model())
    hub.publish("org/tiny", tiny_model("qwen3"))
    hub.share, hub.stall = 0.5, True
    downloads = [engine.prepare(ModelOptions(model="org/tiny"))]
    next(event for event in downloads[0] if isinstance(event, Downloading))
    assert engine.generate(request("q", sampling=LETTERS)).result().reason == "length"
    downloads.append(engine.load(ModelOptions(model="org/tiny")))
    engine.check_schema({"type": "object"}).result()
    engine.forget("chat").result()
    assert not engine.is_downloaded("org/tiny")
    for job in downloads:
        job.stop()
