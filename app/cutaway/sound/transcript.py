"""What was said in a recording, and the forms in which it is saved."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from html import escape

from cutaway_engine import Heard

_WORTH_TELLING_SECONDS = 10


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


def _cue(phrase: TimedPhrase, mark: str, text: str) -> str:
    return f"{_stamp(phrase.start, mark)} --> {_stamp(phrase.end, mark)}\n{' '.join(text.split())}\n\n"


def as_text(transcript: RecordingTranscript) -> str:
    return "".join(f"{phrase.text.strip()}\n" for phrase in transcript.phrases)


def as_subrip(transcript: RecordingTranscript) -> str:
    numbered = enumerate(transcript.phrases, start=1)
    return "".join(f"{number}\n{_cue(phrase, ',', phrase.text.replace('-->', '→'))}" for number, phrase in numbered)


def as_webvtt(transcript: RecordingTranscript) -> str:
    return "WEBVTT\n\n" + "".join(_cue(phrase, ".", escape(phrase.text, False)) for phrase in transcript.phrases)


FORMATS: dict[str, Callable[[RecordingTranscript], str]] = {"text": as_text, "srt": as_subrip, "vtt": as_webvtt}
