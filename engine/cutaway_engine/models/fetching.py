"""Getting models onto this machine, and checking them before their weights come. No MLX at import."""

import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from ..events import Description, Event, Prepared
from ..jobs.job import Job
from ..jobs.scheduler import Priority
from ..jobs.steps import Step, Steps, on_own_thread
from ..request import ModelOptions
from . import hub, speech
from .forecast import Forecast
from .installed import HEAD_TYPE, Library, read_config
from .manager import ModelManager

Submit = Callable[[Callable[[Job[Any]], Iterator[Step]], Priority], Job[Any]]


class Fetcher:
    """Owns downloads. They run on threads of their own, and hand whatever needs MLX to the engine's."""

    def __init__(self, library: Library, manager: ModelManager, submit: Submit) -> None:
        self._library = library
        self._manager = manager
        self._submit = submit

    def _describe(self, options: ModelOptions, folder: Path, remote_bytes: int | None) -> Description:
        def work(_: Job[Description]) -> Steps:
            self._manager.start_mlx()
            from .describe import describe

            yield describe(options, folder, remote_bytes)

        description: Description = self._submit(work, Priority.QUICK).result()
        return description

    def describe(self, options: ModelOptions) -> Iterator[Description]:
        if folder := self._library.locate(options.model):
            yield self._describe(options, folder, None)
            return
        with tempfile.TemporaryDirectory() as scratch:
            yield self._describe(options, Path(scratch), hub.preview(options.model, Path(scratch)))

    def fetch(self, options: ModelOptions, job: Job[Any]) -> Generator[Step, None, Path]:
        """A model's folder. One that would not fit is refused before its weights are downloaded."""

        def vet(folder: Path, size: int) -> None:
            if options.model == options.draft_model and read_config(folder)["model_type"] == HEAD_TYPE:
                return
            about = self._describe(options, folder, size)
            forecast = Forecast(
                weights=about.weight_bytes,
                cache=about.cache_sizes[options.kv_bits],
                left_on_disk=about.left_on_disk_bytes,
            )
            forecast.require(options.model, about.memory_bytes, options.window)

        while (folder := self._library.locate(options.model)) is None:
            download = hub.download(options.model, self._library.download_folder(options.model), vet)
            yield from on_own_thread(download, job)
            yield None  # a job that was stopped ends here
        return folder

    def prepare(self, options: ModelOptions, job: Job[Any], *, renew: bool = False) -> Steps:
        folder = yield from self.fetch(options, job)
        quantising = self._submit(lambda _: self._manager.quantise(options, folder, renew), Priority.LIBRARY)
        try:
            yield from on_own_thread(iter(quantising), job)
        finally:
            quantising.stop()

    def _prepare_whole(self, model: str, vet: Callable[[Path], None]) -> Iterator[Event]:
        """A model that runs from its publisher's weights as they are."""
        if (folder := self._library.locate(model)) is None:
            folder = self._library.download_folder(model)
            yield from hub.download(model, folder, lambda staging, _: vet(staging))
        vet(folder)
        yield Prepared(folder=str(folder))

    def prepare_encoder(self, model: str) -> Iterator[Event]:
        def vet(folder: Path) -> None:
            def work(_: Job[None]) -> Steps:
                self._manager.start_mlx()
                from . import encoder

                encoder.vet(model, folder)
                yield None

            self._submit(work, Priority.QUICK).result()

        return self._prepare_whole(model, vet)

    def prepare_speech(self, model: str) -> Iterator[Event]:
        return self._prepare_whole(model, lambda folder: speech.vet(model, folder))
