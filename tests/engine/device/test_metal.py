"""The shapes that reach Metal's kernels, for each of the catalogue's models. The rules here are MLX's own."""

from itertools import cycle, pairwise

import mlx.core as mx
import pytest
from mlx_lm.models import gated_delta
from mlx_lm.models.switch_layers import SwitchGLU

import tiny
from catalogue_shapes import CONFIGS, narrowed
from cutaway_engine import Device, ModelOptions, Prefill, Sampling, device
from cutaway_engine.cache import attention
from cutaway_engine.cache.kv_cache import KVCache
from cutaway_engine.cache.probe import Layout
from cutaway_engine.generation import drafters, prefill
from cutaway_engine.generation.speculation import Costs
from cutaway_engine.models import load, quantize
from cutaway_engine.models.forward import ForwardPass
from cutaway_engine.models.mlx_lm_compat import loading, patches
from support import assert_same_tokens, on_engine, request, together

MIXTURES = [name for name, config in CONFIGS.items() if load.experts_per_token(config)]
HYBRIDS = [name for name, config in CONFIGS.items() if config["model_type"].startswith("qwen3_5")]
TWO_LETTERS = Sampling(seed=1, logit_bias={64: 100.0, 65: 100.0})


@pytest.fixture(autouse=True)
def wired(monkeypatch):
    """Pretend to be a Mac. Returns each limit on wired memory that is set."""
    limits = []
    mac = Device(kind="metal", name="Apple M2", memory_bytes=2**37, blas=None)
    monkeypatch.setattr(device, "detect_device", lambda: mac)
    monkeypatch.setattr(device, "wire", limits.append)
    return limits


@pytest.fixture
def narrow(start, tmp_path, monkeypatch):
    """Start an engine on a catalogue model that has its real heads and experts, and little else."""

    def narrow(name, **options):
        monkeypatch.setitem(tiny.OTHERS, name, narrowed(name))
        return start(tiny.build(tmp_path / "narrow", name), bits=None, window=2048, **options)

    return narrow


def spy(monkeypatch, owner, name, describe):
    seen, original = [], getattr(owner, name)

    def watched(*arguments, **options):
        seen.append(describe(*arguments, **options))
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, watched)
    return seen


def read_at(monkeypatch, tokens_per_second):
    rate = property(lambda _: 1 / tokens_per_second, lambda *_: None)
    monkeypatch.setattr(ForwardPass, "seconds_per_token", rate, raising=False)


def empty_cache(name):
    """For a model at its real size. No weight is ever computed."""
    config = CONFIGS[name]
    model_class, args_class = loading.architecture_of(config)
    module = model_class(args_class.from_dict(config)).eval()
    module.set_dtype(mx.bfloat16)
    quantize.pack_as_published(module, config["quantization"])
    forward = ForwardPass(module)
    forward.shape = load.shape_of(module, config, load.forecast_of(module, ModelOptions(model=name)))
    return KVCache(forward, Layout(module=module, kv_bits=None, own=True), 4096)


