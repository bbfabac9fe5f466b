"""Long chunks: Stop in the midst of one, who gets them, and their memory."""

import mlx.core as mx
import pytest
from mlx_lm.models.llama import TransformerBlock
from mlx_lm.models.switch_layers import SwitchGLU

import tiny
from cutaway_engine import Job, Sampling, detect_device
from cutaway_engine.generation import prefill
from cutaway_engine.models.forward import ForwardPass
from device_log import device_log
from support import PROSE, alone, assert_same_tokens, cool, on_engine, request, together

LETTERS = Sampling(temperature=0, logit_bias=tiny.LETTERS)


@pytest.fixture
def slow(monkeypatch):
    """A model that reads 128 tokens a second."""
    monkeypatch.setattr(
        ForwardPass, "seconds_per_token", property(lambda _: 1 / 128, lambda *_: None), raising=False
    )


@pytest.fixture
def chunks(monkeypatch):
    seen, read = [], prefill.read_chunk
    monkeypatch.setattr(
        prefill, "read_chunk", lambda cache, tokens, rows: seen.append(len(tokens)) or read(cache, tokens, rows)
    )
    return seen


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("whole_chunks", [0, 1])
@pytest.mark.parametrize("architecture", ["qwen3_5_moe", "gemma4_moe", "gpt_oss"])
def test_stop_is_heard_between_layers_and_leaves_the_cache_sound(
    start, tiny_model, monkeypatch, architecture, whole_chunks
):
    engine = start(tiny_model(architecture), bits=None)
    asked = request(PROSE[:600], chat="a", sampling=LETTERS, top_logprobs=2)
    expected = alone(engine, asked)
    cool(engine)
    layers = on_engine(engine, lambda loaded: len(loaded.model.forward.module.layers))
    entered, call = [], SwitchGLU.__call__

    def stopping(part, hidden, ids):
        entered.extend([part] if ids.shape[-2] == 256 else [])
        if len(entered) == whole_chunks * layers + 3:
            jobs[0].stop()
        return call(part, hidden, ids)

    jobs: list[Job] = []
    with monkeypatch.context() as patch:
        patch.setattr(SwitchGLU, "__call__", stopping)
        on_engine(engine, lambda _: jobs.append(engine.generate(asked)))
        stopped = jobs[0].result()
    assert (stopped.reason, len(entered)) == ("cancelled", whole_chunks * layers + 3)
    assert stopped.stats.cache_tokens // 256 == whole_chunks
    found = list(engine.generate(asked))
    assert found[-1].stats.reused_tokens == stopped.stats.cache_tokens
    assert_same_tokens(found, expected, 1e-3)


@pytest.mark.usefixtures("slow")
def test_a_long_chunk_is_computed_a_group_of_layers_at_a_time(start, tiny_model, chunks):
    engine = start(tiny_model("gpt_oss", "none"), bits=None)
    with device_log() as log:
        engine.generate(request("a" * 256, max_tokens=1)).result()
    sizes = [call.nodes for call in log if call.name == "eval"]
    assert (chunks, len(sizes)) == ([256], 4)  # two seconds, and four layers
    assert max(sizes) < 2 * min(sizes)


@pytest.mark.usefixtures("slow")
def test_chunks_are_long_only_while_nobody_else_waits(start, tiny_model, chunks):
    engine = start(tiny_model("gpt_oss", "none"), bits=None)
    engine.generate(request("a" * 400, max_tokens=1, background=True)).result()
    together(engine, [request("b", max_tokens=200, sampling=LETTERS), request("c" * 200, max_tokens=1)], [0, 1])
    assert max(chunks) < 100


@pytest.mark.usefixtures("slow")
def test_experts_from_disk_get_the_longest_chunks(start, tiny_model, chunks):
    engine = start(tiny_model("qwen3_5_moe", "none"), expert_share=0.5)
    engine.generate(request("d" * 700, max_tokens=1)).result()
    assert chunks == [700]


@pytest.mark.skipif(detect_device().kind != "cpu", reason="A GPU reads many tiles in half a second.")
def test_a_slow_cpu_reads_whole_tiles_and_still_hears_stop(start, tiny_model, chunks, monkeypatch):
    monkeypatch.setattr(ForwardPass, "seconds_per_token", property(lambda _: 0.1, lambda *_: None), raising=False)
    engine = start(tiny_model("llama", "none"), bits=None)
    engine.generate(request("a" * 30, max_tokens=1, background=True)).result()
    assert max(chunks) < 10
    chunks.clear()
    engine.generate(request("b" * 128, max_tokens=1)).result()
    assert chunks == [64, 64]

    jobs, call = [], TransformerBlock.__call__
    monkeypatch.setattr(
        TransformerBlock, "__call__", lambda *given, **named: jobs[0].stop() or call(*given, **named)
    )
    on_engine(engine, lambda _: jobs.append(engine.generate(request("c" * 128))))
    stopped = jobs[0].result()
    assert (stopped.reason, stopped.stats.cache_tokens) == ("cancelled", 0)


def test_a_chunk_stays_within_the_working_room(start, tiny_model, monkeypatch):
    monkeypatch.setattr("cutaway_engine.models.forecast.Forecast.scratch", 20_000_000)
    monkeypatch.setattr(ForwardPass, "seconds_per_token", property(lambda _: 1e-6, lambda *_: None), raising=False)
    engine = start(tiny_model("qwen3", "none"), bits=None)
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    stats = engine.generate(request("a" * 1900, max_tokens=1)).result().stats
    assert mx.get_peak_memory() - before < 20_000_000 + 2 * stats.cache_bytes
