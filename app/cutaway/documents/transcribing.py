"""Recordings as documents. Reading one only lists it as waiting. Here it is heard, and becomes passages."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from cutaway_engine import Engine, Heard, SpeechOptions

from ..errors import explain
from ..records import RecordError, checked
from ..sound.recording import SoundFile, UnplayableError, is_recording
from ..sound.transcript import RecordingTranscript, TimedPhrase, clock, seconds_of
from ..text import wording
from ..waiting import NEVER, Cancel
from .citations import Source
from .index import WAITING, File, Index, transcript_fact
from .indexing import Progress, signature_of
from .passages import Passage

ASK_ABOVE_SECONDS = 3600
_AGREED = " agreed"
_PASSAGE_BYTES = 700  # less than a minute of talk, so that a citation plays from near its words
_PASSAGE_SECONDS = 90
_SAVE_EVERY_SECONDS = 10
_SPAN = re.compile(r"([\d:]+)–[\d:]+ \(transcribed\)")


def start_of(source: Source) -> int | None:
    """Where in its recording a passage begins. None for any other passage."""
    found = _SPAN.fullmatch(source.location)
    return seconds_of(found[1]) if found and is_recording(source.path) and not source.notes else None


def passages_of(phrases: Sequence[TimedPhrase]) -> list[Passage]:
    groups: list[list[TimedPhrase]] = []
    size = _PASSAGE_BYTES
    for phrase in phrases:
        if size >= _PASSAGE_BYTES or phrase.end - groups[-1][0].start > _PASSAGE_SECONDS:
            groups.append([])
            size = 0
        groups[-1].append(phrase)
        size += len(phrase.text.encode())
    return [
        Passage(
            "".join(phrase.text for phrase in group).strip(),
            f"{clock(group[0].start)}–{clock(group[-1].end)} (transcribed)",
        )
        for group in groups
    ]


def transcript_of(index: Index, path: str) -> RecordingTranscript:
    """As far as it has got."""
    with suppress(RecordError):
        return checked(RecordingTranscript, index.fact(transcript_fact(path), {}))
    return RecordingTranscript()


def waiting(index: Index) -> list[File]:
    return [file for file in index.files() if file.is_waiting]


def seconds_in(files: Collection[File]) -> float:
    return sum(float(file.signature.partition(WAITING)[2].split()[0]) for file in files)


def to_ask_about(files: Collection[File]) -> list[File]:
    """Those of the waiting files that nobody has agreed to, if they are hours of sound together."""
    new = [file for file in files if not file.signature.endswith(_AGREED)]
    return new if seconds_in(new) > ASK_ABOVE_SECONDS else []


def agree(index: Index, files: Collection[File]) -> None:
    index.mark(files, _AGREED)


def described(files: Collection[File]) -> str:
    return f"{wording.count(len(files), 'recording')}, with {wording.duration(seconds_in(files))} of sound"


def _is_listed(index: Index, file: File) -> bool:
    """False once it has been removed, or has changed."""
    return (now := index.file_at(file.path)) is not None and now.is_waiting and now.edition == file.edition


def _listen(
    index: Index, file: File, engine: Engine, options: SpeechOptions, cancel: Cancel
) -> Iterator[tuple[RecordingTranscript, SoundFile]]:
    """It goes on from where an earlier run was stopped, and ends early if the file leaves the index."""
    recording = SoundFile(Path(file.path), file.name)
    transcript = transcript_of(index, file.path)
    offset = transcript.seconds
    yield transcript, recording
    job = cancel.watch(engine.transcribe(recording.samples(offset), options))
    saved_at = time.monotonic()
    try:
        for heard in job:
            assert isinstance(heard, Heard)
            transcript = transcript.with_more(heard, offset)
            if not _is_listed(index, file):
                return
            if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                index.set_transcript(file, asdict(transcript))
                saved_at = time.monotonic()
            yield transcript, recording
        if job.stopped:
            raise InterruptedError
    finally:
        job.stop()
        index.set_transcript(file, asdict(transcript))


def _keep(index: Index, file: File, transcript: RecordingTranscript, note: str) -> None:
    if _is_listed(index, file):
        passages = passages_of(transcript.phrases)
        done = replace(file, signature=file.signature.partition(WAITING)[0], parts=len(passages), note=note)
        list(index.put(done, passages))
        if passages:
            index.set_transcript(done, asdict(transcript))


def transcribe(
    index: Index, files: Sequence[File], engine: Engine, options: SpeechOptions, cancel: Cancel = NEVER
) -> Iterator[Progress]:
    """Hear waiting files. One that cannot be decoded is kept with its cause. If the engine fails, they go on waiting."""
    total = max(seconds_in(files), 1)
    before = 0.0
    for file in files:
        cancel.check()
        if not (_is_listed(index, file) and signature_of(Path(file.path)).startswith(f"{file.edition} ")):
            continue
        transcript = RecordingTranscript()
        try:
            for transcript, recording in _listen(index, file, engine, options, cancel):
                length = f" of {clock(recording.seconds)}" if recording.seconds else ""
                text = f"Transcribing {clock(transcript.seconds)}{length}: {file.name}"
                yield Progress(text, min((before + transcript.seconds) / total, 1), is_of_sound=True)
        except UnplayableError as error:
            _keep(index, file, RecordingTranscript(), explain(error))
            continue
        before += transcript.seconds
        note = "; ".join(filter(None, [recording.note, transcript.note]))
        _keep(
            index,
            file,
            transcript,
            note if transcript.phrases else f"{file.name} holds no speech that could be made out.",
        )
