"""A question that is answered outside any chat. It is in no list and on no disk, unless the person keeps it."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from ...answering.services import Services
from ...answering.turn import Turn
from ...chats import titles
from ...chats.project import NO_PROJECT
from ...chats.store import Store
from ...chats.tree import Chat, Node
from ...errors import explain
from ...teaching import adapters
from .model import ModelState
from .open_chat import OpenChat
from .replies import Replies
from .worker import CPU_FRAME_MS, Follower


class QuickQuestion(QObject):
    """Owns the exchange so far, and the turn that is answering. The model in use answers, with no tools."""

    changed = Signal()
    refused = Signal(str)  # a question that got no answer, to be put back

    def __init__(
        self, parent: QObject, services: Services, model: ModelState, open_chat: OpenChat, replies: Replies
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._open = open_chat
        self._replies = replies
        self.chat: Chat | None = None
        self.turn: Turn | None = None
        self.problem = ""
        self._is_kept = False  # as soon as its turn has stopped

    def _new_chat(self) -> Chat:
        model = self._model.options.model
        taught = (
            name for name, adapter in adapters.for_model(model).items() if adapter.folder == self._model.taught
        )
        settings = replace(self._open.settings_in(NO_PROJECT), model=model, adapter=next(taught, ""))
        return Chat(settings=settings, private=True)

    def ask(self, text: str) -> bool:
        """False if it could not be asked, with the `problem`."""
        model = self._model
        self.problem = ""
        if not (model.takes_requests or model.is_downloaded(model.options.model)):
            self.problem = "No model has been downloaded yet. Choose one in Cutaway’s window."
            self.changed.emit()
            return False
        if not model.takes_requests:
            model.load()
        chat = self.chat = self.chat or self._new_chat()
        chat.settings = replace(chat.settings, model=model.options.model)
        question = chat.add(Node("user", text, chat.leaf))
        reply = chat.add(Node("assistant", parent=question.id, status="writing"))
        store = Store(None)
        store.save(chat, list(chat.nodes.values()))
        self.turn = turn = Turn(
            self._services, store, chat, reply, chat.settings.model, replace(chat.settings, tools=False)
        )

        def ended(error: Exception | None) -> None:
            store.close()
            self._end(turn, question, error)

        Follower(self, turn.events(), lambda _: self.changed.emit(), ended, CPU_FRAME_MS)
        self.changed.emit()
        return True

    def _end(self, turn: Turn, question: Node, error: Exception | None) -> None:
        if turn is not self.turn:  # it was dismissed, and may have made a cache since
            self._services.engine.forget(turn.chat.id)
            return
        self.turn = None
        self.problem = explain(error) if error else ""
        if self._is_kept:
            self._open_in_window(goes_on=turn.reply.status == "stopped")
        elif not (turn.reply.content or turn.reply.reasoning):
            turn.chat.remove_leaf(turn.reply)
            turn.chat.remove_leaf(question)
            self.refused.emit(question.content)
        self.changed.emit()

    def stop(self) -> None:
        if self.turn:
            self.turn.cancel.stop()

    def keep(self, draft: str) -> None:
        """As a chat in the window, where a reply that is being written goes on."""
        self.chat = self.chat or self._new_chat()
        self.chat.draft = draft
        self._is_kept = True
        self.stop() if self.turn else self._open_in_window(goes_on=False)

    def _open_in_window(self, *, goes_on: bool) -> None:
        chat, self.chat = self.chat, None
        self._is_kept = False
        if chat and (chat.nodes or chat.draft):
            chat.private = False
            titles.take_from(chat, titles.first_question(chat))
            self._open.save(*chat.nodes.values(), chat=chat)
            self._open.open(chat.id)
            if goes_on:
                self._replies.resume(chat.path()[-1])

    def dismiss(self) -> None:
        """Nothing of it stays."""
        if self._is_kept:
            return
        self.stop()
        if self.chat:
            self._services.engine.forget(self.chat.id)
        self.chat = self.turn = None
        self.problem = ""
        self.changed.emit()
