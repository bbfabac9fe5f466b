"""Pinning messages in the window."""

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Engine

from ...chats.tree import Chat, Node
from .model import ModelState
from .notices import Notices
from .open_chat import OpenChat
from .worker import Follower

MOST_PINNED = 0.75  # of the window, so that a question and its answer still fit


class Pins(QObject):
    """Takes a pin back if the window has no room for it."""

    refused = Signal(str, str)  # why, and in which chat

    def __init__(
        self, parent: QObject, engine: Engine, model: ModelState, open_chat: OpenChat, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._open = open_chat
        self._notices = notices

    def _set(self, chat: Chat, node: Node, pinned: bool) -> None:
        node.pinned = pinned
        self._open.keep(chat, node)

    def toggle(self, node: Node) -> None:
        chat = self._open.chat
        self._set(chat, node, not node.pinned)
        if (
            not (node.pinned and self._model.takes_requests)
            or chat.settings.server
            or self._model.is_another(chat.settings)
        ):
            return
        job = self._engine.measure(self._open.prompt([*chat.path(), Node("user")]).request)

        def check(error: Exception | None) -> None:
            if error:
                self._notices.report(error, chat.id)
            elif (room := job.result()).pinned > room.window * MOST_PINNED:
                self._set(chat, node, False)
                self.refused.emit(
                    f"Pinning that would make {room.pinned:,} pinned tokens, and a window of {room.window:,} has "
                    f"room for {int(room.window * MOST_PINNED):,}. Unpin a message, or choose a larger window.",
                    chat.id,
                )

        Follower(self, job, on_end=check)
