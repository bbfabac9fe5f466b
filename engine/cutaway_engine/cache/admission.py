"""Who may hold memory, and in whose turn: a job reserves it before it allocates, or waits, or preempts a later one."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from typing import Any, NamedTuple

import mlx.core as mx

from .. import device
from ..errors import ModelError
from ..events import CacheSize, Holder, Waiting
from ..jobs.job import Job
from ..jobs.steps import Step, Steps, Until
from ..request import Owner, Request
from ..text.picture_tokens import Pictures
from .entry import CacheEntry
from .layers import GROWTH, MAX_CHECKPOINTS
from .planner import Plan, Planner
from .prefix_cache import PrefixCache, may_copy
from .window import Window, common_prefix, reply_reserve

MOST_PER_CLIENT = 16  # requests under way; its further ones wait
_OWNERS: tuple[Owner, ...] = ("person", "guest", "background")
_WORTH_WAITING_FOR = 16  # tokens of a prompt that another job is about to read


class Rank(NamedTuple):
    """A place in line. Lower goes first."""

    owner: int
    is_paused: bool
    turn: int
    arrival: int


@dataclass(eq=False, kw_only=True)
class Lease:
    """A job's place in line, the entry that it works on, and the bytes that it may hold."""

    job: Job[Any]
    client: str
    entry: CacheEntry
    turn: int  # a client's requests take one turn each, so another client's next comes between them
    arrival: int
    preemptible: bool
    prompt: "Lease | None" = None  # for one of several samples, the lease that holds their prompt
    nbytes: int = 0
    preemptions: int = 0

    @property
    def owner(self) -> Owner:
        return self.entry.owner

    @property
    def rank(self) -> Rank:
        """A lease may take the memory of those that sort after it."""
        return Rank(_OWNERS.index(self.owner), self.job._is_resting, self.turn, self.arrival)

    @property
    def is_running(self) -> bool:
        return self.nbytes > 0 and not self.job._is_resting

    def release(self) -> None:
        self.entry.clear()
        self.nbytes = 0


def wait_until(is_met: Callable[[], bool]) -> Steps:
    if not is_met():
        yield Waiting()
    while not is_met():
        yield Until(is_met)


def _held(leases: list[Lease]) -> int:
    return sum(lease.nbytes for lease in leases)


