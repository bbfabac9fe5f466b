"""Which model answers, and how far along it is."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, cast

from PySide6.QtCore import QObject, Signal

from cutaway_engine import (
    Downloading,
    Engine,
    Event,
    GatedModelError,
    Job,
    Loaded,
    ModelOptions,
    Stats,
    installed_memory,
)

from ... import catalogue
from ...errors import explain
from ...preferences import Bits, Preferences
from ...settings import ChatSettings
from ...teaching import adapters
from ...text.wording import progress_of
from .worker import Follower

_PASSES_TO_MEASURE = 15
_STARTING = "Starting the engine"
Phase = Literal["absent", "downloading", "loading", "ready", "failed"]


@dataclass(frozen=True, slots=True)
class _Choice:
    """What a model was loaded with."""

    options: ModelOptions
    taught: Path | None


class ModelState(QObject):
    """Owns the choice of model, and its download and load."""

    changed = Signal()
    load_asked = Signal()  # just before `changed` tells of it
    load_dropped = Signal()  # what waits for that load must stop now, or another model would do it
    token_asked = Signal()
    chosen = Signal()  # the person has picked the model of `options`, for the shown chat
    cancelled = Signal()  # and has taken that back

    def __init__(self, parent: QObject, engine: Engine, preferences: Preferences, options: ModelOptions) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self.options = options
        self.phase: Phase = "absent"
        self.in_memory: Loaded | None = None  # during a change, the old model until it has gone
        self.status = ""  # progress, or the failure
        self.fraction = 0.0
        self.is_gated = False  # that is why it failed
        self._job: Job[Loaded] | None = None
        self._unloading: Job[None] | None = None  # which makes way for that load
        self._last_loaded: _Choice | None = None
        self._described: dict[str, Loaded] = {}  # each model that has been loaded since the launch
        self.taught: Path | None = None  # a chat's own adapter, which stands in for that of the options
        preferences.watch("kv_bits", self._reload)
        preferences.watch("offline", self._stop_download_if_offline)

    @property
    def name(self) -> str:
        return catalogue.display_name(self.options.model)

    @property
    def info(self) -> Loaded | None:
        """Of the chosen model, once it is ready."""
        return self.in_memory if self.phase == "ready" else None

    @property
    def is_waiting(self) -> bool:
        """A load has been asked for, and the old model has not gone yet."""
        return bool(self._job and self.in_memory)

    @property
    def takes_requests(self) -> bool:
        """A request made during a download or a load waits behind it in the engine."""
        return self.phase in ("downloading", "loading", "ready")

    def is_downloaded(self, model: str) -> bool:
        return self._engine.is_downloaded(model)

    def of(self, settings: ChatSettings) -> str:
        """The model that answers with these settings, unless a server does."""
        return settings.model or self.options.model

    def is_another(self, settings: ChatSettings) -> bool:
        """Whether these settings need another model than the one in use."""
        return not settings.server and self.of(settings) != self.options.model

    def described(self, settings: ChatSettings) -> Loaded | None:
        """What their model was like when it was last loaded. It may not be in memory now."""
        return None if settings.server else self._described.get(self.of(settings))

    def is_gone(self, settings: ChatSettings) -> bool:
        """Whether they name a model that would have to be downloaded first, which nobody has asked for."""
        is_at_hand = not self.is_another(settings) and self.phase != "absent"
        return bool(settings.model) and not (settings.server or is_at_hand or self.is_downloaded(settings.model))

    def choices(self) -> list[str]:
        installed = [model.id for model in self._engine.library.installed() if not model.gguf]
        known = [
            *filter(self.is_downloaded, self._preferences.recent_models),
            *installed,
            *(entry.id for entry in catalogue.suitable()),
        ]
        return list(dict.fromkeys([self.options.model, *known]))

    def offer_one_on_disk(self) -> None:
        """In place of a download: the best that the catalogue knows, or else the largest that should fit."""
        ranks = {entry.id: place for place, entry in enumerate(catalogue.ranked())}
        usable = [
            model
            for model in self._engine.library.installed()
            if model.can_chat and model.size_bytes < installed_memory() * 0.6
        ]
        if best := min(
            usable, key=lambda model: (ranks.get(model.id, len(ranks)), -model.size_bytes), default=None
        ):
            self.options = self._options_for(best.id)
            self.changed.emit()

    def _options_for(self, model: str) -> ModelOptions:
        """An adapter, a draft model or a share of experts belongs to one model."""
        return replace(self.options, model=model, adapter=None, draft_model=None, window=None, expert_share=None)

    def use(self, options: ModelOptions) -> None:
        """The person's choice of a model, and of how to load it."""
        if options.model != self.options.model:
            self.taught = None
        self.options = options
        self._ask_engine()
        self.chosen.emit()  # first, so that whoever hears of the change finds the shown chat on its new model
        self._tell_of_load()

    def choose(self, model: str) -> None:
        if model == self.options.model:
            if not self.takes_requests:
                self.load()
        elif self.is_waiting and self._last_loaded and model == self._last_loaded.options.model:
            self.cancel()
        else:
            self.use(self._options_for(model))
            return
        self.chosen.emit()

    def adapter_for(self, settings: ChatSettings) -> Path | None:
        """None if the chat's has been deleted, or is another model's."""
        adapter = adapters.for_model(self.of(settings)).get(settings.adapter) if settings.adapter else None
        return adapter.folder if adapter else None

    def is_ready_for(self, settings: ChatSettings) -> bool:
        """False if this chat wants another model or adapter than the last did."""
        return bool(settings.server) or (
            not self.is_another(settings) and self.adapter_for(settings) == self.taught
        )

    def make_ready_for(self, settings: ChatSettings) -> None:
        if not self.is_ready_for(settings):
            if self.is_another(settings):
                self.options = self._options_for(settings.model)
            self.taught = self.adapter_for(settings)
            self.load()

    def load(self) -> None:
        self._ask_engine()
        self._tell_of_load()

    def _ask_engine(self) -> None:
        self._drop_load()
        options = replace(self.options, kv_bits=self.options.kv_bits or self._preferences.kv_bits or None)
        options = replace(options, adapter=self.taught or options.adapter)
        self.phase = "loading" if self.is_downloaded(options.model) else "downloading"
        self.status = _STARTING
        self.fraction = 0.0
        # Or the old model would answer in this one's name, should this one fail.
        self._unloading = unloading = self._engine.unload()
        Follower(self, unloading, on_end=lambda _: self._note_unloaded(unloading))
        self._job = job = self._engine.load(options)
        Follower(self, job, lambda events: self._advance(job, events), lambda error: self._end(job, error))

    def _tell_of_load(self) -> None:
        self.load_asked.emit()
        self.changed.emit()

    def explain_delay(self, why: str) -> None:
        """Shown until the old model has gone. Empty if no reply holds it up."""
        status = why or _STARTING
        if self.is_waiting and status != self.status:
            self.status = status
            self.changed.emit()

    def _note_unloaded(self, unloading: Job[None]) -> None:
        if unloading is self._unloading:
            self.explain_delay("")
            self._unloading = None
            self.in_memory = None
            self.changed.emit()

    def ask_for_token(self) -> None:
        self.token_asked.emit()

    def _reload(self) -> None:
        if self.takes_requests:
            self.load()

    def _stop_download_if_offline(self) -> None:
        if self._preferences.offline and self.phase == "downloading":
            self.cancel()

    def unload(self) -> None:
        """Give the memory back. The next message loads the model again."""
        self._let_go()
        self.changed.emit()

    def _let_go(self) -> None:
        self._drop_load()
        self._engine.unload()
        self.phase = "absent"
        self.in_memory = None

    def wake(self) -> None:
        if self.phase == "absent" and self.is_downloaded(self.options.model):
            self.load()

    def record_speed(self, stats: Stats) -> None:
        """Passes a second, so that a reply which speculation sped up does not flatter the model.

        A reply that shared its passes or took tokens back was slowed by that, and says nothing of the model.
        Nor does one with a share of experts that was set by hand.
        """
        if (
            self.info
            and stats.decode_passes >= _PASSES_TO_MEASURE
            and not (stats.shared_passes or stats.rewound_tokens)
            and self.options.expert_share is None
        ):
            speed = stats.decode_tps * stats.decode_passes / (stats.completion_tokens - 1)
            version = catalogue.version_key(self.info.model, self.info.bits)
            self._preferences.speeds = {**self._preferences.speeds, version: round(speed, 1)}

    def _remember(self, model: Loaded) -> None:
        preferences = self._preferences
        options = self.options
        # A relative folder would mean another one at the next launch.
        preferences.model = str(Path(model.model).absolute()) if Path(model.model).is_dir() else model.model
        preferences.recent_models = tuple(dict.fromkeys([preferences.model, *preferences.recent_models]))[:8]
        preferences.bits = cast(Bits, options.bits or 0)
        preferences.window = options.window or 0
        preferences.draft_model = options.draft_model or ""
        preferences.adapter = str(options.adapter.absolute()) if options.adapter else ""

    def _drop_load(self) -> None:
        if job := self._job:
            self.load_dropped.emit()
            job.stop()  # first, or it would begin as soon as the unload had stopped
            if self._unloading:
                self._unloading.stop()
            self._job = self._unloading = None

    def cancel(self) -> None:
        """Go back to the model that was last loaded. If it is still in memory, nothing that uses it is disturbed."""
        if self._job is None:
            return
        self._drop_load()
        if (last := self._last_loaded) and self.is_downloaded(last.options.model):
            self.options = last.options
            self.taught = last.taught if self.in_memory else None
        if last and self.options is last.options and self.in_memory:
            self.phase = "ready"
            self._confirm(self.in_memory)
        else:
            self._let_go()
        self.cancelled.emit()
        self.changed.emit()

    def _confirm(self, expected: Loaded) -> None:
        """The engine may have let the model go just before Cancel reached it."""
        job = self._engine.loaded()

        def answered(error: Exception | None) -> None:
            if self.info is expected and not job.stopped and (error or job.result() is not expected):
                self.in_memory = None
                self.load()

        Follower(self, job, on_end=answered)

    def _advance(self, job: Job[Loaded], events: list[Event]) -> None:
        if job is not self._job:
            return
        self._unloading = self.in_memory = None  # a load begins only once the old model has gone
        event = events[-1]
        if isinstance(event, Loaded):
            self._job = None
            self.phase = "ready"
            self.in_memory = self._described[self.options.model] = event
            self._last_loaded = _Choice(self.options, self.taught)
            self._remember(event)
        elif progress := progress_of(event):
            self.status = progress[0]
            self.fraction = progress[1] or 0.0
            if isinstance(event, Downloading) or self.fraction:
                self.phase = "downloading" if isinstance(event, Downloading) else "loading"
        self.changed.emit()

    def _end(self, job: Job[Loaded], error: Exception | None) -> None:
        if job is self._job and error:
            self._job = self._unloading = self.in_memory = None
            self.phase = "failed"
            self.status = explain(error)
            self.is_gated = isinstance(error, GatedModelError)
            self.changed.emit()
