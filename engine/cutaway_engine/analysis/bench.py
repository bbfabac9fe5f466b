"""This engine beside mlx-lm: in alternation, on the same weights, BLAS and prompts."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import mlx.core as mx
from mlx_lm.generate import generate_step
from mlx_lm.sample_utils import make_sampler

from .. import device
from ..events import Benchmark, Finished, Loading, Spread
from ..generation.generate import generate
from ..generation.sampling import Sampler
from ..jobs.job import Job
from ..models.describe import measured_bandwidth
from ..models.resident import ResidentModel
from ..request import Message, Request, Sampling

_SENTENCE = "On day {} the harbour master counted the boats, wrote down the tide and walked home along the wall. "
_QUESTION = "\n\nNever mind that. Why do volcanoes erupt?"  # so that there is nothing to copy
_LARGE_VOCABULARY = 151_936
_STOCK = """
import json, sys, mlx_lm
model, tokenizer = mlx_lm.load(sys.argv[1], {"trust_remote_code": False})
for size in (2, 48):
    *_, last = mlx_lm.stream_generate(model, tokenizer, list(range(100, 100 + size)), max_tokens=min(size, 16))
print(json.dumps([last.prompt_tps, last.generation_tps]))
"""


def _spread(values: list[float]) -> Spread:
    return Spread(median=statistics.median(values), low=min(values), high=max(values))


def _seconds(work: Callable[[], object], times: int) -> float:
    samples = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def _ours(resident: ResidentModel, request: Request) -> tuple[float, float]:
    """The whole path, from messages to text. mlx-lm gets tokens and gives tokens."""
    resident.pool.warm.clear()
    *_, finished = generate(resident, replace(request, arrived=time.perf_counter()), Job())
    assert isinstance(finished, Finished)
    return finished.stats.prefill_tokens / finished.stats.ttft_s, finished.stats.decode_tps


def _mlx_lm(resident: ResidentModel, prompt: list[int], count: int, sampling: Sampling) -> tuple[float, float]:
    sampler = make_sampler(sampling.temperature, sampling.top_p, sampling.min_p, top_k=sampling.top_k)
    started = time.perf_counter()
    times = [
        time.perf_counter()
        for _ in generate_step(mx.array(prompt), resident.model.forward.module, max_tokens=count, sampler=sampler)
    ]
    return len(prompt) / (times[0] - started), (count - 1) / (times[-1] - times[0])


def _sampling_ms() -> tuple[float, float]:
    logits = mx.random.normal((_LARGE_VOCABULARY,), key=mx.random.key(0)) * 3
    logprobs = (logits - mx.logsumexp(logits))[None]
    mx.eval(logits, logprobs)
    ours = Sampler(Sampling(temperature=0.7, top_k=40, top_p=0.9), 0)
    theirs = make_sampler(0.7, top_p=0.9, top_k=40)
    our_seconds = _seconds(lambda: ours.draw(logits[None], []).read(), 15)
    their_seconds = _seconds(lambda: theirs(logprobs).item(), 15)
    return 1e3 * our_seconds, 1e3 * their_seconds


def _stock(folder: str) -> tuple[float, float] | None:
    """mlx-lm in a process of its own, on packed weights and its own BLAS. On a GPU that is what was just timed."""
    if device.detect_device().kind != "cpu" or getattr(sys, "frozen", False):
        return None
    done = subprocess.run([sys.executable, "-c", _STOCK, folder], capture_output=True, stdin=subprocess.DEVNULL)
    return None if done.returncode else tuple(json.loads(done.stdout.splitlines()[-1]))


def bench(
    resident: ResidentModel,
    prompt_tokens: int,
    reply_tokens: int,
    rounds: int,
    sampling: Sampling,
    top_logprobs: int | None,
) -> Iterator[Loading | Benchmark]:
    model = resident.model
    vocabulary = resident.model.vocabulary
    room = max(min(prompt_tokens, model.window - reply_tokens) - 64, 8)
    text = vocabulary.decode(vocabulary.encode("".join(map(_SENTENCE.format, range(room))))[:room])
    request = Request(
        messages=(Message("user", text + _QUESTION),),
        sampling=replace(sampling, logit_bias=dict.fromkeys(vocabulary.end_tokens, -100.0)),
        max_tokens=reply_tokens,
        top_logprobs=top_logprobs,
        private=True,
    )
    _ours(resident, replace(request, max_tokens=1))
    prompt = resident.pool.warm[-1].window.tokens()[:-1]
    _mlx_lm(resident, prompt[:8], 2, sampling)
    ours = []
    theirs = []
    for index in range(rounds):
        yield Loading(stage="measuring", fraction=index / (rounds + 1))
        for mine in (index % 2 == 0, index % 2 == 1):  # each goes first in turn
            if mine:
                ours.append(_ours(resident, request))
            else:
                theirs.append(_mlx_lm(resident, prompt, reply_tokens, sampling))
    yield Loading(stage="measuring", fraction=rounds / (rounds + 1))
    speeds = {}
    for place, name in enumerate(("prefill", "decode")):
        speeds[f"{name}_tps"] = _spread([run[place] for run in ours])
        speeds[f"mlx_lm_{name}_tps"] = _spread([run[place] for run in theirs])
        speeds[f"{name}_ratio"] = _spread([a[place] / b[place] for a, b in zip(ours, theirs, strict=True)])
    bandwidth = device.rated_bandwidth() or measured_bandwidth()
    (sampling_ms, mlx_lm_sampling_ms) = _sampling_ms()
    stock = _stock(str(model.folder))
    read_per_token = model.active_bytes + model.forecast.cache.per_token * len(prompt)
    yield Benchmark(
        prompt_tokens=len(prompt),
        reply_tokens=reply_tokens,
        rounds=rounds,
        **speeds,
        sampling_ms=sampling_ms,
        mlx_lm_sampling_ms=mlx_lm_sampling_ms,
        bandwidth_bytes_per_s=bandwidth,
        bandwidth_share=speeds["decode_tps"].median * read_per_token / bandwidth,
        stock_prefill_tps=stock[0] if stock else None,
        stock_decode_tps=stock[1] if stock else None,
    )
