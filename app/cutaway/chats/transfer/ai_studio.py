"""A chat that Google AI Studio saved to Drive. `sources` has put the file's name, its title, under "file_name"."""

from itertools import groupby
from typing import Any

from pydantic import ConfigDict, Field

from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..reply_info import NO_INFO, ReplyInfo
from ..tree import Chat, Node
from .fields import Time, fenced, not_imported, paragraphs, stable_id

_FILE_KEYS = ("drive", "inline", "youtube", "fileData")  # driveImage, inlineFile, youtubeVideo and their like


class _StudioCode(JsonRecord):
    """Code that the model ran, or what it printed."""

    language: str = ""
    code: str = ""
    output: str = ""


class _StudioPart(JsonRecord):
    """A piece of a chunk, as it was streamed."""

    text: str = ""
    thought: Truthy = False


class _StudioChunk(JsonRecord):
    """Text, a thought, code or a file. A message is a run of chunks with one role."""

    model_config = ConfigDict(extra="allow")

    role: str = "user"
    text: str = ""
    parts: tuple[_StudioPart, ...] = ()
    is_thought: Truthy = Field(default=False, alias="isThought")
    code: _StudioCode = Field(default=_StudioCode(), alias="executableCode")
    result: _StudioCode = Field(default=_StudioCode(), alias="codeExecutionResult")
    error: str = Field(default="", alias="errorMessage")
    created: Time = Field(default=None, alias="createTime")

    def _joined(self, *, thought: bool) -> str:
        return "".join(part.text for part in self.parts if (part.thought or self.is_thought) == thought)

    def reasoning(self) -> str:
        return (self.text if self.is_thought else "") or self._joined(thought=True)

    def answer(self) -> str:
        files = [file for key, file in (self.model_extra or {}).items() if key.startswith(_FILE_KEYS)]
        return paragraphs(
            "" if self.is_thought else self.text or self._joined(thought=False),
            fenced(self.code.code, self.code.language.lower()),
            fenced(self.result.output),
            self.error and f"[{self.error}]",
            *(not_imported(str(file.get("name") or "")) for file in files if isinstance(file, dict)),
        )


class _StudioPrompt(JsonRecord):
    """What was said, and what was typed but not sent."""

    chunks: tuple[_StudioChunk, ...] = ()
    unsent: tuple[_StudioChunk, ...] = Field(default=(), alias="pendingInputs")


class _RunSettings(JsonRecord):
    """Its switches for search and code are not taken."""

    model: str = ""


class _StudioFile(JsonRecord):
    """One chat. It has no id, and older ones have no times."""

    prompt: _StudioPrompt = Field(alias="chunkedPrompt")
    instruction: _StudioChunk = Field(default=_StudioChunk(), alias="systemInstruction")
    settings: _RunSettings = Field(default=_RunSettings(), alias="runSettings")
    file_name: str = ""


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    file = checked(_StudioFile, data)
    chat = Chat(file.file_name.removesuffix(".json"), ChatSettings(system_prompt=file.instruction.answer()))
    chat.draft = paragraphs(*(chunk.text for chunk in file.prompt.unsent))
    model = file.settings.model.removeprefix("models/")
    for is_users, run in groupby(file.prompt.chunks, lambda chunk: chunk.role == "user"):
        chunks = list(run)
        node = Node(
            "user" if is_users else "assistant",
            paragraphs(*(chunk.answer() for chunk in chunks)),
            chat.leaf,
            paragraphs(*(chunk.reasoning() for chunk in chunks)),
            info=ReplyInfo(model=model) if model and not is_users else NO_INFO,
            created=chunks[0].created or 0,
        )
        chat.add(node)
    times = [node.created for node in chat.nodes.values() if node.created]
    chat.created = min(times, default=0)
    chat.updated = max(times, default=0)
    # By its first exchange, which stays when the file is renamed or the chat goes on.
    chat.id = stable_id("ai studio", [node.content for node in chat.path()[:2]] or [chat.title])
    return chat
