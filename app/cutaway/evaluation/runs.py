"""Running cases, with a journal so that an interrupted run goes on where it stopped."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from cutaway_engine import Engine, Loaded, Message, ModelOptions, Request, RequestError, Sampling

from ..storage import paths
from ..storage.lock import vault
from ..text import schemas
from ..waiting import AT_ONCE, Cancel, in_order
from .calibration import calibration_error, interval
from .cases import Case


@dataclass(frozen=True, slots=True)
class Setup:
    """A model with its settings: one column of the results."""

    name: str
    options: ModelOptions
    sampling: Sampling
    max_tokens: int = 512
    thinking: bool | None = None
    system: str = ""  # for the cases that have none
    constrain: bool = False  # hold schema cases to their schema


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one setup made of one case."""

    answer: str
    fault: str | None
    seconds: float = 0.0  # of the run's time, that since the case before it ended
    memory_bytes: int = 0  # the weights, and this case's own cache
    decode_tps: float = 0.0  # this and the next are 0 unless it ran alone
    ttft_s: float = 0.0
    confidence: float | None = None


def _answer(engine: Engine, model: Loaded, setup: Setup, case: Case, cancel: Cancel) -> Outcome:
    messages = case.messages
    try:
        if case.decision:
            logs, weighed = case.decision.weigh(engine, model, messages[-1].content, cancel)
            answer = case.decision.choices[logs.index(max(logs))]
            memory = model.weight_bytes + weighed.cache_bytes
            return Outcome(answer, case.fault(answer), memory_bytes=memory, confidence=math.exp(max(logs)))
        if setup.system and messages[0].role != "system":
            messages = (Message("system", setup.system), *messages)
        schema = schemas.parse(case.expected) if setup.constrain and case.kind == "schema" else None
        request = Request(
            messages=messages,
            sampling=setup.sampling,
            max_tokens=setup.max_tokens,
            thinking=setup.thinking,
            schema=schema,
        )
        finished = cancel.result(engine.generate(request))
    except RequestError as error:
        return Outcome("", str(error))
    stats = finished.stats
    fault = case.fault(finished.text)
    if fault and finished.reason == "length":
        fault += f" (cut off at {setup.max_tokens:,} tokens)"
    memory = stats.weight_bytes + stats.cache_bytes
    return Outcome(finished.text, fault, memory_bytes=memory, decode_tps=stats.decode_tps, ttft_s=stats.ttft_s)


class Journal:
    """Outcomes are keyed by what decides them, so an edited case or another setting is run afresh."""

    def __init__(self, cases: Path) -> None:
        name = hashlib.sha256(bytes(cases.resolve())).hexdigest()[:16]
        self._file = paths.data_dir() / "evaluations" / f"{name}.jsonl"
        self.outcomes: dict[str, Outcome] = {}
        with suppress(FileNotFoundError):
            for line in vault.read(self._file).splitlines():
                with suppress(ValueError, TypeError):  # the last line may be cut
                    key, values = json.loads(line)
                    self.outcomes[key] = Outcome(**values)

    @staticmethod
    def key(setup: Setup, case: Case) -> str:
        facts = json.dumps([asdict(replace(setup, name="")), case.identity], default=str)
        return hashlib.sha256(facts.encode()).hexdigest()[:24]

    def lacking(self, setup: Setup, cases: Sequence[Case]) -> list[Case]:
        """The cases that have no outcome yet. One that is listed twice comes once."""
        keyed = {self.key(setup, case): case for case in cases}
        return [case for key, case in keyed.items() if key not in self.outcomes]

    def add(self, key: str, outcome: Outcome) -> None:
        self.outcomes[key] = outcome
        vault.append(self._file, f"\n{json.dumps([key, asdict(outcome)])}\n")

    def erase(self) -> None:
        self.outcomes = {}
        self._file.unlink(missing_ok=True)


def _timed(cases: Sequence[Case]) -> list[Case]:
    """The first, middle and last that have a reply written. Every setup is timed on the same ones."""
    written = [case for case in cases if not case.decision]
    return [written[0], written[len(written) // 2], written[-1]] if written else []


def run(engine: Engine, model: Loaded, setup: Setup, cases: Sequence[Case], journal: Journal) -> Generator[None]:
    """Run the cases that the journal lacks, and yield as it grows.

    A few run alone first, since a reply's speed among others is not the model's.
    """
    recording = threading.Lock()
    last_ended = time.perf_counter()

    def record(case: Case, outcome: Outcome) -> None:
        """As soon as it ends, so that an interruption loses nothing that waits behind a slow case."""
        nonlocal last_ended
        with recording:
            now = time.perf_counter()
            journal.add(journal.key(setup, case), replace(outcome, seconds=now - last_ended))
            last_ended = now

    def alone(case: Case, cancel: Cancel) -> None:
        record(case, _answer(engine, model, setup, case, cancel))

    def among_others(case: Case, cancel: Cancel) -> None:
        record(case, replace(_answer(engine, model, setup, case, cancel), decode_tps=0.0, ttft_s=0.0))

    for work, chosen, at_once in ((alone, _timed(cases), 1), (among_others, cases, AT_ONCE)):
        yield from in_order(work, journal.lacking(setup, chosen), at_once)


def summarise(setup: Setup, cases: Sequence[Case], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    def middle(name: str) -> float | None:
        return (
            median(values)
            if (values := [value for outcome in outcomes if (value := getattr(outcome, name))])
            else None
        )

    passed = sum(outcome.fault is None for outcome in outcomes)
    decided = [
        (outcome.confidence, outcome.fault is None) for outcome in outcomes if outcome.confidence is not None
    ]
    return {
        "name": setup.name,
        "model": setup.options.model,
        "cases": len(cases),
        "passed": passed,
        "accuracy": passed / len(cases),
        "interval": interval(passed, len(cases)),
        "calibration_error": calibration_error(*zip(*decided, strict=True)) if decided else None,
        "seconds_per_case": sum(outcome.seconds for outcome in outcomes) / len(outcomes),
        "ttft_s": middle("ttft_s"),
        "decode_tps": middle("decode_tps"),
        "memory_bytes": max(outcome.memory_bytes for outcome in outcomes),
        "failures": [
            {
                "case": case.where,
                "input": case.messages[-1].content,
                "answer": outcome.answer,
                "fault": outcome.fault,
            }
            for case, outcome in zip(cases, outcomes, strict=True)
            if outcome.fault
        ],
    }
