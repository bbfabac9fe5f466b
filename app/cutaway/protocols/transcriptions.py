"""OpenAI's transcriptions."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from cutaway_engine import Heard, RequestError

from ..sound.transcript import FORMATS, RecordingTranscript
from .wire import Json

_REFUSED = {
    "include": "include is not offered. verbose_json gives each segment's avg_logprob.",
    "known_speaker_names": "known_speaker_names is not offered: speakers are not told apart.",
    "known_speaker_references": "known_speaker_references is not offered: speakers are not told apart.",
}
_WAYS_OUT = {
    "response_format": "response_format must be json, text, srt, vtt or verbose_json.",
    "timestamp_granularities": "timestamp_granularities may only be segment: single words have no times.",
    "temperature": "temperature must be from 0 to 1.",
}


class TranscriptionBody(BaseModel):
    """A form's fields, beside its file. They come as text, so they are read leniently."""

    model: str = ""
    language: str = ""
    prompt: str = ""
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    temperature: Annotated[float, Field(ge=0, le=1)] = 0
    timestamp_granularities: list[Literal["segment"]] = []
    stream: bool = False


def read(fields: Mapping[str, Sequence[str]]) -> TranscriptionBody:
    named = {name.removesuffix("[]"): values for name, values in fields.items()}
    if refused := next((name for name in _REFUSED if name in named), None):
        raise RequestError(_REFUSED[refused])
    given = {name: values if name == "timestamp_granularities" else values[-1] for name, values in named.items()}
    try:
        return TranscriptionBody.model_validate(given)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise RequestError(_WAYS_OUT.get(name, f"{name}: {error.errors()[0]['msg']}.")) from None


def _usage(transcript: RecordingTranscript) -> Json:
    return {"type": "duration", "seconds": round(transcript.seconds)}


def _segments(events: Sequence[Heard]) -> Iterator[dict[str, Any]]:
    segments = (segment for heard in events for segment in heard.segments)
    for number, segment in enumerate(segments):
        text = segment.text.encode()
        yield {
            "id": number,
            "seek": round(segment.start * 100),
            "start": segment.start,
            "end": segment.end,
            "text": segment.text,
            "tokens": segment.tokens,
            "avg_logprob": segment.logprob,
            "compression_ratio": len(text) / len(zlib.compress(text)),
            "no_speech_prob": segment.no_speech,
        }


def response(body: TranscriptionBody, events: Sequence[Heard]) -> Json | str:
    transcript = RecordingTranscript()
    for heard in events:
        transcript = transcript.with_more(heard)
    if body.response_format == "text":
        return f"{transcript.text}\n"
    if write := FORMATS.get(body.response_format):
        return write(transcript)
    whole = {"text": transcript.text, "usage": _usage(transcript)}
    if body.response_format == "json":
        return whole
    segments = [segment | {"temperature": body.temperature} for segment in _segments(events)]
    return whole | {
        "task": "transcribe",
        "language": transcript.language,
        "duration": transcript.seconds,
        "segments": segments,
    }


def frame(event: Json) -> str:
    return f"data: {json.dumps(event)}\n\n"


def stream(events: Iterator[Heard]) -> Iterator[Json]:
    text = ""
    for segment in (segment for heard in events for segment in heard.segments):
        text += (delta := segment.text if text else segment.text.lstrip())
        yield {"type": "transcript.text.delta", "delta": delta}
    yield {"type": "transcript.text.done", "text": text}
