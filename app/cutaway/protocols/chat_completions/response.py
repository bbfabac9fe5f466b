"""The engine's events as a completion, whole or in chunks."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from cutaway_engine import CallPart, Event, Finished, Token

from ..logprobs import entries_of
from ..wire import Json, Writer


def _logprobs(tokens: Sequence[Token]) -> dict[str, Any] | None:
    return {"content": entries, "refusal": None} if (entries := entries_of(tokens)) else None


def _head(model: str, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": model}


def figures(finished: Finished) -> dict[str, Any]:
    stats = asdict(finished.stats)
    usage = {name: stats.pop(name) for name in ("prompt_tokens", "completion_tokens")}
    usage["completion_tokens"] += sum(other.stats.completion_tokens for other in finished.others)
    usage["total_tokens"] = sum(usage.values())
    usage["prompt_tokens_details"] = {"cached_tokens": finished.stats.reused_tokens}
    thought = sum(sample.stats.reasoning_tokens for sample in finished.samples)
    usage["completion_tokens_details"] = {"reasoning_tokens": thought}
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
    message: dict[str, Any] = {
        "role": "assistant",
        "content": finished.text + unread,
        "refusal": None,
        "annotations": [],
    }
    if finished.reasoning:
        message["reasoning_content"] = finished.reasoning
    if calls:
        message |= {"tool_calls": calls, "content": message["content"] or None}
    own = [token for token in tokens if token.sample == index]
    return {"index": index, "message": message, "logprobs": _logprobs(own), "finish_reason": reason}


def completion(model: str, finished: Finished, tokens: Sequence[Token]) -> dict[str, Any]:
    choices = [_choice(index, sample, tokens) for index, sample in enumerate(finished.samples)]
    return _head(model, "chat.completion") | {"choices": choices} | figures(finished)


class Chunks(Writer):
    """One completion, as it is written."""

    def __init__(self, model: str, samples: int, *, with_usage: bool) -> None:
        self._model = model
        self._head = _head(model, "chat.completion.chunk")
        self._with_usage = with_usage
        self._samples = samples
        self._call_ids: list[list[str]] = [[] for _ in range(samples)]
        self._weighed: list[Token] = []
        self._whole: Json = {}

    def _chunk(self, index: int, delta: Json, tokens: Sequence[Token] = (), reason: str | None = None) -> Json:
        choice = {"index": index, "delta": delta, "logprobs": _logprobs(tokens), "finish_reason": reason}
        return self._head | {"choices": [choice]}

    def _call(self, sample: int, part: CallPart) -> Json:
        ids = self._call_ids[sample]
        if part.id in ids:
            return {"index": ids.index(part.id), "function": {"arguments": part.arguments}}
        ids.append(part.id)
        function = {"name": part.name, "arguments": part.arguments}
        return {"index": len(ids) - 1, "id": part.id, "type": "function", "function": function}

    def _token(self, token: Token) -> Iterator[Json]:
        self._weighed += [token] if token.logprob else []
        if token.text or token.reasoning or token.logprob:
            thought = {"reasoning_content": token.reasoning} if token.reasoning else {}
            yield self._chunk(token.sample, {"content": token.text} | thought, [token])
        for part in token.calls:
            yield self._chunk(token.sample, {"tool_calls": [self._call(token.sample, part)]})

    def _end(self, finished: Finished) -> Iterator[Json]:
        self._whole = completion(self._model, finished, self._weighed)
        for index, sample in enumerate(finished.samples):
            _, reason, unread = _ending(sample)
            if unread:
                yield self._chunk(index, {"content": unread})
            yield self._chunk(index, {}, reason=reason)
        if self._with_usage:
            yield self._head | {"choices": []} | figures(finished)

    def opening(self) -> list[Json]:
        return [self._chunk(index, {"role": "assistant", "content": ""}) for index in range(self._samples)]

    def of(self, event: Event) -> Iterator[Json]:
        if isinstance(event, Token):
            yield from self._token(event)
        elif isinstance(event, Finished):
            yield from self._end(event)

    def whole(self) -> Json:
        return self._whole
