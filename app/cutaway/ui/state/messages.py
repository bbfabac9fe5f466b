"""Deleting messages, and making a new chat from an old one."""

from collections.abc import Iterator, Sequence

from PySide6.QtCore import QObject

from ...answering.erase import erase_messages
from ...answering.services import Services
from ...chats import editing
from ...chats.tree import Chat, Node
from .chat_list import ChatList
from .notices import Notices
from .open_chat import OpenChat
from .replies import Replies
from .worker import Follower


class Messages(QObject):
    """Carries those changes out, and saves them."""

    def __init__(
        self,
        parent: QObject,
        services: Services,
        chats: ChatList,
        open_chat: OpenChat,
        replies: Replies,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._chats = chats
        self._open = open_chat
        self._replies = replies
        self._notices = notices

    def delete(self, node: Node, *, whole_version: bool) -> None:
        chat = self._open.chat
        if self._replies.turn and self._replies.turn.chat is chat:
            self._notices.warn("A reply is still being written in this chat. Stop it first.")
            return
        if not (self._open.is_still_there() and node.id in chat.nodes):
            return
        ids = (editing.version_of if whole_version else editing.message_of)(chat, node)
        changed = editing.remove(chat, ids)
        self._chats.withdraw_from_others(ids, self._services.engine)
        self._open.branch_changed.emit()

        def erase() -> Iterator[None]:
            erase_messages(chat, ids, changed, self._chats.store_of(chat), self._services.engine)
            yield

        def ended(error: Exception | None) -> None:
            self._notices.report(error)
            self._chats.changed.emit()

        Follower(self, erase(), on_end=ended)

    def _open_copy(self, chat: Chat, nodes: Sequence[Node], mark: str) -> None:
        made = editing.copy(chat, nodes, f"{chat.title or 'New chat'} ({mark})")
        self._chats.save(made, list(made.nodes.values()))
        with self._notices.guard():
            self._services.documents.copy_attachments(chat.id, made.id, private=chat.private)
        self._open.open(made.id)

    def fork(self, node: Node) -> None:
        self._open_copy(self._open.chat, self._open.chat.path(node.id), "fork")

    def duplicate(self, chat_id: str) -> None:
        if chat := self._chats.get(chat_id):
            self._open_copy(chat, list(chat.nodes.values()), "copy")
