"""One conversation's cache: its window, and the KV cache that follows it."""

import time
from concurrent.futures import Future
from pathlib import Path
from typing import Literal

from ..events import RereadReason
from ..request import Owner
from .kv_cache import KVCache
from .planner import Plan
from .window import Range, Window


class CacheEntry:
    """One conversation. `kv_cache` holds a prefix of the window's tokens; the rest are still to be read."""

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
        self.client = ""  # the program that used it last
        self.worth = 0  # while it is warm: the least of these is evicted first
        self.kept_bytes = 0  # while it is warm: `nbytes`, which is slow to count for many entries
        self.private = False
        self.is_head = False  # it holds only a head, for other conversations to start from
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

    def drop(self, ranges: list[Range]) -> None:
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
        self.drop(plan.drop)
        self.window = plan.window
        for kv_cache in (self.kv_cache, self.draft):
            if kv_cache is not None:
                kv_cache.set_window(plan.window.size)
        return reason

    def rotate(self) -> list[Range]:
        """Make room in a full window, and return what left it."""
        ranges = self.window.rotate()
        self.drop(ranges)
        return ranges

    def fork(self) -> "CacheEntry":
        """An entry that goes on from this one's tokens with no copy of them. This one must not change meanwhile."""
        return CacheEntry(self.kv_cache.fork(), self.window.copy(), self.name, self.owner, self.guest)

    def clear(self) -> None:
        """Free the arrays, and keep the window."""
        self.kv_cache.clear()
        if self.draft is not None:
            self.draft.clear()
