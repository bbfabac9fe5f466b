"""Several conversations at once, for docs/performance.md. Each ratio is taken round by round, the sides in turn.

Usage: PYTHONPATH=tests .venv/bin/python scripts/bench/batch.py {decode,peer,behind,person}
       PYTHONPATH=tests .venv/bin/python scripts/bench/batch.py {alone,samples,eval} --against SOURCE_TREE
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import openai

from cutaway.storage import paths
from cutaway_engine import Engine, Message, ModelOptions, Request, Sampling, Token, detect_device

DEVICE = detect_device()  # before MLX is imported, so that it gets the fast kernels

from agent import mlx_lm_server  # noqa: E402

from crowd import KEY, served  # noqa: E402
from support import PROSE  # noqa: E402

THIS_TREE = Path(__file__).parents[2]
CASES = Path(__file__).with_name("eval_cases.jsonl")
END_TOKEN = 2  # SmolLM2's. It is banned, so that both sides write the same number of tokens
SUBJECTS = (
    "tides",
    "bread",
    "chess",
    "volcanoes",
    "bees",
    "railways",
    "violins",
    "glaciers",
    "coffee",
    "maps",
    "owls",
)
ENDLESS = 10**6
_asked = itertools.count()


def question():
    """A new one each time, so that no cache holds it."""
    number = next(_asked)
    return f"{number}. Write a long essay about {SUBJECTS[number % len(SUBJECTS)]}, for a curious reader."


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def in_turn(rounds, sides):
    """Each side's figure in every round. Every other round goes backwards, so that drift favours no side."""
    figures = {name: [] for name in sides}
    for number in range(rounds):
        for name in reversed(sides) if number % 2 else sides:
            figures[name].append(sides[name]())
    return figures


def report(title, figures, others, unit):
    ratios = [figure / other for figure, other in zip(figures, others, strict=True)]
    print(
        f"{title}: {median(ratios):.2f}x ({min(ratios):.2f}–{max(ratios):.2f}); "
        f"{median(figures):.3g} against {median(others):.3g} {unit}",
        flush=True,
    )


# In the engine


@contextmanager
def running(options):
    with Engine(paths.models_dir()) as engine:
        engine.load(ModelOptions(model=options.model)).result()
        engine.generate(essay(4)).result()
        yield engine


def essay(tokens, **more):
    sampling = Sampling(temperature=0.7, top_k=40, top_p=0.9, logit_bias={END_TOKEN: -100}, seed=1)
    return Request(messages=(Message("user", question()),), sampling=sampling, max_tokens=tokens, **more)


def total_speed(engine, count, tokens):
    """Tokens a second, from when the last reply has begun until the first has ended."""
    requests = [essay(tokens) for _ in range(count)]
    jobs = [engine.generate(request) for request in requests]
    times = [
        [request.arrived + event.at_s for event in job if isinstance(event, Token)]
        for request, job in zip(requests, jobs, strict=True)
    ]
    start = max(each[0] for each in times)
    end = min(each[-1] for each in times)
    assert start < end, "These replies were never all being written at once. Raise --tokens."
    during = [[at for at in each if start <= at <= end] for each in times]
    return sum((len(each) - 1) / (each[-1] - each[0]) for each in during)


def decode(options):
    """Total decode speed of 4 and 8 different conversations, against one."""
    with running(options) as engine:
        sides = {count: partial(total_speed, engine, count, options.tokens) for count in (1, 4, 8)}
        speeds = in_turn(options.rounds, sides)
    for count in (4, 8):
        report(f"Total decode speed of {count} conversations, against one", speeds[count], speeds[1], "tok/s")


def person(options):
    """The person's reply while 8 programs are served, against its own speed."""

    def speed(programs):
        guests = [engine.generate(essay(ENDLESS, guest=True, client=str(number))) for number in range(programs)]
        for job in guests:
            next(event for event in job if isinstance(event, Token))
        stats = engine.generate(essay(options.tokens)).result().stats
        for job in guests:
            job.stop()
        assert all(job.result().reason == "cancelled" for job in guests)
        return stats.decode_tps

    with running(options) as engine:
        speeds = in_turn(options.rounds, {programs: partial(speed, programs) for programs in (0, 8)})
    report("The person's speed while 8 programs are served, against alone", speeds[8], speeds[0], "tok/s")


# Through a server


def program(url, name):
    return openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, default_headers={"User-Agent": name})


def complete(client, tokens, text=None, **more):
    """Greedy, which is mlx_lm.server's fastest. There is no seed, which would turn its batching off."""
    return client.chat.completions.create(
        model="default_model",
        messages=[{"role": "user", "content": text or question()}],
        max_tokens=tokens,
        temperature=0,
        logit_bias={str(END_TOKEN): -100},
        **more,
    )


def peer(options):
    """4 and 8 requests at once, from their arrival to their end, against mlx_lm.server's batching."""

    def speed(client, texts):
        asked = next(texts)
        started = time.perf_counter()
        with ThreadPoolExecutor(len(asked)) as pool:
            replies = list(pool.map(partial(complete, client, options.tokens), asked))
        assert all(reply.usage.completion_tokens == options.tokens for reply in replies)
        return len(asked) * options.tokens / (time.perf_counter() - started)

    with Engine(paths.models_dir()) as engine:
        quantised = engine.prepare(ModelOptions(model=options.model)).result().folder
    with served("--model", options.model) as (ours, _), mlx_lm_server(quantised) as theirs:
        clients = {"ours": program(ours, "bench"), "theirs": program(theirs, "bench")}
        for client in clients.values():
            complete(client, 4)
        for count in (4, 8):
            texts = [[question() for _ in range(count)] for _ in range(options.rounds)]
            sides = {name: partial(speed, client, iter(texts)) for name, client in clients.items()}
            speeds = in_turn(options.rounds, sides)
            report(f"Speed of {count} requests, against mlx_lm.server", speeds["ours"], speeds["theirs"], "tok/s")


