"""The OpenAI-compatible routes."""

import json
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import Response, StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cutaway_engine import Embedded, Finished, Loaded, Token

from ..answering.recall.for_requests import with_recall
from ..protocols import chat_completions, embeddings
from .auth import ApiError
from .host import Host
from .job_bridge import BridgedRequest, JobBridge

MAX_BODY_BYTES = 8_000_000


async def _body(client: Request) -> dict[str, Any]:
    data = bytearray()
    too_large = ApiError(413, f"A request may be {MAX_BODY_BYTES // 10**6} MB. Send less at a time.")
    if int(client.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    try:
        async for block in client.stream():
            data += block
            if len(data) > MAX_BODY_BYTES:
                raise too_large
        body = json.loads(data)
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise ApiError(400, f"The body is not valid JSON ({error}).") from None
    if not isinstance(body, dict):
        raise ApiError(400, "The body must be a JSON object.")
    return body


def _json(value: object) -> Response:
    return Response(json.dumps(value), media_type="application/json")


async def _stream(first: object, rest: AsyncIterator[Any]) -> AsyncIterator[str]:
    yield f"data: {json.dumps(first)}\n\n"
    try:
        async for chunk in rest:
            yield f"data: {json.dumps(chunk)}\n\n"
    except ApiError as error:
        yield f"data: {json.dumps(error.body)}\n\n"
    yield "data: [DONE]\n\n"


def _answer(host: Host, data: dict[str, Any], bridged: BridgedRequest) -> Iterator[dict[str, Any]]:
    body = chat_completions.read(data)
    # Private: nobody could find these conversations to delete their caches.
    request = replace(body.request(), guest=True, private=True)
    host.wake()
    [model] = bridged.follow(host.engine.loaded())
    assert isinstance(model, Loaded)
    request = with_recall(host.engine, request) if body.recall else request
    chunks = chat_completions.Chunks(model.model, request.n, with_usage=body.stream_options.include_usage)
    tokens = []
    try:
        for event in bridged.follow(host.engine.generate(request)):
            host.watch(request, event)
            if isinstance(event, Finished) and event.reason == "cancelled":
                continue
            if body.stream:
                yield from chunks.of(event)
            elif isinstance(event, Token):
                tokens.append(event)
            elif isinstance(event, Finished):
                yield chat_completions.completion(model.model, event, tokens)
    finally:
        host.watch(request, None)


def _embed(host: Host, data: dict[str, Any], bridged: BridgedRequest) -> Iterator[dict[str, Any]]:
    body = embeddings.read(data)
    model = host.embedder()
    if "/" in body.model and body.model not in (model, host.model()):  # any other name stands for the one in use
        model = body.model
        if not host.engine.is_downloaded(model):
            raise ApiError(404, f"{model} is not on this machine. Use {host.embedder()}.", "model_not_found")
    elif not host.engine.is_downloaded(model):
        list(bridged.follow(host.engine.prepare_encoder(model)))
    [embedded] = bridged.follow(host.engine.embed(model, body.input, guest=True))
    assert isinstance(embedded, Embedded)
    yield embeddings.response(body, model, embedded)


def build(host: Host, bridge: JobBridge) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    started = int(time.time())

    @app.exception_handler(ApiError)
    async def refuse(_: Request, error: ApiError) -> Response:
        return error.response()

    @app.exception_handler(HTTPException)
    async def misdirected(_: Request, error: HTTPException) -> Response:
        routes = "GET /v1/models, POST /v1/chat/completions and POST /v1/embeddings"
        return ApiError(error.status_code, f"{error.detail}. The routes are {routes}.").response()

    def listed() -> list[dict[str, Any]]:
        names = [host.model(), *filter(host.engine.is_downloaded, [host.embedder()])]
        return [{"id": name, "object": "model", "created": started, "owned_by": "cutaway"} for name in names]

    @app.get("/v1/models")
    async def models() -> Response:
        return _json({"object": "list", "data": listed()})

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> Response:
        if not name:
            return await models()
        if found := [entry for entry in listed() if entry["id"] == name]:
            return _json(found[0])
        raise ApiError(404, f"{name} is not being served. /v1/models lists what is.", "model_not_found")

    @app.post("/v1/chat/completions")
    async def chat(client: Request) -> Response:
        body = await _body(client)
        results = bridge.admit(client, lambda bridged: _answer(host, body, bridged))
        first = await anext(results)  # so that a refusal still has its status
        if first["object"] == "chat.completion.chunk":
            return StreamingResponse(_stream(first, results), media_type="text/event-stream")
        await anext(results, None)  # its place in the queue is free before the client hears
        return _json(first)

    @app.post("/v1/embeddings")
    async def embed(client: Request) -> Response:
        body = await _body(client)
        [result] = [item async for item in bridge.admit(client, lambda bridged: _embed(host, body, bridged))]
        return _json(result)

    return app
