"""One reply: its sampler, and its tokens as events."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..cache.window import Window
from ..events import Finished, FinishReason, Logprob, Rewind, Stats, ThoughtCutReason, Token
from ..models.load import Model
from ..request import Request, ToolCall
from ..text.reader import ReplyReader
from .prefill import Tally
from .sampling import Choice, Sampler

if TYPE_CHECKING:
    from llguidance import LLMatcher


@dataclass(frozen=True, slots=True)
class _Released:
    """What one token added to a reply."""

    text: int  # characters
    reasoning: int
    is_thought: bool
    is_held: bool  # all of its text is still to come


class Reply:
    """Owns one sample's sampler and text, and knows when it is over."""

    def __init__(
        self, model: Model, window: Window, request: Request, seed: int, sample: int, matcher: "LLMatcher | None"
    ) -> None:
        self._model = model
        self._request = request
        self.sample = sample
        self.written = window.reply.ids[window.header :]  # with any tokens that it goes on from
        self.first_own = len(self.written)
        # A reply's own tokens, if they are given, are replayed: a character or a marker may be half written.
        self._replayed_from = self.first_own if request.written is None else 0
        self._known = window.reply.ids[: window.header + self._replayed_from]
        self._most = request.max_tokens if request.rotates else min(request.max_tokens, window.size - window.used)
        self.left = self._most
        self.text = ""
        self.sampler = Sampler(request.sampling, seed, request.top_logprobs, sample)
        if request.next_token is not None:
            self.sampler.forced[len(self.written)] = request.next_token
        self.reasoning = ""
        self._released: list[_Released] = []
        self.reasoning_tokens = 0
        self.thought_cut: ThoughtCutReason | None = None
        self.loops_escaped = 0
        self.ended_in_loop = False
        self._rewound = 0
        self._start_reading()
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

    @property
    def is_thinking(self) -> bool:
        return self._sorter.is_reasoning

    @property
    def part(self) -> tuple[bool, bool, int]:
        """It changes as a thought or a call begins or ends."""
        return self.is_thinking, self._sorter.in_call, len(self._sorter.calls)

    @property
    def is_between_pieces(self) -> bool:
        return self._reader.is_between_pieces

    @property
    def tokens_in_last_piece(self) -> int:
        """A character can take several tokens, of which only the last releases any text."""
        count = 1
        while count < len(self._released) and self._released[-count - 1].is_held:
            count += 1
        return count

    @property
    def is_forced(self) -> bool:
        """Whether its next token is settled."""
        return len(self.written) in self.sampler.forced

    def force(self, tokens: Sequence[int]) -> None:
        self.sampler.forced |= dict(enumerate(tokens, len(self.written)))

    def cut_thought(self, reason: ThoughtCutReason) -> None:
        self.thought_cut = reason
        self._sorter.never_show(self._model.template_for(self._request).habits.reasoning.closer)

    def _start_reading(self) -> None:
        """With a reader that has seen all that is written."""
        request = self._request
        has_answer = request.resume and request.written is None and bool(request.messages[-1].content)
        template = self._model.template_for(request)
        self._reader = ReplyReader(self._model.vocabulary, template, request, self._known, has_answer)
        self._sorter = self._reader.sorter
        if self.thought_cut:
            self.cut_thought(self.thought_cut)
        for token in self.written[self._replayed_from :]:
            self._reader.add(token)

    def take_back(self, length: int) -> Rewind:
        """Go back to so many tokens, which must be within the present thought or answer."""
        gone = self._released[length - self.first_own :]
        text = sum(token.text for token in gone)
        reasoning = sum(token.reasoning for token in gone)
        if gone:
            del self.written[length:], self._released[-len(gone) :]
            self.text = self.text[: len(self.text) - text]
            self.reasoning = self.reasoning[: len(self.reasoning) - reasoning]
            self.reasoning_tokens -= sum(token.is_thought for token in gone)
            self.left += len(gone)
            self._rewound += len(gone)
            self._read_again()
        return Rewind(tokens=len(gone), text=text, reasoning=reasoning, sample=self.sample)

    def _read_again(self) -> None:
        """Calls that have ended keep their ids, and a schema follows the new reader."""
        old = self._reader
        self._start_reading()
        self._reader.call_stream = old.call_stream
        self._sorter.takes_calls = old.sorter.takes_calls
        if self.sampler.constraint:
            self.sampler.constraint.text = self._sorter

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
        has_its_call = self._request.one_call and self._sorter.calls
        if token in vocabulary.end_tokens or self._sorter.stopped or closes_gap or has_its_call:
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
        was_thinking = self.is_thinking and not self.is_forced
        self.written.append(choice.id)
        self.left -= 1
        self._last_at = time.perf_counter() - self._request.arrived - paused_seconds
        self._first_at = self._first_at or self._last_at
        if self.sampler.constraint:
            self.sampler.constraint.take(choice.id)
        reasoning, text = self._release(choice.id)
        self.reasoning += reasoning
        self.text += text
        is_held = not (text or reasoning or self.is_between_pieces)
        self._released.append(_Released(len(text), len(reasoning), was_thinking and self.is_thinking, is_held))
        self.reasoning_tokens += self._released[-1].is_thought
        return Token(
            id=choice.id,
            text=text,
            reasoning=reasoning,
            at_s=self._last_at,
            drafted=tally.drafted,
            accepted=tally.accepted,
            logprob=None if self._request.top_logprobs is None else self._logprob(choice.id, choice.logprob),
            top_logprobs=tuple(self._logprob(*candidate) for candidate in choice.top),
            sample=self.sample,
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
            decode_tps=(count + self._rewound - 1) / writing if writing else 0.0,
            seed=self.sampler.seed,
            reasoning_tokens=self.reasoning_tokens,
            thought_cut=self.thought_cut,
            loops_escaped=self.loops_escaped,
            rewound_tokens=self._rewound,
            ended_in_loop=self.ended_in_loop,
        )
        return Finished(
            reason=self._reason or "cancelled",
            text=self.text,
            reasoning=self.reasoning,
            stats=stats,
            tool_calls=self.calls,
            stop=self._sorter.stopped,
        )
