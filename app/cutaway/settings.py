"""A chat's settings, and the built-in presets of them."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

import cutaway_resources
from cutaway_engine import MIN_WINDOW, Loaded, Message, Request, RequestError, Sampling

from . import sampling_defaults
from .errors import AppError
from .records import SELF_CHECKING
from .text import schemas

DATE_PLACEHOLDER = "{date}"
DEFAULT_PRESET = "Balanced"
MODELS_OWN = "Model’s own"
_LEAST_ANSWER = 256  # tokens of the reply limit that no thinking budget takes
_ESCAPES = {"n": "\n", "t": "\t", "s": " "}
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@functools.cache
def built_in_presets() -> dict[str, Sampling]:
    return {name: Sampling(**values) for name, values in cutaway_resources.read_json("presets.json").items()}


def varied(sampling: Sampling) -> Sampling:
    """Controls under which asking again can give another answer."""
    usual = built_in_presets()[DEFAULT_PRESET]
    return replace(sampling, temperature=sampling.temperature or usual.temperature, seed=None)


def with_sliders_of(sampling: Sampling, other: Sampling) -> Sampling:
    """The seed and the logit bias stay: no publisher has a view on those."""
    return replace(other, seed=sampling.seed, logit_bias=sampling.logit_bias)


def dated(instructions: str) -> str:
    """As a model is given them."""
    today = date.today()
    return instructions.replace(DATE_PLACEHOLDER, f"{today:%A}, {today.day} {today:%B %Y}").strip()


def _schema_text(text: str) -> str:
    if text:
        schemas.parse(text)
    return text


@dataclass(frozen=True, slots=True)
class ChatSettings:
    """How one chat is answered. The bounds are checked when it comes from a file."""

    system_prompt: str = ""
    sampling: Annotated[Sampling, SELF_CHECKING] = field(default_factory=lambda: built_in_presets()[DEFAULT_PRESET])
    max_tokens: Annotated[int, Field(gt=0, lt=2**31)] = 4096
    window: Annotated[int, Field(ge=MIN_WINDOW, lt=2**31)] | None = None  # None is the model's default
    thinking: bool | None = None  # None is the template's default
    reasoning_effort: Effort | None = None
    collections: tuple[str, ...] = ()
    tools: bool | None = None  # None is on for a model whose template has them
    tools_off: tuple[str, ...] = ()  # the names of those that are left out
    stop: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    web: bool = False
    schema: Annotated[str, AfterValidator(_schema_text), SELF_CHECKING] = ""  # JSON, as it was typed
    server: str = ""  # the name of another server, which then answers in place of the engine
    adapter: str = ""  # the name of one that was taught here. It applies while its own model answers
    thinking_budget: Annotated[int, Field(ge=0, lt=2**31)] | None = None  # None is two thirds of `max_tokens`
    escape_loops: bool = True
    model: str = ""  # the one that answers, unless a server does. Until the chat has one, that in use
    follows_model: bool = False  # `sampling` is kept at the values that the model's publisher recommends

    @property
    def highest_thinking_budget(self) -> int:
        return self.max_tokens - min(math.ceil(self.max_tokens / 3), _LEAST_ANSWER)

    @property
    def applied_thinking_budget(self) -> int:
        """The tokens that the model may think for, which always leave some for the answer."""
        if self.thinking_budget is None:
            return self.max_tokens * 2 // 3
        return min(self.thinking_budget, self.highest_thinking_budget)

    @property
    def thinking_switch(self) -> bool | None:
        """What its requests tell the model. A schema, for one, turns thinking off."""
        return Request(
            messages=(Message("user", "?"),),
            thinking=self.thinking,
            reasoning_effort=self.reasoning_effort,
            schema={} if self.schema else None,
        ).thinking_switch

    def for_model(self, model: Loaded | None) -> "ChatSettings":
        """With the sampling values that apply while this model answers. None is another server's."""
        if not self.follows_model:
            return self
        published = sampling_defaults.recommended(model, self.thinking_switch) if model else None
        values = published or built_in_presets()[DEFAULT_PRESET]
        return replace(self, sampling=with_sliders_of(self.sampling, values))

    def uses_tools(self, model_has_tools: bool) -> bool:
        return not self.schema and (model_has_tools if self.tools is None else self.tools)

    def parsed_schema(self) -> dict[str, Any] | None:
        return schemas.parse(self.schema) if self.schema else None

    def system_message(self) -> str:
        return dated(self.system_prompt)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def with_reach_of(self, other: "ChatSettings") -> "ChatSettings":
        """With another's server, web, collections and adapter: neither a preset nor an import decides what a chat sends."""
        return replace(
            self, server=other.server, web=other.web, collections=other.collections, adapter=other.adapter
        )


@dataclass(frozen=True, slots=True)
class RemoteServer:
    """Another server that a chat may use."""

    url: str  # up to and including /v1
    model: str = ""
    key: str = ""
    window: Annotated[int, Field(ge=MIN_WINDOW)] = 32768  # how much of a chat it is sent

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


def check_address(address: str) -> str:
    """A server's address as it is kept."""
    address = address.strip().rstrip("/")
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and address.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise AppError("An address starts with http:// or https://, as in http://localhost:8080.")
    return address


def check_origin(origin: str) -> str:
    """A web page's origin, as a browser sends it."""
    origin = origin.strip().rstrip("/").lower()
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?", origin):
        raise AppError("An origin is a scheme and a host with no path or wildcard, as in http://localhost:3000.")
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)


def parse_bias(text: str) -> dict[int, float]:
    """Reads “42:-100, 7:2”."""
    try:
        pairs = (pair.split(":") for pair in text.split(",") if pair.strip())
        return {int(token): float(bias) for token, bias in pairs}
    except ValueError:
        raise RequestError("Write a logit bias as token ids with their biases, such as 42:-100, 7:2.") from None


def parse_stops(text: str) -> tuple[str, ...]:
    r"""Commas part them. \n is a line break, \t a tab, \s a space and \, a comma."""
    typed = (stop.strip() for stop in re.findall(r"(?:\\.|[^,])+", text))
    return tuple(
        re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), stop) for stop in typed if stop
    )


def written_stops(stops: Sequence[str]) -> str:
    escapes = {letter: name for name, letter in _ESCAPES.items()}
    return ", ".join(
        re.sub(r"[\n\t,\\]|^ | $", lambda found: f"\\{escapes.get(found[0], found[0])}", stop) for stop in stops
    )
