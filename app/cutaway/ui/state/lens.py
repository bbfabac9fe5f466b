"""Which token is being looked at, and its candidates. No widgets."""

from dataclasses import replace

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Candidate, Candidates, Inspected, Job, Request

from ... import catalogue
from ...chats.editing import reply_before
from ...chats.estimate import estimate
from ...chats.tree import Node
from .lost_traces import LostTraces
from .notices import Notice
from .session import Session
from .worker import Follower

Focus = tuple[Node, int]  # a reply, and the place of a token in its trace


def holds(focus: Focus | None) -> bool:
    """A reply that another model continues starts a new trace."""
    return focus is not None and focus[0].trace is not None and focus[1] < len(focus[0].trace.steps)


class Lens(QObject):
    """Owns the token in focus. Its candidates are exact if the engine still has its logits, or else estimated."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.selected: Focus | None = None
        self.focus: Focus | None = None  # the selected token, or else the latest
        self.candidates: tuple[Candidate, ...] = ()
        self.exact = False
        self.inspected: tuple[Focus, Inspected] | None = None
        self.inspecting: Job[Inspected] | None = None
        self._in_engine: Focus | None = None  # whose logits the engine holds, outside a reply
        self._asking: Job[Candidates] | None = None
        self._again = False
        self._lost_traces = LostTraces(session)
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.refresh)
        for signal in (session.status_changed, session.open_chat.settings_changed):
            signal.connect(self._soon.start)
        for signal in (session.open_chat.opened, session.open_chat.branch_changed, session.model.changed):
            signal.connect(self._reset)

    @property
    def enabled(self) -> bool:
        return self.session.preferences.confidence

    def set_enabled(self, enabled: bool) -> None:
        self.session.preferences.confidence = enabled
        self.select(None)

    def _reset(self) -> None:
        if not (holds(self.selected) and self.selected and self.selected[0] in self.session.chat.path()):
            self.selected = None
        self._in_engine = None
        self.refresh()

    def select(self, focus: Focus | None) -> None:
        self.selected = focus
        self.refresh()

    def _latest(self) -> Focus | None:
        node = self.session.chat.nodes.get(self.session.chat.leaf or 0)
        return (node, len(node.trace.steps) - 1) if node and node.trace and node.trace.steps else None

    def estimate(self, focus: Focus) -> tuple[Candidate, ...]:
        trace = focus[0].trace
        return estimate(trace.steps[focus[1]], trace.pieces, self.session.chat.settings.sampling) if trace else ()

    def refresh(self) -> None:
        session = self.session
        focus = (self.selected or self._latest()) if self.enabled else None
        live = (
            focus is not None
            and session.turn is not None
            and focus == self._latest()
            and focus[0] is session.turn.reply
        )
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
        self._asking = job = self.session.engine.candidates(
            self.session.chat.settings.sampling, inspected=inspected
        )

        def answered(error: Exception | None) -> None:
            self._asking = None
            node = focus[0]
            trace = node.trace
            if not error and self.enabled and trace and job.result().position < len(trace.steps):
                found = (node, job.result().position)
                if self.selected in (None, found) and node in self.session.chat.path():
                    self.focus = found
                    self.candidates = job.result().top
                    self.exact = True
                    self.changed.emit()
            if self._again:
                self.refresh()

        Follower(self, job, on_end=answered)

    def can_replay(self, node: Node) -> bool:
        """A token's id means something only to the model that wrote it, and only after all those before it."""
        session = self.session
        author = node.info.model
        if not node.trace or node.trace.start != (0, 0) or node.parent is None:
            session.notices.tell(
                Notice("This reply’s opening was not recorded, so it cannot be replayed. Regenerate it.")
            )
        elif author != session.model.options.model:
            text = f"This reply was written by {catalogue.display_name(author)}, which is not the model in use."
            session.notices.tell(
                Notice(text, ("Use That Model", lambda: session.model.choose(author)), is_error=False)
            )
        else:
            session.model.wake()
            return True
        return False

    def request_at(self, focus: Focus) -> Request:
        """The request whose next token is this one."""
        chat = self.session.chat
        partial = reply_before(*focus)
        partial.info = focus[0].info
        request = self.session.open_chat.prompt(chat.path(partial.parent), partial, resume=True).request
        return replace(request, written=tuple(step.id for step in partial.trace.steps) if partial.trace else ())

    def branch(self, focus: Focus, token: int) -> None:
        if self.can_replay(focus[0]):
            self.selected = None
            self.session.replies.branch(*focus, token)

    def inspect(self) -> None:
        """Run the token's pass again, for its exact candidates and its attention."""
        if (focus := self.focus) is None or not self.can_replay(focus[0]):
            return
        if self.inspecting:
            self.inspecting.stop()
        self._in_engine = None
        self.inspecting = job = self.session.engine.inspect(self.request_at(focus))

        def ended(error: Exception | None) -> None:
            if job is self.inspecting:
                self.inspecting = None
                self.session.notices.report(error)
                if not error and not job.stopped:
                    self.inspected = (focus, job.result())
                    self._in_engine = focus
                self.refresh()
                self.changed.emit()

        Follower(self, job, on_end=ended)
        self.changed.emit()
