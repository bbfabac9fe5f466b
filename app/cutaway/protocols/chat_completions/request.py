"""A request's body, checked and turned into the engine's request."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt

from cutaway_engine import Message, Picture, Request, RequestError, Sampling, ToolCall

from ...records import JsonRecord, Truthy
from .. import files, offers, pictures
from ..unread import not_offered
from ..wire import Budget, Limit, ReplyBody, Stops, StreamOptions, Thinking, Writer, read_body
from .response import Chunks

_Label = Annotated[str, BeforeValidator(str)]  # clients send numbers for ids too
_WAYS_OUT = {
    "messages": 'Each message must be an object such as {"role": "user", "content": "Hello"}.',
    "role": "A message's role must be one of system, developer, user, assistant and tool.",
    "content": "A message's content must be a string or a list of text, image_url and file parts; audio is not read.",
    "tool_calls": 'Each of tool_calls must be {"id", "function": {"name", "arguments"}}.',
    "stream": "stream must be true or false.",
    "truncation": "truncation must be auto or disabled.",
    "stop": "Each stop string must be text.",
    "logit_bias": 'logit_bias must map token ids to numbers, such as {"42": -100}.',
    "tools": "tools must be a list of objects.",
    "tool_choice": 'tool_choice must be auto, none, required, {"function": {"name": ...}}, or of the type allowed_tools.',
    "response_format": 'response_format must be {"type": "json_object"}, '
    'or {"type": "json_schema", "json_schema": {"schema": {...}}}.',
}


class _TextPart(JsonRecord):
    """A content part of text."""

    text: str = Field(validation_alias=AliasChoices("text", "refusal"))


class _Address(JsonRecord):
    """Where a picture is."""

    url: str


class _PicturePart(JsonRecord):
    """A content part with a picture."""

    image_url: str | _Address

    def picture(self) -> Picture:
        return pictures.from_url(self.image_url if isinstance(self.image_url, str) else self.image_url.url)


class _InlineFile(JsonRecord):
    """A file's name and its data. One that has only an id has no data."""

    filename: str = ""
    file_data: str = ""


class _FilePart(JsonRecord):
    """A content part with a file."""

    file: _InlineFile

    @property
    def text(self) -> str:
        return files.from_file_data(self.file.file_data, self.file.filename)


_ContentPart = _TextPart | _PicturePart | _FilePart


def _joined(content: str | Sequence[_ContentPart]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content if not isinstance(part, _PicturePart))


class _Function(JsonRecord):
    """A function's name, and in a call its arguments."""

    name: _Label
    arguments: Any = None  # JSON as text, or the object itself


class _Call(JsonRecord):
    """A call that an earlier reply made."""

    id: _Label = ""
    function: _Function

    def call(self) -> ToolCall:
        arguments = self.function.arguments or "{}"
        return ToolCall(
            self.id, self.function.name, arguments if isinstance(arguments, str) else json.dumps(arguments)
        )


class _ChatMessage(JsonRecord):
    """One entry of `messages`."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | tuple[_ContentPart, ...] | None = None
    reasoning_content: str | tuple[_TextPart, ...] = ""
    reasoning: Any = ""  # vLLM's and Ollama's name for it
    pinned: Truthy = False
    tool_calls: Annotated[tuple[_Call, ...], BeforeValidator(lambda calls: calls or ())] = ()
    tool_call_id: _Label = ""
    name: _Label = ""
    refusal: str = ""
    function_call: Truthy = False
    audio: Truthy = False

    def message(self) -> Message:
        if self.role == "user" and self.content is None:
            raise RequestError("A user message needs content.")
        if self.function_call or self.audio:
            raise not_offered("A message's audio" if self.audio else "function_call", "Send content or tool_calls.")
        speaker = f"{self.name}: " if self.name and self.role == "user" else ""  # it tells several people apart
        parts = self.content if isinstance(self.content, tuple) else ()
        return Message(
            "system" if self.role == "developer" else self.role,
            speaker + _joined(self.content or self.refusal),
            _joined(self.reasoning_content) or (self.reasoning if isinstance(self.reasoning, str) else ""),
            self.pinned,
            tuple(call.call() for call in self.tool_calls),
            self.tool_call_id,
            tuple(part.picture() for part in parts if isinstance(part, _PicturePart)),
        )


class _ChatNamedTool(JsonRecord):
    """A `tool_choice` that names the tool to call."""

    function: _Function


class _ChatAllowed(JsonRecord):
    """The tools that may be called, and whether one must be."""

    mode: Literal["auto", "required"] = "auto"
    tools: tuple[_ChatNamedTool, ...]


class _ChatAllowedTools(JsonRecord):
    """A `tool_choice` that names several tools."""

    allowed_tools: _ChatAllowed


class _ChatReasoning(JsonRecord):
    """OpenRouter's way to ask for thought."""

    effort: str | None = None
    enabled: Truthy | None = None
    max_tokens: Budget | None = None


