"""The cache's and speculation's figures in docs/performance.md.

Usage: .venv/bin/python scripts/bench/cache.py XQUAD_EN_JSON [SECTION...]
"""

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

import psutil

from cutaway.chats.trace import TOP, Trace
from cutaway.storage import paths
from cutaway_engine import Engine, Message, ModelOptions, Request, Sampling, Token

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = Sampling(temperature=0)
articles = json.loads(Path(sys.argv[1]).read_bytes())["data"]
PARAGRAPHS = [paragraph["context"] for article in articles for paragraph in article["paragraphs"]]
WORDS = " ".join(PARAGRAPHS).split()


@contextmanager
def running(cache_dir=None, *, reread=False, **options):
    with Engine(paths.models_dir(), cache_dir=cache_dir) as engine:
        engine.load(ModelOptions(model=MODEL, **options)).result()
        if reread:  # what a model that fails the check at load does
            object.__setattr__(engine._jobs.models.resident.model.layout, "ropes", None)
        yield engine


def ask(engine, messages, max_tokens=1, sampling=GREEDY, **options):
    return engine.generate(
        Request(messages=tuple(messages), sampling=sampling, max_tokens=max_tokens, **options)
    ).result()


def words(start, count):
    return " ".join(WORDS[(start + index) % len(WORDS)] for index in range(count))


def history(turns):
    return [Message(("user", "assistant")[index % 2], words(index * 20, 20)) for index in range(2 * turns)]


def turn(engine, messages, chat):
    """The same question each time, so that only the history differs."""
    messages.append(Message("user", "And what else is known about it? Please say more."))
    finished = ask(engine, messages, 12, replace(GREEDY, logit_bias={2: -100}), chat=chat)
    messages.append(Message("assistant", finished.text))
    return finished.stats


def long_chats():
    with running(window=512, speculate=False) as engine:
        chats = {"first full window": [], "turn 100": [], "2,000 turns": history(2000)}
        while not turn(engine, chats["first full window"], "first full window").evicted_tokens:
            pass
        turn(engine, chats["2,000 turns"], "2,000 turns")
        for number in range(1, 101):
            stats = turn(engine, chats["turn 100"], "turn 100")
            if number in (20, 100):
                print(
                    f"turn {number}: cache {stats.cache_bytes:,} B, process {psutil.Process().memory_info().rss:,} B"
                )
        rounds = [
            {name: turn(engine, messages, name).ttft_s for name, messages in chats.items()} for _ in range(15)
        ]
        for name in chats:
            ratio = median(times[name] / times["first full window"] for times in rounds)
            print(f"{name}: TTFT {median(times[name] for times in rounds):.3f} s, {ratio:.2f}x")


