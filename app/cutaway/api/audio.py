"""The route that takes a recording. The upload stays in memory."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from cutaway_engine import Heard, SpeechOptions

from ..protocols import transcriptions
from ..protocols.transcriptions import TranscriptionBody
from ..protocols.wire import Json
from ..sound.recording import SoundFile
from .bodies import MAX_BODY_BYTES, blocks_of, json_response
from .errors import ApiError
from .host import Host
from .job_bridge import BridgedRequest, JobBridge, first_of

_WAY_OUT = "Send a form (multipart/form-data) with the recording as its field “file”."


class _FormInMemory(MultiPartParser):
    """Starlette's own would put a large upload in a temporary file."""

    spool_max_size = MAX_BODY_BYTES


async def _form(client: Request) -> tuple[TranscriptionBody, bytes, str]:
    if not client.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise ApiError(400, _WAY_OUT)
    try:
        form = await _FormInMemory(client.headers, blocks_of(client), max_files=1).parse()
    except (MultiPartException, ValueError):
        raise ApiError(400, f"The form could not be read. {_WAY_OUT}") from None
    if not isinstance(file := form.get("file"), UploadFile):
        raise ApiError(400, _WAY_OUT)
    fields = {name: list(map(str, form.getlist(name))) for name in form if name != "file"}
    return transcriptions.read(fields), await file.read(), file.filename or ""


def _options(host: Host, body: TranscriptionBody, program: str) -> SpeechOptions:
    """A name such as "whisper-1" stands for the speech model in use. A program cannot start a download."""
    options = host.speech()
    model = body.model if "/" in body.model and body.model != host.model() else options.model
    if not host.engine.is_downloaded(model):
        way_out = f"Download it in Settings, Speech, or start “cutaway serve” with --speech-model {model}."
        raise ApiError(404, f"The speech model {model} is not on this machine. {way_out}", "model_not_found")
    given: dict[str, Any] = {"prompt": body.prompt, "temperature": body.temperature}
    return replace(
        options, model=model, language=body.language or options.language, owner="guest", client=program, **given
    )


def _transcribe(
    host: Host, body: TranscriptionBody, data: bytes, name: str, bridged: BridgedRequest
) -> Iterator[Json | str]:
    recording = SoundFile(data, name)
    job = host.engine.transcribe(recording.samples(), _options(host, body, bridged.program))
    heard = (event for event in bridged.follow(job) if isinstance(event, Heard))
    if body.stream:
        yield from transcriptions.stream(heard)
    else:
        yield transcriptions.response(body, list(heard))


async def _stream(first: Json, rest: AsyncIterator[Json | None]) -> AsyncIterator[str]:
    yield transcriptions.frame(first)
    try:
        async for event in rest:
            yield ": ping\n\n" if event is None else transcriptions.frame(event)
    except ApiError as error:
        yield transcriptions.frame(error.failure.for_openai())


def add_routes(app: FastAPI, host: Host, bridge: JobBridge) -> None:
    @app.post("/v1/audio/transcriptions")
    async def transcribe(client: Request) -> Response:
        body, data, name = await _form(client)
        results = bridge.admit(client, partial(_transcribe, host, body, data, name))
        first = await first_of(results)
        if body.stream:
            return StreamingResponse(_stream(first, results), media_type="text/event-stream")
        await anext(results, None)
        return PlainTextResponse(first) if isinstance(first, str) else json_response(first)
