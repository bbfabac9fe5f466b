"""A request's body, checked and turned into the engine's request."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cutaway_engine import Message, Picture, Request, RequestError, ToolCall

from ...records import JsonRecord, Truthy
from ...text import media_types
from .. import files, pictures
from ..blocks import gathered
from ..wire import NO_LIMIT, Json, Limit, ReplyBody, Stops, Thinking, Writer, function_tool, only_tool, read_body
from .response import MessageWriter

# Claude Code's, which changes with every request, and would defeat the cache.
_BILLING_LINE = re.compile(r"^x-anthropic-billing-header:.*\n*", re.MULTILINE)
_WAYS_OUT = {
    "role": "A message's role must be user or assistant.",
    "content": 'content must be a string, or a list of blocks such as {"type": "text", "text": "Hello"}.',
    "tool_choice": 'tool_choice must be {"type": "auto"}, "any" or "none", or {"type": "tool", "name": ...}.',
}

_Content = Annotated[
    tuple["_AnthropicBlock", ...],
    BeforeValidator(lambda given: [{"type": "text", "text": given}] if isinstance(given, str) else given),
]


class _Source(JsonRecord):
    """Where a picture or a document is."""

    type: str = ""
    media_type: str = ""
    data: str = ""
    content: _Content = ()


class _AnthropicBlock(JsonRecord):
    """A block of any type, with the fields of those that are read."""

    type: str
    text: str = ""
    thinking: str = ""
    source: _Source | str = ""
    title: str = ""
    context: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    tool_name: str = ""
    content: _Content | dict[str, Any] = ()
    is_error: Truthy = False

    @property
    def inner(self) -> Sequence["_AnthropicBlock"]:
        return self.content if isinstance(self.content, tuple) else ()

    def words(self) -> str:
        if self.type == "document":
            return "\n".join(filter(None, [self.context, self._document()]))
        return self.text or self.tool_name or _text(self.inner if self.type == "search_result" else ())

    def _document(self) -> str:
        source = self.source
        if isinstance(source, str) or source.type not in ("base64", "text", "content"):
            raise files.not_inline("a source of the type base64 or text")
        if source.type == "base64":
            # A title is no file's name, so the media type says what it is.
            suffix = media_types.named("", source.media_type)
            return files.from_base64(source.data, (self.title.removesuffix(suffix) or "The document") + suffix, "")
        return "\n".join(filter(None, [self.title, source.data or _text(source.content)]))

    def picture(self) -> Picture:
        if isinstance(self.source, str) or self.source.type != "base64":
            raise RequestError(
                "Cutaway fetches no address. Send the picture itself, as a source of the type base64."
            )
        return pictures.from_base64(self.source.data)


def _text(blocks: Sequence[_AnthropicBlock]) -> str:
    return "\n\n".join(filter(None, (block.words() for block in blocks)))


def _pictures(blocks: Sequence[_AnthropicBlock]) -> tuple[Picture, ...]:
    return tuple(block.picture() for block in blocks if block.type == "image")


class _AnthropicMessage(JsonRecord):
    """One entry of `messages`."""

    role: Literal["user", "assistant", "system"]
    content: _Content

    def parts(self) -> Iterator[Message]:
        results = [block for block in self.content if block.type == "tool_result"]
        for result in results:
            text = "Error: " * result.is_error + _text(result.inner)
            yield Message("tool", text, tool_call_id=result.tool_use_id, pictures=_pictures(result.inner))
        calls = tuple(
            ToolCall(block.id, block.name, json.dumps(block.input or {}, ensure_ascii=False))
            for block in self.content
            if block.type == "tool_use"
        )
        if not results or len(results) < len(self.content):
            reasoning = "".join(block.thinking for block in self.content)
            yield Message(
                self.role, _text(self.content), reasoning, tool_calls=calls, pictures=_pictures(self.content)
            )


class _AnthropicTool(JsonRecord):
    """One without a schema runs on Anthropic's own servers, and is left out."""

    name: str = ""
    description: str = ""
    input_schema: Json | None = None


class _AnthropicChoice(JsonRecord):
    """Whether a tool must be called, and which."""

    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""


class _AnthropicFormat(JsonRecord):
    """What a reply is held to."""

    value: Json | None = Field(default=None, alias="schema")


class _Output(JsonRecord):
    """What `output_config` asks of a reply."""

    effort: str | None = None
    format: _AnthropicFormat = _AnthropicFormat()


class MessagesBody(ReplyBody):
    """A request as a client sends it."""

    messages: tuple[_AnthropicMessage, ...]
    system: _Content = ()
    max_tokens: Limit = NO_LIMIT
    stop_sequences: Stops = ()
    thinking: Thinking = Thinking()
    tools: tuple[_AnthropicTool, ...] = ()
    tool_choice: _AnthropicChoice = _AnthropicChoice()
    output_config: _Output = _Output()
    output_format: _AnthropicFormat = _AnthropicFormat()  # its earlier place

    def _offered_tools(self) -> tuple[Json, ...]:
        tools = [
            function_tool(tool.name, tool.description, tool.input_schema)
            for tool in self.tools
            if tool.input_schema is not None
        ]
        if self.tool_choice.type == "tool":
            return only_tool(tools, self.tool_choice.name)
        return () if self.tool_choice.type == "none" else tuple(tools)

    def _request(self) -> Request:
        system = _BILLING_LINE.sub("", _text(self.system))
        parts = [part for message in self.messages for part in message.parts()]
        return Request(
            messages=gathered([Message("system", system), *parts] if system else parts),
            max_tokens=self.max_tokens,
            stop=self.stop_sequences,
            thinking=self.thinking.type != "disabled",
            thinking_budget=self.thinking.budget_tokens,
            reasoning_effort=self.output_config.effort,
            resume=bool(parts) and parts[-1].role == "assistant",
            schema=self.output_config.format.value or self.output_format.value,
            tools=self._offered_tools(),
            must_call=self.tool_choice.type in ("any", "tool"),
            rotates=False,
        )

    def writer(self, model: str, prompt_tokens: int) -> Writer:
        return MessageWriter(model, prompt_tokens, self.max_tokens)


def read(body: object) -> MessagesBody:
    return read_body(MessagesBody, body, _WAYS_OUT)
