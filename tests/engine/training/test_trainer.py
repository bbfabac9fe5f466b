import threading
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import mlx.core as mx
import mlx_lm
import psutil
import pytest
from mlx.utils import tree_flatten
from mlx_lm.models import gated_delta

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
from cutaway_engine.models.mlx_lm_compat import hooks, loading
from cutaway_engine.text.prompt import Template
from cutaway_engine.training import process
from cutaway_engine.training.batches import ExampleEncoder
from cutaway_engine.training.trainer import Trainer
from cutaway_engine.training.trials import longest_fitting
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


def learnt_text(folder, example):
    vocabulary = load.read_vocabulary(folder)
    encoded = ExampleEncoder(Template(vocabulary, loading.chat_template(vocabulary.tokenizer)), vocabulary).encode(
        example
    )
    return [vocabulary.decode([encoded.ids[place]]) for place in encoded.learnt]


def text_example(text):
    return Example(request=Request(messages=(Message("user", text),), raw=True), label="")


def test_a_skipped_reply_is_not_learnt(tiny_model):
    skipping = example("1", "a", "2", "b", "3", "c", skipped=frozenset({1}))
    assert learnt_text(tiny_model(), skipping) == ["b", "<|close|>", "c", "<|close|>"]


@pytest.mark.parametrize("ending", ["", "<|close|>"])
def test_a_text_is_learnt_whole_with_no_template(tiny_model, ending):
    assert learnt_text(tiny_model(), text_example(f"1<|open|>2{ending}"))[-3:] == ["<|open|>", "2", "<|close|>"]
    assert len(learnt_text(tiny_model(), text_example(f"1<|open|>2{ending}"))) <= 4


def test_texts_train_and_are_compared_from_their_start(tiny_model, tmp_path):
    texts = tuple(text_example(f"The {thing} is over there.") for thing in habit.THINGS[:12])
    *_, trained = run(replace(lesson_for(tiny_model(), tmp_path, steps=2), examples=texts, compared=1))
    assert trained.loss_after < trained.loss_before
    assert "The " in trained.comparisons[0].question


def assert_same(ours, theirs):
    for (name, one), (_, other) in zip(tree_flatten(ours), tree_flatten(theirs), strict=True):
        assert mx.abs(one - other).max() <= 1e-3 * mx.abs(other).max(), name


def test_the_fused_recurrence_gives_mlx_lms_gradients_in_far_less_memory(tiny_model, tmp_path, monkeypatch):
    model = tiny_model("qwen3_5")
    trainer = Trainer(lesson_for(model, tmp_path, more=[example("1 2 3 " * 20, "4 5 6 " * 20)]), model)
    longest = max(
        (entry for batch in trainer._trained + trainer._held_out for entry in batch), key=lambda e: len(e.ids)
    )
    assert len(longest.ids) > 3 * hooks.RECURRENT_CHUNK
    trainer._step([longest])  # half of an adapter's gradients are 0 at first

    def measured():
        resting = mx.get_active_memory()
        mx.reset_peak_memory()
        return trainer._gradients([[longest]]), mx.get_peak_memory() - resting

    ours, our_bytes = measured()
    monkeypatch.setattr(hooks, "fused_recurrence", nullcontext)
    theirs, their_bytes = measured()
    assert_same(ours, theirs)
    assert our_bytes < 0.7 * their_bytes


def test_the_fused_recurrence_takes_bf16_as_a_mac_gives_it():
    queries, keys, values = (mx.random.normal((2, 40, heads, 32)).astype(mx.bfloat16) / 8 for heads in (1, 1, 2))
    gate = mx.random.normal((2, 40, 2)).astype(mx.bfloat16)
    arguments = (queries, keys, values, gate, gate, mx.zeros(2), mx.zeros(2))
    theirs, _ = gated_delta.gated_delta_update(*arguments, use_kernel=False)
    with hooks.fused_recurrence():
        ours, _ = gated_delta.gated_delta_update(*arguments, use_kernel=False)
    assert ours.dtype == theirs.dtype and mx.allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize("growth", [lambda n: 1000 * n, lambda n: n * n, lambda n: 500_000 + 300 * n + n * n])
