"""The items and the tools of a request, as messages and functions."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cutaway_engine import Message, Picture, RequestError, ToolCall

from ...records import JsonRecord, Truthy
from .. import files, pictures
from ..offers import function_tool, unknown_tool
from ..wire import Json
from .response import Callee

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_TEXT_PARTS = ("", "text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text")


def _unread(what: str, kind: str) -> RequestError:
    return RequestError(
        f"{what} of the type “{kind[:80]}” cannot be given to the model. Leave it out, or send its text."
    )


def full_name(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


class _Grammar(JsonRecord):
    """The form of a custom tool's text."""

    syntax: str = ""
    definition: str = ""


class ResponsesTool(JsonRecord):
    """A function, one that takes free text, a namespace of them, or a search of the web."""

    type: str
    name: str = ""
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: Truthy = False
    format: _Grammar = _Grammar()
    tools: tuple["ResponsesTool", ...] = ()

    @property
    def is_search(self) -> bool:
        return self.type.startswith("web_search")

    def offered(self, namespace: "ResponsesTool | None" = None) -> Iterator[tuple[Json, Callee]]:
        if self.type == "namespace":
            for place, inner in enumerate(self.tools):  # the namespace is described once, with its first
                yield from inner.offered(self.model_copy(update={"description": ""}) if place else self)
        elif self.type in ("function", "custom"):
            grammar = (
                self.format.definition
                and f"Its input must follow this {self.format.syntax} grammar:\n{self.format.definition}"
            )
            description = "\n".join(
                filter(None, [namespace.description if namespace else "", self.description, grammar])
            )
            callee = Callee(self.name, namespace.name if namespace else "", self.type == "custom", self.strict)
            schema = _FREE_TEXT if callee.takes_free_text else self.parameters
            yield function_tool(full_name(callee.namespace, self.name), description, schema), callee
        elif not self.is_search:
            raise unknown_tool(self.type)

    def echo(self) -> Json:
        """As a response repeats it."""
        given = self.model_dump(mode="json", exclude_unset=True)
        return (
            {"description": None, "parameters": None, "strict": False} | given if self.type == "function" else given
        )


class _ResponsesPart(JsonRecord):
    """A part of a message, of reasoning, or of a tool's output."""

    type: str = ""
    text: str = ""
    refusal: str = ""
    image_url: str = ""
    file_data: str = ""
    filename: str = ""

    def words(self) -> str:
        if self.type == "input_file":
            return files.from_file_data(self.file_data, self.filename)
        if self.type not in (*_TEXT_PARTS, "input_image"):
            raise _unread("A content part", self.type)
        return self.text or self.refusal


_Parts = Annotated[
    tuple[_ResponsesPart, ...],
    BeforeValidator(lambda given: [{"text": given}] if isinstance(given, str) else given),
]


def _text(parts: Sequence[_ResponsesPart]) -> str:
    return "\n\n".join(filter(None, (part.words() for part in parts)))


def _pictures(parts: Sequence[_ResponsesPart]) -> tuple[Picture, ...]:
    return tuple(pictures.from_url(part.image_url) for part in parts if part.type == "input_image")


class InputItem(JsonRecord):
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
    author: str = ""
    tools: tuple[ResponsesTool, ...] = ()  # which the conversation has from here on

    def _call(self) -> ToolCall:
        arguments = self.arguments if self.type == "function_call" else {"input": self.input}
        written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        return ToolCall(self.call_id, full_name(self.namespace, self.name), written)

    def parts(self) -> Iterator[Message]:
        if self.type == "message" and self.role:
            role = "system" if self.role == "developer" else self.role
            yield Message(role, _text(self.content), pictures=_pictures(self.content))
        elif self.type == "agent_message":
            text = f"A message from the agent {self.author or 'beside you'}:\n{_text(self.content)}"
            yield Message("user", text, pictures=_pictures(self.content))
        elif self.type == "reasoning":
            yield Message("assistant", "", _text(self.content or self.summary))
        elif self.type in ("function_call", "custom_tool_call"):
            yield Message("assistant", "", tool_calls=(self._call(),))
        elif self.type in ("function_call_output", "custom_tool_call_output"):
            output = (
                self.output if isinstance(self.output, tuple) else (_ResponsesPart(text=json.dumps(self.output)),)
            )
            yield Message("tool", _text(output), tool_call_id=self.call_id, pictures=_pictures(output))
        elif self.type == "message":
            raise RequestError("A message needs a role: system, developer, user or assistant.")
        elif self.type != "additional_tools":
            raise _unread("An input item", self.type)
