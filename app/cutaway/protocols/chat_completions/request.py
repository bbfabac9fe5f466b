"""A request's body, checked and turned into the engine's request."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt

from cutaway_engine import Message, Picture, Request, RequestError, Sampling, ToolCall

from ...records import Record, RecordError, Truthy, checked
from .. import pictures

MOST_MESSAGES = 50_000
_Label = Annotated[str, BeforeValidator(str)]  # clients send numbers for ids too
# What to send instead, by the innermost of these names on the way to a value that does not fit.
_WAYS_OUT = {
    "messages": 'Each message must be an object such as {"role": "user", "content": "Hello"}.',
    "role": "A message's role must be one of system, developer, user, assistant and tool.",
    "content": "A message's content must be a string or a list of text and image_url parts; audio is not read.",
    "tool_calls": 'Each of tool_calls must be {"id", "function": {"name", "arguments"}}.',
    "stream": "stream must be true or false.",
    "stop": "Each stop string must be text that is not empty.",
    "logit_bias": 'logit_bias must map token ids to numbers, such as {"42": -100}.',
    "tools": "tools must be a list of objects.",
    "tool_choice": 'tool_choice must be auto, none, required, or {"function": {"name": ...}} naming one of the tools.',
    "response_format": 'response_format must be {"type": "json_object"}, '
    'or {"type": "json_schema", "json_schema": {"schema": {...}}}.',
}


class _TextPart(Record):
    """A content part of text."""

    text: str


class _Address(Record):
    """Where a picture is."""

    url: str


class _PicturePart(Record):
    """A content part with a picture."""

    image_url: str | _Address

    def picture(self) -> Picture:
        return pictures.from_url(self.image_url if isinstance(self.image_url, str) else self.image_url.url)


def _joined(content: str | Sequence[_TextPart | _PicturePart]) -> str:
    return (
        content
        if isinstance(content, str)
        else "\n".join(part.text for part in content if isinstance(part, _TextPart))
    )


class _Function(Record):
    """A function's name, and in a call its arguments."""

    name: _Label
    arguments: Any = None  # JSON as text, or the object itself


class _Call(Record):
    """A call that an earlier reply made."""

    id: _Label = ""
    function: _Function

    def call(self) -> ToolCall:
        arguments = self.function.arguments or "{}"
        return ToolCall(
            self.id, self.function.name, arguments if isinstance(arguments, str) else json.dumps(arguments)
        )


class _Message(Record):
    """One entry of `messages`."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | tuple[_TextPart | _PicturePart, ...] | None = None
    reasoning_content: str | tuple[_TextPart, ...] = ""
    pinned: Truthy = False
    tool_calls: Annotated[tuple[_Call, ...], BeforeValidator(lambda calls: calls or ())] = ()
    tool_call_id: _Label = ""

    def message(self) -> Message:
        if self.role == "user" and self.content is None:
            raise RequestError("A user message needs content.")
        parts = self.content if isinstance(self.content, tuple) else ()
        return Message(
            "system" if self.role == "developer" else self.role,
            _joined(self.content or ""),
            _joined(self.reasoning_content),
            self.pinned,
            tuple(call.call() for call in self.tool_calls),
            self.tool_call_id,
            tuple(part.picture() for part in parts if isinstance(part, _PicturePart)),
        )


class _NamedTool(Record):
    """A `tool_choice` that names the tool to call."""

    function: _Function


class _Schema(Record):
    """The wrapper around a reply's JSON Schema."""

    value: dict[str, Any] = Field(alias="schema")


class _Format(Record):
    """What `response_format` holds a reply to."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _Schema | None = None
    bare_schema: dict[str, Any] | None = Field(default=None, alias="schema")  # llama.cpp's way

    def required_schema(self) -> dict[str, Any] | None:
        if self.type == "text":
            return None
        if self.type == "json_object":
            return self.bare_schema or {"type": "object"}
        if self.json_schema is None:
            raise RequestError(_WAYS_OUT["response_format"])
        return self.json_schema.value


class _StreamOptions(Record):
    """What a stream should end with."""

    include_usage: Truthy = False


class Body(Record):
    """A request as a client sends it. The ranges of its numbers are the engine's to check."""

    messages: tuple[_Message, ...]
    stream: StrictBool = False
    stream_options: Annotated[_StreamOptions, BeforeValidator(lambda given: given or {})] = _StreamOptions()
    n: int = 1
    max_tokens: StrictInt | None = None
    max_completion_tokens: StrictInt | None = None
    window: StrictInt | None = None
    stop: str | tuple[str, ...] = ()
    thinking: Truthy | None = None
    reasoning_effort: str | None = None
    logprobs: Truthy = False
    top_logprobs: StrictInt | None = None
    temperature: StrictFloat | None = None
    top_k: StrictInt | None = None
    top_p: StrictFloat | None = None
    min_p: StrictFloat | None = None
    repetition_penalty: StrictFloat | None = None
    presence_penalty: StrictFloat | None = None
    frequency_penalty: StrictFloat | None = None
    logit_bias: dict[int, StrictFloat] | None = None
    seed: StrictInt | None = None
    tools: tuple[dict[str, Any], ...] = ()
    tool_choice: Literal["auto", "none", "required"] | _NamedTool = "auto"
    response_format: _Format = _Format()
    recall: Truthy = False
    functions: Truthy = False

    def _offered_tools(self) -> tuple[dict[str, Any], ...]:
        if isinstance(self.tool_choice, str):
            return () if self.tool_choice == "none" else self.tools
        name = self.tool_choice.function.name
        for tool in self.tools:
            if isinstance(tool.get("function"), dict) and tool["function"].get("name") == name:
                return (tool,)
        raise RequestError(_WAYS_OUT["tool_choice"])

    def request(self) -> Request:
        if self.functions:
            raise RequestError("functions is the old form of tools. Send tools instead.")
        sampling = self.model_dump(include={field.name for field in fields(Sampling)}, exclude_none=True)
        limits = self.model_dump(include={"max_tokens", "n", "window", "top_logprobs"}, exclude_none=True)
        if self.max_completion_tokens is not None:
            limits["max_tokens"] = self.max_completion_tokens
        if self.logprobs:
            limits.setdefault("top_logprobs", 0)
        return Request(
            messages=tuple(entry.message() for entry in self.messages),
            sampling=Sampling(**sampling),
            stop=(self.stop,) if isinstance(self.stop, str) else self.stop,
            thinking=self.thinking,
            reasoning_effort=self.reasoning_effort,
            schema=self.response_format.required_schema(),
            tools=self._offered_tools(),
            must_call=self.tool_choice not in ("auto", "none"),
            **limits,
        )


def read(body: object) -> Body:
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise RequestError('A request must be a JSON object with a list of "messages".')
    if len(body["messages"]) > MOST_MESSAGES:
        raise RequestError(f"A request may hold {MOST_MESSAGES:,} messages. Leave out the oldest.")
    try:
        return checked(Body, body)
    except RecordError as error:
        ways_out = [_WAYS_OUT[name] for name in map(str, error.place) if name in _WAYS_OUT]
        raise RequestError(ways_out[-1] if ways_out else f"{error}.") from None
