"""Whose readings the gauges show."""

import time
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Event

from ...answering.changes import Changed
from ...answering.prompt import Prompt
from ...answering.turn import Turn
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
        self._held: Prompt | None = None
        for signal in (open_chat.opened, open_chat.branch_changed):
            signal.connect(self._forget_held)
        open_chat.opened.connect(self._show_branch)
        open_chat.version_shown.connect(self._show_branch)
        replies.started.connect(self._start)
        replies.advanced.connect(self._advance)
        replies.ended.connect(self._end)

    @property
    def readings(self) -> Readings:
        return self._live if self._replies.turn else self.serving or self._resting

    @property
    def held(self) -> Prompt:
        """What the window holds of the open chat's branch: now if a reply is being written on it, or else last."""
        turn = self._replies.turn
        if turn and turn.recording.held and turn.reply.id == self._open.chat.leaf:
            return turn.recording.held
        self._held = self._held or self._open.held()
        return self._held

    def _forget_held(self) -> None:
        self._held = None

    @property
    def recalled_tokens(self) -> int:
        """How much of the window is recalled text."""
        if turn := self._replies.turn:
            return (turn.recording.held or self.held).recalled_tokens
        return 0 if self.serving else self.held.recalled_tokens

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
        if is_news or turn.paused or time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            self.changed.emit()

    def _end(self, turn: Turn) -> None:
        if turn.chat is self._open.chat:
            has_failed = turn.reply.status == "failed"
            self._resting = Readings.of(turn.chat.path()) if has_failed else replace(self._live, phase="idle")
        self.changed.emit()
