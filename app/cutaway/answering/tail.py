"""What the window would hold of a branch, found without sending all of a long one to the engine."""

from collections.abc import Sequence
from dataclasses import replace

from cutaway_engine import Room

from ..backends.backend import Backend
from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.tree import Chat, Node, opens_exchange, remembered_from
from ..settings import ChatSettings
from ..tools.tool import Tool
from .prompt import Prompt

_FIRST_TAIL = 24_000  # characters


def _has_left(path: Sequence[Node], window: int) -> int:
    """The place before which turns have rotated out already. A larger window brings them back."""
    record = next((node.info.cache for node in reversed(path) if node.info.cache), None)
    return remembered_from(path) if getattr(record, "window", window) >= window else 0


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
        self._start = len(path)
        self._reach_back(_FIRST_TAIL)

    def _reach_back(self, characters: int) -> None:
        while self._start and (characters > 0 or not opens_exchange(self._path, self._start)):
            self._start -= 1
            characters -= len(self._path[self._start].content) + 16

    def prompt(self, given: ReplyInfo = NO_INFO, extra: str = "") -> Prompt:
        """With what the reply is `given`, and `extra` text beside the question."""
        *earlier, question = self._path
        path = [*earlier, replace(question, content=extra + question.content)]
        reply = Node("assistant", info=given)
        return Prompt.of(self._chat, path, self._settings, self._tools, reply=reply, first=self._start)

    def _measure(self, prompt: Prompt) -> Room:
        return self.backend.measure(replace(prompt.request, chat=None)).result()

    def held(self, given: ReplyInfo = NO_INFO, extra: str = "") -> tuple[Prompt, Room]:
        """What the window is sure to hold of that prompt, whether or not the chat's cache is warm."""
        room = self._measure(prompt := self.prompt(given, extra))
        while self._start and room.left >= 0:
            self._reach_back(max(4 * room.left, _FIRST_TAIL))
            room = self._measure(prompt := self.prompt(given, extra))
        return prompt.in_window(room.first_kept).since(_has_left(self._path, room.window)), room
