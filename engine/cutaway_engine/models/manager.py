"""Which models are in memory, and switching between them. Importing this module does not import MLX."""

import functools
import gc
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import device, net
from ..cache import folder as cache_folder
from ..errors import ModelError
from ..events import Loading, MemoryUse, Prepared
from ..jobs.job import Job
from ..jobs.scheduler import Priority, Scheduler, Task
from ..jobs.steps import Step, Steps, Until, until_stopped
from ..request import ModelOptions
from ..speech_events import SpeechOptions
from . import speech
from .installed import Library, is_head

if TYPE_CHECKING:
    import numpy as np

    from ..speech.whisper import Whisper
    from .encoder import Encoder
    from .head import PredictionHead
    from .load import Model
    from .resident import ResidentModel

_ENCODER_IDLE_SECONDS = 600
SPEECH_IDLE_SECONDS = 300.0
UNWIRE_AFTER_SECONDS = 20.0
Fetch = Callable[[ModelOptions], Generator[Step, None, Path]]  # finds a model's folder, downloading if need be


@functools.cache
def _import_mlx_lm() -> None:
    # These imports make a great many objects, and collecting among them stalls every other thread.
    gc.disable()
    try:
        from . import resident  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


class ModelManager:
    """Owns the one chat model, the one encoder and the one speech model in memory.

    Loads and unloads are switches, numbered as they are asked for. A job names the latest, and waits until it has
    ended. The jobs that name an earlier one end before the model goes, so that two are never in memory.
    """

    def __init__(self, library: Library, scheduler: Scheduler, caches: cache_folder.CacheStore | None) -> None:
        self._library = library
        self._scheduler = scheduler
        self._caches = caches
        self.resident: ResidentModel | None = None
        self._encoder: Encoder | None = None
        self._speech: Whisper | None = None
        self._speech_used_at = 0.0
        self._uses_mlx = False
        self._wired_at: float | None = None  # when the model was last in use, if its memory is wired
        self._wired_bytes = 0
        self.latest_switch = 0
        self._unfinished: set[int] = set()

    def start_mlx(self, *, with_mlx_lm: bool = True) -> None:
        net.silence_telemetry()
        if problem := device.unfit_python():
            raise ModelError(problem)
        device.detect_device()
        self._uses_mlx = True
        if with_mlx_lm:
            _import_mlx_lm()

    def ready(self) -> "ResidentModel":
        if self.resident is None:
            raise ModelError("No model is loaded. Choose one first.")
        self._wire()
        return self.resident

    def _wire(self) -> None:
        """Under too low a limit, MLX wires whatever comes first, and so may leave out weights for a warm cache."""
        assert self.resident is not None
        needed = device.allocated_bytes() + self.resident.coming_bytes
        # It only rises, since MLX is as blind in what it unwires.
        if self._wired_at is None or needed > self._wired_bytes:
            self._wired_bytes = needed
            device.wire(needed)
        self._wired_at = time.monotonic()

    def after(self, switch: int) -> Steps:
        """Wait for a switch, and for all before it."""

        def has_ended() -> bool:
            return all(other > switch for other in self._unfinished.copy())

        if not has_ended():
            yield Until(has_ended)

    def begin_switch(self) -> int:
        self.latest_switch += 1
        self._unfinished.add(self.latest_switch)
        return self.latest_switch

    def switch(self, number: int, options: ModelOptions | None, fetch: Fetch, job: Job[Any]) -> Steps:
        """Load a model in place of the current one; with None, only unload."""
        try:
            yield from until_stopped(self.after(number - 1), job)
            yield from until_stopped(self._after_the_persons_work(number), job)
            steps = self._load(number, options, fetch) if options else self._evict(number)
            yield from until_stopped(steps, job)
        finally:
            self._unfinished.remove(number)

    def _after_the_persons_work(self, switch: int) -> Steps:
        """What the person asked of the present model before this switch is finished first, unless it is paused."""

        def is_earlier(task: Task) -> bool:
            names_present_model = task.model is not None and task.model < switch
            return names_present_model and task.priority <= Priority.PERSON and not task.job._is_resting

        if self._scheduler.has(is_earlier):
            yield Until(lambda: not self._scheduler.has(is_earlier))

    def _evict(self, switch: int) -> Steps:
        self._scheduler.stop(lambda task: task.model is not None and task.model < switch)
        yield None  # in which those jobs end, and let go of the model
        self._unload()

    def _unload(self) -> None:
        if self.resident:
            self.resident.prefix_cache.close()
            self.resident = None
            self._wired_at = None
            gc.collect()
            device.release_memory()

    def _load(self, switch: int, options: ModelOptions, fetch: Fetch) -> Steps:
        yield Loading(stage="starting")
        self._library.locate(options.model)  # a bad name fails before the slow imports
        self.start_mlx()
        from .head import load_head
        from .load import load
        from .resident import ResidentModel

        folder = yield from fetch(options)
        drafting = replace(options, model=options.draft_model or "", adapter=None, window=None, expert_share=None)
        draft_folder = (yield from fetch(drafting)) if drafting.model and options.speculate else None
        yield from self._evict(switch)
        self._drop_speech()
        memory = device.detect_device().memory_bytes
        model = yield from load(options, folder, self._library, memory)
        draft: Model | PredictionHead | None = None
        if draft_folder and is_head(draft_folder, folder):
            draft = load_head(options, draft_folder, model)
        elif draft_folder:
            memory -= model.forecast.weights + model.forecast.cache.at(model.window) // 2
            draft = yield from load(drafting, draft_folder, self._library, memory)
        self.resident = ResidentModel(options, model, draft, self._caches)
        self.resident.admission.on_reserve = self._wire
        self._drop_speech()  # if it came back meanwhile, it must ask this model for room
        yield self.resident.info

    def quantise(self, options: ModelOptions, folder: Path, renew: bool) -> Steps:
        self.start_mlx()
        from .load import prepare

        memory = device.detect_device().memory_bytes
        taken = self.resident.info.weight_bytes if self.resident else 0
        kept = yield from prepare(options, folder, self._library, memory, taken=taken, renew=renew)
        yield Prepared(folder=str(kept))

    def embed(self, model: str, texts: Sequence[str], query: bool) -> Steps:
        if (folder := self._library.locate(model)) is None:
            raise ModelError(f"The embedding model {model} is not downloaded. Download it first.")
        self.start_mlx()
        from .encoder import Encoder

        if self._encoder is None or self._encoder.folder != folder:
            self._encoder = None  # first, so that the two are never in memory together
            self._encoder = Encoder(model, folder)
        yield from self._encoder.embed(texts, query)

    def _drop_speech(self) -> None:
        if self._speech:
            self._speech = None
            device.release_buffers()
        if self.resident:
            self.resident.give_back_speech_room()

    def _speech_model(self, model: str, folder: Path) -> "Whisper":
        self._speech_used_at = time.monotonic()
        if self._speech is None or self._speech.folder != folder:
            self._drop_speech()
            speech.vet(model, folder)
            if self.resident:
                self.resident.make_room_for_speech(model, speech.needed_bytes(folder))
            try:
                self._speech = speech.load(folder)
            except Exception:
                self._drop_speech()
                raise
        return self._speech

    def transcribe(self, sound: "Iterable[np.ndarray]", options: SpeechOptions) -> Steps:
        if (folder := self._library.locate(options.model)) is None:
            raise ModelError(f"The speech model {options.model} is not downloaded. Download it first.")
        self.start_mlx(with_mlx_lm=False)
        from ..speech.transcribe import Transcription

        yield from Transcription(lambda: self._speech_model(options.model, folder), options).steps(sound)

    def memory(self) -> Steps:
        use = self.resident.memory() if self.resident else MemoryUse(holders=(), tower_bytes=0, budget_bytes=0)
        yield replace(use, speech_bytes=self._speech.nbytes if self._speech else 0)

    def forget(self, chat: str) -> Steps:
        if self.resident:
            self.resident.forget(chat)
        if self._caches:
            cache_folder.forget(self._caches.root, chat)
        yield None

    def forget_guests(self) -> Steps:
        if self.resident:
            self.resident.prefix_cache.keep_guests_off_disk()
        if self._caches:
            cache_folder.forget_guests(self._caches.root)
        yield None

    def _unwire_if_idle(self) -> None:
        """Wired memory cannot be compressed or paged out, so other apps would go without it."""
        if self._wired_at is None:
            return
        if self._scheduler.has(lambda task: task.model is not None and not task.job.paused):
            self._wired_at = time.monotonic()
        elif time.monotonic() - self._wired_at > UNWIRE_AFTER_SECONDS:
            self._wired_at = None
            device.release_memory()

    def tend(self) -> None:
        if self.resident:
            self.resident.tend()
            self._unwire_if_idle()
        if self._encoder and time.monotonic() - self._encoder.used_at > _ENCODER_IDLE_SECONDS:
            self._encoder = None
        if self._speech and time.monotonic() - self._speech_used_at > SPEECH_IDLE_SECONDS:
            self._drop_speech()

    def close(self) -> None:
        """Save the warm caches and free the models, on the thread that used them."""
        self._encoder = self._speech = None
        self._unload()
        self._library.older.let_go()
        if self._uses_mlx:
            import mlx.core as mx

            # Left to the thread's exit, MLX's clean-up would race the interpreter's, and abort.
            mx.clear_streams()
