"""What the shown chat's next reply will find in the cache."""

from collections.abc import Iterator
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from cutaway_engine import CacheUse, Engine, Message, RequestError

from ...answering.prompt import Prompt
from ...chats.tree import Node
from .model import ModelState
from .open_chat import OpenChat
from .turns import Turns
from .worker import Poll

_Forecast = tuple[CacheUse, list[Node]]


class CacheForecast(QObject):
    """Asks the engine, since the cache may be warm, on disk, shared with another chat, or gone."""

    found = Signal(object, object)  # a CacheUse, and the messages before its window; or None for both

    def __init__(
        self, parent: QObject, engine: Engine, model: ModelState, open_chat: OpenChat, turns: Turns
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._open = open_chat
        self._turns = turns
        self._poll = Poll(self, self._begin, self._answered)
        for signal in (open_chat.opened, open_chat.branch_changed, model.changed):
            signal.connect(self._poll.start_over)

    def refresh(self) -> None:
        """The draft, the settings or the cache itself has changed."""
        self._poll.ask()

    def _begin(self) -> Iterator[_Forecast] | None:
        chat = self._open.chat
        # A cache belongs to the weights that filled it, so nothing is known of a chat that wants another adapter.
        can_tell = self._model.phase == "ready" and self._model.is_ready_for(chat.settings)
        if not can_tell or chat.settings.server or self._turns.shown:
            return None
        path = chat.path()
        return self._find(self._open.prompt([*path, self._open.draft()]), path)

    def _find(self, prompt: Prompt, path: list[Node]) -> Iterator[_Forecast]:
        request = prompt.request
        try:
            use = self._engine.cache_use(request).result()
        except RequestError:  # a draft that is too long cannot be sent, and leaves the cache as it is
            without_draft = (*request.messages[:-1], Message("user", ""))
            use = self._engine.cache_use(replace(request, messages=without_draft)).result()
        yield use, path[: prompt.in_window(use.first_kept).first]

    def _answered(self, forecast: _Forecast | None) -> None:
        if self._turns.shown is None:
            self.found.emit(*(forecast or (None, None)))
