"""A conversation from ChatGPT's export, as a chat."""

import json
import re
import time
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator

from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..reply_info import NO_INFO, ReplyInfo
from ..tree import Chat, Node, Role
from .fields import Time, fenced, not_imported, paragraphs, stable_id

_MARKER = re.compile("\ue200([^\ue201]{0,5000})\ue201")  # ChatGPT's own, which show as boxes
_SOURCE_MARK = re.compile("【[^【】]{0,40}†[^【】]{0,200}】")
_SHOWN_KINDS = ("text", "multimodal_text", "thoughts", "code", "execution_output")


def _named(marker: re.Match[str]) -> str:
    """What ChatGPT shows for a marker, if that is words: an entity's name, or a link's text."""
    kind, *parts = marker[1].split("\ue202")
    with suppress(ValueError, LookupError, TypeError):
        if kind.endswith("entity"):
            return str(json.loads(parts[0])[1])
        if kind in ("url", "link_title", "video"):
            return f"[{parts[0]}]({parts[1]})" if parts[1].startswith("http") else parts[0]
    return ""


def _readable(text: str) -> str:
    return re.sub("[\ue200-\ue206]", "", _SOURCE_MARK.sub("", _MARKER.sub(_named, text)))


class _ChatGptPart(JsonRecord):
    """A picture, a file, or speech with its transcript."""

    text: str = ""


class _Thought(JsonRecord):
    """One step of a model's reasoning."""

    content: str = ""


class _Content(JsonRecord):
    """What a message holds. Which fields are used depends on its type."""

    content_type: str = "text"
    parts: tuple[str | _ChatGptPart | None, ...] = ()
    thoughts: tuple[_Thought, ...] = ()
    text: str = ""
    language: str = ""

    def reasoning(self) -> str:
        return _readable("\n\n".join(thought.content for thought in self.thoughts))

    def answer(self) -> str:
        if self.content_type in ("code", "execution_output"):
            return fenced(self.text, self.language.replace("unknown", ""))
        texts = (part.text if isinstance(part, _ChatGptPart) else part for part in self.parts)
        if text := _readable("\n".join(filter(None, texts))):
            return text
        return not_imported() if any(isinstance(part, _ChatGptPart) for part in self.parts) else ""


def _if_shown(content: Any) -> Any:
    """The other kinds, such as browsing results, have shapes of their own."""
    is_other = isinstance(content, dict) and content.get("content_type", "text") not in _SHOWN_KINDS
    return {} if is_other else content


class _Author(JsonRecord):
    """Who wrote a message."""

    role: Role


class _Metadata(JsonRecord):
    """The few of a message's many details that matter here."""

    model_slug: str = ""
    is_visually_hidden_from_conversation: Truthy = False


class _ChatGptMessage(JsonRecord):
    """One message, shown or hidden."""

    author: _Author
    content: Annotated[_Content, BeforeValidator(_if_shown)] = _Content()
    create_time: Time = None
    metadata: _Metadata = _Metadata()


class _ChatGptEntry(JsonRecord):
    """A place in the tree, which may hold no message."""

    parent: str | None = None
    message: Annotated[_ChatGptMessage | None, BeforeValidator(lambda message: message or None)] = None

    @property
    def time(self) -> float:
        return (self.message and self.message.create_time) or 0


class _ChatGptConversation(JsonRecord):
    """A tree of entries by key, and the key of the one that was shown last."""

    mapping: dict[str, _ChatGptEntry]
    title: str = ""
    create_time: Time = None
    update_time: Time = None
    current_node: str = ""

    def children(self) -> dict[str | None, list[str]]:
        """The keys under each key, oldest first. The roots are under None."""
        children: dict[str | None, list[str]] = {}
        for key, entry in sorted(self.mapping.items(), key=lambda item: item[1].time):
            children.setdefault(entry.parent if entry.parent in self.mapping else None, []).append(key)
        return children


def _take(
    chat: Chat, message: _ChatGptMessage, parent: int | None, reasoning: str, ends: bool
) -> tuple[int | None, str]:
    """Add a message if it shows anything. Returns the parent for those under it, and reasoning still to be placed."""
    role = message.author.role
    text = message.content.answer()
    reasoning = "" if role == "user" else paragraphs(reasoning, message.content.reasoning())
    if text and role == "system" and parent is None:
        chat.settings = ChatSettings(system_prompt=text)
    elif text.strip() or (reasoning and ends):
        model = message.metadata.model_slug
        info = ReplyInfo(model=model) if model else NO_INFO
        node = chat.add(Node(role, text, parent, reasoning, info=info, created=message.create_time or chat.created))
        return node.id, ""
    return parent, reasoning


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    conversation = checked(_ChatGptConversation, data)
    first_key = min(conversation.mapping, default="")
    identity = data.get("conversation_id") or data.get("id") or [data.get("create_time"), first_key]
    chat = Chat(conversation.title, id=stable_id("chatgpt", identity))
    chat.created = conversation.create_time or time.time()

    children = conversation.children()
    shown_as: dict[str, int | None] = {}  # a skipped message is stood in for by the one above it
    waiting: list[tuple[str, int | None, str]] = [(key, None, "") for key in reversed(children.get(None, []))]
    while waiting:
        key, parent, reasoning = waiting.pop()
        message = conversation.mapping[key].message
        if message and not message.metadata.is_visually_hidden_from_conversation:
            parent, reasoning = _take(chat, message, parent, reasoning, ends=key not in children)
        shown_as[key] = parent
        waiting += [(child, parent, reasoning) for child in reversed(children.get(key, []))]
    if len(shown_as) < len(conversation.mapping):
        raise ValueError("its messages' parents form a loop")

    chat.leaf = shown_as.get(conversation.current_node) or chat.leaf
    latest = max((node.created for node in chat.nodes.values()), default=0)
    chat.updated = conversation.update_time or max(chat.created, latest)
    return chat
