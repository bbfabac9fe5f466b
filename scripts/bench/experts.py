"""A mixture with some of its experts in memory, against all: the text, the peak memory and the speed.

Usage: .venv/bin/python scripts/bench/experts.py [--model M] [--share 0.4] [--rounds 3] [--tokens 64]

Each has a process of its own, and they take turns. The system caches the files if it has room, as it would in use.
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing import get_context
from statistics import median

from cutaway.storage import paths
from cutaway_engine import Engine, Message, ModelOptions, Request, Sampling, format_bytes

QUESTIONS = (
    "Explain to a child why the sky is blue by day and red at sunset, and why clouds are white.",
    "Write a Python function that merges two sorted lists into one, and say how fast it is.",
    "Plan three days in Lisbon for a family with two small children, who do not like museums.",
)
RUNNING = ExitStack()  # a process's engine, which lasts from one call to the next


@cache
def engine():
    return RUNNING.enter_context(Engine(paths.models_dir()))


def prepare(model):
    engine().prepare(ModelOptions(model=model)).result()


def load(model, share):
    return engine().load(ModelOptions(model=model, expert_share=share, speculate=False)).result()


def ask(question, tokens):
    messages = (Message("user", question),)
    request = Request(messages=messages, sampling=Sampling(temperature=0), max_tokens=tokens)
    return engine().generate(request).result()


def close():
    RUNNING.close()


def peak_bytes():
    """Linux gives it in kB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def process():
    with ProcessPoolExecutor(1, get_context("spawn")) as one:
        try:
            yield one
        finally:
            one.submit(close).result()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="ibm-granite/granite-3.1-1b-a400m-instruct")
    parser.add_argument("--share", type=float, default=0.4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=64)
    options = parser.parse_args()
    with process() as apart:  # so that quantising is in neither peak
        apart.submit(prepare, options.model).result()
    with process() as whole, process() as part:
        models = [
            whole.submit(load, options.model, 1).result(),
            part.submit(load, options.model, options.share).result(),
        ]
        questions = [QUESTIONS[turn % len(QUESTIONS)] for turn in range(options.rounds)]
        rounds = [[one.submit(ask, text, options.tokens).result() for one in (whole, part)] for text in questions]
        peaks = [one.submit(peak_bytes).result() for one in (whole, part)]

    for model, peak, replies in zip(models, peaks, zip(*rounds, strict=True), strict=True):
        prefill, decode, hits = (
            median(getattr(reply.stats, name) for reply in replies)
            for name in ("prefill_tps", "decode_tps", "expert_hits")
        )
        print(
            f"{model.expert_share:.0%} of the experts: weights {format_bytes(model.weight_bytes)}, "
            f"peak {format_bytes(peak)}, prefill {prefill:.1f} tok/s, decode {decode:.1f} tok/s, {hits:.0%} found"
        )
    print(f"The same text in {sum(one.text == other.text for one, other in rounds)} of {len(rounds)} replies")
    left = models[0].weight_bytes - models[1].weight_bytes
    print(f"The peak is lower by {(peaks[0] - peaks[1]) / left:.0%} of the {format_bytes(left)} that is not held")
    for name in ("prefill", "decode"):
        ratios = [
            getattr(some.stats, f"{name}_tps") / getattr(every.stats, f"{name}_tps") for every, some in rounds
        ]
        print(f"{name.capitalize()}: {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
