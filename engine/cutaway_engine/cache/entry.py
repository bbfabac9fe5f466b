"""One conversation's cache: its window, and the KV cache that follows it."""

import time
from concurrent.futures import Future
from pathlib import Path
from typing import Literal

from ..events import CacheUse, RereadReason
from ..request import Owner
from .kv_cache import KVCache
from .planner import Plan
from .window import Range, Window


class CacheEntry:
    """One conversation in the pool. `kv_cache` holds a prefix of the window's tokens; the rest are still to be read."""

    def __init__(
        self,
        kv_cache: KVCache,
        window: Window,
        name: str | None = None,
        owner: Owner = "person",
        guest: bool = False,
    ) -> None:
        self.kv_cache = kv_cache
        self.window = window
        self.name = name  # the chat's, if the caller gave one
        self.owner = owner
        self.guest = guest  # apart from `owner`, since a background job may be either a guest's or the person's
        self.draft: KVCache | None = None  # the draft model's, which catches up when it is needed
        self.source: Literal["memory", "disk"] = "memory"
        self.other_bytes = 0  # what the other warm chats held when this one was taken out
        self.private = False
        self.unsaved = False
        self.folder: Path | None = None  # where the disk has it
        self.checksums: dict[int, int] = {}  # of its files there, by number
        self.saving: Future[None] | None = None
        self.used_at = time.monotonic()

    @property
    def nbytes(self) -> int:
        return self.kv_cache.nbytes + (0 if self.draft is None else self.draft.nbytes)

    @property
    def room(self) -> int:
        return self.window.size - len(self.kv_cache)

    def unread(self) -> list[int]:
        if self.window.used == len(self.kv_cache) + 1:
            return self.window.reply.ids[-1:] or self.window.tokens()[-1:]
        return self.window.tokens()[len(self.kv_cache) :]

    def _drop(self, ranges: list[Range]) -> None:
        for start, end in ranges:
            self.kv_cache.drop(start, end)
            if self.draft is not None:
                self.draft.drop(start, end)

    def follow(self, plan: Plan) -> RereadReason | None:
        """Keep what the plan can use. Returns why history has to be read again, should that be so."""
        reason = plan.mismatch
        reachable = min(plan.keep, len(self.kv_cache))
        self.kv_cache.rewind(plan.keep)
        if len(self.kv_cache) < reachable and reason not in ("restored", "template"):
            reason = "checkpoint"
        if plan.drop and not self.kv_cache.layout.shifts:
            reason = "rotation"
        if self.draft is not None:
            self.draft.rewind(plan.keep)
        self._drop(plan.drop)
        self.window = plan.window
        for kv_cache in (self.kv_cache, self.draft):
            if kv_cache is not None:
                kv_cache.set_window(plan.window.size)
        return reason

    def rotate(self) -> int:
        """Make room in a full window, and return how many tokens left it."""
        ranges = self.window.rotate()
        self._drop(ranges)
        return sum(end - start for start, end in ranges)

    def use(self, full_bytes: int) -> CacheUse:
        window = self.window
        unclaimed = len(self.kv_cache)
        pinned = 0
        turns: dict[int, int] = {}
        for span in window.spans:
            read = min(span.size, unclaimed)
            unclaimed -= read
            if span.pinned:
                pinned += read
            elif read:
                turns[span.turn] = turns.get(span.turn, 0) + read
        return CacheUse(
            window=window.size,
            pinned=pinned,
            turns=tuple(turns.values()),
            evicted=window.total - window.used,
            first_kept=window.first_kept,
            cache_bytes=self.kv_cache.nbytes,
            full_bytes=full_bytes,
            other_bytes=self.other_bytes,
            tower_bytes=vision.loaded_bytes if (vision := self.kv_cache.forward.vision) else 0,
        )
