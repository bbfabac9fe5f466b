"""A sound or video file as samples. It is decoded as it is read, and no copy is ever written."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, BinaryIO

from cutaway_engine import SAMPLE_RATE

from ..errors import AppError
from .transcript import clock

if TYPE_CHECKING:
    import numpy as np
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

MOST_HOURS = 8
SUFFIXES = {
    *(".m4a", ".m4b", ".mp3", ".wav", ".flac", ".ogg", ".oga", ".opus"),
    *(".aac", ".aif", ".aiff", ".caf", ".amr", ".wma"),
    *(".mp4", ".m4v", ".mov", ".qta", ".mkv", ".webm", ".avi", ".3gp", ".wmv"),
}
# FFmpeg goes by a file's content, and would also follow a playlist to other files and to the network.
_ONLY_ITSELF = {
    "format_whitelist": "mov,mp3,wav,w64,flac,ogg,aac,aiff,caf,amr,asf,matroska,avi",
    "protocol_whitelist": "none",
}
_WORTH_TELLING_SECONDS = 1.0


class UnplayableError(AppError):
    """A file cannot be taken as a recording."""


def is_recording(name: str | PurePath) -> bool:
    return PurePath(name).suffix.lower() in SUFFIXES


class SoundFile:
    """A file, or its bytes. Making one checks it, from its header alone."""

    def __init__(self, source: Path | bytes, name: str = "") -> None:
        self._source = source
        self.name = name or ((source.name or str(source)) if isinstance(source, Path) else "The file")
        self._lost = 0.0  # seconds that could not be decoded
        self._ended_at: float | None = None
        with self._opened() as (container, stream):
            self._tracks = len(container.streams.audio)
            # 0 if it does not say, as a browser's recordings do not.
            self.seconds = (
                float(stream.duration * stream.time_base)
                if stream.duration and stream.time_base
                else (container.duration or 0) / 1e6
            )
        self._require_short(self.seconds)

    def _require_short(self, seconds: float) -> None:
        if seconds > MOST_HOURS * 3600:
            raise UnplayableError(f"{self.name} is longer than {MOST_HOURS} hours. Split it.")

    def _damaged(self) -> UnplayableError:
        return UnplayableError(
            f"{self.name} is damaged, or is not a recording. Export it again as M4A, MP3, WAV, FLAC or Ogg."
        )

    def _file(self) -> BinaryIO:
        if isinstance(self._source, bytes):
            return io.BytesIO(self._source)
        if self._source.exists() and not self._source.is_file():
            raise UnplayableError(f"{self.name} is not a regular file. Choose a recording.")
        return self._source.open("rb")

    @contextmanager
    def _opened(self) -> Iterator[tuple["InputContainer", "AudioStream"]]:
        import av

        with self._file() as file:
            if not file.read(1):
                raise UnplayableError(f"{self.name} is empty. Save or download it again.")
            file.seek(0)
            try:
                container = av.open(file, "r", container_options=_ONLY_ITSELF, metadata_errors="replace")
            except (av.FFmpegError, OSError):
                raise self._damaged() from None
            with container:
                if not (tracks := container.streams.audio):
                    raise UnplayableError(
                        f"{self.name} has no sound track. Choose a recording, or a video with sound."
                    )
                stream = next(
                    (track for track in tracks if track.disposition & track.disposition.default), tracks[0]
                )
                if stream.codec_context is None:
                    raise self._damaged()
                yield container, stream

    def _frames(self, start: float) -> Iterator["AudioFrame"]:
        """From `start` or a little before. What cannot be decoded is passed over."""
        import av

        with self._opened() as (container, stream):
            try:
                if start:
                    container.seek(int(max(start - 1, 0) * 1e6))
                for packet in container.demux(stream):
                    try:
                        yield from packet.decode()
                    except av.FFmpegError:
                        self._lost += float((packet.duration or 0) * (packet.time_base or 0))
            except av.FFmpegError:
                return  # `note` tells where it ended

    def _placed(self, start: float, rate: int) -> Iterator[tuple[float | None, "np.ndarray"]]:
        """Blocks of one channel, each with its time in the file if that is known."""
        import av

        form = resampler = None
        for frame in self._frames(start):
            if form != (form := (frame.format.name, frame.layout.name, frame.rate)) or not resampler:
                resampler = av.AudioResampler("fltp", frame.layout, rate)  # joined files can change form midway
            time = frame.time
            frame.pts = None
            for block in resampler.resample(frame):
                yield time, block.to_ndarray().mean(axis=0)
                time = None

    def samples(self, start: float = 0, rate: int = SAMPLE_RATE) -> Generator["np.ndarray"]:
        """Blocks of one channel, from `start` seconds on. A gap is filled with silence, so that times stay true."""
        import numpy as np

        reached: float | None = None
        for time, block in self._placed(start, rate):
            if reached is None:
                reached = (time or 0) if start else 0
            self._require_short(max(time or 0, reached))
            while time is not None and (gap := min(time - reached, 10)) > 0.2:
                reached += gap
                if reached > start:
                    yield np.zeros(round(min(gap, reached - start) * rate), np.float32)
            yield block[max(round((start - reached) * rate), 0) :]
            reached += len(block) / rate
        if reached is None and not start:
            raise self._damaged()
        self._ended_at = reached

    @property
    def note(self) -> str:
        """What was left out, once its samples have been read."""
        notes = []
        if self._lost >= _WORTH_TELLING_SECONDS:
            notes.append(f"{clock(self._lost)} of it is damaged, and was passed over")
        if self._ended_at is not None and self._ended_at < self.seconds * 0.98 - _WORTH_TELLING_SECONDS:
            notes.append(f"its sound ends at {clock(self._ended_at)}, though its header says {clock(self.seconds)}")
        if self._tracks > 1:
            notes.append(f"only one of its {self._tracks} sound tracks was heard")
        return "; ".join(notes)
