"""The engine's events as one object, or as a line for each."""

import json
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from cutaway_engine import Event, Finished, Token

from ..logprobs import entries_of
from ..wire import Failure, Json, Writer


def error_body(failure: Failure) -> Json:
    return {"error": failure.message}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


class OllamaWriter(Writer):
    """One reply, as it is written. A call is sent whole, at the end."""

    closing = ""
    media_type = "application/x-ndjson"

    def __init__(self, model: str, *, is_chat: bool) -> None:
        self._model = model
        self._is_chat = is_chat
        self._started = time.perf_counter()
        self._weighed: list[Token] = []
        self._whole: Json = {}

    def line(
        self, text: str = "", thought: str = "", tokens: Sequence[Token] = (), calls: Sequence[Json] = ()
    ) -> Json:
        said: Json = {"thinking": thought} if thought else {}
        if self._is_chat:
            said = {
                "message": {"role": "assistant", "content": text} | said | ({"tool_calls": calls} if calls else {})
            }
        else:
            said["response"] = text
        said |= {"logprobs": entries} if (entries := entries_of(tokens)) else {}
        return {"model": self._model, "created_at": datetime.now(UTC).isoformat(), **said, "done": False}

    def _end(self, finished: Finished) -> Iterator[Json]:
        stats = finished.stats
        calls = [
            {
                "id": f"call_{call.id}",
                "function": {"index": place, "name": call.name, "arguments": call.parsed_arguments()},
            }
            for place, call in enumerate(call for call in finished.tool_calls if not call.error)
        ]
        unread = "".join(call.arguments for call in finished.tool_calls if call.error)
        ending = {
            "done": True,
            "done_reason": "length" if finished.reason == "length" else "stop",
            "total_duration": _nanoseconds(time.perf_counter() - self._started),
            "load_duration": 0,
            "prompt_eval_count": stats.prompt_tokens,
            "prompt_eval_duration": _nanoseconds(
                stats.prefill_tokens / stats.prefill_tps if stats.prefill_tps else 0
            ),
            "eval_count": stats.completion_tokens,
            "eval_duration": _nanoseconds(stats.completion_tokens / stats.decode_tps if stats.decode_tps else 0),
        }
        self._whole = self.line(finished.text + unread, finished.reasoning, self._weighed, calls) | ending
        if calls or unread:
            yield self.line(unread, calls=calls)
        yield self.line() | ending

    def of(self, event: Event) -> Iterator[Json]:
        if isinstance(event, Token) and (event.text or event.reasoning or event.logprob):
            self._weighed += [event] if event.logprob else []
            yield self.line(event.text, event.reasoning, [event])
        elif isinstance(event, Finished):
            yield from self._end(event)

    def whole(self) -> Json:
        return self._whole

    def failure(self, failure: Failure) -> Json:
        return error_body(failure)

    def frame(self, event: Json) -> str:
        return f"{json.dumps(event)}\n"

    def ping(self) -> str:
        """These lines have no comments."""
        return self.frame(self.line())


def loaded(model: str, *, is_chat: bool) -> Json:
    """The answer to a request with nothing in it, which only asks for its model to be loaded."""
    return OllamaWriter(model, is_chat=is_chat).line() | {"done": True, "done_reason": "load"}
