"""While the user types or opens a chat: count the draft, and have the idle engine read it."""

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import CacheUse, Event, Job, Room

from .session import Session
from .worker import Follower

PAUSE_MS = 250


class ReadAhead(QObject):
    """Owns the pause after typing, and the jobs that follow it."""

    measured = Signal(object)  # a Room, or None

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._reading: Job[None] | None = None
        self._latest: Job[Room] | None = None
        self._timer = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._timer.timeout.connect(self._start)
        for signal in (
            session.open_chat.opened,
            session.open_chat.branch_changed,
            session.open_chat.draft_replaced,
            session.open_chat.settings_changed,
            session.model.changed,
        ):
            signal.connect(self.schedule)

    def schedule(self) -> None:
        self._timer.start()

    def stop(self) -> None:
        self._timer.stop()
        if self._reading:
            self._reading.stop()

    def _start(self) -> None:
        session = self._session
        chat = self._session.chat
        self.stop()
        if session.model.phase != "ready" or chat.settings.server:
            self.measured.emit(None)
            return
        request = session.open_chat.prompt([*chat.path(), session.open_chat.draft()]).request
        self._latest = job = session.engine.measure(request)

        def measured(error: Exception | None) -> None:
            if job is self._latest:
                self.measured.emit(None if error else job.result())

        def advanced(events: list[Event]) -> None:
            uses = [event for event in events if isinstance(event, CacheUse)]
            if uses and session.chat is chat and session.turn is None:
                session.gauges.readings.cache = uses[-1]
                session.status_changed.emit()

        Follower(self, job, on_end=measured)
        # Continue needs a cut reply as it was written, and reading ahead may rewrite it.
        awaits_question = chat.leaf is not None and chat.nodes[chat.leaf].status == "done"
        is_idle = session.turn is None and session.model.taught == session.model.adapter_for(chat.settings)
        if session.preferences.read_ahead and is_idle and (chat.has_draft or awaits_question):
            # A draft that cannot be read is not an error yet: Send reports it.
            self._reading = session.engine.read_ahead(request)
            Follower(self, self._reading, advanced)
