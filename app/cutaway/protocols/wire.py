"""What all the wire formats share: checking a body, its sampling fields, and the shape of an answer."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictFloat, StrictInt

from cutaway_engine import Event, Request, RequestError, Sampling

from ..records import JsonRecord, RecordError, Truthy, checked
from .unread import refuse_unread

MOST_MESSAGES = 50_000
NO_LIMIT = 2**31 - 1

Json = dict[str, Any]
Kind = TypeVar("Kind")
# Other servers' clients send -1 and "" for what is off.
Limit = Annotated[StrictInt, AfterValidator(lambda count: NO_LIMIT if count == -1 else count)]
Budget = Annotated[StrictInt, Field(ge=0)]
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Stops = Annotated[
    tuple[str, ...],
    ONE_OR_MORE,
    AfterValidator(lambda stops: tuple(filter(None, stops))),
]


def read_body(kind: type[Kind], body: object, ways_out: Mapping[str, str]) -> Kind:
    """`ways_out` says what to send instead, by the innermost of its names on the way to a value that does not fit."""
    if isinstance(body, dict) and any(
        isinstance(part, list) and len(part) > MOST_MESSAGES for part in body.values()
    ):
        raise RequestError(f"A request may hold {MOST_MESSAGES:,} messages. Leave out the oldest.")
    if isinstance(body, dict) and issubclass(kind, ReplyBody):
        refuse_unread(body, kind.model_fields)
    try:
        return checked(kind, body)
    except RecordError as error:
        advice = [ways_out[name] for name in map(str, error.place) if name in ways_out]
        raise RequestError(advice[-1] if advice else f"{error}.") from None


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a request was not answered, for each format to put in its own shape."""

    status: int
    message: str
    code: str | None = None

    def for_openai(self) -> Json:
        kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
        kind = kinds.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": self.message, "type": kind, "param": None, "code": self.code}}


class Writer(ABC):
    """Turns one reply's events into a stream's, and at their end into the whole answer."""

    closing = "data: [DONE]\n\n"
    media_type = "text/event-stream"

    def opening(self) -> list[Json]:
        return []

    @abstractmethod
    def of(self, event: Event) -> Iterable[Json]: ...

    @abstractmethod
    def whole(self) -> Json: ...

    def failure(self, failure: Failure) -> Json:
        return failure.for_openai()

    def frame(self, event: Json) -> str:
        return f"data: {json.dumps(event)}\n\n"

    def ping(self) -> str:
        """Sent through a long silence, which clients would take for a dead server."""
        return ": ping\n\n"


class StreamOptions(JsonRecord):
    """What one of OpenAI's streams should end with."""

    include_usage: Truthy = False


class Thinking(JsonRecord):
    """Anthropic's way to switch thinking on, and to give it a budget."""

    type: str = "disabled"
    budget_tokens: Budget | None = None
    display: str = ""


class ReplyBody(JsonRecord):
    """A request for a reply, in any format. The ranges of its numbers are the engine's to check."""

    model: Annotated[str, BeforeValidator(str)] = ""
    stream: StrictBool = False
    temperature: StrictFloat | None = None
    top_k: Annotated[StrictInt, AfterValidator(lambda count: 0 if count == -1 else count)] | None = None
    top_p: StrictFloat | None = None
    min_p: StrictFloat | None = None
    repetition_penalty: StrictFloat | None = None
    presence_penalty: StrictFloat | None = None
    frequency_penalty: StrictFloat | None = None
    logit_bias: dict[int, StrictFloat] | None = None
    seed: StrictInt | None = None
    thinking_budget: Budget | None = None
    escape_loops: StrictBool = False

    def _controls(self) -> Json:
        return self.model_dump(include={field.name for field in fields(Sampling)}, exclude_none=True)

    def sampling(self, recommended: Sampling | None = None) -> Sampling:
        """`recommended` stands only if no control is named: a client that names one expects the rest to be off."""
        named = self._controls()
        if recommended and named.keys() <= {"seed", "logit_bias"}:
            return replace(recommended, **named)
        return Sampling(**named)

    def request(self) -> Request:
        request = replace(self._request(), sampling=self.sampling(), escape_loops=self.escape_loops)
        return request if self.thinking_budget is None else replace(request, thinking_budget=self.thinking_budget)

    def requests(self) -> list[Request]:
        """One for each of its prompts."""
        return [self.request()]

    def strict_tools(self) -> set[str]:
        """The names of those whose calls must fit their schemas."""
        return set()

    def counted(self, tokens: int) -> Json:
        """The answer when only its size is asked for."""
        return {"input_tokens": tokens}

    @abstractmethod
    def _request(self) -> Request:
        """With the fields that are this format's own."""

    @abstractmethod
    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
        """`prompt_tokens` is known only for a request that may not rotate."""
