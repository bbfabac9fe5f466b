"""The turns that are running: at most one in each chat, and any number of chats at once."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Event

from ...answering.approvals import Approval
from ...answering.changes import Changed
from ...answering.turn import Turn
from ...chats.tree import Chat
from ...settings import ChatSettings, with_sliders_of
from ...text import wording
from .chat_list import ChatList
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .worker import CPU_FRAME_MS, FRAME_MS, Follower

OnEnd = Callable[[Turn, Exception | None], object]


def awaited(turn: Turn) -> Approval | None:
    """What a turn still needs the person's answer to."""
    asked = turn.approvals.waiting
    return asked if asked and not (asked.answered.is_set() or turn.cancel.stopped) else None


@dataclass(slots=True)
class _Running:
    """A turn, and what the window keeps beside it."""

    turn: Turn
    on_end: OnEnd
    settings: ChatSettings  # its chat's, when those were last looked at
    awaits_model: bool = False  # it began during a load, which has not ended
    afterwards: list[Callable[[], object]] = field(default_factory=list)  # what waits for it to stop


class Turns(QObject):
    """Runs each on a thread of its own. Stop, pause and the sliders reach only the shown chat's."""

    started = Signal(object)  # the turn
    advanced = Signal(object, object)  # the turn, and its latest events
    ended = Signal(object)  # the turn
    withdrawn = Signal(object)  # a turn that is being stopped, since the model that it waited for will not come
    freed = Signal()  # after that, and after what waited for it: its chat may start another
    changed = Signal()  # one has started, paused, begun to wait, been stopped or ended
    sign_in_needed = Signal(str, str, str)  # an MCP server, what to say of it, and in which chat
    streamed = Signal()  # the shown chat's reply grew
    messages_changed = Signal(object)  # in this chat, other than by a token

    def __init__(
        self, parent: QObject, model: ModelState, chats: ChatList, open_chat: OpenChat, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._notices = notices
        self._running: dict[str, _Running] = {}  # by chat
        self._busy = Notice("")
        model.changed.connect(self._note_loading)
        model.load_dropped.connect(self._withdraw_waiting)
        for signal in (model.load_asked, self.changed):
            signal.connect(self._explain_delay)
        open_chat.settings_changed.connect(self._steer)

    @property
    def all(self) -> list[Turn]:
        return [running.turn for running in self._running.values()]

    @property
    def local(self) -> list[Turn]:
        """Those that use this machine's model."""
        return [turn for turn in self.all if not turn.settings.server]

    def of(self, chat: Chat) -> Turn | None:
        running = self._running.get(chat.id)
        return running.turn if running else None

    @property
    def shown(self) -> Turn | None:
        return self.of(self._open.chat)

    def awaits_model(self, turn: Turn) -> bool:
        running = self._running.get(turn.chat.id)
        return running is not None and running.awaits_model

    def tell_busy(self) -> None:
        """Say why something must wait for the shown chat's reply."""
        text = "A reply is still being written."
        self._busy = Notice(text, ("Stop It", self.stop), is_error=False, seconds=6, chat=self._open.chat.id)
        self._notices.tell(self._busy)

    def would_be_ended_by(self, settings: ChatSettings) -> bool:
        """Whether these settings would load another model or adapter under a turn, or in place of a download."""
        is_downloading_another = self._model.phase == "downloading" and self._model.is_another(settings)
        return is_downloading_another or (bool(self.local) and not self._model.is_ready_for(settings))

    # Running

    def start(self, turn: Turn, on_end: OnEnd) -> None:
        # First, since loading an adapter tells the outbox, which must find this chat taken.
        self._running[turn.chat.id] = running = _Running(turn, on_end, turn.chat.settings)
        self._model.make_ready_for(turn.settings)
        running.awaits_model = not turn.settings.server and self._model.phase != "ready"
        is_on_cpu = self._model.info and self._model.info.device == "cpu"
        frame_ms = CPU_FRAME_MS if is_on_cpu else FRAME_MS
        Follower(self, turn.events(), partial(self._advance, turn), partial(self._end, turn), frame_ms)
        self.started.emit(turn)
        self._tell_of(turn)

    def _tell_of(self, turn: Turn) -> None:
        self.messages_changed.emit(turn.chat)
        self.changed.emit()

    def _note_failed_save(self, turn: Turn) -> None:
        if error := turn.saver.take_error():
            self._chats.keep_unsaved(turn.chat, error)

    def _advance(self, turn: Turn, events: list[Event | Changed]) -> None:
        self.advanced.emit(turn, events)
        self._note_failed_save(turn)
        changes = [event for event in events if isinstance(event, Changed)]
        for change in changes:
            if change.sign_in:
                self.sign_in_needed.emit(change.sign_in, change.warning, turn.chat.id)
            else:
                self._notices.warn(change.warning, turn.chat.id)
        if changes:
            self._tell_of(turn)
        if turn is self.shown:
            self.streamed.emit()

    def _end(self, turn: Turn, error: Exception | None) -> None:
        running = self._running.pop(turn.chat.id)
        self._note_failed_save(turn)
        info = turn.reply.info
        if info.stats and info.model == self._model.options.model:
            self._model.record_speed(info.stats)
        self._tell_if_cut_off(turn)
        if self._busy.chat == turn.chat.id:
            self._notices.withdraw(self._busy)
        running.on_end(turn, error)
        self.ended.emit(turn)
        self._tell_of(turn)
        self._go_on(running)
        self.freed.emit()

    def _tell_if_cut_off(self, turn: Turn) -> None:
        """A model that goes waits only for replies that it is writing, and the person may be looking at another chat."""
        if turn.reply.status == "stopped" and not turn.cancel.stopped and turn.chat is not self._open.chat:
            text = "A reply in another chat stopped when its model was unloaded."
            self._notices.tell(Notice(text, ("Show It", partial(self._open.open, turn.chat.id)), is_error=False))

    def _go_on(self, ended: _Running) -> None:
        for work in ended.afterwards:  # one of them may start another reply, which the next must stop
            self.after_stopping(ended.turn.chat, work)

    # A change of model

    def _holds_model(self, turn: Turn) -> bool:
        """Whether a change of model waits for it."""
        is_at_rest = turn.paused or turn.activity or awaited(turn) or turn.cancel.stopped
        return not (is_at_rest or self.awaits_model(turn))

    def _explain_delay(self) -> None:
        titles = [f"“{turn.chat.title or 'New chat'}”" for turn in self.local if self._holds_model(turn)]
        if len(titles) > 2:
            titles[1:] = [wording.count(len(titles) - 1, "other chat")]
        replies = "replies" if len(titles) > 1 else "reply"
        why = f"Waiting for the {replies} in {' and '.join(titles)} before {self._model.name} loads."
        self._model.explain_delay(why if titles else "")

    def _withdraw_waiting(self) -> None:
        for turn in filter(self.awaits_model, self.all):
            if not turn.cancel.stopped:
                turn.cancel.stop()
                self.withdrawn.emit(turn)

    def _note_loading(self) -> None:
        if self._model.phase != "ready":
            return
        for running in self._running.values():
            if running.awaits_model:
                running.awaits_model = False
                running.turn.recording.loading_s = time.perf_counter() - running.turn.arrived

    # Steering

    def _steer(self) -> None:
        chat = self._open.chat
        if (running := self._running.get(chat.id)) is None:
            return
        before, running.settings = running.settings, chat.settings
        sampling = chat.settings.sampling
        if before.follows_model and chat.settings.follows_model:  # the reply keeps the values of its own model
            if with_sliders_of(sampling, before.sampling) != before.sampling:
                running.turn.set_sampling(with_sliders_of(sampling, running.turn.settings.sampling))
        elif sampling != before.sampling:
            running.turn.set_sampling(sampling)

    @property
    def can_answer_now(self) -> bool:
        return self.shown is not None and self.shown.can_answer_now

    def answer_now(self) -> None:
        if turn := self.shown:
            turn.answer_now()
            self.changed.emit()

    def toggle_pause(self) -> None:
        if turn := self.shown:
            turn.set_paused(not turn.paused)
            self.changed.emit()
            self.streamed.emit()

    def step(self) -> None:
        if turn := self.shown:
            turn.step()
            self.changed.emit()

    def stop(self) -> None:
        self.stop_in(self._open.chat.id)

    def stop_in(self, chat_id: str) -> None:
        if running := self._running.get(chat_id):
            running.turn.cancel.stop()
            self.changed.emit()

    def after_stopping(self, chat: Chat, work: Callable[[], object]) -> None:
        """At once, unless a reply is being written in that chat."""
        if running := self._running.get(chat.id):
            running.afterwards.append(work)
            self.stop_in(chat.id)
        else:
            work()

    def finish(self) -> None:
        """For quitting: end every reply, and do what waits for that."""
        while ending := list(self._running.values()):
            for running in ending:
                running.turn.cancel.stop()
            for follower in self.findChildren(Follower):
                follower.wait()
            self._running.clear()
            for running in ending:
                self._note_failed_save(running.turn)
                self._go_on(running)
