"""Checking a reply in the background, and marking one as a good example."""

from itertools import chain

from PySide6.QtCore import QObject

from cutaway_engine import Engine

from ... import catalogue
from ...answering.checking.checker import Checker
from ...chats.reply_info import ReplyInfo
from ...chats.tree import Chat, Node
from ...documents.indexing import Progress
from .chat_list import ChatList
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .worker import Follower


class Checks(QObject):
    """Owns the check that is running. There is one at a time."""

    def __init__(
        self,
        parent: QObject,
        engine: Engine,
        model: ModelState,
        chats: ChatList,
        open_chat: OpenChat,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._notices = notices
        self.running: Checker | None = None
        self._notice = Notice("")
        self._busy = Notice("Another answer is being checked.", ("Stop It", self.stop), is_error=False)
        self._has_offered = False  # to download the embedding model

    def _keep(self, chat: Chat, reply: Node, info: ReplyInfo) -> None:
        if reply.id in chat.nodes and not chat.deleted:
            reply.info |= info
            self._chats.save(chat, [reply])
            self._open.branch_changed.emit()

    def toggle_good(self, reply: Node) -> None:
        self._keep(self._open.chat, reply, ReplyInfo(good=not reply.info.good))

    def _show(self, steps: list[Progress]) -> None:
        text = f"Checking the answer. {steps[-1].text}…"
        self._notice = Notice(
            text, ("Stop", self.stop), is_error=False, progress=steps[-1].fraction, is_lasting=True
        )
        self._notices.tell(self._notice)

    def _obstacle(self, reply: Node) -> str:
        if self._open.chat.settings.server or reply.info.server:
            return (
                "A check needs the model that wrote the answer on this machine, and this chat uses another server."
            )
        if (
            reply.info.model
            and reply.info.model != self._model.options.model
            and self._model.is_downloaded(reply.info.model)
        ):
            return f"{catalogue.display_name(reply.info.model)} wrote this answer. Choose that model to check it."
        return ""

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
        if self.running:
            self._notices.tell(self._busy)
            return
        if obstacle := self._obstacle(reply):
            self._notices.warn(obstacle)
            return
        chat = self._open.chat
        self._model.make_ready_for(reply.info.settings or chat.settings)
        self._model.wake()
        self.running = checker = Checker(self._engine, reply, self._open.prompt(chat.path(reply.id)[:-1], reply))

        def ended(error: Exception | None) -> None:
            self.running = None
            self._notices.withdraw(self._notice)
            self._notices.report(None if isinstance(error, InterruptedError) else error)
            self._notices.withdraw(self._busy)
            if checker.result and not checker.is_outdated:
                self._keep(chat, reply, ReplyInfo(check=checker.result))
                if checker.result.by_spelling:
                    self._offer_embedder(chat, reply)
            elif may_download:  # it failed or was stopped, so it can be offered again
                self._has_offered = False

        steps = chain(checker.fetch_embedder() if may_download else (), checker.steps())
        Follower(self, steps, self._show, ended, frame_ms=200)

    def stop_if_outdated(self) -> None:
        """Its other answers could quote what has been deleted."""
        if self.running and self.running.is_outdated:
            self.stop()

    def stop(self) -> None:
        if self.running:
            self.running.stop()
