"""The loop guard, for docs/performance.md: what it escapes, what it leaves alone, what it costs. And a budget.

Usage: .venv/bin/python scripts/bench/loops.py {escapes,spares,cost,budget} [--model M] [--keep FOLDER]
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median

from cutaway.settings import built_in_presets
from cutaway.storage import paths
from cutaway_engine import Engine, Message, ModelOptions, Request, Rewind, Sampling, Token

PROMPTS = json.loads(Path(__file__).with_name("loop_prompts.json").read_text())
RUN = 6
STRETCH = 64


def sampling(preset):
    return replace(built_in_presets()["Balanced"], seed=1) if preset == "Balanced" else Sampling(temperature=0)


def asking(prompt, preset, tokens, *, guarded):
    messages = (Message("user", prompt),)
    return Request(messages=messages, sampling=sampling(preset), max_tokens=tokens, escape_loops=guarded)


def outcome(job):
    ids = []
    for event in job:
        if isinstance(event, Token):
            ids.append(event.id)
        elif isinstance(event, Rewind):
            del ids[-event.tokens :]
    finished = job.result()
    stats = finished.stats
    return {"ids": ids, "text": finished.text, "escapes": stats.loops_escaped, "ended": stats.ended_in_loop}


def replies(engine, options, kind, preset, tokens, *, guarded):
    """Replies with no guard do not change with it, so those that were kept are read back."""
    file = options.keep and options.keep / f"{kind}-{preset}-{guarded}.json"
    if file and file.exists() and not guarded:
        return json.loads(file.read_text())
    jobs = [engine.generate(asking(prompt, preset, tokens, guarded=guarded)) for prompt in PROMPTS[kind]]
    outcomes = list(map(outcome, jobs))
    if file:
        file.write_text(json.dumps(outcomes))
    return outcomes


def loop_start(ids):
    """Apart from the guard's own rule: the first 64 tokens of which nine in ten lie in a run of six that came before."""
    seen = set()
    is_repeated = [False] * len(ids)
    for start in range(len(ids) - RUN + 1):
        if (run := tuple(ids[start : start + RUN])) in seen:
            is_repeated[start : start + RUN] = [True] * RUN
        seen.add(run)
    starts = range(len(ids) - STRETCH + 1)
    return next((start for start in starts if sum(is_repeated[start : start + STRETCH]) >= 0.9 * STRETCH), None)


def escapes(engine, options):
    for preset in ("greedy", "Balanced"):
        plain, guarded = (replies(engine, options, "open", preset, 300, guarded=is_on) for is_on in (False, True))
        starts = {place: loop_start(reply["ids"]) for place, reply in enumerate(plain)}
        looped = [place for place, start in starts.items() if start is not None]
        left = [place for place, reply in enumerate(guarded) if loop_start(reply["ids"]) is not None]
        print(
            f"{preset}: {len(looped)} of {len(plain)} loop with no guard, and {len(left)} with it {left}. "
            f"Those had a median of {median(starts[place] for place in looped)} tokens before the loop, "
            f"and now have {median(len(guarded[place]['ids']) for place in looped)}. "
            f"{sum(reply['ended'] for reply in guarded)} were ended; "
            f"escapes: {sorted(Counter(reply['escapes'] for reply in guarded).items())}",
            flush=True,
        )


def spares(engine, options):
    """Until the guard acts, a reply is the one that it would be without it."""
    guarded = replies(engine, options, "repeating", "Balanced", 200, guarded=True)
    changed = [prompt for prompt, reply in zip(PROMPTS["repeating"], guarded, strict=True) if reply["escapes"]]
    print(f"{len(guarded) - len(changed)} of {len(guarded)} unchanged. Changed: {changed}")


def cost(engine, _):
    def speed(prompt, guarded):
        return engine.generate(asking(prompt, "Balanced", 48, guarded=guarded)).result().stats.decode_tps

    ratios = []
    for number, prompt in enumerate(PROMPTS["open"][:16]):
        speeds = {guarded: speed(prompt, guarded) for guarded in ((True, False) if number % 2 else (False, True))}
        ratios.append(speeds[True] / speeds[False])
    print(f"Decode with the guard, against without: {median(ratios):.2f}x ({min(ratios):.2f}–{max(ratios):.2f})")


def budget(engine, _):
    """For a model that thinks."""
    options = {"sampling": Sampling(temperature=0.6, top_p=0.95, seed=1), "thinking_budget": 32, "max_tokens": 64}
    jobs = [engine.generate(Request(messages=(Message("user", text),), **options)) for text in PROMPTS["short"]]
    for finished in (job.result() for job in jobs):
        stats = finished.stats
        print(
            f"{stats.reasoning_tokens} thought, {stats.thought_cut}, {finished.reason}: {finished.text!r}",
            flush=True,
        )


def main():
    parts = {"escapes": escapes, "spares": spares, "cost": cost, "budget": budget}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--keep", type=Path, help="A folder to keep the replies in.")
    options = parser.parse_args()
    with Engine(paths.models_dir()) as engine:
        engine.load(ModelOptions(model=options.model)).result()
        parts[options.part](engine, options)


if __name__ == "__main__":
    main()