class Admission:
    """Owns the leases, and the two bounds on the caches' memory.

    The `budget_bytes` is for each owner's running jobs, and warm entries get what is left of it.
    The `limit_bytes` is all that the machine can spare, and bounds everyone together.
    The first in line always goes on, so nobody waits for ever.
    """

    def __init__(self, cache: PrefixCache, size: CacheSize, budget_bytes: int, limit_bytes: int) -> None:
        self._cache = cache
        self._size = size
        self.budget_bytes = budget_bytes
        self.limit_bytes = limit_bytes
        self.leases: list[Lease] = []  # in order of arrival
        self.on_reserve: Callable[[], None] | None = None  # is told once a lease may hold more
        self._arrivals = count()

    # The line

    def _turn_for(self, request: Request) -> int:
        peers = [other for other in self.leases if other.owner == request.owner]
        current = min((other.turn for other in peers), default=0)
        return max((other.turn + 1 for other in peers if other.client == request.client), default=current)

    @contextmanager
    def lease(self, request: Request, job: Job[Any], *, preemptible: bool = False) -> Iterator[Lease]:
        """Join the line. An entry that an error interrupts is not kept, since its layers may be out of step."""
        lease = Lease(
            job=job,
            client=request.client,
            entry=self._cache.empty(request),
            turn=self._turn_for(request),
            arrival=next(self._arrivals),
            preemptible=preemptible,
        )
        self.leases.append(lease)
        is_sound = False
        try:
            yield lease
            is_sound = True
        finally:
            self.leases = [other for other in self.leases if lease not in (other, other.prompt)]
            lease.entry.kv_cache.pictures = Pictures()
            self._cache.unlock(lease.entry, keep=is_sound and lease.owner != "background")
            self.trim()
            device.release_buffers()

    def fork(self, prompt: Lease) -> Lease:
        """A lease for one of several samples. It holds nothing until it reserves."""
        lease = replace(prompt, entry=prompt.entry.fork(), arrival=next(self._arrivals), prompt=prompt, nbytes=0)
        self.leases.append(lease)
        return lease

    def gives_way(self, lease: Lease) -> bool:
        """Whether the person is waiting on other work meanwhile, so that this lease's steps must be short."""
        return lease.owner != "person" and any(
            other.owner == "person" and other.is_running for other in self.leases
        )

    def is_alone(self, lease: Lease) -> bool:
        """Whether somebody waits for this lease and nobody for another, so that its steps may be long."""
        others = (other for other in self.leases if other is not lease and other.owner != "background")
        return lease.owner != "background" and all(other.job._is_resting for other in others)

    def _has_turn(self, lease: Lease) -> bool:
        earlier = takewhile(lambda other: other is not lease, self.leases)
        same_client = (other for other in earlier if other.client == lease.client and other.owner == lease.owner)
        return sum(not (other.prompt or other.job._is_resting) for other in same_client) < MOST_PER_CLIENT

    def _read_by_another(self, lease: Lease, request: Request, tokens: list[int]) -> Until | None:
        """A prefix that another job is reading is cheaper to wait for and copy."""
        for other in self.leases:
            entry = other.entry
            is_source = other.owner == lease.owner and entry in self._cache.locked and may_copy(request, entry)
            if is_source and other.is_running and len(entry.kv_cache) + _WORTH_WAITING_FOR <= entry.window.used:
                shared = common_prefix(entry.window.tokens(), tokens)
                if shared - len(entry.kv_cache) >= _WORTH_WAITING_FOR:
                    return Until(partial(self._has_read, other, shared))
        return None

    def _has_read(self, lease: Lease, tokens: int) -> bool:
        return len(lease.entry.kv_cache) >= tokens or not (lease.is_running and lease in self.leases)

    def admit(self, lease: Lease, planner: Planner, new_tokens: int) -> Generator[Step, None, Plan]:
        """Wait for the lease's turn and for memory, then give it the entry that serves its request best.

        A lease that cannot be preempted reserves all `new_tokens` now. The others reserve as they grow.
        """
        cache = self._cache
        yield from wait_until(lambda: self._has_turn(lease))
        old = cache.peek(planner)
        yield from planner.survey(old)
        window = planner.plan(old).window
        if not old.spans or any(entry.window is old for entry in cache.locked):  # it will be a copy
            while reading := self._read_by_another(lease, planner.request, window.tokens()):
                yield reading
        ahead = 1 if lease.preemptible else new_tokens
        yield from wait_until(lambda: self.can_reserve(lease, self.bytes_for(window, ahead)))

        cache.restore(planner, partial(self._make_room_for_restoring, lease))
        source, plan = cache.match(planner)
        self._fit(lease, plan.window, new_tokens)
        entry = lease.entry = cache.take(planner, source, plan)
        entry.private = planner.request.private
        entry.client = lease.client
        entry.kv_cache.pictures = Pictures(planner.pictures, entry.guest)
        if entry.name not in lease.job._forgotten:
            cache.lock(entry)
        self.reserve(lease, self.bytes_for(plan.window, ahead))
        if entry is not source:
            entry.kv_cache.compact()
        return plan

    # Memory

    def bytes_for(self, window: Window, new_tokens: int, shared: int = 0) -> int:
        """Buffers grow in steps, up to the window's size. `shared` tokens are held by another lease."""
        own = window.used + new_tokens - shared
        nbytes = self._size.at(min(-(-own // GROWTH) * GROWTH, window.size))
        if shared:  # a sample takes no checkpoints
            nbytes -= self._size.fixed * MAX_CHECKPOINTS // (1 + MAX_CHECKPOINTS)
        return nbytes

    def _limit_for(self, lease: Lease) -> int:
        """Others leave the person's open chat its memory."""
        open_chat = self._cache.open_chat
        return self.limit_bytes - (open_chat.kept_bytes if open_chat and lease.owner != "person" else 0)

    def _fit(self, lease: Lease, window: Window, new_tokens: int) -> None:
        """Beside the open chat, a window gives up room for its reply, but none of its prompt."""
        limit = self._limit_for(lease)
        if lease.owner == "person" or self.bytes_for(window, new_tokens) <= limit:
            return
        tokens = (limit - self._size.fixed) // max(self._size.per_token, 1)
        if tokens < window.used + reply_reserve(window.size):
            raise ModelError(
                "There is no memory for this beside the chat in use. "
                "Try again later, or choose a smaller window or model."
            )
        window.size = min(window.size, tokens)

    def _others(self, lease: Lease) -> tuple[list[Lease], list[Lease]]:
        """The leases with memory that this one must leave alone, and those that it may preempt, last in line first."""
        rank = lease.rank
        holders = [other for other in self.leases if other.nbytes and other is not lease]
        holders.sort(key=lambda other: other.rank)
        behind = [other for other in reversed(holders) if other.preemptible and other.rank > rank]
        return [other for other in holders if other not in behind], behind

    def can_reserve(self, lease: Lease, nbytes: int) -> bool:
        if nbytes <= lease.nbytes:
            return True
        ahead, _ = self._others(lease)
        peers = [other for other in ahead if other.owner == lease.owner]
        is_first = all(other is lease.prompt for other in ahead)
        is_first_of_owner = all(other is lease.prompt for other in peers)
        within_limit = _held(ahead) + nbytes <= self._limit_for(lease)
        within_budget = _held(peers) + nbytes <= self.budget_bytes
        return is_first or (within_limit and (is_first_of_owner or within_budget))

    def reserve(self, lease: Lease, nbytes: int) -> None:
        """Make room: first from the leases behind this one, if the running ones alone are too much, then by eviction."""
        if nbytes <= lease.nbytes:
            return
        lease.nbytes = nbytes
        for victim in self._others(lease)[1]:
            peers = [other for other in self.leases if other.owner == lease.owner]
            is_over_budget = victim in peers and _held(peers) > self.budget_bytes
            if is_over_budget or _held(self.leases) > self._limit_for(lease):
                self.preempt(victim)
        if lease.prompt and lease.prompt.nbytes and _held(self.leases) > self._limit_for(lease):
            self.preempt(lease.prompt)
        self._evict_for(lease)
        if self.on_reserve:
            self.on_reserve()

    def preempt(self, lease: Lease) -> None:
        """Take a lease's memory. It keeps its window, and reads that again when it has reserved once more."""
        sharing = [other for other in self.leases if other.prompt is lease and other.entry.kv_cache.shared]
        for victim in (lease, *sharing):
            victim.release()
            victim.preemptions += 1

    def _evict_for(self, lease: Lease) -> None:
        held = _held(self.leases)
        # The open chat leaves for another owner only so that a reply which is under way can end.
        spares_open_chat = lease.owner != "person" and held <= self._limit_for(lease)
        cache = self._cache
        cache.evict(self.budget_bytes - held, [cache.open_chat] if spares_open_chat else [])
        # The writer holds the arrays of an entry that has left, until they are on disk.
        unwritten = cache.disk.unwritten_bytes if cache.disk else 0
        if cache.disk and unwritten and held + unwritten + cache.warm_bytes > self.budget_bytes:
            cache.disk.wait()
            mx.clear_cache()

    def _make_room_for_restoring(self, lease: Lease, nbytes: int) -> bool:
        if not self.can_reserve(lease, nbytes) or nbytes > self._limit_for(lease):
            return False
        self.reserve(lease, nbytes)
        lease.nbytes = 0  # it reserves what its plan needs next, which may be less
        return True

    def trim(self) -> None:
        """The open chat always stays, and so does the latest entry unless the machine is short of memory."""
        cache = self._cache
        if not cache.warm:
            return
        if device.under_memory_pressure():
            cache.evict(0, [cache.open_chat or cache.warm[-1]])
            mx.clear_cache()
        else:
            cache.evict(self.budget_bytes - _held(self.leases), [cache.open_chat, cache.warm[-1]])

    def holders(self) -> Iterator[Holder]:
        """Each cache in memory. That of a chat which has been forgotten has no name."""
        for entry in self._cache.warm:
            yield Holder(
                chat=entry.name, owner=entry.owner, client=entry.client, nbytes=entry.kept_bytes, busy=False
            )
        for lease in self.leases:
            if nbytes := lease.entry.nbytes:
                chat = None if lease.entry.name in lease.job._forgotten else lease.entry.name
                yield Holder(chat=chat, owner=lease.owner, client=lease.client, nbytes=nbytes, busy=True)
