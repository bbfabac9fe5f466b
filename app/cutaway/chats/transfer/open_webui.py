"""A chat from Open WebUI's export."""

import re
from html import unescape
from typing import Any

from pydantic import Field

from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..reply_info import NO_INFO, ReplyInfo
from ..tree import Chat, Node, Role
from .fields import Time, link, not_imported, paragraphs, split_reasoning, stable_id

_DETAILS = re.compile(r'<details type="(\w+)"[^>]*>\s*(?:<summary>(.*?)</summary>)?(.*?)</details>\s*', re.DOTALL)


class _WebUiFile(JsonRecord):
    """An attachment."""

    name: str = ""


class _WebUiMessage(JsonRecord):
    """Reasoning and the use of tools are folded into its text, as HTML."""

    role: Role
    id: str = ""
    parent: str | None = Field(default=None, alias="parentId")
    content: str = ""
    timestamp: Time = None
    model: str = ""
    files: tuple[_WebUiFile, ...] = ()

    def node(self, chat: Chat) -> Node:
        thoughts = []

        def unfolded(details: re.Match[str]) -> str:
            if details[1] != "reasoning":
                return (details[3].strip() or f"[{details[2] or details[1]}]") + "\n\n"
            thoughts.append(re.sub(r"(?m)^> ?", "", unescape(details[3])).strip())
            return ""

        text, thought = (
            (self.content, "") if self.role == "user" else split_reasoning(_DETAILS.sub(unfolded, self.content))
        )
        return Node(
            self.role,
            paragraphs(text, *(not_imported(file.name) for file in self.files)),
            reasoning=paragraphs(*thoughts, thought),
            info=ReplyInfo(model=self.model) if self.model else NO_INFO,
            created=self.timestamp or chat.created,
        )


class _History(JsonRecord):
    """Every version of every message, and the one that was shown last."""

    messages: dict[str, _WebUiMessage] = {}  # noqa: RUF012
    shown: str = Field(default="", alias="currentId")


class _Parameters(JsonRecord):
    """The chat's own settings."""

    system: str = ""


class _Chat(JsonRecord):
    """Without a history, its list of messages is all there is."""

    title: str = ""
    history: _History = _History()
    messages: tuple[Any, ...] = ()
    params: _Parameters = _Parameters()
    timestamp: Time = None


class _WebUiEntry(JsonRecord):
    """A chat, with what the server knows of it."""

    chat: _Chat
    id: str = ""
    title: str = ""
    pinned: Truthy = False
    created_at: Time = None
    updated_at: Time = None


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    entry = checked(_WebUiEntry, data if "chat" in data else {"chat": data})
    created = entry.created_at or entry.chat.timestamp or 0
    settings = ChatSettings(system_prompt=entry.chat.params.system)
    chat = Chat(entry.title or entry.chat.title, settings, pinned=entry.pinned, created=created)
    chat.updated = entry.updated_at or created
    chat.id = stable_id("open webui", entry.id or min(entry.chat.history.messages, default=data))
    if tree := entry.chat.history.messages:
        entries = [(key, message.parent, message.node(chat)) for key, message in tree.items()]
    else:
        listed = checked(tuple[_WebUiMessage, ...], entry.chat.messages)
        entries = [(str(place), str(place - 1), message.node(chat)) for place, message in enumerate(listed)]
    link(chat, entries, entry.chat.history.shown)
    return chat
