"""One reply in progress: its cache, its draws and its status. The loop decides when it runs."""

import time
from collections.abc import Callable, Generator
from enum import Enum, auto
from functools import partial

import mlx.core as mx

from ..cache.admission import Lease
from ..cache.window import Range
from ..events import Eviction, RereadReason, Rewind
from ..jobs.steps import Item, Step, Steps, until
from ..models.resident import Focus, ResidentModel
from ..request import Request
from .prefill import Tally, checkpoints_for, prefill
from .reply import Reply
from .sampling import Choice, Draft, Draw
from .speculation import LONGEST_DRAFT, Drafter
from .steering import LoopGuard, ThoughtLimit

_GAUGE_SECONDS = 0.03


class Status(Enum):
    """What a sequence needs next."""

    WAITING = auto()  # memory
    PREFILL = auto()  # steps of its own, to read what its cache lacks
    DECODE = auto()  # a pass, which it can share
    FINISHED = auto()


def while_held(lease: Lease, steps: Generator[Step, None, Item]) -> Generator[Step, None, Item | None]:
    """Take steps on a lease's cache. They end early, with None, if the lease is preempted or its job is stopped."""
    before = lease.preemptions
    return until(lambda: lease.preemptions != before or lease.job.stopped, steps)


def read_window(resident: ResidentModel, lease: Lease, tally: Tally) -> Generator[Step, None, mx.array]:
    """Prefill what a cache lacks of its window, with the gauges after each chunk, for the logits that come next."""
    entry = lease.entry
    reading = prefill(
        entry.kv_cache,
        entry.unread(),
        tally,
        checkpoints_for(entry),
        gives_way=partial(resident.admission.gives_way, lease),
        is_alone=partial(resident.admission.is_alone, lease),
        is_stopped=lambda: lease.job.stopped,
    )
    while True:
        try:
            progress = next(reading)
        except StopIteration as end:
            logits: mx.array = end.value
            return logits
        lease.job._publish(progress)
        yield resident.use_of(entry)


