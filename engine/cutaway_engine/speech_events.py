"""What a transcription is asked for, and what it yields."""

from dataclasses import dataclass

from .request import Owner

SAMPLE_RATE = 16_000


@dataclass(frozen=True, slots=True, kw_only=True)
class SpeechOptions:
    """How sound is to be turned into text, and who waits for it."""

    model: str  # a Whisper model's Hub id or folder
    language: str | None = None  # such as "de". With None, it is found in the sound
    prompt: str = ""  # names and terms, spelled as they should come out
    temperature: float = 0.0
    owner: Owner = "person"
    client: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Segment:
    """A phrase, with its times in seconds. Its text begins with a space, if the language puts one there."""

    start: float
    end: float
    text: str
    tokens: tuple[int, ...] = ()
    logprob: float = 0.0  # the mean over its tokens
    no_speech: float = 0.0  # the model's probability that the stretch around it held no words


@dataclass(frozen=True, slots=True, kw_only=True)
class Heard:
    """The segments of one more stretch of sound."""

    segments: tuple[Segment, ...]
    seconds: float  # of the sound, done so far
    language: str  # the one that was spoken the most so far; empty before any words
    unclear_seconds: float = 0.0  # of what may have been a voice in this stretch, and gave no words
