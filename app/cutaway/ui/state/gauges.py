"""Whose readings the gauges show."""

import time
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Event

from ...answering.turn import Changed, Turn
from ...chats.tree import remembered_from
from .open_chat import OpenChat
from .readings import Readings
from .replies import Replies

_REFRESH_SECONDS = 0.25  # figures that change faster cannot be read, and painting them slows a CPU's engine


class Gauges(QObject):
    """Owns the readings of the running reply, of the API's, and of the open chat's latest."""

    changed = Signal()

    def __init__(self, parent: QObject, open_chat: OpenChat, replies: Replies) -> None:
        super().__init__(parent)
        self._open = open_chat
        self._replies = replies
        self._live = Readings()
        self._resting = Readings()
        self.serving: Readings | None = None
        self._refreshed_at = 0.0
        open_chat.opened.connect(self._show_branch)
        open_chat.version_shown.connect(self._show_branch)
        replies.started.connect(self._start)
        replies.advanced.connect(self._advance)
        replies.ended.connect(self._end)

    @property
    def readings(self) -> Readings:
        return self._live if self._replies.turn else self.serving or self._resting

    @property
    def recalled_tokens(self) -> int:
        """How much of the window is recalled text."""
        turn = self._replies.turn
        path = turn.chat.path(turn.reply.id) if turn else [] if self.serving else self._open.chat.path()
        start = turn.remembered_from(self._live.cache) if turn and self._live.cache else remembered_from(path)
        return sum(node.info.recalled_tokens for node in path[start:])

    @property
    def are_remote(self) -> bool:
        """Whether the readings are those of another server, which shows little of itself."""
        if turn := self._replies.turn:
            return bool(turn.settings.server)
        return bool(self._open.chat.settings.server and not self.serving)

    def _show_branch(self) -> None:
        self._resting = Readings.of(self._open.chat.path())
        self.changed.emit()

    def _start(self, turn: Turn) -> None:
        is_local = not turn.settings.server
        cache = self._resting.cache if is_local else None
        self._live = Readings(phase="waiting", sent_at=turn.arrived, cache=cache, counts_tokens=is_local)
        self.changed.emit()

    def _advance(self, events: list[Event | Changed]) -> None:
        turn = self._replies.turn
        assert turn
        phase = self._live.phase
        for event in events:
            if not isinstance(event, Changed):
                self._live.take(event)
            elif event.next_round:
                self._live = self._live.restarted(turn.arrived)
        is_news = self._live.phase != phase or any(isinstance(event, Changed) for event in events)
        if is_news or turn.job.paused or time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            self.changed.emit()

    def _end(self, turn: Turn) -> None:
        if turn.chat is self._open.chat:
            has_failed = turn.reply.status == "failed"
            self._resting = Readings.of(turn.chat.path()) if has_failed else replace(self._live, phase="idle")
        self.changed.emit()
