"""Cutaway's own JSON, which gives a chat back whole. docs/data.md describes it."""

import re
import time
from base64 import b64decode, b64encode
from typing import Any

from pydantic import NonNegativeInt

from cutaway_engine import Picture, RequestError

from ...protocols.pictures import from_url
from ...records import JsonRecord, Truthy, checked
from ...settings import ChatSettings
from ..project import NO_PROJECT
from ..reply_info import NO_INFO, ReplyInfo
from ..tree import Chat, Node, Role, Status, relinked
from .fields import Time, stable_id
from .projects import ExportedProject, settings_of

VERSION = 1
_CHAT_FIELDS = ("id", "title", "named", "pinned", "created", "updated", "draft")
_MESSAGE_FIELDS = ("role", "content", "reasoning", "status", "pinned", "created")


def write(chat: Chat) -> dict[str, Any]:
    """`messages` is the shown branch, for other programs. `tree` is every message, for `read`."""
    places = {node: place for place, node in enumerate(chat.nodes)}
    system = [{"role": "system", "content": chat.instructions}] if chat.instructions else []
    return {
        "format": "cutaway",
        "version": VERSION,
        **{name: getattr(chat, name) for name in _CHAT_FIELDS},
        "folder": chat.project.name,
        **({"project": settings_of(chat.project)} if chat.project else {}),
        "settings": chat.settings.to_json(),
        "messages": system + [{"role": node.role, "content": node.content} for node in chat.path()],
        "leaf": places.get(chat.leaf or 0),
        "titled_from": places.get(chat.titled_from or 0),
        "tree": [
            {
                "parent": places.get(node.parent or 0),
                "trace": b64encode(node.packed_trace).decode(),
                **{name: getattr(node, name) for name in _MESSAGE_FIELDS},
                "info": relinked(node.info, places).to_json(),
                **({"pictures": [picture.data_url for picture in node.pictures]} if node.pictures else {}),
            }
            for node in chat.nodes.values()
        ],
    }


def _picture(url: str) -> Picture:
    try:
        return from_url(url)
    except RequestError:
        raise ValueError("one of its pictures is damaged") from None


class _ExportedMessage(JsonRecord):
    """An entry of `tree`, or of `messages`."""

    role: Role
    content: str = ""
    parent: NonNegativeInt | None = None  # a place in the tree, which may be a later one
    reasoning: str = ""
    status: Status = "done"
    pinned: Truthy = False
    created: Time = None
    info: ReplyInfo = NO_INFO
    trace: str = ""
    pictures: tuple[str, ...] = ()

    def node(self, chat: Chat) -> Node:
        return Node(
            self.role,
            self.content,
            reasoning=self.reasoning,
            status="interrupted" if self.status == "writing" else self.status,
            pinned=self.pinned,
            info=self.info,
            created=self.created or chat.created,
            packed_trace=b64decode(self.trace),
            pictures=tuple(map(_picture, self.pictures)) if self.role in ("user", "tool") else (),
        )


class _ExportedVersion(JsonRecord):
    """Read first, since a newer file may not fit the rest."""

    version: float = VERSION


class _ExportedConversation(JsonRecord):
    """A chat. Without a `tree`, its `messages` are all there is."""

    id: Any = ""
    title: str = ""
    folder: str = ""
    project: ExportedProject = ExportedProject()
    draft: str = ""
    pinned: Truthy = False
    created: Time = None
    updated: Time = None
    settings: ChatSettings = ChatSettings()
    messages: tuple[dict[str, Any], ...]
    tree: tuple[_ExportedMessage, ...] | None = None
    leaf: int | None = None
    titled_from: int | None = None


def _add_tree(chat: Chat, tree: tuple[_ExportedMessage, ...], leaf: int | None, titled_from: int | None) -> None:
    nodes = [message.node(chat) for message in tree]
    ids = {place: node.id for place, node in enumerate(nodes)}
    for node, message in zip(nodes, tree, strict=True):
        # A file must never decide that another chat's text is read.
        node.info = relinked(node.info.with_recalled(lambda found: None if found.chat else found), ids)
        if message.parent is not None:
            if message.parent >= len(nodes):
                raise ValueError("a message follows one that is not there")
            node.parent = nodes[message.parent].id
    if leaf is not None and 0 <= leaf < len(nodes):
        chat.leaf = nodes[leaf].id
    chat.titled_from = None if titled_from is None else ids.get(titled_from)
    chat.restore(nodes)


def _add_messages(chat: Chat, messages: tuple[dict[str, Any], ...]) -> None:
    """A plain list, as other programs write one."""
    for place, entry in enumerate(messages):
        if "content" not in entry:
            raise ValueError("a message has no content")
        node = checked(_ExportedMessage, entry).node(chat)
        if place == 0 and node.role == "system":
            chat.settings = ChatSettings(system_prompt=node.content)
        else:
            node.parent = chat.leaf
            chat.add(node)


def read(data: dict[str, Any]) -> Chat:
    """Raises ValueError."""
    if checked(_ExportedVersion, data).version > VERSION:
        raise ValueError("it was exported by a newer Cutaway")
    conversation = checked(_ExportedConversation, data)
    created = conversation.created or time.time()
    has_usable_id = re.fullmatch(r"[\w-]{1,64}", str(conversation.id))
    chat = Chat(
        conversation.title,
        conversation.settings,
        conversation.draft,
        project=conversation.project.called(conversation.folder) if conversation.folder else NO_PROJECT,
        pinned=conversation.pinned,
        created=created,
        updated=conversation.updated or created,
        id=str(conversation.id) if has_usable_id else stable_id(data),
    )
    if conversation.tree is None:
        _add_messages(chat, conversation.messages)
    else:
        _add_tree(chat, conversation.tree, conversation.leaf, conversation.titled_from)
    return chat
