"""The engine's events as a message, whole or as a stream."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import replace

from cutaway_engine import Event, Finished

from ..blocks import BlockWriter, ContentBlock
from ..wire import Failure, Json

_ERROR_KINDS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_NOT_USED = {"stop_details": None, "container": None}
_SIGNATURE = "local"  # clients drop a thinking block that has none
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


def error_body(failure: Failure) -> Json:
    kind = _ERROR_KINDS.get(failure.status, "api_error" if failure.status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": failure.message}, "request_id": None}


def _content(block: ContentBlock) -> Json:
    if block.kind == "call":
        return {
            "type": "tool_use",
            "id": f"toolu_{block.call_id}",
            "name": block.name,
            "caller": {"type": "direct"},
            "input": json.loads(block.text or "{}"),
        }
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": _SIGNATURE if block.text else ""}
    return {"type": "text", "text": block.text, "citations": []}  # the Vercel AI SDK rejects null


def _usage(prompt: int, reused: int, written: int, thought: int = 0) -> Json:
    """Here the input does not include what came from the cache."""
    return {
        "input_tokens": prompt - reused,
        "cache_read_input_tokens": reused,
        "cache_creation_input_tokens": 0,
        "output_tokens": written,
        "output_tokens_details": {"thinking_tokens": thought},
        **dict.fromkeys(("cache_creation", "inference_geo", "server_tool_use", "service_tier")),
    }


class MessageWriter(BlockWriter):
    """One message, as it is written."""

    def __init__(self, model: str, prompt_tokens: int, max_tokens: int, *, shows_thoughts: bool) -> None:
        super().__init__()
        self._head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
        self._prompt_tokens = prompt_tokens
        self._max_tokens = max_tokens
        self._shows_thoughts = shows_thoughts

    def of(self, event: Event) -> Iterator[Json]:
        if self._max_tokens:
            yield from super().of(event)
        elif isinstance(event, Finished):
            stats = replace(event.stats, completion_tokens=0, reasoning_tokens=0)
            yield from super().of(Finished(reason="length", text="", reasoning="", stats=stats))

    def _is_hidden(self, block: ContentBlock) -> bool:
        return block.kind == "reasoning" and not self._shows_thoughts

    def opening(self) -> list[Json]:
        empty: Json = {
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            **_NOT_USED,
            "usage": _usage(self._prompt_tokens, 0, 0),
        }
        return [{"type": "message_start", "message": self._head | empty}]

    def _start(self, block: ContentBlock) -> list[Json]:
        return [{"type": "content_block_start", "index": block.index, "content_block": _content(block)}]

    def _delta(self, block: ContentBlock, kind: str, field: str, text: str) -> Json:
        return {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, field: text}}

    def _grow(self, block: ContentBlock, text: str) -> list[Json]:
        return [] if self._is_hidden(block) else [self._delta(block, *_DELTAS[block.kind], text)]

    def _stop(self, block: ContentBlock) -> list[Json]:
        signed = (
            [self._delta(block, "signature_delta", "signature", _SIGNATURE)] if block.kind == "reasoning" else []
        )
        return [*signed, {"type": "content_block_stop", "index": block.index}]

    def _ending(self) -> Json:
        finished = self.finished
        if finished.reason == "length":
            is_full = finished.stats.completion_tokens < self._max_tokens
            reason = "model_context_window_exceeded" if is_full else "max_tokens"
        else:
            reason = "tool_use" if self.has_calls else "stop_sequence" if finished.stop else "end_turn"
        return {
            "stop_reason": reason,
            "stop_sequence": finished.stop if reason == "stop_sequence" else None,
            **_NOT_USED,
        }

    def _used(self) -> Json:
        stats = self.finished.stats
        return _usage(stats.prompt_tokens, stats.reused_tokens, stats.completion_tokens, stats.reasoning_tokens)

    def _end(self) -> list[Json]:
        return [{"type": "message_delta", "delta": self._ending(), "usage": self._used()}, {"type": "message_stop"}]

    def whole(self) -> Json:
        content = [
            _content(block) | ({"thinking": ""} if self._is_hidden(block) else {})
            for block in self.blocks
            if self.is_whole(block)
        ]
        return self._head | self._ending() | {"content": content, "usage": self._used()}

    def failure(self, failure: Failure) -> Json:
        return error_body(failure)

    def frame(self, event: Json) -> str:
        return f"event: {event['type']}\n{super().frame(event)}"

    def ping(self) -> str:
        return self.frame({"type": "ping"})
