"""`cutaway ask`: one question, answered as the window would answer it."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cutaway_engine import Engine, Event, Loaded, Request, Sampling, Stats, Token

from .. import catalogue, sampling_defaults
from ..answering import grounding
from ..answering.budget import Budget
from ..answering.changes import Changed
from ..answering.prompt import Prompt
from ..answering.services import Services
from ..answering.turn import Turn
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..documents import citations, indexing
from ..documents.readers import folders
from ..documents.readers.pictures import open_picture
from ..errors import AppError
from ..preferences import Preferences
from ..settings import DEFAULT_PRESET, ChatSettings, Effort, built_in_presets, parse_bias
from ..text import textfile, wording
from .options import AsJson, EngineFlags, takes_engine_flags
from .progress import finish, follow, progress_bar, report_problems, warn, with_progress
from .transcribe import hear_waiting


def attach(services: Services, chat: Chat, roots: list[Path]) -> None:
    index = services.documents.attachments(chat.id, private=True, create=True)
    assert index
    files = [file for root in roots for file in folders.files_in(root)]
    follow(indexing.add_files(index, files, language=services.preferences.scan_language))
    hear_waiting(services.engine, index, roots)
    report_problems(index)
    if not any(file.parts for file in index.files()):
        raise AppError("None of the files could be read, so nothing was asked.")


def embed_if_too_long(services: Services, chat: Chat, request: Request) -> None:
    """Files that fit the window whole need no search, and so no embeddings."""
    engine = services.engine
    attached = services.attachments(chat)
    embedder = services.preferences.embedder
    if not (attached and engine.is_downloaded(embedder)):
        return
    if not grounding.fits_whole(Budget.beside(engine, request), attached):
        follow(indexing.embed(attached, engine, embedder))


def _cannot_see(engine: Engine, model: Loaded) -> str:
    seeing = next((other.id for other in engine.library.installed() if other.sees), catalogue.SMALLEST_THAT_SEES)
    return f"{model.model} cannot see pictures. Use --model {seeing}, or --file for the text in the picture."


def _sampling(recommended: Sampling | None, given: dict[str, Any]) -> Sampling:
    """Greedy takes none of the publisher's values, whose penalties would change the likeliest token."""
    if recommended is None or given.get("temperature") == 0:
        return replace(built_in_presets()[DEFAULT_PRESET], **given)
    return replace(recommended, **given)


def _engine_events(turn: Turn) -> Iterator[Event]:
    """What the turn does before the model writes is shown as progress."""
    events = turn.events()
    first: list[Event] = []
    with progress_bar() as show:
        for event in events:
            if not isinstance(event, Changed):
                first.append(event)
                break
            show(event.activity, event.fraction)
    return chain(first, (event for event in events if not isinstance(event, Changed)))


def _stream(turn: Turn, quietly: bool) -> None:
    for event in with_progress(_engine_events(turn)):
        if isinstance(event, Token) and not quietly:
            print(event.reasoning, end="", file=sys.stderr, flush=True)
            print(event.text, end="", flush=True)
    if not quietly:
        print(flush=True)
        if turn.reply.reasoning[-1:] not in ("", "\n") and not sys.stdout.isatty():
            print(file=sys.stderr)  # or what is said next would join the thought's last line


def _result(chat: Chat, reply: Node) -> dict[str, object]:
    sources = chat.given(reply)
    reading = reply.info.whole
    return {
        "text": reply.content,
        "sources": [
            {"number": source.number, "path": source.path, "location": source.location, "text": source.text}
            for source in sources
        ],
        "queries": [asdict(source.result) for source in sources if source.result],
        "parts": reading.parts if reading else int(bool(sources)),
        "prefill_tokens": sum(part.prefill_tokens for part in (reading, reply.info.stats) if part),
    }


def _cut_short(stats: Stats) -> Iterator[str]:
    if stats.thought_cut == "loop":
        yield "Thinking was cut short, because it kept repeating itself."
    elif stats.thought_cut:
        yield "Thinking was cut short at its budget; --thinking-budget and --max-tokens raise it."
    if stats.ended_in_loop:
        yield "The reply was ended, because it kept repeating itself; --no-escape-loops lets it go on."


def _report(chat: Chat, reply: Node, *, with_figures: bool) -> None:
    sources = chat.given(reply)
    for source in sources:
        for line in source.text.splitlines() if source.result else ():
            warn(line)
    for source in citations.cited(reply.content, sources):
        warn(f"[{source.number}] {source.title}")
    if coverage := citations.coverage(sources, reply.info.unseen):
        warn(coverage)
    if citations.seen_in_part(sources):
        warn("--whole reads all of it.")
    if reply.info.stats:
        for line in _cut_short(reply.info.stats):
            warn(line)
    if reply.status == "length":
        warn(f"The reply reached its limit of {chat.settings.max_tokens:,} tokens; --max-tokens raises it.")
    if with_figures and (stats := reply.info.stats):
        print(wording.figures(stats), *wording.account(stats), sep="\n", file=sys.stderr)


