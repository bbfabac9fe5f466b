"""The routes, and the HTTP around them."""

import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import Response, StreamingResponse
from starlette.exceptions import HTTPException

from cutaway_engine import RequestError

from ..protocols import chat_completions, completions, messages, responses
from ..protocols.wire import Json, Writer
from . import audio, exchange
from .bodies import json_of, json_response
from .errors import ApiError, explained
from .host import Host
from .job_bridge import JobBridge, first_of

_READERS: dict[str, exchange.Reader] = {
    "/v1/chat/completions": chat_completions.read,
    "/v1/completions": completions.read,
    "/v1/messages": messages.read,
    "/v1/responses": responses.read,
}


async def _stream(writer: Writer, first: list[Json], rest: AsyncIterator[list[Json] | None]) -> AsyncIterator[str]:
    yield "".join(map(writer.frame, [*writer.opening(), *first]))
    try:
        async for events in rest:
            yield writer.ping() if events is None else "".join(map(writer.frame, events))
    except ApiError as error:
        yield writer.frame(writer.failure(error.failure))
    yield writer.closing


async def _respond(results: AsyncIterator[Any]) -> Response:
    first = await first_of(results)
    if isinstance(first, Writer):
        # The headers wait for the engine's first word, or one silence, so that its refusals still have a status.
        events = await anext(results) or []
        return StreamingResponse(_stream(first, events, results), media_type="text/event-stream")
    await anext(results, None)  # its place is free before the client hears
    return json_response(first)


def _as_failed_stream(body: Json, model: str, error: ApiError) -> Response:
    writer = responses.read(body).writer(model, 0)
    events = [*writer.opening(), writer.failure(error.failure)]
    return Response("".join(map(writer.frame, events)), media_type="text/event-stream")


def build(host: Host, bridge: JobBridge) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    started = int(time.time())

    @app.exception_handler(ApiError)
    @app.exception_handler(RequestError)
    async def refuse(client: Request, error: Exception) -> Response:
        return explained(error).response(client.url.path)

    @app.exception_handler(HTTPException)
    async def misdirected(client: Request, error: HTTPException) -> Response:
        routes = f"GET /v1/models, and POST {', '.join(_READERS)}, /v1/embeddings and /v1/audio/transcriptions"
        return ApiError(error.status_code, f"{error.detail}. The routes are {routes}.").response(client.url.path)

    def listed() -> list[dict[str, Any]]:
        names = [host.model(), *filter(host.engine.is_downloaded, [host.embedder()])]
        for_openai = {"object": "model", "created": started, "owned_by": "cutaway"}
        for_anthropic = {"type": "model", "created_at": datetime.fromtimestamp(started, UTC).isoformat()}
        return [{"id": name, "display_name": name, **for_openai, **for_anthropic} for name in names]

    @app.get("/v1/models")
    async def models() -> Response:
        return json_response({"object": "list", "data": listed(), "has_more": False})

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> Response:
        if not name:
            return await models()
        if found := [entry for entry in listed() if entry["id"] == name]:
            return json_response(found[0])
        raise ApiError(404, f"{name} is not being served. /v1/models lists what is.", "model_not_found")

    @app.post("/v1/chat/completions")
    @app.post("/v1/completions")
    @app.post("/v1/messages")
    @app.post("/v1/responses")
    async def reply(client: Request) -> Response:
        body = await json_of(client)
        route = client.url.path
        try:
            return await _respond(
                bridge.admit(client, partial(exchange.answer, host, route, _READERS[route], body))
            )
        except ApiError as error:
            # Codex, which sends this header, shortens its history only if it is told so inside a stream.
            is_codex = route == "/v1/responses" and "originator" in client.headers and body.get("stream")
            if is_codex and error.failure.code == "context_length_exceeded":
                return _as_failed_stream(body, host.model(), error)
            raise

    @app.post("/v1/messages/count_tokens")
    async def count_tokens(client: Request) -> Response:
        return await _respond(bridge.admit(client, partial(exchange.count_tokens, host, await json_of(client))))

    @app.post("/v1/embeddings")
    async def embed(client: Request) -> Response:
        return await _respond(bridge.admit(client, partial(exchange.embed, host, await json_of(client))))

    @app.api_route("/v1/responses/{rest:path}", methods=["GET", "POST", "DELETE"])
    async def stored(rest: str) -> Response:
        raise ApiError(404, responses.NOT_STORED)

    audio.add_routes(app, host, bridge)
    return app
