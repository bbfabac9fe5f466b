"""The engine's events as a completion, whole or in chunks."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from cutaway_engine import Event, Finished, Logprob, Token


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
    usage["completion_tokens"] += sum(other.stats.completion_tokens for other in finished.others)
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


def _choice(index: int, finished: Finished, tokens: Sequence[Token]) -> dict[str, Any]:
    calls, reason, unread = _ending(finished)
    message: dict[str, Any] = {"role": "assistant", "content": finished.text + unread}
    if finished.reasoning:
        message["reasoning_content"] = finished.reasoning
    if calls:
        message |= {"tool_calls": calls, "content": message["content"] or None}
    own = [token for token in tokens if token.sample == index]
    return {"index": index, "message": message, "logprobs": _logprobs(own), "finish_reason": reason}


def completion(model: str, finished: Finished, tokens: Sequence[Token]) -> dict[str, Any]:
    choices = [_choice(index, sample, tokens) for index, sample in enumerate(finished.samples)]
    return _head(model, "chat.completion") | {"choices": choices} | _figures(finished)


class Chunks:
    """One streamed completion."""

    def __init__(self, model: str, samples: int, *, with_usage: bool) -> None:
        self._head = _head(model, "chat.completion.chunk")
        self._with_usage = with_usage
        self._unopened = range(samples)

    def _chunk(
        self, index: int, delta: dict[str, Any], tokens: Sequence[Token] = (), reason: str | None = None
    ) -> dict[str, Any]:
        choice = {"index": index, "delta": delta, "logprobs": _logprobs(tokens), "finish_reason": reason}
        return self._head | {"choices": [choice]}

    def _end(self, index: int, finished: Finished) -> Iterator[dict[str, Any]]:
        calls, reason, unread = _ending(finished)
        if unread:
            yield self._chunk(index, {"content": unread})
        for number, call in enumerate(calls):
            yield self._chunk(index, {"tool_calls": [{"index": number} | call]})
        yield self._chunk(index, {}, reason=reason)

    def of(self, event: Event) -> Iterator[dict[str, Any]]:
        yield from (self._chunk(index, {"role": "assistant", "content": ""}) for index in self._unopened)
        self._unopened = range(0)
        if isinstance(event, Token) and (event.text or event.reasoning or event.logprob):
            thought = {"reasoning_content": event.reasoning} if event.reasoning else {}
            yield self._chunk(event.sample, {"content": event.text} | thought, [event])
        elif isinstance(event, Finished):
            for index, sample in enumerate(event.samples):
                yield from self._end(index, sample)
            if self._with_usage:
                yield self._head | {"choices": []} | _figures(event)
