"""Counts that are the same on any device, and are what a GPU pays for."""

import io
from collections import Counter
from itertools import pairwise

import mlx.core as mx
import pytest
from mlx_lm.models.cache import make_prompt_cache

import tiny
from catalogue_shapes import CONFIGS
from cutaway_engine import Prefill, Sampling, Token
from cutaway_engine.cache.kv_cache import KVCache
from cutaway_engine.cache.probe import Layout
from cutaway_engine.generation.sampling import Sampler
from cutaway_engine.models import mlx_lm_compat, quantize
from cutaway_engine.models.forward import ForwardPass
from support import on_engine, request

PENALISED = Sampling(seed=1, top_k=40, repetition_penalty=1.1, logit_bias={64: 100.0, 65: 100.0})
LIST = {"type": "array", "items": {"enum": ["aab", "abb"]}, "minItems": 20}


def counting(monkeypatch):
    """Every way in which the host can wait for the device."""
    counts = Counter()
    for owner, name in [
        (mx, "eval"),
        (mx, "synchronize"),
        *((mx.array, name) for name in ("item", "tolist", "__bool__", "__int__")),
    ]:
        original = getattr(owner, name)

        def counted(*arguments, original=original, name=name):
            counts[name] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)
    return counts


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("case", ["plain", "lookup", "schema", "draft model", "head", "batch"])
def test_the_host_waits_once_a_pass(start, tiny_model, tmp_path, monkeypatch, case):
    drafts = {"draft model": str(tiny_model("qwen3_5", seed=2)), "head": str(tiny.build_head(tmp_path / "head"))}
    engine = start(tiny_model("qwen3_5"), speculate=case != "plain", draft_model=drafts.get(case))
    options = {"schema": {"schema": LIST}, "batch": {"n": 4}}.get(case, {})
    counts = counting(monkeypatch)
    stats = (
        engine.generate(request("abab", sampling=PENALISED, top_logprobs=5, max_tokens=90, **options))
        .result()
        .stats
    )
    assert bool(stats.accepted_tokens) == (case not in ("plain", "batch"))
    assert counts.pop("eval") <= 6  # the prompt's chunks
    assert counts == {"tolist": 1 + stats.decode_passes}


def nodes(*arrays):
    drawing = io.StringIO()
    mx.export_to_dot(drawing, *arrays)
    return drawing.getvalue().count("shape=rectangle")


@pytest.mark.parametrize("name", CONFIGS)
def test_a_token_takes_no_more_graph_nodes_than_mlx_lms(name):
    """At the real sizes. Nothing is computed, so a token's nodes are those that it adds to the graph."""
    model_class, args_class = mlx_lm_compat.architecture_of(CONFIGS[name])
    module = model_class(args_class.from_dict(CONFIGS[name])).eval()
    module.set_dtype(mx.bfloat16)
    quantize.pack_as_published(module, CONFIGS[name]["quantization"])
    caches = make_prompt_cache(module)
    kv_cache = KVCache(ForwardPass(module), Layout(module=module, kv_bits=None, own=True), 4096)

    def theirs(token):
        logits = module(token[None], cache=caches)[:, -1, :]
        return mx.argmax(logits - mx.logsumexp(logits, keepdims=True), axis=-1)

    def ours(token):
        return Sampler(Sampling(temperature=0), 0).choose(kv_cache.feed_unread(token), []).flatten()

    added = []
    for step in (ours, theirs):
        second = step(step(mx.array([1])))
        added.append(nodes(step(second)) - nodes(second))
    assert 1000 < added[0] <= 1.01 * added[1]


@pytest.mark.parametrize(("architecture", "tile"), [("qwen3", 64), ("gpt_oss", 256)])
def test_prefill_goes_in_whole_tiles(start, tiny_model, monkeypatch, architecture, tile):
    engine = start(tiny_model(architecture))
    monkeypatch.setattr(
        ForwardPass, "seconds_per_token", property(lambda _: 0.5 / 300, lambda *_: None), raising=False
    )
    marks = [event.done for event in engine.generate(request("word " * 250)) if isinstance(event, Prefill)]
    chunks = [after - before for before, after in pairwise(marks)]
    assert [size % tile for size in chunks if size > 20][:3] == [0, 0, 0]


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_decode_never_expands_a_quantised_cache(start, tiny_model, architecture):
    engine = start(tiny_model(architecture), kv_bits=8)
    assert any(isinstance(event, Token) for event in engine.generate(request("word " * 120)))

    def largest_expansion(loaded):
        sizes = []

        def dequantize(packed, *arguments, original=mx.dequantize, **options):
            array = original(packed, *arguments, **options)
            sizes.append(array) if packed.ndim == 4 else None
            return array

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(mx, "dequantize", dequantize)
            logits = loaded.pool.warm[0].kv_cache.feed([5])
        return len(sizes), nodes(logits, *sizes) - nodes(logits)

    expansions, nodes_left_out = on_engine(engine, largest_expansion)
    assert nodes_left_out >= expansions > 0