@pytest.mark.parametrize("name", MIXTURES)
def test_even_slow_chunks_are_large_enough_for_the_experts_kernel(narrow, monkeypatch, name):
    engine = narrow(name)
    read_at(monkeypatch, 100)
    passes = spy(
        monkeypatch,
        SwitchGLU,
        "__call__",
        lambda part, _, ids: (ids.shape[-2], ids.size // part.up_proj.num_experts),
    )
    engine.generate(request("a" * 700, max_tokens=1)).result()
    assert passes[0][0] == 512
    passes.clear()
    engine.read_ahead(request("b" * 200)).result()  # which takes the shortest chunks of all
    tokens, rows_per_expert = passes[0]
    assert rows_per_expert >= 4
    assert tokens <= 128


@pytest.mark.parametrize("name", CONFIGS)
def test_a_chunks_scores_fit_the_forecast_in_any_window(monkeypatch, name):
    kv_cache = empty_cache(name)
    config = CONFIGS[name].get("text_config", CONFIGS[name])
    read_at(monkeypatch, 1e6)
    assert prefill.chunk_size(kv_cache, 9000) == 2048
    for held in (30_000, 120_000):
        kv_cache.tokens = [0] * held
        rows = prefill.chunk_size(kv_cache, 9000)
        assert rows % 64 == 0
        assert rows >= (128 if name in MIXTURES else 64)
        if config["head_dim"] <= 128:  # which Metal fuses
            assert rows == 2048
        else:
            assert 4 * config["num_attention_heads"] * rows * held < kv_cache.forward.shape.scratch_bytes


def is_fused(queries, keys, mask):
    _, heads, rows, width = queries.shape
    heads_per_key = heads // keys.shape[1]
    if width == 512:
        return rows == 1 and heads_per_key == 8 and keys.shape[2] >= 1024 and not isinstance(mask, mx.array)
    return width in (64, 96, 128, 256) and rows * heads_per_key <= 32


@pytest.mark.parametrize("name", CONFIGS)
def test_attention_stays_fused_for_drafts_of_up_to_seven(narrow, monkeypatch, name):
    engine = narrow(name)
    asked = request("ab" * (520 if "Gemma" in name else 70), sampling=TWO_LETTERS, max_tokens=40, top_logprobs=2)
    calls = []

    def in_pieces(fused, *arguments, **options):
        def kernel(queries, keys, values, mask, **others):
            calls.append((arguments[0].shape[2], queries.shape[3], is_fused(queries, keys, mask)))
            return fused(queries, keys, values, mask=mask, **others)

        return attention.attend_in_pieces(kernel, *arguments, **options)

    monkeypatch.setattr(Costs, "best_length", lambda *_: 0)
    plain = list(engine.generate(asked))
    lengths = cycle([7, 4, 3, 2, 1])
    monkeypatch.setattr(drafters.LookupDrafter, "_length", lambda _, most: min(next(lengths), most))
    monkeypatch.setattr(drafters.LookupDrafter, "is_promising", lambda _: True)
    monkeypatch.setattr(patches, "attend_in_pieces", in_pieces)
    assert_same_tokens(engine.generate(asked), plain, 1e-3)
    assert {rows for rows, _, _ in calls} >= {2, 3, 4, 5, 8}
    unfused = {width for rows, width, fused in calls if rows <= 8 and not fused}
    assert unfused == ({512} if name == "Gemma 4 E4B" else set())  # MLX has no kernel for those, even for one row


@pytest.mark.parametrize("name", CONFIGS)
def test_a_quantised_caches_values_keep_the_split_kernel(narrow, monkeypatch, name):
    engine = narrow(name, kv_bits=8, speculate=False)
    products = spy(monkeypatch, mx, "quantized_matmul", lambda left, *others: (others[3], left.shape[-2]))
    engine.generate(request("q", max_tokens=3, sampling=TWO_LETTERS)).result()
    rows = [rows for transposed, rows in products if not transposed]
    assert rows[-1] < 4
    assert not [count for count in rows if 4 <= count <= 32]


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("name", HYBRIDS)
def test_a_recurrent_layer_gets_no_mask(narrow, monkeypatch, name):
    engine = narrow(name)
    calls = spy(monkeypatch, gated_delta, "gated_delta_ops", lambda *inputs: (inputs[0].shape[0], inputs[-1]))
    requests = [request("ab" * size, sampling=TWO_LETTERS, max_tokens=size) for size in (6, 24)]
    assert together(engine, requests)[1][-1].stats.drafted_tokens
    assert set(calls) == {(1, None), (2, None)}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_mixture_expects_each_drafted_row_to_read_its_own_experts(name):
    share = empty_cache(name).forward.shape.routed_share
    costs = Costs(share)
    if name in MIXTURES:
        assert 0.25 < share < 0.8
        assert costs.relative[7] > 4
        assert costs.best_length([0.7] * 31) <= 2
    else:
        assert costs.relative[7] == pytest.approx(3)
        assert costs.best_length([0.7] * 31) == 2


def test_a_models_drafts_are_priced_by_its_experts(narrow):
    engine = narrow("gpt-oss 20B")
    engine.generate(request("q", max_tokens=1)).result()
    [costs] = on_engine(engine, lambda loaded: list(drafters._costs[loaded].values()))
    assert costs.relative[7] > Costs().relative[7]


def test_each_admission_wires_all_that_is_held_and_promised(start, tiny_model, wired):
    engine = start(tiny_model(), window=256, draft_model=str(tiny_model(seed=2)))
    ballast = []
    for chat in "abc":  # each leaves a warm cache
        ballast.append(on_engine(engine, lambda _: (lambda array: (mx.eval(array), array))(mx.zeros(2**22))))
        held = mx.get_active_memory()
        engine.generate(request(chat * 100, chat=chat)).result()
        assert wired[-1] >= held + engine.info.cache_size.at(256)
    assert all(before < after for before, after in pairwise(wired))


def test_prefill_goes_in_whole_tiles(start, tiny_model, monkeypatch):
    engine = start(tiny_model("qwen3"), bits=None)
    read_at(monkeypatch, 600)
    marks = [event.done for event in engine.generate(request("word " * 180)) if isinstance(event, Prefill)]
    assert [after - before for before, after in pairwise(marks) if after - before > 20][:2] == [256, 256]
