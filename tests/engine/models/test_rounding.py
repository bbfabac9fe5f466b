"""Weighted rounding, and the statistics that it rests on."""

import json
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import pytest
from mlx.utils import tree_flatten
from mlx_lm.models.switch_layers import SwitchGLU

import tiny
from cutaway_engine import Library, ModelOptions, device
from cutaway_engine.models import calibration, copies, load, quantize, rounding
from support import PROSE, SMOL


def outcome(steps):
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


@pytest.fixture(params=["numpy", "mlx"])
def either_library(request, monkeypatch):
    monkeypatch.setattr(device, "prefers_f32", lambda: request.param == "numpy")
    monkeypatch.setattr(rounding, "STEP", 5000)  # so that steps and tiles end inside an expert
    monkeypatch.setattr(rounding, "_TILE", 3000)


def restored(packed, packing):
    words, scales, biases = packed
    return mx.dequantize(
        words, scales.astype(mx.float32), biases.astype(mx.float32), packing.group_size, packing.bits
    )


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize(
    "packing",
    [
        rounding.Packing(32, 4, mx.bfloat16),
        rounding.Packing(64, 4, mx.float16),
        rounding.Packing(64, 6, mx.float32),
        rounding.Packing(32, 8, mx.bfloat16),
    ],
    ids=str,
)
def test_each_expert_is_rounded_to_its_own_columns_in_mlxs_format(packing):
    mx.random.seed(0)
    weight = (mx.random.normal((3, 30, 128)) / 20).astype(packing.dtype)
    importance = mx.exp(2 * mx.random.normal((3, 128)))
    ours = outcome(rounding.round_weights(weight, importance, packing))
    plain = mx.quantize(weight, packing.group_size, packing.bits)
    assert [(part.shape, part.dtype) for part in ours] == [(part.shape, part.dtype) for part in plain]
    errors = [((restored(one, packing) - weight) ** 2 * importance[:, None]).sum((1, 2)) for one in (ours, plain)]
    assert (errors[0] / errors[1]).max() < 0.6


@pytest.mark.usefixtures("either_library")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16], ids=str)
def test_flat_groups_and_useless_statistics_are_still_rounded_well(dtype):
    mx.random.seed(0)
    weight = mx.random.normal((6, 128)).astype(dtype)
    weight[0], weight[1], weight[2] = 0, 0.75, mx.arange(128) % 2
    importance = mx.zeros(128)
    importance[32], importance[64], importance[96] = mx.inf, mx.nan, 1e30
    packing = rounding.Packing(32, 4, dtype)
    misses = (restored(outcome(rounding.round_weights(weight, importance, packing)), packing) - weight).abs()
    assert misses[:2].max() < 1e-9 and misses[2].max() < 0.01 and misses.max() < 0.35


class Routed(nn.Module):
    """Even tokens go to the first two experts, odd ones to the next two, and none to the last."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(2, 32)
        self.table.weight = mx.eye(32)[:2] * 3
        self.experts = SwitchGLU(32, 32, 5)

    def __call__(self, tokens):
        hidden = self.table(tokens)
        self.experts(hidden, 2 * tokens[..., None] + mx.arange(2))
        return self.table.as_linear(hidden * 2)


@pytest.mark.parametrize("count", [8, 64], ids=["in order", "sorted by expert"])
def test_an_expert_is_measured_on_its_own_tokens_and_one_that_gets_none_on_all(count):
    importance = outcome(calibration.measure_importance(Routed(), [0, 1] * count))
    own, other = (9 * count + 8 * 4.5) / (count + 8), 8 * 4.5 / (count + 8)
    expected = [[own, other]] * 2 + [[other, own]] * 2 + [[4.5, 4.5]]
    assert mx.allclose(importance["experts.up_proj"][:, :2], mx.array(expected))
    assert importance["table"][:3].tolist() == [18, 18, 0]


def shapes(module):
    return {name: (array.shape, array.dtype) for name, array in tree_flatten(module.parameters())}


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_every_architecture_is_measured_throughout_and_keeps_its_format(start, tiny_model, architecture):
    source = tiny_model(architecture, bf16=True)
    weighted, config = load.open_weights(Path(start(source).info.folder))
    plain = load.open_weights(source)[0]
    assert config["quantization"] == quantize.quantize(plain, 4)
    assert shapes(weighted) == shapes(plain)
    measured = outcome(calibration.measure_importance(load.open_weights(source)[0], [1, 2, 3]))
    unmeasured = {path for path, part in weighted.named_modules() if "scales" in part} - measured.keys()
    assert {path.rpartition(".")[2] for path in unmeasured} <= {"embed_tokens", "embed_tokens_per_layer"}


def test_a_model_is_quantised_in_a_small_part_of_its_size(tmp_path, monkeypatch):
    deep = {"num_hidden_layers": 24, "num_local_experts": 16, "intermediate_size": 64}
    monkeypatch.setitem(tiny.OTHERS, "deep", tiny.CATALOGUE["gpt_oss"] | deep)
    source = tiny.build(tmp_path / "model", "deep")
    monkeypatch.setattr(calibration, "MOST_TOKENS", 8)
    monkeypatch.setattr(copies, "_SHARD_BYTES", 200_000)
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    kept = outcome(load.prepare(ModelOptions(model=str(source)), source, Library(tmp_path), 10**9))
    index = json.loads((kept / "model.safetensors.index.json").read_text())
    assert mx.get_peak_memory() - before < index["metadata"]["total_size"] / 2
    assert len(set(index["weight_map"].values())) > 10
    assert mx.isfinite(load.open_weights(kept)[0](mx.array([[1, 2]]))).all()


def test_four_bits_cost_the_real_model_far_less_than_with_plain_rounding(smol, start, models_dir):
    full = start(SMOL, models_dir=models_dir, bits=None, window=512)
    ours, theirs = (engine.score(PROSE).result() for engine in (smol, full))
    assert ours.perplexity / theirs.perplexity < 1.15
