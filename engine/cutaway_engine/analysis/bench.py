"""This engine beside its peers: in alternation, with no speculation, on prompts and replies of one size."""

import statistics
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import mlx.core as mx
from mlx_lm.sample_utils import make_sampler

from .. import device
from ..bench_events import Benchmark, Race, Spread
from ..events import Finished, Loading
from ..generation.generate import generate_now
from ..generation.sampling import Sampler
from ..models.describe import measured_bandwidth
from ..models.resident import ResidentModel
from ..request import Message, Request, Sampling
from . import peers
from .peers import Speeds

Runner = tuple[str, bool]  # whose run it is, and whether it is greedy

_OURS = "Cutaway"
_GREEDY = Sampling(temperature=0)
_SENTENCE = "On day {} the harbour master counted the boats, wrote down the tide and walked home along the wall. "
_QUESTION = "\n\nNever mind that. Why do volcanoes erupt?"  # so that there is nothing to copy
_LARGE_VOCABULARY = 151_936


def _spread(values: list[float]) -> Spread:
    return Spread(median=statistics.median(values), low=min(values), high=max(values))


def _seconds(work: Callable[[], object], times: int) -> float:
    samples = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def _ours(resident: ResidentModel, request: Request) -> Speeds:
    """The whole path, from messages to text. The peers get tokens and give tokens."""
    *_, finished = generate_now(resident, replace(request, arrived=time.perf_counter()), speculate=False)
    assert isinstance(finished, Finished)
    return Speeds(finished.stats.prefill_tokens / finished.stats.ttft_s, finished.stats.decode_tps)


def _sampling_ms() -> tuple[float, float]:
    logits = mx.random.normal((_LARGE_VOCABULARY,), key=mx.random.key(0)) * 3
    logprobs = (logits - mx.logsumexp(logits))[None]
    mx.eval(logits, logprobs)
    ours = Sampler(Sampling(temperature=0.7, top_k=40, top_p=0.9), 0)
    theirs = make_sampler(0.7, top_p=0.9, top_k=40)
    our_seconds = _seconds(lambda: ours.draw(logits[None], []).read(), 15)
    their_seconds = _seconds(lambda: theirs(logprobs).item(), 15)
    return 1e3 * our_seconds, 1e3 * their_seconds


def _alternate(
    runners: dict[Runner, Callable[[], Speeds]], rounds: int
) -> Generator[Loading, None, dict[Runner, list[Speeds]]]:
    """Each runs once a round, and every other round goes backwards, so that a drift in speed favours none."""
    runs: dict[Runner, list[Speeds]] = {runner: [] for runner in runners}
    order = [runner for index in range(rounds) for runner in list(runners)[:: -1 if index % 2 else 1]]
    for done, runner in enumerate(order):
        yield Loading(stage="measuring", fraction=done / len(order))
        runs[runner].append(runners[runner]())
    return runs


def _race(peer: str, greedy: bool, runs: dict[Runner, list[Speeds]]) -> Race:
    pairs = list(zip(runs[_OURS, greedy], runs[peer, greedy], strict=True))
    return Race(
        peer=peer,
        greedy=greedy,
        prefill_tps=_spread([ours.prefill for ours, _ in pairs]),
        peer_prefill_tps=_spread([theirs.prefill for _, theirs in pairs]),
        prefill_ratio=_spread([ours.prefill / theirs.prefill for ours, theirs in pairs]),
        decode_tps=_spread([ours.decode for ours, _ in pairs]),
        peer_decode_tps=_spread([theirs.decode for _, theirs in pairs]),
        decode_ratio=_spread([ours.decode / theirs.decode for ours, theirs in pairs]),
    )


def bench(
    resident: ResidentModel,
    prompt_tokens: int,
    reply_tokens: int,
    rounds: int,
    sampling: Sampling | None,
    top_logprobs: int | None,
    stock: bool,
    gguf: Path | None,
) -> Iterator[Loading | Benchmark]:
    model = resident.model
    vocabulary = resident.model.vocabulary
    room = max(min(prompt_tokens, model.window - reply_tokens) - 64, 8)
    text = vocabulary.decode(vocabulary.encode("".join(map(_SENTENCE.format, range(room))))[:room])

    def request_with(sampling: Sampling, top_logprobs: int | None) -> Request:
        return Request(
            messages=(Message("user", text + _QUESTION),),
            sampling=replace(sampling, logit_bias=dict.fromkeys(vocabulary.end_tokens, -100.0)),
            max_tokens=reply_tokens,
            top_logprobs=top_logprobs,
            private=True,
        )

    _ours(resident, replace(request_with(_GREEDY, None), max_tokens=1))
    prompt = resident.prefix_cache.warm[-1].window.tokens()[:-1]
    mlx_lm = partial(peers.mlx_lm, model.forward.module)
    mlx_lm(prompt[:8], 2, _GREEDY)
    runners: dict[Runner, Callable[[], Speeds]] = {}
    if sampling:
        runners[peers.MLX_LM, False] = partial(mlx_lm, prompt, reply_tokens, sampling)
        runners[_OURS, False] = partial(_ours, resident, request_with(sampling, top_logprobs))
    runners[peers.MLX_LM, True] = partial(mlx_lm, prompt, reply_tokens, _GREEDY)
    runners[_OURS, True] = partial(_ours, resident, request_with(_GREEDY, None if sampling else top_logprobs))
    if gguf:
        runners[peers.LLAMA_CPP, True] = partial(peers.llama_cpp, gguf, len(prompt), reply_tokens)
    if stock:
        runners[peers.STOCK, True] = partial(peers.stock_mlx_lm, model.folder, prompt, reply_tokens)
    runs = yield from _alternate(runners, rounds)

    races = tuple(_race(peer, greedy, runs) for peer, greedy in runs if peer != _OURS)
    main = races[0]
    bandwidth = device.rated_bandwidth() or measured_bandwidth()
    sampling_ms, mlx_lm_sampling_ms = _sampling_ms()
    read_per_token = model.active_bytes + model.forecast.cache.per_token * len(prompt)
    yield Benchmark(
        prompt_tokens=len(prompt),
        reply_tokens=reply_tokens,
        rounds=rounds,
        races=races,
        prefill_tps=main.prefill_tps,
        mlx_lm_prefill_tps=main.peer_prefill_tps,
        prefill_ratio=main.prefill_ratio,
        decode_tps=main.decode_tps,
        mlx_lm_decode_tps=main.peer_decode_tps,
        decode_ratio=main.decode_ratio,
        sampling_ms=sampling_ms,
        mlx_lm_sampling_ms=mlx_lm_sampling_ms,
        bandwidth_bytes_per_s=bandwidth,
        bandwidth_share=main.decode_tps.median * read_per_token / bandwidth,
        stock_prefill_tps=races[-1].peer_prefill_tps.median if stock else None,
        stock_decode_tps=races[-1].peer_decode_tps.median if stock else None,
    )