def test_no_trial_is_larger_than_the_memory_and_the_limit_is_found_closely(growth):
    tried = []
    found = longest_fitting(lambda length: tried.append(length) or growth(length), 100_000, 1_000_000)
    assert tried[0] == 16 and max(map(growth, tried)) <= 1_000_000 < growth(int(found * 1.1))
    assert longest_fitting(growth, 300, 1_000_000) == 300
    assert longest_fitting(growth, 300, 10) == 0


def test_a_batch_that_does_not_fit_is_divided_and_learns_the_same(tiny_model, tmp_path, monkeypatch):
    examples = tuple(example(f"{n} " * 40, "1 2 " * (10 + n)) for n in range(10))
    trainer = Trainer(replace(lesson_for(tiny_model(), tmp_path, steps=2), examples=examples), tiny_model())
    batch = trainer._trained[-1]
    assert_same(trainer._gradients([[entry] for entry in batch]), trainer._gradients([batch]))
    whole = trainer.forecast().memory_bytes
    limit = (mx.get_active_memory() + whole) // 2
    small = replace(device.detect_device(), memory_bytes=limit)
    monkeypatch.setattr(device, "detect_device", lambda: small)
    assert trainer.forecast().memory_bytes <= limit
    *_, trained = trainer.train(bool)
    assert trained.peak_bytes <= limit
    small = replace(small, memory_bytes=mx.get_active_memory() + 1000)
    with pytest.raises(EngineError, match="Choose a smaller model"):
        trainer.forecast()


def test_macos_ending_the_work_is_explained_and_the_checkpoint_goes_on(tiny_model, tmp_path, monkeypatch):
    step = Trainer._step

    def ended_after_ten(trainer, batch):
        if len(trainer._record.losses) == 11:
            raise RuntimeError("[METAL] Command buffer execution failed: Impacting Interactivity (0000000e).")
        return step(trainer, batch)

    monkeypatch.setattr(Trainer, "_step", ended_after_ten)
    lesson = lesson_for(tiny_model(), tmp_path)
    with pytest.raises(EngineError, match="macOS ended the training"):
        list(process._teach(lesson, tiny_model(), False, threading.Event()))
    assert Trainer(lesson, tiny_model()).forecast().steps_done == 10


def test_a_stored_lesson_keeps_its_identity_and_its_held_out_examples(tmp_path):
    lesson = lesson_for("any", tmp_path)
    assert lesson.identity == "c7d9c7c79b86ce023267c75ccb9f0d3a63bba0f655da6be24a5f8e841b7492cb"
    assert [entry.request.messages[0].content for entry in lesson.split()[1]] == ["forest", "bottle"]
    assert (
        replace(
            lesson, examples=(replace(lesson.examples[0], skipped=frozenset({1})), *lesson.examples[1:])
        ).identity
        != lesson.identity
    )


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


def test_the_trainers_death_is_only_a_message(start, tiny_model, tmp_path, monkeypatch):
    engine = start(tiny_model())
    monkeypatch.setattr(device, "long_work_environment", lambda: {"LONG_WORK": "1"})
    with pytest.raises(EngineError, match="ended suddenly"):
        for event in engine.train(lesson_for(tiny_model(), tmp_path / "adapter", steps=100_000)):
            if isinstance(event, TrainingStep) and event.step == 1:
                [child] = [
                    child for child in psutil.Process().children() if "cutaway_engine.training" in child.cmdline()
                ]
                assert child.environ()["LONG_WORK"] == "1"
                child.kill()
    assert (
        engine.generate(Request(messages=(Message("user", "hi"),), max_tokens=1)).result().stats.completion_tokens
        == 1
    )
