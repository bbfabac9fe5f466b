"""Working a reply's probabilities out again, when they were damaged or a crash cut them off."""

from dataclasses import replace

from PySide6.QtCore import QObject

from cutaway_engine import Event, Job, Token

from ...chats.trace import TOP, Trace
from ...chats.tree import Node
from .session import Session
from .worker import Follower


class LostTraces(QObject):
    """Owns the replay in progress. It runs while Confidence is on, for replies of the model that is loaded."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._job: Job[Token] | None = None
        self._tried: set[int] = set()
        for signal in (session.open_chat.opened, session.open_chat.branch_changed, session.model.changed):
            signal.connect(self._replay_next)
        session.preferences.watch("confidence", self._replay_next)

    def _is_lost(self, node: Node) -> bool:
        is_ours = node.info.model == self._session.model.options.model and not node.info.server
        is_written = bool(node.content or node.reasoning) and node.status != "writing"
        return is_ours and is_written and node.parent is not None and node.id not in self._tried and not node.trace

    def _replay_next(self) -> None:
        session = self._session
        if self._job or not session.preferences.confidence or session.model.phase != "ready":
            return
        chat = session.chat
        if (reply := next(filter(self._is_lost, reversed(chat.path())), None)) is None:
            return
        self._tried.add(reply.id)
        request = session.open_chat.prompt(chat.path(reply.parent), reply, resume=True).request
        self._job = session.engine.replay(replace(request, top_logprobs=TOP, background=True))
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
                session.open_chat.save(reply, chat=chat)
            session.open_chat.branch_changed.emit()

        Follower(self, self._job, advanced, ended)
