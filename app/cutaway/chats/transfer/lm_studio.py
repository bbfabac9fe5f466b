"""One of LM Studio's conversation files, as a chat."""

from typing import Any

from pydantic import Field

from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..tree import Chat, Node, Role
from .fields import Time, not_imported, paragraphs, stable_id


class _LmStudioPart(JsonRecord):
    """Text, or an attachment."""

    type: str = "text"
    text: str = ""


class _Style(JsonRecord):
    """How a step is shown, which tells reasoning from the answer."""

    type: str = ""


class _Step(JsonRecord):
    """Part of a reply. Only a content block holds words that a person saw."""

    type: str = ""
    style: _Style = _Style()
    content: Any = ()


def _text(parts: tuple[_LmStudioPart, ...]) -> str:
    return "".join(part.text for part in parts if part.type == "text")


class _LmStudioVersion(JsonRecord):
    """One version of a message: a question has content, and a reply has steps."""

    role: Role | None = None
    content: tuple[_LmStudioPart, ...] = ()
    steps: tuple[_Step, ...] | None = None

    def node(self, parent: int | None, created: float) -> Node:
        if self.steps is None:
            has_attachment = any(part.type != "text" for part in self.content)
            text = _text(self.content) or (not_imported() if has_attachment else "")
            return Node(self.role or "user", text, parent, created=created)
        answer: list[str] = []
        reasoning: list[str] = []
        for step in self.steps:
            if step.type == "contentBlock":
                texts = reasoning if step.style.type == "thinking" else answer
                texts.append(_text(checked(tuple[_LmStudioPart, ...], step.content)))
        return Node(self.role or "assistant", paragraphs(*answer), parent, paragraphs(*reasoning), created=created)


class _LmStudioMessage(JsonRecord):
    """A message's versions, and which was shown."""

    versions: tuple[_LmStudioVersion, ...]
    selected: int = Field(default=0, alias="currentlySelected")


class _Setting(JsonRecord):
    """One setting, by its dotted key."""

    key: str = ""
    value: Any = None


class _Settings(JsonRecord):
    """The settings that were changed for this chat."""

    fields: tuple[_Setting, ...] = ()


class _LmStudioConversation(JsonRecord):
    """One file: a list of messages, with no branches below a version."""

    messages: tuple[_LmStudioMessage, ...]
    name: str = ""
    pinned: Truthy = False
    created: Time = Field(default=None, alias="createdAt")
    older_system_prompt: str = Field(default="", alias="systemPrompt")
    settings: _Settings = Field(default=_Settings(), alias="perChatPredictionConfig")

    def system_prompt(self) -> str:
        settings = {setting.key: setting.value for setting in self.settings.fields}
        return checked(str, settings.get("llm.prediction.systemPrompt", self.older_system_prompt) or "")


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    conversation = checked(_LmStudioConversation, data)
    created = conversation.created or 0
    settings = ChatSettings(system_prompt=conversation.system_prompt())
    chat = Chat(conversation.name, settings, pinned=conversation.pinned, created=created, updated=created)
    for message in conversation.messages:
        parent = chat.leaf
        versions = [chat.add(version.node(parent, created)) for version in message.versions]
        if 0 <= message.selected < len(versions):
            chat.leaf = versions[message.selected].id
    opening = next((node.content for node in chat.nodes.values()), "")
    chat.id = stable_id("lm studio", data.get("createdAt"), opening)
    return chat
