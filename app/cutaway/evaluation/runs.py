"""Running cases, with a journal so that an interrupted run goes on where it stopped."""

import hashlib
import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from cutaway_engine import Engine, Loaded, Message, ModelOptions, Request, RequestError, Sampling

from ..storage import paths
from ..text import schemas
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
    seconds: float = 0.0
    memory_bytes: int = 0
    decode_tps: float = 0.0
    ttft_s: float = 0.0
    confidence: float | None = None


def run_case(engine: Engine, model: Loaded, setup: Setup, case: Case) -> Outcome:
    started = time.perf_counter()
    messages = case.messages
    try:
        if case.decision:
            logs, weighed = case.decision.weigh(engine, model, messages[-1].content)
            answer = case.decision.choices[logs.index(max(logs))]
            memory = model.weight_bytes + weighed.cache_bytes
            return Outcome(
                answer, case.fault(answer), time.perf_counter() - started, memory, confidence=math.exp(max(logs))
            )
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
        finished = engine.generate(request).result()
    except RequestError as error:
        return Outcome("", str(error))
    stats = finished.stats
    fault = case.fault(finished.text)
    if fault and finished.reason == "length":
        fault += f" (cut off at {setup.max_tokens:,} tokens)"
    memory = stats.weight_bytes + stats.cache_bytes
    return Outcome(finished.text, fault, time.perf_counter() - started, memory, stats.decode_tps, stats.ttft_s)


class Journal:
    """Outcomes are keyed by what decides them, so an edited case or another setting is run afresh."""

    def __init__(self, cases: Path) -> None:
        name = hashlib.sha256(bytes(cases.resolve())).hexdigest()[:16]
        self._file = paths.data_dir() / "evaluations" / f"{name}.jsonl"
        self.outcomes: dict[str, Outcome] = {}
        with suppress(FileNotFoundError):
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # the last line may be cut
                    key, values = json.loads(line)
                    self.outcomes[key] = Outcome(**values)

    @staticmethod
    def key(setup: Setup, case: Case) -> str:
        facts = json.dumps([asdict(replace(setup, name="")), case.identity], default=str)
        return hashlib.sha256(facts.encode()).hexdigest()[:24]

    def add(self, key: str, outcome: Outcome) -> None:
        self.outcomes[key] = outcome
        with paths.prepare(self._file).open("a", encoding="utf-8") as journal:
            journal.write(f"\n{json.dumps([key, asdict(outcome)])}")

    def erase(self) -> None:
        self.outcomes = {}
        self._file.unlink(missing_ok=True)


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
        "seconds_per_case": middle("seconds"),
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
