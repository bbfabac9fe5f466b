"""Experts from disk, against the same model with all its experts in memory."""

import errno
import json
import os
import shutil
from collections import Counter
from dataclasses import replace

import mlx.core as mx
import numpy as np
import psutil
import pytest
from mlx.utils import tree_flatten
from mlx_lm import utils
from mlx_lm.tuner.utils import linear_to_lora_layers

from cutaway_engine import Engine, ModelError, ModelOptions, ModelTooLargeError, RequestError, device
from cutaway_engine.models import copies, forward
from cutaway_engine.models.experts.filling import Filler
from cutaway_engine.models.experts.slots import SlottedExperts
from support import PROSE, alone, assert_same_tokens, ids_of, on_engine, request, together

MIXTURES = ["qwen3_5_moe", "gemma4_moe", "gpt_oss"]
ASKED = request(PROSE[:60], max_tokens=10, top_logprobs=3)


def assert_same_as_whole(start, folder, **options):
    whole, half = (start(folder, expert_share=share, **options) for share in (None, 0.5))
    expected, found = alone(whole, ASKED), alone(half, ASKED)
    assert_same_tokens(found, expected, tolerance=1e-4)
    assert expected[-1].stats.expert_hits == 1
    assert 0 < found[-1].stats.expert_hits < 1
    assert found[-1].stats.weight_bytes < expected[-1].stats.weight_bytes
    return whole, half


def rewrite(source, folder, change):
    """A copy of a model whose arrays are as `change` leaves them, in two files."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*"))
    weights = mx.load(str(source / "model.safetensors"))
    change(weights)
    for shard in (0, 1):
        named = dict(sorted(weights.items())[shard::2])
        mx.save_safetensors(str(folder / f"model-0000{shard + 1}-of-00002.safetensors"), named)
    return folder


def publish_quantised(source, folder, group_size=64, mode="affine"):
    shutil.copytree(source, folder)
    module, config = utils.quantize_model(*utils.load_model(source), group_size, 4, mode=mode)
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(module.parameters())))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def layers_in(weights, suffix):
    return [name.removesuffix(suffix) for name in weights if name.endswith(suffix)]


def fuse(held, gate_up, down, turn=lambda array: array):
    """As publishers do, with the gate's rows above the others in one array."""

    def change(weights):
        for layer in layers_in(weights, f"{held}.up_proj.weight"):
            gate, up, last = (weights.pop(f"{layer}{held}.{kind}_proj.weight") for kind in ("gate", "up", "down"))
            weights[layer + gate_up] = turn(mx.concatenate([gate, up], axis=1))
            weights[layer + down] = turn(last)

    return change


def one_array_each(weights):
    for kind in ("gate", "up", "down"):
        for layer in layers_in(weights, f"switch_mlp.{kind}_proj.weight"):
            for number, matrix in enumerate(weights.pop(f"{layer}switch_mlp.{kind}_proj.weight")):
                weights[f"{layer}experts.{number}.{kind}_proj.weight"] = matrix


def interleave(weights):
    """As OpenAI publishes gpt-oss: bytes in blocks, and the gate's rows taking turns with the others."""
    for layer in layers_in(weights, "up_proj.weight"):
        for kind, published in (("weight", "blocks"), ("scales", "scales"), ("bias", "bias")):
            gate, up, down = (weights.pop(f"{layer}{part}_proj.{kind}") for part in ("gate", "up", "down"))
            for name, array in (("gate_up", mx.stack([gate, up], axis=2).flatten(1, 2)), ("down", down)):
                if kind == "bias":
                    array = mx.random.normal(array.shape).astype(array.dtype)
                elif kind == "weight":
                    array = mx.unflatten(array.view(mx.uint8), -1, (-1, 16))
                weights[f"{layer}{name}_proj_{published}"] = array


@pytest.fixture
def reads(monkeypatch):
    """Each expert that is read, with its layer."""
    log, fill = [], Filler.fill
    monkeypatch.setattr(Filler, "fill", lambda *call: log.append((id(call[0]), call[1])) or fill(*call))
    return log