def cold_histories():
    with running(window=256) as engine:
        for count in (2_000, 20_000, 50_000):
            stats = ask(engine, [*history(count // 2), Message("user", "Go on.")], chat=str(count)).stats
            reading = stats.prefill_tokens / stats.prefill_tps
            print(f"{count:,} messages: TTFT {stats.ttft_s:.2f} s, of which {reading:.2f} s read the window")


def timed_turn(engine, messages, question):
    """The wait for the first token, the longest wait for any (a rotation may fall in mid-reply), and for all."""
    messages.append(Message("user", question))
    endless = replace(GREEDY, logit_bias={2: -100})
    request = Request(messages=tuple(messages), sampling=endless, max_tokens=12, chat="chat")
    job = engine.generate(request)
    times = [request.arrived, *(time.perf_counter() for event in job if isinstance(event, Token))]
    messages.append(Message("assistant", job.result().text))
    waits = [later - earlier for earlier, later in pairwise(times)]
    return {"first token": waits[0], "longest wait": max(waits), "whole reply": sum(waits)}, job.result().stats


def rotation():
    """The same questions, in alternation. The rival keeps its cache too, and reads again only when it rotates."""
    with running(window=512, speculate=False) as ours, running(window=512, speculate=False, reread=True) as rival:
        chats = {engine: history(20) for engine in (ours, rival)}
        turns = {engine: [] for engine in chats}
        for number in range(41):
            for engine in (ours, rival) if number % 2 else (rival, ours):
                turns[engine].append(timed_turn(engine, chats[engine], words(3000 + 15 * number, 15)))
    warm = [side[1:] for side in turns.values()]  # both read the first turn cold
    rereads = [sum(bool(stats.reread_tokens) for _, stats in side) for side in warm]
    print(f"of {len(warm[0])} turns with a full window, {rereads[0]} read again, against the rival's {rereads[1]}")
    for wait in ("first token", "longest wait", "whole reply"):
        for name, summary in (("usual", median), ("mean", mean), ("worst", max)):
            shifted, reread = (summary(waits[wait] for waits, _ in side) for side in warm)
            print(f"{wait}, {name}: {shifted:.3f} s against {reread:.3f} s, {reread / shifted:.2f}x")


def head_starts():
    with tempfile.TemporaryDirectory() as folder:
        messages = [*history(32), Message("user", "Go on.")]
        with running(Path(folder)) as engine:
            cold = ask(engine, messages, chat="saved")
        messages += [Message("assistant", cold.text), Message("user", "And what else is known about it?")]
        with running(Path(folder)) as engine:
            warm = ask(engine, messages, chat="saved").stats
            print(
                f"reopened {warm.prompt_tokens} tokens: {warm.ttft_s:.3f} s against {cold.stats.ttft_s:.2f} s cold"
            )
            page = [Message("user", words(5000, 720))]
            unread = ask(engine, page, chat="cold", private=True).stats
            engine.read_ahead(Request(messages=tuple(page), chat="draft", private=True)).result()
            read = ask(engine, page, chat="draft", private=True).stats
            print(f"draft of {read.prompt_tokens} tokens: {read.ttft_s:.3f} s against {unread.ttft_s:.2f} s cold")


def perplexity():
    text = words(0, 1850)
    variants = {
        "4-bit weights, keys shifted": {},
        "4-bit weights, kept text read again": {"reread": True},
        "4-bit weights, 8-bit cache": {"kv_bits": 8},
        "4-bit weights, 4-bit cache": {"kv_bits": 4},
        "8-bit weights": {"bits": 8},
        "full weights": {"bits": None},
    }
    for name, options in variants.items():
        with running(window=512, **options) as engine:
            print(f"{name}: {engine.score(text).result()}")


def packed_caches():
    for kv_bits in (None, 8, 4):
        with running(window=64, packed=True, kv_bits=kv_bits) as engine:
            size = engine._jobs.models.resident.model.forecast.cache.per_token
            print(
                f"packed bf16, cache at {kv_bits or 16} bits: {size:,} B a token, {engine.score(words(0, 150)).result()}"
            )


def speculation():
    prose = ["Write a story about a lighthouse keeper.", "Describe autumn in a city.", "Explain why people travel."]
    tasks = {
        "rewriting": [
            (f"Repeat this text exactly, fixing any spelling mistakes:\n\n{text}", GREEDY)
            for text in PARAGRAPHS[5:10]
        ],
        "free prose": [
            (text, Sampling(temperature=0.7, top_k=40, top_p=0.9, seed=seed))
            for seed in (1, 2, 3)
            for text in prose
        ],
    }
    with running() as fast, running(speculate=False) as plain:
        for name, prompts in tasks.items():
            ratios = []
            for number, (text, sampling) in enumerate(prompts):
                order = (fast, plain) if number % 2 else (plain, fast)
                replies = {engine: ask(engine, [Message("user", text)], 100, sampling) for engine in order}
                ours, base = replies[fast], replies[plain]
                ratios.append(ours.stats.decode_tps / base.stats.decode_tps)
                share = f"{ours.stats.accepted_tokens} of {ours.stats.drafted_tokens} accepted"
                print(f"  {ratios[-1]:.2f}x, {share}, same text: {ours.text == base.text}")
            print(f"{name}: median {median(ratios):.2f}x")


def recording():
    endless = Sampling(temperature=0.7, top_k=40, top_p=0.9, seed=1, logit_bias={2: -100})
    question = [Message("user", "Write a story about a lighthouse keeper.")]
    with running(speculate=False) as engine:
        ratios = []
        for order in [(TOP, None), (None, TOP)] * 40:
            speeds = {top: ask(engine, question, 12, endless, top_logprobs=top).stats.decode_tps for top in order}
            ratios.append(speeds[TOP] / speeds[None])
        print(f"decode while recording: {median(ratios):.2f}x ({min(ratios):.2f}–{max(ratios):.2f})")
        trace = Trace()
        for event in engine.generate(
            Request(messages=tuple(question), sampling=endless, max_tokens=300, top_logprobs=TOP)
        ):
            if isinstance(event, Token):
                trace.add(event, drafted=False, rotated=False)
                if len(trace.steps) in (10, 30, 100, 300):
                    print(f"{len(trace.steps)} tokens: {len(trace.encode()) / len(trace.steps):.0f} bytes each")


SECTIONS = (recording, long_chats, cold_histories, rotation, head_starts, perplexity, packed_caches, speculation)
if __name__ == "__main__":
    for section in SECTIONS:
        if section.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(f"# {section.__name__}", flush=True)
            section()
