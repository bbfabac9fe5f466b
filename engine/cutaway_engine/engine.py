"""The engine's public face. Any thread may call it; one thread runs it, and only that one touches MLX."""

import functools
import gc
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from . import device, net
from .cache.names import chat_file_stem
from .errors import EngineError, ModelError
from .events import Benchmark, Event, Finished, Loaded, Loading, Room, Scored, Stats
from .models import hub
from .request import ModelOptions, Request
from .scheduler import Job, Priority, Result, Scheduler, Steps, Task

if TYPE_CHECKING:
    from .models.load import Model
    from .runtime import Runtime


def _on_own_thread(events: Iterator[Event], job: Job[Any]) -> Steps:
    """Relay work that waits on the network, so that a stalled connection cannot hold the engine."""
    relay: queue.SimpleQueue[Event | Exception | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            for event in events:
                if job.stopped:
                    break
                relay.put(event)
            relay.put(None)
        except Exception as error:
            relay.put(error)

    threading.Thread(target=work, name="cutaway-download", daemon=True).start()
    while True:
        try:
            item = relay.get(timeout=0.05)
        except queue.Empty:
            yield None
            continue
        if isinstance(item, Exception):
            raise item
        if item is None:
            return
        yield item


def _until_stopped(steps: Iterator[Event | None], job: Job[Any]) -> Steps:
    if not job.stopped:
        for step in steps:
            yield step
            if job.stopped:
                return


def _explained(steps: Steps) -> Steps:
    try:
        yield from steps
    except EngineError:
        raise
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise EngineError(
            f"A file could not be used{where}: {error.strerror or error}. Check the disk's space and permissions."
        ) from error
    except (RuntimeError, MemoryError) as error:
        if not device.is_out_of_memory(error):
            raise
        raise EngineError("Memory ran out. Close other apps, or choose a smaller window or model.") from None


@functools.cache
def _import_mlx() -> None:
    net.silence_telemetry()
    device.detect()
    # These imports make a great many objects, and collecting among them stalls every other thread.
    gc.disable()
    try:
        from . import runtime  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


class Engine:
    """Runs jobs on one thread: its own, inside `with`, or whichever calls `run`."""

    def __init__(self, models_dir: Path, *, cache_dir: Path | None = None, cache_bytes: int = 8 * 10**9) -> None:
        self._models_dir, self._cache_dir, self._cache_bytes = models_dir, cache_dir, cache_bytes
        self._scheduler = Scheduler(self._tend)
        self._runtime: Runtime | None = None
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
            self._unload()
            if self._imported:
                import mlx.core as mx

                # Left to the thread's exit, MLX's clean-up would race the interpreter's, and abort.
                mx.clear_streams()

    def close(self) -> None:
        """Stop every job, and make `run` return."""
        self._scheduler.close()

    def _submit(self, work: Callable[[Job[Result]], Steps], priority: Priority = Priority.PERSON) -> Job[Result]:
        job: Job[Result] = Job()
        self._scheduler.submit(Task(job, _explained(work(job)), priority))
        return job

    def _tend(self) -> None:
        if self._runtime:
            self._runtime.store.tend()

    def _ready(self) -> "Runtime":
        if self._runtime is None:
            raise ModelError("No model is loaded. Choose one first.")
        return self._runtime

    def _unload(self) -> None:
        if self._runtime:
            import mlx.core as mx

            self._runtime.store.close()
            self._runtime = None
            gc.collect()
            mx.clear_cache()
            device.wire(0)

    def is_downloaded(self, model: str) -> bool:
        """Whether `load` would need no network."""
        try:
            return hub.locate(model, self._models_dir) is not None
        except ModelError:
            return False

    def _fetch(self, options: ModelOptions, job: Job[Loaded]) -> Generator[Event | None, None, Path]:
        from .models.load import vet_download

        while (folder := hub.locate(options.model, self._models_dir)) is None:
            vet = functools.partial(vet_download, options)
            yield from _on_own_thread(hub.download(options.model, self._models_dir, vet), job)
        return folder

    def _load(self, options: ModelOptions, job: Job[Loaded]) -> Steps:
        yield Loading(stage="starting")
        hub.locate(options.model, self._models_dir)  # a bad name fails before the slow imports
        _import_mlx()
        self._imported = True
        from .models.load import load
        from .runtime import Runtime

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
            models.append((yield from load(part, folder, self._models_dir, memory)))
            memory -= models[-1].forecast.weights + models[-1].forecast.cache.at(models[0].window) // 2
        draft = models[1] if len(models) > 1 else None
        self._runtime = Runtime(options, models[0], draft, self._cache_dir, self._cache_bytes)
        yield self._runtime.info

    def load(self, options: ModelOptions) -> Job[Loaded]:
        """Download the model if need be, and load it in place of the current one."""
        self._scheduler.stop(Priority.BACKGROUND)  # waiting work would hold the old model in memory
        return self._submit(lambda job: _until_stopped(self._load(options, job), job))

    def generate(self, request: Request) -> Job[Finished]:
        """Answer a conversation. The job ends in `Finished`, even when it is stopped."""

        def work(job: Job[Finished]) -> Steps:
            if job.stopped:
                yield Finished(reason="cancelled", text="", reasoning="", stats=Stats())
            else:
                yield from self._ready().generate(request, job)

        return self._submit(work, Priority.BACKGROUND if request.background else Priority.PERSON)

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

    def score(self, text: str) -> Job[Scored]:
        """The perplexity of a text, with no template."""

        def work(job: Job[Scored]) -> Steps:
            yield from _until_stopped(self._ready().score(text), job)

        return self._submit(work)

    def bench(self, prompt_tokens: int = 512, reply_tokens: int = 48, rounds: int = 5) -> Job[Benchmark]:
        """Time the loaded model beside mlx-lm. It empties the warm caches."""

        def work(job: Job[Benchmark]) -> Steps:
            runtime = self._ready()
            from .bench import bench

            yield from _until_stopped(bench(runtime, prompt_tokens, reply_tokens, rounds), job)

        return self._submit(work)

    def forget(self, chat: str) -> Job[None]:
        """Delete a chat's cache, in memory and on disk, for every model."""

        def work(_: Job[None]) -> Steps:
            if self._runtime:
                self._runtime.store.forget(chat)
                if self._runtime.disk:
                    self._runtime.disk.wait()
            if self._cache_dir:
                for path in self._cache_dir.glob(f"*/{chat_file_stem(chat)}.*"):
                    path.unlink(missing_ok=True)
            yield None

        return self._submit(work)
