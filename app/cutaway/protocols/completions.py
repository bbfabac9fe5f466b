"""OpenAI's completions: a text to go on from, or with `suffix` a gap to fill."""

import time
import uuid
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Annotated

from pydantic import BeforeValidator, StrictInt

from cutaway_engine import Event, Finished, Message, Request, RequestError, Token

from ..records import Truthy
from .chat_completions.response import figures
from .wire import Json, Limit, ReplyBody, Stops, StreamOptions, Writer, read_body

_WAYS_OUT = {"prompt": "prompt must be one string. Token ids, and several prompts at once, are not read."}


class CompletionsBody(ReplyBody):
    """A request as a client sends it."""

    prompt: Annotated[
        str, BeforeValidator(lambda given: given[0] if isinstance(given, list) and len(given) == 1 else given)
    ]
    suffix: str = ""
    max_tokens: Limit = 16
    n: int = 1
    stop: Stops = ()
    echo: Truthy = False
    logprobs: StrictInt | None = None
    stream_options: StreamOptions = StreamOptions()

    def _request(self) -> Request:
        if self.echo and self.logprobs is not None:
            raise RequestError("The prompt's own logprobs are not given. Leave out echo, or logprobs.")
        return Request(
            messages=(Message("user", self.prompt),),
            raw=True,
            suffix=self.suffix or None,
            rotates=False,
            max_tokens=self.max_tokens,
            n=self.n,
            stop=self.stop,
            top_logprobs=self.logprobs,
        )

    def writer(self, model: str, prompt_tokens: int) -> Writer:
        return _CompletionText(self, model)


def read(body: object) -> CompletionsBody:
    return read_body(CompletionsBody, body, _WAYS_OUT)


def _logprobs(tokens: Sequence[Token], offset: int) -> Json | None:
    if not (chosen := [token.logprob for token in tokens if token.logprob]):
        return None
    return {
        "tokens": [entry.piece for entry in chosen],
        "token_logprobs": [entry.logprob for entry in chosen],
        "top_logprobs": [
            {entry.piece: entry.logprob for entry in reversed(token.top_logprobs)} for token in tokens
        ],
        "text_offset": list(accumulate((len(entry.piece) for entry in chosen[:-1]), initial=offset)),
    }


class _CompletionText(Writer):
    """One completion, as it is written."""

    def __init__(self, body: CompletionsBody, model: str) -> None:
        self._body = body
        self._head = {
            "id": f"cmpl-{uuid.uuid4().hex}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": model,
        }
        self._echo = body.prompt if body.echo else ""
        self._tokens: list[list[Token]] = [[] for _ in range(body.n)]
        self._offsets = [len(body.prompt)] * body.n
        self._whole: Json = {}

    def _choice(self, index: int, text: str, logprobs: Json | None = None, reason: str | None = None) -> Json:
        return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}

    def opening(self) -> list[Json]:
        return [self._head | {"choices": [self._choice(index, self._echo)]} for index in range(self._body.n)]

    def _end(self, finished: Finished) -> Iterator[Json]:
        choices = []
        for index, sample in enumerate(finished.samples):
            logprobs = _logprobs(self._tokens[index], len(self._body.prompt))
            choices.append(self._choice(index, self._echo + sample.text, logprobs, sample.reason))
            yield self._head | {"choices": [self._choice(index, "", reason=sample.reason)]}
        self._whole = self._head | {"choices": choices} | figures(finished)
        if self._body.stream_options.include_usage:
            yield self._head | {"choices": []} | figures(finished)

    def of(self, event: Event) -> Iterator[Json]:
        if isinstance(event, Token) and (event.text or event.logprob):
            logprobs = _logprobs([event], self._offsets[event.sample])
            self._tokens[event.sample].append(event)
            self._offsets[event.sample] += len(event.logprob.piece) if event.logprob else 0
            yield self._head | {"choices": [self._choice(event.sample, event.text, logprobs)]}
        elif isinstance(event, Finished):
            yield from self._end(event)

    def whole(self) -> Json:
        return self._whole
