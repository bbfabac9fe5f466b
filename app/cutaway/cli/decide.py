"""`cutaway decide`: choosing among given answers, with calibrated probabilities."""

import json
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cutaway_engine import RequestError, Weighed

from ..errors import AppError
from ..evaluation import records
from ..evaluation.decisions import Decision
from ..records import checked
from ..storage import paths
from ..text import textfile
from ..waiting import Cancel, in_order
from .options import AsJson, EngineFlags, takes_engine_flags
from .progress import printable, progress_bar

if TYPE_CHECKING:
    from ..evaluation.calibration import Calibration

_LABELS = ("choice", "label", "expected")


def _labelled(file: Path, decision: Decision) -> list[tuple[str, int]]:
    from ..evaluation.calibration import FEWEST_CASES

    cases = []
    for record in records.read(file):
        where, fields = record
        text = records.input_of(record, file.name)
        try:
            cases.append(
                (text, decision.index_of(next(records.text_of(fields[key]) for key in _LABELS if key in fields)))
            )
        except (AppError, StopIteration) as error:
            raise AppError(f"{file.name}, {where}: {str(error) or 'it has no “choice”. Label it.'}") from None
    if len(cases) < FEWEST_CASES or len({label for _, label in cases}) < 2:
        raise AppError(f"A calibration needs at least {FEWEST_CASES} cases, with more than one label. Add some.")
    return cases


def _fit(cases: Sequence[tuple[str, int]], weigh: Callable[[str, Cancel], list[float]]) -> "Calibration":
    from ..evaluation.calibration import Calibration, held_out, quality

    logs = []
    labels = [label for _, label in cases]
    with progress_bar() as show, closing(in_order(weigh, (text for text, _ in cases))) as rows:
        for done, row in enumerate(rows, start=1):
            show(f"Calibrating: {done:,} of {len(cases):,}", done / len(cases))
            logs.append(row)
    before = quality([[*map(math.exp, row)] for row in logs], labels)
    after = quality(held_out(logs, labels), labels)
    print(
        f"On {len(cases):,} cases, each held out from its fit: accuracy {before[0]:.1%} before and {after[0]:.1%} "
        f"after; calibration error {before[1]:.3f} before and {after[1]:.3f} after.",
        file=sys.stderr,
    )
    return Calibration.fit(logs, labels)


@dataclass(frozen=True, slots=True)
class Purpose:
    """What a calibration was fitted for. It holds for nothing else."""

    model: str
    bits: int | None
    adapter: str
    question: str
    choices: list[str]


def _saved(file: Path, purpose: Purpose) -> "Calibration":
    from ..evaluation.calibration import Calibration

    try:
        saved = json.loads(file.read_bytes())
        calibration = checked(Calibration, saved)
        fitted_for = checked(Purpose, saved)
        if len(calibration.offsets) != len(fitted_for.choices):
            raise ValueError
    except (ValueError, RecursionError):
        raise AppError(f"{file} is not a calibration. Make one with --calibrate.") from None
    for name, value in asdict(fitted_for).items():
        if value != getattr(purpose, name):
            raise AppError(f"{file} was fitted with {name} {value!r}. Give exactly that, or fit it again.")
    return calibration


def _decided(
    decision: Decision, logs: list[float], weighed: Weighed, fitted: "Calibration | None", abstain_below: float
) -> dict[str, Any]:
    shares = dict(zip(decision.choices, fitted.apply(logs) if fitted else map(math.exp, logs), strict=True))
    best = max(shares, key=shares.__getitem__)
    chosen = best if shares[best] >= abstain_below else None
    return {"choice": chosen, "probabilities": shares, "prefill_tokens": weighed.prefill_tokens}


def _line(result: dict[str, Any]) -> str:
    if "error" in result:
        return f"error\t{result['error']['message']}"
    shown = ", ".join(f"{printable(name)} {share:.1%}" for name, share in result["probabilities"].items())
    return f"{printable(result['choice'] or '(abstains)')}\t{shown}"


@takes_engine_flags
def decide(
    flags: EngineFlags,
    choice: Annotated[list[str], Option(help="An answer that it may give. Repeat it for each.")],
    text: Annotated[str | None, Argument(help="With none, piped input.")] = None,
    question: str = "",
    file: Annotated[Path | None, Option(help="Inputs: one a line, or CSV or JSON Lines with “input”.")] = None,
    calibrate: Annotated[
        Path | None, Option(help="Fit a calibration to these cases, with “input” and “choice”.")
    ] = None,
    calibration: Annotated[Path | None, Option(help="Where --calibrate saves, or else a saved one to use.")] = None,
    abstain_below: Annotated[float, Option(min=0, max=1, help="Choose nothing under this probability.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Pick among given choices by scoring them, with a probability for each."""
    decision = Decision(question, tuple(name.strip() for name in choice))
    options = flags.options()
    listed = records.read(file, plain_lines=True) if file else []
    inputs = [({"from": record[0]}, records.input_of(record, file.name)) for record in listed if file]
    if text is None and not (file or calibrate or sys.stdin is None or sys.stdin.isatty()):
        text = textfile.read(sys.stdin.buffer, "The piped input").strip() or None
    inputs = inputs if text is None else [({}, text), *inputs]
    if not (inputs or calibrate):
        raise AppError("There is nothing to decide on. Give a text, or --file.")
    purpose = Purpose(options.model, options.bits, str(options.adapter or ""), question, list(decision.choices))
    cases = _labelled(calibrate, decision) if calibrate else []
    fitted = _saved(calibration, purpose) if calibration and not cases else None
    if cases and calibration and calibration.exists() and b'"offsets"' not in calibration.read_bytes():
        raise AppError(f"{calibration} is not a calibration, and would be overwritten. Name a new file.")
    refused = 0
    with flags.engine() as (engine, model):

        def weigh(text: str, cancel: Cancel) -> tuple[list[float], Weighed] | RequestError:
            try:
                return decision.weigh(engine, model, text, cancel)
            except RequestError as error:
                return error

        if cases:
            fitted = _fit(cases, lambda text, cancel: decision.weigh(engine, model, text, cancel)[0])
            if calibration:
                paths.write_atomically(
                    calibration, [json.dumps({"version": 1} | asdict(purpose) | asdict(fitted), indent=1)]
                )
        with closing(in_order(weigh, (each for _, each in inputs))) as outcomes:
            for (origin, _), outcome in zip(inputs, outcomes, strict=True):
                if not isinstance(outcome, RequestError):
                    result = _decided(decision, *outcome, fitted, abstain_below)
                elif file:
                    refused += 1  # it keeps its line, so that results stay beside their inputs
                    result = {"error": {"message": str(outcome)}}
                else:
                    raise outcome
                print(json.dumps(result | origin) if as_json else _line(result), flush=True)
    if refused:
        raise AppError(f"{refused:,} of the inputs were refused; their lines say why.")
