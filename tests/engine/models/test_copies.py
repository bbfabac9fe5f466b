"""Making a quantised copy, and replacing an older one while it is in use."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cutaway_engine import Engine, EngineError, Library, Loading, ModelOptions, ModelTooLargeError, device
from cutaway_engine.models import load
from support import request, write_adapter, write_older_copy


@pytest.fixture
def source(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


@pytest.fixture
def options(source):
    return ModelOptions(model=str(source))


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


def folders(models):
    return set(models.glob("quantised/*/"))


def test_progress_only_rises_and_stopping_leaves_nothing(source, options, models):
    fractions = [event.fraction for event in load.prepare(options, source, Library(models / "whole"), 10**9)]
    assert fractions == sorted(set(fractions)) and len(fractions) > 20 and fractions[-1] == 1
    for count in (3, len(fractions)):
        steps = load.prepare(options, source, Library(models), 10**9)
        assert [next(steps).fraction for _ in range(count)] == fractions[:count]
        steps.close()
        assert not folders(models)


def test_a_load_waits_for_a_copy_that_is_being_made_and_takes_over_if_that_stops(source, options, models):
    first = load.prepare(options, source, Library(models), 10**9)
    next(first)
    with Engine(models) as engine:
        job = engine.load(options)
        assert Loading(stage="waiting") in job
        engine.check_schema({"type": "object"}).result()
        first.close()
        assert {Path(job.result().folder)} == folders(models)


def test_deleting_a_model_takes_what_a_killed_process_left_of_its_copy(source, options, models):
    older, newer = write_older_copy(models, source)
    shutil.copytree(older, newer.with_name(f".{newer.name}"))
    Library(models).remove(options.model)
    assert not folders(models)


def test_quantising_is_refused_only_for_want_of_its_own_room(source, options, models):
    with pytest.raises(ModelTooLargeError, match="beside the model in use"):
        list(load.prepare(options, source, Library(models), 10**9, taken=10**9 - 10**5))
    list(load.prepare(options, source, Library(models), 10**9, taken=10**9 - 10**7))
    assert len(folders(models)) == 1


def test_a_mixture_whose_copy_does_not_fit_is_quantised_to_run_from_disk(tiny_model, models, monkeypatch):
    options = ModelOptions(model=str(tiny_model("granite", bf16=True)), packed=True, window=1024)
    with Engine(models) as engine:
        machine = replace(
            device.detect_device(), memory_bytes=engine.describe(options).result().total_bytes(1024) - 1
        )
        monkeypatch.setattr(device, "detect_device", lambda: machine)
        assert engine.load(options).result().expert_share < 1
        assert engine.generate(request("q")).result().stats.completion_tokens


def test_an_older_copy_answers_until_it_is_replaced_and_its_caches_go_with_it(source, options, models, tmp_path):
    older, newer = write_older_copy(models, source)
    options = replace(options, adapter=write_adapter(tmp_path / "lora"))
    question = request("What is the tide doing? " * 5, chat="a")

    def session(renews=False):
        with Engine(models, cache_dir=tmp_path / "caches") as engine:
            info = engine.load(options).result()
            if renews:
                assert engine.prepare(options).result().folder == str(newer)
                assert folders(models) == {older, newer}
            stats = engine.generate(question).result().stats
            return Path(info.folder), info.older_copy, stats.prefill_tokens < stats.prompt_tokens / 2

    assert session() == (older, True, False)
    assert folders(models) == {older}
    assert session(renews=True) == (older, True, True)
    assert folders(models) == {newer}
    assert session() == (newer, False, False)


def test_another_process_does_not_remove_an_older_copy_that_is_in_use(source, options, models, monkeypatch):
    older, newer = write_older_copy(models, source)
    monkeypatch.setenv("CUTAWAY_MODELS", str(models))
    with Engine(models) as engine:
        engine.load(options).result()
        subprocess.run([sys.executable, "-m", "cutaway", "models", "get", source], check=True, capture_output=True)
        assert folders(models) == {older, newer}
        assert engine.load(options).result().folder == str(newer)
    assert folders(models) == {newer}


def test_an_older_copy_that_nobody_uses_goes_as_soon_as_it_is_replaced(source, options, models):
    _, newer = write_older_copy(models, source)
    list(load.prepare(options, source, Library(models), 10**9, renew=True))
    assert folders(models) == {newer}


def test_an_older_copy_outlives_its_source(source, options, models):
    older, _ = write_older_copy(models, source)
    with Engine(models) as engine:
        engine.load(options).result()
        renewing = load.prepare(options, source, engine.library, device.detect_device().memory_bytes, renew=True)
        next(renewing)
        shutil.rmtree(source)
        with pytest.raises(EngineError):
            list(renewing)
        assert engine.generate(request("q")).result().stats.completion_tokens
    with Engine(models) as engine:
        assert not engine.load(ModelOptions(model=str(older))).result().older_copy
    assert folders(models) == {older}
