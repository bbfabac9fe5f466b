"""OpenAI's completions: a text to go on from, or with `suffix` a gap to fill."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Annotated

from pydantic import Field, StrictInt

from cutaway_engine import Event, Finished, Message, Request, RequestError, Sampling, Token

from ..records import Truthy
from .chat_completions.response import figures
from .unread import not_offered
from .wire import ONE_OR_MORE, Json, Limit, ReplyBody, Stops, StreamOptions, Writer, read_body

MOST_PROMPTS = 128
_WAYS_OUT = {
    "prompt": f"prompt must be a string, or a list of 1 to {MOST_PROMPTS} strings. Token ids are not read."
}


class CompletionsBody(ReplyBody):
    """A request as a client sends it."""

    prompt: Annotated[list[str], Field(min_length=1, max_length=MOST_PROMPTS), ONE_OR_MORE]
    suffix: str = ""
    max_tokens: Limit = 16
    n: int = 1
    stop: Stops = ()
    echo: Truthy = False
    logprobs: StrictInt | None = None
    stream_options: StreamOptions = StreamOptions()
    best_of: int | None = None

    def requests(self) -> list[Request]:
        first = self.request()
        return [replace(first, messages=(Message("user", prompt),)) for prompt in self.prompt]

    def _request(self) -> Request:
        if self.best_of not in (None, self.n):
            raise not_offered("best_of", "Ask for n, with logprobs, and choose among them.")
        if self.echo and self.logprobs is not None:
            raise RequestError("The prompt's own logprobs are not given. Leave out echo, or logprobs.")
        return Request(
            messages=(Message("user", self.prompt[0]),),
            raw=True,
            suffix=self.suffix or None,
            rotates=False,
            max_tokens=self.max_tokens,
            n=self.n,
            stop=self.stop,
            top_logprobs=self.logprobs,
        )

    def writer(self, model: str, prompt_tokens: int, sampling: Sampling) -> Writer:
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
        self._prompts = [prompt for prompt in body.prompt for _ in range(body.n)]  # for each choice
        self._echoes = [prompt if body.echo else "" for prompt in self._prompts]
        self._tokens: list[list[Token]] = [[] for _ in self._prompts]
        self._offsets = list(map(len, self._prompts))
        self._whole: Json = {}

    def _choice(self, index: int, text: str, logprobs: Json | None = None, reason: str | None = None) -> Json:
        return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}

    def opening(self) -> list[Json]:
        return [self._head | {"choices": [self._choice(index, echo)]} for index, echo in enumerate(self._echoes)]

    def _end(self, finished: Finished) -> Iterator[Json]:
        choices = []
        for index, sample in enumerate(finished.samples):
            logprobs = _logprobs(self._tokens[index], len(self._prompts[index]))
            choices.append(self._choice(index, self._echoes[index] + sample.text, logprobs, sample.reason))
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