class Sequence:
    """Between passes its window holds every token that was written, and its cache all but the last.

    Or the pass on that last token is enqueued already. Then the cache holds it too, and `draw` is the token after it.
    """

    def __init__(
        self,
        resident: ResidentModel,
        lease: Lease,
        request: Request,
        reply: Reply,
        make_drafter: Callable[[], Drafter],
        tally: Tally,
    ) -> None:
        self._resident = resident
        self.lease = lease
        self.job = lease.job
        self.entry = lease.entry
        self.kv_cache = lease.entry.kv_cache
        self.reply = reply
        self._make_drafter = make_drafter
        self.drafter = make_drafter()
        self._thought = ThoughtLimit(resident.model, request, reply)
        self._guard = LoopGuard(resident.model, request, reply, self._thought) if request.escape_loops else None
        self.tally = tally
        self.status = Status.WAITING
        self.draw: Draw | None = None
        self.error: Exception | None = None
        self.is_busy = False  # in steps of its own, which no pass may cut into
        self.shares_passes = self.kv_cache.layout.batches
        self._rotations: list[tuple[list[int], list[Range]]] = []  # what the cache held, and what then left it
        self._lost_to: RereadReason = "rotation"  # why its cache would lack tokens
        self._gauges_at = 0.0

    # Before a pass

    @property
    def _needed_bytes(self) -> int:
        window = self.entry.window
        # A rotation moves the prompt's keys, so a sample then needs a copy of its own.
        shared = self.kv_cache.shared if self.entry.room else 0
        must_replay = self._rotations and not len(self.kv_cache)
        return self._resident.admission.bytes_for(window, window.size if must_replay else 1 + LONGEST_DRAFT, shared)

    @property
    def can_ride(self) -> bool:
        """Whether another job's pass may take it along."""
        return self.shares_passes and not (self.is_busy or self.job._is_resting or self.job.stopped)

    def has_memory(self) -> bool:
        return self._resident.admission.can_reserve(self.lease, self._needed_bytes)

    def prepare(self) -> None:
        """Reserve memory for the next pass, make room in a full window, and set the status."""
        if not self.has_memory():
            self.status = Status.WAITING
            return
        self._resident.admission.reserve(self.lease, self._needed_bytes)
        if not self.lease.nbytes:  # its prompt had to go, and took this cache along
            self.status = Status.WAITING
            return
        self._limit_thought()
        if self.draw is None and self.entry.window.used > self.entry.window.size:
            self._rotate()
        is_read = self.draw is not None or len(self.kv_cache) + 1 == self.entry.window.used
        self.status = Status.DECODE if is_read else Status.PREFILL

    def _rotate(self) -> None:
        tokens = self.entry.window.tokens()[:-1]
        ranges = self.entry.rotate()
        if self.kv_cache.layout.shifts:
            self._rotations.append((tokens, ranges))
        self.job._publish(Eviction(tokens=sum(end - start for start, end in ranges)))

    def _read_again(self) -> Generator[Step, None, mx.array]:
        before = self.tally.prefill_tokens
        # Keys were computed beside tokens that have since left. To go on with the same text, so must these be.
        for tokens, ranges in self._rotations:
            if unread := tokens[len(self.kv_cache) :]:
                yield from prefill(
                    self.kv_cache, unread, self.tally, answer=False, is_stopped=lambda: self.job.stopped
                )
            self.entry.drop(ranges)
        logits = yield from read_window(self._resident, self.lease, self.tally)
        self.tally.reread_tokens += self.tally.prefill_tokens - before
        self.tally.reread_reason = self.tally.reread_reason or (
            "memory" if self.lease.preemptions else self._lost_to
        )
        return logits

    def catch_up(self) -> Steps:
        """Read the window again: after preemption, or a rotation in a model that cannot close the gap."""
        if self._rotations:
            self.entry.clear()
        self.is_busy = True
        logits = yield from while_held(self.lease, self._read_again())
        self.is_busy = False
        if logits is not None:
            self.draw_from(logits[None])
        elif self._rotations:
            self.entry.clear()

    def propose(self) -> Generator[Step, None, Draft]:
        """A draft model may first have to read the conversation."""
        most = 0 if self.reply.is_forced else min(self.entry.room, self.reply.left) - 1
        self.is_busy = True
        draft = yield from while_held(self.lease, self.drafter.propose(most, self.reply.written))
        self.is_busy = False
        return [] if draft is None else draft

    def can_run_ahead(self) -> bool:
        """Whether its next pass can be enqueued before its `draw` is read.

        The first token is not kept waiting, and a schema must see each token before the next is drawn.
        """
        if self.draw is None:
            return True
        is_whole = len(self.kv_cache) == self.entry.window.used
        has_next = self.reply.has_begun and self.reply.left > 1 and self.entry.room > 0
        return is_whole and has_next and not self.reply.sampler.constraint

    def next_input(self) -> mx.array:
        # the result: [1]
        return mx.array(self.reply.written[-1:], mx.uint32) if self.draw is None else self.draw.tokens

    # After a pass

    def draw_from(self, logits: mx.array, unread: mx.array | None = None, draft: Draft | None = None) -> None:
        sampler = self.reply.sampler
        sampler.sampling = self.job.sampling or sampler.sampling
        self.draw = sampler.draw(logits, self.reply.written, unread, draft)

    def is_current(self, draw: Draw) -> bool:
        """A draw is out of date once a slider has moved, or a schema has begun to apply."""
        sampler = self.reply.sampler
        sampler.sampling = self.job.sampling or sampler.sampling
        return draw.settings == sampler.settings

    def accept(self, choice: Choice) -> None:
        """Write a token into the reply, and tell the job."""
        reply = self.reply
        self.entry.window.reply.ids.append(choice.id)
        self.drafter.observe(choice.id)
        token = reply.take(choice, self.tally, self.job.paused_seconds)
        if self.lease.owner == "person" and not token.sample:
            self._resident.focus_on(self.entry.name, Focus(choice.logits, reply.written, 0, len(reply.written) - 1))
        self.job._publish(token)
        if reply.is_over:
            self.status = Status.FINISHED
            return
        for event in self._guard.check(token) if self._guard else ():
            if isinstance(event, Rewind) and event.tokens:
                self._rewind(event.tokens)
            self.job._publish(event)
        self._limit_thought()
        if not token.sample and time.perf_counter() - self._gauges_at > _GAUGE_SECONDS:
            self._gauges_at = time.perf_counter()
            self.job._publish(self._resident.use_of(self.entry))

    def _limit_thought(self) -> None:
        for event in self._thought.check(is_asked=self.job._must_answer):
            self.job._publish(event)

    def _rewind(self, count: int) -> None:
        """Layers that cannot step back go to a checkpoint, and the reply is read again from there."""
        self.draw = None
        self.kv_cache.settle(self.entry.window.take_back(count))
        self.drafter = self._make_drafter()
        self._rotations = []  # they hold tokens that are gone
        self._lost_to = "loop"

    def fail(self, error: Exception) -> None:
        self.error = error
        self.status = Status.FINISHED

    def retire(self) -> None:
        """Leave the cache fit to keep. That of one of several samples is not kept, and makes room at once."""
        self.draw = None
        if self.lease.prompt:
            self.lease.release()
        elif not self.error:
            self.kv_cache.settle(self.entry.window.used)  # a draft may have run past the end
            self.kv_cache.leave_batch()
