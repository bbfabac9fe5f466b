"""A lesson in the window: its examples, its forecast, and its training. No widgets."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Engine, EngineError, Event, Example, Job, Lesson, Trained, TrainingForecast, TrainingStep

from ...chats.project import NO_PROJECT
from ...chats.store import Store
from ...errors import AppError, explain
from ...teaching import adapters, examples, files
from ...text import wording
from ...waiting import Cancel
from .chat_list import ChatList
from .model import ModelState
from .open_chat import OpenChat
from .turns import Turns
from .worker import Follower

Phase = Literal["empty", "reading", "chosen", "forecasting", "ready", "training", "stopping", "done"]
_COMPARED = 3
_STEPS_TO_TIME = 3


class Teaching(QObject):
    """Owns the lesson, and the job that works on it."""

    changed = Signal()

    def __init__(
        self, parent: QObject, engine: Engine, model: ModelState, chats: ChatList, open_chat: OpenChat, turns: Turns
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._model = model
        self._chats = chats
        self._open = open_chat
        self._turns = turns
        self.phase: Phase = "empty"
        self.source = ""
        self.examples: tuple[Example, ...] = ()
        self.lesson: Lesson | None = None
        self.status = ""
        self.problem = ""
        self.steps: list[TrainingStep] = []
        self.trained: Trained | None = None
        self._cancel = Cancel()
        self._timed_from: tuple[float, int] | None = None  # a moment, and the step that had been reached

    @property
    def is_busy(self) -> bool:
        return self.phase in ("reading", "forecasting", "training", "stopping")

    def _enter(self, phase: Phase, error: Exception | None = None) -> None:
        self.phase = phase
        self.problem = explain(error) if error else ""
        if error:
            self.status = ""
        self.changed.emit()

    # Choosing examples

    def _read(self, source: str, read: Callable[[], list[Example]]) -> None:
        def reading() -> Iterator[list[Example]]:
            yield read()

        def arrived(found: list[list[Example]]) -> None:
            self.examples = tuple(found[0])
            self.status = ""

        self.source = source
        self.examples = ()
        self.status = "Reading the examples…"
        self.steps = []
        self.trained = None
        self._enter("reading")
        Follower(self, reading(), arrived, lambda error: self._enter("empty" if error else "chosen", error))

    def _from_chats(self, read: Callable[[Store], list[Example]]) -> list[Example]:
        with closing(self._chats.saved.another()) as store:
            return read(store)

    def choose_file(self, file: Path) -> None:
        self._read(file.name, partial(files.read, file))

    def choose_project(self, name: str) -> None:
        self._read(f"the project “{name}”", partial(self._from_chats, partial(examples.from_project, name=name)))

    def choose_good(self) -> None:
        self._read("the replies marked as good", partial(self._from_chats, examples.marked_good))

    def revise(self) -> None:
        """The name or the steps have changed, so the forecast no longer holds."""
        if self.phase in ("ready", "done"):
            self.status = ""
            self._enter("chosen")

    # Running

    def _take(self, events: list[Event]) -> None:
        assert self.lesson
        had_steps = bool(self.steps)
        for event in events:
            if isinstance(event, TrainingForecast):
                self.status = wording.lesson_forecast(self.lesson, event)
            elif isinstance(event, TrainingStep):
                self.steps.append(event)
            elif isinstance(event, Trained):
                self.trained = event
                self.status = wording.lesson_result(event)
            elif progress := wording.progress_of(event):
                self.status = progress[0]
        if isinstance(last := events[-1], TrainingStep):
            self.status = self._progress(last.step, self.lesson.steps, is_live=had_steps)
        self.changed.emit()

    def _progress(self, step: int, total: int, *, is_live: bool) -> str:
        """The time left is from the steps of this run. Those of an earlier one come first, all at once."""
        if step >= total:
            return "Writing answers to compare, before and after…"
        text = f"Step {step:,} of {total:,}"
        if is_live and self._timed_from is None:
            self._timed_from = (time.monotonic(), step)
        elif self._timed_from and (timed := step - self._timed_from[1]) >= _STEPS_TO_TIME:
            text += f" · {wording.time_left((time.monotonic() - self._timed_from[0]) / timed * (total - step))}"
        return text

    def _run(self, start: Callable[[Lesson], Job[Any]], phase: Phase, then: Phase) -> None:
        assert self.lesson
        if self._turns.local:
            self._enter(
                self.phase,
                AppError("A reply is still being written. Stop it first, since teaching needs the memory."),
            )
            return
        self._model.unload()
        self.steps = []
        self.trained = None
        self._timed_from = None
        self.status = "Trying a few steps…" if phase == "forecasting" else "Getting ready…"
        self._cancel = Cancel()
        job = self._cancel.watch(start(self.lesson))

        def ended(error: Exception | None) -> None:
            if job.stopped:
                self.status = "Stopped. Start again to continue from here." if phase == "training" else ""
            self._enter(then if not (error or job.stopped) else "ready" if phase == "training" else "chosen", error)

        self._enter(phase)
        Follower(self, job, self._take, ended, frame_ms=200)

    def _plan(self, name: str, steps: int) -> Lesson:
        options = replace(self._model.options, adapter=None, draft_model=None)
        self.lesson = Lesson(
            options=options,
            examples=self.examples,
            output=adapters.folder_of(name),
            steps=steps,
            compared=_COMPARED,
        )
        return self.lesson

    def forecast(self, name: str, steps: int) -> None:
        try:
            self._plan(name, steps)
        except (AppError, EngineError) as error:
            self._enter(self.phase, error)
        else:
            self._run(self._engine.forecast_training, "forecasting", "ready")

    def start(self, name: str, steps: int) -> None:
        try:
            adapters.note(self._plan(name, steps))
        except (AppError, EngineError, OSError) as error:
            self._enter(self.phase, error)
        else:
            self._run(self._engine.train, "training", "done")

    def stop(self) -> None:
        self._cancel.stop()
        self._enter("stopping")

    # Adapters

    def use(self, name: str) -> None:
        """In a new chat."""
        open_chat = self._open
        model = next(adapter.model for adapter in adapters.installed() if adapter.name == name)
        open_chat.new(NO_PROJECT)
        open_chat.set_settings(replace(open_chat.chat.settings, adapter=name, server=""))
        self._model.choose(model)

    def delete(self, name: str) -> None:
        if self._model.taught == adapters.folder_of(name):
            self._model.taught = None
            self._model.unload()
        try:
            adapters.delete(name)
        except OSError as error:
            self._enter(self.phase, error)
        else:
            self._enter("chosen" if self.examples else "empty")
