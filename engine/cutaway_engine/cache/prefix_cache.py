"""The conversations that stay warm: match a request to one, lock it, and evict what is cheap to read again."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from ..request import Owner, Request
from .disk import DiskCache
from .entry import CacheEntry
from .kv_cache import KVCache
from .planner import Plan, Planner
from .window import Window, common_prefix

SAVE_AFTER_IDLE_SECONDS = 30.0


def may_copy(request: Request, entry: CacheEntry) -> bool:
    """Guests and the person share nothing: how much of a prompt was reused would tell one what the other wrote."""
    return entry.guest == request.guest and (not entry.private or entry.name == request.chat)


def _own(planner: Planner, among: list[CacheEntry]) -> CacheEntry | None:
    """This conversation's entry: by its name, or else one whose last question the request includes."""
    request = planner.request

    def goes_on(window: Window) -> bool:
        """An agent's helpers may share its question and part only later, and each needs its own entry."""
        is_agent = request.guest and window.spans
        return planner.shared(window) > (len(window.lengths) - 1 if is_agent else window.question)

    owned = [
        entry
        for entry in among
        if (entry.name, entry.owner, entry.guest) == (request.chat, request.owner, request.guest)
        and (entry.name or goes_on(entry.window))
    ]
    return max(reversed(owned), key=lambda entry: planner.shared(entry.window), default=None)


def _lacks_its_head(own: CacheEntry, plan: Plan) -> bool:
    """Whether a conversation that is only beginning might do better to copy another's cache."""
    window = plan.window
    return window.is_beginning and min(plan.reusable, len(own.kv_cache)) < window.position(window.question)


