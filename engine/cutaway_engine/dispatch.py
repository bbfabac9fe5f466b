"""Turning work into jobs: on which thread it runs, in whose turn, and on which model."""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from .cache.folder import CacheStore
from .events import Finished, Stats
from .jobs.job import Job, Result
from .jobs.scheduler import Priority, Scheduler, Task
from .jobs.steps import Step, Steps, supervised, until_stopped
from .models.fetching import Fetcher
from .models.installed import Library
from .models.manager import ModelManager
from .request import ModelOptions, Request
from .speech_events import SpeechOptions

if TYPE_CHECKING:
    from .generation.loop import Loop
    from .models.resident import ResidentModel
    from .text.vocabulary import Vocabulary

Work = Callable[[Job[Result]], Iterator[Step]]
ModelWork = Callable[["ResidentModel", Job[Result]], Iterator[Step]]
_PRIORITIES = {"person": Priority.PERSON, "guest": Priority.GUEST, "background": Priority.BACKGROUND}


def priority_of(request: Request) -> Priority:
    return _PRIORITIES[request.owner]


def priority_of_embedding(*, query: bool, background: bool, guest: bool) -> Priority:
    if background:
        return Priority.BACKGROUND
    if guest:
        return Priority.GUEST
    return Priority.QUICK if query else Priority.PERSON  # a query is short, and needs no chat model


def priority_of_speech(options: SpeechOptions) -> Priority:
    """A recording can take hours, so in the background it stands still while the person is answered."""
    return Priority.LIBRARY if options.owner == "background" else _PRIORITIES[options.owner]


def _cut_off_by_stop(work: Work[Result], job: Job[Result]) -> Steps:
    return until_stopped((step for step in work(job)), job)


class Dispatcher:
    """Owns the scheduler, the models that its jobs use, and the jobs that run beside it."""

    def __init__(self, library: Library, caches: CacheStore | None) -> None:
        self.scheduler: Scheduler = Scheduler(upkeep=lambda: self.models.tend())
        self.models = ModelManager(library, self.scheduler, caches)
        self.fetcher = Fetcher(library, self.models, self.submit)
        self._beside: WeakSet[Job[Any]] = WeakSet()
        self._ordering = threading.Lock()  # so that jobs are queued in the order of the switches that they name

    def run(self) -> None:
        try:
            self.scheduler.run()
        finally:
            self.models.close()

    def close(self) -> None:
        for job in list(self._beside):
            job.stop()
        self.scheduler.close()

    def submit(
        self,
        work: Work[Result],
        priority: Priority,
        *,
        model: int | None = None,
        client: str = "",
        winds_up: bool = False,
    ) -> Job[Result]:
        """Run work on the engine's thread. Stop cuts it off between steps, unless it `winds_up` by itself."""
        job: Job[Result] = Job()
        steps = work(job) if winds_up else _cut_off_by_stop(work, job)
        self.scheduler.submit(Task(job, supervised(steps), priority, model, client))
        return job

    def beside(self, work: Work[Result]) -> Job[Result]:
        """Run work that waits on the network on a thread of its own, so that replies go on."""
        job: Job[Result] = Job()
        task = Task(job, supervised(_cut_off_by_stop(work, job)), Priority.LIBRARY)
        self._beside.add(job)
        threading.Thread(target=task.run_alone, name="cutaway-library", daemon=True).start()
        return job

    def switch(self, options: ModelOptions | None) -> Job[Any]:
        """Load a model, or with None unload."""

        def work(job: Job[Any]) -> Steps:
            return self.models.switch(number, options, lambda part: self.fetcher.fetch(part, job), job)

        with self._ordering:
            number = self.models.begin_switch()
            return self.submit(work, Priority.PERSON, winds_up=True)

    def forget(self, chat: str) -> Job[None]:
        self.scheduler.forget(chat)
        return self.submit(lambda _: self.models.forget(chat), Priority.QUICK, winds_up=True)

    def _with_model(self, work: ModelWork[Result], switch: int, job: Job[Result]) -> Steps:
        yield from self.models.after(switch)
        if not job.stopped:
            yield from work(self.models.ready(), job)

    def on_model(
        self, work: ModelWork[Result], priority: Priority, *, client: str = "", winds_up: bool = False
    ) -> Job[Result]:
        """Run work on the model that was last asked for, once that has loaded."""
        with self._ordering:
            switch = self.models.latest_switch
            return self.submit(
                lambda job: self._with_model(work, switch, job),
                priority,
                model=switch,
                client=client,
                winds_up=winds_up,
            )

    @cached_property
    def _loop(self) -> "Loop":
        from .generation.loop import Loop

        return Loop()

    def reply(self, request: Request) -> Job[Finished]:
        """Like `on_model`, and ends in `Finished` even if it is stopped before it begins."""

        def work(resident: "ResidentModel", job: Job[Finished]) -> Steps:
            from .generation.generate import generate

            return generate(resident, self._loop, request, job)

        def finishing(job: Job[Finished]) -> Steps:
            last: Step = None
            for last in self._with_model(work, switch, job):
                yield last
            if not isinstance(last, Finished):
                yield Finished(reason="cancelled", text="", reasoning="", stats=Stats())

        with self._ordering:
            switch = self.models.latest_switch
            return self.submit(finishing, priority_of(request), model=switch, client=request.client, winds_up=True)

    def on_vocabulary(self, work: Callable[["Vocabulary"], Steps], model: str | None) -> Job[Any]:
        """Run work on a named model's vocabulary, or else on the loaded model's."""
        if model is None:
            return self.on_model(lambda resident, _: work(resident.model.vocabulary), Priority.QUICK)

        def fetching(job: Job[Any]) -> Steps:
            folder = yield from self.fetcher.fetch(ModelOptions(model=model), job)
            self.models.start_mlx()
            from .models.load import read_vocabulary

            yield from work(read_vocabulary(folder))

        return self.submit(fetching, Priority.PERSON)
