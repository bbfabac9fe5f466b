"""OpenAI's chat-completions bodies, to and from the engine's values."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from cutaway_engine import Event, Finished, Logprob, Message, Request, RequestError, Sampling, Token, ToolCall


def _text(content: object) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        return "\n".join(part["text"] for part in content)
    raise RequestError(
        "A message's content must be a string or a list of text parts; images and audio are not read."
    )


def _calls(entries: Any) -> tuple[ToolCall, ...]:
    try:
        functions = [(str(entry.get("id") or ""), entry["function"]) for entry in entries or ()]
        return tuple(
            ToolCall(
                name,
                str(function["name"]),
                text if isinstance(text := function.get("arguments") or "{}", str) else json.dumps(text),
            )
            for name, function in functions
        )
    except (AttributeError, LookupError, TypeError):
        raise RequestError('Each of tool_calls must be {"id", "function": {"name", "arguments"}}.') from None


def _message(entry: object) -> Message:
    if not isinstance(entry, dict):
        raise RequestError('Each message must be an object such as {"role": "user", "content": "Hello"}.')
    role: Any = "system" if entry.get("role") == "developer" else entry.get("role")
    if role == "user" and entry.get("content") is None:
        raise RequestError("A user message needs content.")
    reasoning = _text(entry.get("reasoning_content"))
    calls = _calls(entry.get("tool_calls"))
    answers = str(entry.get("tool_call_id") or "")
    return Message(role, _text(entry.get("content")), reasoning, entry.get("pinned") is True, calls, answers)


def _bias(value: Any) -> dict[int, float]:
    try:
        return {int(token): bias for token, bias in value.items()}
    except (AttributeError, ValueError):
        raise RequestError('logit_bias must map token ids to numbers, such as {"42": -100}.') from None


def _tools(tools: Any, choice: Any) -> dict[str, Any]:
    if not isinstance(tools, list):
        raise RequestError("tools must be a list.")
    if choice in ("auto", "none", "required"):
        return {"tools": () if choice == "none" else tuple(tools), "must_call": choice == "required"}
    try:
        [named] = [tool for tool in tools if tool["function"]["name"] == choice["function"]["name"]]
    except (ValueError, LookupError, TypeError):
        raise RequestError(
            'tool_choice must be auto, none, required, or {"function": {"name": ...}} with the name of one of the tools.'
        ) from None
    return {"tools": (named,), "must_call": True}


def _schema(form: Any) -> Any:
    match form:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return form.get("schema") or {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict() as schema}}:
            return schema
    raise RequestError(
        'response_format must be {"type": "json_object"}, or {"type": "json_schema", "json_schema": {"schema": {...}}}.'
    )


def parse_request(body: object) -> Request:
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise RequestError('A request must be a JSON object with a list of "messages".')
    given = {name: value for name, value in body.items() if value is not None}
    if given.get("functions"):
        raise RequestError("functions is the old form of tools. Send tools instead.")
    if not isinstance(given.get("stream", False), bool):
        raise RequestError("stream must be true or false.")
    if given.get("n", 1) != 1:
        raise RequestError("n must be 1. Send the request again for another reply.")
    sampling = {entry.name: given[entry.name] for entry in fields(Sampling) if entry.name in given}
    sampling["logit_bias"] = _bias(sampling.get("logit_bias", {}))
    options = {name: given[name] for name in ("max_tokens", "window") if name in given}
    if "max_completion_tokens" in given:
        options["max_tokens"] = given["max_completion_tokens"]
    if given.get("logprobs") or "top_logprobs" in given:
        options["top_logprobs"] = given.get("top_logprobs", 0)
    stop = given.get("stop", [])
    return Request(
        messages=tuple(map(_message, given["messages"])),
        sampling=Sampling(**sampling),
        stop=tuple(stop) if isinstance(stop, list) else (stop,),
        thinking=bool(given["thinking"]) if "thinking" in given else None,
        schema=_schema(given.get("response_format", {"type": "text"})),
        **_tools(given.get("tools", []), given.get("tool_choice", "auto")),
        **options,
    )


def _logprob(entry: Logprob) -> dict[str, Any]:
    whole = "\ufffd" not in entry.piece
    piece_bytes = list(entry.piece.encode()) if whole else None
    return {"token": entry.piece, "id": entry.id, "logprob": entry.logprob, "bytes": piece_bytes}


def _logprobs(tokens: Sequence[Token]) -> dict[str, Any] | None:
    entries = [
        _logprob(token.logprob) | {"top_logprobs": list(map(_logprob, token.top_logprobs))}
        for token in tokens
        if token.logprob
    ]
    return {"content": entries} if entries else None


def _head(model: str, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": model}


def _figures(finished: Finished) -> dict[str, Any]:
    stats = asdict(finished.stats)
    usage = {name: stats.pop(name) for name in ("prompt_tokens", "completion_tokens")}
    usage["total_tokens"] = sum(usage.values())
    usage["prompt_tokens_details"] = {"cached_tokens": finished.stats.reused_tokens}
    return {"usage": usage, "stats": stats}


def _ending(finished: Finished) -> tuple[list[dict[str, Any]], str, str]:
    """The calls, the finish reason, and the text of any malformed calls, for which this API has no other place."""
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in finished.tool_calls
        if not call.error
    ]
    reason = "length" if finished.reason == "length" else "tool_calls" if calls else "stop"
    return calls, reason, "".join(call.arguments for call in finished.tool_calls if call.error)


def completion(model: str, finished: Finished, tokens: Sequence[Token]) -> dict[str, Any]:
    calls, reason, unread = _ending(finished)
    message: dict[str, Any] = {"role": "assistant", "content": finished.text + unread}
    if finished.reasoning:
        message["reasoning_content"] = finished.reasoning
    if calls:
        message |= {"tool_calls": calls, "content": message["content"] or None}
    choice = {"index": 0, "message": message, "logprobs": _logprobs(tokens), "finish_reason": reason}
    return _head(model, "chat.completion") | {"choices": [choice]} | _figures(finished)


class Chunks:
    """One streamed completion."""

    def __init__(self, model: str, *, with_usage: bool) -> None:
        self._head = _head(model, "chat.completion.chunk")
        self._with_usage = with_usage
        self._opened = False

    def _chunk(
        self, delta: dict[str, Any], tokens: Sequence[Token] = (), reason: str | None = None
    ) -> dict[str, Any]:
        return self._head | {
            "choices": [{"index": 0, "delta": delta, "logprobs": _logprobs(tokens), "finish_reason": reason}]
        }

    def of(self, event: Event) -> Iterator[dict[str, Any]]:
        if not self._opened:
            self._opened = True
            yield self._chunk({"role": "assistant", "content": ""})
        if isinstance(event, Token) and (event.text or event.reasoning or event.logprob):
            thought = {"reasoning_content": event.reasoning} if event.reasoning else {}
            yield self._chunk({"content": event.text} | thought, [event])
        elif isinstance(event, Finished):
            calls, reason, unread = _ending(event)
            if unread:
                yield self._chunk({"content": unread})
            for index, call in enumerate(calls):
                yield self._chunk({"tool_calls": [{"index": index} | call]})
            yield self._chunk({}, reason=reason)
            if self._with_usage:
                yield self._head | {"choices": []} | _figures(event)
