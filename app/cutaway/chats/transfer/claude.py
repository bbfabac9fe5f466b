"""A conversation from Claude's export, as a chat."""

import json
import time
from typing import Any

from ...records import JsonRecord, checked
from ..tree import Chat, Node
from .fields import Time, fenced, link, not_imported, paragraphs, stable_id


class _ClaudeBlock(JsonRecord):
    """Text, thinking, or the use of a tool. An artifact is a tool's input."""

    type: str = "text"
    text: str = ""
    thinking: str = ""
    name: str = ""
    input: dict[str, Any] = {}  # noqa: RUF012

    def answer(self) -> str:
        if self.type != "tool_use":
            return self.text
        if isinstance(written := self.input.get("content") or self.input.get("file_text"), str):
            return fenced(written, str(self.input.get("language") or ""))
        return fenced(f"{self.name} {json.dumps(self.input, ensure_ascii=False)}")


class _ClaudeFile(JsonRecord):
    """An attachment, with its text if the export has that."""

    file_name: str = ""
    extracted_content: str = ""

    def shown(self) -> str:
        return (
            paragraphs(self.file_name, fenced(self.extracted_content))
            if self.extracted_content
            else not_imported(self.file_name)
        )


class _ClaudeMessage(JsonRecord):
    """Older exports have only `text`. In newer ones that also holds the thinking."""

    sender: str
    uuid: str = ""
    parent_message_uuid: str | None = None
    text: str = ""
    content: tuple[_ClaudeBlock, ...] = ()
    attachments: tuple[_ClaudeFile, ...] = ()
    files: tuple[_ClaudeFile, ...] = ()
    created_at: Time = None

    def node(self, chat: Chat) -> Node:
        text = paragraphs(*(block.answer() for block in self.content)) if self.content else self.text
        files = {file.file_name: file for file in (*self.files, *self.attachments)}
        return Node(
            "user" if self.sender == "human" else "assistant",
            paragraphs(text, *(file.shown() for file in files.values())),
            reasoning=paragraphs(*(block.thinking for block in self.content)),
            created=self.created_at or chat.created,
        )


class _ClaudeConversation(JsonRecord):
    """Its messages in order. They name their parents only in exports that keep branches."""

    chat_messages: tuple[_ClaudeMessage, ...]
    uuid: str = ""
    name: str = ""
    created_at: Time = None
    updated_at: Time = None
    current_leaf_message_uuid: str = ""


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    conversation = checked(_ClaudeConversation, data)
    created = conversation.created_at or time.time()
    chat = Chat(conversation.name, created=created, updated=conversation.updated_at or created)
    chat.id = stable_id("claude", conversation.uuid or data)
    entries: list[tuple[str, str | None, Node]] = []
    for place, message in enumerate(conversation.chat_messages):
        before = entries[-1][0] if entries else None
        entries.append((message.uuid or str(place), message.parent_message_uuid or before, message.node(chat)))
    link(chat, entries, conversation.current_leaf_message_uuid)
    return chat
