import json
from dataclasses import replace

import numpy as np
import pytest

import seeing
import tiny
from cutaway_engine import (
    Engine,
    Message,
    ModelOptions,
    ModelTooLargeError,
    Prefill,
    Request,
    RequestError,
    Sampling,
    TooLongError,
)
from cutaway_engine.text.picture_tokens import is_picture, key_in, key_of
from support import GREEDY, on_engine, tokens_of

LETTERS = Sampling(temperature=0, logit_bias=tiny.LETTERS)


@pytest.fixture(scope="module", params=seeing.CONFIGS)
def folder(request, tmp_path_factory):
    return seeing.build(tmp_path_factory.mktemp("sees") / request.param, request.param)


def asking(*messages, **options):
    return Request(messages=messages, **{"sampling": LETTERS, "max_tokens": 4, "top_logprobs": 5} | options)


def shown(text, *pictures, **fields):
    return Message("user", text, pictures=pictures, **fields)


def logprobs(engine, request):
    return np.array(
        [[entry.logprob for entry in token.top_logprobs] for token in tokens_of(engine.generate(request))]
    )


def held(engine):
    return on_engine(
        engine,
        lambda loaded: [
            key_in(token) for token in loaded.prefix_cache.warm[-1].kv_cache.tokens if is_picture(token)
        ],
    )


@pytest.mark.parametrize("chunk", [7, 1000])
def test_logits_are_transformers_however_the_prompt_is_cut(start, folder, monkeypatch, chunk):
    monkeypatch.setattr("cutaway_engine.generation.prefill.chunk_size", lambda _, left, seconds: min(left, chunk))
    expected = json.loads(seeing.REFERENCE.read_text())[folder.name]
    job = start(folder, bits=None).generate(
        asking(shown(seeing.QUESTION, *seeing.two_pictures()), sampling=GREEDY, max_tokens=3)
    )
    for token, step in zip(tokens_of(job), expected["steps"], strict=True):
        assert [entry.id for entry in token.top_logprobs] == step["ids"]
        assert [entry.logprob for entry in token.top_logprobs] == pytest.approx(step["logprobs"], abs=3e-4)
    assert job.result().stats.prompt_tokens == expected["prompt_tokens"]


def test_a_picture_is_read_once_across_questions_second_tries_and_a_restart(folder, tmp_path, monkeypatch):
    question = shown("what", seeing.noise())
    options = ModelOptions(model=str(folder), bits=None)
    with Engine(tmp_path, cache_dir=tmp_path / "cache") as engine:
        engine.load(options).result()
        first = engine.generate(asking(question, chat="a")).result()
        monkeypatch.setattr("cutaway_engine.vision.encoder.VisionEncoder.embed", None)
        assert engine.generate(asking(question, chat="a")).result().stats.prefill_tokens < 14
        assert (
            engine.generate(asking(replace(question, content="where"), chat="a")).result().stats.prefill_tokens < 22
        )
        engine.generate(asking(question, chat="a")).result()
    with Engine(tmp_path, cache_dir=tmp_path / "cache") as engine:
        engine.load(options).result()
        later = engine.generate(
            asking(question, Message("assistant", first.text), Message("user", "why"), chat="a")
        ).result()
    assert (later.stats.reused_from, later.stats.prefill_tokens < 30) == ("disk", True)


def test_the_tower_is_wired_before_it_loads(start, folder, monkeypatch):
    wired = []
    monkeypatch.setattr("cutaway_engine.device.wire", wired.append)
    monkeypatch.setattr("cutaway_engine.device.allocated_bytes", lambda: 0)  # which leaves what is still to come
    engine = start(folder, bits=None)
    engine.generate(asking(shown("what", seeing.noise()))).result()
    assert wired[-1] >= engine.info.tower_bytes + engine.info.cache_size.at(256)


def test_a_picture_that_the_person_showed_is_encoded_again_for_a_guest(start, folder):
    engine = start(folder, bits=None)
    picture = seeing.noise()
    steps = [
        sum(
            isinstance(event, Prefill)
            for event in engine.generate(asking(shown("what", picture), private=True, **whose))
        )
        for whose in ({"chat": "a"}, {"chat": "b"}, {"chat": "c", "guest": True})
    ]
    assert steps[1] < steps[0] - 1 <= steps[2]


def test_another_picture_of_the_same_size_is_never_served_by_the_cache(start, folder):
    warm, cold = start(folder, bits=None), start(folder, bits=None)
    first = logprobs(warm, asking(shown("what", seeing.noise(1)), chat="a"))
    second = asking(shown("what", seeing.noise(2)), chat="a")
    assert np.allclose(logprobs(warm, second), expected := logprobs(cold, second), atol=1e-4)
    assert not np.allclose(first, expected, atol=1e-3)


