"""Counts that are the same on any device, and are what a GPU pays for."""

import pickle
from collections import Counter
from itertools import pairwise

import mlx.core as mx
import numpy as np
import pytest
from mlx_lm.models.cache import make_prompt_cache

import tiny
from catalogue_shapes import CONFIGS
from cutaway_engine import Prefill, Sampling
from cutaway_engine.cache.kv_cache import KVCache
from cutaway_engine.cache.probe import Layout
from cutaway_engine.generation.sampling import Sampler
from cutaway_engine.generation.speculation import Costs
from cutaway_engine.models import quantize
from cutaway_engine.models.forward import ForwardPass
from cutaway_engine.models.mlx_lm_compat import loading
from device_log import device_log, nodes
from support import on_engine, request, together

PENALISED = Sampling(seed=1, top_k=40, repetition_penalty=1.1, logit_bias={64: 100.0, 65: 100.0})
LIST = {"type": "array", "items": {"enum": ["aab", "abb"]}, "minItems": 20}
WINDOWS = Sampling(temperature=0.7, top_k=40, top_p=0.9, min_p=0.05, seed=1, logit_bias=tiny.LETTERS)


def logged(engine, asked):
    """A reply's figures, and its calls to the device from its first token's draw on, but for reading prompts."""
    with device_log() as log, pytest.MonkeyPatch.context() as patch:
        patch.setattr("cutaway_engine.generation.prefill.CHUNK_SECONDS", 1e3)  # all layers at once, however busy
        *events, finished = engine.generate(asked)
    chunks = sum(isinstance(event, Prefill) for event in events)  # a draft model's too
    assert sum(call.name == "eval" for call in log) == chunks
    log = [call for call in log if call.name != "eval"]
    first = next(place for place, call in enumerate(log) if call.name != "async_eval") - 1
    return finished.stats, log[max(first, 0) :]


@pytest.mark.parametrize("read", [np.array, np.argmax, memoryview, bytes, float, int, bool, str, pickle.dumps])
def test_the_log_misses_no_way_of_reading(read):
    with device_log() as log:
        read(mx.ones(()) + 1)
    assert log


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("case", ["plain", "lookup", "schema", "draft model", "head", "batch"])
def test_the_host_waits_once_a_pass(start, tiny_model, tmp_path, case):
    drafts = {"draft model": str(tiny_model("qwen3_5", seed=2)), "head": str(tiny.build_head(tmp_path / "head"))}
    engine = start(tiny_model("qwen3_5"), speculate=case != "plain", draft_model=drafts.get(case))
    options = {"schema": {"schema": LIST}, "batch": {"n": 4}}.get(case, {})
    stats, log = logged(engine, request("abab", sampling=PENALISED, top_logprobs=5, max_tokens=90, **options))
    assert bool(stats.accepted_tokens) == (case not in ("plain", "batch"))
    assert Counter(call.name for call in log if call.name != "async_eval") == {"tolist": 1 + stats.decode_passes}


def test_steering_costs_no_read(start, tiny_model):
    """After the thought is closed, its markers are barred in the same way as a loop's phrases."""
    engine = start(tiny_model("qwen3_5", "opens thinking"), speculate=False)
    stats, log = logged(engine, request("q", sampling=WINDOWS, max_tokens=40, thinking_budget=5, escape_loops=True))
    assert stats.thought_cut
    assert Counter(call.name for call in log if call.name != "async_eval") == {"tolist": 1 + stats.decode_passes}


@pytest.mark.parametrize("architecture", ["llama", "qwen3_5", "gemma4_moe"])
def test_a_batch_is_read_once_a_pass_after_its_next_is_enqueued(start, tiny_model, architecture):
    engine = start(tiny_model(architecture))
    samplings = [WINDOWS, PENALISED, WINDOWS, PENALISED]
    requests = [
        request("q" * (1 + top), sampling=sampling, top_logprobs=top, max_tokens=60)
        for top, sampling in enumerate(samplings)
    ]
    with device_log() as log:
        together(engine, requests)
    width = sum(2 * (1 + top) for top in range(4))  # each draw's ids and log-probabilities, side by side
    whole = [place for place, call in enumerate(log) if call.arrays and call.arrays[0].shape == (1, width)]
    steady = log[whole[4] : whole[-4]]
    assert len(steady) > 40
    assert {(one.name, other.name) for one, other in pairwise(steady)} == {
        ("async_eval", "tolist"),
        ("tolist", "async_eval"),
    }
    assert not any(one.arrays[0] is other.arrays[0] for one, other in pairwise(steady))


@pytest.mark.parametrize("speculate", [False, True])
@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_the_next_pass_is_enqueued_before_a_token_is_read(start, tiny_model, monkeypatch, architecture, speculate):
    monkeypatch.setattr(Costs, "best_length", lambda *_: 0)  # as in free prose, where nothing is worth drafting
    engine = start(tiny_model(architecture), speculate=speculate)
    _, log = logged(engine, request("q", sampling=WINDOWS, top_logprobs=5, max_tokens=6))
    draws = [id(call.arrays[0]) for call in log if call.name == "async_eval"]
    order = [f"{call.name} {draws.index(id(call.arrays[0]))}" for call in log]
    first_token = ["async_eval 0", "tolist 0"]  # which is not kept waiting
    steady = [call for token in range(1, 5) for call in (f"async_eval {token + 1}", f"tolist {token}")]
    assert order == [*first_token, "async_eval 1", *steady, "tolist 5"]


def nodes_of_mlx_lms_pass(loaded):
    module = loaded.model.forward.module
    caches = make_prompt_cache(module)
    mx.eval(module(mx.array([[1, 2]]), cache=caches), [cache.state for cache in caches])
    return nodes(module(mx.array([[3]]), cache=caches))


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ({}, 4),
        ({"sampling": WINDOWS, "top_logprobs": 5}, 48),
        ({"sampling": PENALISED}, 49),
    ],
    ids=["greedy", "the window's", "penalised"],
)
def test_a_token_adds_exactly_so_many_nodes_to_mlx_lms_pass(start, tiny_model, options, added):
    """Each is a kernel launch on a GPU. Change a count only for a reason that is worth that on every token."""
    engine = start(tiny_model("llama"), speculate=False)
    _, log = logged(engine, request("q", max_tokens=8, **options))
    passes = [call.nodes for call in log if call.name == "async_eval"][2:]
    assert [count - on_engine(engine, nodes_of_mlx_lms_pass) for count in passes] == [added] * 6
    assert {call.nodes for call in log if call.name != "async_eval"} == {0}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_token_takes_no_more_graph_nodes_than_mlx_lms(name):
    """At the real sizes. Nothing is computed, so a token's nodes are those that it adds to the graph."""
    model_class, args_class = loading.architecture_of(CONFIGS[name])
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


@pytest.mark.parametrize("architecture", tiny.CATALOGUE)
def test_decode_never_expands_a_quantised_cache(start, tiny_model, architecture):
    engine = start(tiny_model(architecture), kv_bits=8)
    engine.generate(request("word " * 120)).result()

    def largest_expansion(loaded):
        sizes = []

        def dequantize(packed, *arguments, original=mx.dequantize, **options):
            array = original(packed, *arguments, **options)
            sizes.append(array) if packed.ndim == 4 else None
            return array

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(mx, "dequantize", dequantize)
            logits = loaded.prefix_cache.warm[0].kv_cache.feed([5])
        return len(sizes), nodes(logits, *sizes) - nodes(logits)

    expansions, nodes_left_out = on_engine(engine, largest_expansion)
    assert nodes_left_out >= expansions > 0
