"""`cutaway chats`: the saved chats."""

import json
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cutaway_engine import EngineError

from ..answering.erase import Eraser
from ..chats.ledger import Deletion
from ..chats.listing import Summary
from ..chats.store import Store
from ..chats.transfer import exporting
from ..chats.transfer.report import Report
from ..chats.tree import Chat
from ..documents.collections import Documents
from ..errors import AppError, StorageError, explain
from ..storage import paths, sqlite
from ..storage.engines import engine_with_caches
from ..storage.ownership import owning
from .options import AsJson
from .progress import printable, progress_bar, warn

app = typer.Typer(
    help="List, search, export, import and delete chats.", no_args_is_help=True, rich_markup_mode=None
)


def _erase(store: Store, chats: Collection[str]) -> None:
    with engine_with_caches() as engine, closing(Documents(engine)) as documents:
        try:
            Eraser(documents, engine).finish(store, chats)
        except (StorageError, EngineError, OSError) as error:
            raise StorageError(
                f"What was deleted is not all erased yet. {explain(error)} "
                "It is finished by the window, or by the next “cutaway chats” command."
            ) from error


def _finish_deleting(store: Store) -> None:
    """What a kill or a full disk cut short. An open window sees to that itself, and may still offer Undo."""
    if not (store.deleted() or store.ledger.pending()):
        return
    with owning() as is_owner:
        try:
            if is_owner:
                _erase(store, store.deleted())
        except StorageError as error:
            warn(str(error))


@contextmanager
def _store() -> Iterator[Store]:
    with closing(Store(paths.database_file(), warn)) as store:
        store.verify()
        _finish_deleting(store)
        yield store
        if obstacle := store.database.obstacle:
            warn(obstacle)


def _noted(chat: Chat) -> Chat:
    if chat.damage:
        warn(chat.damage)
    return chat


def _print(chats: Sequence[Summary], as_json: bool) -> None:
    if as_json:
        print(json.dumps([{"id": chat.id, "title": chat.title} for chat in chats]))
        return
    for chat in chats:
        print(chat.id, printable(chat.title), sep="  ")


@app.command("list")
def list_chats(as_json: AsJson = False) -> None:
    """List every chat."""
    with _store() as store:
        _print(store.summaries(), as_json)


@app.command(context_settings={"ignore_unknown_options": True})
def search(text: str, as_json: AsJson = False) -> None:
    """List the chats in which a message or the title holds all these words."""
    with _store() as store:
        _print(store.search(text), as_json)


@app.command()
def export(
    chat: Annotated[str | None, Argument(metavar="[ID]")] = None,
    everything: Annotated[bool, Option("--all", help="Every chat, in one document.")] = False,
    form: Annotated[exporting.Format, Option("--format")] = "json",
    output: Annotated[Path | None, Option(help="Write to this file.")] = None,
) -> None:
    """Print a chat. JSON holds every branch, and imports back whole."""
    if everything == (chat is not None):
        raise AppError("Give one chat's id, or --all. “cutaway chats list” shows the ids.")
    with _store() as store:
        chats = map(_noted, store.everything()) if chat is None else _noted(store.load(chat))
        pieces = exporting.export(chats, form, store, store.projects() if everything else ())
        if output:
            paths.write_atomically(output, pieces)
        else:
            sys.stdout.buffer.writelines(piece.encode(errors="replace") for piece in pieces)


@app.command("import")
def import_chats(files: list[Path]) -> None:
    """Import chats from ChatGPT, Claude, Gemini, AI Studio, Jan, LibreChat, LM Studio, Open WebUI or Cutaway."""
    from ..chats.transfer.importing import import_paths  # not at launch, which it would slow

    report = Report()
    with _store() as store, progress_bar() as show:
        for fraction in import_paths(store, files, report):
            show(f"{report.added:,} chats", fraction)
    for problem in report.problems:
        print(problem, file=sys.stderr)
    if report.failed:
        raise typer.Exit(1)
    print(report.summary())


@app.command()
def delete(chats: Annotated[list[str], Argument(metavar="ID...")]) -> None:
    """Erase chats, with their caches and attachments. This cannot be undone."""
    with _store() as store:
        for chat in chats:
            store.load(chat)  # a mistyped id stops it before anything is erased
        store.ledger.add(*(Deletion("chat", chat) for chat in chats))
        if not store.ledger.is_safe:
            raise StorageError(
                f"Nothing can be written in {paths.data_dir()}, so nothing was deleted. Free some space."
            )
        _erase(store, chats)
    for file in sqlite.damaged_files(paths.database_file()):
        warn(f"A damaged database that was set aside may still hold this text. You can remove it: {file}")
