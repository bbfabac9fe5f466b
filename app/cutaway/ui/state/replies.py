"""The reply that is being written, and every way to start one."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Event, Picture, TooLongError

from ...answering.changes import Changed
from ...answering.services import Services
from ...answering.turn import Turn
from ...chats import titles
from ...chats.editing import reply_before
from ...chats.ledger import Deletion
from ...chats.reply_info import ReplyInfo
from ...chats.tree import Chat, Node
from ...errors import StorageError
from ...settings import ChatSettings, varied
from .chat_list import ChatList
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .worker import CPU_FRAME_MS, FRAME_MS, Follower

MORE_ANSWERS = 3


class Replies(QObject):
    """Owns the running turn. There is one at a time, in whichever chat."""

    started = Signal(object)  # the turn
    advanced = Signal(object)  # its latest events
    streamed = Signal()  # the open chat's reply grew
    paused_or_resumed = Signal()
    ended = Signal(object)  # the turn
    idle = Signal()  # the next may start
    edited = Signal(object)  # the message that a new version has replaced
    window_too_small = Signal(str)

    def __init__(
        self,
        parent: QObject,
        services: Services,
        model: ModelState,
        chats: ChatList,
        open_chat: OpenChat,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._notices = notices
        self.turn: Turn | None = None
        self._busy = Notice("A reply is still being written.", ("Stop It", self.stop), is_error=False, seconds=6)
        self._afterwards: list[Callable[[], object]] = []  # what waits for the running reply to stop
        model.changed.connect(self._note_loading)
        open_chat.settings_changed.connect(self._steer)
        self._sampling = open_chat.chat.settings.sampling  # the running chat's, when it was last looked at

    # Starting

    def _can_start(self) -> bool:
        if self.turn:
            self._notices.tell(self._busy)
        elif not (self._model.takes_requests or self._open.chat.settings.server):
            self._model.load()
        return self.turn is None

    def _discard(self, chat: Chat, leaf: Node) -> None:
        chat.remove_leaf(leaf)
        store = self._chats.store_of(chat)
        try:
            store.remove_node(leaf)
        except StorageError:  # or it would be back at the next launch
            store.ledger.add(Deletion("message", chat.id, str(leaf.id)))

    def ask(self, chat: Chat, text: str, parent: int | None, pictures: tuple[Picture, ...] = ()) -> None:
        shown = chat.leaf
        question = chat.add(Node("user", text, parent, pictures=pictures))
        if not (chat.title and (chat.named or len(chat.nodes) > 1)):
            titles.take_from(chat, question)

        def take_back() -> None:
            self._discard(chat, chat.path()[-1])
            self._discard(chat, question)
            chat.leaf = shown
            if chat.titled_from == question.id:
                titles.take_from(chat, titles.first_question(chat))
            self._open.restore_draft(chat, text, pictures)

        self._start(chat, chat.add(Node("assistant", parent=question.id)), chat.settings, refused=take_back)

    def regenerate(
        self,
        reply: Node,
        *,
        model: str | None = None,
        settings: ChatSettings | None = None,
        whole: bool = False,
    ) -> None:
        if not self._open.is_still_there():
            return
        if reply.parent is None:
            self._notices.warn("This reply’s question has been deleted. Ask it again in the message box.")
            return
        if self.turn is None and model:
            self._open.use_model(model)
        if not self._can_start():
            return
        chat = self._open.chat
        if reply.id not in chat.nodes:
            return
        if not (reply.content or reply.reasoning or reply.id in chat.children()):
            self._discard(chat, reply)
        self._start(chat, chat.add(Node("assistant", parent=reply.parent)), settings or chat.settings, whole=whole)

    def read_it_all(self, reply: Node) -> None:
        """Answer again, from all of every file that is attached or in the chat's collections."""
        self.regenerate(reply, whole=True)

    def more_answers(self, reply: Node) -> None:
        """Further versions of a reply, as one batch from its cached prompt."""
        if reply.parent is None or not (self._open.is_still_there() and self._can_start()):
            return
        chat = self._open.chat
        versions = [chat.add(Node("assistant", parent=reply.parent)) for _ in range(MORE_ANSWERS)]
        chat.leaf = versions[0].id
        settings = replace(chat.settings, sampling=varied(chat.settings.sampling))
        self._start(chat, versions[0], settings, others=versions[1:])

    def resume(self, reply: Node) -> None:
        """Continue a reply that was cut."""
        chat = self._open.chat
        if reply.id == chat.leaf and reply.parent is not None and self._open.is_still_there() and self._can_start():
            self._start(chat, reply, chat.settings)

    def branch(self, reply: Node, index: int, token: int) -> None:
        """A new version of a reply, which takes another token at `index` and goes on from there."""
        chat = self._open.chat
        if reply.id not in chat.nodes:
            return
        if self.turn and self.turn.reply is reply:
            self.after_stopping(chat, partial(self.branch, reply, index, token))
        elif self._open.is_still_there() and self._can_start():
            settings = replace(self._open.settings_for(reply), server="")
            self._start(chat, chat.add(reply_before(reply, index)), settings, next_token=token)

    def edit(self, node: Node, text: str) -> None:
        """An edit is a new version beside the old one. An edited question is answered."""
        if not text.strip():
            return
        chat = self._open.chat
        if not (self._open.is_still_there() and node.id in chat.nodes):
            self._open.restore_draft(self._open.chat, text)
            self._notices.warn("That message’s chat has been deleted. Your edit is in the message box.")
        elif node.role != "user":
            info = node.info.grounds | ReplyInfo(edited=True)
            self._open.save(chat.add(Node(node.role, text, node.parent, node.reasoning, info=info)))
            self._open.branch_changed.emit()
            self.edited.emit(node)
        elif self._can_start():
            self.ask(chat, text, node.parent, node.pictures)
            self.edited.emit(node)
        else:
            self._open.restore_draft(chat, text)

    # Running

    def _start(
        self,
        chat: Chat,
        reply: Node,
        settings: ChatSettings,
        *,
        refused: Callable[[], None] | None = None,
        next_token: int | None = None,
        others: Sequence[Node] = (),
        whole: bool = False,
    ) -> None:
        """`refused` undoes the start, should the window prove too small for it."""
        chat.updated = time.time()
        reply.status = "writing"
        self._open.save(*chat.path()[-2:], chat=chat)
        self._model.make_ready_for(settings)
        model = settings.server or self._model.options.model
        store = self._chats.store_of(chat)
        self.turn = turn = Turn(
            self._services, store, chat, reply, model, settings, next_token=next_token, others=others, whole=whole
        )
        self._sampling = chat.settings.sampling
        is_on_cpu = self._model.info and self._model.info.device == "cpu"
        frame_ms = CPU_FRAME_MS if is_on_cpu else FRAME_MS
        Follower(self, turn.events(), partial(self._advance, turn), partial(self._end, turn, refused), frame_ms)
        self.started.emit(turn)
        self._open.branch_changed.emit()

    def _note_failed_save(self, turn: Turn) -> None:
        if error := turn.saver.take_error():
            self._chats.keep_unsaved(turn.chat, error)

    def _advance(self, turn: Turn, events: list[Event | Changed]) -> None:
        self.advanced.emit(events)
        self._note_failed_save(turn)
        for event in events:
            if isinstance(event, Changed):
                self._notices.warn(event.warning)
                self._open.branch_changed.emit()
        if turn.chat is self._open.chat:
            self.streamed.emit()

    def _end(self, turn: Turn, refused: Callable[[], None] | None, error: Exception | None) -> None:
        self.turn = None
        self._notices.withdraw(self._busy)
        self._note_failed_save(turn)
        info = turn.reply.info
        if info.stats and info.model == self._model.options.model:
            self._model.record_speed(info.stats)
        if isinstance(error, TooLongError):
            if refused and turn.chat.leaf == turn.first.id:
                refused()
            if turn.chat is self._open.chat:
                self.window_too_small.emit(str(error))
        self.ended.emit(turn)
        self._open.branch_changed.emit()
        self._go_on()
        self.idle.emit()

    def _go_on(self) -> None:
        while self._afterwards and self.turn is None:
            self._afterwards.pop(0)()
        if self._afterwards:  # one of them has started another reply
            self.stop()

    def _note_loading(self) -> None:
        if self.turn and self._model.phase == "ready" and not self.turn.recording.loading_s:
            self.turn.recording.loading_s = time.perf_counter() - self.turn.arrived

    # Steering

    def _steer(self) -> None:
        if self.turn and self.turn.chat.settings.sampling != self._sampling:
            self._sampling = self.turn.chat.settings.sampling
            self.turn.set_sampling(self._sampling)

    def stop(self) -> None:
        if self.turn:
            self.turn.cancel.stop()

    def stop_in(self, chat_id: str) -> None:
        if self.turn and self.turn.chat.id == chat_id:
            self.stop()

    def after_stopping(self, chat: Chat, work: Callable[[], object]) -> None:
        """At once, unless a reply is being written in that chat."""
        if self.turn and self.turn.chat is chat:
            self._afterwards.append(work)
            self.stop()
        else:
            work()

    def finish(self) -> None:
        """For quitting: end the reply, and do what waits for that."""
        while self.turn:
            self.stop()
            for follower in self.findChildren(Follower):
                follower.wait()
            self.turn = None
            self._go_on()

    def toggle_pause(self) -> None:
        if self.turn:
            self.turn.set_paused(not self.turn.paused)
            self.paused_or_resumed.emit()
            self.streamed.emit()

    def step(self) -> None:
        if self.turn:
            self.turn.step()
