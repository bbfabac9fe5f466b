"""One reply: its sampler, and its tokens as events."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from ..cache.window import Window
from ..events import Finished, FinishReason, Logprob, Stats, Token
from ..models.load import Model
from ..request import Request, ToolCall
from ..text.reader import ReplyReader
from .prefill import Tally
from .sampling import Choice, Sampler

if TYPE_CHECKING:
    from llguidance import LLMatcher


def _make_reader(model: Model, window: Window, request: Request) -> ReplyReader:
    # A reply's own tokens, if they are given, are replayed afterwards: a character or a marker may be half written.
    known = window.reply.ids if request.written is None else window.reply.ids[: window.header]
    has_answer = request.resume and request.written is None and bool(request.messages[-1].content)
    reader = ReplyReader(model.vocabulary, model.template_for(request), request, known, has_answer)
    for token in request.written or ():
        reader.add(token)
    return reader


class Reply:
    """Owns one sample's sampler and text, and knows when it is over."""

    def __init__(
        self, model: Model, window: Window, request: Request, seed: int, sample: int, matcher: "LLMatcher | None"
    ) -> None:
        self._model = model
        self._request = request
        self._sample = sample
        self.written = window.reply.ids[window.header :]  # with any tokens that it goes on from
        self._most = request.max_tokens if request.rotates else min(request.max_tokens, window.size - window.used)
        self.left = self._most
        self.text = ""
        self.sampler = Sampler(request.sampling, seed, request.top_logprobs, sample)
        if request.next_token is not None:
            self.sampler.forced[len(self.written)] = request.next_token
        self._reader = _make_reader(model, window, request)
        self._sorter = self._reader.sorter
        self._reasoning = ""
        self._first_at = 0.0
        self._last_at = 0.0
        self._reason: FinishReason | None = None
        if matcher:
            self._constrain(matcher.deep_copy())

    @property
    def has_begun(self) -> bool:
        return self.left < self._most

    @property
    def is_over(self) -> bool:
        return self._reason is not None

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(self._reader.calls()) if self.is_over else ()

    def _constrain(self, matcher: "LLMatcher") -> None:
        from .constraints import Constraint

        vocabulary = self._model.vocabulary
        habits = self._model.template_for(self._request).habits
        request = self._request
        self._sorter.takes_calls &= bool(self._reader.call_format.opener)
        # An open block of reasoning is left to run; only a format with headers has to be led to its answer.
        lead = [] if self.written else vocabulary.encode(habits.reasoning.lead_in(""))
        call = vocabulary.encode(habits.calls.opener) if self._sorter.takes_calls else []
        self.sampler.constraint = Constraint(matcher, self._sorter, vocabulary.end_tokens, lead, call)
        if request.resume and (answer := request.messages[-1].content):
            self.sampler.constraint.take_answer(vocabulary.encode(vocabulary.escape(answer)))

    def _logprob(self, token: int, value: float) -> Logprob:
        return Logprob(id=token, piece=self._model.vocabulary.piece(token), logprob=value)

    def _release(self, token: int) -> tuple[str, str]:
        """The reasoning and the answer that a token lets out, with all that was held back if it is the last."""
        vocabulary = self._model.vocabulary
        closes_gap = self._request.suffix is not None and token in vocabulary.controls
        reasoning, text = ("", "") if closes_gap else self._reader.add(token)
        if token in vocabulary.end_tokens or self._sorter.stopped or closes_gap:
            self._reason = "stop"
        elif not self.left:
            self._reason = "length"
        else:
            return reasoning, text
        held_reasoning, held_text = self._sorter.finish(cut=self._reason == "length")
        if self._sorter.calls and self._reason == "stop":
            self._reason = "tool_calls"
        return reasoning + held_reasoning, text + held_text

    def take(self, choice: Choice, tally: Tally, paused_seconds: float) -> Token:
        self.written.append(choice.id)
        self.left -= 1
        self._last_at = time.perf_counter() - self._request.arrived - paused_seconds
        self._first_at = self._first_at or self._last_at
        if self.sampler.constraint:
            self.sampler.constraint.take(choice.id)
        reasoning, text = self._release(choice.id)
        self._reasoning += reasoning
        self.text += text
        return Token(
            id=choice.id,
            text=text,
            reasoning=reasoning,
            at_s=self._last_at,
            drafted=tally.drafted,
            accepted=tally.accepted,
            logprob=None if self._request.top_logprobs is None else self._logprob(choice.id, choice.logprob),
            top_logprobs=tuple(self._logprob(*candidate) for candidate in choice.top),
            sample=self._sample,
            calls=self._reader.call_parts(),
        )

    def finished(self, shared: Stats) -> Finished:
        """`shared` has the figures that all of a request's samples have in common."""
        count = self._most - self.left
        writing = self._last_at - self._first_at
        stats = replace(
            shared,
            completion_tokens=count,
            ttft_s=self._first_at,
            decode_tps=(count - 1) / writing if writing else 0.0,
            seed=self.sampler.seed,
        )
        return Finished(
            reason=self._reason or "cancelled",
            text=self.text,
            reasoning=self._reasoning,
            stats=stats,
            tool_calls=self.calls,
            stop=self._sorter.stopped,
        )
