"""What a message records beside its text: for a reply, its model, settings, sources and figures."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

from cutaway_engine import Stats, ToolCall

from .. import catalogue
from ..documents.citations import Source
from ..settings import ChatSettings
from ..text import wording
from .check import AnswerCheck
from .recalled import Recalled

_GROUNDS = ("prompt", "sources", "standing", "given", "unseen", "whole", "recalled", "recalled_tokens")
_MEASURED_FROM_AFAR = ("ttft_s", "decode_tps", "prompt_tokens", "completion_tokens")


class CacheRecord(BaseModel):
    """What the window held when a reply ended. For a local reply, the engine's `CacheUse` rides along."""

    model_config = ConfigDict(frozen=True, extra="allow")

    remembered_from: NonNegativeInt  # the place in the branch from which the model had every message


class PromptRecord(BaseModel):
    """What the window held when a reply began."""

    model_config = ConfigDict(frozen=True)

    first: NonNegativeInt  # the place in the branch from which the model had every message
    digest: str  # of all that it had; empty once any of that has been erased


class Timeline(BaseModel):
    """Seconds from Send."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    reading_from_s: float
    loading_s: float


class WholeReading(BaseModel):
    """How far the reading of whole files came, and what it cost."""

    model_config = ConfigDict(frozen=True)

    passages: NonNegativeInt
    read: NonNegativeInt = 0
    parts: NonNegativeInt = 0  # the requests that they were read in
    prefill_tokens: NonNegativeInt = 0


class RepeatMark(BaseModel):
    """A place where a reply began to repeat itself, and what it wrote from there was taken back."""

    model_config = ConfigDict(frozen=True)

    offset: NonNegativeInt  # in the answer, or in the reasoning
    in_reasoning: bool = False


class ReplyInfo(BaseModel):
    """A message's details. Only those that were set are stored, and `a | b` is `a` with those of `b`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str = ""
    settings: ChatSettings | None = None  # without the system prompt
    stats: Stats | None = None
    prompt: PromptRecord | None = None
    cache: CacheRecord | None = None
    timeline: Timeline | None = None
    reasoning_s: NonNegativeFloat | None = None
    thought_cut: Literal["budget", "asked", "loop"] | None = None  # why the thought was ended for the model
    repeats: tuple[RepeatMark, ...] = ()
    sources: tuple[Source, ...] = ()  # the passages that this message brought into the chat
    standing: tuple[int, ...] = ()  # the numbers of the project's passages that stood before the first question
    given: tuple[int, ...] = ()  # the numbers of all that the model had
    unseen: tuple[str, ...] = ()  # files and collections of which it had nothing
    whole: WholeReading | None = None
    recalled: tuple[Recalled, ...] = ()
    recalled_tokens: NonNegativeInt = 0
    attachments: tuple[str, ...] = ()  # the files that came with a question, by path or by name
    editions: tuple[str, ...] = ()  # of each of those, since a file may change and be attached again
    picture_tokens: tuple[int, ...] = ()  # what each of a question's pictures took of the window
    check: AnswerCheck | None = None
    good: bool = False  # it was marked as an example to teach from
    barred: bool = False  # this message is never recalled
    call: ToolCall | None = None  # what a tool's message answers
    calls_tools: bool = False
    steered: bool = False  # a slider moved while it was written
    edited: bool = False
    unapplied: tuple[str, ...] = ()  # the settings that another server refused
    error: str = ""

    def __or__(self, changes: "ReplyInfo") -> "ReplyInfo":
        return self.model_copy(update={name: getattr(changes, name) for name in changes.model_fields_set})

    def only(self, *names: str) -> "ReplyInfo":
        return ReplyInfo(**{name: getattr(self, name) for name in names if name in self.model_fields_set})

    def without(self, *names: str) -> "ReplyInfo":
        return self.only(*self.model_fields_set.difference(names))

    @property
    def grounds(self) -> "ReplyInfo":
        """What a reply was given of documents and earlier messages, which another version of it takes over."""
        return self.only(*_GROUNDS)

    @property
    def without_grounds(self) -> "ReplyInfo":
        return self.without(*_GROUNDS)

    def with_recalled(self, change: Callable[[Recalled], Recalled | None]) -> "ReplyInfo":
        """With each recalled message changed, or for None left out."""
        if not self.recalled:
            return self
        recalled = tuple(filter(None, map(change, self.recalled)))
        tokens = self.recalled_tokens * len(recalled) // len(self.recalled)
        return self | ReplyInfo(recalled=recalled, recalled_tokens=tokens)

    def repeats_before(self, text_end: int, reasoning_end: int) -> tuple[RepeatMark, ...]:
        """Those that still have a place once the answer and the reasoning are cut to these lengths."""
        return tuple(
            repeat
            for repeat in self.repeats
            if repeat.offset < (reasoning_end if repeat.in_reasoning else text_end)
        )

    @property
    def server(self) -> str:
        return self.settings.server if self.settings else ""

    def to_json(self) -> dict[str, Any]:
        unstored = {"settings": {"system_prompt"}, "recalled": {"__all__": {"role", "created", "text", "title"}}}
        record = self.model_dump(exclude_unset=True, exclude=unstored)  # type: ignore[arg-type]
        if self.server and self.stats:
            record["stats"] = {name: record["stats"][name] for name in _MEASURED_FROM_AFAR}
        return record

    def account(self) -> str:
        """Which model wrote a reply, how, and at what cost."""
        name = catalogue.display_name(self.model)
        if not (self.stats and self.settings):
            return name
        if self.server:
            return f"Written by another server, “{self.server}”."
        heading = f"{name}, temperature {self.settings.sampling.temperature:g}, seed {self.stats.seed}."
        return "\n".join([heading, *wording.account(self.stats)])


NO_INFO = ReplyInfo()
