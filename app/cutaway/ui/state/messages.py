"""Deleting messages, and making a new chat from an old one."""

from collections.abc import Collection, Sequence
from functools import partial

from ...answering.services import Services
from ...chats import editing, erasing
from ...chats.ledger import Deletion
from ...chats.tree import Chat, Node
from ...errors import StorageError
from .chat_list import ChatList
from .deletions import Deletions
from .notices import Notices
from .open_chat import OpenChat
from .turns import Turns


def deletion_of(chat: Chat, node: Node, *, whole_version: bool) -> Deletion:
    return Deletion("version" if whole_version else "message", chat.id, str(node.id))


class Messages:
    """Carries those changes out, and saves them."""

    def __init__(
        self,
        services: Services,
        chats: ChatList,
        deletions: Deletions,
        open_chat: OpenChat,
        turns: Turns,
        notices: Notices,
    ) -> None:
        self._services = services
        self._chats = chats
        self._deletions = deletions
        self._open = open_chat
        self._turns = turns
        self._notices = notices

    def files_of(self, chat: Chat, messages: Collection[int]) -> list[str]:
        """The paths of the files that came with these messages, and with no other."""
        attached = []
        with self._notices.guard():
            index = self._services.attachments(chat)
            attached = [file.path for file in index.files()] if index else []
        return erasing.files_of(chat, messages, attached)

    def _delete(self, chat: Chat, deletion: Deletion, keeps_files: bool) -> None:
        files = [] if keeps_files else self.files_of(chat, erasing.messages_of(chat, deletion))
        self._deletions.delete_from(chat, *(Deletion.of_file(chat.id, path) for path in files), deletion)

    def delete(self, node: Node, *, whole_version: bool, keeps_files: bool = False) -> None:
        """Of the open chat. A reply that is being written there is stopped first, since it has the message too."""
        chat = self._open.chat
        if self._open.is_still_there() and node.id in chat.nodes:
            deletion = deletion_of(chat, node, whole_version=whole_version)
            self._turns.after_stopping(chat, partial(self._delete, chat, deletion, keeps_files))

    def _open_copy(self, chat: Chat, nodes: Sequence[Node], mark: str) -> None:
        made = editing.copy(chat, nodes, mark)
        self._chats.save(made, list(made.nodes.values()))
        left_behind = self.files_of(chat, chat.nodes.keys() - {node.id for node in nodes})
        try:
            self._services.documents.copy_attachments(chat.id, made.id, left_behind, private=chat.private)
        except StorageError as error:
            self._deletions.delete(made.id, quietly=True)
            self._notices.warn(f"Could not make the {mark}, because its attachments could not be copied. {error}")
        else:
            self._open.open(made.id)

    def fork(self, node: Node) -> None:
        self._open_copy(self._open.chat, self._open.chat.path(node.id), "fork")

    def duplicate(self, chat_id: str) -> None:
        if chat := self._chats.get(chat_id):
            self._open_copy(chat, list(chat.nodes.values()), "copy")
