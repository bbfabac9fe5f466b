"""One of Jan's threads, as a chat. `sources` has put its messages.jsonl under "thread_messages"."""

from typing import Any

from ...records import JsonRecord, checked
from ...settings import ChatSettings
from ..tree import Chat, Node, Role
from .fields import Time, link, not_imported, paragraphs, split_reasoning, stable_id


class _JanText(JsonRecord):
    """The wrapper around a part's text."""

    value: str = ""


class _JanPart(JsonRecord):
    """Text, reasoning, a tool's call or a picture."""

    type: str = "text"
    text: _JanText = _JanText()
    tool_name: str = ""

    def answer(self) -> str:
        if self.type == "tool_call":
            return f"[Used {self.tool_name or 'a tool'}]"
        return not_imported() if "image" in self.type else self.text.value * (self.type != "reasoning")


class _JanMessage(JsonRecord):
    """A line of messages.jsonl."""

    role: Role
    id: str = ""
    content: tuple[_JanPart, ...] = ()
    created_at: Time = None
    metadata: dict[str, Any] = {}  # noqa: RUF012

    def node(self, chat: Chat) -> Node:
        text = paragraphs(*(part.answer() for part in self.content))
        text, thought = (text, "") if self.role == "user" else split_reasoning(text)
        reasoning = paragraphs(*(part.text.value for part in self.content if part.type == "reasoning"), thought)
        return Node(self.role, text, reasoning=reasoning, created=self.created_at or chat.created)


class _Assistant(JsonRecord):
    """Who answers in a thread."""

    instructions: str = ""


class _Thread(JsonRecord):
    """What thread.json holds."""

    thread_messages: tuple[_JanMessage, ...]
    id: str = ""
    title: str = ""
    assistants: tuple[_Assistant, ...] = ()
    created: Time = None
    updated: Time = None


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    thread = checked(_Thread, data)
    settings = ChatSettings(system_prompt="".join(assistant.instructions for assistant in thread.assistants[:1]))
    first = next(filter(None, (message.created_at for message in thread.thread_messages)), None)
    created = thread.created or first or thread.updated or 0
    chat = Chat(
        thread.title,
        settings,
        created=created,
        updated=thread.updated or created,
        id=stable_id("jan", thread.id or data),
    )
    entries: list[tuple[str, str | None, Node]] = []
    for place, message in enumerate(thread.thread_messages):
        parent = message.metadata.get(
            "parentId", entries[-1][0] if entries else None
        )  # threads that branch have one
        entries.append((message.id or str(place), parent and str(parent), message.node(chat)))
    link(chat, entries)
    return chat
