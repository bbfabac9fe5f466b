"""What the window would hold of a branch, found without sending all of a long one to the engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from cutaway_engine import Message, Room

from ..backends.backend import Backend
from ..chats.reply_info import NO_INFO, CacheRecord, ReplyInfo
from ..chats.tree import Chat, Node, opens_exchange, pinned_places, remembered_from
from ..settings import ChatSettings
from ..tools.tool import Tool
from .prompt import Prompt

_USUAL_WINDOW = 4096  # tokens, until the backend has said
_USUAL_TOKEN = 4  # characters
_MARKS = 16  # what a message takes beside its text, in characters


class Tail:
    """Makes prompts for a branch that ends in a question, from its pins and enough of its end to fill the window."""

    def __init__(
        self, backend: Backend, chat: Chat, path: Sequence[Node], settings: ChatSettings, tools: Sequence[Tool]
    ) -> None:
        self.backend = backend
        self._chat = chat
        self._path = path
        self._settings = settings
        self._tools = tools
        self._pinned = pinned_places(path)
        self._filling = (settings.window or _USUAL_WINDOW) * _USUAL_TOKEN  # characters that overfill the window
        self._rooms: list[tuple[tuple[Message, ...], Room]] = []

    @cached_property
    def _last_cache(self) -> CacheRecord | None:
        return next((node.info.cache for node in reversed(self._path) if node.info.cache), None)

    def _has_left(self, window: int) -> int:
        """The place before which turns have rotated out already. A larger window brings them back."""
        record = self._last_cache
        return remembered_from(self._path) if record and getattr(record, "window", window) >= window else 0

    def _start(self, characters: float) -> int:
        """The place from which the earlier messages have that many characters."""
        start = len(self._path) - 1
        while start and (characters > 0 or not opens_exchange(self._path, start)):
            start -= 1
            characters -= len(self._path[start].content) + _MARKS
        return start

    def prompt(self, given: ReplyInfo = NO_INFO, extra: str = "", characters: float = 0) -> Prompt:
        """With what the reply is `given`, `extra` text beside the question, and that much of the turns before it."""
        path = list(self._path)
        path[-1] = replace(path[-1], content=extra + path[-1].content)
        reply = Node("assistant", info=given)
        return Prompt.of(
            self._chat,
            path,
            self._settings,
            self._tools,
            reply=reply,
            first=self._start(characters),
            pinned=self._pinned,
        )

    def within_reach(self) -> Prompt:
        """More than the window holds, by estimate."""
        return self.prompt(characters=self._filling)

    def _measure(self, prompt: Prompt) -> Room:
        request = replace(prompt.request, chat=None)
        if not (room := next((room for measured, room in self._rooms if measured == request.messages), None)):
            self._rooms.append((request.messages, room := self.backend.measure(request).result()))
        return room

    def held(self, given: ReplyInfo = NO_INFO, extra: str = "") -> tuple[Prompt, Room]:
        """What the window is sure to hold of that prompt, whether or not the chat's cache is warm."""
        added = len(extra) + sum(len(source.text) for source in given.sources)
        added += sum(len(found.text) for found in given.recalled)
        characters = self._filling - added
        room = self._measure(prompt := self.prompt(given, extra, characters))
        while prompt.first and room.left >= 0:
            characters = max(characters, 0) + (room.left + room.window // 4) * _USUAL_TOKEN
            room = self._measure(prompt := self.prompt(given, extra, characters))
            self._filling = characters + added
        return prompt.in_window(room.first_kept).since(self._has_left(room.window)), room
