"""Which conversations stay warm, and which of them a request starts from."""

import logging
import time
from collections.abc import Callable
from copy import deepcopy

import mlx.core as mx

from .. import device
from .context import Context
from .disk import DiskCache
from .memory import Memory
from .plan import Plan, Planner
from .window import Window

MOST_WARM = 8
SAVE_AFTER_IDLE_SECONDS = 30.0


class CacheStore:
    """A context is taken out while a job uses it, so no two jobs share one."""

    def __init__(self, make_memory: Callable[[], Memory], budget_bytes: int, disk: DiskCache | None) -> None:
        self._make_memory, self.budget_bytes, self._disk = make_memory, budget_bytes, disk
        self.warm: list[Context] = []  # least recently used first
        self.in_use: list[Context] = []

    def _empty(self) -> Context:
        return Context(self._make_memory(), Window(size=0))

    def _own(self, planner: Planner, name: str | None, among: list[Context]) -> Context | None:
        """This conversation's context: by its name, or else one whose last question the request includes."""
        owned = [
            context
            for context in among
            if context.name == name and (name or planner.shared(context.window) > context.window.question)
        ]
        return max(reversed(owned), key=lambda context: planner.shared(context.window), default=None)

    def peek(self, planner: Planner, name: str | None) -> Window:
        own = self._own(planner, name, self.warm + self.in_use)
        return own.window if own else Window(size=0)

    def take(self, planner: Planner, name: str | None) -> tuple[Context, Plan]:
        own = self._own(planner, name, self.warm)
        if own is None and self._disk and self._disk.read(saved := self._empty(), name, planner.digests):
            return saved, planner.plan(saved.window)
        if own is not None:
            plan = planner.plan(own.window)
            self.warm.remove(own)
            own.source = "memory"
            return own, plan
        return self.copy(planner, name)

    def copy(self, planner: Planner, name: str | None) -> tuple[Context, Plan]:
        """A context of its own, from whichever warm one shares the most. That one stays as it is."""
        context = self._empty()
        context.name = name
        sources = self.warm + [other for other in self.in_use if name and other.name == name]
        others = [
            (other, planner.plan(other.window)) for other in sources if not other.private or other.name == name
        ]
        if not any(plan.reusable for _, plan in others):
            return context, planner.plan(context.window)
        other, plan = max(others, key=lambda pair: pair[1].reusable)
        context.memory.restore(other.memory.snapshot())
        context.memory.rewind(plan.keep)
        context.memory.compact()
        context.window = deepcopy(other.window)
        return context, plan

    def give_back(self, context: Context) -> None:
        context.used_at = time.monotonic()
        if context.forgotten:
            return
        self.warm = [other for other in self.warm if not context.name or other.name != context.name] + [context]
        self._shed()

    def forget(self, name: str) -> None:
        self.warm = [context for context in self.warm if context.name != name]
        for context in self.in_use:
            context.forgotten |= context.name == name

    def _save(self, context: Context) -> None:
        if self._disk and context.unsaved and not context.private and len(context.memory):
            try:
                self._disk.write(context)
            except (RuntimeError, MemoryError) as error:  # a cache is disposable, and the engine is not
                logging.getLogger(__name__).warning("A cache was not saved: %s", error)
        context.unsaved = False

    def _shed(self) -> None:
        budget = 0 if device.under_memory_pressure() else self.budget_bytes
        while len(self.warm) > MOST_WARM or (
            len(self.warm) > 1 and sum(context.nbytes for context in self.warm) > budget
        ):
            # The API's many conversations must not push out the chats of the person at the window.
            leaving = min(self.warm[:-1], key=lambda context: context.name is not None)
            self.warm.remove(leaving)
            self._save(leaving)
            mx.clear_cache()

    def tend(self) -> None:
        """While the engine is idle: save the chats that were left, and give way if memory is short."""
        for context in self.warm:
            if context is not self.warm[-1] or time.monotonic() - context.used_at > SAVE_AFTER_IDLE_SECONDS:
                self._save(context)
        self._shed()

    def close(self) -> None:
        for context in self.warm:
            self._save(context)
        self.warm.clear()
        if self._disk:
            self._disk.close()
