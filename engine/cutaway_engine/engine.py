"""The engine's public face. Any thread may call it; one thread runs it, and only that one touches MLX."""

import functools
import gc
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from . import device, net
from .cache.names import chat_file_stem
from .errors import ModelError, ModelTooLargeError
from .events import (
    Benchmark,
    Candidates,
    Description,
    Embedded,
    Event,
    Finished,
    Found,
    Inspected,
    Loaded,
    Loading,
    Prepared,
    Room,
    Scored,
    Stats,
    Tokenized,
    Weighed,
)
from .jobs.scheduler import Job, Priority, Result, Scheduler, Steps, Task
from .jobs.steps import on_own_thread, supervised, until_stopped
from .models import hub
from .models.forecast import Forecast
from .models.installed import Library
from .request import ModelOptions, Request, Sampling

if TYPE_CHECKING:
    from .models.encoder import Encoder
    from .models.load import Model
    from .models.resident import ResidentModel

_ENCODER_IDLE_SECONDS = 600


@functools.cache
def _import_mlx() -> None:
    net.silence_telemetry()
    device.detect()
    # These imports make a great many objects, and collecting among them stalls every other thread.
    gc.disable()
    try:
        from .models import resident  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _priority(request: Request) -> Priority:
    return Priority.BACKGROUND if request.background else Priority.GUEST if request.guest else Priority.PERSON


