"""Saving a turn's messages as they are written."""

import time

from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..errors import StorageError

SAVE_EVERY_SECONDS = 0.4


class Saver:
    """A message that cannot be saved still goes on, and stays on screen."""

    def __init__(self, store: Store, chat: Chat) -> None:
        self.store = store
        self._chat = chat
        self._saved_at = 0.0
        self._error: StorageError | None = None

    def save(self, node: Node, *, follows: bool = False) -> None:
        try:
            self.store.save_node(self._chat.id, node, follows=follows)
        except StorageError as error:
            self._error = error

    def add(self, node: Node) -> Node:
        """A new message, which the shown branch goes on to."""
        self.save(self._chat.extend(node), follows=True)
        return node

    def save_if_due(self, reply: Node) -> None:
        if reply.status == "writing" and time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save(reply)
            self._saved_at = time.monotonic()

    def take_error(self) -> StorageError | None:
        """Why the latest failure since this was last asked came about."""
        error, self._error = self._error, None
        return error
