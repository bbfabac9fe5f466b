"""Two versions of a model side by side: what each weighs, how fast it writes, and how well it predicts a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cutaway_engine import Engine, Event, Message, ModelOptions, Request, Sampling, format_bytes

from .. import catalogue
from ..text import wording
from ..waiting import Cancel

_TIMED_TOKENS = 32


@dataclass(frozen=True, slots=True)
class Result:
    """One version's figures."""

    model: str
    bits: int | None
    disk_bytes: int
    weight_bytes: int
    decode_tps: float | None  # None if other requests shared the model while it was timed
    perplexity: float
    tokens: int


class VersionComparison:
    """Loads each version in turn, in place of the engine's model."""

    def __init__(self, engine: Engine, versions: Sequence[ModelOptions], text: str) -> None:
        self._engine = engine
        self._versions = versions
        self._text = text
        self.results: list[Result] = []
        self._cancel = Cancel()

    def stop(self) -> None:
        self._cancel.stop()

    def events(self) -> Iterator[Event]:
        question = (Message("user", "Tell a long story about a harbour town."),)
        request = Request(messages=question, sampling=Sampling(seed=0), max_tokens=_TIMED_TOKENS, background=True)
        for options in self._versions:
            outcomes = []
            steps: list[tuple[Any, Any]] = [
                (self._engine.load, replace(options, speculate=False)),
                (self._engine.score, self._text),
                (self._engine.generate, request),
            ]
            for start, argument in steps:
                if self._cancel.stopped:
                    return
                job = self._cancel.watch(start(argument))
                yield from job
                outcomes.append(job.result())
            if not self._cancel.stopped:
                loaded, scored, finished = outcomes
                size = sum(file.stat().st_size for file in Path(loaded.folder).glob("*.safetensors"))
                speed = None if finished.stats.shared_passes else finished.stats.decode_tps
                self.results.append(
                    Result(
                        loaded.model,
                        loaded.bits,
                        size,
                        loaded.weight_bytes,
                        speed,
                        scored.perplexity,
                        scored.tokens,
                    )
                )


def _speed(result: Result) -> str:
    return "Not timed: the model was busy" if result.decode_tps is None else wording.speed(result.decode_tps)


def table(results: Sequence[Result]) -> list[list[str]]:
    """A row of headings, then a row for each measure."""
    return [
        ["", *(f"{catalogue.display_name(result.model)}, {wording.bits(result.bits)}" for result in results)],
        ["On disk", *(format_bytes(result.disk_bytes) for result in results)],
        ["In memory", *(format_bytes(result.weight_bytes) for result in results)],
        ["Tokens a second", *(_speed(result) for result in results)],
        ["Perplexity (lower is better)", *(f"{result.perplexity:.2f}" for result in results)],
    ]
