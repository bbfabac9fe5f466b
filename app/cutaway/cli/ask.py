import sys
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cutaway_engine import Token

from ..answering import grounding
from ..answering.request import build_request
from ..answering.services import Services
from ..chats.tree import Chat, Node
from ..documents import citations, indexing, reading
from ..errors import AppError
from ..settings import ChatSettings, Preferences, parse_bias
from ..text import textfile, wording
from .docs import follow, report_problems
from .options import EngineFlags, takes_engine_flags
from .progress import finish, printable, with_progress


def _attach(services: Services, chat: Chat, roots: list[Path]) -> None:
    index = services.documents.attachments(chat.id, private=True, create=True)
    assert index
    follow(indexing.add_files(index, [file for root in roots for file in reading.files_in(root)]))
    report_problems(index)
    if not any(file.parts for file in index.files()):
        raise AppError("None of the files could be read, so nothing was asked.")


def _ground(services: Services, chat: Chat, reply: Node) -> None:
    engine = services.engine
    path = chat.path(reply.parent)
    attached = services.attachments(chat)
    search = partial(services.search, chat)
    space = grounding.Space.beside(engine, build_request(chat, path, chat.settings))
    added, _ = grounding.gather(space, path, attached, search)
    in_part = attached and sum(file.parts for file in attached.files()) > len(added)
    if attached and in_part and engine.is_downloaded(embedder := services.preferences.embedder):
        follow(indexing.embed(attached, engine, embedder))
        added, _ = grounding.gather(space, path, attached, search)
    reply.info = grounding.record(added, [], attached, chat.settings.collections)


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
    think: Annotated[bool, Option(help="For models with a thinking switch.")] = True,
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
    settings = ChatSettings(system_prompt=system)
    sampling = replace(settings.sampling, **{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
    settings = replace(
        settings, sampling=sampling, max_tokens=max_tokens, thinking=think, collections=tuple(collection or ())
    )
    chat = Chat(settings=settings, private=True)
    question = chat.add(Node("user", text))
    reply = chat.add(Node("assistant", parent=question.id))
    build_request(chat, [question], settings)  # a bad option fails before the model loads
    with flags.idle_engine() as engine, closing(Services(engine, Preferences.load())) as services:
        for name in settings.collections:
            follow(indexing.refresh(services.documents.collection(name)))
        if file:
            _attach(services, chat, file)
        model = finish(engine.load(flags.options()))
        if file or collection:
            _ground(services, chat, reply)
        request = build_request(chat, [question], settings, reply=reply)
        request = replace(request, stop=tuple(stop or ()), chat=None, private=bool(file))
        if not model.has_template:
            print("This is a base model, with no chat template: it completes your text.", file=sys.stderr)
        job = engine.generate(request)
        for event in with_progress(job):
            if isinstance(event, Token):
                print(event.reasoning, end="", file=sys.stderr, flush=True)
                print(event.text, end="", flush=True)
        print(flush=True)
        if sources := chat.given(reply):
            cited = citations.cited(job.result().text, sources)
            sys.stderr.writelines(f"[{source.number}] {printable(source.title)}\n" for source in cited)
        if file or collection:
            print(printable(citations.coverage(sources, reply.info["unseen"])), file=sys.stderr)
        if job.result().reason == "length":
            print(f"The reply reached its limit of {max_tokens:,} tokens; --max-tokens raises it.", file=sys.stderr)
        if stats:
            figures = asdict(job.result().stats)
            print(wording.figures(figures), *wording.account(figures), sep="\n", file=sys.stderr)
