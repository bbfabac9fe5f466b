"""Which token is being looked at, and its candidates. No widgets."""

from dataclasses import replace

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Candidate, Candidates, Engine, Inspected, Job, Request, Rewind

from ... import catalogue
from ...answering.turn import Turn
from ...chats.editing import reply_before
from ...chats.estimate import estimate
from ...chats.trace import Trace
from ...chats.tree import Node
from ...preferences import Preferences
from .gauges import Gauges
from .model import ModelState
from .notices import Notice, Notices
from .open_chat import OpenChat
from .replies import Replies
from .turns import Turns
from .worker import Follower

Focus = tuple[Node, int]  # a reply, and the place of a token in its trace


def trace_at(focus: Focus | None) -> Trace | None:
    """The reply's, if it still has that token. A repeat may be taken back at any moment, so keep what this gives."""
    trace = focus[0].trace if focus else None
    return trace if focus and trace and focus[1] < len(trace.steps) else None


class Lens(QObject):
    """Owns the token in focus. Its candidates are exact if the engine still has its logits, or else estimated."""

    changed = Signal()

    def __init__(
        self,
        parent: QObject,
        engine: Engine,
        preferences: Preferences,
        model: ModelState,
        open_chat: OpenChat,
        turns: Turns,
        replies: Replies,
        gauges: Gauges,
        notices: Notices,
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self._model = model
        self._open = open_chat
        self._turns = turns
        self._replies = replies
        self._notices = notices
        self.selected: Focus | None = None
        self.focus: Focus | None = None  # the selected token, or else the latest
        self.candidates: tuple[Candidate, ...] = ()
        self.exact = False
        self.inspected: tuple[Focus, Inspected] | None = None
        self.inspecting: Job[Inspected] | None = None
        self._in_engine: Focus | None = None  # whose logits the engine holds, outside a reply
        self._asking: Job[Candidates] | None = None
        self._again = False
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.refresh)
        for signal in (gauges.changed, turns.changed, open_chat.settings_changed):
            signal.connect(self._soon.start)
        for signal in (open_chat.opened, open_chat.branch_changed, model.changed):
            signal.connect(self._reset)
        model.load_dropped.connect(self._stop_inspecting)
        turns.advanced.connect(self._follow_rewinds)

    @property
    def enabled(self) -> bool:
        return self._preferences.confidence

    def set_enabled(self, enabled: bool) -> None:
        self._preferences.confidence = enabled
        self.select(None)

    def _reset(self) -> None:
        if not (trace_at(self.selected) and self.selected and self.selected[0] in self._open.chat.path()):
            self.selected = None
        self._in_engine = None
        self.refresh()

    def _follow_rewinds(self, turn: Turn, events: list[object]) -> None:
        """Another token may stand in the place of the one that was in focus."""
        if any(isinstance(event, Rewind) for event in events) and self.focus and self.focus[0] is turn.reply:
            self.selected = self.focus = self.inspected = None
            self._reset()

    def select(self, focus: Focus | None) -> None:
        self.selected = focus
        self.refresh()

    def _latest(self) -> Focus | None:
        node = self._open.chat.nodes.get(self._open.chat.leaf or 0)
        count = len(node.trace.steps) if node and node.trace else 0
        return (node, count - 1) if node and count else None

    def estimate(self, focus: Focus) -> tuple[Candidate, ...]:
        trace = trace_at(focus)
        return estimate(trace.steps[focus[1]], trace.pieces, self._open.chat.settings.sampling) if trace else ()

    def refresh(self) -> None:
        focus = (self.selected or self._latest()) if self.enabled else None
        turn = self._turns.shown
        live = focus is not None and turn is not None and focus == self._latest() and focus[0] is turn.reply
        if focus and (live or focus == self._in_engine):
            self._ask(focus, inspected=not live)
            if (
                self.exact
                and self.focus
                and self.focus[0] is focus[0]
                and (self.selected is None or self.focus == focus)
            ):
                return  # what is shown stays until the engine answers
        self.focus = focus
        self.exact = False
        self.candidates = self.estimate(focus) if focus else ()
        self.changed.emit()

    def _ask(self, focus: Focus, *, inspected: bool) -> None:
        """One question at a time, so that dragging a slider cannot flood the engine."""
        self._again = self._asking is not None
        if self._again:
            return
        chat = self._open.chat
        self._asking = job = self._engine.candidates(chat.settings.sampling, inspected=inspected, chat=chat.id)

        def answered(error: Exception | None) -> None:
            self._asking = None
            node = focus[0]
            trace = node.trace
            if not error and self.enabled and trace and job.result().position < len(trace.steps):
                found = (node, job.result().position)
                if self.selected in (None, found) and node in self._open.chat.path():
                    self.focus = found
                    self.candidates = job.result().top
                    self.exact = True
                    self.changed.emit()
            if self._again:
                self.refresh()

        Follower(self, job, on_end=answered)

    def can_replay(self, node: Node) -> bool:
        """A token's id means something only to the model that wrote it, and only after all those before it."""
        author = node.info.model
        if not node.trace or node.trace.start != (0, 0) or node.parent is None:
            self._notices.tell(
                Notice("The start of this reply was not recorded, so it cannot be replayed. Regenerate it.")
            )
        elif author != self._model.options.model:
            text = f"This reply was written by {catalogue.display_name(author)}, which is not the model in use."
            self._notices.tell(Notice(text, ("Use That Model", lambda: self._model.choose(author)), is_error=False))
        else:
            self._model.wake()
            return True
        return False

    def request_at(self, focus: Focus) -> Request:
        """The request whose next token is this one."""
        chat = self._open.chat
        partial = reply_before(*focus)
        partial.info = focus[0].info
        request = self._open.prompt(chat.path(partial.parent), partial, resume=True).request
        return replace(request, written=tuple(step.id for step in partial.trace.steps) if partial.trace else ())

    def branch(self, focus: Focus, token: int) -> None:
        if self.can_replay(focus[0]) and trace_at(focus):
            self.selected = None
            self._replies.branch(*focus, token)

    def _stop_inspecting(self) -> None:
        if self.inspecting:
            self.inspecting.stop()

    def inspect(self) -> None:
        """Run the token's pass again, for its exact candidates and its attention."""
        if (focus := self.focus) is None or not (self.can_replay(focus[0]) and trace_at(focus)):
            return
        self._stop_inspecting()
        self._in_engine = None
        self.inspecting = job = self._engine.inspect(self.request_at(focus))

        def ended(error: Exception | None) -> None:
            if job is self.inspecting:
                self.inspecting = None
                self._notices.report(error)
                if not error and not job.stopped:
                    self.inspected = (focus, job.result())
                    self._in_engine = focus
                self.refresh()
                self.changed.emit()

        Follower(self, job, on_end=ended)
        self.changed.emit()
