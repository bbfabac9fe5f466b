"""The one account of what a model is given: a prompt's messages, and where each passage and recalled message stands.

What is sent, what a reply says it saw, what is given again and what the Inspector shows are all read from it.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from cutaway_engine import Message, Request

from ..chats.recalled import Recalled, as_text
from ..chats.reply_info import PromptRecord
from ..chats.tree import Chat, Node, pinned_places
from ..documents.citations import Source, as_data
from ..settings import ChatSettings, dated
from ..tools.tool import Tool


@dataclass(frozen=True, slots=True)
class Part:
    """One message of a prompt, with what it was made from. Its pictures are the message's own."""

    message: Message
    places: tuple[int, ...]  # in the branch. Neighbours of one role share a message, since templates want turns
    sources: tuple[Source, ...] = ()
    recalled: tuple[Recalled, ...] = ()
    recalled_tokens: int = 0

    def joined(self, later: "Part") -> "Part":
        message = replace(
            later.message,
            content=f"{self.message.content}\n\n{later.message.content}",
            pinned=self.message.pinned or later.message.pinned,
            pictures=self.message.pictures + later.message.pictures,
        )
        return Part(
            message,
            self.places + later.places,
            self.sources + later.sources,
            self.recalled + later.recalled,
            self.recalled_tokens + later.recalled_tokens,
        )


def _question(node: Node, place: int, reply: Node | None, server: str) -> Part:
    """Passages go with the question that they were found for, and stay there, so that earlier turns never change."""
    sources = tuple(source for source in (reply.info.sources if reply else ()) if not source.stands)
    # Another chat's text goes to a server only if the person let it go there.
    recalled = tuple(
        found
        for found in (reply.info.recalled if reply else ())
        if not (server and found.chat) or found.sent_to == server
    )
    text = f"{as_data(sources)}\n\n{node.content}" if sources else node.content
    text = f"{as_text(recalled)}\n\n{text}" if recalled else text
    message = Message("user", text, node.reasoning, node.pinned, pictures=node.pictures)
    return Part(message, (place,), sources, recalled, reply.info.recalled_tokens if reply and recalled else 0)


def _part(node: Node, place: int, following: Node | None, server: str) -> Part:
    if node.asks:
        return _question(node, place, following, server)
    if node.call:
        text = node.content or "The call was interrupted."
        # Other servers take no picture in a tool's message.
        text = "[A picture, which you cannot see.]\n" * len(node.pictures) + text if server else text
        pictures = () if server else node.pictures
        message = Message("tool", text, pinned=node.pinned, tool_call_id=node.call.id, pictures=pictures)
        return Part(message, (place,), node.info.sources)
    return Part(Message("assistant", node.content, node.reasoning, node.pinned), (place,))


def _parts(path: Sequence[Node], places: Iterable[int], reply: Node | None, server: str) -> list[Part]:
    parts: list[Part] = []
    caller = 0
    for place in places:
        node = path[place]
        part = _part(node, place, path[place + 1] if place + 1 < len(path) else reply, server)
        last_role = parts[-1].message.role if parts else ""
        if node.call and parts:
            caller = caller if last_role == "tool" else len(parts) - 1
            calling = parts[caller].message
            parts[caller] = replace(
                parts[caller], message=replace(calling, tool_calls=(*calling.tool_calls, node.call))
            )
        elif (last_role, part.message.role) == ("tool", "user"):
            parts.append(Part(Message("assistant", ""), parts[-1].places))
        elif (last_role, part.message.role) == ("", "assistant"):  # many templates refuse a reply to nothing
            parts.append(Part(Message("user", ""), part.places))
        elif last_role == part.message.role:
            part = parts.pop().joined(part)
        parts.append(part)
    return parts


def _standing(nodes: Sequence[Node]) -> tuple[Source, ...]:
    """The project's passages that the last exchange's first reply was briefed with."""
    answer = list(takewhile(lambda node: not node.asks, reversed(nodes)))
    if not (numbers := set(answer[-1].info.standing) if answer else ()):
        return ()
    found = {source.number: source for node in nodes for source in node.info.sources if source.stands}
    return tuple(found[number] for number in sorted(found.keys() & numbers))


