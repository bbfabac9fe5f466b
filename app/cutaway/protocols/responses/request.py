"""A request's body, checked and turned into the engine's request."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from pydantic import Field, StrictBool, StrictInt

from cutaway_engine import Message, Request, Sampling

from ...records import JsonRecord
from .. import offers
from ..blocks import gathered
from ..wire import NO_LIMIT, Json, Limit, ReplyBody, Writer, read_body
from .items import InputItem, ResponsesTool, full_name
from .memory import ResponseMemory
from .response import Callee, ResponseWriter

_WAYS_OUT = {
    "input": 'input must be a string, or a list of items such as {"role": "user", "content": "Hello"}.',
    "role": "A message's role must be one of system, developer, user and assistant.",
}
_ECHOED_OR_NULL = ("instructions", "max_output_tokens", "max_tool_calls", "previous_response_id")
_ECHOED = ("truncation", "parallel_tool_calls", "store", "metadata", "safety_identifier", "prompt_cache_key")


class _ResponsesNamedTool(JsonRecord):
    """A `tool_choice` that names the tool to call."""

    type: str = "function"
    name: str = ""
    namespace: str = ""

    @property
    def label(self) -> str:
        return full_name(self.namespace, self.name) or self.type


class _AllowedTools(JsonRecord):
    """A `tool_choice` that names the tools which may be called."""

    type: Literal["allowed_tools"]
    mode: Literal["auto", "required", "none"] = "auto"
    tools: tuple[_ResponsesNamedTool, ...]


class _ResponsesFormat(JsonRecord):
    """What a reply is held to."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    value: Json = Field(default={"type": "object"}, alias="schema")
    name: str = ""
    description: str | None = None


class _TextOptions(JsonRecord):
    """What `text` asks of a reply."""

    format: _ResponsesFormat = _ResponsesFormat()
    verbosity: offers.Verbosity = "medium"

    def echo(self) -> Json:
        held = self.format.model_dump(by_alias=True) | {"strict": True}
        return {
            "format": held if self.format.type == "json_schema" else {"type": self.format.type},
            "verbosity": self.verbosity,
        }


class _Reasoning(JsonRecord):
    """How hard to think, and whether the thought is wanted as a summary."""

    effort: str | None = None
    summary: Literal["auto", "concise", "detailed", "none"] | None = None


class ResponsesBody(ReplyBody):
    """A request as a client sends it, with all that it refers to."""

    input: tuple[InputItem, ...] = ()
    instructions: str = ""
    max_output_tokens: Limit = NO_LIMIT
    max_tool_calls: StrictInt | None = None  # it counts only OpenAI's own tools
    tools: tuple[ResponsesTool, ...] = ()
    tool_choice: Literal["auto", "none", "required"] | _AllowedTools | _ResponsesNamedTool = Field(
        "auto", union_mode="left_to_right"
    )
    parallel_tool_calls: StrictBool = True
    text: _TextOptions = _TextOptions()
    reasoning: _Reasoning = _Reasoning()
    top_logprobs: StrictInt = 0
    include: tuple[str, ...] = ()
    truncation: Literal["auto", "disabled"] = "disabled"
    store: StrictBool = True
    previous_response_id: str = ""
    metadata: Json = Field(default_factory=dict)
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    _remember: Callable[[Json], None] | None = None

    @property
    def _declared(self) -> list[ResponsesTool]:
        return [*self.tools, *(tool for item in self.input for tool in item.tools)]

    def _offers(self) -> dict[str, tuple[Json, Callee]]:
        """By name. One that is declared again takes the place of the earlier."""
        return {
            tool["function"]["name"]: (tool, callee)
            for declared in self._declared
            for tool, callee in declared.offered()
        }

    def strict_tools(self) -> set[str]:
        return {name for name, (_, callee) in self._offers().items() if callee.is_strict}

    def counted(self, tokens: int) -> Json:
        return {"object": "response.input_tokens"} | super().counted(tokens)

    def _choice(self) -> tuple[tuple[Json, ...], str]:
        """The tools that may be called, and whether one must be: auto, required or none."""
        tools = tuple(tool for tool, _ in self._offers().values())
        choice = self.tool_choice
        if isinstance(choice, _AllowedTools):
            return offers.only_tools(tools, [tool.label for tool in choice.tools]), choice.mode
        return (
            (tools, choice) if isinstance(choice, str) else (offers.only_tools(tools, [choice.label]), "required")
        )

    def _request(self) -> Request:
        parts = [part for item in self.input for part in item.parts()]
        parts = [Message("system", self.instructions), *parts] if self.instructions else parts
        tools, mode = self._choice()
        searches = [tool.type for tool in self._declared if tool.is_search and mode != "none"]
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        return Request(
            messages=offers.conversation(
                gathered(parts), offers.without_search(searches, tools), offers.told(self.text.verbosity)
            ),
            max_tokens=self.max_output_tokens,
            reasoning_effort=self.reasoning.effort,
            schema=None if self.text.format.type == "text" else self.text.format.value,
            tools=() if mode == "none" else tools,
            must_call=mode == "required",
            one_call=not self.parallel_tool_calls,
            top_logprobs=self.top_logprobs if wants_logprobs else None,
            rotates=self.truncation == "auto",
        )

    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
        summary = None if self.reasoning.summary == "none" else self.reasoning.summary
        choice = self.tool_choice
        settings = {
            **{name: getattr(self, name) if name in self.model_fields_set else None for name in _ECHOED_OR_NULL},
            **{name: getattr(self, name) for name in (*_ECHOED, "top_logprobs")},
            **{
                name: getattr(sampling, name)
                for name in ("temperature", "top_p", "presence_penalty", "frequency_penalty")
            },
            "tools": [tool.echo() for tool in self.tools if not tool.is_search],
            "tool_choice": choice if isinstance(choice, str) else _without_empty(choice.model_dump()),
            "text": self.text.echo(),
            "reasoning": {"effort": self.reasoning.effort, "summary": summary},
        }
        callees = {name: callee for name, (_, callee) in self._offers().items()}
        return ResponseWriter(model, settings, callees, self._remember)


def _without_empty(choice: Json) -> Json:
    inner = {"tools": list(map(_without_empty, choice["tools"]))} if "tools" in choice else {}
    return {name: value for name, value in choice.items() if value} | inner


def read(memory: ResponseMemory, given: Json) -> ResponsesBody:
    given = memory.spelt_out(given)
    body = read_body(ResponsesBody, given, _WAYS_OUT)
    body._remember = partial(memory.keep, given=given["input"]) if body.store else None
    return body
