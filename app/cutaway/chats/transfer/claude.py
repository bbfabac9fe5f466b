"""A conversation from Claude's export, as a chat."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from html import unescape
from pathlib import PurePosixPath
from typing import Any

from ...records import JsonRecord, Truthy, checked
from ..tree import Chat, Node
from .artifacts import Artifact, EditAllowance
from .fields import Time, fenced, link, not_imported, paragraphs, stable_id

# Older replies hold their artifacts, and the thinking about them, in their text.
_TAGGED = re.compile(r"<(antArtifact|antThinking)\b([^<>]{0,2000})>(.*?)(?:</\1>|\Z)", re.DOTALL)
_ATTRIBUTE = re.compile(r'\b(\w+)="([^"]*)"')
_LANGUAGES = {
    "text/markdown": "markdown",
    "text/html": "html",
    "image/svg+xml": "svg",
    "application/vnd.ant.react": "jsx",
    "application/vnd.ant.mermaid": "mermaid",
}


class _ClaudeBlock(JsonRecord):
    """Text, thinking, the use of a tool, or its result. An artifact is a tool's input."""

    type: str = "text"
    text: str = ""
    thinking: str = ""
    name: str = ""
    input: dict[str, Any] = {}  # noqa: RUF012
    is_error: Truthy = False


class _Writing:
    """One reply as it is put together, with the artifacts of its branch."""

    def __init__(self, artifacts: Mapping[str, Artifact], allowance: EditAllowance) -> None:
        self.artifacts = artifacts
        self.pieces: list[str] = []
        self.thoughts: list[str] = []
        self._allowance = allowance
        self._places: dict[str, int] = {}  # of the piece that shows each artifact

    def add_text(self, text: str) -> None:
        end = 0
        for tag in _TAGGED.finditer(text):
            self.pieces.append(text[end : tag.start()].strip())
            end = tag.end()
            if tag[1] == "antThinking":
                self.thoughts.append(tag[3].strip())
            else:
                attributes = {name: unescape(value) for name, value in _ATTRIBUTE.findall(tag[2])}
                self.add_call(tag[1], {**attributes, "content": tag[3].strip("\n")}, failed=False)
        self.pieces.append(text[end:].strip() if end else text)

    def add_call(self, tool: str, arguments: dict[str, Any], *, failed: bool) -> None:
        given = {name: value for name, value in arguments.items() if isinstance(value, str)}
        path = PurePosixPath(given.get("path", ""))
        key = given.get("id") or given.get("identifier") or given.get("path", "")
        before = self.artifacts.get(key, Artifact(path.name, path.suffix[1:]))
        if whole := given.get("content") or given.get("file_text"):
            language = given.get("language") or _LANGUAGES.get(given.get("type", ""), before.language)
            self._show(key, Artifact(given.get("title") or before.title, language, whole, is_exact=True))
        elif "old_str" not in given:
            self.pieces.append(fenced(f"{tool} {json.dumps(arguments, ensure_ascii=False)}"))
        elif not failed:  # one that failed changed nothing
            self._edit(key, before, given["old_str"], given.get("new_str", ""))

    def _edit(self, key: str, before: Artifact, old: str, new: str) -> None:
        if self._allowance.covers(before.text) and old and old in before.text:
            self._show(key, replace(before, text=before.text.replace(old, new, 1)))
        else:
            after, mark = before.missing(new)
            self.artifacts = {**self.artifacts, key: after}
            self.pieces.append(mark)

    def _show(self, key: str, artifact: Artifact) -> None:
        """A reply may edit an artifact many times. Only its last version there is shown."""
        if key and key in self._places:
            self.pieces[self._places[key]] = ""
        self._places[key] = len(self.pieces)
        self.pieces.append(artifact.shown())
        self.artifacts = {**self.artifacts, key: artifact}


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
    files_v2: tuple[_ClaudeFile, ...] = ()
    created_at: Time = None

    def node(self, chat: Chat, writing: _Writing) -> Node:
        blocks = self.content or (_ClaudeBlock(text=self.text),)
        for block, following in zip(blocks, (*blocks[1:], _ClaudeBlock()), strict=True):
            writing.thoughts.append(block.thinking)
            if block.type == "tool_use":
                writing.add_call(block.name, block.input, failed=following.is_error)
            elif self.sender == "human":
                writing.pieces.append(block.text)
            else:
                writing.add_text(block.text)
        # `files` names the attachments again. Pasted texts share one name, or have none.
        with_text = {file.file_name for file in self.attachments}
        files = [
            *self.attachments,
            *(file for file in self.files or self.files_v2 if file.file_name not in with_text),
        ]
        return Node(
            "user" if self.sender == "human" else "assistant",
            paragraphs(*writing.pieces, *(file.shown() for file in files)),
            reasoning=paragraphs(*writing.thoughts),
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
    created = conversation.created_at or 0
    chat = Chat(conversation.name, created=created, updated=conversation.updated_at or created)
    chat.id = stable_id("claude", conversation.uuid or data)
    entries: list[tuple[str, str | None, Node]] = []
    artifacts: dict[str | None, Mapping[str, Artifact]] = {}  # as they stood after each message
    allowance = EditAllowance()
    for place, message in enumerate(conversation.chat_messages):
        key = message.uuid or str(place)
        parent = message.parent_message_uuid or (entries[-1][0] if entries else None)
        writing = _Writing(artifacts.get(parent, {}), allowance)
        entries.append((key, parent, message.node(chat, writing)))
        artifacts[key] = writing.artifacts
    link(chat, entries, conversation.current_leaf_message_uuid)
    return chat
