"""A chat is a tree of messages: an edit or a second try is a sibling, so nothing is overwritten."""

import threading
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import PurePath
from typing import Any, Literal

from cutaway_engine import Picture, ToolCall

from ..documents.citations import Source
from ..settings import ChatSettings
from ..text.wording import count
from .project import NO_PROJECT, Project
from .recalled import Recalled
from .reply_info import NO_INFO, ReplyInfo
from .trace import Trace

Role = Literal["system", "user", "assistant", "tool"]
ASKING = ("user", "system")  # an imported chat may have system messages, which a model is given as the user's
Status = Literal["done", "writing", "length", "stopped", "interrupted", "failed"]

_id_lock = threading.Lock()
_last_id = 0


def new_id() -> int:
    """Made without the database, so a chat goes on when the disk is full. Ids grow, unless the clock is set back."""
    global _last_id
    with _id_lock:
        _last_id = max(_last_id + 1, time.time_ns())
        return _last_id


def title_from(text: str) -> str:
    words = " ".join(text[:400].split())
    return words if len(words) <= 48 else (words[:48].rpartition(" ")[0] or words[:48]) + "…"


@dataclass(slots=True, eq=False)
class Node:
    """One message."""

    role: Role
    content: str = ""
    parent: int | None = None
    reasoning: str = ""
    status: Status = "done"
    pinned: bool = False
    info: ReplyInfo = NO_INFO
    created: float = field(default_factory=time.time)
    id: int = field(default_factory=new_id)
    packed_trace: bytes = b""
    pictures: tuple[Picture, ...] = ()
    _trace: Trace | None = None

    @property
    def asks(self) -> bool:
        return self.role in ASKING

    def came_with(self, path: str) -> bool:
        """Whether this question was sent with the attachment at `path`."""
        return bool(self.info.attachments) and not {path, PurePath(path).name}.isdisjoint(self.info.attachments)

    def edition_of(self, path: str) -> str:
        """Which state of that attachment it was sent with, if that is known."""
        return dict(zip(self.info.attachments, self.info.editions, strict=False)).get(path, "")

    @property
    def call(self) -> ToolCall | None:
        """The call whose result this message is."""
        return self.info.call if self.role == "tool" else None

    @property
    def trace(self) -> Trace | None:
        """Unpacked when it is first looked at, so that a long chat opens quickly."""
        if self._trace is None and self.packed_trace:
            try:
                self._trace = Trace.decode(self.packed_trace)
            except ValueError:
                self.packed_trace = b""
        return self._trace

    @trace.setter
    def trace(self, trace: Trace | None) -> None:
        self._trace = trace


def remembered_from(path: Sequence[Node]) -> int:
    """The place in a branch from which its latest reply had every message."""
    return next((node.info.cache.remembered_from for node in reversed(path) if node.info.cache), 0)


def opens_exchange(path: Sequence[Node], place: int) -> bool:
    """Questions that follow one another with no reply between are one question to a model."""
    return not place or (path[place].asks and not path[place - 1].asks)


def pinned_places(path: Sequence[Node]) -> set[int]:
    """A pin keeps its whole exchange: the question, and all that answers it."""
    places: set[int] = set()
    for place in [place for place, node in enumerate(path) if node.pinned]:
        while not opens_exchange(path, place):
            place -= 1
        places.add(place)
        while (place := place + 1) < len(path) and not opens_exchange(path, place):
            places.add(place)
    return places


def relinked(info: ReplyInfo, ids: Mapping[Any, int | None]) -> ReplyInfo:
    """For a copy of a chat whose messages have other ids."""

    def moved(recalled: Recalled) -> Recalled | None:
        if recalled.chat:
            return recalled
        twin = ids.get(recalled.message)
        return None if twin is None else replace(recalled, message=twin)

    if info.check and info.recalled:
        sentences = [
            replace(found, recalled=ids.get(found.recalled, found.recalled) or 0) for found in info.check.sentences
        ]
        info |= ReplyInfo(check=replace(info.check, sentences=tuple(sentences)))
    return info.with_recalled(moved)


