"""Messages that were sent, and wait for a reply to end or a model to load."""

from PySide6.QtCore import QObject, Signal

from ...chats.tree import Chat
from .model import ModelState
from .notices import Notices
from .open_chat import OpenChat
from .replies import Replies


class Outbox(QObject):
    """Owns the order of the queue. The texts stay with their chats, which save them."""

    changed = Signal()

    def __init__(
        self, parent: QObject, model: ModelState, open_chat: OpenChat, replies: Replies, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._model = model
        self._open = open_chat
        self._replies = replies
        self._notices = notices
        self.queue: list[Chat] = []  # once for each of its queued messages
        for signal in (model.changed, open_chat.settings_changed, replies.idle):
            signal.connect(self._send_next)

    def send(self) -> None:
        """The open chat's draft."""
        chat = self._open.chat
        if not (chat.has_draft and self._open.is_still_there()):
            return
        if chat.draft_pictures and self._open.is_blind:
            self._notices.warn(f"{self._model.name} cannot see pictures. Use their text, or a model that can.")
            return
        self._notices.clear()
        self.queue.append(chat)
        chat.queue_draft()
        self._open.draft_replaced.emit()
        if not chat.settings.server:
            self._model.wake()
        self._send_next()
        self._open.save()
        self.changed.emit()

    def _send_next(self) -> None:
        ready = (chat for chat in self.queue if chat.settings.server or self._model.takes_requests)
        if self._replies.turn is None and (chat := next(ready, None)):
            self.queue.remove(chat)
            text, pictures = chat.take_queued(0)
            self._replies.ask(chat, text, chat.leaf, pictures)

    def take_back(self, chat_id: str) -> None:
        """Put a chat's queued messages back in its draft."""
        for chat in self.queue:
            if chat.id == chat_id:
                chat.unqueue()
        self.queue = [chat for chat in self.queue if chat.id != chat_id]
        self._open.draft_replaced.emit()
        self.changed.emit()

    def withdraw(self, place: int, *, to_edit: bool) -> None:
        """One of the open chat's queued messages: into the message box, or away."""
        chat = self._open.chat
        if place < len(chat.queued):
            text, pictures = chat.take_queued(place)
            self.queue.remove(chat)
            self._open.restore_draft(chat, text if to_edit else "", pictures if to_edit else ())
            self.changed.emit()
