"""A request's body, checked and turned into the engine's request."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, StrictBool, StrictInt

from cutaway_engine import Message, Request, RequestError, Sampling, ToolCall

from ...records import JsonRecord
from .. import offers, pictures
from ..unread import not_offered
from ..wire import NO_LIMIT, Json, ReplyBody, Stops, Writer, read_body
from .response import OllamaWriter

_WAYS_OUT = {
    "role": "A message's role must be one of system, user, assistant and tool.",
    "format": 'format must be "json", or a JSON Schema.',
    "images": "images must be a list of pictures, each as base64.",
    "think": "think must be true, false, or a level such as low.",
}
_RENAMED = {"repeat_penalty": "repetition_penalty"}


class _OllamaFunction(JsonRecord):
    """What an earlier reply called."""

    name: str
    arguments: Any = None


class _OllamaCall(JsonRecord):
    """Most clients give it no id."""

    id: str = ""
    function: _OllamaFunction


class _OllamaMessage(JsonRecord):
    """One entry of `messages`."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    thinking: str = ""
    images: tuple[str, ...] = ()
    tool_calls: tuple[_OllamaCall, ...] = ()
    tool_name: str = ""
    tool_call_id: str = ""


def _messages(given: Sequence[_OllamaMessage]) -> Iterator[Message]:
    """A result names its call by id or by tool, or else answers the earliest that is open."""
    open_calls: list[ToolCall] = []
    for place, entry in enumerate(given):
        answered = ""
        if entry.role == "tool" and open_calls:
            call = min(open_calls, key=lambda call: (call.id != entry.tool_call_id, call.name != entry.tool_name))
            open_calls.remove(call)
            answered = call.id
        calls = []
        for number, made in enumerate(entry.tool_calls):
            arguments = made.function.arguments or {}
            written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            calls.append(ToolCall(made.id or f"call_{place}_{number}", made.function.name, written))
        open_calls = list(calls) or open_calls
        shown = tuple(map(pictures.from_base64, entry.images))
        yield Message(entry.role, entry.content, entry.thinking, False, tuple(calls), answered, shown)


class _OllamaBody(ReplyBody):
    """What its two routes share, with the `options` among the other fields."""

    stream: StrictBool = True
    num_predict: Annotated[StrictInt, AfterValidator(lambda count: NO_LIMIT if count <= 0 else count)] = NO_LIMIT
    num_ctx: StrictInt = 0
    repeat_last_n: StrictInt = -1
    stop: Stops = ()
    format: Literal["", "json"] | Json = ""
    think: StrictBool | str | None = None
    logprobs: StrictBool = False
    top_logprobs: StrictInt = 0
    truncation: Literal["auto", "disabled"] = "disabled"
    truncate: StrictBool | None = None

    def _asking(self, messages: tuple[Message, ...], **more: Any) -> Request:
        if self.repeat_last_n != -1 and self.repetition_penalty not in (None, 1):
            raise not_offered("repeat_last_n", "The penalty covers the whole reply, which is -1.")
        request = Request(
            messages=messages,
            max_tokens=self.num_predict,
            window=self.num_ctx or None,
            stop=self.stop,
            schema={"type": "object"} if self.format == "json" else self.format or None,
            thinking=None if self.think is None else bool(self.think),
            reasoning_effort=self.think if isinstance(self.think, str) else None,
            top_logprobs=self.top_logprobs if self.logprobs else None,
            rotates=self.truncation == "auto" if self.truncate is None else self.truncate,
        )
        return replace(request, **more)


class OllamaChatBody(_OllamaBody):
    """A request to /api/chat."""

    messages: tuple[_OllamaMessage, ...] = ()
    tools: tuple[Json, ...] = ()

    def _request(self) -> Request:
        messages = offers.conversation(_messages(self.messages))
        goes_on = bool(messages[1:]) and messages[-1].role == "assistant" and not messages[-1].tool_calls
        return self._asking(messages, tools=self.tools, resume=goes_on)

    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
        return OllamaWriter(model, is_chat=True)


class OllamaGenerateBody(_OllamaBody):
    """A request to /api/generate."""

    prompt: str = ""
    system: str = ""
    suffix: str = ""
    raw: StrictBool = False
    images: tuple[str, ...] = ()

    def _request(self) -> Request:
        is_raw = self.raw or bool(self.suffix)
        if is_raw and self.system:
            raise not_offered("system", "With raw or suffix there is no template, so put it in the prompt.")
        question = Message("user", self.prompt, pictures=tuple(map(pictures.from_base64, self.images)))
        messages = (Message("system", self.system), question) if self.system else (question,)
        return self._asking(messages, raw=is_raw, suffix=self.suffix or None)

    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
        return OllamaWriter(model, is_chat=False)


def _flattened(body: Json) -> Json:
    if not isinstance(options := body.get("options") or {}, dict):
        raise RequestError('options must be an object, such as {"temperature": 0}.')
    own = {_RENAMED.get(name, str(name)): value for name, value in options.items() if (name, value) != ("seed", -1)}
    return {name: value for name, value in body.items() if name != "options"} | own


def read_chat(body: Json) -> OllamaChatBody:
    return read_body(OllamaChatBody, _flattened(body), _WAYS_OUT)


def read_generate(body: Json) -> OllamaGenerateBody:
    return read_body(OllamaGenerateBody, _flattened(body), _WAYS_OUT)
