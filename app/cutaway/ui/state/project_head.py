"""The open project's head: what its instructions and files take of the window, and reading them once for all its chats."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject, QTimer, Signal

from cutaway_engine import Event, HeadRead, Job, Prefill, Request, Room

from ...answering import standing
from ...answering.context import Context
from ...answering.services import Services
from ...chats.project import Project
from ...chats.tree import Chat, Node
from ...documents.citations import Source
from ...errors import StorageError, explain
from ...settings import ChatSettings
from .model import ModelState
from .open_chat import OpenChat
from .turns import Turns
from .worker import Follower

_PAUSE_MS = 50
_TYPING_PAUSE_MS = 1000
_RETRY_MS = 2000


@dataclass(frozen=True, slots=True)
class Head:
    """What a new chat in the project begins with."""

    request: Request  # with an empty question
    room: Room
    whole: frozenset[str]  # the paths of the files that are in it
    made_from: object  # to tell when it is out of date


@dataclass(frozen=True, slots=True)
class _Measured:
    """What was found for the shown chat, and for a new one."""

    standing: tuple[Source, ...] = ()
    head: Head | None = None


class ProjectHead(QObject):
    """Owns the job that reads it, which gives way to every reply and then goes on."""

    changed = Signal()
    settled = Signal()  # the shown chat's prompt is known, and the engine has nothing more to read of the head

    def __init__(
        self, parent: QObject, services: Services, model: ModelState, open_chat: OpenChat, turns: Turns
    ) -> None:
        super().__init__(parent)
        self._services = services
        self._model = model
        self._open = open_chat
        self._turns = turns
        self.head: Head | None = None  # None until the project's model is in memory
        self.read: HeadRead | None = None
        self.fraction: float | None = None  # while it is being read
        self.problem = ""
        self._job: Job[HeadRead] | None = None
        self._measuring: object = None
        self._soon = QTimer(self, singleShot=True)
        self._soon.timeout.connect(self._measure)
        open_chat.opened.connect(self._forget_if_another)
        model.changed.connect(self._forget_if_unloaded)
        for signal in (open_chat.opened, open_chat.settings_changed, model.changed, turns.freed):
            signal.connect(self.refresh)

    @property
    def is_busy(self) -> bool:
        return bool(self._soon.isActive() or self._measuring or self._job)

    def _ingredients(self, project: Project) -> object:
        with suppress(StorageError, InterruptedError):
            index = self._services.project_files(project)
            return project, index.files() if index else []
        return None

    @property
    def current(self) -> Head | None:
        """None while what has changed is still to be measured."""
        project = self._open.chat.project
        is_current = self.head and self.head.made_from == self._ingredients(project)
        return self.head if is_current and not self._services.documents.reading.get(project.id) else None

    @property
    def has_model(self) -> bool:
        return self._is_ready_for(self._open.settings_in(self._open.chat.project))

    def refresh(self, within_ms: int = _PAUSE_MS) -> None:
        if self._open.chat.project or self._open.standing:
            self._measuring = None
            self._soon.start(within_ms)

    def refresh_after_typing(self) -> None:
        self.refresh(_TYPING_PAUSE_MS)
        self.changed.emit()

    def check_again(self) -> None:
        """Erasing may have taken its cache."""
        self.read = None
        self.refresh()

    def _forget(self) -> None:
        if job := self._job:
            self._job = None
            job.stop()
        self.head = self.read = self.fraction = None
        self.problem = ""
        self.changed.emit()

    def _forget_if_another(self) -> None:
        if self.head and self.head.request.chat != self._open.chat.project.id:
            self._forget()

    def _forget_if_unloaded(self) -> None:
        if self.head and self._model.phase != "ready":
            self._forget()

    def _is_ready_for(self, settings: ChatSettings) -> bool:
        return self._model.phase == "ready" and self._model.is_ready_for(settings)

    def _context(self, chat: Chat, settings: ChatSettings, has_tools: bool) -> Context:
        services = self._services
        if settings.uses_tools(has_tools):
            services.toolbox.start(services.closing)  # since the tools are part of the head
        return Context(services, chat, settings, services.tools(chat, settings, has_tools), services.closing)

    def _head_of(self, context: Context) -> Head:
        made_from = self._ingredients(context.chat.project)
        passages = standing.passages(context)
        path = [Node("user")]
        request = context.prompt(path, standing.unwritten_reply(passages, path)).request
        request = replace(request, chat=context.chat.project.id, starts_from=None)
        room = self._services.engine.measure(request).result()
        return Head(request, room, frozenset(source.path for source in passages), made_from)

    def _measure(self) -> None:
        chat = self._open.chat
        own, usual = chat.settings, self._open.settings_in(chat.project)
        can_tell = not own.server and self._is_ready_for(own)
        can_read = bool(chat.project) and self._is_ready_for(usual)
        has_tools = bool(self._model.info and self._model.info.has_tools)
        blank = Chat(project=chat.project)
        self._measuring = mine = object()
        found: list[_Measured] = []

        def steps() -> Iterator[_Measured]:
            if not self._services.documents.reading.get(blank.project.id):
                list(standing.catch_up(Context(self._services, blank, usual, cancel=self._services.closing)))
            yield _Measured(
                standing.passages(self._context(chat, own, has_tools)) if can_tell and blank.project else (),
                self._head_of(self._context(blank, usual, has_tools)) if can_read else None,
            )

        def ended(error: Exception | None) -> None:
            if mine is self._measuring:
                self._measuring = None
                if chat is self._open.chat:
                    self._take(found[-1] if found else _Measured(), error)

        Follower(self, steps(), found.extend, ended)

    def _take(self, measured: _Measured, error: Exception | None) -> None:
        self._open.set_standing(measured.standing)
        old, new = self.head, measured.head
        if not (old and new and replace(old.request, arrived=new.request.arrived) == new.request):
            self._forget()
        self.head = new
        self.problem = explain(error) if error and not isinstance(error, InterruptedError) else self.problem
        is_wanted = new and (self._open.chat.project.instructions.strip() or new.whole)
        if new and is_wanted and not (self._job or self.read or self.problem or self._turns.local):
            self._start_reading(new.request)
        self.changed.emit()
        self.settled.emit()

    def _start_reading(self, request: Request) -> None:
        self._job = job = self._services.engine.read_head(request)

        def advanced(events: list[Event]) -> None:
            for event in events if job is self._job else ():
                if isinstance(event, Prefill):
                    self.fraction = event.done / event.total
                elif isinstance(event, HeadRead):
                    self.read = event
            self.changed.emit()

        def ended(error: Exception | None) -> None:
            if job is self._job:
                self._job = self.fraction = None
                self.problem = explain(error) if error else ""
                if not (self.read or error):
                    self.refresh(_RETRY_MS)
                self.changed.emit()
                self.settled.emit()

        Follower(self, job, advanced, ended, frame_ms=100)
