"""While the user types or opens a chat: count the draft, and have the idle engine read it."""

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Engine, Job, Room

from ...preferences import Preferences
from .model import ModelState
from .open_chat import OpenChat
from .project_head import ProjectHead
from .turns import Turns
from .worker import Follower

PAUSE_MS = 250


class ReadAhead(QObject):
    """Owns the pause after typing, and the jobs that follow it."""

    measured = Signal(object)  # a Room, or None
    advanced = Signal()  # the cache holds more

    def __init__(
        self,
        parent: QObject,
        engine: Engine,
        preferences: Preferences,
        model: ModelState,
        open_chat: OpenChat,
        turns: Turns,
        head: ProjectHead,
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self._model = model
        self._open = open_chat
        self._turns = turns
        self._head = head
        self._reading: Job[None] | None = None
        self._latest: Job[Room] | None = None
        self._timer = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._timer.timeout.connect(self._start)
        for signal in (
            open_chat.opened,
            open_chat.branch_changed,
            open_chat.draft_replaced,
            open_chat.settings_changed,
            model.changed,
            turns.freed,
            open_chat.typed,
            head.settled,
        ):
            signal.connect(self._timer.start)
        open_chat.opened.connect(self._forget_room)

    def _forget_room(self) -> None:
        """It is that of the chat which was left."""
        self._latest = None
        self.measured.emit(None)

    def stop(self) -> None:
        self._timer.stop()
        if self._reading:
            self._reading.stop()

    def _start(self) -> None:
        chat = self._open.chat
        self.stop()
        if self._open.loaded is None:
            self.measured.emit(None)
            return
        request = self._open.prompt([*chat.path(), self._open.draft()]).request
        self._latest = job = self._engine.measure(request)

        def measured(error: Exception | None) -> None:
            if job is self._latest:
                self.measured.emit(None if error else job.result())

        Follower(self, job, on_end=measured)
        # Continue needs a cut reply as it was written, and reading ahead may rewrite it.
        awaits_question = chat.leaf is not None and chat.nodes[chat.leaf].status == "done"
        is_idle = not (self._turns.local or self._head.is_busy) and self._model.is_ready_for(chat.settings)
        if self._preferences.read_ahead and is_idle and (chat.has_draft or awaits_question):
            # A draft that cannot be read is not an error yet: Send reports it.
            self._reading = self._engine.read_ahead(request)
            Follower(self, self._reading, lambda _: self.advanced.emit(), lambda _: self.advanced.emit())
