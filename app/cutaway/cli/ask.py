"""`cutaway ask`: one question, answered as the window would answer it."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cutaway_engine import Request, Token

from ..answering import grounding
from ..answering.request import build_request
from ..answering.services import Services
from ..answering.turn import Changed, Turn
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..documents import citations, indexing
from ..documents.readers import reading
from ..errors import AppError
from ..preferences import Preferences
from ..settings import ChatSettings, Effort, parse_bias
from ..text import textfile, wording
from .options import EngineFlags, takes_engine_flags
from .progress import finish, follow, report_problems, warn, with_progress


def _attach(services: Services, chat: Chat, roots: list[Path]) -> None:
    index = services.documents.attachments(chat.id, private=True, create=True)
    assert index
    follow(indexing.add_files(index, [file for root in roots for file in reading.files_in(root)]))
    report_problems(index)
    if not any(file.parts for file in index.files()):
        raise AppError("None of the files could be read, so nothing was asked.")


def _embed_if_too_long(services: Services, chat: Chat, request: Request) -> None:
    """Files that fit the window whole need no search, and so no embeddings."""
    engine = services.engine
    attached = services.attachments(chat)
    embedder = services.preferences.embedder
    if not (attached and engine.is_downloaded(embedder)):
        return
    if not grounding.fits_whole(grounding.Space.beside(engine, request), attached):
        follow(indexing.embed(attached, engine, embedder))


def _stream(turn: Turn) -> None:
    for event in with_progress(event for event in turn.events() if not isinstance(event, Changed)):
        if isinstance(event, Token):
            print(event.reasoning, end="", file=sys.stderr, flush=True)
            print(event.text, end="", flush=True)
    print(flush=True)


def _report(chat: Chat, reply: Node, *, with_figures: bool) -> None:
    sources = chat.given(reply)
    for source in citations.cited(reply.content, sources):
        warn(f"[{source.number}] {source.title}")
    if coverage := citations.coverage(sources, reply.info.unseen):
        warn(coverage)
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
    max_tokens: int = 4096,
    temperature: Annotated[float | None, Option(help="0 is greedy. Default: 0.7.")] = None,
    top_k: Annotated[int | None, Option(help="0 is off. Default: 40.")] = None,
    top_p: Annotated[float | None, Option(help="1 is off. Default: 0.9.")] = None,
    min_p: Annotated[float | None, Option(help="0 is off. Default: 0.05.")] = None,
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
    stats: Annotated[bool, Option("--stats", help="Print the reply's figures on stderr.")] = False,
) -> None:
    """Stream one reply. Reasoning and sources go to stderr."""
    piped = "" if sys.stdin is None or sys.stdin.isatty() else textfile.read(sys.stdin.buffer, "The piped input")
    text = "\n\n".join(part for part in (prompt, piped.rstrip("\n")) if part.strip())
    if not text:
        raise AppError('There is nothing to ask. Give a prompt, as in: cutaway ask "Why is the sky blue?"')
    given = {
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
    settings = ChatSettings(system_prompt=system, tools=False)
    sampling = replace(settings.sampling, **{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
    settings = replace(
        settings,
        sampling=sampling,
        max_tokens=max_tokens,
        thinking=think,
        reasoning_effort=reasoning_effort,
        collections=tuple(collection or ()),
    )
    chat = Chat(settings=settings, private=True)
    question = chat.add(Node("user", text))
    reply = chat.add(Node("assistant", parent=question.id))

    def adjust(request: Request) -> Request:
        # Its cache is found by its text, and is kept off the disk if it holds a file's.
        return replace(request, stop=tuple(stop or ()), chat=None, private=bool(file), top_logprobs=None)

    request = adjust(build_request(chat, [question], settings))  # a bad option fails before the model loads
    with flags.idle_engine() as engine, closing(Services(engine, Preferences.load(), warn)) as services:
        for name in settings.collections:
            follow(indexing.refresh(services.documents.collection(name)))
        if file:
            _attach(services, chat, file)
        model = finish(engine.load(flags.options()))
        _embed_if_too_long(services, chat, request)
        if not model.has_template:
            warn("This is a base model, with no chat template: it completes your text.")
        with closing(Store(None)) as store:
            _stream(Turn(services, store, chat, reply, model.model, settings, adjust=adjust))
        _report(chat, reply, with_figures=stats)
