"""The open chat and what can be done to it. Widgets draw this state and call these methods."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Event, Finished, Job, Request, Room, TooLongError

from ...answering.request import build_request, reply_before, title_of, title_request
from ...answering.services import Services
from ...answering.turn import Changed, Turn
from ...chats.tree import Chat, Node, title_from
from ...errors import explain
from ...settings import ChatSettings
from ...tools.tool import Tool
from ..widgets.banner import Notice
from .chat_list import ChatList
from .model import ModelState
from .presets import Presets
from .readings import Readings
from .worker import CPU_FRAME_MS, FRAME_MS, Follower

_GAUGE_SECONDS = 0.25  # figures that change faster cannot be read, and painting them slows a CPU's engine
MOST_PINNED = 0.75  # of the window, so that a question and its answer still fit


class Session(QObject):
    opened = Signal()  # another chat is shown
    branch_changed = Signal()  # messages came, went or changed
    streamed = Signal()  # the reply grew
    status_changed = Signal()  # the readings, the queue, or whether a reply is running
    settings_changed = Signal()
    draft_restored = Signal()
    window_too_small = Signal(str)
    notice = Signal(object)

    def __init__(self, services: Services, model: ModelState, chats: ChatList) -> None:
        super().__init__()
        self.services = services
        self.model = model
        self.chats = chats
        self.engine = services.engine
        self.preferences = services.preferences
        self.presets = Presets(self.preferences, model)
        self.chat = Chat(settings=self.presets.for_new_chat())
        self.turn: Turn | None = None
        self.queue: list[Chat] = []  # once for each of its queued messages
        self._live = Readings()
        self._resting = Readings()
        self.serving: Readings | None = None  # those of a request to the API that is being answered
        self._gauged_at = 0.0
        self._afterwards: Callable[[], object] = bool  # what waits for the running reply to stop
        self._edited = QTimer(self, singleShot=True, interval=500)
        self._edited.timeout.connect(self.save)
        self.idle = QTimer(self, singleShot=True)
        self.idle.timeout.connect(self._rest)
        for signal in (self.status_changed, model.changed):
            signal.connect(self.note_activity)
        chats.gone.connect(self._leave)
        model.changed.connect(self._note_loading)
        model.changed.connect(self._send_queued)

    @property
    def readings(self) -> Readings:
        """The running reply's, or the API's, or else the open chat's latest."""
        return self._live if self.turn else self.serving or self._resting

    @property
    def answerer(self) -> str:
        """The name of what answers in the open chat."""
        return self.chat.settings.server or self.model.name

    @property
    def gauges_remote(self) -> bool:
        """Whether the readings are those of another server, which shows little of itself."""
        return bool(self.turn.settings.server if self.turn else self.chat.settings.server and not self.serving)

    def use_model(self, model: str) -> None:
        self.set_settings(replace(self.chat.settings, server=""))
        self.model.choose(model)

    @property
    def has_tools(self) -> bool:
        return bool(self.model.info and self.model.info.has_tools and not self.chat.settings.server)

    def tools(self, settings: ChatSettings) -> list[Tool]:
        return self.services.tools(self.chat, settings, self.has_tools)

    def _settings_for(self, reply: Node) -> ChatSettings:
        """The chat's, with the thinking switch that the reply's tokens followed."""
        return replace(self.chat.settings, thinking=reply.info.get("settings", {}).get("thinking", True))

    def request(self, nodes: Sequence[Node], reply: Node | None = None, *, resume: bool = False) -> Request:
        """As a turn would make it, or as it did make `reply`."""
        settings = self._settings_for(reply) if reply else self.chat.settings
        return build_request(self.chat, nodes, settings, self.tools(settings), reply=reply, resume=resume)

    def note_activity(self) -> None:
        minutes = self.preferences.unload_minutes
        if minutes > 0:
            self.idle.start(minutes * 60_000)
        else:
            self.idle.stop()

    def _rest(self) -> None:
        if self.turn is None and self.serving is None and self.model.phase == "ready":
            self.model.unload()

    def save(self, *nodes: Node, chat: Chat | None = None) -> None:
        chat = chat or self.chat
        if chat is self.chat:
            self._edited.stop()
        if chat.nodes or chat.unsent or self.chats.is_stored(chat):
            self.chats.save(chat, nodes)

    def _show(self, chat: Chat) -> None:
        left = self.chat
        if self._edited.isActive():
            self.save()
        if (
            left is not chat
            and not (left.nodes or left.unsent or self.services.attachments(left))
            and self.chats.is_stored(left)
        ):
            self.chats.delete(left.id, quietly=True)
        self.chat = chat
        self._resting = Readings.of(chat.path())
        self.opened.emit()
        self.status_changed.emit()

    def new_chat(self, *, private: bool = False) -> None:
        self._show(Chat(settings=self.presets.for_new_chat(), private=private))

    def open(self, chat_id: str, message: int | None = None) -> None:
        if chat := self.chats.get(chat_id):
            if message in chat.nodes:
                chat.show(chat.nodes[message])
            self._show(chat)

    def _leave(self, chat_id: str) -> None:
        self._unqueue(chat_id)
        if self.turn and self.turn.chat.id == chat_id:
            self.stop()
        if self.chat.id == chat_id:
            self.new_chat()

    def set_draft(self, text: str) -> None:
        if text != self.chat.draft:
            self.chat.draft = text
            self.note_activity()
            self._edited.start()

    def set_settings(self, settings: ChatSettings) -> None:
        if self.turn and self.turn.chat is self.chat and settings.sampling != self.chat.settings.sampling:
            self.turn.set_sampling(settings.sampling)
        self.chat.settings = settings
        self._edited.start()
        self.settings_changed.emit()
        self._send_queued()

    def send(self) -> None:
        if self.chat.draft.strip():
            self.notice.emit(None)
            self.queue.append(self.chat)
            self.chat.queued.append(self.chat.draft)
            self.chat.draft = ""
            self.draft_restored.emit()
            if not self.chat.settings.server:
                self.model.wake()
            self._send_queued()
            self.save()
            self.status_changed.emit()

    def _send_queued(self) -> None:
        ready = (chat for chat in self.queue if chat.settings.server or self.model.takes_requests)
        if self.turn is None and (chat := next(ready, None)):
            self.queue.remove(chat)
            self._ask(chat, chat.queued.pop(0), chat.leaf)

    def _restore_draft(self, chat: Chat, text: str) -> None:
        chat.draft = "\n\n".join(filter(None, [text, chat.draft]))
        self.save(chat=chat)
        self.draft_restored.emit()

    def _unqueue(self, chat_id: str) -> None:
        for chat in self.queue:
            if chat.id == chat_id:
                chat.unqueue()
        self.queue = [chat for chat in self.queue if chat.id != chat_id]

    def unqueue(self) -> None:
        """Put the open chat's queued messages back in the composer."""
        self._unqueue(self.chat.id)
        self.draft_restored.emit()
        self.status_changed.emit()

    def _ask(self, chat: Chat, text: str, parent: int | None) -> None:
        shown = chat.leaf
        question = chat.add(Node("user", text, parent))
        chat.title = chat.title if chat.title and (chat.named or len(chat.nodes) > 1) else title_from(text)

        def take_back() -> None:
            self._discard(chat, chat.path()[-1])
            self._discard(chat, question)
            chat.leaf = shown
            chat.title = chat.title if chat.nodes else ""
            self._restore_draft(chat, text)

        self._start(chat, chat.add(Node("assistant", parent=question.id)), chat.settings, take_back)

    def _discard(self, chat: Chat, leaf: Node) -> None:
        chat.remove_leaf(leaf)
        with self.chats.guard():
            self.chats.store_of(chat).remove_node(leaf)

    def _start(
        self,
        chat: Chat,
        reply: Node,
        settings: ChatSettings,
        refused: Callable[[], None] | None = None,
        next_token: int | None = None,
    ) -> None:
        chat.updated = time.time()
        reply.status = "writing"
        self.save(*chat.path()[-2:], chat=chat)
        model = settings.server or self.model.options.model
        self.turn = turn = Turn(self.services, self.chats.store_of(chat), chat, reply, model, settings, next_token)
        self._live = Readings(
            phase="waiting",
            sent_at=turn.arrived,
            cache=None if settings.server else self._resting.cache,
            counts_tokens=not settings.server,
        )
        frame_ms = CPU_FRAME_MS if self.model.info and self.model.info.device == "cpu" else FRAME_MS
        Follower(self, turn.events(), self._advance, lambda error: self._end(turn, error, refused), frame_ms)
        self.branch_changed.emit()
        self.status_changed.emit()

    def _advance(self, events: list[Event | Changed]) -> None:
        phase = self._live.phase
        for event in events:
            if not isinstance(event, Changed):
                self._live.take(event)
                continue
            if event.warning:
                self.notice.emit(Notice(event.warning))
            if event.next_round and self.turn:
                self._live = self._live.restarted(self.turn.arrived)
            self._gauged_at = 0.0
            self.branch_changed.emit()
        if self.turn and self.turn.chat is self.chat:
            self.streamed.emit()
        paused = self.turn is not None and self.turn.job.paused
        if paused or self._live.phase != phase or time.monotonic() - self._gauged_at > _GAUGE_SECONDS:
            self._gauged_at = time.monotonic()
            self.status_changed.emit()

    def _end(self, turn: Turn, error: Exception | None, refused: Callable[[], None] | None) -> None:
        self.turn = None
        chat = turn.chat
        if turn.reply.info["model"] == self.model.options.model:
            self.model.record_speed(turn.reply.info.get("stats", {}))
        if turn.save_error:
            self.chats.failed_to_save(chat, turn.save_error)
        if isinstance(error, TooLongError):
            if refused and chat.leaf == turn.first.id:
                refused()
            self.window_too_small.emit(str(error))
        if chat is self.chat:
            self._resting = Readings.of(chat.path()) if error else replace(self._live, phase="idle")
        self.branch_changed.emit()
        afterwards = self._afterwards
        self._afterwards = bool
        afterwards()
        self._send_queued()
        self.status_changed.emit()
        if not (chat.named or turn.settings.server) and turn.reply.status in ("done", "length"):
            self._name(chat)

    def _name(self, chat: Chat) -> None:
        if not (
            self.preferences.auto_titles and self.model.info and (request := title_request(chat, self.model.info))
        ):
            return
        job: Job[Finished] = self.engine.generate(request)

        def named(error: Exception | None) -> None:
            if not error and not chat.named and job.result().reason != "cancelled":
                chat.title = title_of(job.result()) or chat.title
                chat.named = True
                self.save(chat=chat)

        Follower(self, job, on_end=named)

    def stop(self) -> None:
        if self.turn:
            self.turn.stop()

    def toggle_pause(self) -> None:
        if self.turn:
            if self.turn.job.paused:
                self.turn.job.resume()
            else:
                self.turn.job.pause()
            self.status_changed.emit()
            self.streamed.emit()

    def step(self) -> None:
        if self.turn:
            self.turn.job.step()

    def _note_loading(self) -> None:
        if self.turn and self.model.phase == "ready" and not self.turn.recording.loading_s:
            self.turn.recording.loading_s = time.perf_counter() - self.turn.arrived

    def _can_start(self) -> bool:
        if self.turn:
            self.notice.emit(
                Notice("A reply is still being written.", ("Stop It", self.stop), is_error=False, seconds=6)
            )
        elif not (self.model.takes_requests or self.chat.settings.server):
            self.model.load()
        return self.turn is None

    def regenerate(self, reply: Node, *, model: str | None = None, settings: ChatSettings | None = None) -> None:
        if self.turn is None and model:
            self.use_model(model)
        if reply.parent is None or not self._can_start():
            return
        chat = self.chat
        if not (reply.content or reply.reasoning or reply.id in chat.children()):
            self._discard(chat, reply)
        self._start(chat, chat.add(Node("assistant", parent=reply.parent)), settings or chat.settings)

    def resume(self, reply: Node) -> None:
        """Continue a reply that was cut."""
        if reply.id == self.chat.leaf and reply.parent is not None and self._can_start():
            self._start(self.chat, reply, self.chat.settings)

    def branch(self, reply: Node, index: int, token: int) -> None:
        """A new version of a reply, which takes another token at `index` and goes on from there."""
        chat = self.chat
        if self.turn and self.turn.reply is reply:
            self._afterwards = lambda: self.branch(reply, index, token) if chat is self.chat else None
            self.stop()
        elif self._can_start():
            settings = replace(self._settings_for(reply), server="")
            self._start(chat, chat.add(reply_before(reply, index)), settings, next_token=token)

    def edit(self, node: Node, text: str) -> None:
        """An edit is a new version beside the old one. An edited question is answered."""
        if not text.strip():
            return
        if node.role != "user":
            info = node.grounds | {"edited": True}
            self.save(self.chat.add(Node(node.role, text, node.parent, node.reasoning, info=info)))
            self.branch_changed.emit()
        elif self._can_start():
            self._ask(self.chat, text, node.parent)
        else:
            self._restore_draft(self.chat, text)

    def step_version(self, node: Node, step: int) -> None:
        versions = self.chat.children()[node.parent]
        if 0 <= (place := versions.index(node) + step) < len(versions):
            self.chat.show(versions[place])
            self._resting = Readings.of(self.chat.path())
            self.save()
            self.branch_changed.emit()
            self.status_changed.emit()

    def toggle_pin(self, node: Node) -> None:
        chat = self.chat
        node.pinned = not node.pinned
        self.save(node)
        self.branch_changed.emit()
        if not (node.pinned and self.model.takes_requests) or chat.settings.server:
            return
        job: Job[Room] = self.engine.measure(self.request([*chat.path(), Node("user")]))

        def check(error: Exception | None) -> None:
            if error:
                self.notice.emit(Notice(explain(error)))
            elif (room := job.result()).pinned > room.window * MOST_PINNED:
                node.pinned = False
                self.save(node, chat=chat)
                self.branch_changed.emit()
                self.window_too_small.emit(
                    f"That pin would bring the pins to {room.pinned:,} tokens, and a window of {room.window:,} has "
                    f"room for {int(room.window * MOST_PINNED):,}. Unpin a message, or choose a larger window."
                )

        Follower(self, job, on_end=check)