def test_a_picture_rotates_out_whole_unless_it_is_pinned(start, folder):
    engine = start(folder, bits=None)
    pictures = [seeing.noise(seed) for seed in range(6)]
    cost = engine.count_pictures(pictures).result().each[0]
    messages = []
    for picture in pictures:
        messages.append(shown("what", picture, pinned=picture is pictures[0]))
        finished = engine.generate(asking(*messages, chat="a", window=3 * cost + 150)).result()
        messages.append(Message("assistant", finished.text))
        assert finished.stats.prefill_tokens < cost + 30
    kept = held(engine)
    assert key_of(pictures[0]) in kept and key_of(pictures[1]) not in kept
    assert len({kept.count(key) for key in kept}) == 1
    with pytest.raises(TooLongError, match="fewer pictures"):
        engine.generate(asking(shown("what", *pictures), window=3 * cost)).result()


def test_the_gap_that_a_picture_leaves_is_its_positions_and_not_its_tokens(start, tmp_path):
    """In one layer, keys depend on nothing but their token and position, so shifted ones equal fresh ones."""
    folder = seeing.build(tmp_path / "qwen", "qwen3_5")
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= {"num_hidden_layers": 1, "full_attention_interval": 1}
    shapes = json.loads(seeing.REFERENCE.read_text())["qwen3_5"]["shapes"]
    first = {
        name.replace("layers.1.", "layers.0."): shape
        for name, shape in shapes.items()
        if "layers." not in name or "layers.1." in name
    }
    seeing.build(folder, "qwen3_5", first)
    (folder / "config.json").write_text(json.dumps(config))
    warm, cold = start(folder, bits=None), start(folder, bits=None)
    earlier = [shown("one", seeing.noise(1), pinned=True), Message("assistant", "a"), shown("two", seeing.noise(2))]
    warm.generate(asking(*earlier, chat="a", window=250)).result()
    last = asking(*earlier, Message("assistant", "b"), shown("three", seeing.noise(3)), chat="a", window=250)
    assert np.allclose(logprobs(warm, last), logprobs(cold, last), atol=1e-3)
    assert key_of(seeing.noise(2)) not in held(warm)


def test_speculation_and_batches_say_what_plain_decoding_does(start, folder, eager):
    request = asking(shown("abab abab abab", seeing.noise()), max_tokens=24)
    plain = start(folder, bits=None, speculate=False).generate(request).result().text
    engine = start(folder, bits=None, draft_model=str(folder))
    drafted = engine.generate(request).result()
    assert (drafted.text, drafted.stats.drafted_tokens > 0) == (plain, True)
    assert {sample.text for sample in engine.generate(replace(request, n=2)).result().samples} == {plain}


def test_attention_is_mapped_onto_the_picture_and_a_quantised_copy_still_sees(start, folder):
    picture = seeing.noise()
    inspected = start(folder, bits=8).inspect(asking(shown("what", picture))).result()
    ids = [token for piece in inspected.pieces for token in piece.ids]
    cells = sorted(place for grid in inspected.pictures for place in grid.tokens)
    assert cells == [place for place, token in enumerate(ids) if token < 0]
    assert inspected.pictures[0].picture == picture
    assert inspected.pictures[0].columns ** 2 > len(inspected.pictures[0].tokens)  # it is wider than it is high


def test_the_tower_is_paid_for_by_the_first_picture(start, folder):
    engine = start(folder, bits=None)

    def take_spare_memory(loaded):
        loaded.info = replace(loaded.info, memory_bytes=loaded.model.forecast.total(loaded.model.window))

    on_engine(engine, take_spare_memory)
    assert engine.generate(asking(Message("user", "hi"))).result().text
    with pytest.raises(ModelTooLargeError, match="With its vision tower"):
        engine.generate(asking(shown("what", seeing.noise()))).result()


def test_a_model_that_cannot_see_refuses_a_question_s_picture_and_goes_on_after_an_old_one(start, tiny_model):
    engine = start(tiny_model())
    question = shown("what", seeing.noise())
    with pytest.raises(RequestError, match="cannot see pictures"):
        engine.generate(asking(question)).result()
    prompt = engine.prompt(asking(question, Message("assistant", "a"), Message("user", "so"))).result()
    assert "which you cannot see" in "".join(piece.text for piece in prompt.pieces)
