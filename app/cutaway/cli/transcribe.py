"""`cutaway transcribe`, and the recordings that other commands meet."""

import json
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from cutaway_engine import Engine, Heard, SpeechOptions, model_id

from ..documents import transcribing
from ..documents.index import Index
from ..preferences import Preferences
from ..sound import speech_models
from ..sound.recording import SoundFile
from ..sound.transcript import FORMATS, RecordingTranscript, clock
from ..storage import paths
from .options import AsJson
from .progress import finish, follow, progress_bar, warn

SpeechModelFlag = Annotated[
    str | None, Option(help="A Whisper model's Hub id or folder. Default: the one chosen in Settings.")
]


def _agrees(question: str, *, unasked: bool) -> bool:
    """`unasked` is the answer where there is no terminal to ask in."""
    return typer.confirm(question, default=unasked, err=True) if sys.stdin.isatty() else unasked


def fetch(engine: Engine, named: str | None) -> SpeechOptions | None:
    """The speech model, once it is on disk. None if the person would rather not download it."""
    options = Preferences.load().speech_options(model=model_id(named) if named else None)
    if not (named or engine.is_downloaded(options.model)):
        name = speech_models.name_of(options.model)
        if not _agrees(f"This needs {name}. {speech_models.download_label(options.model)}?", unasked=True):
            return None
    finish(engine.prepare_speech(options.model))
    return options


def hear_waiting(
    engine: Engine, index: Index, agreed: Collection[Path] | Literal["all"] = (), model: str | None = None
) -> None:
    """Transcribe an index's recordings. Hours of them are asked about, but for those that are `agreed` to."""
    files = transcribing.waiting(index)
    transcribing.agree(index, [file for file in files if agreed == "all" or Path(file.path) in agreed])
    if hours := transcribing.to_ask_about(transcribing.waiting(index)):
        if _agrees(f"Transcribe {transcribing.described(hours)}?", unasked=False):
            transcribing.agree(index, hours)
            hours = []
        else:
            warn(f"Left waiting: {transcribing.described(hours)}. “cutaway docs add --transcribe” takes them.")
    files = [file for file in transcribing.waiting(index) if file not in hours]
    if files and (options := fetch(engine, model)):
        follow(transcribing.transcribe(index, files, engine, options))


def transcribe(
    file: Annotated[Path, Argument(help="A recording or a video.")],
    speech_model: SpeechModelFlag = None,
    language: Annotated[str | None, Option(metavar="TAG", help="Such as de. Default: found in the sound.")] = None,
    form: Annotated[Literal["text", "srt", "vtt"], Option("--format", help="Text, or subtitles.")] = "text",
    as_json: AsJson = False,
) -> None:
    """Print what is said in a recording."""
    recording = SoundFile(file)  # a bad file fails before anything is downloaded
    transcript = RecordingTranscript()
    with Engine(paths.models_dir()) as engine:
        if (options := fetch(engine, speech_model)) is None:
            sys.exit("cutaway: Nothing was transcribed, since there is no speech model.")
        options = replace(options, language=language or options.language)
        with progress_bar() as show:
            for heard in engine.transcribe(recording.samples(), options):
                assert isinstance(heard, Heard)
                transcript = transcript.with_more(heard)
                show(clock(heard.seconds), heard.seconds / recording.seconds if recording.seconds else None)
    for note in filter(
        None, [recording.note, transcript.note, "" if transcript.phrases else "no speech was heard"]
    ):
        warn(f"{recording.name}: {note}.")
    if as_json:
        segments = [
            {"start": phrase.start, "end": phrase.end, "text": phrase.text.strip()} for phrase in transcript.phrases
        ]
        print(json.dumps({"text": transcript.text, "language": transcript.language or None, "segments": segments}))
    else:
        print(FORMATS[form](transcript), end="")