@pytest.fixture
def half(start, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model("granite"), tmp_path / "drive")
    engine = start(folder, bits=None, expert_share=0.5)
    engine.file = folder / "model.safetensors"
    return engine


@pytest.mark.parametrize("architecture", MIXTURES)
def test_our_own_copy_gives_the_same_text_and_the_same_view(start, tiny_model, architecture):
    whole, half = assert_same_as_whole(start, tiny_model(architecture, bf16=True))
    assert (whole.info.expert_share, half.info.expert_share) == (1, 0.5)
    views = [[layer.experts for layer in engine.inspect(ASKED).result().layers] for engine in (whole, half)]
    assert views[0] == views[1]
    scores = [engine.score(PROSE[:100]).result().perplexity for engine in (whole, half)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)


@pytest.mark.parametrize("options", [{"packed": True}, {"bits": 6}, {"bits": None}], ids=str)
def test_each_form_that_a_model_is_held_in(start, tiny_model, options):
    _, half = assert_same_as_whole(start, tiny_model("granite", bf16=True), **options)
    held = on_engine(half, lambda loaded: forward.weight_bytes(loaded.model.forward.module))
    assert held == half.info.weight_bytes


@pytest.mark.parametrize(
    ("architecture", "change"),
    [
        ("qwen3_5_moe", fuse("switch_mlp", "experts.gate_up_proj", "experts.down_proj")),
        ("gemma4_moe", fuse("switch_glu", "gate_up_proj", "down_proj")),
        ("granite", fuse("switch_mlp", "input_linear.weight", "output_linear.weight")),
        ("qwen3_moe", one_array_each),
        ("qwen3_moe", lambda weights: weights.update({name: a.astype(mx.float16) for name, a in weights.items()})),
    ],
)
def test_a_publishers_own_layout_is_read_in_place(start, tiny_model, tmp_path, architecture, change):
    assert_same_as_whole(start, rewrite(tiny_model(architecture), tmp_path / "model", change), bits=None)
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize("packed", [False, True])
def test_gpt_oss_in_mxfp4_with_biases(start, tiny_model, tmp_path, packed):
    converted = publish_quantised(tiny_model("gpt_oss", bf16=True), tmp_path / "mlx", 32, "mxfp4")
    assert_same_as_whole(start, rewrite(converted, tmp_path / "model", interleave), packed=packed)


def test_a_layout_that_must_be_converted_is_refused(start, tiny_model, tmp_path, monkeypatch):
    """Llama 4's matrices are stored transposed. These are square, so their shapes do not show it."""
    turned = fuse("experts", "experts.gate_up_proj", "experts.down_proj", lambda array: array.swapaxes(1, 2))
    folder = rewrite(tiny_model("llama4"), tmp_path / "model", turned)
    with pytest.raises(ModelError, match="cannot be read from disk"):
        start(folder, bits=None, expert_share=0.5)
    about = start(folder, bits=None).describe(ModelOptions(model=str(folder), bits=None)).result()
    small = replace(device.detect_device(), memory_bytes=about.total_bytes(512) - 1)
    monkeypatch.setattr(device, "detect_device", lambda: small)
    with pytest.raises(ModelTooLargeError, match="would fit"):
        start(folder, bits=None)


def test_an_adapter_of_the_experts_follows_them_into_their_slots(start, tiny_model, tmp_path):
    module, _ = utils.load_model(tiny_model("granite"))
    settings = {"rank": 2, "scale": 5.0, "dropout": 0.0}
    module.freeze()
    linear_to_lora_layers(module, 2, settings)
    taught = {name: mx.random.normal(a.shape) / 9 for name, a in tree_flatten(module.trainable_parameters())}
    assert any("switch_mlp" in name for name in taught)
    (tmp_path / "adapter_config.json").write_text(json.dumps({"num_layers": 2, "lora_parameters": settings}))
    mx.save_safetensors(str(tmp_path / "adapters.safetensors"), taught)
    whole, _ = assert_same_as_whole(start, tiny_model("granite"), adapter=tmp_path)
    assert whole.info.active_bytes > start(tiny_model("granite")).info.active_bytes


