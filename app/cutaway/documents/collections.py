"""The collections, and each chat's attachments. Every one is a file of its own, so removing it leaves nothing."""

import hashlib
import threading
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from cutaway_engine import Engine

from ..errors import AppError, LockedError, StorageError
from ..queries import Bearing, Query, QueryMaker
from ..storage import paths, sqlite
from ..storage.lock import vault
from .citations import Source
from .index import Index

_LONGEST_NAME = 230  # bytes of a file's name, leaving room for SQLite's suffixes
MOST_OPEN = 8


def _collection_file(name: str) -> Path:
    # Only ASCII's punctuation is quoted, so that a name in any script stays short.
    stem = "".join(quote(letter, safe=" ") if letter.isascii() else letter for letter in name)
    stem = stem.replace(".", "%2E")
    longest = _LONGEST_NAME if vault.state() == "off" else vault.LONGEST_HIDDEN_NAME
    if not name.strip() or not name.isprintable() or len(stem.encode()) > longest:
        raise AppError(f"A collection needs a short name, such as “Contracts”, of at most {longest} bytes.")
    files = [paths.documents_dir() / f"collection-{stored}.sqlite3" for stored in vault.stored_names(stem)]
    return next(filter(Path.exists, files), files[0])


def _name_of(file: Path) -> str:
    """Nothing for one that was locked with another key."""
    with suppress(ValueError, LockedError):
        return unquote(vault.true_name(file.stem.removeprefix("collection-")))
    return ""


def attachments_file(chat: str) -> Path:
    """A chat's, or a project's."""
    return paths.documents_dir() / f"chat-{hashlib.sha256(chat.encode()).hexdigest()[:24]}.sqlite3"


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def damaged_indexes() -> Iterator[str]:
    """A sentence for each. Nothing is repaired."""
    for file in sorted(paths.documents_dir().glob("*.sqlite3")):
        try:
            Index(file, file.name).database.check(thorough=True)
        except StorageError as error:
            yield str(error)


@dataclass(frozen=True, slots=True)
class SearchResults:
    """The best passages for a query, however poor, and what it has to do with each index."""

    sources: list[Source]
    bearings: dict[Index, Bearing]

    @property
    def bearing(self) -> Bearing:
        return max(self.bearings.values(), default=Bearing.UNCLEAR)


class Documents:
    """Owns every index that is in use, and keeps few of them open: each takes three of a Mac's 256 handles."""

    def __init__(self, engine: Engine, tell: Callable[[str], object] = lambda _: None) -> None:
        """`tell` hears of each repair, on any thread."""
        self._queries = QueryMaker(engine)
        self._tell = tell
        self._lock = threading.RLock()
        self._indexes: dict[Path, Index] = {}  # least recently used first
        self.reading: dict[str, set[object]] = {}  # by chat, attachments whose text is not in yet

    def _index(self, file: Path, about: str, *, create: bool, private: bool = False) -> Index | None:
        with self._lock:
            index = self._indexes.pop(file, None)
            if index and index.file and not file.exists():  # a command removed it
                index.close()
                index = None
            if index is None:
                if not create and (private or not file.exists()):
                    return None
                index = Index(None if private else file, about, self._tell)
                index.open()
            self._indexes[file] = index
            for other in list(self._indexes.values())[:-MOST_OPEN]:
                other.rest()
            return index

    def _erase(self, file: Path) -> None:
        with self._lock:
            if index := self._indexes.pop(file, None):
                index.close()
            sqlite.delete(file)

    def names(self) -> list[str]:
        files = paths.documents_dir().glob("collection-*.sqlite3")
        return sorted({*map(_name_of, files)} - {""}, key=_key)

    def _file_of(self, name: str, *, create: bool = False) -> Path:
        """Whatever its case, since a Mac's disk would not tell two such names apart."""
        names = self.names()
        if not (known := [other for other in names if _key(other) == _key(name)]) and not create:
            others = (
                f"There are: {', '.join(names)}."
                if names
                else "“cutaway docs add” or the Documents page makes one."
            )
            raise AppError(f"There is no collection called “{name}”. {others}")
        return _collection_file(known[0] if known else name.strip())

    def collection(self, name: str, *, create: bool = False) -> Index:
        with self._lock:  # or one that is renamed or removed meanwhile would be made again
            index = self._index(self._file_of(name, create=create), f"“{name}”", create=True)
        assert index
        return index

    def add_roots(self, name: str, roots: Sequence[Path]) -> Index:
        for root in roots:
            if not root.exists():
                raise AppError(f"{root} does not exist. Check the path.")
        index = self.collection(name, create=True)
        index.set_fact("roots", sorted({*index.fact("roots", []), *(str(root.resolve()) for root in roots)}))
        return index

    def remove_root(self, name: str, root: Path) -> Index:
        index = self.collection(name)
        if not (named := {str(root), str(root.resolve())} & set(roots := index.fact("roots", []))):
            raise AppError(f"{root} was not added to “{name}”. It has: {', '.join(roots) or 'nothing'}.")
        index.set_fact("roots", sorted(set(roots) - named))
        index.set_fact("needs scrubbing", True)
        return index

    def remove_collection(self, name: str) -> None:
        self._erase(self._file_of(name))

    def rename_collection(self, name: str, new_name: str) -> None:
        if _key(name) != _key(new_name) and any(_key(other) == _key(new_name) for other in self.names()):
            raise AppError(f"There is a collection called “{new_name}” already. Choose another name.")
        with self._lock:
            file = self._file_of(name)
            target = _collection_file(new_name.strip())
            self.collection(name).scrub()  # so that the log is in the file
            self._indexes.pop(file).close()
            file.rename(target)

    def attachments(self, chat: str, *, private: bool, create: bool = False) -> Index | None:
        return self._index(attachments_file(chat), "this chat’s attachments", create=create, private=private)

    def project_files(self, project: str, *, create: bool = False) -> Index | None:
        return self._index(attachments_file(project), "this project’s files", create=create)

    def copy_attachments(self, chat: str, other: str, left_out: Collection[str], *, private: bool) -> None:
        if source := self.attachments(chat, private=private):
            copy = self.attachments(other, private=private, create=True)
            assert copy
            with source.database.transaction() as origin, copy.database.transaction() as destination:
                origin.backup(destination)
            copy.erase({*left_out, *source.hidden})

    def forget_chat(self, chat: str) -> None:
        self._erase(attachments_file(chat))

    def close(self) -> None:
        with self._lock:
            while self._indexes:
                self._indexes.popitem()[1].close()

    def look_up(
        self, indexes: Sequence[Index], text: str, top: int, *, keywords: bool = True, meaning: bool = True
    ) -> SearchResults:
        """An index whose embedder is not on disk is searched by keywords alone."""
        hits = []
        bearings = {}
        queries: dict[str | None, Query] = {}
        for index in indexes if text.strip() else ():
            model = index.fact("embedder") if meaning else None
            if model not in queries:
                queries[model] = replace(self._queries.query(text, model), words=text if keywords else "")
            found, bearings[index] = index.look_up(queries[model], top)
            hits += found
        sources = dict.fromkeys(source for _, source in sorted(hits, key=lambda hit: -hit[0]))
        return SearchResults(list(sources)[:top], bearings)

    def search(
        self, indexes: Sequence[Index], text: str, top: int, *, keywords: bool = True, meaning: bool = True
    ) -> list[Source]:
        return self.look_up(indexes, text, top, keywords=keywords, meaning=meaning).sources
