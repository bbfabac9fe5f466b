"""Another OpenAI-compatible server, answering in place of the engine."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from cutaway_engine import (
    CacheUse,
    Event,
    Finished,
    FinishReason,
    HangUp,
    Job,
    Message,
    Request,
    Room,
    Stats,
    Token,
    ToolCall,
    connect,
    interruptible,
    read_call,
)

from ..errors import AppError
from ..settings import RemoteServer
from ..text import schemas

_CONNECT_SECONDS = 30
_SILENCE_SECONDS = 600  # a large model may take minutes to load, or to read a prompt
_BYTES_A_TOKEN = 3  # on the safe side, since the server's tokenizer is not here
_EXTRAS_OFF = {"top_k": 0, "min_p": 0, "repetition_penalty": 1}  # not OpenAI's, so sent only when in use


class _Relayed(Job[Any]):
    """A job whose events come from an iterator, on the thread that asks for them."""

    def __init__(self) -> None:
        super().__init__()
        self.source: Iterator[Event] = iter(())

    def __iter__(self) -> Iterator[Event]:
        try:
            for event in self.source:
                self._last = event
                yield event
        except Exception as error:
            self._error = error
        if self._error:
            raise self._error

    def pause(self) -> None:
        """A server cannot be paused."""

    def step(self) -> None:
        """Nor stepped."""


def _entry(message: Message) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": message.role, "content": message.content}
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


def _body(server: RemoteServer, request: Request) -> dict[str, Any]:
    sampling = asdict(request.sampling)
    body = {name: value for name, value in sampling.items() if value not in (None, {}, _EXTRAS_OFF.get(name))}
    body |= {"messages": list(map(_entry, request.messages)), "max_tokens": request.max_tokens}
    if server.model:
        body["model"] = server.model
    if request.tools:
        body["tools"] = request.tools
    if request.schema is not None:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": request.schema},
        }
    return body | {"stream": True, "stream_options": {"include_usage": True}}


def _complaint(text: str) -> str:
    try:
        error = json.loads(text)["error"]
        text = error["message"] if isinstance(error, dict) else error
    except (ValueError, LookupError, TypeError):
        pass
    return " ".join(str(text).split())[:300].rstrip(".") or "no reason given"


def _size(message: Message) -> int:
    return len(message.content.encode(errors="replace")) // _BYTES_A_TOKEN + 4


def _within(request: Request, window: int) -> tuple[Request, int]:
    """Without the oldest unpinned turns, and the message from which none is missing.

    They leave a quarter of the window at a time, so that the server can mostly reuse what it has read.
    """
    messages = request.messages
    starts = [place for place, message in enumerate(messages) if message.role == "user"] or [0]
    excess = sum(map(_size, messages)) + min(request.max_tokens, window // 4) - window
    excess = -(-excess // (window // 4)) * (window // 4)
    first = 0
    kept = list(messages[: starts[0]])
    for start, end in pairwise(starts):
        if excess > 0 and not any(message.pinned for message in messages[start:end]):
            excess = excess - sum(map(_size, messages[start:end]))
            first = end
        else:
            kept += messages[start:end]
    return replace(request, messages=(*kept, *messages[starts[-1] :])), first


def _chunks(server: RemoteServer, request: Request, hang_up: HangUp) -> Iterator[dict[str, Any]]:
    url = f"{server.url}/chat/completions"
    headers = {"Authorization": f"Bearer {server.key}"} if server.key else {}
    timeout = (_CONNECT_SECONDS, _SILENCE_SECONDS, _CONNECT_SECONDS, _CONNECT_SECONDS)
    content = json.dumps(_body(server, request))
    headers["Content-Type"] = "application/json"
    with (
        connect(url) as client,
        client.stream(
            "POST", url, content=content, headers=headers, timeout=timeout, extensions={"trace": hang_up.note}
        ) as reply,
    ):
        if reply.status_code != 200:
            reason = _complaint(next(reply.iter_text(4096), ""))
            raise AppError(
                f"{server.host} answered with HTTP {reply.status_code}: {reason}. Check it under Settings, Servers."
            )
        rest = b""
        for block in reply.iter_bytes():  # iter_lines would also break at separators that JSON leaves unescaped
            *lines, rest = (rest + block).split(b"\n")
            for line in lines:
                data = line.removeprefix(b"data:").strip() if line.startswith(b"data:") else b""
                if data == b"[DONE]":
                    return
                chunk = json.loads(data or "{}")
                if "error" in chunk:
                    raise AppError(f"{server.host} broke off: {_complaint(data.decode())}. Try again.")
                yield chunk


def _call(parts: dict[str, str]) -> ToolCall:
    call = read_call(parts["name"], parts["arguments"])
    return replace(call, id=parts["id"] or call.id)


class Remote:
    """It reports only what can be measured from here: the wait, and the speed if the server counts its tokens."""

    def __init__(self, server: RemoteServer) -> None:
        self.server = server

    def measure(self, request: Request) -> Job[Room]:
        sizes = list(map(_size, request.messages))
        pinned = sum(
            size for size, message in zip(sizes, request.messages, strict=True) if message.role == "system"
        )
        window = self.server.window
        job = _Relayed()
        job.source = iter([Room(window=window, pinned=pinned, question=sizes[-1], left=window - sum(sizes))])
        return job

    def generate(self, request: Request) -> Job[Finished]:
        job = _Relayed()
        job.source = self._events(request, job)
        return job

    def _events(self, request: Request, job: Job[Finished]) -> Iterator[Event]:
        request, first = _within(request, self.server.window)
        yield CacheUse(
            window=0, pinned=0, turns=(), evicted=0, first_kept=first, cache_bytes=0, full_bytes=0, other_bytes=0
        )
        hang_up = HangUp()
        if request.resume:  # the API has no way to go on from half a reply
            nudge = Message("user", "Go on from exactly where you stopped, repeating nothing.")
            request = replace(request, messages=(*request.messages, nudge), resume=False, written=None)
        tokens: list[Token] = []
        calls: dict[int, dict[str, str]] = {}
        usage: dict[str, Any] = {}
        reason: FinishReason | None = None
        try:
            for chunk in interruptible(_chunks(self.server, request, hang_up), lambda: job.stopped):
                usage = chunk.get("usage") or usage
                choice = (chunk.get("choices") or [{}])[0]
                delta = choice.get("delta") or {}
                text = delta.get("content") or ""
                thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
                if text + thought:
                    tokens.append(
                        Token(id=-1, text=text, reasoning=thought, at_s=time.perf_counter() - request.arrived)
                    )
                    yield tokens[-1]
                for part in delta.get("tool_calls") or ():
                    call = calls.setdefault(part.get("index", len(calls)), {"id": "", "name": "", "arguments": ""})
                    call["id"] = call["id"] or str(part.get("id") or "")
                    for name in ("name", "arguments"):
                        call[name] += (part.get("function") or {}).get(name) or ""
                if ending := choice.get("finish_reason"):
                    reason = "length" if ending == "length" else "tool_calls" if calls else "stop"
            counts = [int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens")]
        except InterruptedError:
            hang_up.now()
            reason = "cancelled"
            counts = [0, 0]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise AppError(
                f"{self.server.host} did not answer as an OpenAI-compatible server does. Check its address."
            ) from None
        if reason is None:
            raise AppError(
                f"{self.server.host} ended its answer before it was finished. Check the server, and try again."
            )
        writing = tokens[-1].at_s - tokens[0].at_s if tokens and not calls else 0
        stats = Stats(
            prompt_tokens=counts[0],
            completion_tokens=counts[1],
            ttft_s=tokens[0].at_s if tokens else 0.0,
            decode_tps=(counts[1] - 1) / writing if counts[1] and writing > 0.02 else 0.0,
        )
        text = "".join(token.text for token in tokens)
        thought = "".join(token.reasoning for token in tokens)
        if request.schema is not None and reason == "stop" and (fault := schemas.fault(text, request.schema)):
            raise AppError(f"{self.server.host} did not keep to the schema: {fault}. Use a local model for it.")
        made = tuple(map(_call, calls.values())) if reason == "tool_calls" else ()
        yield Finished(reason=reason, text=text, reasoning=thought, stats=stats, tool_calls=made)
