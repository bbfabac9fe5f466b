"""OpenAI's and Anthropic's routes, and the app that holds all the routes."""

from functools import partial
from typing import Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.routing import Route

from cutaway_engine import RequestError

from ..protocols import chat_completions, completions, embeddings, messages, responses
from ..protocols.wire import Json
from . import audio, ollama_routes
from .bodies import json_of, json_response
from .errors import ApiError, explained
from .exchange import Exchanges, Reader
from .host import Host
from .job_bridge import JobBridge
from .responding import respond


def _page(entries: list[Json], has_more: bool = False) -> Response:
    ends = {"first_id": entries[0]["id"] if entries else None, "last_id": entries[-1]["id"] if entries else None}
    return json_response({"object": "list", "data": entries, "has_more": has_more, **ends})


def _add_model_routes(app: FastAPI, exchanges: Exchanges) -> None:
    models = exchanges.models

    @app.get("/v1/models")
    @app.get("/v1/models/", include_in_schema=False)
    def listed() -> Response:
        return _page([models.card(name).entry() for name in models.names()])

    @app.get("/v1/models/{name:path}")
    def one(name: str) -> Response:
        if name not in models.names():
            raise ApiError(404, f"{name} is not being served. /v1/models lists what is.", "model_not_found")
        return json_response(models.card(name).entry())


def _add_memory_routes(app: FastAPI, memory: responses.ResponseMemory) -> None:
    @app.get("/v1/responses/{name}")
    async def remembered(name: str, stream: bool = False) -> Response:
        if stream:
            raise ApiError(400, "stream is not offered for a response that has ended. Ask for it whole.")
        return json_response(memory.get(name).response)

    @app.delete("/v1/responses/{name}")
    async def forget(name: str) -> Response:
        memory.delete(name)
        return json_response({"id": name, "object": "response", "deleted": True})

    @app.get("/v1/responses/{name}/input_items")
    async def given(
        name: str, order: Literal["asc", "desc"] = "desc", after: str = "", limit: int = 20
    ) -> Response:
        items = list(map(responses.in_full, memory.get(name).given))[:: 1 if order == "asc" else -1]
        start = next((place + 1 for place, item in enumerate(items) if item["id"] == after), 0)
        return _page(items[start : start + limit], start + limit < len(items))


def _add_reply_routes(app: FastAPI, exchanges: Exchanges, bridge: JobBridge) -> None:
    memory = responses.ResponseMemory()
    readers: dict[str, Reader] = {
        "/v1/chat/completions": chat_completions.read,
        "/v1/completions": completions.read,
        "/v1/messages": messages.read,
        "/v1/responses": partial(responses.read, memory),
    }

    def as_failed_stream(body: Json, error: ApiError) -> Response:
        asked = responses.read(memory, body)
        writer = asked.writer(exchanges.models.in_use, 0, asked.sampling())
        events = [*writer.opening(), writer.failure(error.failure)]
        return Response("".join(map(writer.frame, events)), media_type=writer.media_type)

    async def reply(client: Request) -> Response:
        body = await json_of(client)
        route = client.url.path
        try:
            return await respond(bridge.admit(client, partial(exchanges.answer, route, readers[route], body)))
        except ApiError as error:
            # Codex, which sends this header, shortens its history only if it is told so inside a stream.
            is_codex = route == "/v1/responses" and "originator" in client.headers and body.get("stream")
            if is_codex and error.failure.code == "context_length_exceeded":
                return as_failed_stream(body, error)
            raise

    async def count_tokens(client: Request) -> Response:
        read = readers[client.url.path.rpartition("/")[0]]
        return await respond(bridge.admit(client, partial(exchanges.count_tokens, read, await json_of(client))))

    for route in readers:
        app.post(route)(reply)
    for route in ("/v1/messages/count_tokens", "/v1/responses/input_tokens"):
        app.post(route)(count_tokens)
    _add_memory_routes(app, memory)

    @app.post("/v1/embeddings")
    async def embed(client: Request) -> Response:
        return await respond(
            bridge.admit(client, partial(exchanges.embed, await json_of(client), embeddings.response))
        )

    @app.post("/v1/responses/compact", include_in_schema=False)
    async def compact() -> Response:
        raise ApiError(404, "Compaction is not offered. Shorten the history, or set truncation to auto.")


def build(host: Host, bridge: JobBridge) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.exception_handler(ApiError)
    @app.exception_handler(RequestError)
    async def refuse(client: Request, error: Exception) -> Response:
        return explained(error).response(client.url.path)

    @app.exception_handler(RequestValidationError)
    async def misspelt(client: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return ApiError(400, f"{first['loc'][-1]}: {first['msg']}.").response(client.url.path)

    @app.exception_handler(HTTPException)
    async def misdirected(client: Request, error: HTTPException) -> Response:
        paths = (route.path for route in app.routes if isinstance(route, Route) and route.include_in_schema)
        routes = ", ".join(path for path in dict.fromkeys(paths) if "{" not in path)
        return ApiError(error.status_code, f"{error.detail}. The routes are {routes}.").response(client.url.path)

    exchanges = Exchanges(host)
    _add_model_routes(app, exchanges)
    _add_reply_routes(app, exchanges, bridge)
    audio.add_routes(app, host, bridge)
    ollama_routes.add_routes(app, exchanges, bridge)
    return app
