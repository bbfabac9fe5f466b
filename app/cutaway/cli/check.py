"""`cutaway check`: an answer, and whether the model gives it again."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cutaway_engine import Engine, EngineError, RequestError, Sampling

from ..answering.checking.checker import SAMPLES, Checker
from ..answering.checking.meaning import EMBEDDER
from ..answering.checking.remarks import BY_SPELLING, headline, remarks_on, title_of
from ..answering.prompt import Prompt
from ..answering.services import Services
from ..answering.turn import Turn
from ..chats.check import OWN, AnswerCheck
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..preferences import Preferences
from ..settings import ChatSettings
from .ask import attach, embed_if_too_long
from .options import AsJson, EngineFlags, given_or_piped, takes_engine_flags
from .progress import finish, follow, printable, warn


def _fetch_embedder(engine: Engine) -> None:
    if not engine.is_downloaded(EMBEDDER):
        try:
            finish(engine.prepare_encoder(EMBEDDER))
        except EngineError as error:  # the check can do without it
            warn(f"{EMBEDDER} could not be fetched. {error}")
            warn(BY_SPELLING)


def _answer(services: Services, chat: Chat, model: str, text: str) -> Node:
    """Each question is the chat's first."""
    chat.nodes = {}
    reply = chat.add(Node("assistant", parent=chat.add(Node("user", text)).id))
    embed_if_too_long(services, chat, Prompt.of(chat, chat.path()[:1], chat.settings).request)
    with closing(Store(None)) as store:
        for _ in Turn(services, store, chat, reply, model, chat.settings).events():
            pass
    return reply


def _result(chat: Chat, reply: Node, check: AnswerCheck) -> dict[str, Any]:
    sources = {source.number: {"path": source.path, "location": source.location} for source in chat.given(reply)}
    return {
        "answer": reply.content,
        "kind": "writing" if check.is_writing else "refusal" if check.declines else "claims",
        "compared_by": "spelling" if check.by_spelling else "meaning",
        "consistency": check.consistency,
        "samples": [sample.text for sample in check.samples],
        "groups": [sample.group for sample in check.samples],
        "sentences": [
            {
                "text": reply.content[sentence.start : sentence.end],
                "support": sentence.support,
                "doubted": sentence.doubted,
                "mark": sentence.mark or None,
                "basis": sentence.basis or None,
                "source": sources.get(sentence.source),
            }
            for sentence in check.sentences
        ],
    }


def _show(chat: Chat, reply: Node, check: AnswerCheck) -> None:
    summary = [headline(check, chat.given(reply)), *([check.score()] if check.is_scored else [])]
    print(reply.content, printable(". ".join(summary) + "."), sep="\n\n")
    for sentence in check.sentences:
        if remarks := remarks_on(chat, reply, check, sentence):
            print(printable(f"  “{reply.content[sentence.start : sentence.end]}” {remarks}"))
    for sample in check.samples:
        if sample.group != OWN:
            print(f"  {title_of(sample, check)}: {printable(sample.text)}")


@takes_engine_flags
def check(
    flags: EngineFlags,
    question: Annotated[str | None, Argument(help="With none, each line of stdin is one.")] = None,
    file: Annotated[list[Path] | None, Option(help="Answer from this file or folder. May be repeated.")] = None,
    samples: Annotated[int, Option(min=1, max=8, help="How many more answers to compare.")] = SAMPLES,
    max_tokens: Annotated[int, Option(min=1)] = 512,
    seed: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Answer, then ask again, and say how consistent the answers are. Consistent is not the same as true."""
    chat = Chat(
        settings=ChatSettings(
            sampling=Sampling(temperature=0), max_tokens=max_tokens, tools=False, escape_loops=False
        ),
        private=True,
    )
    with flags.idle_engine() as engine, closing(Services(engine, Preferences.load(), warn)) as services:
        if file:
            attach(services, chat, file)
        model = finish(engine.load(flags.options()))
        _fetch_embedder(engine)
        for text in filter(None, given_or_piped(question)):
            try:
                reply = _answer(services, chat, model.model, text)
            except RequestError as error:
                if question is not None or not as_json:
                    raise
                print(
                    json.dumps({"error": {"message": str(error)}}), flush=True
                )  # so that lines still pair with questions
                continue
            checker = Checker(
                engine, reply, Prompt.of(chat, chat.path()[:1], chat.settings, reply=reply), samples, seed
            )
            follow(checker.steps())
            assert checker.result
            if as_json:
                print(json.dumps(_result(chat, reply, checker.result)))
            else:
                _show(chat, reply, checker.result)
            sys.stdout.flush()
