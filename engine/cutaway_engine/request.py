"""What callers hand to the engine. Plain values, checked when they are made."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .errors import RequestError
from .picture import Picture

MIN_WINDOW = 32
MAX_TOP_LOGPROBS = 20
MOST_SAMPLES = 8
ROLES = ("system", "user", "assistant", "tool")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
Owner = Literal["person", "guest", "background"]


def _check(name: str, value: object, low: float, high: float = math.inf, *, whole: bool = False) -> None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        fits = isinstance(value, int) or (not whole and math.isfinite(value))
        if fits and low <= value <= high:
            return
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise RequestError(f"{name} must be a {'whole ' if whole else ''}number {span}, not {value!r}.")


def _check_tool(tool: object) -> None:
    function = tool.get("function") if isinstance(tool, Mapping) else None
    if not (
        isinstance(function, Mapping)
        and isinstance(function.get("name"), str)
        and re.fullmatch(r"[\w.-]{1,128}", function["name"])
        and isinstance(function.get("parameters") or {}, Mapping)
    ):
        raise RequestError(
            'Each tool must look like {"type": "function", "function": {"name": "add", "parameters": {...}}}, '
            "with only letters, digits, dots, dashes and underscores in its name."
        )


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str  # a JSON object, or what the model wrote if there is an `error`
    error: str = ""  # why it could not be read

    def parsed_arguments(self) -> dict[str, Any]:
        """Templates and servers want an object, even for a call that was malformed."""
        try:
            arguments = json.loads(self.arguments or "{}")
        except (ValueError, RecursionError):
            arguments = None
        return arguments if isinstance(arguments, dict) and not self.error else {"unreadable": self.arguments}


@dataclass(frozen=True, slots=True)
class Message:
    """One message. A pinned message keeps its whole exchange in the window."""

    role: str
    content: str
    reasoning: str = ""
    pinned: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""  # the call that a tool's message answers
    pictures: tuple[Picture, ...] = ()  # the model sees them before the text

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise RequestError(f"A message's role must be one of {', '.join(ROLES)}, not {self.role!r}.")
        if not isinstance(self.content, str) or not isinstance(self.reasoning, str):
            raise RequestError("A message's content must be text.")
        if self.pictures and self.role not in ("user", "tool"):
            raise RequestError("Only a user's or a tool's message can hold pictures.")


@dataclass(frozen=True, slots=True)
class Sampling:
    """How the next token is chosen. The defaults leave the model's distribution as it is."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None

    def __post_init__(self) -> None:
        _check("temperature", self.temperature, 0, 100)
        _check("top_k", self.top_k, 0, whole=True)
        _check("top_p", self.top_p, 0, 1)
        _check("min_p", self.min_p, 0, 1)
        _check("repetition_penalty", self.repetition_penalty, 0.01, 100)
        _check("presence_penalty", self.presence_penalty, -100, 100)
        _check("frequency_penalty", self.frequency_penalty, -100, 100)
        for token, bias in self.logit_bias.items():
            _check("A logit_bias token id", token, 0, whole=True)
            _check("A logit_bias value", bias, -100, 100)
        if self.seed is not None:
            _check("seed", self.seed, -(2**63), 2**64 - 1, whole=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A conversation to answer. The fields are described in docs/python.md."""

    messages: tuple[Message, ...]
    sampling: Sampling = field(default_factory=Sampling)
    max_tokens: int = 4096
    n: int = 1
    stop: tuple[str, ...] = ()
    window: int | None = None
    top_logprobs: int | None = None
    thinking: bool | None = None
    reasoning_effort: str | None = None
    thinking_budget: int | None = None
    escape_loops: bool = False
    rewinds: bool = True
    resume: bool = False
    written: tuple[int, ...] | None = None
    next_token: int | None = None
    tools: tuple[Mapping[str, Any], ...] = ()
    must_call: bool = False
    one_call: bool = False
    schema: Mapping[str, Any] | None = None
    rotates: bool = True
    raw: bool = False
    suffix: str | None = None
    chat: str | None = None
    starts_from: str | None = None
    private: bool = False
    background: bool = False
    guest: bool = False
    client: str = ""
    arrived: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        if not any(message.role != "system" for message in self.messages):
            raise RequestError("messages must hold at least one message that is not a system prompt.")
        if self.resume and (len(self.messages) < 2 or self.messages[-1].role != "assistant"):
            raise RequestError("Only a conversation that ends in a reply can be continued.")
        if not all(isinstance(stop, str) and stop for stop in self.stop):
            raise RequestError("Each stop string must be text that is not empty.")
        if self.written is not None and not self.resume:
            raise RequestError("written gives the tokens of a reply that is continued, so it needs resume.")
        if self.raw and (len(self.messages) > 1 + self.resume or self.tools or self.messages[0].pictures):
            raise RequestError("A raw request is one text to go on from, with no tools or pictures.")
        if self.suffix is not None and not self.raw:
            raise RequestError("suffix gives the text after a gap, so it needs raw.")
        for tool in self.tools:
            _check_tool(tool)
        if self.must_call and not self.tools:
            raise RequestError("A tool call cannot be required without tools. Give some.")
        if not isinstance(self.schema, Mapping | None):
            raise RequestError('A JSON Schema must be an object, such as {"type": "object"}.')
        if self.reasoning_effort not in (None, *EFFORTS):
            raise RequestError(
                f"reasoning_effort must be one of {', '.join(EFFORTS)}, not {self.reasoning_effort!r}."
            )
        _check("max_tokens", self.max_tokens, 1, whole=True)
        _check("n", self.n, 1, MOST_SAMPLES, whole=True)
        if self.window is not None:
            _check("window", self.window, MIN_WINDOW, whole=True)
        if self.thinking_budget is not None:
            _check("thinking_budget", self.thinking_budget, 0, whole=True)
        if self.top_logprobs is not None:
            _check("top_logprobs", self.top_logprobs, 0, MAX_TOP_LOGPROBS, whole=True)

    @property
    def is_constrained(self) -> bool:
        return self.must_call or self.schema is not None

    @property
    def thinking_switch(self) -> bool | None:
        """Whether the model is told to think. None leaves it to the template."""
        return False if self.raw or self.is_constrained or self.reasoning_effort == "none" else self.thinking

    @property
    def owner(self) -> Owner:
        """Who waits for the reply, which decides its turn and which caches may make way for it."""
        if self.background:
            return "background"
        return "guest" if self.guest else "person"


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelOptions:
    """Which model to load, and how. The fields are described in docs/python.md."""

    model: str
    bits: int | None = 4
    packed: bool = False
    window: int | None = None
    kv_bits: int | None = None
    speculate: bool = True
    draft_model: str | None = None
    adapter: Path | None = None
    expert_share: float | None = None

    def __post_init__(self) -> None:
        if self.expert_share is not None:
            _check("expert-share", self.expert_share, 0, 1)
        if self.bits not in (4, 6, 8, None):
            raise RequestError(f"bits must be 4, 6, 8 or full, not {self.bits!r}.")
        if self.kv_bits not in (4, 8, None):
            raise RequestError(f"kv-bits must be 4 or 8, not {self.kv_bits!r}.")
        if self.window is not None:
            _check("window", self.window, MIN_WINDOW, whole=True)
