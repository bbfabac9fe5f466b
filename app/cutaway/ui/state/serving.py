"""The local API, served from the window's own engine."""

import threading
from collections import deque
from dataclasses import replace
from uuid import UUID

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Engine, Event, Request

from ...api.host import Host, Served
from ...api.server import ApiServer
from ...errors import AppError, explain
from ...preferences import Preferences
from .model import ModelState
from .readings import Readings
from .worker import Follower

_MOST_LISTED = 100


class Serving(QObject):
    """Owns the server, and follows its requests."""

    changed = Signal()
    requests_changed = Signal()
    advanced = Signal()  # the readings of those being answered
    _needed = Signal(object)  # an event to set once the model is loaded or loading

    def __init__(self, parent: QObject, engine: Engine, preferences: Preferences, model: ModelState) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self._model = model
        self.server: ApiServer | None = None
        self.problem = ""
        self._events: deque[tuple[float, Event | None]] = deque()
        self._notes: deque[Served] = deque()
        self.requests: dict[UUID, Served] = {}  # the latest, oldest first
        self.keeps_text = False
        self.live: dict[float, Readings] = {}  # of those being answered, by their arrival
        self._timer = QTimer(self, interval=200)
        self._timer.timeout.connect(self._show)
        self._needed.connect(self._load)
        for name in ("api", "api_port", "api_origins", "api_no_key", "api_disk_cache"):
            preferences.watch(name, self.apply)
        preferences.watch("api_disk_cache", self._erase_caches_if_unwanted)

    def _erase_caches_if_unwanted(self) -> None:
        """After `apply`, which has ended the requests that could write more."""

        def ended(error: Exception | None) -> None:
            if error:
                self.problem = f"The agents’ caches could not be erased. {explain(error)}"
                self.changed.emit()

        if not self._preferences.api_disk_cache:
            Follower(self, self._engine.forget_guests(), on_end=ended)

    def apply(self) -> None:
        """Follow the preferences."""
        self.close()
        self.problem = ""
        if self._preferences.api:
            self._events.clear()  # an earlier server's requests may have told of themselves since it closed
            try:
                self.server = ApiServer(
                    self._preferences.api_port,
                    self._preferences.api_origins,
                    needs_key=not self._preferences.api_no_key,
                )
            except (AppError, OSError) as error:
                self.problem = f"The local API is not running. {explain(error)}"
            else:
                host = Host(
                    self._engine,
                    lambda: self._model.options.model,
                    lambda: self._preferences.embedder,
                    self._wake,
                    self._watch,
                    self._notes.append,
                    self._preferences.speech_options,
                    options=lambda: self._model.options,
                    keeps_caches=self._preferences.api_disk_cache,
                )
                self.server.start(host)
                self._timer.start()
        self.changed.emit()

    def close(self) -> None:
        if self.server:
            self.server.close()
            self.server = None
            self._timer.stop()
            self._show()
            self.live.clear()
            self.advanced.emit()

    def _wake(self) -> None:
        self._needed.emit(woken := threading.Event())
        woken.wait(5)

    def _load(self, woken: threading.Event) -> None:
        if self.server:
            self._model.wake()
        woken.set()

    def _watch(self, request: Request, event: Event | None) -> None:
        self._events.append((request.arrived, event))

    def keep_text(self, is_kept: bool) -> None:
        """Of the requests from now on."""
        self.keeps_text = is_kept
        self.requests = {key: replace(served, question="") for key, served in self.requests.items()}
        self.requests_changed.emit()

    def _list_requests(self) -> None:
        if notes := [self._notes.popleft() for _ in range(len(self._notes))]:
            self.requests |= {
                served.id: served if self.keeps_text else replace(served, question="") for served in notes
            }
            self.requests = dict(list(self.requests.items())[-_MOST_LISTED:])
            self.requests_changed.emit()

    def _show(self) -> None:
        self._list_requests()
        batch = [self._events.popleft() for _ in range(len(self._events))]
        for arrived, event in batch:
            if event is None:
                self.live.pop(arrived, None)
            else:
                self.live.setdefault(arrived, Readings(phase="waiting", sent_at=arrived)).take(event)
        if batch:
            self.advanced.emit()
