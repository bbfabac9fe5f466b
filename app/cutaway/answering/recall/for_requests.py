"""Recall for `run` and the API, whose conversations are in no database."""

from contextlib import closing
from dataclasses import replace

from cutaway_engine import Engine, Request

from ...chats.recalled import as_text
from ...chats.store import Store
from ...chats.tree import Chat, Node
from ...preferences import Preferences
from ...settings import ChatSettings
from ..tail import Tail
from .recaller import Asking, Recaller


def with_recall(engine: Engine, request: Request) -> Request:
    """With what its last question needs of the messages that are out of the window, found by keywords."""
    *earlier, question = request.messages
    if question.role != "user":
        return request
    system = [message.content for message in earlier if message.role == "system"]
    tools = [str(tool) for tool in request.tools]  # they take about that much of the window
    settings = ChatSettings("\n".join(system + tools), max_tokens=request.max_tokens, window=request.window)
    chat = Chat(settings=settings, private=True)
    for message in request.messages:
        if message.role != "system":
            role = "user" if message.role == "user" else "assistant"
            chat.add(Node(role, message.content, chat.leaf, pinned=message.pinned, created=0))  # type: ignore[arg-type]
    path = chat.path()
    with closing(Store(None)) as store, closing(Recaller(engine, Preferences(embedder=""))) as recaller:
        store.merge([chat])
        recalled = recaller.recall(Asking(chat, store, path, Tail(engine, chat, path, settings, ()))).recalled
    if not recalled:
        return request
    return replace(
        request, messages=(*earlier, replace(question, content=f"{as_text(recalled)}\n\n{question.content}"))
    )
