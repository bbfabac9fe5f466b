"""The speech model: whether it is here, and fetching it once the person has said so."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from cutaway_engine import Engine, Event, Job, Prepared, SpeechOptions

from ...errors import explain
from ...preferences import Preferences
from ...sound import speech_models
from ...text import wording
from .notices import Notice, Notices
from .worker import Follower


class SpeechModelState(QObject):
    """Owns its download."""

    changed = Signal()
    arrived = Signal()  # the chosen model is on disk now

    def __init__(self, parent: QObject, engine: Engine, preferences: Preferences, notices: Notices) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self._notices = notices
        self._job: Job[Prepared] | None = None
        self.status: Notice | None = None  # of the download: its progress, or why it failed
        preferences.watch("speech_model", self._follow_choice)
        preferences.watch("offline", self.cancel)

    @property
    def options(self) -> SpeechOptions:
        return self._preferences.speech_options()

    @property
    def is_here(self) -> bool:
        return self._engine.is_downloaded(self.options.model)

    @property
    def is_downloading(self) -> bool:
        return self._job is not None

    def _follow_choice(self) -> None:
        self.cancel()
        if self.is_here:
            self.arrived.emit()

    def offer(self, what: str, then: Callable[[], object] = lambda: None) -> Notice:
        """For something that needs it, such as "Dictation"."""
        model = self.options.model
        text = f"{what} needs a speech model, {speech_models.name_of(model)}. It runs on this machine."
        action = (speech_models.download_label(model), lambda: self.download(then))
        return self.status or Notice(text, action, is_error=False)

    def _set_status(self, status: Notice | None) -> None:
        before, self.status = self.status, status
        if status:
            self._notices.tell(status)
        elif before:
            self._notices.withdraw(before)
        self.changed.emit()

    def download(self, then: Callable[[], object] = lambda: None) -> None:
        if self._job:
            return
        self._job = job = self._engine.prepare_speech(self.options.model)
        fetching = Notice("Downloading the speech model", ("Cancel", self.cancel), is_error=False, progress=0)
        self._set_status(fetching)

        def advanced(events: list[Event]) -> None:
            if job is self._job and (progress := wording.progress_of(events[-1])):
                self._set_status(
                    replace(fetching, text=f"{fetching.text}: {progress[0]}", progress=progress[1] or 0)
                )

        def ended(error: Exception | None) -> None:
            if job is not self._job:
                return
            self._job = None
            self._set_status(Notice(explain(error), ("Try Again", lambda: self.download(then))) if error else None)
            if self.is_here:
                self.arrived.emit()
                then()

        Follower(self, job, advanced, ended, frame_ms=200)

    def cancel(self) -> None:
        if self._job:
            self._job.stop()
        self._job = None
        self._set_status(None)

    @property
    def is_removable(self) -> bool:
        """Whether Cutaway fetched it. Another app's copy is used in place."""
        return self.is_here and bool(self._engine.library.own_folders(self.options.model))

    def remove(self) -> None:
        with self._notices.guard():
            self._engine.library.remove(self.options.model)
        self.changed.emit()
