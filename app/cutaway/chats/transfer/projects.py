"""A project in Cutaway's own JSON, with the text of its files. docs/data.md describes it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from ...documents.collections import attachments_file
from ...documents.index import File, Index
from ...documents.passages import Passage
from ...documents.tables.layout import distinct
from ...records import JsonRecord, Truthy
from ...storage.sqlite import storable
from ..project import Project
from ..store import Store

IMPORTED = "imported"  # the signature of a file that is only a text here
_NO_TABLES = "it was imported as text, so it cannot be queried"


class _ExportedPassage(JsonRecord):
    """A part of a file."""

    location: str = ""
    text: str


class _ExportedFile(JsonRecord):
    """It has a name and no path: an import must never choose what Cutaway reads from this machine."""

    name: str
    note: str = ""
    passages: tuple[_ExportedPassage, ...]


class ExportedProject(JsonRecord):
    """Collections are left out, as they are from a chat."""

    instructions: str = ""
    recall: Truthy = False
    model: str = ""
    preset: str = ""
    files: tuple[_ExportedFile, ...] = ()

    def called(self, name: str) -> Project:
        return Project(name, self.instructions, self.recall, self.model, self.preset)


def settings_of(project: Project) -> dict[str, Any]:
    return {name: value for name, value in asdict(project).items() if name not in ("name", "id")}


def files_of(store: Store, project: Project) -> Iterator[dict[str, Any]]:
    if not attachments_file(project.id).exists():
        return
    going = store.ledger.pending("file", chat=project.id)
    with closing(Index(attachments_file(project.id), "this project’s files")) as index:
        sheets = {table.path for table in index.tables()}
        for file in index.files():
            if file.parts and not any(deletion.is_of_path(file.path) for deletion in going):
                yield {
                    "name": file.name,
                    "note": "; ".join(filter(None, [file.note, _NO_TABLES * (file.path in sheets)])),
                    "passages": [
                        {"location": part.location, "text": part.text} for part in index.passages(file.path)
                    ],
                }


def _add_files(project: Project, files: Sequence[_ExportedFile]) -> None:
    names = distinct(PurePath(storable(file.name)).name or "Text" for file in files)
    with closing(Index(attachments_file(project.id))) as index:
        for name, file in zip(names, files, strict=True):
            passages = [Passage(storable(part.text), storable(part.location)) for part in file.passages]
            list(index.put(File(name, IMPORTED, len(passages), storable(file.note)), passages))


def add(store: Store, project: Project, exported: ExportedProject) -> bool:
    """False if one of that name is here, which stays as it is."""
    is_new = store.add_project(project)
    if is_new and (files := [file for file in exported.files if file.passages]):
        _add_files(project, files)
    return is_new
