"""Working a reply's probabilities out again, when they were damaged or a crash cut them off."""

from dataclasses import replace

from PySide6.QtCore import QObject

from cutaway_engine import Engine, Event, Job, Token

from ...chats.trace import TOP, Trace
from ...chats.tree import Node
from ...preferences import Preferences
from .model import ModelState
from .open_chat import OpenChat
from .worker import Follower


class LostTraces(QObject):
    """Owns the replay in progress. It runs while Confidence is on, for replies of the model that is loaded."""

    def __init__(
        self, parent: QObject, engine: Engine, preferences: Preferences, model: ModelState, open_chat: OpenChat
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self._model = model
        self._open = open_chat
        self._job: Job[Token] | None = None
        self._tried: set[int] = set()
        for signal in (open_chat.opened, open_chat.branch_changed, model.changed):
            signal.connect(self._replay_next)
        preferences.watch("confidence", self._replay_next)

    def _is_lost(self, node: Node) -> bool:
        is_ours = node.info.model == self._model.options.model and not node.info.server
        is_written = bool(node.content or node.reasoning) and node.status != "writing"
        return is_ours and is_written and node.parent is not None and node.id not in self._tried and not node.trace

    def _replay_next(self) -> None:
        if self._job or not self._preferences.confidence or self._open.loaded is None:
            return
        chat = self._open.chat
        if (reply := next(filter(self._is_lost, reversed(chat.path())), None)) is None:
            return
        self._tried.add(reply.id)
        request = self._open.prompt(chat.path(reply.parent), reply, resume=True).request
        self._job = self._engine.replay(replace(request, top_logprobs=TOP, background=True))
        trace = Trace()

        def advanced(events: list[Event]) -> None:
            for event in events:
                if isinstance(event, Token):
                    trace.add(event, drafted=False, rotated=False)

        def ended(_: Exception | None) -> None:
            self._job = None
            is_whole = trace.ends_before(len(trace.steps)) == (len(reply.content), len(reply.reasoning))
            if is_whole and not reply.trace:
                reply.trace = trace
                reply.packed_trace = trace.encode()
                self._open.save(reply, chat=chat)
            self._open.follow_messages(chat)
            self._replay_next()

        Follower(self, self._job, advanced, ended)
