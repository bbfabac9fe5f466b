"""A conversation from LibreChat's JSON export, as a chat."""

import re
from typing import Any

from pydantic import Field

from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..reply_info import NO_INFO, ReplyInfo
from ..tree import Chat, Node
from .fields import Time, fenced, link, not_imported, paragraphs, split_reasoning, stable_id

_THINKING = re.compile(r"\A\s*:::thinking(.*?):::", re.DOTALL)  # how reasoning was kept before it had a part


class _LibreText(JsonRecord):
    """The wrapper that OpenAI's assistants put around a part's text."""

    value: str = ""


def _plain(text: str | _LibreText) -> str:
    return text if isinstance(text, str) else text.value


class _LibreCall(JsonRecord):
    """The use of a tool."""

    name: str = ""
    output: Any = ""


class _LibrePart(JsonRecord):
    """Text, reasoning, a tool's call, an error or a picture."""

    type: str = "text"
    text: str | _LibreText = ""
    think: str | _LibreText = ""
    error: str | _LibreText = ""
    tool_call: _LibreCall = _LibreCall()

    def answer(self) -> str:
        if self.type == "tool_call":
            output = self.tool_call.output
            return paragraphs(
                f"[Used {self.tool_call.name or 'a tool'}]", fenced(output) if isinstance(output, str) else ""
            )
        if self.type in ("image_file", "image_url", "video_url", "input_audio"):
            return not_imported()
        return _plain(self.text) or _plain(self.error)


class _LibreFile(JsonRecord):
    """A file that was uploaded, or that a tool made."""

    filename: str = ""


class _LibreMessage(JsonRecord):
    """Where it has parts, they are what was shown, and not `text`."""

    id: str = Field(default="", alias="messageId")
    parent: str | None = Field(default=None, alias="parentMessageId")
    is_users: Truthy = Field(default=False, alias="isCreatedByUser")
    text: str = ""
    content: tuple[_LibrePart | None, ...] = ()
    files: tuple[_LibreFile, ...] = ()
    attachments: tuple[_LibreFile, ...] = ()
    model: str = ""
    unfinished: Truthy = False
    created: Time = Field(default=None, alias="createdAt")
    children: tuple[Any, ...] = ()

    def node(self) -> Node:
        parts = [part for part in self.content if part]
        text = paragraphs(*(part.answer() for part in parts)) or self.text
        made = [file for file in self.attachments if file.filename]  # the others are a search's results
        files = [not_imported(file.filename) for file in (*self.files, *made)]
        if self.is_users:
            return Node("user", paragraphs(text, *files), created=self.created or 0)
        text, thought = split_reasoning(_THINKING.sub(r"<think>\1</think>", text))
        thoughts = (re.sub("</?think>", "", _plain(part.think)).strip() for part in parts)
        return Node(
            "assistant",
            paragraphs(text, *files),
            reasoning=paragraphs(*thoughts, thought),
            status="stopped" if self.unfinished else "done",
            info=ReplyInfo(model=self.model) if self.model else NO_INFO,
            created=self.created or 0,
        )


class _LibreOptions(JsonRecord):
    """The chat's own settings."""

    instructions: str = Field(default="", alias="promptPrefix")


class _LibreConversation(JsonRecord):
    """Its messages are one list, or a tree in which each holds its children."""

    id: str = Field(default="", alias="conversationId")
    title: str = ""
    options: _LibreOptions = _LibreOptions()
    messages: tuple[Any, ...] = ()
    tree: tuple[Any, ...] = Field(default=(), alias="messagesTree")


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    conversation = checked(_LibreConversation, data)
    entries: list[tuple[str, str | None, Node]] = []
    waiting: list[tuple[Any, str | None]] = [
        (root, None) for root in reversed(conversation.tree or conversation.messages)
    ]
    while waiting:
        fields, holder = waiting.pop()
        message = checked(_LibreMessage, fields)
        key = message.id or str(len(entries))
        before = entries[-1][0] if entries else None
        entries.append((key, holder or message.parent or before, message.node()))
        waiting += [(child, key) for child in reversed(message.children)]
    times = [node.created for _, _, node in entries if node.created]
    chat = Chat(
        conversation.title,
        ChatSettings(system_prompt=conversation.options.instructions),
        created=min(times, default=0),
        updated=max(times, default=0),
        id=stable_id("librechat", conversation.id or [(key, node.content) for key, _, node in entries[:1]]),
    )
    link(chat, entries)
    return chat
