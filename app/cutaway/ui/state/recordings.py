"""What the window does about an index's waiting recordings: hear those that it may, and ask about the others."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cutaway_engine import Engine

from ...documents import transcribing
from ...documents.index import Index
from ...documents.indexing import Progress
from ...waiting import POLL_SECONDS, Cancel
from .notices import Notice
from .speech_model import SpeechModelState


def hear(index: Index, engine: Engine, model: SpeechModelState, cancel: Cancel) -> Iterator[Progress]:
    """On a thread. Runs on one index take turns, so that no recording is heard twice."""
    if not (transcribing.waiting(index) and model.is_here):
        return
    while not index.listening.acquire(timeout=POLL_SECONDS):
        cancel.check()
    try:
        files = transcribing.waiting(index)
        held_back = set(transcribing.to_ask_about(files))
        files = [file for file in files if file not in held_back]
        yield from transcribing.transcribe(index, files, engine, replace(model.options, owner="background"), cancel)
    finally:
        index.listening.release()


def question(index: Index, model: SpeechModelState, go_on: Callable[[], object]) -> Notice | None:
    """What the person must agree to before its waiting recordings are heard."""
    if not (files := transcribing.waiting(index)):
        return None
    if not model.is_here:
        return model.offer("Transcribing " + (transcribing.described(files) + "," if files[1:] else files[0].name))
    if not (hours := transcribing.to_ask_about(files)):
        return None

    def agree() -> None:
        transcribing.agree(index, hours)
        go_on()

    text = f"Transcribe {transcribing.described(hours)}? It runs in the background, and can take a long time."
    return Notice(text, ("Transcribe", agree), is_error=False)
