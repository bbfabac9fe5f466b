"""`cutaway docs`: collections of files."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from cutaway_engine import Engine, NetworkError, model_id

from ..documents import indexing
from ..documents.collections import Documents
from ..documents.index import Index, contents
from ..documents.querying import Tables
from ..errors import AppError
from ..preferences import Preferences
from ..storage import paths
from ..text import languages, wording
from .options import AsJson, given_or_piped
from .progress import finish, follow, printable, report_problems, warn
from .transcribe import SpeechModelFlag, hear_waiting

app = typer.Typer(
    help="Index and search collections of files, and query their tables.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@contextmanager
def _documents() -> Iterator[tuple[Engine, Documents]]:
    with Engine(paths.models_dir()) as engine, closing(Documents(engine, warn)) as documents:
        yield engine, documents


@app.command()
def add(
    collection: str,
    roots: Annotated[
        list[Path] | None, Argument(metavar="[PATH]...", help="With none, it only catches up.")
    ] = None,
    embedder: Annotated[str | None, Option(help="A BERT model's Hub id or folder.")] = None,
    keywords_only: Annotated[bool, Option("--keywords-only", help="Download and embed nothing.")] = False,
    scan_language: Annotated[
        str | None,
        Option(metavar="TAG", help="The language of its scans, such as de. With auto, Settings decides."),
    ] = None,
    transcribe: Annotated[bool, Option("--transcribe", help="Take hours of recordings without asking.")] = False,
    speech_model: SpeechModelFlag = None,
) -> None:
    """Index files and folders. Unchanged files are skipped, and removed ones forgotten."""
    if scan_language is not None and scan_language not in languages.CHOICES:
        raise AppError(f"--scan-language takes one of {', '.join(languages.CHOICES)}.")
    with _documents() as (engine, documents):
        before = documents.names()
        index = documents.add_roots(collection, roots) if roots else documents.collection(collection)
        if scan_language:
            index.set_fact("scan language", scan_language)
        follow(indexing.refresh(index, language=Preferences.load().scan_language))
        has_model = engine.is_downloaded(speech_model or Preferences.load().speech_options().model)
        if has_model or not keywords_only:
            hear_waiting(engine, index, "all" if transcribe else (), speech_model)
        report_problems(index)
        files = index.files()
        if not any(file.parts or file.is_waiting for file in files):
            if documents.names() != before:
                documents.remove_collection(collection)
            sys.exit(
                f"cutaway: “{collection}” holds no file that could be read. Add documents, or a folder of them."
            )
        if not keywords_only:
            model = model_id(embedder or index.fact("chosen embedder") or Preferences.load().embedder)
            model = str(Path(model).absolute()) if Path(model).is_dir() else model
            try:
                finish(engine.prepare_encoder(model))
            except NetworkError as error:
                print(f"{error} Until then, search goes by keywords alone.", file=sys.stderr)
            else:
                if embedder:
                    index.set_fact("chosen embedder", model)
                follow(indexing.embed(index, engine, model))
        print(f"{collection}: {contents(files)}.")


@app.command(context_settings={"ignore_unknown_options": True})
def search(
    collection: str,
    query: Annotated[str | None, Argument(help="With none, each line of stdin is one.")] = None,
    top: Annotated[int, Option(min=1)] = 5,
    by: Annotated[Literal["both", "keywords", "meaning"], Option(help="Which scores to use.")] = "both",
    as_json: AsJson = False,
) -> None:
    """Print the best passages."""
    with _documents() as (_, documents):
        index = documents.collection(collection)
        if by == "meaning" and not index.fact("embedder"):
            raise AppError(f"“{collection}” has no embeddings yet. Run “cutaway docs add” on it to make them.")
        for line in given_or_piped(query):
            hits = documents.search([index], line, top, keywords=by != "meaning", meaning=by != "keywords")
            if as_json:
                print(json.dumps([{"path": hit.path, "text": hit.text, "location": hit.location} for hit in hits]))
            else:
                found = (f"{printable(f'{hit.path}, {hit.location}')}\n{hit.text}\n" for hit in hits)
                print("\n".join(found) or "Nothing was found.")
            sys.stdout.flush()


def _current_tables(index: Index) -> Tables:
    """A total must be that of the sheet as it is now."""
    files = [file for file in dict.fromkeys(Path(table.path) for table in index.tables()) if file.is_file()]
    follow(indexing.add_files(index, files, language=Preferences.load().scan_language))
    return Tables.of([index])


@app.command()
def tables(collection: str, as_json: AsJson = False) -> None:
    """List the tables in a collection's spreadsheets, with their columns."""
    with _documents() as (_, documents):
        found = _current_tables(documents.collection(collection)).all
    if as_json:
        shown = ("name", "path", "location", "rows", "note", "columns")
        print(json.dumps([{name: asdict(table)[name] for name in shown} for table in found]))
        return
    for table in found:
        lines = [
            f"{table.name}: {wording.count(table.rows, 'row')} from {table.path}, {table.location}. {table.note}"
        ]
        for column in table.columns:
            lines.append(f"  {column.name}: {', '.join(filter(None, [column.type, column.unit]))}. {column.note}")
        print(*(printable(line.rstrip()) for line in lines), sep="\n")
    if not found:
        print(f"“{collection}” has no tables. Add a CSV file or a workbook, or run “cutaway docs add” to catch up.")


@app.command()
def query(collection: str, sql: str, as_json: AsJson = False) -> None:
    """Run one of SQLite's SELECT statements on a collection's tables, and print the result as CSV."""
    with _documents() as (_, documents):
        result = _current_tables(documents.collection(collection)).query(sql)
    if as_json:
        print(json.dumps({"columns": result.columns, "rows": result.rows, "cut": result.cut}))
    else:
        print(result.as_csv().replace("\r\n", "\n"), end="")
    warn(result.account)


@app.command("list")
def list_collections(as_json: AsJson = False) -> None:
    """List the collections."""
    with _documents() as (_, documents):
        found = {name: documents.collection(name) for name in documents.names()}
        parts = {name: [file.parts for file in index.files()] for name, index in found.items()}
        if as_json:
            entries = [
                {
                    "name": name,
                    "paths": index.fact("roots", []),
                    "files": sum(map(bool, parts[name])),
                    "passages": sum(parts[name]),
                }
                for name, index in found.items()
            ]
            print(json.dumps(entries))
        else:
            sys.stdout.writelines(f"{name}: {contents(index.files())}\n" for name, index in found.items())


@app.command()
def remove(collection: str, roots: Annotated[list[Path] | None, Argument(metavar="[PATH]...")] = None) -> None:
    """Take paths out of a collection, or with none remove it. The files themselves stay."""
    with _documents() as (_, documents):
        for root in roots or ():
            index = documents.remove_root(collection, root)
            follow(indexing.refresh(index, language=Preferences.load().scan_language))
        if not roots:
            documents.remove_collection(collection)
