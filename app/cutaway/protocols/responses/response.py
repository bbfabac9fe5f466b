"""The engine's events as a response, whole or as a stream."""

import itertools
import json
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..blocks import BlockWriter, ContentBlock
from ..logprobs import entries_of
from ..wire import Failure, Json

_PREFIXES = {"reasoning": "rs", "text": "msg", "call": "fc"}


@dataclass(frozen=True, slots=True)
class Callee:
    """A tool as the client knows it."""

    name: str
    namespace: str = ""
    takes_free_text: bool = False
    is_strict: bool = False


def _part(block: ContentBlock) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": entries_of(block.tokens, [])}


def _summary(block: ContentBlock) -> Json:
    """A local model's thought is no secret, so it is its own summary."""
    return {"type": "summary_text", "text": block.text}


def _free_text(arguments: str) -> str:
    with suppress(ValueError, LookupError):
        return str(json.loads(arguments)["input"])
    return arguments


class ResponseWriter(BlockWriter):
    """One response, as it is written."""

    def __init__(
        self, model: str, settings: Json, callees: Mapping[str, Callee], remember: Callable[[Json], None] | None
    ) -> None:
        super().__init__()
        self._remember = remember
        self._summarises = bool(settings["reasoning"]["summary"])
        self._id = uuid.uuid4().hex
        self._callees = callees
        self._numbers = itertools.count()
        self._head: Json = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "completed_at": None,
            "background": False,
            "service_tier": "default",
            "usage": None,
            **settings,
        }

    def _callee(self, block: ContentBlock) -> Callee:
        return self._callees.get(block.name, Callee(block.name))

    def _item_id(self, block: ContentBlock) -> str:
        return f"{_PREFIXES[block.kind]}_{self._id}{block.index}"

    def _call(self, block: ContentBlock) -> Json:
        callee = self._callee(block)
        call: Json = {"call_id": f"call_{block.call_id}", "name": callee.name}
        call |= {"namespace": callee.namespace} if callee.namespace else {}
        if callee.takes_free_text:
            return call | {"type": "custom_tool_call", "input": _free_text(block.text)}
        return call | {"type": "function_call", "arguments": block.text}

    def _item(self, block: ContentBlock) -> Json:
        is_last = block is self.blocks[-1]
        is_cut = is_last and (
            self.finished.reason == "length" or (self.finished.reason != "cancelled" and not self.is_whole(block))
        )
        status = "in_progress" if not block.text else "incomplete" if is_cut else "completed"
        item: Json = {"id": self._item_id(block), "status": status}
        if block.kind == "call":
            return item | self._call(block)
        item["content"] = [_part(block)] if block.text else []
        return item | (
            {"type": "reasoning", "summary": [_summary(block)] if self._summarises and block.text else []}
            if block.kind == "reasoning"
            else {"type": "message", "role": "assistant"}
        )

    def _about(self, block: ContentBlock, kind: str, **fields: object) -> Json:
        place = {} if block.kind == "call" else {"summary_index" if "summary" in kind else "content_index": 0}
        return {
            "type": f"response.{kind}",
            "item_id": self._item_id(block),
            "output_index": block.index,
            **place,
            **fields,
        }

    def _of_summary(self, block: ContentBlock, kind: str, **fields: object) -> list[Json]:
        is_wanted = self._summarises and block.kind == "reasoning"
        return [self._about(block, f"reasoning_summary_{kind}", **fields)] if is_wanted else []

    def _whole_item(self, block: ContentBlock, kind: str) -> Json:
        return {"type": f"response.output_item.{kind}", "output_index": block.index, "item": self._item(block)}

    def opening(self) -> list[Json]:
        return [{"type": f"response.{kind}", "response": dict(self._head)} for kind in ("created", "in_progress")]

    def _start(self, block: ContentBlock) -> list[Json]:
        parts = [] if block.kind == "call" else [self._about(block, "content_part.added", part=_part(block))]
        return [
            self._whole_item(block, "added"),
            *parts,
            *self._of_summary(block, "part.added", part=_summary(block)),
        ]

    def _grow(self, block: ContentBlock, text: str) -> list[Json]:
        if block.kind == "call":
            return (
                []
                if self._callee(block).takes_free_text
                else [self._about(block, "function_call_arguments.delta", delta=text)]
            )
        if block.kind == "reasoning":
            return [
                self._about(block, "reasoning_text.delta", delta=text),
                *self._of_summary(block, "text.delta", delta=text),
            ]
        return [self._about(block, "output_text.delta", delta=text, logprobs=entries_of(self.fresh_tokens, []))]

    def _last_words(self, block: ContentBlock) -> list[Json]:
        if block.kind != "call":
            done = self._about(
                block, f"{_part(block)['type']}.done", text=block.text, logprobs=entries_of(block.tokens, [])
            )
            return [
                done,
                self._about(block, "content_part.done", part=_part(block)),
                *self._of_summary(block, "text.done", text=block.text),
                *self._of_summary(block, "part.done", part=_summary(block)),
            ]
        if not self._callee(block).takes_free_text:
            return [
                self._about(
                    block, "function_call_arguments.done", arguments=block.text, name=self._callee(block).name
                )
            ]
        text = _free_text(block.text)
        return [
            self._about(block, "custom_tool_call_input.delta", delta=text),
            self._about(block, "custom_tool_call_input.done", input=text),
        ]

    def _stop(self, block: ContentBlock) -> list[Json]:
        return [*self._last_words(block), self._whole_item(block, "done")]

    def _end(self) -> list[Json]:
        self._head["completed_at"] = None if self.finished.reason == "length" else int(time.time())
        response = self.whole()
        if self._remember:
            self._remember(response)
        return [{"type": f"response.{response['status']}", "response": response}]

    def whole(self) -> Json:
        stats = self.finished.stats
        is_cut = self.finished.reason == "length"
        return self._head | {
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": list(map(self._item, self.blocks)),
            "usage": {
                "input_tokens": stats.prompt_tokens,
                "input_tokens_details": {"cached_tokens": stats.reused_tokens, "cache_write_tokens": 0},
                "output_tokens": stats.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": stats.reasoning_tokens},
                "total_tokens": stats.prompt_tokens + stats.completion_tokens,
            },
        }

    def failure(self, failure: Failure) -> Json:
        error = {
            "code": failure.code or ("server_error" if failure.status >= 500 else "invalid_prompt"),
            "message": failure.message,
        }
        return {"type": "response.failed", "response": self._head | {"status": "failed", "error": error}}

    def frame(self, event: Json) -> str:
        return f"event: {event['type']}\n{super().frame(event | {'sequence_number': next(self._numbers)})}"

    def ping(self) -> str:
        """Codex hears only events, and not comments."""
        return super().ping() if self.blocks else self.frame(self.opening()[-1])
