"""Which conversations stay warm, and which of them a request starts from."""

import logging
import time
from collections.abc import Callable
from copy import deepcopy

import mlx.core as mx

from .. import device
from .disk import DiskCache
from .entry import CacheEntry
from .kv_cache import KVCache
from .planner import Plan, Planner
from .window import Window

MOST_WARM = 8
SAVE_AFTER_IDLE_SECONDS = 30.0


class CachePool:
    """An entry is taken out while a job uses it, so no two jobs share one."""

    def __init__(self, make_kv_cache: Callable[[], KVCache], budget_bytes: int, disk: DiskCache | None) -> None:
        self._make_kv_cache = make_kv_cache
        self.budget_bytes = budget_bytes
        self._disk = disk
        self.warm: list[CacheEntry] = []  # least recently used first
        self.in_use: list[CacheEntry] = []

    def _empty(self) -> CacheEntry:
        return CacheEntry(self._make_kv_cache(), Window(size=0))

    def _own(self, planner: Planner, name: str | None, among: list[CacheEntry]) -> CacheEntry | None:
        """This conversation's entry: by its name, or else one whose last question the request includes."""
        owned = [
            entry
            for entry in among
            if entry.name == name and (name or planner.shared(entry.window) > entry.window.question)
        ]
        return max(reversed(owned), key=lambda entry: planner.shared(entry.window), default=None)

    def peek(self, planner: Planner, name: str | None) -> Window:
        own = self._own(planner, name, self.warm + self.in_use)
        return own.window if own else Window(size=0)

    def take(self, planner: Planner, name: str | None) -> tuple[CacheEntry, Plan]:
        own = self._own(planner, name, self.warm)
        if own is None and self._disk and self._disk.read(saved := self._empty(), name, planner.digests):
            return saved, planner.plan(saved.window)
        if own is not None:
            plan = planner.plan(own.window)
            self.warm.remove(own)
            own.source = "memory"
            return own, plan
        return self.copy(planner, name)

    def copy(self, planner: Planner, name: str | None) -> tuple[CacheEntry, Plan]:
        """An entry of its own, from whichever warm one shares the most. That one stays as it is."""
        entry = self._empty()
        entry.name = name
        sources = self.warm + [other for other in self.in_use if name and other.name == name]
        others = [
            (other, planner.plan(other.window)) for other in sources if not other.private or other.name == name
        ]
        if not any(plan.reusable for _, plan in others):
            return entry, planner.plan(entry.window)
        other, plan = max(others, key=lambda pair: pair[1].reusable)
        entry.kv_cache.restore(other.kv_cache.snapshot())
        entry.kv_cache.rewind(plan.keep)
        entry.kv_cache.compact()
        entry.window = deepcopy(other.window)
        return entry, plan

    def give_back(self, entry: CacheEntry) -> None:
        entry.used_at = time.monotonic()
        if entry.forgotten:
            return
        self.warm = [other for other in self.warm if not entry.name or other.name != entry.name] + [entry]
        self._shed()

    def forget(self, name: str) -> None:
        self.warm = [entry for entry in self.warm if entry.name != name]
        for entry in self.in_use:
            entry.forgotten |= entry.name == name

    def _save(self, entry: CacheEntry) -> None:
        if self._disk and entry.unsaved and not entry.private and len(entry.kv_cache):
            try:
                self._disk.write(entry)
            except (RuntimeError, MemoryError) as error:  # a cache is disposable, and the engine is not
                logging.getLogger(__name__).warning("A cache was not saved: %s", error)
        entry.unsaved = False

    def _shed(self) -> None:
        budget = 0 if device.under_memory_pressure() else self.budget_bytes
        while len(self.warm) > MOST_WARM or (
            len(self.warm) > 1 and sum(entry.nbytes for entry in self.warm) > budget
        ):
            # The API's many conversations must not push out the chats of the person at the window.
            leaving = min(self.warm[:-1], key=lambda entry: entry.name is not None)
            self.warm.remove(leaving)
            self._save(leaving)
            mx.clear_cache()

    def tend(self) -> None:
        """While the engine is idle: save the chats that were left, and give way if memory is short."""
        for entry in self.warm:
            if entry is not self.warm[-1] or time.monotonic() - entry.used_at > SAVE_AFTER_IDLE_SECONDS:
                self._save(entry)
        self._shed()

    def close(self) -> None:
        for entry in self.warm:
            self._save(entry)
        self.warm.clear()
        if self._disk:
            self._disk.close()
