"""Running the state machine, seeded, for a number of steps."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import locked
import tiny
import voices
from cutaway.answering.tables import QueryWriter
from cutaway.storage import paths
from cutaway_engine import Engine, Heard, Segment
from cutaway_engine.cache.entry import CacheEntry
from cutaway_engine.speech.transcribe import Transcription

from .actions import Person
from .world import World

_HURRIED = {
    "cutaway.ui.state.turns.CPU_FRAME_MS": 10,
    "cutaway.ui.state.chat_list.RETRY_SECONDS": 0.05,
    "cutaway.ui.state.deletions.UNDO_SECONDS": 10_000,  # only an action ends it
    "cutaway_engine.jobs.scheduler.UPKEEP_SECONDS": 0.05,
    "cutaway_engine.cache.prefix_cache.SAVE_AFTER_IDLE_SECONDS": 0,  # so that there are caches on disk to erase
}


def _watch_windows(monkeypatch):
    """What each of the person's chats was last given, taken from the engine and not from the app's own account."""
    windows = {}
    follow = CacheEntry.follow

    def followed(entry, plan):
        if entry.owner == "person":
            windows[entry.name] = plan.window.tokens()
        return follow(entry, plan)

    monkeypatch.setattr(CacheEntry, "follow", followed)
    return windows


def _whole_table(_, messages):
    """Random weights write no SQL."""
    name = re.findall(r"CREATE TABLE (\w+)", "".join(message.content for message in messages))[-1]
    return f"SELECT * FROM {name}"


def _hear_marks(monkeypatch, latest_mark):
    """Nobody can say a mark, so each recording is heard as the latest one."""
    with Engine(paths.models_dir()) as engine:
        engine.prepare_speech(voices.WHISPER).result()

    def steps(*_):
        segment = Segment(start=0, end=1, text=f"It is {latest_mark()}.", tokens=(), logprob=0)
        yield Heard(segments=(segment,), seconds=1, language="en")

    monkeypatch.setattr(Transcription, "steps", steps)


def mix(qtbot, monkeypatch, tmp_path, model, steps, first_seed=0, is_locked=False):
    """Returns how often each action was taken."""
    for name, value in _HURRIED.items():
        monkeypatch.setattr(name, value)
    monkeypatch.setattr(QueryWriter, "_write", _whole_table)
    windows = _watch_windows(monkeypatch)
    thinker = tiny.build(Path(tempfile.mkdtemp(dir=tmp_path)), "llama", "thinks when asked", 1, False)
    counts = Counter()
    people = []
    _hear_marks(monkeypatch, lambda: people[0].world.knows.marks[-1])

    def person():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        monkeypatch.setenv("CUTAWAY_HOME", str(folder / "home"))
        if is_locked:
            monkeypatch.setattr(tempfile, "tempdir", str(tempfile.mkdtemp(prefix="temporary", dir=folder)))
            locked.turn_on()
        people[:] = [Person(World(qtbot, (str(model), str(thinker)), folder, windows), counts)]
        return people[0]

    limits = settings(
        max_examples=3,
        stateful_step_count=50,
        phases=[Phase.generate],
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    number = first_seed
    while counts.total() < steps:
        try:
            run_state_machine_as_test(seed(number)(lambda: person()), settings=limits)
        except BaseException as error:
            error.add_note(f"Seed {number}, after: {', '.join(people[0].log)}")
            raise
        number += 1
    return counts
