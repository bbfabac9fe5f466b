"""A request's body, checked and turned into the engine's request."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cutaway_engine import Message, Picture, Request, RequestError, ToolCall

from ...records import JsonRecord, Truthy
from .. import files, pictures
from ..blocks import gathered
from ..wire import NO_LIMIT, Json, Limit, ReplyBody, Writer, function_tool, only_tool, read_body
from .response import Callee, ResponseWriter

NOT_STORED = "Cutaway stores no responses. Send the whole conversation in input, with store set to false."
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_WAYS_OUT = {
    "input": 'input must be a string, or a list of items such as {"role": "user", "content": "Hello"}.',
    "role": "A message's role must be one of system, developer, user and assistant.",
}


class _ResponsesPart(JsonRecord):
    """A part of a message, of reasoning, or of a tool's output."""

    type: str = ""
    text: str = ""
    refusal: str = ""
    image_url: str = ""
    file_data: str = ""
    filename: str = ""

    def words(self) -> str:
        if self.type == "input_audio":
            raise RequestError("Audio is not read. Send its text.")
        if self.type == "input_file":
            return files.from_file_data(self.file_data, self.filename)
        return self.text or self.refusal


_Parts = Annotated[
    tuple[_ResponsesPart, ...],
    BeforeValidator(lambda given: [{"text": given}] if isinstance(given, str) else given),
]


def _text(parts: Sequence[_ResponsesPart]) -> str:
    return "\n\n".join(filter(None, (part.words() for part in parts)))


def _pictures(parts: Sequence[_ResponsesPart]) -> tuple[Picture, ...]:
    return tuple(pictures.from_url(part.image_url) for part in parts if part.type == "input_image")


def _full_name(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


class _Item(JsonRecord):
    """An entry of `input`, of any type, with the fields of those that are read."""

    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: _Parts = ()
    summary: _Parts = ()
    call_id: str = ""
    namespace: str = ""
    name: str = ""
    arguments: Any = ""
    input: str = ""
    output: _Parts | Json = ()

    def parts(self) -> Iterator[Message]:
        """None for what OpenAI's own tools have left."""
        if self.type == "item_reference" or (self.type == "message" and not self.role):
            raise RequestError(NOT_STORED)
        if self.type == "message" and self.role:
            role = "system" if self.role == "developer" else self.role
            yield Message(role, _text(self.content), pictures=_pictures(self.content))
        elif self.type == "reasoning":
            yield Message("assistant", "", _text(self.content or self.summary))
        elif self.type in ("function_call", "custom_tool_call"):
            arguments = str(self.arguments) if self.type == "function_call" else json.dumps({"input": self.input})
            yield Message(
                "assistant",
                "",
                tool_calls=(ToolCall(self.call_id, _full_name(self.namespace, self.name), arguments),),
            )
        elif self.type in ("function_call_output", "custom_tool_call_output"):
            output = (
                self.output if isinstance(self.output, tuple) else (_ResponsesPart(text=json.dumps(self.output)),)
            )
            yield Message("tool", _text(output), tool_call_id=self.call_id, pictures=_pictures(output))


class _ResponsesTool(JsonRecord):
    """A function, one that takes free text, or a namespace of them. Any other runs on OpenAI's servers."""

    type: str
    name: str = ""
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    tools: tuple["_ResponsesTool", ...] = ()

    def offered(self, namespace: str = "") -> Iterator[tuple[Json, Callee]]:
        if self.type in ("function", "custom"):
            schema = _FREE_TEXT if self.type == "custom" else self.parameters
            callee = Callee(self.name, namespace, self.type == "custom")
            yield function_tool(_full_name(namespace, self.name), self.description, schema), callee
        for inner in self.tools:
            yield from inner.offered(self.name)


class _ResponsesNamedTool(JsonRecord):
    """A `tool_choice` that names the tool to call."""

    type: str = "function"
    name: str


class _ResponsesFormat(JsonRecord):
    """What a reply is held to."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    value: Json = Field(default={"type": "object"}, alias="schema")


class _TextOptions(JsonRecord):
    """What `text` asks of a reply."""

    format: _ResponsesFormat = _ResponsesFormat()


class _Reasoning(JsonRecord):
    """How hard to think."""

    effort: str | None = None


class ResponsesBody(ReplyBody):
    """A request as a client sends it."""

    input: Annotated[
        tuple[_Item, ...],
        BeforeValidator(lambda given: [{"role": "user", "content": given}] if isinstance(given, str) else given),
    ] = ()
    instructions: str = ""
    max_output_tokens: Limit = NO_LIMIT
    tools: tuple[_ResponsesTool, ...] = ()
    tool_choice: Literal["auto", "none", "required"] | _ResponsesNamedTool = "auto"
    text: _TextOptions = _TextOptions()
    reasoning: _Reasoning = _Reasoning()
    truncation: Literal["auto", "disabled"] = "disabled"
    metadata: Json = Field(default_factory=dict)
    previous_response_id: Truthy = False
    conversation: Truthy = False
    prompt: Truthy = False
    background: Truthy = False

    def _offers(self) -> list[tuple[Json, Callee]]:
        return [offer for tool in self.tools for offer in tool.offered()]

    def _offered_tools(self) -> tuple[Json, ...]:
        tools = tuple(tool for tool, _ in self._offers())
        if isinstance(self.tool_choice, _ResponsesNamedTool):
            return only_tool(tools, self.tool_choice.name)
        return () if self.tool_choice == "none" else tools

    def _request(self) -> Request:
        if self.previous_response_id or self.conversation or self.prompt or self.background:
            raise RequestError(NOT_STORED)
        parts = [part for item in self.input for part in item.parts()]
        return Request(
            messages=gathered([Message("system", self.instructions), *parts] if self.instructions else parts),
            max_tokens=self.max_output_tokens,
            reasoning_effort=self.reasoning.effort,
            schema=None if self.text.format.type == "text" else self.text.format.value,
            tools=self._offered_tools(),
            must_call=self.tool_choice not in ("auto", "none"),
            rotates=self.truncation == "auto",
        )

    def writer(self, model: str, prompt_tokens: int) -> Writer:
        echoed = {
            "instructions",
            "max_output_tokens",
            "tools",
            "text",
            "reasoning",
            "metadata",
            "temperature",
            "top_p",
        }
        settings = self.model_dump(mode="json", include=echoed, exclude_unset=True, by_alias=True)
        settings |= self.model_dump(mode="json", include={"tool_choice", "truncation"})
        return ResponseWriter(
            model, settings, {tool["function"]["name"]: callee for tool, callee in self._offers()}
        )


def read(body: object) -> ResponsesBody:
    return read_body(ResponsesBody, body, _WAYS_OUT)
