"""Another OpenAI-compatible server, answering in place of the engine."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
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
from .dialect import Dialect, is_too_long

_CONNECT_SECONDS = 30
_SILENCE_SECONDS = 600  # a large model may take minutes to load, or to read a prompt
_BYTES_A_TOKEN = 3  # on the safe side, since the server's tokenizer is not here
_TOKENS_A_PICTURE = 1200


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


def _complaint(text: str) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        body = json.loads(text)
        error = body.get("error") or body.get("detail") or body
        text = error["message"] if isinstance(error, dict) else error
    return " ".join(str(text).split())[:300].rstrip(".") or "no reason given"


def _size(message: Message) -> int:
    return (
        len(message.content.encode(errors="replace")) // _BYTES_A_TOKEN
        + 4
        + _TOKENS_A_PICTURE * len(message.pictures)
    )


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


class _Refusal(Exception):
    """A server would not take a request."""

    def __init__(self, status: int, text: str) -> None:
        self.status = status
        self.text = text


def _post(server: RemoteServer, body: dict[str, Any], hang_up: HangUp) -> Iterator[dict[str, Any]]:
    url = f"{server.url}/chat/completions"
    headers = {"Authorization": f"Bearer {server.key}"} if server.key else {}
    timeout = (_CONNECT_SECONDS, _SILENCE_SECONDS, _CONNECT_SECONDS, _CONNECT_SECONDS)
    headers["Content-Type"] = "application/json"
    has_begun = False
    with (
        connect(url) as client,
        client.stream(
            "POST",
            url,
            content=json.dumps(body),
            headers=headers,
            timeout=timeout,
            extensions={"trace": hang_up.note},
        ) as reply,
    ):
        if reply.status_code != 200:
            raise _Refusal(reply.status_code, next(reply.iter_text(4096), ""))
        rest = b""
        for block in reply.iter_bytes():  # iter_lines would also break at separators that JSON leaves unescaped
            *lines, rest = (rest + block).split(b"\n")
            for line in lines:
                data = line.removeprefix(b"data:").strip() if line.startswith(b"data:") else b""
                if data == b"[DONE]":
                    return
                chunk = json.loads(data or "{}")
                if chunk.get("error") and not has_begun and is_too_long(data.decode()):  # LM Studio's way
                    raise _Refusal(400, data.decode())
                if chunk.get("error"):
                    raise AppError(f"{server.host} broke off: {_complaint(data.decode())}. Try again.")
                has_begun |= bool(chunk.get("choices"))
                yield chunk


def _memory_from(first: int) -> CacheUse:
    return CacheUse(
        window=0, pinned=0, turns=(), evicted=0, first_kept=first, cache_bytes=0, full_bytes=0, other_bytes=0
    )


def _chunks(dialect: Dialect, request: Request, hang_up: HangUp) -> Iterator[CacheUse | dict[str, Any]]:
    """The reply's chunks. What the server refuses is left out, or made to fit, and the request is sent again."""
    is_limited = True
    kept, first = _within(request, dialect.window)
    while True:
        yield _memory_from(first)
        try:
            yield from _post(dialect.server, dialect.body(_nudged(kept), limited=is_limited), hang_up)
            return
        except _Refusal as refusal:
            failure = AppError(
                f"{dialect.server.host} answered with HTTP {refusal.status}: {_complaint(refusal.text)}. "
                "Check it under Settings, Servers."
            )
            if refusal.status not in (400, 413, 422):
                raise failure from None
            if not is_too_long(refusal.text):
                if not dialect.learn_fields(request, _complaint(refusal.text), limited=is_limited):
                    raise failure from None
            elif is_limited:
                is_limited = False
            else:
                before = dialect.window
                dialect.learn_window(refusal.text, sum(map(_size, kept.messages)))
                shorter, first = _within(request, dialect.window)
                if len(shorter.messages) == len(kept.messages):
                    dialect.window = before  # one long message says nothing of the next
                    raise failure from None
                kept = shorter


def _nudged(request: Request) -> Request:
    """The API has no way to go on from half a reply."""
    if not request.resume:
        return request
    nudge = Message("user", "Go on from exactly where you stopped, repeating nothing.")
    return replace(request, messages=(*request.messages, nudge), resume=False, written=None)


def _gather_call(calls: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Parts of one call share its index. Some servers give every call the index 0, with an id of its own."""
    index = part.get("index")
    call_id = str(part.get("id") or "")
    call = next((call for call in reversed(calls) if index in (call["index"], None)), None)
    if call is None or (call_id and call["id"] and call_id != call["id"]):
        calls.append(call := {"index": index, "id": "", "name": "", "arguments": ""})
    call["id"] = call["id"] or call_id
    for name in ("name", "arguments"):
        call[name] += (part.get("function") or {}).get(name) or ""


def _call(parts: dict[str, str]) -> ToolCall:
    call = read_call(parts["name"], parts["arguments"])
    return replace(call, id=parts["id"] or call.id)


class Remote:
    """It reports only what can be measured from here: the wait, and the speed if the server counts its tokens."""

    def __init__(self, server: RemoteServer) -> None:
        self.server = server
        self._dialect = Dialect(server, server.window)

    def measure(self, request: Request) -> Job[Room]:
        sizes = list(map(_size, request.messages))
        pinned = sum(
            size for size, message in zip(sizes, request.messages, strict=True) if message.role == "system"
        )
        window = self._dialect.window
        job = _Relayed()
        kept, first = _within(request, window)
        room = Room(
            window=window,
            pinned=pinned,
            question=sizes[-1],
            left=window - sum(sizes),
            first_kept=first,
            kept=sum(map(_size, kept.messages)),
        )
        job.source = iter([room])
        return job

    def generate(self, request: Request) -> Job[Finished]:
        job = _Relayed()
        job.source = self._events(request, job)
        return job

    def _events(self, request: Request, job: Job[Finished]) -> Iterator[Event]:
        hang_up = HangUp()
        tokens: list[Token] = []
        calls: list[dict[str, Any]] = []
        usage: dict[str, Any] = {}
        reason: FinishReason | None = None
        try:
            for chunk in interruptible(_chunks(self._dialect, request, hang_up), lambda: job.stopped):
                if isinstance(chunk, CacheUse):
                    yield chunk
                    continue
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
                    _gather_call(calls, part)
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
        made = tuple(map(_call, calls)) if reason == "tool_calls" else ()
        yield Finished(
            reason=reason,
            text=text,
            reasoning=thought,
            stats=stats,
            tool_calls=made,
            unapplied=self._dialect.unapplied(request),
        )
