"""Two versions of a model side by side: what each weighs, how fast it writes, and how well it predicts a text."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from cutaway_engine import (
    Engine,
    Event,
    Job,
    Loaded,
    Message,
    ModelOptions,
    ModelTooLargeError,
    Request,
    Sampling,
    Scored,
    format_bytes,
)

from .. import catalogue
from ..text import wording
from ..waiting import Cancel

_TIMED_TOKENS = 32
_ENOUGH_TOKENS = 500
Outcome = TypeVar("Outcome")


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
    perplexity_ratio: float | None = None  # to that of its own full weights
    agreement: float | None = None  # the share of places at which it and they have the same first choice
    why_no_cost: str = ""  # if those two are None


class VersionComparison:
    """Loads each version in turn, in place of the engine's model, and then any full weights that they came from."""

    def __init__(self, engine: Engine, versions: Sequence[ModelOptions], text: str) -> None:
        self._engine = engine
        self._versions = versions
        self._text = text
        self.results: list[Result] = []  # empty until all is measured
        self.stage = ""
        self._scores: dict[ModelOptions, Scored] = {}
        self._cancel = Cancel()

    def stop(self) -> None:
        self._cancel.stop()

    def _run(self, start: Callable[[], Job[Outcome]]) -> Generator[Event, None, Outcome]:
        if not self._cancel.stopped:
            job = self._cancel.watch(start())
            yield from job
            if not self._cancel.stopped:
                return job.result()
        raise InterruptedError

    def _score(self, options: ModelOptions) -> Generator[Event, None, Loaded]:
        loaded = yield from self._run(lambda: self._engine.load(options))
        self._scores[options] = yield from self._run(lambda: self._engine.score(self._text, likeliest=True))
        return loaded

    def _measure(self, options: ModelOptions) -> Generator[Event, None, Result]:
        loaded = yield from self._score(options)
        question = (Message("user", "Tell a long story about a harbour town."),)
        request = Request(messages=question, sampling=Sampling(seed=0), max_tokens=_TIMED_TOKENS, background=True)
        stats = (yield from self._run(lambda: self._engine.generate(request))).stats
        size = sum(file.stat().st_size for file in Path(loaded.folder).glob("*.safetensors"))
        speed = None if stats.shared_passes else stats.decode_tps
        scored = self._scores[options]
        return Result(loaded.model, loaded.bits, size, loaded.weight_bytes, speed, scored.perplexity, scored.tokens)

    def _with_cost(self, result: Result, options: ModelOptions) -> Generator[Event, None, Result]:
        full = replace(options, bits=None)
        if full not in self._scores:
            try:
                yield from self._score(full)
            except ModelTooLargeError:
                return replace(result, why_no_cost="They do not fit in memory")
        ours, theirs = self._scores[options], self._scores[full]
        agreement = fmean(one == other for one, other in zip(ours.likeliest, theirs.likeliest, strict=True))
        return replace(result, perplexity_ratio=ours.perplexity / theirs.perplexity, agreement=agreement)

    def _compare(self) -> Iterator[Event]:
        abouts = []
        for options in self._versions:
            abouts.append((yield from self._run(partial(self._engine.describe, options))))
        # With one window for all, since a model that sees further back predicts better.
        window = min(about.default_window for about in abouts)
        versions = [
            replace(options, window=options.window or window, speculate=False) for options in self._versions
        ]
        results = []
        for number, options in enumerate(versions, 1):
            self.stage = f"Version {number} of {len(versions)}"
            results.append((yield from self._measure(options)))
        self.stage = "The full weights"
        for place, (options, about) in enumerate(zip(versions, abouts, strict=True)):
            if about.published_quantised:
                results[place] = replace(results[place], why_no_cost="They are not on disk")
            else:
                results[place] = yield from self._with_cost(results[place], options)
        self.results = results

    def events(self) -> Iterator[Event]:
        with suppress(InterruptedError):
            yield from self._compare()


def _speed(result: Result) -> str:
    return "Not timed: the model was busy" if result.decode_tps is None else wording.speed(result.decode_tps)


def _cost(result: Result) -> str:
    if result.perplexity_ratio is None:
        return result.why_no_cost
    if result.bits is None:
        return "These are the full weights"
    change = round(100 * (result.perplexity_ratio - 1), 1)
    return (
        f"Perplexity {abs(change):.1f} % {'higher' if change > 0 else 'lower'}" if change else "The same perplexity"
    )


def _agreement(result: Result) -> str:
    return (
        "—" if result.agreement is None or result.bits is None else f"On {100 * result.agreement:.1f} % of tokens"
    )


def table(results: Sequence[Result]) -> list[list[str]]:
    """A row of headings, then a row for each measure."""
    return [
        ["", *(f"{catalogue.display_name(result.model)}, {wording.bits(result.bits)}" for result in results)],
        ["On disk", *(format_bytes(result.disk_bytes) for result in results)],
        ["In memory", *(format_bytes(result.weight_bytes) for result in results)],
        ["Tokens a second", *(_speed(result) for result in results)],
        ["Perplexity (lower is better)", *(f"{result.perplexity:.2f}" for result in results)],
        ["Against the full weights", *map(_cost, results)],
        ["Agrees with them", *map(_agreement, results)],
    ]


def caveats(results: Sequence[Result]) -> str:
    """How far the figures can be trusted."""
    tokens = results[0].tokens
    sentences = [
        f"Measured on {wording.count(tokens, 'token')}.",
        f"That is few: under {_ENOUGH_TOKENS}, chance can outweigh what quantising costs."
        * (tokens < _ENOUGH_TOKENS),
        "Perplexity compares fairly only between models that share a tokenizer."
        * (len({result.model for result in results}) > 1),
    ]
    return " ".join(filter(None, sentences))
