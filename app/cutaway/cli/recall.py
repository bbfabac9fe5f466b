"""`cutaway chats recall`: what the model would be given for a question, by the window's own code."""

import json
import sys
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

from ..answering.briefing import Briefing
from ..answering.context import Context
from ..answering.services import Services
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..preferences import Preferences
from ..settings import ChatSettings
from ..storage import paths
from .options import AsJson, EngineFlags, given_or_piped, takes_engine_flags
from .progress import follow, printable, warn


class _Preview:
    """Answers each question as if it were the chat's next, and changes nothing."""

    def __init__(
        self, services: Services, store: Store, chat: Chat, settings: ChatSettings, has_tools: bool
    ) -> None:
        self._context = Context(services, chat, settings, services.tools(chat, settings, has_tools))
        self._store = store
        self._chat = chat
        self._path = chat.path()
        self._places = {chat.id: {node.id: place for place, node in enumerate(self._path)}}

    def _place(self, chat: str, message: int) -> int:
        if chat not in self._places:
            self._places[chat] = {node.id: place for place, node in enumerate(self._store.load(chat).path())}
        return self._places[chat][message]

    def of(self, question: str) -> dict[str, Any]:
        path = [*self._path, Node("user", question, self._chat.leaf)]
        briefing = Briefing(self._context, self._store, path)
        list(briefing.steps())
        held, room = briefing.tail.held(briefing.given)
        recalled = [(found.chat or self._chat.id, found) for found in briefing.given.recalled]
        return {
            "kept": held.places[:-1],
            "recalled": [
                {"chat": chat, "index": self._place(chat, found.message), "text": found.text}
                for chat, found in recalled
            ],
            "prompt_tokens": room.kept,
        }


@takes_engine_flags
def recall(
    flags: EngineFlags,
    chat_id: Annotated[str, Argument(metavar="ID")],
    question: Annotated[str | None, Argument(help="With none, each line of stdin is one.")] = None,
    keywords_only: Annotated[bool, Option("--keywords-only", help="Use no embedding model.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a question would keep and recall of a chat. No reply is generated."""
    preferences = Preferences.load()
    preferences.recall = True
    preferences.embedder = "" if keywords_only else preferences.embedder
    with closing(Store(paths.database_file(), warn)) as store:
        store.take_over_recall(preferences.recall_folders)
        chat = store.load(chat_id)
        settings = replace(chat.settings, server="", window=flags.window or chat.settings.window)
        with flags.engine() as (engine, model), closing(Services(engine, preferences, warn)) as services:
            follow(services.recaller.catch_up(chat, store))
            preview = _Preview(services, store, chat, settings, model.has_tools)
            for line in given_or_piped(question):
                given = preview.of(line)
                if as_json:
                    print(json.dumps(given))
                else:
                    print(
                        f"Keeps {len(given['kept']):,} messages, in a prompt of {given['prompt_tokens']:,} tokens."
                    )
                    for found in given["recalled"]:
                        print(f"{found['chat']} {found['index']:>5}  {printable(found['text'])}")
                sys.stdout.flush()