def test_batches_and_drafts_give_the_same_text(start, tiny_model, eager):
    folder = tiny_model("qwen3_5_moe")
    whole = start(folder, bits=None, speculate=False)
    half = start(folder, bits=None, expert_share=0.5, draft_model=str(tiny_model("qwen3_5_moe", seed=1)))
    asked = [request(text, top_logprobs=2) for text in ("One", "Another one", PROSE[:40])]
    expected = [alone(whole, one) for one in asked]
    batched = together(half, asked)
    for found, wanted in zip(batched, expected, strict=True):
        assert_same_tokens(found, wanted, tolerance=1e-3)
    assert any(events[-1].stats.shared_passes for events in batched)
    drafted = alone(half, asked[2])
    assert_same_tokens(drafted, expected[2], tolerance=1e-3)
    assert drafted[-1].stats.accepted_tokens < drafted[-1].stats.drafted_tokens


@pytest.mark.parametrize("share", [None, 1])
def test_a_model_that_fits_is_left_as_it_is(start, tiny_model, reads, share):
    engine = start(tiny_model("granite"), expert_share=share)
    assert engine.generate(ASKED).result().stats.expert_hits == 1
    kinds = on_engine(engine, lambda loaded: set(map(type, loaded.model.forward.module.modules())))
    assert not reads
    assert SlottedExperts not in kinds


def test_a_chunk_reads_each_expert_that_it_lacks_once_and_into_the_same_memory(half, reads):
    def run(loaded):
        model = loaded.model
        arrays = [array for _, array in tree_flatten(model.forward.module.parameters())]
        before = [np.asarray(array).ctypes.data for array in arrays]
        mx.eval(model.forward(mx.arange(200), [layer.cache for layer in model.layout.make_layers()], 1))
        after = [np.asarray(array).ctypes.data for _, array in tree_flatten(model.forward.module.parameters())]
        return before == after

    reads.clear()
    assert on_engine(half, run)
    assert set(Counter(reads).values()) == {1}
    assert len(reads) == 2 * 4  # in each of two layers, all eight experts but the four in slots


def test_a_pass_that_is_computed_late_has_its_own_experts(start, tiny_model, half):
    def run(loaded):
        passes = [loaded.model.forward.module(mx.array([[token]])) for token in range(12)]
        return np.array(mx.concatenate(passes))

    whole = start(tiny_model("granite"), bits=None)
    np.testing.assert_allclose(on_engine(half, run), on_engine(whole, run), atol=1e-5)


def test_the_latest_experts_are_kept_and_counted(half, reads):
    def run(loaded):
        store = loaded.model.forward.experts
        layer = next(part for part in loaded.model.forward.module.modules() if isinstance(part, SlottedExperts))
        for chosen in ([0, 1], [2, 3]):
            layer(mx.ones((1, 64)), mx.array([chosen]))
        reads.clear()
        counts = store.asked, store.found
        for chosen in ([0, 1], [4, 5], [0, 1], [2, 1]):
            layer(mx.ones((1, 64)), mx.array([chosen]))
        return store.hits_since(*counts)

    assert on_engine(half, run) == 5 / 8
    assert sorted(expert for _, expert in reads) == [2, 4, 5]


