"""The one way to erase a chat, or a message."""

from collections.abc import Collection

from cutaway_engine import Engine

from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..documents.collections import Documents


def withdraw_messages(messages: Collection[int], store: Store, engine: Engine) -> None:
    """Out of the other chats that recalled them: their caches first, since the references say which those are."""
    for chat in store.recalling(messages):
        engine.forget(chat).result()
        store.withdraw(chat, messages)


def erase_chats(chats: Collection[str], store: Store, documents: Documents, engine: Engine) -> None:
    """Their caches, their attachments' indexes, then their messages and traces. It waits for the engine.

    The rows go last, since until then they record what is still to be erased if this is cut off.
    """
    withdraw_messages(store.messages_of(chats), store, engine)
    for chat in chats:
        engine.forget(chat).result()
        documents.forget_chat(chat)
    store.purge(chats)


def erase_messages(
    chat: Chat, messages: Collection[int], changed: Collection[Node], store: Store, engine: Engine
) -> None:
    """Those that the chat has let go of, from every cache and reply that holds them, and then from the database."""
    withdraw_messages(messages, store, engine)
    engine.forget(chat.id).result()
    store.purge_messages(chat, messages, changed)
