"""The job that writes a reply: admission, prefill, decode, and the figures at the end."""

import secrets
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial

import mlx.core as mx

from ..cache.entry import CacheEntry
from ..cache.fork import Fork
from ..cache.planner import Plan, digest
from ..events import CacheUse, Event, Eviction, Finished, Stats
from ..jobs.job import Job
from ..jobs.steps import Steps, until_stopped
from ..models.resident import Focus, ResidentModel
from ..request import Message, Request
from .batch import decode_together
from .decode import Decoder
from .drafters import drafter_for
from .prefill import CLOSING_TOKENS, Tally, checkpoints_for, prefill
from .reply import Reply
from .sampling import Choice
from .speculation import Costs, Drafter

_GAUGE_SECONDS = 0.03
Writing = Generator[Event | tuple[Reply, Choice], None, None]


def _history_to_reread(entry: CacheEntry) -> int:
    window = entry.window
    has_history = len(window.spans) > 3  # the head, the question and the reply
    missing = window.position(window.question) - len(entry.kv_cache)
    return missing if has_history and missing > CLOSING_TOKENS else 0


class Generation:
    """Owns one request's replies, and what they cost together."""

    def __init__(self, resident: ResidentModel, request: Request, job: Job[Finished], speculate: bool) -> None:
        self._speculate = speculate
        self._resident = resident
        self._request = request
        self._job = job
        self._replies: list[Reply] = []
        self._tally = Tally()
        self._stats = Stats()
        self._matcher = None
        if request.is_constrained:
            from .constraints import matcher_for  # llguidance is imported only when it is needed

            self._matcher = matcher_for(resident.model, request)

    def steps(self) -> Steps:
        yield from self._admitted(self._request, self._begin)
        for reply in self._replies:
            if not reply.is_over:  # its batch ran out of room, and a window rotates for one reply at a time
                yield from self._admitted(reply.rest(), partial(self._go_on, reply))
        if self._replies:
            first, *others = (reply.finished(self._figures()) for reply in self._replies)
            yield replace(first, others=tuple(others))

    def _admitted(self, request: Request, write: Callable[[CacheEntry, Plan], Writing]) -> Steps:
        pool = self._resident.pool
        planner = self._resident.planner(request)
        yield from until_stopped(pool.prepare(planner), self._job)
        if self._job.stopped:
            return
        with pool.lease(planner, request.max_tokens, self._job) as (entry, plan):
            entry.unsaved = True
            with closing(write(entry, plan)) as writing:
                yield from self._events(entry, writing)
            window = entry.window
            if request.n == 1:
                before = request.messages[-1].content if request.resume else ""
                window.digests.append(
                    digest(
                        window.digests[-1],
                        Message("assistant", before + self._replies[0].text, tool_calls=self._replies[0].calls),
                    )
                )
            self._stats = replace(
                self._stats,
                cache_tokens=len(entry.kv_cache),
                cache_bytes=entry.kv_cache.nbytes,
                evicted_tokens=window.total - window.used,
            )
            yield self._use(entry)

    def _use(self, entry: CacheEntry) -> CacheUse:
        return entry.use(self._resident.model.forecast.cache.at(entry.window.size))

    def _events(self, entry: CacheEntry, writing: Writing) -> Steps:
        job = self._job
        shown = 0.0
        for step in writing:
            if isinstance(step, tuple):
                reply, choice = step
                token = reply.take(choice, self._tally, job.paused_seconds)
                if self._request.owner == "person" and not token.sample:
                    self._resident.written = Focus(choice.logits, reply.written, 0, len(reply.written) - 1)
                yield token
            else:
                yield step
            for reply in self._replies:
                reply.sampler.sampling = job.sampling or reply.sampler.sampling
            if (now := time.perf_counter()) - shown > _GAUGE_SECONDS or not isinstance(step, tuple):
                shown = now
                yield self._use(entry)
            if job.stopped:
                return

    def _prefill(self, entry: CacheEntry, plan: Plan) -> Generator[Event, None, mx.array]:
        if dropped := plan.keep - plan.reusable:
            yield Eviction(tokens=dropped)
        patient = self._request.background
        return (
            yield from prefill(entry.kv_cache, entry.unread(), self._tally, checkpoints_for(entry), patient=patient)
        )

    def _begin(self, entry: CacheEntry, plan: Plan) -> Writing:
        request = self._request
        reason = entry.follow(plan)
        self._tally.reread_tokens = _history_to_reread(entry)
        self._stats = Stats(
            prompt_tokens=entry.window.total,
            reused_tokens=len(entry.kv_cache),
            reused_from=entry.source if len(entry.kv_cache) else None,
            reread_reason=reason if self._tally.reread_tokens else None,
        )
        seed = secrets.randbelow(2**31)
        self._replies = [
            Reply(self._resident.model, entry.window, request, seed, sample) for sample in range(request.n)
        ]
        for reply in self._replies:
            if self._matcher:
                reply.constrain(self._matcher.deep_copy())
        logits = yield from self._prefill(entry, plan)
        if request.n == 1:
            yield from self._alone(self._replies[0], entry, logits)
        elif entry.kv_cache.layout.shifts:  # so its layers are kinds that we know how to fork
            yield from self._together(entry, logits)

    def _go_on(self, reply: Reply, entry: CacheEntry, plan: Plan) -> Writing:
        entry.follow(plan)
        logits = yield from self._prefill(entry, plan)
        yield from self._alone(reply, entry, logits)

    def _alone(self, reply: Reply, entry: CacheEntry, logits: mx.array) -> Writing:
        drafter = drafter_for(self._resident, entry, reply.sampler) if self._speculate else Drafter(Costs())
        with closing(Decoder(entry, reply.sampler, drafter, reply.left, self._tally).decode(logits)) as steps:
            for step in steps:
                yield (reply, step) if isinstance(step, Choice) else step
                if reply.is_over:
                    return

    def _together(self, entry: CacheEntry, logits: mx.array) -> Writing:
        count = len(self._replies)
        each = min(self._request.max_tokens, entry.room)
        with (
            self._resident.pool.widened(entry, count, each, self._job) as room,
            closing(Fork(entry.kv_cache, count, each, room)) as fork,
        ):
            yield from decode_together(fork, logits, self._replies, self._tally)

    def _figures(self) -> Stats:
        tally = self._tally
        model = self._resident.info
        return replace(
            self._stats,
            prefill_tokens=tally.prefill_tokens,
            prefill_tps=tally.prefill_tokens / tally.prefill_seconds if tally.prefill_tokens else 0.0,
            decode_passes=tally.passes,
            weight_bytes=model.weight_bytes,
            drafted_tokens=tally.drafted,
            accepted_tokens=tally.accepted,
            reread_tokens=tally.reread_tokens,
            reread_reason=self._stats.reread_reason or ("rotation" if tally.reread_tokens else None),
            rotation=model.rotation,
            speculation=model.speculation,
        )


def generate(resident: ResidentModel, request: Request, job: Job[Finished], *, speculate: bool = True) -> Steps:
    """If it is stopped before it is admitted, it yields nothing."""
    yield from Generation(resident, request, job, speculate).steps()
