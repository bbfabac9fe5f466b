"""One reply: the decode loop's tokens as events, and the figures at its end."""

import secrets
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..cache.entry import CacheEntry
from ..cache.planner import Plan, digest
from ..cache.window import Window
from ..events import CacheUse, Event, Eviction, Finished, FinishReason, Logprob, Stats, Token
from ..jobs.job import Job
from ..models.load import Model
from ..models.resident import Focus
from ..request import Message, Request, ToolCall
from ..text.reader import ReplyReader
from .decode import Decoder
from .prefill import CLOSING_TOKENS, Tally, checkpoints_for, prefill
from .sampling import Choice, Sampler
from .speculation import Drafter

if TYPE_CHECKING:
    from llguidance import LLMatcher


def _history_to_reread(entry: CacheEntry) -> int:
    window = entry.window
    has_history = len(window.spans) > 3  # the head, the question and the reply
    missing = window.position(window.question) - len(entry.kv_cache)
    return missing if has_history and missing > CLOSING_TOKENS else 0


def _make_reader(model: Model, window: Window, request: Request) -> ReplyReader:
    # A reply's own tokens, if they are given, are replayed afterwards: a character or a marker may be half written.
    known = window.reply.ids if request.written is None else window.reply.ids[: window.header]
    has_answer = request.resume and request.written is None and bool(request.messages[-1].content)
    reader = ReplyReader(model.vocabulary, model.template, request, known, has_answer)
    for token in request.written or ():
        reader.add(token)
    return reader