def test_by_default_the_most_experts_that_fit_are_held(start, tiny_model, tmp_path, monkeypatch):
    folder = publish_quantised(tiny_model("granite", bf16=True), tmp_path / "model")
    machine = device.detect_device()

    def needs(share, window):
        options = ModelOptions(model=str(folder), packed=True, expert_share=share)
        with Engine(tmp_path / "models") as engine:
            return engine.describe(options).result().total_bytes(window)

    def share_in(memory):
        monkeypatch.setattr(device, "detect_device", lambda: replace(machine, memory_bytes=memory))
        return start(folder, packed=True, window=1024).info.expert_share

    everything, five, two = (needs(share, 1024) for share in (1, 5 / 8, 0))
    assert list(map(share_in, (everything, everything - 1, five, five - 1, two))) == [1, 7 / 8, 5 / 8, 0.5, 0.25]
    with pytest.raises(ModelTooLargeError, match="of its experts left on disk, needs"):
        share_in(two - 1)


def test_a_mixture_that_fits_only_from_disk_is_quantised(start, tiny_model, tmp_path, monkeypatch):
    options = ModelOptions(model=str(tiny_model("granite")), packed=True, window=1024, expert_share=0.5)
    with Engine(tmp_path / "models") as engine:
        needed = engine.describe(options).result().total_bytes(1024)
    small = replace(device.detect_device(), memory_bytes=needed)
    monkeypatch.setattr(device, "detect_device", lambda: small)
    monkeypatch.setattr(copies, "working_bytes", lambda _: 0)  # a tiny model needs more to quantise than to run
    info = start(options.model, packed=True, window=1024).info
    assert (info.bits, info.expert_share) == (4, 0.5)


@pytest.mark.parametrize("share", [-0.1, 1.5, float("nan"), "half", True])
def test_a_bad_share_is_refused(share):
    with pytest.raises(RequestError, match="expert-share must be a number from 0 to 1"):
        ModelOptions(model="any", expert_share=share)


def test_a_dense_model_has_no_share(start, tiny_model):
    engine = start(tiny_model(), expert_share=0.5)
    assert (engine.info.expert_share, engine.generate(ASKED).result().stats.expert_hits) == (None, None)


@pytest.mark.parametrize("fault", ["fails", "comes short"])
@pytest.mark.parametrize("replies", [1, 3])
def test_an_unplugged_drive_ends_the_replies_and_no_more(half, monkeypatch, fault, replies):
    asked = [request(f"Hello {number}", max_tokens=30) for number in range(replies)]
    expected = [alone(half, one) for one in asked]
    calls, preadv = [], os.preadv

    def unplugged(descriptor, buffers, offset):
        calls.append(offset)
        if len(calls) < 80 * replies:
            return preadv(descriptor, buffers, offset)
        buffers[0][:] = b"\x7f" * len(buffers[0])
        if fault == "fails":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return 0

    with monkeypatch.context() as patch:
        patch.setattr(os, "preadv", unplugged)
        for error in together(half, asked):
            assert isinstance(error, ModelError)
            assert "plug it in and try again" in str(error)
    for one, events in zip(asked, expected, strict=True):
        assert_same_tokens(list(half.generate(one)), events)


@pytest.mark.parametrize("change", [lambda data: data[:2000], lambda data: data[:2000] + bytes(len(data) - 2000)])
def test_a_file_that_changes_is_never_used(half, change):
    expected = ids_of(half.generate(ASKED))
    data, facts = half.file.read_bytes(), half.file.stat()
    half.file.write_bytes(change(data))
    for _ in range(2):
        with pytest.raises(ModelError, match=r"cut off|has changed"):
            alone(half, ASKED)
    half.file.unlink()
    with pytest.raises(ModelError, match="No such file"):
        alone(half, ASKED)
    half.file.write_bytes(data)
    os.utime(half.file, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert ids_of(alone(half, ASKED)) == expected


def test_a_moved_model_answers_until_it_is_unloaded_and_then_lets_go(half):
    def is_open():
        return any(str(half.file) == file.path for file in psutil.Process().open_files())

    expected = ids_of(half.generate(ASKED))
    moved = half.file.rename(half.file.with_name("moved"))
    assert ids_of(alone(half, ASKED)) == expected
    moved.rename(half.file)
    assert is_open()
    half.unload().result()
    assert not is_open()
