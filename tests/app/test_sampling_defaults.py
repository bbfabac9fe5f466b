"""Which of a publisher's sampling values a model starts from."""

import json
from dataclasses import replace

import pytest

from cutaway import catalogue
from cutaway.sampling_defaults import recommended
from cutaway_engine import Engine, ModelOptions, Sampling
from cutaway_engine.models.load import recommended_sampling


def test_the_catalogue_comes_before_the_repository(tiny_model, tmp_path):
    folder = tiny_model(seed=71)
    (folder / "generation_config.json").write_text('{"temperature": 0.6, "presence_penalty": 1}')
    with Engine(tmp_path) as engine:
        model = engine.load(ModelOptions(model=str(folder), bits=4)).result()
    assert model.folder != str(folder)  # the quantised copy
    assert recommended(model, None) == recommended(model, True) == Sampling(temperature=0.6, presence_penalty=1)
    assert recommended(replace(model, recommended=None), None) is None

    qwen = replace(model, model="mlx-community/Qwen3.8-27B-4bit", can_think=True, thinks_by_default=True)
    thinking = Sampling(temperature=1, top_p=0.95, top_k=20)
    plain = Sampling(temperature=0.7, top_p=0.8, top_k=20, presence_penalty=1.5)
    assert [recommended(qwen, asked) for asked in (None, True, False)] == [thinking, thinking, plain]
    assert recommended(replace(qwen, thinks_by_default=False), None) == plain
    assert recommended(replace(qwen, can_think=False), True) == plain
    gemma = replace(qwen, model="mlx-community/gemma-4-e4b-it-4bit")
    assert recommended(gemma, True) == recommended(gemma, False) == Sampling(top_p=0.95, top_k=64)


@pytest.mark.parametrize(
    ("published", "expected"),
    [
        ({"temperature": 0.6, "top_k": -1, "top_p": "high", "min_p": None}, Sampling(temperature=0.6)),
        ({"temperature": float("nan"), "top_p": 0.9, "top_k": True, "seed": 1}, Sampling(top_p=0.9)),
        ({"do_sample": False, "temperature": 1.0, "top_k": 50}, None),
        ({"do_sample": True, "eos_token_id": 2}, None),
        ([0.6], None),
    ],
)
def test_only_good_values_that_are_set_are_read(tmp_path, published, expected):
    (tmp_path / "generation_config.json").write_text(json.dumps(published))
    assert recommended_sampling(tmp_path) == expected


def test_the_catalogue_says_where_its_values_come_from():
    for entry in catalogue.entries():
        assert bool(entry.sampling) == entry.sampling_source.startswith("https://")
