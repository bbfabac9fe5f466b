"""That a benchmark is fair, whatever it measures."""

import os
import sys

import pytest

from cutaway_engine import EngineError, Sampling
from cutaway_engine.analysis import bench, peers
from cutaway_engine.generation import loop


@pytest.fixture
def llama_bench(tmp_path, monkeypatch):
    """llama.cpp is no dependency, so a script takes its place. Each speed is a sum of the sizes that it was given."""
    script = tmp_path / "llama-bench"
    script.write_text(
        f"""#!{sys.executable}
import json, sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
if "missing" in given["-m"]:
    sys.exit("failed to load model")
print(json.dumps([{{"avg_ts": sum(int(given.get(size, 0)) for size in ("-p", "-n", "-d"))}}]))
"""
    )
    script.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("eager", "llama_bench")
def test_all_take_turns_on_the_same_sizes_and_nothing_is_drafted(start, tiny_model, tmp_path, monkeypatch):
    calls = []

    def note(module, name):
        run = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: (calls.append((name, given)), run(*given))[1])

    engine = start(tiny_model(), draft_model=str(tiny_model(seed=1)))
    for module, name in ((bench, "_ours"), (peers, "mlx_lm"), (peers, "llama_cpp")):
        note(module, name)
    monkeypatch.setattr(loop, "_verify", None)
    result = engine.bench(128, 8, 2, sampling=Sampling(top_k=5), gguf=tmp_path / "q4.gguf").result()
    timed = calls[2:]  # after each has warmed up
    first_round = ["mlx_lm", "_ours", "mlx_lm", "_ours", "llama_cpp"]
    assert [name for name, _ in timed] == first_round + first_round[::-1]
    sizes = {(len(given[1]), given[2]) for name, given in timed if name == "mlx_lm"}
    assert sizes == {(result.prompt_tokens, 8)}
    assert [(race.peer, race.greedy) for race in result.races] == [
        ("mlx-lm", False),
        ("mlx-lm", True),
        ("llama.cpp", True),
    ]
    llama = result.races[-1]
    assert (llama.peer_prefill_tps.median, llama.peer_decode_tps.median) == (
        result.prompt_tokens,
        result.prompt_tokens + 8,
    )
    assert llama.decode_tps == result.races[1].decode_tps != result.decode_tps


@pytest.mark.usefixtures("llama_bench")
def test_a_peer_that_fails_is_named(start, tiny_model, tmp_path):
    with pytest.raises(EngineError, match=r"llama\.cpp could not be timed: failed to load"):
        start(tiny_model()).bench(32, 2, 1, gguf=tmp_path / "missing.gguf").result()


@pytest.mark.slow
def test_mlx_lm_as_installed_is_timed_in_its_own_process(start, tiny_model):
    result = start(tiny_model()).bench(32, 4, 1, stock=True).result()
    assert (result.races[-1].peer, result.stock_decode_tps > 0) == ("mlx-lm as installed", True)
