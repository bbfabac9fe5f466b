"""From what a request's thread yields to an HTTP response, whole or as a stream."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi.responses import Response, StreamingResponse

from ..protocols.wire import Json, Writer
from .bodies import json_response
from .errors import ApiError
from .job_bridge import first_of


async def _stream(writer: Writer, first: list[Json], rest: AsyncIterator[list[Json] | None]) -> AsyncIterator[str]:
    yield "".join(map(writer.frame, [*writer.opening(), *first]))
    try:
        async for events in rest:
            yield writer.ping() if events is None else "".join(map(writer.frame, events))
    except ApiError as error:
        yield writer.frame(writer.failure(error.failure))
    yield writer.closing


async def respond(results: AsyncIterator[Any]) -> Response:
    first = await first_of(results)
    if isinstance(first, Writer):
        # The headers wait for the engine's first word, or one silence, so that its refusals still have a status.
        events = await anext(results) or []
        return StreamingResponse(_stream(first, events, results), media_type=first.media_type)
    await anext(results, None)  # its place is free before the client hears
    return json_response(first)
