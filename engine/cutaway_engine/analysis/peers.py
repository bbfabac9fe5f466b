"""One timed run of each engine that `bench` compares with."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.generate import generate_step
from mlx_lm.sample_utils import make_sampler

from .. import device
from ..errors import EngineError
from ..request import Sampling

MLX_LM = "mlx-lm"
STOCK = "mlx-lm as installed"
LLAMA_CPP = "llama.cpp"

_STOCK_SCRIPT = """
import json, sys, time, mlx.core as mx, mlx_lm
from mlx_lm.generate import generate_step
model, _ = mlx_lm.load(sys.argv[1], {"trust_remote_code": False})
prompt, count = json.load(sys.stdin)
list(generate_step(mx.array(prompt[:2]), model, max_tokens=2))
started = time.perf_counter()
print(json.dumps([time.perf_counter() - started for _ in generate_step(mx.array(prompt), model, max_tokens=count)]))
"""


class Speeds(NamedTuple):
    """In tokens a second."""

    prefill: float
    decode: float


def _speeds(prompt_tokens: int, arrivals: list[float]) -> Speeds:
    """From the seconds after which each token came."""
    return Speeds(prompt_tokens / arrivals[0], (len(arrivals) - 1) / (arrivals[-1] - arrivals[0]))


def _output_of(peer: str, command: list[str], given: str = "") -> Any:
    done = subprocess.run(command, input=given, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise EngineError(f"{peer} could not be timed: {done.stderr.strip()[-200:]}")
    return json.loads(done.stdout)


def mlx_lm(module: nn.Module, prompt: list[int], count: int, sampling: Sampling) -> Speeds:
    """On the same weights and kernels as ours."""
    sampler = make_sampler(sampling.temperature, sampling.top_p, sampling.min_p, top_k=sampling.top_k)
    started = time.perf_counter()
    steps = generate_step(mx.array(prompt), module, max_tokens=count, sampler=sampler)
    arrivals = [time.perf_counter() - started for _ in steps]
    mx.synchronize()  # it has enqueued one more pass, which the next run must not pay for
    return _speeds(len(prompt), arrivals)


def stock_mlx_lm(folder: Path, prompt: list[int], count: int) -> Speeds:
    """In a process of its own, so on a CPU with MLX's reference kernels."""
    if getattr(sys, "frozen", False):
        raise EngineError(f"{STOCK} cannot be timed from the bundled app. Run this from a checkout.")
    command = [sys.executable, "-c", _STOCK_SCRIPT, str(folder)]
    return _speeds(len(prompt), _output_of(STOCK, command, json.dumps([prompt, count])))


def llama_cpp(gguf: Path, prompt_tokens: int, count: int) -> Speeds:
    """llama-bench, which draws no token. Like the others it decodes after the prompt, and on as many threads."""
    command = ["llama-bench", "-m", str(gguf), "-r", "1", "-o", "json"]
    if device.detect_device().kind == "cpu":
        command += ["-t", os.environ.get("OMP_NUM_THREADS") or str(os.cpu_count())]
    [prefill] = _output_of(LLAMA_CPP, [*command, "-p", str(prompt_tokens), "-n", "0"])
    [decode] = _output_of(LLAMA_CPP, [*command, "-p", "0", "-n", str(count), "-d", str(prompt_tokens)])
    return Speeds(prefill["avg_ts"], decode["avg_ts"])
