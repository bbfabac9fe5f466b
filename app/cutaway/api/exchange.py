"""One request on its way through the engine, in whichever format it came. This runs on the request's own thread."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace

from cutaway_engine import Embedded, Event, Finished, Loaded, Request, Room, TooLongError, Waiting

from .. import sampling_defaults
from ..answering.recall.for_requests import with_recall
from ..protocols import chat_completions, embeddings, files, messages
from ..protocols.rewinds import kept
from ..protocols.wire import Json, ReplyBody, Writer
from .errors import ApiError, explained
from .host import Host, Served
from .job_bridge import BridgedRequest

Reader = Callable[[Json], ReplyBody]
_SHOWN_CHARACTERS = 200


def _as_guest(body: ReplyBody, bridged: BridgedRequest) -> Request:
    with files.stopped_by(bridged.cancel):
        request = body.request()
    # Private: nobody could find these conversations to delete their caches.
    return replace(request, guest=True, private=True, client=bridged.program)


def _model(host: Host, bridged: BridgedRequest) -> Loaded:
    host.wake()
    [model] = bridged.follow(host.engine.loaded())
    assert isinstance(model, Loaded)
    return model


def _room(host: Host, request: Request, bridged: BridgedRequest) -> Room:
    [room] = bridged.follow(host.engine.measure(request))
    assert isinstance(room, Room)
    return room


def _prompt_tokens(host: Host, request: Request, bridged: BridgedRequest) -> int:
    """Counted before it is submitted, so that a prompt that is too long is told at once, and with a status."""
    room = _room(host, request, bridged)
    if room.left < 0:
        raise TooLongError.of_prompt(room.prompt, room.prompt + room.left)
    return room.prompt


def _events(host: Host, request: Request, served: Served, bridged: BridgedRequest) -> Generator[Event]:
    """The reply's events, with the host told of each, and of each change of state."""
    try:
        for event in bridged.follow(host.engine.generate(request)):
            host.watch(request, event)
            if isinstance(event, Finished):
                if event.reason == "cancelled":
                    continue
                host.note(replace(served, state="Answered", stats=event.stats))
            elif (state := "Waiting" if isinstance(event, Waiting) else "Answering") != served.state:
                host.note(served := replace(served, state=state))
            yield event
    finally:
        host.watch(request, None)


def answer(
    host: Host, route: str, read: Reader, data: Json, bridged: BridgedRequest
) -> Iterator[Writer | list[Json] | Json]:
    """The writer, and then a stream's events in lists; or else only the whole answer.

    The first list, which may be empty, says that the engine has accepted the request.
    """
    served = Served(route, bridged.program)
    try:
        if host.rotates and data.get("truncation") is None:
            data = data | {"truncation": "auto"}
        body = read(data)
        request = _as_guest(body, bridged)
        host.note(served := replace(served, question=request.messages[-1].content[:_SHOWN_CHARACTERS]))
        model = _model(host, bridged)
        sampling = body.sampling(sampling_defaults.recommended(model, request.thinking_switch))
        request = replace(request, sampling=sampling, rewinds=not body.stream)
        if isinstance(body, chat_completions.ChatCompletionsBody) and body.recall:
            request = with_recall(host.engine, request)
        writer = body.writer(model.model, 0 if request.rotates else _prompt_tokens(host, request, bridged))
        if body.stream:
            yield writer
        with closing(_events(host, request, served, bridged)) as events:
            for number, event in enumerate(events if body.stream else kept(events)):
                written = list(writer.of(event))
                if body.stream and (written or not number):
                    yield written
        if not body.stream:
            yield writer.whole()
    except Exception as error:
        refusal = explained(error)
        host.note(
            replace(
                served, state="The client left" if bridged.cancel.stopped else f"Refused ({refusal.failure.status})"
            )
        )
        raise refusal from None


def count_tokens(host: Host, data: Json, bridged: BridgedRequest) -> Iterator[Json]:
    request = _as_guest(messages.read(data), bridged)
    _model(host, bridged)
    yield {"input_tokens": _room(host, request, bridged).prompt}


def embed(host: Host, data: Json, bridged: BridgedRequest) -> Iterator[Json]:
    body = embeddings.read(data)
    model = host.embedder()
    if "/" in body.model and body.model not in (model, host.model()):  # any other name stands for the one in use
        model = body.model
        if not host.engine.is_downloaded(model):
            raise ApiError(404, f"{model} is not on this machine. Use {host.embedder()}.", "model_not_found")
    elif not host.engine.is_downloaded(model):
        list(bridged.follow(host.engine.prepare_encoder(model)))
    [embedded] = bridged.follow(host.engine.embed(model, body.input, guest=True, client=bridged.program))
    assert isinstance(embedded, Embedded)
    yield embeddings.response(body, model, embedded)
