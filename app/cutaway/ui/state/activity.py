"""What is at work, in words: in the shown chat, in each of the others, and for programs."""

from typing import Literal

from PySide6.QtCore import QObject, Signal

from ...answering.turn import Turn
from ...text import wording
from .checks import Checks
from .gauges import Gauges
from .model import ModelState
from .open_chat import OpenChat
from .outbox import Outbox
from .serving import Serving
from .turns import Turns, awaited

ChatState = Literal["Answering", "Waiting for you", "Paused", "Checking", "Queued"]
Mood = Literal["busy", "ready", "idle"]


class Activity(QObject):
    """Sums up the replies, the checks, the outbox and the API. It keeps nothing of its own."""

    changed = Signal()

    def __init__(
        self,
        parent: QObject,
        model: ModelState,
        open_chat: OpenChat,
        turns: Turns,
        checks: Checks,
        outbox: Outbox,
        serving: Serving,
        gauges: Gauges,
    ) -> None:
        super().__init__(parent)
        self._model = model
        self._open = open_chat
        self._turns = turns
        self._checks = checks
        self._outbox = outbox
        self._serving = serving
        self._gauges = gauges
        for signal in (
            model.changed,
            open_chat.settings_changed,
            turns.changed,
            checks.changed,
            outbox.changed,
            serving.advanced,
            gauges.changed,
        ):
            signal.connect(self.changed)

    @property
    def uses_model(self) -> bool:
        return bool(self._turns.local or self._checks.chats or self._serving.live)

    def _state_of(self, turn: Turn) -> ChatState:
        if awaited(turn):
            return "Waiting for you"
        if turn.paused:
            return "Paused"
        return "Queued" if self._turns.awaits_model(turn) else "Answering"

    @property
    def by_chat(self) -> dict[str, ChatState]:
        """Of the chats that are not at rest."""
        states: dict[str, ChatState] = {chat.id: "Queued" for chat in self._outbox.queue}
        states |= dict.fromkeys(self._checks.chats, "Checking")
        return states | {turn.chat.id: self._state_of(turn) for turn in self._turns.all}

    @property
    def can_stop(self) -> bool:
        return bool(self._turns.shown or self._checks.running)

    def stop(self) -> None:
        """What the status names: the shown chat's reply, or else its check."""
        if self._turns.shown:
            self._turns.stop()
        else:
            self._checks.stop()

    @property
    def status(self) -> tuple[str, Mood]:
        """Of the shown chat, or of the model if that is at rest."""
        turn = self._turns.shown
        phase = self._model.phase
        if turn and turn.activity:
            return turn.activity, "busy"
        has_its_model = turn and not self._turns.awaits_model(turn)
        if phase in ("downloading", "loading") and not (has_its_model or self._gauges.are_remote):
            return "Waiting to load" if self._model.is_waiting else phase.capitalize(), "busy"
        if turn:
            return "Paused" if turn.paused else self._gauges.readings.phase.capitalize(), "busy"
        if self._checks.running:
            return "Checking", "busy"
        if self._gauges.are_remote:
            return "Another server", "idle"
        if self._model.is_another(self._open.chat.settings):
            return "Not loaded", "idle"
        return ("Ready", "ready") if phase == "ready" else ("No model", "idle")

    @property
    def elsewhere(self) -> str:
        """What shares the model with the shown chat, and so slows it."""
        others = [turn for turn in self._turns.local if turn is not self._turns.shown]
        replies = sum(self._state_of(turn) == "Answering" for turn in others)
        checks = len(self._checks.chats) - bool(self._checks.running and not self._turns.shown)
        parts = [wording.count(replies, "other chat")] if replies else []
        if checks:
            parts.append(wording.count(checks, "check"))
        if requests := self._serving.live.values():
            speed = sum(readings.speed or 0 for readings in requests)
            rate = f" at {wording.speed(speed)} tok/s" if speed and not parts else ""  # a line has no room for both
            parts.append(wording.count(len(requests), "API request") + rate)
        return f"Also running: {', '.join(parts)}" if parts else ""
