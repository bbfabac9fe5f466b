"""What the window would hold of a branch, found without sending all of a long one to the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cutaway_engine import Request, Room

from ..backends.backend import Backend
from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.tree import Chat, Node, pinned_places
from ..settings import ChatSettings
from ..tools.tool import Tool
from ..waiting import Cancel
from .grounding import Space
from .request import build_request, places_of

_FIRST_TAIL = 24_000  # characters


@dataclass(frozen=True, slots=True)
class Kept:
    """The part of a branch that a prompt holds."""

    first: int  # the place from which nothing is missing
    pinned: set[int]
    room: Room

    def places(self, path: Sequence[Node]) -> list[int]:
        return sorted({*self.pinned, *range(self.first, len(path))})


class Prompter:
    """Makes the requests for a branch that ends in a question, from its pins and enough of its end to fill the window."""

    def __init__(
        self, backend: Backend, chat: Chat, path: Sequence[Node], settings: ChatSettings, tools: Sequence[Tool]
    ) -> None:
        self.backend = backend
        self._chat = chat
        self._path = path
        self._settings = settings
        self._tools = tools
        self._pinned = pinned_places(path)
        self._start = len(path)
        self._reach_back(_FIRST_TAIL)

    def _reach_back(self, characters: int) -> None:
        while self._start and (characters > 0 or self._path[self._start].role != "user"):
            self._start -= 1
            characters -= len(self._path[self._start].content) + 16

    @property
    def _places(self) -> list[int]:
        return sorted({*self._pinned, *range(self._start, len(self._path))})

    def request(self, given: ReplyInfo = NO_INFO, extra: str = "") -> Request:
        """With what the reply is `given`, and `extra` text beside the question."""
        *earlier, question = (self._path[place] for place in self._places)
        nodes = [*earlier, replace(question, content=extra + question.content)]
        request = build_request(self._chat, nodes, self._settings, self._tools, reply=Node("assistant", info=given))
        return replace(request, chat=None)

    def kept(self, given: ReplyInfo = NO_INFO, extra: str = "") -> Kept:
        room = self.backend.measure(self.request(given, extra)).result()
        while self._start and room.left >= 0:
            self._reach_back(max(4 * room.left, _FIRST_TAIL))
            room = self.backend.measure(self.request(given, extra)).result()
        places = self._places
        starts = places_of([self._path[place] for place in places], self._settings)
        first = places[starts[min(room.first_kept, len(starts) - 1)]]
        return Kept(max(first, self._start), self._pinned, room)

    def space(self, cancel: Cancel) -> Space:
        """As the chat's own cache has it, which knows the turns that have left."""
        return Space.beside(
            self.backend, build_request(self._chat, self._path, self._settings, self._tools), cancel
        )
