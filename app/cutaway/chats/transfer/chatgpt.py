"""A conversation from ChatGPT's export, as a chat."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator

from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..reply_info import NO_INFO, ReplyInfo
from ..tree import Chat, Node, Role
from .canvas import TOOL, CanvasEditor, Canvases, Receipt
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
    content_type: str = ""
    asset_pointer: str = ""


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
        return _readable("\n".join(filter(None, texts)))


def _if_shown(content: Any) -> Any:
    """The other kinds, such as browsing results, have shapes of their own."""
    is_other = isinstance(content, dict) and content.get("content_type", "text") not in _SHOWN_KINDS
    return {} if is_other else content


class _Author(JsonRecord):
    """Who wrote a message."""

    role: Role
    name: str = ""


class _ChatGptFile(JsonRecord):
    """A file that was uploaded. A picture is also one of the message's parts."""

    id: str = ""
    name: str = ""


class _Metadata(JsonRecord):
    """The few of a message's many details that matter here."""

    model_slug: str = ""
    is_visually_hidden_from_conversation: Truthy = False
    attachments: tuple[_ChatGptFile, ...] = ()
    canvas: Receipt = Receipt()


class _ChatGptMessage(JsonRecord):
    """One message, shown or hidden."""

    author: _Author
    content: Annotated[_Content, BeforeValidator(_if_shown)] = _Content()
    create_time: Time = None
    metadata: _Metadata = _Metadata()
    recipient: str = ""

    def shown(self) -> str:
        text = self.content.answer()
        files = self.metadata.attachments
        others = [part for part in self.content.parts if isinstance(part, _ChatGptPart) and not part.text]
        named = {file.id for file in files}
        unnamed = [part for part in others if part.asset_pointer.rpartition("/")[2] not in named]
        if text:  # speech has come in as its transcript
            unnamed = [part for part in unnamed if part.asset_pointer and "audio" not in part.content_type]
        return paragraphs(text, *(not_imported(file.name) for file in files), *(not_imported() for _ in unnamed))

    @property
    def is_from_canvas(self) -> bool:
        return self.author.role == "tool" and self.author.name.startswith(TOOL)

    @property
    def reports_failure(self) -> bool:
        return bool(re.search(r"\bFailed\b|\"error\"", self.content.answer()[:40]))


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


def _canvas_call(
    editor: CanvasEditor, call: _ChatGptMessage, following: list[_ChatGptMessage | None], canvases: Canvases
) -> tuple[Canvases, str]:
    """The canvases after a call, and what is shown for it. The tool's answer tells what became of it."""
    answer = next((message for message in following if message and message.is_from_canvas), None)
    if answer and answer.reports_failure:
        return canvases, ""
    arguments = call.content.text or "".join(part for part in call.content.parts if isinstance(part, str))
    try:
        return editor.carry_out(arguments, answer.metadata.canvas if answer else Receipt(), canvases)
    except (ValueError, RecursionError):  # as when the reply was stopped part way
        return canvases, fenced(arguments)


def _take(
    chat: Chat, message: _ChatGptMessage, text: str, parent: int | None, reasoning: str, ends: bool
) -> tuple[int | None, str]:
    """Add a message if it shows anything. Returns the parent for those under it, and reasoning still to be placed."""
    role = message.author.role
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
    chat.created = conversation.create_time or 0

    children = conversation.children()
    shown_as: dict[str, int | None] = {}  # a skipped message is stood in for by the one above it
    editor = CanvasEditor()
    waiting: list[tuple[str, int | None, str, Canvases]] = [
        (key, None, "", Canvases()) for key in reversed(children.get(None, []))
    ]
    while waiting:
        key, parent, reasoning, canvases = waiting.pop()
        message = conversation.mapping[key].message
        below = children.get(key, [])
        if message and message.recipient.startswith(TOOL):
            following = [conversation.mapping[child].message for child in below]
            canvases, text = _canvas_call(editor, message, following, canvases)
            parent, reasoning = _take(chat, message, _readable(text), parent, reasoning, ends=not below)
        elif message and not (message.metadata.is_visually_hidden_from_conversation or message.is_from_canvas):
            parent, reasoning = _take(chat, message, message.shown(), parent, reasoning, ends=not below)
        shown_as[key] = parent
        waiting += [(child, parent, reasoning, canvases) for child in reversed(below)]
    if len(shown_as) < len(conversation.mapping):
        raise ValueError("its messages' parents form a loop")

    chat.leaf = shown_as.get(conversation.current_node) or chat.leaf
    latest = max((node.created for node in chat.nodes.values()), default=0)
    chat.updated = conversation.update_time or max(chat.created, latest)
    return chat