@dataclass(slots=True, eq=False, weakref_slot=True)
class Chat:
    """Owns its messages, its settings, and which branch is shown."""

    title: str = ""
    settings: ChatSettings = field(default_factory=ChatSettings)
    draft: str = ""
    queued: list[str] = field(default_factory=list)  # stored as part of the draft, so a crash does not lose them
    pinned: bool = False
    project: Project = NO_PROJECT
    named: bool = False  # the title is final, so no automatic one replaces it
    private: bool = False
    deleted: bool = False  # so that whoever still holds it does not save it again
    unreadable: int = 0  # how many of its stored records were read only in part
    created: float = field(default_factory=time.time)
    updated: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    nodes: dict[int, Node] = field(default_factory=dict)  # parents come before their children
    draft_pictures: tuple[Picture, ...] = ()
    queued_pictures: list[tuple[Picture, ...]] = field(default_factory=list)  # for each of `queued`
    leaf: int | None = None  # the end of the branch that is shown
    titled_from: int | None = None  # the message that the title was made from; None if the person wrote it
    erased: tuple[
        float, ...
    ] = ()  # when each deleted message was written, so that an import does not bring it back

    @property
    def instructions(self) -> str:
        """Its project's, and then its own system prompt."""
        return "\n\n".join(filter(str.strip, [self.project.instructions, self.settings.system_prompt]))

    @property
    def unsent(self) -> str:
        return "\n\n".join(filter(None, [*self.queued, self.draft]))

    @property
    def unsent_pictures(self) -> tuple[Picture, ...]:
        return tuple(chain(*self.queued_pictures, self.draft_pictures))

    @property
    def has_draft(self) -> bool:
        return bool(self.draft.strip() or self.draft_pictures)

    @property
    def last_model(self) -> str:
        """The model that wrote its latest reply in Cutaway, on this machine's engine. Other apps store no settings."""
        infos = (node.info for node in reversed(self.nodes.values()))
        return next((info.model for info in infos if info.settings and not info.server), "")

    @property
    def damage(self) -> str:
        """What could not be read of it, as a sentence."""
        if not self.unreadable:
            return ""
        return f"“{self.title}” has {count(self.unreadable, 'damaged record')}. It is shown without what was lost."

    def queue_draft(self) -> None:
        self.queued.append(self.draft)
        self.queued_pictures.append(self.draft_pictures)
        self.draft = ""
        self.draft_pictures = ()

    def take_queued(self, place: int) -> tuple[str, tuple[Picture, ...]]:
        return self.queued.pop(place), self.queued_pictures.pop(place)

    def unqueue(self) -> None:
        self.draft = self.unsent
        self.draft_pictures = self.unsent_pictures
        self.queued = []
        self.queued_pictures = []

    def path(self, end: int | None = None) -> list[Node]:
        """The messages down to `end`, or the shown branch."""
        path: list[Node] = []
        node = self.nodes.get(end or self.leaf or 0)
        while node is not None:
            path.append(node)
            node = self.nodes.get(node.parent or 0)
        return path[::-1]

    def children(self) -> dict[int | None, list[Node]]:
        found: dict[int | None, list[Node]] = {}
        for node in self.nodes.values():
            found.setdefault(node.parent, []).append(node)
        return found

    def add(self, node: Node) -> Node:
        self.nodes[node.id] = node
        self.leaf = node.id
        return node

    def restore(self, nodes: Iterable[Node]) -> None:
        """Take stored messages, in the order of their ids, and put parents first.

        One whose parent is lost, or leads back to it, follows the message before it, so that none is hidden.
        """
        waiting = {node.id: node for node in nodes}
        for number in list(waiting):
            if number not in waiting:
                continue
            lineage = [waiting.pop(number)]
            while (parent := lineage[-1].parent) is not None and parent in waiting:
                lineage.append(waiting.pop(parent))
            if lineage[-1].parent is not None and lineage[-1].parent not in self.nodes:
                lineage[-1].parent = next(reversed(self.nodes), None)
            self.nodes |= {node.id: node for node in reversed(lineage)}
        if self.leaf not in self.nodes:
            self.leaf = next(reversed(self.nodes), None)

    def extend(self, node: Node) -> Node:
        """`add` from another thread than the window's, which may be going through the messages."""
        self.nodes = self.nodes | {node.id: node}
        self.leaf = node.id if self.leaf == node.parent else self.leaf
        return node

    def given(self, reply: Node) -> list[Source]:
        """The passages that the model had when it wrote a reply."""
        if not (numbers := set(reply.info.given)):
            return []
        return [source for node in self.path(reply.id) for source in node.info.sources if source.number in numbers]

    def remove_leaf(self, node: Node) -> None:
        del self.nodes[node.id]
        self.leaf = node.parent

    def show(self, node: Node) -> None:
        """Show a branch through this message: the one already shown, or else its latest."""
        if node in self.path():
            return
        children = self.children()
        while node.id in children:
            node = children[node.id][-1]
        self.leaf = node.id
