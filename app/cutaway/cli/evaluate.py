"""`cutaway eval`: models and settings, scored on a file of cases."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cutaway_engine import Sampling, format_bytes

from ..errors import AppError
from ..text import wording
from .options import AsJson, EngineFlags, takes_engine_flags
from .progress import finish, printable, progress_bar


def _switch(text: str) -> bool:
    return {"on": True, "off": False}[text]


_LOADING: dict[str, Callable[[str], Any]] = {
    "bits": lambda text: None if text == "full" else int(text),
    "kv_bits": lambda text: None if text == "full" else int(text),
    "window": int,
    "adapter": Path,
}
_SAMPLING: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(
        ("temperature", "top_p", "min_p", "repetition_penalty", "presence_penalty", "frequency_penalty"), float
    ),
    **dict.fromkeys(("top_k", "seed"), int),
}
_ASKING: dict[str, Callable[[str], Any]] = {
    "max_tokens": int,
    "system": str,
    "thinking": _switch,
    "constrain": _switch,
}


def _settings(text: str) -> list[dict[str, Any]]:
    kinds = (_LOADING, _SAMPLING, _ASKING)
    readers = _LOADING | _SAMPLING | _ASKING
    try:
        pairs = [
            (name.replace("-", "_"), value) for name, value in (word.split("=", 1) for word in shlex.split(text))
        ]
        values = {name: readers[name](value) for name, value in pairs}
    except (ValueError, KeyError):
        raise AppError(
            f"“{text}” is not a setting. Write pairs such as “bits=8 thinking=off system='Be brief'”, "
            f"from: {', '.join(readers)}."
        ) from None
    return [{name: value for name, value in values.items() if name in kind} for kind in kinds]


def _table(results: Sequence[dict[str, Any]]) -> Iterator[str]:
    def cells(name: str, write: Callable[[Any], str]) -> list[str]:
        return [write(result[name]) if result[name] is not None else "–" for result in results]

    rows = [
        ["", *cells("name", printable)],
        ["Passed", *(f"{result['passed']:,} of {result['cases']:,}" for result in results)],
        ["Accuracy", *cells("accuracy", "{:.1%}".format)],
        ["95 % interval", *cells("interval", lambda ends: "{:.1%}–{:.1%}".format(*ends))],
        ["Calibration error", *cells("calibration_error", "{:.3f}".format)],
        ["Whole run, a case", *cells("seconds_per_case", "{:.2f} s".format)],
        ["First token, alone", *cells("ttft_s", "{:.2f} s".format)],
        ["Speed, alone", *cells("decode_tps", lambda speed: f"{wording.speed(speed)} tok/s")],
        ["Weights and one cache", *cells("memory_bytes", format_bytes)],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "   ".join(map(str.ljust, row, widths)).rstrip()
    for result in results:
        if result["failures"]:
            yield f"\nFailures of {printable(result['name'])}"
        for failure in result["failures"]:
            got = f"; got “{failure['answer'][:120]}”" if failure["answer"] else ""
            yield printable(f"  {failure['case']}: {failure['fault'][:200]}{got}")


@takes_engine_flags
def evaluate(
    flags: EngineFlags,
    file: Annotated[Path, Argument(metavar="CASES", help="CSV or JSON Lines.")],
    model: Annotated[list[str] | None, Option(help="A Hub id or a folder. May be repeated.")] = None,
    setting: Annotated[list[str] | None, Option(help="Such as “bits=8 temperature=0.7”. May be repeated.")] = None,
    max_tokens: Annotated[int, Option(min=1)] = 512,
    restart: Annotated[bool, Option("--restart", help="Forget an interrupted run.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score each model, with each setting, on your own cases. Replies are greedy unless a setting says otherwise."""
    from ..evaluation import cases, runs

    listed = cases.read(file)
    setups = []
    for options in [replace(flags, model=name).options() for name in model] if model else [flags.options()]:
        for text in setting or [""]:
            loading, sampling, asking = _settings(text)
            name = f"{Path(options.model).name} {text}".strip()
            values = replace(Sampling(temperature=0, seed=0), **sampling)
            setups.append(replace(runs.Setup(name, replace(options, **loading), values, max_tokens), **asking))
    journal = runs.Journal(file)
    results = []
    if restart:
        journal.erase()
    if done := sum(journal.key(setup, case) in journal.outcomes for setup in setups for case in listed):
        print(f"Going on from an interrupted run, with {wording.count(done, 'case')} done.", file=sys.stderr)
    with flags.idle_engine() as engine:
        for setup in setups:  # a mistyped folder is known before the first model has run for an hour
            engine.library.locate(setup.options.model)
        loaded = None
        for setup in setups:
            keys = [journal.key(setup, case) for case in listed]
            if left := len(journal.lacking(setup, listed)):
                if loaded is None or loaded[0] != setup.options:
                    loaded = (setup.options, finish(engine.load(setup.options)))
                with progress_bar() as show, closing(runs.run(engine, loaded[1], setup, listed, journal)) as steps:
                    for done, _ in enumerate(chain([None], steps), start=len(listed) - left):
                        show(f"{setup.name}: {done:,} of {len(listed):,}", done / len(listed))
            results.append(runs.summarise(setup, listed, [journal.outcomes[key] for key in keys]))
    print(json.dumps(results) if as_json else "\n".join(_table(results)), flush=True)
    journal.erase()
