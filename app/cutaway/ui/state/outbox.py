"""Messages that were sent, and wait for their chat's reply to end or for a model."""

from PySide6.QtCore import QObject, Signal

from ...chats.tree import Chat
from .model import ModelState
from .notices import Notices
from .open_chat import OpenChat
from .replies import Replies
from .turns import Turns


class Outbox(QObject):
    """Owns the order of the queue. The texts stay with their chats, which save them."""

    changed = Signal()  # the queue, or what it waits for

    def __init__(
        self,
        parent: QObject,
        model: ModelState,
        open_chat: OpenChat,
        turns: Turns,
        replies: Replies,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._model = model
        self._open = open_chat
        self._turns = turns
        self._replies = replies
        self._notices = notices
        self.queue: list[Chat] = []  # once for each of its queued messages
        for signal in (model.changed, open_chat.settings_changed, turns.freed):
            signal.connect(self._send_next)
        turns.withdrawn.connect(lambda turn: self.take_back(turn.chat.id))  # or they would overtake its message

    def send(self) -> None:
        """The open chat's draft."""
        chat = self._open.chat
        if not (chat.has_draft and self._open.is_still_there()):
            return
        if self._open.is_model_gone(chat.settings):
            return
        if chat.draft_pictures and self._open.is_blind:
            self._notices.warn(f"{self._model.name} cannot see pictures. Use their text, or a model that can.")
            return
        self._notices.clear()
        self.queue.append(chat)
        self._open.queue_draft()
        if not (chat.settings.server or self._model.is_another(chat.settings)):
            self._model.wake()
        self._send_next()
        self._open.save()

    def obstacle(self, chat: Chat) -> str:
        """Why a chat's next message cannot be sent yet. Empty if it can."""
        if self._turns.of(chat):
            return "Queued"
        if self._model.is_another(chat.settings):
            is_held = self._turns.would_be_ended_by(chat.settings) or self._model.is_gone(chat.settings)
            return "Waiting for its model" if is_held else ""
        if not (chat.settings.server or self._model.takes_requests):
            return "Waiting for a model"
        return "Waiting for its adapter" if self._turns.would_be_ended_by(chat.settings) else ""

    def _send_next(self) -> None:
        while chat := next((chat for chat in self.queue if not self.obstacle(chat)), None):
            self.queue.remove(chat)
            text, pictures = chat.take_queued(0)
            self._replies.ask(chat, text, chat.leaf, pictures)
        self.changed.emit()

    def take_back(self, chat_id: str) -> None:
        """Put a chat's queued messages back in its draft."""
        for chat in self.queue:
            if chat.id == chat_id:
                self._open.unqueue(chat)
        self.queue = [chat for chat in self.queue if chat.id != chat_id]
        self.changed.emit()

    def withdraw(self, place: int, *, to_edit: bool) -> None:
        """One of the open chat's queued messages: into the message box, or away."""
        chat = self._open.chat
        if place < len(chat.queued):
            text, pictures = chat.take_queued(place)
            self.queue.remove(chat)
            self._open.restore_draft(chat, text if to_edit else "", pictures if to_edit else ())
            self.changed.emit()