def behind(options):
    """A short request, and an embedding, behind another program's long reply, against alone."""

    def behind_a_reply(work):
        with complete(busy, ENDLESS, stream=True) as stream:
            next(chunk for chunk in stream if chunk.choices[0].delta.content)
            seconds = timed(work)
        complete(busy, 1)  # by its end, the long reply has stopped
        return seconds

    with served("--model", options.model) as (url, _):
        busy = program(url, "busy")
        brief = program(url, "brief")
        works = {
            "A request for 8 tokens": lambda: complete(brief, 8),
            "An embedding": lambda: brief.embeddings.create(model="any", input=question()),
        }
        for title, work in works.items():
            work()
            sides = {"alone": partial(timed, work), "behind": partial(behind_a_reply, work)}
            seconds = in_turn(options.rounds, sides)
            report(f"{title} behind a long reply, against alone", seconds["behind"], seconds["alone"], "s")


# Against another source tree


def command_in(tree, *arguments):
    """What `subprocess` needs to run that tree's `cutaway`."""
    assert (tree / "app" / "cutaway").is_dir(), f"{tree} is not a source tree of Cutaway."
    roots = os.pathsep.join(str(tree.resolve() / root) for root in ("app", "engine", "resources"))
    return {
        "args": [sys.executable, "-m", "cutaway", *map(str, arguments)],
        "env": os.environ | {"PYTHONPATH": roots},
    }


def against_tree(options, bodies):
    """Each request through both trees' `cutaway run`, with its prompt in the cache."""

    def ask(process, body):
        print(json.dumps(body), file=process.stdin, flush=True)
        usage = json.loads(process.stdout.readline())["usage"]
        assert usage["completion_tokens"] == body["max_tokens"] * body.get("n", 1)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                subprocess.Popen(**command_in(tree, "run", "--model", options.model), **pipes)
            )
            for name, tree in (("this", THIS_TREE), ("other", options.against))
        }
        for title, (text, more) in bodies.items():
            body = {"messages": [{"role": "user", "content": text}], "logit_bias": {END_TOKEN: -100}} | more
            for process in processes.values():
                ask(process, body | {"max_tokens": 2})
            body["max_tokens"] = options.tokens
            sides = {name: partial(timed, ask, process, body) for name, process in processes.items()}
            seconds = in_turn(options.rounds, sides)
            report(f"Time of {title}, against the other tree", seconds["this"], seconds["other"], "s")


def alone(options):
    """One reply, against another source tree."""
    sampled = {"temperature": 0.7, "top_k": 40, "top_p": 0.9}
    against_tree(
        options, {"one greedy reply": (question(), {"temperature": 0}), "one sampled reply": (question(), sampled)}
    )


def samples(options):
    """`n` = 4 after a short and a long prompt, against another source tree."""
    four = {"n": 4, "temperature": 1, "top_k": 50, "top_p": 0.9}
    long = f"{PROSE * 5}\n\n{question()}"
    against_tree(
        options, {"n = 4, short prompt": (question(), four), "n = 4, prompt of 1,100 tokens": (long, four)}
    )


def evaluate(options):
    """`cutaway eval` of 40 cases, from launch to exit, against another source tree."""

    def run(tree):
        limits = ("--model", options.model, "--max-tokens", options.tokens)
        done = subprocess.run(**command_in(tree, "eval", CASES, *limits, "--json"), capture_output=True, check=True)
        [result] = json.loads(done.stdout)
        print(f"{tree}: {result['passed']} of {result['cases']} passed", flush=True)

    trees = {"this": THIS_TREE, "other": options.against}
    seconds = in_turn(options.rounds, {name: partial(timed, run, tree) for name, tree in trees.items()})
    report("Time of eval, against the other tree", seconds["this"], seconds["other"], "s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    sections = parser.add_subparsers(required=True)
    for name, section, rounds in (
        ("decode", decode, 3),
        ("peer", peer, 3),
        ("behind", behind, 7),
        ("person", person, 5),
        ("alone", alone, 7),
        ("samples", samples, 3),
        ("eval", evaluate, 1),
    ):
        own = sections.add_parser(name, help=section.__doc__)
        own.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
        own.add_argument("--rounds", type=int, default=rounds)
        own.add_argument("--tokens", type=int, default=48, help="The length of a reply.")
        if section in (alone, samples, evaluate):
            own.add_argument("--against", type=Path, required=True, help="The root of another source tree.")
        own.set_defaults(section=section)
    options = parser.parse_args()
    assert DEVICE.kind != "cpu" or DEVICE.has_kernels, f"This CPU lacks our kernels. {DEVICE.kernels_problem}"
    os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
    with tempfile.TemporaryDirectory() as home:  # so that no saved preference or journal counts
        os.environ["CUTAWAY_HOME"] = home
        options.section(options)


if __name__ == "__main__":
    main()
