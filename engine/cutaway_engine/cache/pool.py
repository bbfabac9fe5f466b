"""Which conversations stay warm, which of them a request starts from, and making room before it does."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import mlx.core as mx

from .. import device
from ..errors import ModelError
from ..events import CacheSize
from ..jobs.job import Job
from ..request import Owner, Request
from ..text.picture_tokens import Pictures
from .disk import DiskCache
from .entry import CacheEntry
from .kv_cache import KVCache
from .layers import GROWTH, MAX_CHECKPOINTS
from .planner import Plan, Planner
from .window import Window, reply_reserve

MOST_WARM = 8  # of the person's, and as many of guests'
SAVE_AFTER_IDLE_SECONDS = 30.0


@dataclass(frozen=True, slots=True, eq=False)
class Lease:
    """An entry that a job has taken out, and the most that it can grow to."""

    entry: CacheEntry
    job: Job[Any]
    nbytes: int

    @property
    def is_forgotten(self) -> bool:
        return self.entry.name in self.job._forgotten


def _may_copy(request: Request, entry: CacheEntry) -> bool:
    """Guests and the person share nothing: how much of a prompt was reused would tell one what the other wrote."""
    return entry.guest == request.guest and (not entry.private or entry.name == request.chat)


class CachePool:
    """Owns the warm entries and the budget. A job is admitted before it allocates, and no two jobs share an entry."""

    def __init__(
        self,
        make_kv_cache: Callable[[], KVCache],
        size: CacheSize,
        budget_bytes: int,
        limit_bytes: int,
        disk: DiskCache | None,
    ) -> None:
        """Entries leave to keep within `budget_bytes`. Those that may not leave still keep within `limit_bytes`."""
        self._make_kv_cache = make_kv_cache
        self._size = size
        self.budget_bytes = budget_bytes
        self.limit_bytes = limit_bytes
        self.disk = disk
        self.warm: list[CacheEntry] = []  # least recently used first
        self._leases: list[Lease] = []

    @property
    def _open_chat(self) -> CacheEntry | None:
        """The warm entry that the person used last."""
        return next((entry for entry in reversed(self.warm) if entry.owner == "person"), None)

    @property
    def _in_use(self) -> list[CacheEntry]:
        return [lease.entry for lease in self._leases if not lease.is_forgotten]

    def _empty(self, name: str | None, owner: Owner, guest: bool = False) -> CacheEntry:
        return CacheEntry(self._make_kv_cache(), Window(size=0), name, owner, guest)

    def _own(self, planner: Planner, among: list[CacheEntry]) -> CacheEntry | None:
        """This conversation's entry: by its name, or else one whose last question the request includes."""
        request = planner.request

        def goes_on(window: Window) -> bool:
            """An agent's helpers may share its question and part only later, and each needs its own entry."""
            return planner.shared(window) > (
                len(window.lengths) - 1 if request.guest and window.spans else window.question
            )

        owned = [
            entry
            for entry in among
            if (entry.name, entry.owner, entry.guest) == (request.chat, request.owner, request.guest)
            and (entry.name or goes_on(entry.window))
        ]
        return max(reversed(owned), key=lambda entry: planner.shared(entry.window), default=None)

    def peek(self, planner: Planner) -> Window:
        """What this conversation's window holds now."""
        own = self._own(planner, self.warm + self._in_use)
        return own.window if own else Window(size=0)

    # Admission

    def _bytes_for(self, window: Window, new_tokens: int) -> int:
        """Buffers grow in steps, up to the window's size."""
        return self._size.at(min(window.used + new_tokens + GROWTH, window.size))

    def _free_bytes(self, owner: Owner) -> int:
        """What a job could have, were every entry to leave that may leave for this owner."""
        protected = self._open_chat if owner != "person" else None
        held = sum(lease.nbytes for lease in self._leases) + (protected.nbytes if protected else 0)
        return self.limit_bytes - held

    def _make_room(self, needed: int, owner: Owner) -> None:
        protected = self._open_chat if owner != "person" else None
        self._shed(self.budget_bytes - needed, [protected])
        held = sum(entry.nbytes for entry in self.warm) + sum(lease.nbytes for lease in self._leases)
        # The writer holds the arrays of an entry that has left, until they are on disk.
        if self.disk and held + needed + self.disk.unwritten_bytes > self.budget_bytes:
            self.disk.wait()
            mx.clear_cache()

    def _recall_from_disk(self, planner: Planner) -> None:
        request = planner.request
        if self.disk is None or self._own(planner, self.warm):
            return
        saved = self.disk.find(request.chat, request.owner, planner.digests)
        if saved is None or saved[1] > self._free_bytes(request.owner):
            return
        self._make_room(saved[1], request.owner)
        entry = self._empty(request.chat, request.owner, request.guest)
        if self.disk.read(saved[0], entry):
            self.warm.append(entry)

    def prepare(self, planner: Planner) -> Iterator[None]:
        """The slow steps before `lease`: the disk, counting a long history, and guests giving way to the person."""
        self._recall_from_disk(planner)
        yield from planner.survey(self.peek(planner))
        guests = [lease for lease in self._leases if lease.entry.owner != "person"]
        if guests and planner.request.owner == "person":
            needed = self._bytes_for(planner.plan(self.peek(planner)).window, planner.request.max_tokens)
            if needed > self._free_bytes("person"):
                for lease in guests:
                    lease.job.stop()
                yield None

    def _best_source(self, planner: Planner) -> tuple[CacheEntry | None, Plan]:
        """The entry that shares the most with a request, if any shares anything."""
        name = planner.request.chat
        in_use = [entry for entry in self._in_use if name and entry.name == name]
        sources = [entry for entry in self.warm + in_use if _may_copy(planner.request, entry)]
        plans = [(entry, planner.plan(entry.window)) for entry in sources]
        if not any(plan.reusable for _, plan in plans):
            return None, planner.plan(Window(size=0))
        return max(plans, key=lambda pair: pair[1].reusable)

    def _fit(self, window: Window, owner: Owner) -> None:
        """Beside what may not leave, a window gives up room for its reply, but none of its prompt."""
        free = self._free_bytes(owner)
        if self._size.at(window.size) <= free:
            return
        tokens = (free - self._size.fixed) // max(self._size.per_token, 1)
        if tokens < window.used + reply_reserve(window.size):
            raise ModelError(
                "There is no memory for this beside the chat in use. "
                "Try again later, or choose a smaller window or model."
            )
        window.size = tokens

    def _admit(self, planner: Planner, new_tokens: int, job: Job[Any]) -> tuple[Lease, Plan]:
        request = planner.request
        own = self._own(planner, self.warm)
        source, plan = (own, planner.plan(own.window)) if own else self._best_source(planner)
        if self._bytes_for(plan.window, new_tokens) > self._free_bytes(request.owner):
            self._fit(plan.window, request.owner)
        entry = own or self._empty(request.chat, request.owner, request.guest)
        if own:
            self.warm.remove(own)
            if own.saving:  # writing into arrays that the disk's thread still reads would copy them
                own.saving.result()
        elif source:  # the two share their arrays until the copy is compacted
            entry.kv_cache.share(source.kv_cache)
            entry.kv_cache.rewind(plan.keep)
            entry.window = deepcopy(source.window)
        lease = Lease(entry, job, self._bytes_for(plan.window, new_tokens))
        self._make_room(lease.nbytes, request.owner)
        if not own:
            entry.kv_cache.compact()
        return lease, plan

    @contextmanager
    def _holding(self, lease: Lease) -> Iterator[None]:
        self._leases.append(lease)
        try:
            yield
        finally:
            self._leases.remove(lease)

    @contextmanager
    def lease(self, planner: Planner, new_tokens: int, job: Job[Any]) -> Iterator[tuple[CacheEntry, Plan]]:
        """The request's entry, with room for its prompt and `new_tokens` more.

        An entry that an error interrupts is not given back, since its layers may be out of step.
        """
        lease, plan = self._admit(planner, new_tokens, job)
        entry = lease.entry
        entry.private = planner.request.private
        entry.other_bytes = sum(other.nbytes for other in self.warm)
        entry.kv_cache.pictures = Pictures(planner.pictures, entry.guest)
        with self._holding(lease):
            yield entry, plan
        entry.kv_cache.pictures = Pictures()
        if entry.owner != "background" and not lease.is_forgotten:
            self._give_back(entry)

    @contextmanager
    def scratch(self, tokens: int, job: Job[Any]) -> Iterator[KVCache]:
        """An empty cache with room for `tokens`, which belongs to no conversation and is not kept."""
        lease = Lease(self._empty(None, "person"), job, self._size.at(tokens))
        self._make_room(lease.nbytes, "person")
        with self._holding(lease):
            yield lease.entry.kv_cache

    @contextmanager
    def widened(self, entry: CacheEntry, count: int, each: int, job: Job[Any]) -> Iterator[int]:
        """How many tokens `count` replies may add together to an entry that was leased for one of `each` tokens."""
        states = self._size.fixed * count // (1 + MAX_CHECKPOINTS)
        affordable = (self._free_bytes(entry.owner) - states) // max(self._size.per_token, 1)
        more = max(min((count - 1) * each, entry.window.size, affordable), 0)
        lease = Lease(self._empty(None, entry.owner), job, states + more * self._size.per_token)
        self._make_room(lease.nbytes, entry.owner)
        with self._holding(lease):
            yield each + more

    # Keeping and letting go

    def _give_back(self, entry: CacheEntry) -> None:
        entry.used_at = time.monotonic()
        entry.source = "memory"
        if entry.name:
            self.warm = [other for other in self.warm if (other.name, other.owner) != (entry.name, entry.owner)]
        self.warm.append(entry)
        self._trim()

    def forget(self, name: str) -> None:
        """Once this returns, nothing of the chat is on its way to the disk either."""
        self.warm = [entry for entry in self.warm if entry.name != name]
        if self.disk:
            self.disk.wait()

    def _save(self, entry: CacheEntry) -> None:
        if self.disk and entry.unsaved and not entry.private and len(entry.kv_cache):
            try:
                self.disk.write(entry)
            except Exception as error:  # a cache is disposable, and the engine is not
                logging.getLogger(__name__).warning("A cache was not saved: %r", error)
        entry.unsaved = False

    def _shed(self, budget: int, staying: list[CacheEntry | None]) -> None:
        """Guests' conversations leave before the person's, and unnamed ones before chats."""
        budget -= sum(lease.nbytes for lease in self._leases)
        movable = [entry for entry in self.warm if entry not in staying]
        for entry in sorted(movable, key=lambda entry: (entry.owner == "person", entry.name is not None)):
            is_crowded = sum(other.guest == entry.guest for other in self.warm) > MOST_WARM
            if is_crowded or sum(other.nbytes for other in self.warm) > budget:
                self.warm.remove(entry)
                self._save(entry)

    def _trim(self) -> None:
        """The open chat always stays, and so does the latest entry unless the machine is short of memory."""
        if not self.warm:
            return
        if device.under_memory_pressure():
            self._shed(0, [self._open_chat or self.warm[-1]])
            mx.clear_cache()
        else:
            self._shed(self.budget_bytes, [self._open_chat, self.warm[-1]])

    def tend(self) -> None:
        """Upkeep: save the chats that were left or have rested, and give way if memory is short."""
        for entry in self.warm:
            is_current = entry in (self._open_chat, self.warm[-1])
            if not is_current or time.monotonic() - entry.used_at > SAVE_AFTER_IDLE_SECONDS:
                self._save(entry)
        self._trim()

    def close(self) -> None:
        for entry in self.warm:
            self._save(entry)
        self.warm.clear()
        if self.disk:
            self.disk.close()
