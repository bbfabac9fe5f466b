"""Ollama's routes."""

from collections.abc import Iterator
from functools import partial

from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse, Response

from ..protocols import embeddings, ollama
from ..protocols.wire import Json
from .bodies import json_of, json_response
from .errors import ApiError
from .exchange import Exchanges
from .job_bridge import BridgedRequest, JobBridge
from .responding import respond

_READERS = {"/api/chat": ollama.read_chat, "/api/generate": ollama.read_generate}


def add_routes(app: FastAPI, exchanges: Exchanges, bridge: JobBridge) -> None:
    models = exchanges.models
    engine = exchanges.host.engine

    @app.api_route("/", methods=["GET", "HEAD"])
    async def greet() -> Response:
        return PlainTextResponse("Ollama is running")  # some clients look for these very words

    @app.get("/api/version")
    async def version() -> Response:
        return json_response({"version": ollama.VERSION})

    @app.get("/api/tags")
    def tags() -> Response:
        return json_response({"models": [ollama.listed(models.card(name)) for name in models.names()]})

    @app.get("/api/ps")
    def running() -> Response:
        loaded = engine.in_memory
        return json_response({"models": [ollama.running(models.card(loaded.model), loaded)] if loaded else []})

    @app.post("/api/show")
    async def show(client: Request) -> Response:
        body = await json_of(client)
        name = str(body.get("model") or body.get("name") or "").removesuffix(":latest")

        def shown(_: BridgedRequest) -> Iterator[Json]:
            model = name if name == exchanges.host.embedder() else models.named(name) or models.in_use
            yield ollama.shown(models.card(model))

        return await respond(bridge.admit(client, shown))

    @app.post("/api/chat")
    @app.post("/api/generate")
    async def reply(client: Request) -> Response:
        body = await json_of(client)
        route = client.url.path

        def load(bridged: BridgedRequest) -> Iterator[Json]:
            with models.holding(str(body.get("model") or ""), bridged) as model:
                yield ollama.loaded(model.model, is_chat=route == "/api/chat")

        is_empty = not any(map(body.get, ("messages", "prompt", "images", "suffix")))
        return await respond(
            bridge.admit(client, load if is_empty else partial(exchanges.answer, route, _READERS[route], body))
        )

    @app.post("/api/embed")
    async def embed(client: Request) -> Response:
        return await respond(
            bridge.admit(client, partial(exchanges.embed, await json_of(client), embeddings.for_ollama))
        )

    @app.post("/api/embeddings")
    async def embed_one(client: Request) -> Response:
        body = await json_of(client)
        body["input"] = body.pop("prompt", None)
        return await respond(bridge.admit(client, partial(exchanges.embed, body, embeddings.one_for_ollama)))

    @app.post("/api/pull", include_in_schema=False)
    async def pull() -> Response:
        raise ApiError(
            400, "A request cannot download a model. Use Cutaway's model library, or “cutaway models get”."
        )
