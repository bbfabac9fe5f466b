"""A progress bar on stderr, when that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from cutaway_engine import CacheUse, Downloading, Event, Eviction, Job, Prefill
from cutaway_engine.jobs.scheduler import Result

from ..text.wording import progress_of


def printable(text: str) -> str:
    """A title or a file's name must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    if not sys.stderr.isatty():
        yield lambda text, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda text, fraction: bar.update(task, description=text, completed=fraction or 0)


def with_progress(events: Iterable[Event]) -> Iterator[Event]:
    """Pass events on, showing progress until the first result."""
    announced = sys.stderr.isatty()
    with ExitStack() as stack:
        show: Callable[[str, float | None], None] | None = stack.enter_context(progress_bar())
        for event in events:
            if isinstance(event, Downloading) and not announced:
                print("Downloading the model. This happens once.", file=sys.stderr)
                announced = True
            if show and (progress := progress_of(event)):
                show(*progress)
            elif not isinstance(event, CacheUse | Eviction | Prefill):
                stack.close()
                show = None
            yield event


def finish(job: Job[Result]) -> Result:
    """Wait for a job, showing its progress."""
    for _ in with_progress(job):
        pass
    return job.result()