@takes_engine_flags
def ask(
    flags: EngineFlags,
    prompt: Annotated[str, Argument(help="Piped input is added to it.")] = "",
    system: Annotated[str, Option(help="A system prompt.")] = "",
    file: Annotated[list[Path] | None, Option(help="Answer from this file or folder. May be repeated.")] = None,
    collection: Annotated[list[str] | None, Option(help="Answer from this collection. May be repeated.")] = None,
    image: Annotated[
        list[Path] | None, Option(help="Show this picture to a model that sees. May be repeated.")
    ] = None,
    whole: Annotated[bool, Option("--whole", help="Read all of each file, in parts if it must.")] = False,
    max_tokens: int = 4096,
    temperature: Annotated[float | None, Option(help="0 is greedy. Default: the publisher's, or 0.7.")] = None,
    top_k: Annotated[int | None, Option(help="0 is off. Default: the publisher's, or 40.")] = None,
    top_p: Annotated[float | None, Option(help="1 is off. Default: the publisher's, or 0.9.")] = None,
    min_p: Annotated[float | None, Option(help="0 is off. Default: the publisher's, or 0.05.")] = None,
    repetition_penalty: float | None = None,
    presence_penalty: float | None = None,
    frequency_penalty: float | None = None,
    logit_bias: Annotated[str, Option(help="Token ids and their biases, such as 42:-100,7:2.")] = "",
    seed: int | None = None,
    stop: Annotated[list[str] | None, Option(help="End at this text. May be repeated.")] = None,
    think: Annotated[bool | None, Option(help="For models with a switch. Default: the model's own.")] = None,
    reasoning_effort: Annotated[
        Effort | None, Option(help="For models that take one; each gets its nearest.")
    ] = None,
    thinking_budget: Annotated[
        int | None, Option(help="The most tokens to think for. Default: two thirds of --max-tokens.")
    ] = None,
    escape_loops: Annotated[bool, Option(help="Steer a reply that repeats itself another way.")] = True,
    stats: Annotated[bool, Option("--stats", help="Print the reply's figures on stderr.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stream one reply. Reasoning and sources go to stderr."""
    piped = "" if sys.stdin is None or sys.stdin.isatty() else textfile.read(sys.stdin.buffer, "The piped input")
    text = "\n\n".join(part for part in (prompt, piped.rstrip("\n")) if part.strip())
    if not (text or image):
        raise AppError('There is nothing to ask. Give a prompt, as in: cutaway ask "Why is the sky blue?"')
    if whole and not (file or collection):
        raise AppError("--whole reads files to their end. Name one with --file, or a collection with --collection.")
    controls = {
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "repetition_penalty": repetition_penalty,
        "presence_penalty": presence_penalty,
        "frequency_penalty": frequency_penalty,
        "logit_bias": parse_bias(logit_bias),
        "seed": seed,
    }
    given = {name: value for name, value in controls.items() if value is not None}
    settings = ChatSettings(
        system_prompt=system,
        tools=False,
        sampling=_sampling(None, given),
        thinking_budget=thinking_budget,
        escape_loops=escape_loops,
        max_tokens=max_tokens,
        thinking=think,
        reasoning_effort=reasoning_effort,
        collections=tuple(collection or ()),
        stop=tuple(stop or ()),
    )
    chat = Chat(settings=settings, private=True)
    question = chat.add(Node("user", text, pictures=tuple(map(open_picture, image or ()))))
    reply = chat.add(Node("assistant", parent=question.id))

    def adjust(request: Request) -> Request:
        # Its cache is found by its text, and is kept off the disk if it holds a file's.
        return replace(request, chat=None, private=bool(file), top_logprobs=None)

    request = adjust(Prompt.of(chat, [question], settings).request)  # a bad option fails before the model loads
    with flags.idle_engine() as engine, closing(Services(engine, Preferences.load(), warn)) as services:
        for name in settings.collections:
            follow(
                indexing.refresh(services.documents.collection(name), language=services.preferences.scan_language)
            )
        if file:
            attach(services, chat, file)
        model = finish(engine.load(flags.options()))
        recommended = sampling_defaults.recommended(model, request.thinking_switch)
        chat.settings = settings = replace(settings, sampling=_sampling(recommended, given))
        if image and not model.sees:
            raise AppError(_cannot_see(engine, model))
        if not whole:
            embed_if_too_long(services, chat, request)
        if not model.has_template:
            warn("This is a base model, with no chat template: it completes your text.")
        with closing(Store(None)) as store:
            turn = Turn(
                services, store, chat, reply, model.model, settings, whole=whole, rewinds=as_json, adjust=adjust
            )
            _stream(turn, as_json)
        if as_json:
            print(json.dumps(_result(chat, reply)))
        _report(chat, reply, with_figures=stats)
