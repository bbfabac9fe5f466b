"""OpenAI's chat-completions bodies, to and from the engine's values."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from cutaway_engine import Finished, Logprob, Message, Request, RequestError, Sampling, Token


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


def _message(entry: object) -> Message:
    if not isinstance(entry, dict):
        raise RequestError('Each message must be an object such as {"role": "user", "content": "Hello"}.')
    role: Any = "system" if entry.get("role") == "developer" else entry.get("role")
    if role == "user" and entry.get("content") is None:
        raise RequestError("A user message needs content.")
    reasoning = _text(entry.get("reasoning_content"))
    return Message(role, _text(entry.get("content")), reasoning, pinned=entry.get("pinned") is True)


def _bias(value: Any) -> dict[int, float]:
    try:
        return {int(token): bias for token, bias in value.items()}
    except (AttributeError, ValueError):
        raise RequestError('logit_bias must map token ids to numbers, such as {"42": -100}.') from None


def parse_request(body: object) -> Request:
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list):
        raise RequestError('A request must be a JSON object with a list of "messages".')
    given = {name: value for name, value in body.items() if value is not None}
    if given.get("tools") or given.get("response_format", {"type": "text"}) != {"type": "text"}:
        raise RequestError("This version supports neither tools nor response_format. Leave them out.")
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
        **options,
    )


def _logprob(entry: Logprob) -> dict[str, Any]:
    whole = "\ufffd" not in entry.piece
    piece_bytes = list(entry.piece.encode()) if whole else None
    return {"token": entry.piece, "id": entry.id, "logprob": entry.logprob, "bytes": piece_bytes}


def completion(model: str, finished: Finished, tokens: Sequence[Token]) -> dict[str, Any]:
    stats = asdict(finished.stats)
    usage = {name: stats.pop(name) for name in ("prompt_tokens", "completion_tokens")}
    usage["total_tokens"] = sum(usage.values())
    usage["prompt_tokens_details"] = {"cached_tokens": finished.stats.reused_tokens}
    message = {"role": "assistant", "content": finished.text}
    if finished.reasoning:
        message["reasoning_content"] = finished.reasoning
    logprobs = [
        _logprob(token.logprob) | {"top_logprobs": list(map(_logprob, token.top_logprobs))}
        for token in tokens
        if token.logprob
    ]
    choice = {
        "index": 0,
        "message": message,
        "logprobs": {"content": logprobs} if logprobs else None,
        "finish_reason": "length" if finished.reason == "length" else "stop",
    }
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [choice],
        "usage": usage,
        "stats": stats,
    }