class Engine:
    """Runs jobs on one thread: its own, inside `with`, or whichever calls `run`."""

    def __init__(self, models_dir: Path, *, cache_dir: Path | None = None, cache_bytes: int = 8 * 10**9) -> None:
        self.library = Library(models_dir)
        self._cache_dir = cache_dir
        self._cache_bytes = cache_bytes
        self._spawned: WeakSet[Job[Any]] = WeakSet()
        self._scheduler = Scheduler(self._tend)
        self._resident: ResidentModel | None = None
        self._encoder: Encoder | None = None
        self._thread: threading.Thread | None = None
        self._imported = False
        self._low_power = (-1e9, False)

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self.run, name="cutaway-engine")
        self._thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()
        if self._thread:
            self._thread.join()

    def run(self) -> None:
        """Work until `close` is called, then save the warm caches and free the model."""
        try:
            self._scheduler.run()
        finally:
            self._encoder = None
            self._unload()
            if self._imported:
                import mlx.core as mx

                # Left to the thread's exit, MLX's clean-up would race the interpreter's, and abort.
                mx.clear_streams()

    def close(self) -> None:
        """Stop every job, and make `run` return."""
        for job in list(self._spawned):
            job.stop()
        self._scheduler.close()

    def _submit(self, work: Callable[[Job[Result]], Steps], priority: Priority = Priority.PERSON) -> Job[Result]:
        job: Job[Result] = Job()
        self._scheduler.submit(Task(job, supervised(work(job)), priority))
        return job

    def _tend(self) -> None:
        if self._resident:
            self._resident.pool.tend()
        if self._encoder and time.monotonic() - self._encoder.used_at > _ENCODER_IDLE_SECONDS:
            self._encoder = None

    def _ready(self) -> "ResidentModel":
        if self._resident is None:
            raise ModelError("No model is loaded. Choose one first.")
        return self._resident

    def _unload(self) -> None:
        if self._resident:
            self._resident.pool.close()
            self._resident = None
            gc.collect()
            device.release_memory()

    def _spawn(self, work: Callable[[Job[Result]], Iterator[Event | None]]) -> Job[Result]:
        """Run a job that waits on the network beside the scheduler, so that replies go on."""
        job: Job[Result] = Job()
        task = Task(
            job, supervised(until_stopped(on_own_thread(work(job), lambda: job.stopped), job)), Priority.BACKGROUND
        )
        self._spawned.add(job)

        def drive() -> None:
            while task.step():
                pass

        threading.Thread(target=drive, name="cutaway-library", daemon=True).start()
        return job

    def _start_mlx(self) -> None:
        _import_mlx()
        self._imported = True

    def is_downloaded(self, model: str) -> bool:
        """Whether `load` would need no network."""
        try:
            return self.library.locate(model) is not None
        except ModelError:
            return False

    def _describe(self, options: ModelOptions, folder: Path, remote_bytes: int | None) -> Description:
        """Blocks, so it is called from any thread but the engine's."""

        def work(_: Job[Description]) -> Steps:
            self._start_mlx()
            from .models.describe import describe

            yield describe(options, folder, remote_bytes)

        return self._submit(work, Priority.QUICK).result()

    def _download(self, options: ModelOptions) -> Iterator[Event]:
        def vet(folder: Path, size: int) -> None:
            about = self._describe(options, folder, size)
            forecast = Forecast(weights=about.weight_bytes, cache=about.cache_sizes[options.kv_bits])
            forecast.require(options.model, about.memory_bytes, options.window)

        return hub.download(options.model, self.library.download_folder(options.model), vet)

    def _fetch(self, options: ModelOptions, job: Job[Any]) -> Generator[Event | None, None, Path]:
        while (folder := self.library.locate(options.model)) is None:
            yield from on_own_thread(self._download(options), lambda: job.stopped)
            yield None  # a job that was stopped ends here
        return folder

    def search(self, text: str) -> Job[Found]:
        """Search the Hub for MLX models."""

        def work(_: Job[Found]) -> Iterator[Found]:
            yield Found(models=hub.search(text))

        return self._spawn(work)

    def describe(self, options: ModelOptions) -> Job[Description]:
        """A model's facts and forecast. For one that is not downloaded, only its config and card are fetched."""

        def work(_: Job[Description]) -> Iterator[Description]:
            if folder := self.library.locate(options.model):
                yield self._describe(options, folder, None)
                return
            with tempfile.TemporaryDirectory() as scratch:
                yield self._describe(options, Path(scratch), hub.preview(options.model, Path(scratch)))

        return self._spawn(work)

    def prepare(self, options: ModelOptions) -> Job[Prepared]:
        """Download and quantise a model without loading it. Replies go first."""

        def quantise(folder: Path) -> Steps:
            self._start_mlx()
            from .models.load import prepare

            spare = device.detect().memory_bytes - (self._resident.info.weight_bytes if self._resident else 0)
            try:
                yield Prepared(folder=str((yield from prepare(options, folder, self.library, spare))))
            except ModelTooLargeError:
                if self._resident is None:
                    raise
                raise ModelTooLargeError(
                    f"{options.model} is downloaded, but there is no room to quantise it beside the model in use. "
                    "Unload that one and try again."
                ) from None

        def work(job: Job[Prepared]) -> Steps:
            folder = yield from self._fetch(options, job)
            inner: Job[Prepared] = self._submit(lambda _: until_stopped(quantise(folder), job), Priority.LIBRARY)
            yield from inner

        return self._spawn(work)

    def unload(self) -> Job[None]:
        """Save the warm caches, and give the model's memory back."""

        def work(_: Job[None]) -> Steps:
            self._unload()
            yield None

        self._scheduler.stop_waiting()  # they would hold the old model in memory
        return self._submit(work)

    def _load(self, options: ModelOptions, job: Job[Loaded]) -> Steps:
        yield Loading(stage="starting")
        self.library.locate(options.model)  # a bad name fails before the slow imports
        self._start_mlx()
        from .models.load import load
        from .models.resident import ResidentModel

        wanted = [options]
        if options.draft_model and options.speculate:
            wanted.append(replace(options, model=options.draft_model, adapter=None, window=None))
        folders = []
        for part in wanted:
            folders.append((yield from self._fetch(part, job)))
        self._unload()
        models: list[Model] = []
        memory = device.detect().memory_bytes
        for part, folder in zip(wanted, folders, strict=True):
            models.append((yield from load(part, folder, self.library, memory)))
            memory -= models[-1].forecast.weights + models[-1].forecast.cache.at(models[0].window) // 2
        draft = models[1] if len(models) > 1 else None
        self._resident = ResidentModel(options, models[0], draft, self._cache_dir, self._cache_bytes)
        yield self._resident.info

    def load(self, options: ModelOptions) -> Job[Loaded]:
        """Download the model if need be, and load it in place of the current one."""
        self._scheduler.stop_waiting()  # they would hold the old model in memory
        return self._submit(lambda job: until_stopped(self._load(options, job), job))

    def generate(self, request: Request) -> Job[Finished]:
        """Answer a conversation. The job ends in `Finished`, even when it is stopped."""

        def work(job: Job[Finished]) -> Steps:
            if job.stopped:
                yield Finished(reason="cancelled", text="", reasoning="", stats=Stats())
            else:
                yield from self._ready().generate(request, job)

        return self._submit(work, _priority(request))

    def loaded(self) -> Job[Loaded]:
        """The model that answers, once any load before this call has ended."""

        def work(_: Job[Loaded]) -> Steps:
            yield self._ready().info

        return self._submit(work)

    def weigh(self, request: Request, choices: Sequence[str]) -> Job[Weighed]:
        """How likely the reply is to begin with each of these texts. Nothing is generated."""

        def work(job: Job[Weighed]) -> Steps:
            yield from until_stopped(self._ready().weigh(request, choices), job)

        return self._submit(work, _priority(request))

    def check_schema(self, schema: Mapping[str, Any]) -> Job[None]:
        """Fails with a RequestError if replies could not be held to this JSON Schema. It needs no model."""

        def work(_: Job[None]) -> Steps:
            from .generation.grammar import grammar_of

            grammar_of(schema)
            yield None

        return self._submit(work, Priority.QUICK)

    def prepare_encoder(self, model: str) -> Job[Prepared]:
        """Download an embedding model, if need be, and check that it is one."""

        def check(folder: Path) -> Steps:
            self._start_mlx()
            from .models.encoder import vet

            vet(model, folder)
            yield None

        def vet_here(folder: Path, _: int = 0) -> None:
            self._submit(lambda _: check(folder), Priority.QUICK).result()

        def work(_: Job[Prepared]) -> Iterator[Event]:
            if (folder := self.library.locate(model)) is None:
                yield from hub.download(model, folder := self.library.download_folder(model), vet_here)
            vet_here(folder)
            yield Prepared(folder=str(folder))

        return self._spawn(work)

    def embed(
        self,
        model: str,
        texts: Sequence[str],
        *,
        query: bool = False,
        background: bool = False,
        guest: bool = False,
    ) -> Job[Embedded]:
        """Vectors from a BERT model that is on disk. In the `background`, replies go first."""

        def work(_: Job[Embedded]) -> Steps:
            if (folder := self.library.locate(model)) is None:
                raise ModelError(f"The embedding model {model} is not downloaded. Download it first.")
            self._start_mlx()
            from .models.encoder import Encoder

            if self._encoder is None or self._encoder.folder != folder:
                self._encoder = None
                self._encoder = Encoder(model, folder)
            yield from self._encoder.embed(texts, query)

        waited_for = Priority.QUICK if query else Priority.PERSON  # a query is short, and needs no chat model
        priority = Priority.LIBRARY if background else Priority.GUEST if guest else waited_for
        return self._submit(lambda job: until_stopped(work(job), job), priority)

    def read_ahead(self, request: Request) -> Job[None]:
        """Prefill a conversation whose last message is still a draft. Any other job stops this one."""

        def work(job: Job[None]) -> Steps:
            if time.monotonic() - self._low_power[0] > 30:
                self._low_power = (time.monotonic(), device.low_power_mode())
            if not job.stopped and not self._low_power[1]:
                yield from self._ready().read_ahead(request, job)

        return self._submit(work, Priority.READ_AHEAD)

    def measure(self, request: Request) -> Job[Room]:
        """Count what a request needs of the window, without running the model."""

        def work(_: Job[Room]) -> Steps:
            yield self._ready().measure(request)

        return self._submit(work, Priority.QUICK)

    def _look(self, look: Callable[[Any, "ResidentModel"], Iterator[Event | None]], priority: Priority) -> Job[Any]:
        def work(job: Job[Any]) -> Steps:
            resident = self._ready()
            from .analysis import lens

            yield from until_stopped(look(lens, resident), job)

        return self._submit(work, priority)

    def prompt(self, request: Request) -> Job[Tokenized]:
        """The conversation after the template, each token marked as pinned, kept or out of the window."""
        return self._look(lambda lens, resident: lens.prompt(resident, request), Priority.QUICK)

    def inspect(self, request: Request) -> Job[Inspected]:
        """Attention and experts in the pass that chooses a request's next token."""
        return self._look(lambda lens, resident: lens.inspect(resident, request), Priority.PERSON)

    def candidates(self, sampling: Sampling, *, inspected: bool = False) -> Job[Candidates]:
        """What these controls make of the token that was last written, or `inspected`. It takes no model pass."""
        return self._look(
            lambda lens, resident: iter([lens.candidates(resident, sampling, inspected)]), Priority.QUICK
        )

    def tokenize(self, text: str, model: str | None = None) -> Job[Tokenized]:
        """Split a text with the loaded model's tokenizer, or with a named model's, whose weights stay unread."""

        def work(job: Job[Tokenized]) -> Steps:
            folder = None if model is None else (yield from self._fetch(ModelOptions(model=model), job))
            self._start_mlx()
            from .analysis.lens import pieces
            from .models.load import read_vocabulary

            vocabulary = read_vocabulary(folder) if folder else self._ready().model.vocabulary
            yield Tokenized(
                pieces=tuple(pieces(vocabulary, vocabulary.encode(vocabulary.escape(text), first=True)))
            )

        return self._submit(lambda job: until_stopped(work(job), job), Priority.PERSON if model else Priority.QUICK)

    def score(self, text: str) -> Job[Scored]:
        """The perplexity of a text, with no template."""

        def work(job: Job[Scored]) -> Steps:
            yield from until_stopped(self._ready().score(text), job)

        return self._submit(work)

    def bench(self, prompt_tokens: int = 512, reply_tokens: int = 48, rounds: int = 5) -> Job[Benchmark]:
        """Time the loaded model beside mlx-lm. It empties the warm caches."""

        def work(job: Job[Benchmark]) -> Steps:
            resident = self._ready()
            from .analysis.bench import bench

            yield from until_stopped(bench(resident, prompt_tokens, reply_tokens, rounds), job)

        return self._submit(work)

    def forget(self, chat: str) -> Job[None]:
        """Delete a chat's cache, in memory and on disk, for every model."""

        def work(_: Job[None]) -> Steps:
            if self._resident:
                self._resident.pool.forget(chat)
                if self._resident.disk:
                    self._resident.disk.wait()
            if self._cache_dir:
                for path in self._cache_dir.glob(f"*/{chat_file_stem(chat)}.*"):
                    path.unlink(missing_ok=True)
            yield None

        return self._submit(work, Priority.QUICK)
