"""Who holds the memory: the weights, and each kind of cache."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Engine, Holder, MemoryUse

from ...chats.project import is_project
from ...text import wording
from .chat_list import ChatList
from .model import ModelState
from .open_chat import OpenChat
from .worker import Poll

Share = Literal["Weights", "Speech", "This chat", "Other chats", "Programs", "Background"]
_WHILE_ANSWERING_MS = 500
_AT_REST_MS = 2000  # the engine also gives caches up by itself, when the machine runs short


class Memory(QObject):
    """Owns the engine's latest account. It is one account for all chats, so switching only renames its parts."""

    changed = Signal()
    shown_cache_changed = Signal()  # the shown chat's has grown, shrunk or left

    def __init__(
        self, parent: QObject, engine: Engine, model: ModelState, chats: ChatList, open_chat: OpenChat
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._use: MemoryUse | None = None
        self._poll = Poll(self, self._begin, self._answered)
        model.changed.connect(self._poll.start_over)

    def refresh(self) -> None:
        self._poll.ask()

    def refresh_soon(self) -> None:
        self._poll.ask(_WHILE_ANSWERING_MS)

    def _begin(self) -> Iterator[MemoryUse] | None:
        return self._read() if self._model.in_memory else None

    def _read(self) -> Iterator[MemoryUse]:
        yield self._engine.memory().result()

    def _answered(self, use: MemoryUse | None) -> None:
        if self._model.in_memory:
            self._poll.ask(_AT_REST_MS)
        if use != self._use:
            before = self.shares.get("This chat")
            self._use = use
            self.changed.emit()
            if self.shares.get("This chat") != before:
                self.shown_cache_changed.emit()

    @property
    def _holders(self) -> tuple[Holder, ...]:
        return self._use.holders if self._use else ()

    def _share_of(self, holder: Holder) -> Share:
        if holder.owner == "person":
            chat = self._open.chat
            is_own = holder.chat == chat.id or (holder.chat == chat.project.id and not chat.nodes)
            return "This chat" if is_own else "Other chats"
        return "Programs" if holder.owner == "guest" else "Background"

    @property
    def shares(self) -> dict[Share, int]:
        """Bytes, in the order in which they are shown. Empty with no model."""
        if self._model.in_memory is None:
            return {}
        weights = self._model.in_memory.weight_bytes + (self._use.tower_bytes if self._use else 0)
        shares: dict[Share, int] = {
            "Weights": weights,
            "Speech": self._use.speech_bytes if self._use else 0,
            "This chat": 0,
            "Other chats": 0,
            "Programs": 0,
            "Background": 0,
        }
        for holder in self._holders:
            shares[self._share_of(holder)] += holder.nbytes
        return shares

    @property
    def experts(self) -> str:
        """How many are held, and how often that is enough. Empty unless the model runs from disk."""
        model = self._model.in_memory
        return wording.experts_held(model, self._use.expert_hits if self._use else None) if model else ""

    @property
    def total(self) -> int:
        """The bytes that this machine can give."""
        return self._model.in_memory.memory_bytes if self._model.in_memory else 0

    def _name_of(self, holder: Holder) -> str:
        share = self._share_of(holder)
        if share == "Other chats" and is_project(holder.chat or ""):
            return "Projects’ instructions and files"
        if share == "Other chats":
            title = self._chats.title_of(holder.chat) if holder.chat else None
            return "Chats that are no longer listed" if title is None else f"“{title or 'New chat'}”"
        if share == "Programs":
            return f"The program “{holder.client}”" if holder.client else "A program"
        return "Checks, titles and other background work" if share == "Background" else share

    def holders(self) -> list[tuple[str, int]]:
        """Each by name, with its bytes, the largest first. Names are looked up now, so none is of a deleted chat."""
        held: Counter[str] = Counter()
        for holder in self._holders:
            held[self._name_of(holder)] += holder.nbytes
        return (+held).most_common()
