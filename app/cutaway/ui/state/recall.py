"""Recall, as the window runs it: embedding in the background, and what a person can do to a recalled message."""

from contextlib import suppress

from PySide6.QtCore import QObject, QTimer

from ...answering.services import Services
from ...chats.recalled import Recalled
from ...chats.reply_info import ReplyInfo
from ...chats.tree import Chat, Node, remembered_from
from ...errors import StorageError
from .chat_list import ChatList
from .deletions import Deletions
from .open_chat import OpenChat
from .replies import Replies
from .turns import Turns
from .worker import Follower

_PAUSE_MS = 1500


class RecallState(QObject):
    """Owns the embedding of the open chat's messages, which runs whenever it has something to recall."""

    def __init__(
        self,
        parent: QObject,
        services: Services,
        chats: ChatList,
        deletions: Deletions,
        open_chat: OpenChat,
        turns: Turns,
        replies: Replies,
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._chats = chats
        self._open = open_chat
        self._deletions = deletions
        self.is_embedding = False
        self._cancel = services.closing.child()
        open_chat.opened.connect(lambda: self._cancel.stop())
        self._soon = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._soon.timeout.connect(self.catch_up)
        for signal in (open_chat.opened, turns.freed):
            signal.connect(self._soon.start)
        for name in ("recall", "recall_all_chats", "embedder"):
            services.preferences.watch(name, self._soon.start)
        replies.edited.connect(lambda node: deletions.withdraw({node.id}))
        for signal in (chats.changed_outside, turns.freed):
            signal.connect(self._drop_what_was_erased)

    def catch_up_soon(self) -> None:
        self._soon.start()

    def catch_up(self) -> None:
        chat = self._open.chat
        services = self._services
        if self.is_embedding:
            self._soon.start()
        elif services.preferences.recall and (services.recaller.reaches_others(chat) or _may_forget(chat)):
            self.is_embedding = True
            store = self._chats.store_of(chat)
            self._cancel = services.closing.child()
            steps = services.recaller.catch_up(chat, store, self._cancel)
            # If it fails, keywords still serve.
            Follower(self, steps, on_end=lambda _: setattr(self, "is_embedding", False), frame_ms=250)

    def original(self, recalled: Recalled) -> tuple[Chat, Node] | None:
        chat = self._chats.get(recalled.chat) if recalled.chat else self._open.chat
        return (chat, chat.nodes[recalled.message]) if chat and recalled.message in chat.nodes else None

    def toggle_bar(self, chat: Chat, node: Node) -> None:
        """Replies that were given it keep it."""
        node.info |= ReplyInfo(barred=not node.info.barred)
        self._open.keep(chat, node)
        self._services.recaller.index_of(self._chats.saved).forget_branches()

    def _drop_what_was_erased(self) -> None:
        """A command cannot reach the chats that this window holds, and a turn may have recalled it a moment before."""
        with suppress(StorageError):
            erased = {
                found.message
                for chat in self._chats.in_use()
                for node in chat.nodes.values()
                for found in node.info.recalled
                if found.chat and not self._chats.saved.filled(chat, found)
            }
            if erased:
                self._deletions.withdraw(erased)


def _may_forget(chat: Chat) -> bool:
    """An imported chat has no record of its window, and may be far longer."""
    path = chat.path()
    return bool(remembered_from(path)) or sum(len(node.content) for node in path) > 8000