def _system(chat: Chat, settings: ChatSettings, standing: Sequence[Source], tools: Sequence[Tool]) -> str:
    """What changes least comes first, since a cache serves only as far as the first change."""
    pieces = [as_data(standing) if standing else "", dated(chat.project.instructions), settings.system_message()]
    pieces += dict.fromkeys(tool.instructions for tool in tools)
    return "\n\n".join(filter(None, pieces))


@dataclass(frozen=True, slots=True)
class Prompt:
    """A branch as a model is given it, or the part of that which a window holds."""

    chat: Chat
    settings: ChatSettings
    tools: tuple[Tool, ...]
    system: str  # with the project's instructions and `standing` passages
    standing: tuple[Source, ...]
    parts: Sequence[Part]  # after the system prompt
    pinned: set[int]  # places in the branch
    first: int = 0  # the place from which nothing is missing
    resume: bool = False

    @classmethod
    def of(
        cls,
        chat: Chat,
        path: Sequence[Node],
        settings: ChatSettings,
        tools: Sequence[Tool] = (),
        *,
        reply: Node | None = None,
        resume: bool = False,
        first: int = 0,
        pinned: set[int] | None = None,
    ) -> "Prompt":
        """`reply` is what will answer `path`, for what it brought in. With `resume`, it is continued.

        Before the place `first`, only what is pinned is taken. `pinned` has those places, if they are known.
        """
        standing = _standing([*path, reply] if reply else path)
        path = [*path, reply] if reply and resume else path
        pinned = pinned_places(path) if pinned is None else pinned
        places = [*sorted(place for place in pinned if place < first), *range(first, len(path))]
        parts = _parts(path, places, reply, settings.server)
        system = _system(chat, settings, standing, tools)
        return cls(chat, settings, tuple(tools), system, standing, parts, pinned, first, resume)

    @property
    def request(self) -> Request:
        settings = self.settings
        system = [Message("system", self.system)] if self.system else []
        return Request(
            messages=(*system, *(part.message for part in self.parts)),
            sampling=settings.sampling,
            max_tokens=settings.max_tokens,
            window=settings.window,
            stop=settings.stop,
            thinking=settings.thinking,
            reasoning_effort=settings.reasoning_effort,
            thinking_budget=settings.applied_thinking_budget,
            escape_loops=settings.escape_loops,
            resume=self.resume,
            tools=tuple(tool.definition for tool in self.tools),
            schema=settings.parsed_schema(),
            chat=None if self.first else self.chat.id,  # the chat's cache follows the whole branch
            starts_from=self.chat.project.id or None,
            private=self.chat.private,
        )

    def since(self, first: int) -> "Prompt":
        """What is left once the messages before a place in the branch have gone, but for those that are pinned."""
        first = max(first, self.first)
        parts = [part for part in self.parts if part.places[-1] >= first or part.places[0] in self.pinned]
        return replace(self, parts=parts, first=first)

    def in_window(self, first_kept: int) -> "Prompt":
        """What a window holds of it. `first_kept` counts the request's messages, as in a `Room` or a `CacheUse`."""
        index = min(first_kept - bool(self.system), len(self.parts) - 1)
        return self.since(self.parts[index].places[0] if index > 0 else 0)

    @property
    def places(self) -> list[int]:
        return sorted({place for part in self.parts for place in part.places})

    @property
    def sources(self) -> list[Source]:
        return [*self.standing, *(source for part in self.parts for source in part.sources)]

    @property
    def recalled(self) -> list[Recalled]:
        return [found for part in self.parts for found in part.recalled]

    @property
    def recalled_tokens(self) -> int:
        return sum(part.recalled_tokens for part in self.parts)

    def record(self) -> PromptRecord:
        """By which a reply can tell later whether this is still its prompt."""
        digest = hashlib.blake2b(digest_size=8)
        for text in (self.system, *(tool.name for tool in self.tools)):
            digest.update(ascii(text).encode())
        for message in (part.message for part in self.parts):
            pictures = [picture.digest for picture in message.pictures]
            digest.update(ascii((message.role, message.content, pictures)).encode())
        return PromptRecord(first=self.first, digest=digest.hexdigest())
