"""What was said in a recording, and the forms in which it is saved."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from html import escape

from cutaway_engine import Heard

_WORTH_TELLING_SECONDS = 10
_SUBTITLE_LINE = 42  # characters, as broadcasters have it


def clock(seconds: float) -> str:
    """As a player shows it: 4:05, or 1:04:05."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def seconds_of(time: str) -> int:
    """The reverse of `clock`."""
    return sum(int(part) * int(60**place) for place, part in enumerate(reversed(time.split(":"))))


@dataclass(frozen=True, slots=True)
class TimedPhrase:
    """Its text begins with a space, if the language puts one there."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, slots=True)
class RecordingTranscript:
    """Of a recording's first `seconds`."""

    phrases: tuple[TimedPhrase, ...] = ()
    language: str = ""
    seconds: float = 0.0
    unclear_seconds: float = 0.0

    def with_more(self, heard: Heard, offset: float = 0) -> "RecordingTranscript":
        """`offset` is where in the recording the engine's job began."""
        phrases = (
            TimedPhrase(round(segment.start + offset, 2), round(segment.end + offset, 2), segment.text)
            for segment in heard.segments
        )
        return replace(
            self,
            phrases=(*self.phrases, *phrases),
            language=heard.language or self.language,
            seconds=heard.seconds + offset,
            unclear_seconds=self.unclear_seconds + heard.unclear_seconds,
        )

    @property
    def text(self) -> str:
        return "".join(phrase.text for phrase in self.phrases).strip()

    @property
    def note(self) -> str:
        if self.unclear_seconds < _WORTH_TELLING_SECONDS:
            return ""
        return f"{clock(self.unclear_seconds)} of it may be music or unclear speech, and gave no words"


def _stamp(seconds: float, mark: str) -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{thousandths:03}"


def _cues(transcript: RecordingTranscript, mark: str) -> Iterator[tuple[str, str]]:
    """The times and text of each. A long phrase becomes cues of two lines, which share its time by their lengths."""
    for phrase in transcript.phrases:
        lines = textwrap.wrap(" ".join(phrase.text.split()), _SUBTITLE_LINE, break_on_hyphens=False)
        texts = ["\n".join(lines[first : first + 2]) for first in range(0, len(lines), 2)]
        start = phrase.start
        for text in texts:
            end = start + (phrase.end - phrase.start) * len(text) / sum(map(len, texts))
            yield f"{_stamp(start, mark)} --> {_stamp(end, mark)}", text
            start = end


def as_text(transcript: RecordingTranscript) -> str:
    return "".join(f"{phrase.text.strip()}\n" for phrase in transcript.phrases)


def as_subrip(transcript: RecordingTranscript) -> str:
    numbered = enumerate(_cues(transcript, ","), start=1)
    return "".join(f"{number}\n{times}\n{text.replace('-->', '→')}\n\n" for number, (times, text) in numbered)


def as_webvtt(transcript: RecordingTranscript) -> str:
    return "WEBVTT\n\n" + "".join(f"{times}\n{escape(text, False)}\n\n" for times, text in _cues(transcript, "."))


FORMATS: dict[str, Callable[[RecordingTranscript], str]] = {"text": as_text, "srt": as_subrip, "vtt": as_webvtt}
