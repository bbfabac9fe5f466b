"""Checking a reply in the background, and marking one as a good example."""

from dataclasses import replace
from itertools import chain

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Engine

from ... import catalogue
from ...answering.checking.checker import Checker
from ...chats.reply_info import ReplyInfo
from ...chats.tree import Chat, Node
from ...documents.indexing import Progress
from ...settings import ChatSettings
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .turns import Turns
from .worker import Follower


class Checks(QObject):
    """Owns the checks that are running: at most one in each chat."""

    changed = Signal()  # one has started or ended

    def __init__(
        self,
        parent: QObject,
        engine: Engine,
        model: ModelState,
        open_chat: OpenChat,
        turns: Turns,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._open = open_chat
        self._notices = notices
        self._turns = turns
        self._running: dict[str, Checker] = {}  # by chat
        self._awaiting_model: set[Checker] = set()
        self._has_offered = False  # to download the embedding model
        model.changed.connect(self._note_loading)
        model.load_dropped.connect(self._stop_waiting)

    @property
    def running(self) -> Checker | None:
        """In the shown chat."""
        return self._running.get(self._open.chat.id)

    @property
    def chats(self) -> list[str]:
        return list(self._running)

    def _keep(self, chat: Chat, reply: Node, info: ReplyInfo) -> None:
        if reply.id in chat.nodes and not chat.deleted:
            reply.info |= info
            self._open.keep(chat, reply)

    def toggle_good(self, reply: Node) -> None:
        self._keep(self._open.chat, reply, ReplyInfo(good=not reply.info.good))

    def _note_loading(self) -> None:
        if self._model.phase == "ready":
            self._awaiting_model.clear()

    def _stop_waiting(self) -> None:
        for checker in self._awaiting_model:
            checker.stop()

    def _obstacle(self, reply: Node) -> str:
        if not reply.content:
            return "This reply has no answer to check."
        if self._open.chat.settings.server or reply.info.server:
            return (
                "A check needs the model that wrote the answer on this machine, and this chat uses another server."
            )
        if reply.info.model not in ("", self._open.model) and self._model.is_downloaded(reply.info.model):
            return f"{catalogue.display_name(reply.info.model)} wrote this answer. Choose that model to check it."
        if self._turns.would_be_ended_by(self._settings_of(reply)):
            return "This check needs another model or adapter. Wait for the other chats’ replies, or stop them."
        return ""

    def _settings_of(self, reply: Node) -> ChatSettings:
        """Its adapter, on the chat's model."""
        return replace(reply.info.settings or self._open.chat.settings, model=self._open.model)

    def _offer_embedder(self, chat: Chat, reply: Node) -> None:
        def accept() -> None:
            if chat is self._open.chat and reply.id in chat.nodes:
                self._start(reply, may_download=True)

        text = (
            "These answers were compared by spelling. An embedding model compares what they mean, in any language."
        )
        if chat is self._open.chat and not self._has_offered:
            self._has_offered = True
            self._notices.tell(Notice(text, ("Download · 480 MB", accept), is_error=False))

    def check(self, reply: Node) -> None:
        self._start(reply, may_download=False)

    def _start(self, reply: Node, *, may_download: bool) -> None:
        if self.running:  # its progress is in sight already
            return
        if (turn := self._turns.shown) and (reply is turn.reply or reply.status == "writing"):
            self._turns.tell_busy()
            return
        if obstacle := self._obstacle(reply):
            self._notices.warn(obstacle)
            return
        chat = self._open.chat
        if self._open.is_model_gone(chat.settings):
            return
        self._model.make_ready_for(self._settings_of(reply))
        self._model.wake()
        checker = Checker(self._engine, reply, self._open.prompt(chat.path(reply.id)[:-1], reply))
        self._running[chat.id] = checker
        if self._model.phase != "ready":
            self._awaiting_model.add(checker)
        notice = Notice("", ("Stop", checker.stop), is_error=False, is_lasting=True, chat=chat.id)

        def advanced(steps: list[Progress]) -> None:
            nonlocal notice
            notice = replace(notice, text=f"Checking the answer. {steps[-1].text}…", progress=steps[-1].fraction)
            self._notices.tell(notice)

        def ended(error: Exception | None) -> None:
            del self._running[chat.id]
            self._awaiting_model.discard(checker)
            self._notices.withdraw(notice)
            self._notices.report(None if isinstance(error, InterruptedError) else error, chat.id)
            if checker.result and not checker.is_outdated:
                self._keep(chat, reply, ReplyInfo(check=checker.result))
                if checker.result.by_spelling:
                    self._offer_embedder(chat, reply)
            elif may_download:  # it failed or was stopped, so it can be offered again
                self._has_offered = False
            self.changed.emit()

        steps = chain(checker.fetch_embedder() if may_download else (), checker.steps())
        Follower(self, steps, advanced, ended, frame_ms=200)
        self.changed.emit()

    def stop_if_outdated(self) -> None:
        """Its other answers could quote what has been deleted."""
        for checker in self._running.values():
            if checker.is_outdated:
                checker.stop()

    def stop(self) -> None:
        if self.running:
            self.running.stop()
