"""The trainer's process, so that running out of memory cannot take its parent with it. This imports no MLX.

The parent pickles a lesson to its stdin, and reads pickled events from its stdout. Closing its stdin stops it.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from .. import device
from ..errors import EngineError
from ..events import Event, Prepared
from ..jobs.job import Job
from ..jobs.steps import Steps, on_own_thread, supervised
from ..lesson import Lesson

ARGUMENTS = ["-P", "-m", "cutaway_engine.training"]
_SECONDS_TO_SAVE = 60


def _events(output: IO[bytes]) -> Iterator[Event]:
    with output:
        while True:
            try:
                message = pickle.load(output)
            except (EOFError, pickle.UnpicklingError):
                raise EngineError(
                    "Training ended suddenly, most likely for lack of memory. Close other apps, or use shorter examples "
                    "or a smaller model. Starting again goes on from the last checkpoint."
                ) from None
            if isinstance(message, Exception):
                raise message
            if message is None:
                return
            yield message


def run(lesson: Lesson, preparing: Steps, job: Job[Any], *, only_forecast: bool) -> Steps:
    """`preparing` puts the model on disk, quantised."""
    folder = None
    for step in preparing:
        if isinstance(step, Prepared):
            folder = Path(step.folder)
        else:
            yield step
    if folder is None:
        return
    # In a session of its own, so that Ctrl-C reaches it as a stop, which saves.
    child = subprocess.Popen(
        [sys.executable, *ARGUMENTS],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        env=device.long_work_environment() | dict(os.environ),
    )
    assert child.stdin and child.stdout
    try:
        pickle.dump((lesson, folder, only_forecast), child.stdin)
        child.stdin.flush()
        yield from on_own_thread(_events(child.stdout), job)
    finally:
        with suppress(OSError, subprocess.TimeoutExpired):
            child.stdin.close()
            child.wait(_SECONDS_TO_SAVE)
        child.kill()


def _teach(lesson: Lesson, folder: Path, only_forecast: bool, stopped: threading.Event) -> Iterator[Event]:
    device.detect_device()
    from .trainer import Trainer

    try:
        trainer = Trainer(lesson, folder)
        yield trainer.forecast()
        if not only_forecast:
            yield from trainer.train(stopped.is_set)
    except RuntimeError as error:
        if not device.is_ended_by_macos(error):
            raise
        raise EngineError(
            "macOS ended the training, because it kept the GPU from drawing the screen. Let the display sleep while "
            "it trains, or use shorter examples. Starting again goes on from the last checkpoint."
        ) from None


def main() -> None:
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the events
    lesson, folder, only_forecast = pickle.load(sys.stdin.buffer)
    stopped = threading.Event()

    def wait_for_stop() -> None:
        os.read(0, 1)
        stopped.set()

    def send(message: object) -> None:
        with suppress(OSError):  # the parent has gone, and what is left is to save
            output.write(pickle.dumps(message))
            output.flush()

    threading.Thread(target=wait_for_stop, daemon=True).start()
    try:
        for event in supervised(_teach(lesson, folder, only_forecast, stopped)):
            send(event)
        send(None)
    except Exception as error:
        send(error)
    os._exit(0)
