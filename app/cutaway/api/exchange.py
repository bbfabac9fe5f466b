"""A request on its way through the engine, in whichever format it came. This runs on the request's own thread."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from cutaway_engine import Embedded, Event, Finished, Loaded, Request, Room, Token, TooLongError, Waiting

from .. import sampling_defaults
from ..answering.recall.for_requests import with_recall
from ..protocols import chat_completions, embeddings, files, strict
from ..protocols.rewinds import kept
from ..protocols.wire import Json, ReplyBody, Writer
from .errors import ApiError, explained
from .host import Host, Served
from .job_bridge import BridgedRequest
from .models import ServedModels

Reader = Callable[[Json], ReplyBody]
_SHOWN_CHARACTERS = 200


def _in_turn(requests: Sequence[Request], generate: strict.Generate) -> Iterator[Event]:
    """Several prompts' replies as the samples of one."""
    samples: list[Finished] = []
    prompts = []
    for request in requests:
        for event in generate(request):
            if isinstance(event, Finished):
                prompts.append(event.stats)
                samples += event.samples
            else:
                yield replace(event, sample=event.sample + len(samples)) if isinstance(event, Token) else event
    totals: Json = {
        name: sum(getattr(stats, name) for stats in prompts)
        for name in ("prompt_tokens", "reused_tokens", "prefill_tokens")
    }
    yield replace(samples[0], others=tuple(samples[1:]), stats=replace(prompts[0], **totals))


class Exchanges:
    """Runs requests for one host."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.models = ServedModels(host)

    def _as_guests(self, body: ReplyBody, bridged: BridgedRequest) -> list[Request]:
        with files.stopped_by(bridged.cancel):
            requests = body.requests()
        return [
            replace(request, guest=True, private=not self.host.keeps_caches, client=bridged.program)
            for request in requests
        ]

    def _room(self, request: Request, bridged: BridgedRequest) -> Room:
        [room] = bridged.follow(self.host.engine.measure(request))
        assert isinstance(room, Room)
        return room

    def _prompt_tokens(self, request: Request, bridged: BridgedRequest) -> int:
        """Counted before it is submitted, so that a prompt that is too long is told at once, and with a status."""
        if request.rotates:
            return 0
        room = self._room(request, bridged)
        if room.left < 0:
            raise TooLongError.of_prompt(room.prompt, room.prompt + room.left)
        return room.prompt

    def _for_model(self, request: Request, body: ReplyBody, model: Loaded) -> Request:
        sampling = body.sampling(sampling_defaults.recommended(model, request.thinking_switch))
        request = replace(request, sampling=sampling, rewinds=not body.stream)
        recalls = isinstance(body, chat_completions.ChatCompletionsBody) and body.recall
        return with_recall(self.host.engine, request) if recalls else request

    def _generate(self, request: Request, served: Served, bridged: BridgedRequest) -> Iterator[Event]:
        """The host is told of each event, and of each change of state."""
        host = self.host
        try:
            for event in bridged.follow(host.engine.generate(request)):
                host.watch(request, event)
                if isinstance(event, Finished):
                    if event.reason == "cancelled":  # it ends in an error
                        continue
                elif (state := "Waiting" if isinstance(event, Waiting) else "Answering") != served.state:
                    host.note(served := replace(served, state=state))
                yield event
        finally:
            host.watch(request, None)

    def _events(
        self, body: ReplyBody, requests: Sequence[Request], served: Served, bridged: BridgedRequest
    ) -> Iterator[Event]:
        def generate(request: Request) -> Iterable[Event]:
            events = self._generate(request, served, bridged)
            return events if body.stream else kept(events)

        return _in_turn(requests, partial(strict.events_of, strict=body.strict_tools(), generate=generate))

    def answer(
        self, route: str, read: Reader, data: Json, bridged: BridgedRequest
    ) -> Iterator[Writer | list[Json] | Json]:
        """The writer, and then a stream's events in lists; or else only the whole answer.

        The first list, which may be empty, says that the engine has accepted the request.
        """
        host = self.host
        served = Served(route, bridged.program)
        try:
            if host.rotates and data.get("truncation") is None:
                data = data | {"truncation": "auto"}
            body = read(data)
            requests = self._as_guests(body, bridged)
            host.note(served := replace(served, question=requests[0].messages[-1].content[:_SHOWN_CHARACTERS]))
            with self.models.holding(body.model, bridged) as model:
                requests = [self._for_model(request, body, model) for request in requests]
                prompt_tokens = sum(self._prompt_tokens(request, bridged) for request in requests)
                writer = body.writer(model.model, prompt_tokens, requests[0].sampling)
                if body.stream:
                    yield writer
                for number, event in enumerate(self._events(body, requests, served, bridged)):
                    if isinstance(event, Finished):
                        host.note(replace(served, state="Answered", stats=event.stats))
                    written = list(writer.of(event))
                    if body.stream and (written or not number):
                        yield written
            if not body.stream:
                yield writer.whole()
        except Exception as error:
            refusal = explained(error)
            state = "The client left" if bridged.cancel.stopped else f"Refused ({refusal.failure.status})"
            host.note(replace(served, state=state))
            raise refusal from None

    def count_tokens(self, read: Reader, data: Json, bridged: BridgedRequest) -> Iterator[Json]:
        body = read(data)
        [request] = self._as_guests(body, bridged)
        with self.models.holding(body.model, bridged):
            room = self._room(request, bridged)
        yield body.counted(room.prompt)

    def embed(self, data: Json, write: embeddings.Write, bridged: BridgedRequest) -> Iterator[Json]:
        body = embeddings.read(data)
        engine = self.host.engine
        model = self.host.embedder()
        name = body.model.removesuffix(":latest")
        if "/" in name and name not in (model, self.models.in_use):  # any other name stands for the one in use
            if not engine.is_downloaded(name):
                raise ApiError(404, f"{name} is not on this machine. Use {model}.", "model_not_found")
            model = name
        elif not engine.is_downloaded(model):
            list(bridged.follow(engine.prepare_encoder(model)))
        [embedded] = bridged.follow(engine.embed(model, body.input, guest=True, client=bridged.program))
        assert isinstance(embedded, Embedded)
        yield write(body, model, embedded)
