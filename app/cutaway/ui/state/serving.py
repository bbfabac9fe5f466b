"""The local API, served from the window's own engine."""

import threading
from collections import deque

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Event, Request

from ...api.host import Host
from ...api.server import Server
from ...errors import AppError, explain
from .readings import Readings
from .session import Session


class Serving(QObject):
    """Owns the server, and shows its requests on the gauges."""

    changed = Signal()
    _needed = Signal(object)  # an event to set once the model is loaded or loading

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self.server: Server | None = None
        self.problem = ""
        self._events: deque[tuple[float, Event | None]] = deque()
        self._shown = 0.0  # the arrival of the request that the gauges follow
        self._timer = QTimer(self, interval=200)
        self._timer.timeout.connect(self._show)
        self._needed.connect(self._load)
        for name in ("api", "api_port"):
            session.preferences.watch(name, self.apply)

    def apply(self) -> None:
        """Follow the preferences."""
        self.close()
        session = self._session
        self.problem = ""
        if session.preferences.api:
            try:
                self.server = Server(session.preferences.api_port)
            except (AppError, OSError) as error:
                self.problem = f"The local API is not running. {explain(error)}"
            else:
                host = Host(
                    session.engine,
                    lambda: session.model.options.model,
                    lambda: session.preferences.embedder,
                    self._wake,
                    self._watch,
                )
                self.server.start(host)
                self._timer.start()
        self.changed.emit()

    def close(self) -> None:
        if self.server:
            self.server.close()
            self.server = None
            self._timer.stop()
            self._events.append((self._shown, None))
            self._show()

    def _wake(self) -> None:
        self._needed.emit(woken := threading.Event())
        woken.wait(5)

    def _load(self, woken: threading.Event) -> None:
        if self.server:
            self._session.model.wake()
        woken.set()

    def _watch(self, request: Request, event: Event | None) -> None:
        self._events.append((request.arrived, event))

    def _show(self) -> None:
        session = self._session
        batch = [self._events.popleft() for _ in range(len(self._events))]
        for arrived, event in batch:
            if event is None:
                if arrived == self._shown:
                    session.gauges.serving = None
                continue
            if session.gauges.serving is None or arrived != self._shown:
                session.gauges.serving = Readings(phase="waiting", sent_at=arrived)
                self._shown = arrived
            session.gauges.serving.take(event)
        if batch:
            session.gauges.changed.emit()