class PrefixCache:
    """Owns the entries in memory, with the disk behind them. A locked entry is one job's, and is never evicted."""

    def __init__(self, make_kv_cache: Callable[[], KVCache], disk: DiskCache | None) -> None:
        self.make_kv_cache = make_kv_cache
        self.disk = disk
        self.warm: list[CacheEntry] = []  # least recently used first
        self.locked: list[CacheEntry] = []
        self._evicted_worth: dict[Owner, int] = defaultdict(int)

    @property
    def open_chat(self) -> CacheEntry | None:
        """The warm entry that the person used last."""
        return next((entry for entry in reversed(self.warm) if entry.owner == "person" and not entry.is_head), None)

    @property
    def warm_bytes(self) -> int:
        return sum(entry.kept_bytes for entry in self.warm)

    def empty(self, request: Request) -> CacheEntry:
        return CacheEntry(self.make_kv_cache(), Window(size=0), request.chat, request.owner, request.guest)

    # Matching

    def in_memory(self, planner: Planner) -> CacheEntry | None:
        return _own(planner, self.warm + self.locked)

    def on_disk(self, planner: Planner) -> tuple[Window, int] | None:
        """The window that was saved, and how many of its tokens had been read."""
        request = planner.request
        saved = self.disk.find(request.chat, request.owner, planner.digests) if self.disk else None
        return self.disk.peek(saved[0]) if self.disk and saved else None

    def peek(self, planner: Planner) -> Window:
        """What this conversation's window holds now."""
        if own := self.in_memory(planner):
            return own.window
        saved = self.on_disk(planner)
        return saved[0] if saved else Window(size=0)

    def _head(self, request: Request) -> CacheEntry | None:
        named = (entry for entry in self.warm + self.locked if entry.is_head and entry.name == request.starts_from)
        return next(named, None)

    def _saved_head(self, request: Request) -> tuple[Path, int] | None:
        can_have_one = request.starts_from and not request.guest
        return self.disk.find(request.starts_from, "person", ()) if self.disk and can_have_one else None

    def peek_at_head(self, request: Request) -> tuple[Window, int, CacheEntry | None] | None:
        """What a request `starts_from`: its window, how much of that is read, and its entry if that is in memory."""
        if (entry := self._head(request)) and may_copy(request, entry):
            return entry.window, len(entry.kv_cache), entry
        saved = self._saved_head(request)
        found = self.disk.peek(saved[0]) if self.disk and saved else None
        return (*found, None) if found else None

    def _read(self, saved: tuple[Path, int] | None, entry: CacheEntry, make_room: Callable[[int], bool]) -> None:
        if self.disk and saved and make_room(saved[1]) and self.disk.read(saved[0], entry):
            self._keep(entry)

    def restore(self, planner: Planner, make_room: Callable[[int], bool]) -> None:
        """Warm this conversation's entry from the disk, or the head that it starts from, if `make_room` finds the bytes."""
        request = planner.request
        if self.disk and not _own(planner, self.warm):
            self._read(self.disk.find(request.chat, request.owner, planner.digests), self.empty(request), make_room)
        if request.starts_from and not self._head(request):
            own = _own(planner, self.warm)
            if own is None or _lacks_its_head(own, planner.plan(own.window)):
                head = CacheEntry(self.make_kv_cache(), Window(size=0), request.starts_from)
                head.is_head = True
                self._read(self._saved_head(request), head, make_room)

    def match(self, planner: Planner) -> tuple[CacheEntry | None, Plan]:
        """The conversation's own entry, or else the one that has read the most of this request."""
        if own := _own(planner, self.warm):
            plan = planner.plan(own.window)
            if not (own.name and _lacks_its_head(own, plan)):
                return own, plan
            other, better = self._best_source(planner)
            is_better = other and min(better.reusable, len(other.kv_cache)) > min(plan.reusable, len(own.kv_cache))
            return (other, better) if is_better else (own, plan)
        return self._best_source(planner)

    def _best_source(self, planner: Planner) -> tuple[CacheEntry | None, Plan]:
        cold = planner.plan(Window(size=0))
        sources = [entry for entry in self.warm + self.locked if may_copy(planner.request, entry)]
        if not sources:
            return None, cold
        # A plan is slow to make, so only two get one. An entry that has rotated shares messages, but no long prefix.
        tokens = cold.window.tokens()
        by_tokens = max(sources, key=lambda entry: common_prefix(entry.kv_cache.tokens, tokens))
        by_messages = max(reversed(sources), key=lambda entry: planner.shared(entry.window))
        plans = [(entry, planner.plan(entry.window)) for entry in (by_messages, by_tokens)]
        source, plan = max(plans, key=lambda pair: min(pair[1].reusable, len(pair[0].kv_cache)))
        return (source, plan) if plan.reusable else (None, cold)

    # Locking

    def take(self, planner: Planner, source: CacheEntry | None, plan: Plan) -> CacheEntry:
        """The request's own entry, or a copy of the source, which shares its arrays until it is compacted."""
        if source and source is _own(planner, self.warm):
            self.warm.remove(source)
            if source.saving:  # writing into arrays that the disk's thread still reads would copy them
                source.saving.result()
            return source
        entry = self.empty(planner.request)
        if source:
            entry.kv_cache.share(source.kv_cache)
            # A job that was preempted may be reading tokens again that have left its window.
            entry.kv_cache.rewind(min(plan.keep, common_prefix(source.kv_cache.tokens, source.window.tokens())))
            entry.window = source.window
            entry.source, source.source = source.source, "memory"
        return entry

    def lock(self, entry: CacheEntry) -> None:
        self.locked.append(entry)

    def unlock(self, entry: CacheEntry, *, keep: bool) -> None:
        """An entry whose chat has been forgotten meanwhile is not kept."""
        if entry not in self.locked:
            return
        self.locked.remove(entry)
        if keep:
            entry.source = "memory"
            self._keep(entry)

    def _keep(self, entry: CacheEntry) -> None:
        entry.used_at = time.monotonic()
        entry.kept_bytes = entry.nbytes
        # This is GreedyDual. Each eviction raises the worth of all later entries, so that no entry stays for ever.
        entry.worth = self._evicted_worth[entry.owner] + len(entry.kv_cache)
        if entry.name:
            self.warm = [other for other in self.warm if (other.name, other.owner) != (entry.name, entry.owner)]
        self.warm.append(entry)

    # Letting go

    def evict(self, most_bytes: int, staying: Collection[CacheEntry | None] = ()) -> None:
        """Guests' conversations leave first, then the person's unnamed ones, then chats. Among each, the cheapest."""
        held = self.warm_bytes
        movable = [entry for entry in self.warm if entry not in staying]
        movable.sort(key=lambda entry: (entry.owner == "person", entry.name is not None, entry.worth))
        for entry in movable:
            if held <= most_bytes:
                return
            held -= entry.kept_bytes
            self._evicted_worth[entry.owner] = max(self._evicted_worth[entry.owner], entry.worth)
            self.warm.remove(entry)
            self.save(entry)

    def forget(self, name: str) -> None:
        """Once this returns, nothing of the chat is on its way to the disk either."""
        self.warm = [entry for entry in self.warm if entry.name != name]
        self.locked = [entry for entry in self.locked if entry.name != name]
        if self.disk:
            self.disk.wait()

    def keep_guests_off_disk(self) -> None:
        for entry in self.warm + self.locked:
            entry.private |= entry.guest
        if self.disk:
            self.disk.wait()

    def save(self, entry: CacheEntry) -> None:
        if self.disk and entry.unsaved and not entry.private and len(entry.kv_cache):
            try:
                self.disk.write(entry)
            except Exception as error:  # a cache is disposable, and the engine is not
                logging.getLogger(__name__).warning("A cache was not saved: %r", error)
        entry.unsaved = False

    def save_now(self, entry: CacheEntry) -> bool:
        """Wait until the disk has it, and say whether it does."""
        if self.disk is None:
            return False
        entry.unsaved |= not (entry.folder and self.disk.find(entry.name, entry.owner, ()))
        self.save(entry)
        return self.disk.find(entry.name, entry.owner, ()) is not None

    def save_resting(self) -> None:
        """Save the chats that were left, or have rested."""
        for entry in self.warm:
            is_current = entry in (self.open_chat, self.warm[-1])
            if not is_current or time.monotonic() - entry.used_at > SAVE_AFTER_IDLE_SECONDS:
                self.save(entry)

    def close(self) -> None:
        for entry in self.warm:
            self.save(entry)
        self.warm.clear()
        if self.disk:
            self.disk.close()