class _Schema(JsonRecord):
    """The wrapper around a reply's JSON Schema."""

    value: dict[str, Any] = Field(alias="schema")


class _ChatFormat(JsonRecord):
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


class _TemplateVariables(JsonRecord):
    """Those of `chat_template_kwargs` that reach a template."""

    model_config = ConfigDict(extra="allow")

    enable_thinking: Truthy | None = None
    reasoning_effort: str | None = None


def _switch(given: Any) -> dict[str, Any]:
    """True, false or Anthropic's object, as that object."""
    if isinstance(given, dict):
        return given | {"type": "disabled" if given.get("type") == "disabled" else "enabled"}
    return {"type": "enabled" if given else "disabled"}


class ChatCompletionsBody(ReplyBody):
    """A request as a client sends it."""

    messages: tuple[_ChatMessage, ...]
    stream_options: Annotated[StreamOptions, BeforeValidator(lambda given: given or {})] = StreamOptions()
    n: int = 1
    max_tokens: Limit | None = None
    max_completion_tokens: Limit | None = None
    window: StrictInt | None = None
    stop: Stops = ()
    thinking: Annotated[Thinking, BeforeValidator(_switch)] | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: _TemplateVariables = _TemplateVariables()
    continue_final_message: Truthy = False
    logprobs: Truthy = False
    top_logprobs: StrictInt | None = None
    tools: tuple[dict[str, Any], ...] = ()
    tool_choice: Literal["auto", "none", "required"] | _ChatNamedTool | _ChatAllowedTools = "auto"
    parallel_tool_calls: StrictBool = True
    reasoning: _ChatReasoning = _ChatReasoning()
    verbosity: offers.Verbosity | None = None
    response_format: _ChatFormat = _ChatFormat()
    recall: Truthy = False
    truncation: Literal["auto", "disabled"] | None = None

    def _choice(self) -> tuple[tuple[dict[str, Any], ...], bool]:
        """The tools that may be called, and whether one must be."""
        for tool in self.tools:
            if (kind := tool.get("type", "function")) != "function":
                raise offers.unknown_tool(str(kind))
        choice = self.tool_choice
        if isinstance(choice, str):
            return () if choice == "none" else self.tools, choice == "required"
        allowed = (
            choice.allowed_tools
            if isinstance(choice, _ChatAllowedTools)
            else _ChatAllowed(mode="required", tools=(choice,))
        )
        return offers.only_tools(
            self.tools, [tool.function.name for tool in allowed.tools]
        ), allowed.mode == "required"

    def strict_tools(self) -> set[str]:
        return {tool["function"]["name"] for tool in self._choice()[0] if tool["function"].get("strict")}

    def _rotates(self) -> bool:
        """A window, recall and pins have no use but with rotation, so each asks for it."""
        if self.truncation:
            return self.truncation == "auto"
        return self.window is not None or self.recall or any(entry.pinned for entry in self.messages)

    def _request(self) -> Request:
        for name in self.chat_template_kwargs.model_extra or ():
            raise not_offered(f"chat_template_kwargs.{name}", "Only enable_thinking and reasoning_effort are read.")
        limits = self.model_dump(include={"max_tokens", "n", "window", "top_logprobs"}, exclude_none=True)
        if self.max_completion_tokens is not None:
            limits["max_tokens"] = self.max_completion_tokens
        if self.logprobs:
            limits.setdefault("top_logprobs", 0)
        variables = self.chat_template_kwargs
        switch = self.reasoning.enabled if variables.enable_thinking is None else variables.enable_thinking
        tools, must_call = self._choice()
        return Request(
            messages=offers.conversation((entry.message() for entry in self.messages), offers.told(self.verbosity)),
            stop=self.stop,
            thinking=self.thinking.type != "disabled" if self.thinking else switch,
            thinking_budget=self.thinking.budget_tokens if self.thinking else self.reasoning.max_tokens,
            reasoning_effort=self.reasoning_effort or variables.reasoning_effort or self.reasoning.effort,
            resume=self.continue_final_message,
            schema=self.response_format.required_schema(),
            tools=tools,
            must_call=must_call,
            one_call=not self.parallel_tool_calls,
            rotates=self._rotates(),
            **limits,
        )

    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
        return Chunks(model, self.n, with_usage=self.stream_options.include_usage)


def read(body: object) -> ChatCompletionsBody:
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise RequestError('A request must be a JSON object with a list of "messages".')
    return read_body(ChatCompletionsBody, body, _WAYS_OUT)
