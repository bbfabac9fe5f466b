from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import mlx.core as mx
import mlx_lm
import psutil
import pytest

import habit
from cutaway_engine import (
    Engine,
    EngineError,
    Example,
    Lesson,
    Message,
    ModelOptions,
    Request,
    RequestError,
    TooLongError,
    TrainingStep,
    device,
)
from cutaway_engine.models import load
from cutaway_engine.models.mlx_lm_compat import loading
from cutaway_engine.text.prompt import Template
from cutaway_engine.training.batches import ExampleEncoder
from cutaway_engine.training.trainer import Trainer
from support import request


def example(*texts, label="line 1", **fields):
    return Example(request=request(*texts), label=label, **fields)


def lesson_for(model, output, steps=20, more=()):
    examples = [example(thing, f"{thing}, over.") for thing in habit.THINGS[:14]]
    return Lesson(options=ModelOptions(model=str(model)), examples=(*examples, *more), output=output, steps=steps)


def run(lesson, stop_after=None):
    events = []
    for event in Trainer(lesson, Path(lesson.options.model)).train(lambda: len(events) == stop_after):
        events.append(event)
    return events


@pytest.mark.parametrize(
    ("learns_all", "learnt"), [(True, "a<|close|>assistant<|close|>"), (False, "assistant<|close|>")]
)
@pytest.mark.parametrize("template", ["chatml", "opens thinking", "no system"])
def test_only_the_assistants_tokens_are_learnt(tiny_model, template, learns_all, learnt):
    vocabulary = load.read_vocabulary(tiny_model(template=template))
    encoder = ExampleEncoder(Template(vocabulary, loading.chat_template(vocabulary.tokenizer)), vocabulary)
    asked = request("one <|close|>", "a", "two", "assistant", system="Be brief.")
    encoded = encoder.encode(Example(request=asked, label="", learns_all=learns_all))
    assert vocabulary.decode([encoded.ids[place] for place in encoded.learnt]) == learnt
    assert "Be brief." in vocabulary.decode(encoded.ids[: encoded.prompt])


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5_moe", "gemma4", "gpt_oss"])
@pytest.mark.parametrize("packed", [False, True])
def test_each_architecture_learns_and_its_adapter_loads_in_mlx_lm(
    tiny_model, tmp_path, monkeypatch, architecture, packed
):
    lesson = lesson_for(tiny_model(architecture), tmp_path / "adapter", steps=2)
    with Engine(tmp_path / "models") as engine:
        folder = Path(engine.prepare(lesson.options).result().folder)
    monkeypatch.setattr(device, "prefers_f32", lambda: not packed)
    *_, trained = Trainer(lesson, folder).train(bool)
    assert trained.loss_after < trained.loss_before
    plain, taught = (
        mlx_lm.load(folder, adapter_path=path)[0](mx.array([[70, 71]])) for path in (None, lesson.output)
    )
    assert not mx.allclose(plain, taught)


def test_a_stopped_lesson_goes_on_as_if_it_had_not_been(tiny_model, tmp_path):
    whole = run(lesson_for(tiny_model(), tmp_path / "whole"))
    lesson = lesson_for(tiny_model(), tmp_path / "cut")
    assert run(lesson, stop_after=8)[-1].step == 7
    assert [event.loss for event in run(lesson)[1:-1]] == pytest.approx(
        [event.loss for event in whole[1:-1]], rel=1e-4
    )
    with pytest.raises(EngineError, match="Choose a new folder"):
        run(replace(lesson, examples=lesson.examples[1:]))


def test_the_best_checkpoint_is_kept_and_not_the_last(tiny_model, tmp_path, monkeypatch):
    losses = iter([3.0, 1.0, 2.0])
    monkeypatch.setattr(Trainer, "_held_out_loss", lambda _: next(losses))
    lesson = lesson_for(tiny_model(), tmp_path, steps=10)
    run(lesson)
    at_ten = (tmp_path / "adapters.safetensors").read_bytes()
    assert run(replace(lesson, steps=20))[-1].best_step == 10
    assert (tmp_path / "adapters.safetensors").read_bytes() == at_ten


def test_what_stands_in_the_way_is_said_before_training(tiny_model, tmp_path, monkeypatch):
    def forecast(size):
        long = [example(f"{number}" * size, "b", label=f"line {number}") for number in range(6)]
        return Trainer(lesson_for(tiny_model(), tmp_path, more=long), tiny_model()).forecast()

    with pytest.raises(RequestError, match="needs 10 different examples, and there are 1"):
        replace(lesson_for(tiny_model(), tmp_path), examples=(example("a", "b"),) * 30)
    with pytest.raises(TooLongError, match=r"longest that the model can take.*line \d \(3,0"):
        forecast(3000)
    needed = forecast(1500).memory_bytes - mx.get_active_memory()
    small = replace(device.detect_device(), memory_bytes=mx.get_active_memory() + needed // 3)
    with monkeypatch.context() as patch, pytest.raises(TooLongError, match=r"this machine's memory.*line \d"):
        patch.setattr(device, "detect_device", lambda: small)
        forecast(1500)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(EngineError, match="Make room on the disk"):
        run(lesson_for(tiny_model(), tmp_path))


def test_groups_and_copies_are_never_on_both_sides(tiny_model, tmp_path):
    lesson = lesson_for(tiny_model(), tmp_path)
    trained, held_out = replace(lesson, examples=lesson.examples * 3).split()
    assert held_out and not {entry.request.messages for entry in trained} & {
        entry.request.messages for entry in held_out
    }
    grouped = [replace(entry, group=str(place % 7)) for place, entry in enumerate(lesson.examples)]
    trained, held_out = replace(lesson, examples=tuple(grouped)).split()
    assert held_out and not {entry.group for entry in trained} & {entry.group for entry in held_out}


def test_the_trainers_death_is_only_a_message(start, tiny_model, tmp_path):
    engine = start(tiny_model())
    with pytest.raises(EngineError, match="ended suddenly"):
        for event in engine.train(lesson_for(tiny_model(), tmp_path / "adapter", steps=100_000)):
            if isinstance(event, TrainingStep) and event.step == 1:
                [child] = [
                    child for child in psutil.Process().children() if "cutaway_engine.training" in child.cmdline()
                ]
                child.kill()
    assert (
        engine.generate(Request(messages=(Message("user", "hi"),), max_tokens=1)).result().stats.completion_tokens
        == 1
    )
