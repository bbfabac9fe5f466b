"""What commands say on stderr: warnings, and a progress bar when that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from cutaway_engine import CacheUse, Downloading, Event, Eviction, Job, Prefill

from ..documents import indexing
from ..documents.index import Index
from ..text.wording import progress_of

Result = TypeVar("Result")


def printable(text: str) -> str:
    """A title or a file's name must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    if not sys.stderr.isatty():
        yield lambda text, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        measured = bar.add_task("", total=1)
        unmeasured = bar.add_task("", total=None, visible=False)  # its bar pulses

        def show(text: str, fraction: float | None) -> None:
            bar.update(measured, description=text, completed=fraction or 0, visible=fraction is not None)
            bar.update(unmeasured, description=text, visible=fraction is None)

        yield show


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


def follow(steps: Iterable[indexing.Progress]) -> None:
    with progress_bar() as show:
        for step in steps:
            show(printable(step.text), step.fraction)


def report_problems(index: Index) -> None:
    for file in index.files():
        if file.note:
            cause = file.note.removeprefix(file.path).removeprefix(file.name).lstrip(": ")
            warn(f"{file.path}: {cause}")
