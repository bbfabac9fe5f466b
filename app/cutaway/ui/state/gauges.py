"""What the gauges show: always the figures of the chat that is shown."""

import time
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from cutaway_engine import CacheUse, Event, Stats

from ...answering.changes import Changed
from ...answering.prompt import Prompt
from ...answering.turn import Turn
from ...chats.tree import Node
from .cache_forecast import CacheForecast
from .open_chat import OpenChat
from .readings import Readings, latest_stats
from .turns import Turns

_REFRESH_SECONDS = 0.25  # figures that change faster cannot be read, and painting them slows a CPU's engine


class Gauges(QObject):
    """Owns the readings of each running reply, and those of the shown chat while it is at rest."""

    changed = Signal()
    held_changed = Signal()  # the window begins at another message

    def __init__(self, parent: QObject, open_chat: OpenChat, turns: Turns, forecast: CacheForecast) -> None:
        super().__init__(parent)
        self._open = open_chat
        self._turns = turns
        self._live: dict[Turn, Readings] = {}
        self._resting = Readings()
        self._stats = Stats()  # those that the resting readings are of
        self._refreshed_at = 0.0
        self._forgotten: list[Node] | None = None  # the messages before the next reply's window, if that is known
        self._held: Prompt | None = None
        open_chat.branch_changed.connect(self._follow_messages)
        open_chat.opened.connect(self._show_branch)
        open_chat.version_shown.connect(self._show_branch)
        forecast.found.connect(self._show_forecast)
        turns.started.connect(self._start)
        turns.advanced.connect(self._advance)
        turns.ended.connect(self._end)

    @property
    def readings(self) -> Readings:
        turn = self._turns.shown
        return self._live.get(turn, self._resting) if turn else self._resting

    @property
    def held(self) -> Prompt:
        """What the window holds of the shown branch: for the reply that is being written, or else for the next."""
        turn = self._turns.shown
        if turn and turn.recording.held and turn.reply.id == self._open.chat.leaf:
            return turn.recording.held
        self._held = self._held or self._open.held(self._first_remembered())
        return self._held

    def _first_remembered(self) -> int | None:
        forgotten = self._forgotten
        if forgotten is None or self._open.chat.path()[: len(forgotten)] != forgotten:
            return None
        return len(forgotten)

    def _forget_held(self) -> None:
        self._held = None

    @property
    def recalled_tokens(self) -> int:
        """How much of the window is recalled text."""
        turn = self._turns.shown
        return (turn.recording.held if turn and turn.recording.held else self.held).recalled_tokens

    @property
    def are_remote(self) -> bool:
        """Whether the readings are those of another server, which shows little of itself."""
        turn = self._turns.shown
        return bool((turn.settings if turn else self._open.chat.settings).server)

    def _follow_messages(self) -> None:
        self._forget_held()
        if latest_stats(self._open.chat.path()) != self._stats:  # an edit has taken that reply's place
            self._show_branch()

    def _show_branch(self) -> None:
        self._stats = latest_stats(self._open.chat.path())
        self._resting = Readings.of(self._stats)
        self._forgotten = None
        self._forget_held()
        self.changed.emit()

    def _show_forecast(self, use: CacheUse | None, forgotten: list[Node] | None) -> None:
        self._resting.cache = use
        if forgotten != self._forgotten:
            self._forgotten = forgotten
            self._forget_held()
            self.held_changed.emit()
        self.changed.emit()

    def _start(self, turn: Turn) -> None:
        is_local = not turn.settings.server
        cache = self._resting.cache if is_local and turn is self._turns.shown else None
        self._live[turn] = Readings(phase="waiting", sent_at=turn.arrived, cache=cache, counts_tokens=is_local)
        self.changed.emit()

    def _advance(self, turn: Turn, events: list[Event | Changed]) -> None:
        phase = self._live[turn].phase
        for event in events:
            if not isinstance(event, Changed):
                self._live[turn].take(event)
            elif event.next_round:
                self._live[turn] = self._live[turn].restarted(turn.arrived)
        if turn is not self._turns.shown:
            return
        is_news = self._live[turn].phase != phase or any(isinstance(event, Changed) for event in events)
        if is_news or turn.paused or time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            self.changed.emit()

    def _end(self, turn: Turn) -> None:
        live = self._live.pop(turn)
        if turn.chat is not self._open.chat:
            return
        self._show_branch()
        if turn.reply.id == turn.chat.leaf and turn.reply.info.stats:  # so that its sparkline stays
            self._resting = replace(live, phase="idle")
            self.changed.emit()
