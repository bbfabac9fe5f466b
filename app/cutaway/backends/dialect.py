"""What one server takes of a request, learnt from its refusals. Servers that claim one API differ in its details."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from cutaway_engine import MIN_WINDOW, Message, Request

from ..settings import RemoteServer

_OFF = {"top_k": 0, "min_p": 0, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
_NO_EFFECT = {"temperature": 1, "top_p": 1}
_TOO_LONG = re.compile(r"context.?(length|size|window)|max_model_len|too (long|large|many tokens)", re.IGNORECASE)
_WINDOW = re.compile(
    r"(?:n_ctx|context.?(?:length|size|window)(?: is| of)?(?: only)?)\W{1,4}(\d{2,})", re.IGNORECASE
)


def _entry(message: Message) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.pictures:
        shown = [{"type": "image_url", "image_url": {"url": picture.data_url}} for picture in message.pictures]
        entry["content"] = shown + [{"type": "text", "text": message.content}] * bool(message.content)
    if message.tool_calls:
        entry["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name or "unknown", "arguments": json.dumps(call.parsed_arguments())},
            }
            for call in message.tool_calls
        ]
    return entry | ({"tool_call_id": message.tool_call_id} if message.tool_call_id else {})


def _spellings(request: Request) -> dict[str, dict[str, Any]]:
    """Each setting that is in use, in every spelling that a server may know it by."""
    sampling = asdict(request.sampling)
    settings = {name: {name: value} for name, value in sampling.items() if value not in (None, {}, _OFF.get(name))}
    if "repetition_penalty" in settings:
        settings["repetition_penalty"]["repeat_penalty"] = request.sampling.repetition_penalty  # llama-server's
    if request.stop:
        settings["stop"] = {"stop": list(request.stop)}
    if request.thinking is not None:
        settings["thinking"] = {"chat_template_kwargs": {"enable_thinking": request.thinking}}
    if request.thinking is False:
        settings["thinking"]["reasoning_effort"] = "none"  # OpenAI's and Ollama's
    elif request.reasoning_effort:
        settings["reasoning_effort"] = {"reasoning_effort": request.reasoning_effort}
    return settings


@dataclass(slots=True)
class Dialect:
    """Owns what is known of one server. A refusal that teaches it something is worth another try."""

    server: RemoteServer
    window: int
    refused: set[tuple[str, str]] = field(default_factory=set)  # fields, each with a value, or "" for any

    def _takes(self, name: str, value: Any) -> bool:
        return self.refused.isdisjoint({(name, ""), (name, json.dumps(value))})

    def _optional(self, request: Request, *, limited: bool) -> dict[str, Any]:
        fields = {name: value for spelt in _spellings(request).values() for name, value in spelt.items()}
        if limited:
            name = "max_tokens" if self._takes("max_tokens", request.max_tokens) else "max_completion_tokens"
            fields[name] = request.max_tokens
        fields["stream_options"] = {"include_usage": True}
        return {name: value for name, value in fields.items() if self._takes(name, value)}

    def body(self, request: Request, *, limited: bool) -> dict[str, Any]:
        """Unless it is `limited`, the reply may take whatever room the server has left."""
        body = {"messages": list(map(_entry, request.messages)), "stream": True}
        if self.server.model:
            body["model"] = self.server.model
        if request.tools:
            body["tools"] = request.tools
        if request.schema is not None:
            schema = {"name": "reply", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body | self._optional(request, limited=limited)

    def unapplied(self, request: Request) -> tuple[str, ...]:
        spellings = _spellings(request)
        spellings["max_tokens"] = dict.fromkeys(("max_tokens", "max_completion_tokens"), request.max_tokens)
        return tuple(
            setting
            for setting, spelt in spellings.items()
            if not any(self._takes(*entry) for entry in spelt.items())
            and spelt != {setting: _NO_EFFECT.get(setting)}
            and not (setting == "thinking" and request.thinking)
        )

    def learn_fields(self, request: Request, complaint: str, *, limited: bool) -> bool:
        """Stop sending the fields that a complaint names."""
        sent = self._optional(request, limited=limited)
        named = [name for name in sent if re.search(rf"(?<![\w-]){name}\b", complaint)]
        is_about_value = bool(
            re.search(r"\b(value|must be|should be|greater|less than)\b", complaint, re.IGNORECASE)
        )
        self.refused |= {(name, json.dumps(sent[name]) if is_about_value else "") for name in named}
        return bool(named)

    def learn_window(self, complaint: str, sent_tokens: int) -> None:
        """The size that the server states, or if we were within that, our count of its tokens was too low."""
        stated = int(found[1]) if (found := _WINDOW.search(complaint)) else self.window
        self.window = max(stated if stated < self.window else min(self.window, sent_tokens) * 3 // 4, MIN_WINDOW)


def is_too_long(complaint: str) -> bool:
    return bool(_TOO_LONG.search(complaint))
