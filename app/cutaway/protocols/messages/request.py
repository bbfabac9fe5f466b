"""A request's body, checked and turned into the engine's request."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cutaway_engine import Message, Picture, Request, RequestError, Sampling, ToolCall

from ...records import JsonRecord, Truthy
from ...text import media_types
from .. import files, offers, pictures
from ..blocks import gathered
from ..unread import not_offered
from ..wire import NO_LIMIT, Json, Limit, ReplyBody, Stops, Thinking, Writer, read_body
from .response import MessageWriter

# Claude Code's, which changes with every request, and would defeat the cache.
_BILLING_LINE = re.compile(r"^x-anthropic-billing-header:.*\n*", re.MULTILINE)
_WAYS_OUT = {
    "role": "A message's role must be user or assistant.",
    "content": 'content must be a string, or a list of blocks such as {"type": "text", "text": "Hello"}.',
    "tool_choice": 'tool_choice must be {"type": "auto"}, "any" or "none", or {"type": "tool", "name": ...}.',
}

# Those that are read in another place than `words`. A redacted thought is another model's, and holds no text.
_WORDLESS = ("image", "thinking", "redacted_thinking", "tool_use", "tool_result")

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
        if self.type == "search_result":
            return "\n".join(filter(None, [self.title, str(self.source), _text(self.inner)]))
        if self.type not in ("text", "tool_reference", *_WORDLESS):
            raise not_offered(f"A block of the type “{self.type}”", "Leave it out, or send its text.")
        return self.text or self.tool_name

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
    """One without a schema is Anthropic's own, which only its models know how to call."""

    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: Json | None = None
    input_examples: tuple[Any, ...] = ()
    strict: Truthy = False

    @property
    def is_search(self) -> bool:
        return self.type.startswith("web_search")

    def function(self) -> Json:
        if self.input_schema is None:
            raise offers.unknown_tool(self.type)
        examples = (f"\nFor example: {json.dumps(example, ensure_ascii=False)}" for example in self.input_examples)
        return offers.function_tool(self.name, self.description + "".join(examples), self.input_schema)


class _AnthropicChoice(JsonRecord):
    """Whether a tool must be called, and which."""

    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: Truthy = False


class _ContextEdit(JsonRecord):
    """Something that the server is to take out of a long history."""

    type: str


class _ContextManagement(JsonRecord):
    """Old thoughts go by the template's own rule. Nothing else is taken out."""

    edits: tuple[_ContextEdit, ...] = ()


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
    context_management: _ContextManagement = _ContextManagement()

    def _offered_tools(self) -> tuple[Json, ...]:
        tools = tuple(tool.function() for tool in self.tools if not tool.is_search)
        if self.tool_choice.type == "tool":
            return offers.only_tools(tools, [self.tool_choice.name])
        return () if self.tool_choice.type == "none" else tools

    def strict_tools(self) -> set[str]:
        return {tool.name for tool in self.tools if tool.strict}

    def _request(self) -> Request:
        for edit in self.context_management.edits:
            if not edit.type.startswith("clear_thinking"):
                raise not_offered(f"context_management's {edit.type}", "Shorten the history yourself.")
        tools = self._offered_tools()
        searches = [tool.type for tool in self.tools if tool.is_search and self.tool_choice.type != "none"]
        system = _BILLING_LINE.sub("", _text(self.system))
        parts = [part for message in self.messages for part in message.parts()]
        return Request(
            messages=offers.conversation(
                gathered([Message("system", system), *parts] if system else parts),
                offers.without_search(searches, tools),
            ),
            max_tokens=self.max_tokens or 1,  # 0 only warms the cache, and the one token is not shown
            stop=self.stop_sequences,
            thinking=self.thinking.type != "disabled",
            thinking_budget=self.thinking.budget_tokens,
            reasoning_effort=self.output_config.effort,
            resume=bool(parts) and parts[-1].role == "assistant",
            schema=self.output_config.format.value or self.output_format.value,
            tools=tools,
            one_call=self.tool_choice.disable_parallel_tool_use,
            must_call=self.tool_choice.type in ("any", "tool"),
            rotates=False,
        )

    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
        return MessageWriter(
            model, prompt_tokens, self.max_tokens, shows_thoughts=self.thinking.display != "omitted"
        )


def read(body: object) -> MessagesBody:
    return read_body(MessagesBody, body, _WAYS_OUT)