class Reply:
    """Owns one reply's text, from its prefill to its figures."""

    def __init__(self, model: Model, entry: CacheEntry, plan: Plan, request: Request, job: Job[Finished]) -> None:
        self._model = model
        self._entry = entry
        self._request = request
        self._job = job
        self._dropped = plan.keep - plan.reusable
        reason = entry.follow(plan)
        window = entry.window
        self._prompt_tokens = window.total
        self._reused = len(entry.kv_cache)
        self._reused_from = entry.source if self._reused else None
        self._tally = Tally(reread_tokens=_history_to_reread(entry))
        self._reread_reason = reason if self._tally.reread_tokens else None
        self.sampler = Sampler(request.sampling, secrets.randbelow(2**31), request.top_logprobs)
        if request.next_token is not None:
            self.sampler.forced[len(window.reply.ids) - window.header] = request.next_token
        self._reader = _make_reader(model, window, request)
        self._sorter = self._reader.sorter
        self._calls: list[ToolCall] = []
        self.focus: Focus | None = None
        self._text = ""
        self._reasoning = ""
        self._count = 0
        self._first_at = 0.0
        self._last_at = 0.0
        self._reason: FinishReason | None = None

    def constrain(self, matcher: "LLMatcher") -> None:
        from .constraints import Constraint

        vocabulary = self._model.vocabulary
        habits = self._model.template.habits
        request = self._request
        self._sorter.takes_calls &= bool(self._reader.call_format.opener)
        # An open block of reasoning is left to run; only a format with headers has to be led to its answer.
        begun = len(self._entry.window.reply.ids) > self._entry.window.header
        lead = vocabulary.encode(habits.reasoning.lead_in("")) if not begun else []
        call = vocabulary.encode(habits.calls.opener) if self._sorter.takes_calls else []
        self.sampler.constraint = Constraint(matcher, self._sorter, vocabulary.end_tokens, lead, call)
        if request.resume and (answer := request.messages[-1].content):
            self.sampler.constraint.take_answer(vocabulary.encode(vocabulary.escape(answer)))

    def _use(self) -> CacheUse:
        return self._entry.use(self._model.forecast.cache.at(self._entry.window.size))

    def _steps(self, make_drafter: Callable[[], Drafter]) -> Iterator[Event | Choice]:
        entry = self._entry
        if self._dropped:
            yield Eviction(tokens=self._dropped)
        logits = yield from prefill(
            entry.kv_cache,
            entry.unread(),
            self._tally,
            checkpoints_for(entry),
            patient=self._request.background,
        )
        yield from Decoder(entry, self.sampler, make_drafter(), self._request.max_tokens, self._tally).decode(
            logits
        )

    def events(self, make_drafter: Callable[[], Drafter]) -> Iterator[Event]:
        shown = 0.0
        for step in self._steps(make_drafter):
            yield self._token(step) if isinstance(step, Choice) else step
            if (now := time.perf_counter()) - shown > 0.03 or not isinstance(step, Choice):
                shown = now
                yield self._use()
            if self._reason or self._job.stopped:
                break
            self.sampler.sampling = self._job.sampling or self.sampler.sampling
        window = self._entry.window
        self._entry.kv_cache.rewind(window.used)  # a draft that ran past the end
        before = self._request.messages[-1].content if self._request.resume else ""
        window.digests.append(digest(window.digests[-1], Message("assistant", before + self._text)))
        yield self._use()

    def _logprob(self, token: int, value: float) -> Logprob:
        return Logprob(id=token, piece=self._model.vocabulary.piece(token), logprob=value)

    def _token(self, choice: Choice) -> Token:
        vocabulary = self._model.vocabulary
        self._count += 1
        self._last_at = time.perf_counter() - self._request.arrived - self._job.paused_seconds
        self._first_at = self._first_at or self._last_at
        ids = self._entry.window.reply.ids
        ends = choice.id in vocabulary.end_tokens
        self.focus = Focus(choice.logits, ids, self._entry.window.header, len(ids) - 1)
        if self.sampler.constraint:
            self.sampler.constraint.take(choice.id)
        reasoning, text = self._reader.add(choice.id)
        if ends or self._sorter.stopped:
            self._reason = "stop"
        elif self._count == self._request.max_tokens:
            self._reason = "length"
        if self._reason:
            held_reasoning, held_text = self._sorter.finish(cut=self._reason == "length")
            reasoning = reasoning + held_reasoning
            text = text + held_text
            self._calls = self._reader.calls()
            if self._calls and self._reason == "stop":
                self._reason = "tool_calls"
        self._reasoning += reasoning
        self._text += text
        return Token(
            id=choice.id,
            text=text,
            reasoning=reasoning,
            at_s=self._last_at,
            drafted=self._tally.drafted,
            accepted=self._tally.accepted,
            logprob=None if self._request.top_logprobs is None else self._logprob(choice.id, choice.logprob),
            top_logprobs=tuple(self._logprob(*candidate) for candidate in choice.top),
        )

    def finished(self, weight_bytes: int, speculation: str) -> Finished:
        tally = self._tally
        entry = self._entry
        writing = self._last_at - self._first_at
        stats = Stats(
            prompt_tokens=self._prompt_tokens,
            completion_tokens=self._count,
            ttft_s=self._first_at,
            prefill_tokens=tally.prefill_tokens,
            prefill_tps=tally.prefill_tokens / tally.prefill_seconds if tally.prefill_tokens else 0.0,
            decode_passes=tally.passes,
            decode_tps=(self._count - 1) / writing if writing else 0.0,
            cache_tokens=len(entry.kv_cache),
            cache_bytes=entry.kv_cache.nbytes,
            evicted_tokens=entry.window.total - entry.window.used,
            weight_bytes=weight_bytes,
            drafted_tokens=tally.drafted,
            accepted_tokens=tally.accepted,
            reused_tokens=self._reused,
            reused_from=self._reused_from,
            reread_tokens=tally.reread_tokens,
            reread_reason=self._reread_reason or ("rotation" if tally.reread_tokens else None),
            rotation="shift" if self._model.layout.shifts else "reread",
            speculation=speculation,
            seed=self.sampler.seed,
        )
        return Finished(
            reason=self._reason or "cancelled",
            text=self._text,
            reasoning=self._reasoning,
            stats=stats,
            tool_calls=tuple(self._calls),
        )
