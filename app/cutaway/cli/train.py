"""`cutaway train`: a LoRA adapter, from a file of examples or from chats."""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cutaway_engine import Example, Job, Lesson, Trained, TrainingForecast, TrainingStep

from ..chats.store import Store
from ..errors import AppError
from ..storage import paths
from ..teaching import examples, files
from ..teaching.adapters import STILL_TAUGHT
from ..text import wording
from .options import AsJson, EngineFlags, takes_engine_flags
from .progress import printable, warn, with_progress

_COMPARED = 3


def _examples(data: Path | None, folder: str | None, good: bool) -> list[Example]:
    if (data is not None) + (folder is not None) + good != 1:
        raise AppError("Give one source of examples: a file, --folder NAME or --good.")
    if data:
        return files.read(data)
    warn(STILL_TAUGHT)
    with closing(Store(paths.database_file(), warn)) as store:
        return examples.marked_good(store) if folder is None else examples.from_project(store, folder)


def _follow(job: Job[Trained], lesson: Lesson) -> Trained:
    try:
        for event in with_progress(job):
            if isinstance(event, TrainingForecast):
                warn(wording.lesson_forecast(lesson, event))
            elif isinstance(event, TrainingStep) and event.held_out_loss is not None:
                warn(f"Step {event.step:,} of {lesson.steps:,}: held-out loss {event.held_out_loss:.3f}")
    except KeyboardInterrupt:
        job.stop()
        job.result()
        raise AppError("Stopped. The same command goes on from here.") from None
    return job.result()


@takes_engine_flags
def train(
    flags: EngineFlags,
    output: Annotated[Path, Option(help="The adapter's folder. A lesson that was stopped there goes on.")],
    data: Annotated[
        Path | None, Argument(help="Examples as JSON Lines, JSON or CSV, or a folder with train.jsonl.")
    ] = None,
    folder: Annotated[str | None, Option(help="Learn from this project's chats.")] = None,
    good: Annotated[bool, Option("--good", help="Learn from the replies that were marked as good.")] = False,
    steps: Annotated[int, Option(min=1)] = 200,
    as_json: AsJson = False,
) -> None:
    """Teach the model a style or a task, as a LoRA adapter."""
    if flags.adapter:
        raise AppError("Training starts from the model itself. To go on with an adapter, name it with --output.")
    lesson = Lesson(
        options=flags.options(),
        examples=tuple(_examples(data, folder, good)),
        output=output.absolute(),
        steps=steps,
        compared=0 if as_json else _COMPARED,
    )
    with flags.idle_engine() as engine:
        trained = _follow(engine.train(lesson), lesson)
    if as_json:
        print(json.dumps({name: value for name, value in asdict(trained).items() if name != "comparisons"}))
        return
    for comparison in trained.comparisons:
        print(
            *(f"{name.capitalize()}: {printable(text)}" for name, text in asdict(comparison).items()),
            sep="\n",
            end="\n\n",
        )
    print(f"{wording.lesson_result(trained)} Use it with --adapter {output}")
