"""Chats as Markdown, self-contained HTML, or JSON that imports back whole."""

import json
from collections.abc import Iterable, Iterator
from typing import Literal

from ..tree import Chat
from . import html, markdown, own_json

Format = Literal["json", "md", "html"]


def export(chats: Chat | Iterable[Chat], form: Format) -> Iterator[str]:
    """One chat, or many in one document, piece by piece."""
    several = [chats] if isinstance(chats, Chat) else chats
    if form == "md":
        for chat in several:
            yield from markdown.write(chat)
    elif form == "html":
        yield from html.write(chats.title if isinstance(chats, Chat) else "Chats", several)
    elif isinstance(chats, Chat):
        yield json.dumps(own_json.write(chats), ensure_ascii=False, indent=1) + "\n"
    else:
        yield "["
        for index, chat in enumerate(chats):
            yield ("," if index else "") + "\n" + json.dumps(own_json.write(chat), ensure_ascii=False)
        yield "\n]\n"
