"""One collection, or one chat's attachments: a SQLite file of passages, their terms and their vectors, and tables."""

import json
import sqlite3
import threading
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..errors import AppError, RemovedError
from ..queries import Bearing, Query
from ..records import RecordError, checked
from ..storage.salvage import Rows
from ..storage.sqlite import Database, Schema, healing
from ..text import terms
from ..text.wording import count
from .citations import Source
from .passages import Passage
from .tables.table import PackedTable, Table

if TYPE_CHECKING:
    import numpy as np

    from .search import PassageSearch

_VERSION_1 = """
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    -- A file has no signature until all its passages are in, so one that a kill cut short is read again.
    CREATE TABLE IF NOT EXISTS files (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL UNIQUE, signature TEXT,
        parts INTEGER NOT NULL, note TEXT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS passages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER NOT NULL, part INTEGER NOT NULL, terms INTEGER NOT NULL,
        location TEXT NOT NULL, text TEXT NOT NULL
    );
    CREATE INDEX IF NOT EXISTS passages_by_file ON passages (file, part, terms);
    CREATE TABLE IF NOT EXISTS vectors (passage INTEGER PRIMARY KEY, pieces INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5 (terms, content = '', tokenize = 'ascii', columnsize = 0);
    CREATE VIRTUAL TABLE IF NOT EXISTS term_counts USING fts5vocab (search, row);
    CREATE VIRTUAL TABLE IF NOT EXISTS term_places USING fts5vocab (search, instance);
"""
_VERSION_2 = """
    -- `about` is a Table as JSON, and `packed` has its rows.
    CREATE TABLE IF NOT EXISTS tables (
        id INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER NOT NULL, about TEXT NOT NULL, packed BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS tables_by_file ON tables (file);
"""
SCHEMA = Schema(
    name="A document index",
    migrations=(_VERSION_1, _VERSION_2),
    tables=("facts", "files", "passages", "tables"),
    is_original=False,  # it can be made again, and a kept copy would outlive its chat
    busy_seconds=30,
)
_BATCH = 100  # passages in a transaction, so that a large file does not hold up a search
WAITING = " waiting "  # in the signature of a recording that is not transcribed yet, before its seconds
_SOURCE_COLUMNS = ("path", "signature", "part", "parts", "note", "location", "text")
_SOURCES = (
    f"SELECT {', '.join(_SOURCE_COLUMNS)} FROM passages JOIN files ON files.id = file WHERE signature NOT NULL"
)


@dataclass(frozen=True, slots=True)
class File:
    """A file that an index has read, or tried to."""

    path: str
    signature: str
    parts: int  # none if it could not be read
    note: str  # why not, or what in it was left out

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def edition(self) -> str:
        """Its size and time, which change with the file and not with the readers."""
        return " ".join(self.signature.split()[:2])

    @property
    def is_waiting(self) -> bool:
        return WAITING in self.signature

    @property
    def state(self) -> str:
        if self.is_waiting:
            return "Not yet transcribed"
        if not self.parts:
            rest = self.note.removeprefix(f"{self.name} ")
            return f"Not read: {rest}" if rest == self.note else f"Not read: it {rest}"
        return "; ".join(filter(None, [f"Read, in {count(self.parts, 'passage')}", self.note]))


def contents(files: Sequence[File]) -> str:
    """A collection, in a few words."""
    read = [file.parts for file in files if file.parts]
    waiting = sum(file.is_waiting for file in files)
    unread = len(files) - len(read) - waiting
    parts = [f"{count(len(read), 'file')}, {count(sum(read), 'passage')}"]
    parts += [f"{count(waiting, 'recording')} not transcribed yet"] if waiting else []
    return "; ".join([*parts, f"{unread:,} could not be read"] if unread else parts)


def _source(row: Sequence[Any]) -> Source:
    return checked(Source, dict(zip(_SOURCE_COLUMNS, row, strict=True)))


def _fact(connection: sqlite3.Connection, name: str, default: Any = None) -> Any:
    row = connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else default


def _set_fact(connection: sqlite3.Connection, name: str, value: object) -> None:
    connection.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def text_fact(path: str) -> str:
    """The name of the fact that holds a pasted text as it was."""
    return f"text of {path}"


def transcript_fact(path: str) -> str:
    """The name of the fact that holds a recording's phrases, with their times."""
    return f"transcript of {path}"


def storable(path: Path) -> str:
    """A file's name need not be valid Unicode."""
    return str(path).encode(errors="backslashreplace").decode()


class _FileRow(BaseModel):
    """A row of `files` that survived damage."""

    id: int
    path: str
    signature: str
    parts: int
    note: str


class _PassageRow(BaseModel):
    """A row of `passages` that survived damage."""

    file: int
    part: int
    location: str
    text: str


def _whole_tables(rows: Rows) -> dict[object, list[PackedTable]]:
    """By their file's id."""
    tables: dict[object, list[PackedTable]] = {}
    for row in rows["tables"]:
        with suppress(ValueError, TypeError, LookupError, zlib.error):
            zlib.decompress(row["packed"])
            table = checked(Table, json.loads(row["about"]))
            tables.setdefault(row["file"], []).append((table, row["packed"]))
    return tables


def _whole_files(rows: Rows) -> Iterator[tuple[File, list[Passage], list[PackedTable]]]:
    """The files of which every passage can still be read, with those of their tables that can."""
    tables = _whole_tables(rows)
    parts: dict[int, dict[int, Passage]] = {}
    for row in rows["passages"]:
        with suppress(RecordError):
            passage = checked(_PassageRow, row)
            parts.setdefault(passage.file, {}).setdefault(passage.part, Passage(passage.text, passage.location))
    for row in rows["files"]:
        with suppress(RecordError):
            file = checked(_FileRow, row)
            found = parts.get(file.id, {})
            if len(found) == file.parts:
                yield (
                    File(file.path, file.signature, file.parts, file.note),
                    [found[part] for part in sorted(found)],
                    tables.get(file.id, []),
                )


class Index:
    """Owns one index's database, which it rebuilds when it meets damage. It may be used from several threads."""

    def __init__(
        self, file: Path | None, about: str = "some files", tell: Callable[[str], object] = lambda _: None
    ) -> None:
        """None keeps it in memory. `tell` hears of each repair, in a sentence that says what the index is `about`."""
        self.file = file
        self.database = Database(file, replace(SCHEMA, name=f"The index of {about}"))
        self.hidden: set[str] = set()  # the paths of files that were deleted, and may not be erased yet
        self.following = (
            threading.Lock()
        )  # so that nobody takes a file that is half read again for one that is gone
        self.listening = threading.Lock()  # held while its recordings are transcribed
        self._about = about
        self._tell = tell
        self._search: tuple[object, PassageSearch] | None = None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self.database.transaction() as connection:
                yield connection
        except RemovedError:
            raise InterruptedError from None
        except (ValueError, TypeError, IndexError) as error:  # SQLite can read a row that makes no sense
            raise self.database.damaged("a record is garbled") from error

    def _refill(self, rows: Rows, file: Path) -> str:
        """Vectors are left to be made again, since junk in one cannot be told from a number."""
        with closing(Index(file)) as index:
            for entry, passages, tables in _whole_files(rows):
                list(index.put(entry, passages, tables))
            transcripts = {transcript_fact(entry.path) for entry in index.files()}
            for row in rows["facts"]:
                with suppress(ValueError, TypeError, LookupError):
                    name = checked(str, row["name"])
                    if name in transcripts or not name.startswith(transcript_fact("")):
                        index.set_fact(name, json.loads(row["value"]))
            kept = count(len(index.files()), "file")
            way_out = "Its folders are read again." if index.fact("roots") else "Add any that is missing again."
        return f"The index of {self._about} was damaged, and has been rebuilt with {kept}. {way_out}"

    def repair(self) -> None:
        if report := self.database.repair(self._refill):
            self._tell(report)

    @healing
    def open(self) -> None:
        """Make it if it is new. Damage to a large one is left to show when it is read."""
        if self.database.is_small:
            self.database.check(thorough=True)
        with self._transaction():
            pass

    def rest(self) -> None:
        """Give back its handles, and the vectors that it holds in memory, until it is used again."""
        if self.database.rest():
            self._search = None

    def close(self) -> None:
        self.database.close()

    @healing
    def fact(self, name: str, default: Any = None) -> Any:
        with self._transaction() as connection:
            return _fact(connection, name, default)

    @healing
    def set_fact(self, name: str, value: object) -> None:
        with self._transaction() as connection:
            _set_fact(connection, name, value)

    @healing
    def files(self, *, unfinished: bool = False) -> list[File]:
        query = "SELECT path, coalesce(signature, ''), parts, note FROM files WHERE signature IS NOT NULL OR ? ORDER BY id"
        with self._transaction() as connection:
            files = [
                File(*checked(tuple[str, str, int, str], row)) for row in connection.execute(query, (unfinished,))
            ]
        return [file for file in files if unfinished or file.path not in self.hidden]

    @healing
    def file_at(self, path: str) -> File | None:
        query = "SELECT path, signature, parts, note FROM files WHERE path = ? AND signature NOT NULL"
        with self._transaction() as connection:
            row = connection.execute(query, (path,)).fetchone()
        return File(*checked(tuple[str, str, int, str], row)) if row and path not in self.hidden else None

    @healing
    def mark(self, files: Collection[File], ending: str) -> None:
        """Add to the signatures of those files that are still as they were."""
        rows = [(ending, file.path, file.signature) for file in files]
        with self._transaction() as connection:
            connection.executemany(
                "UPDATE files SET signature = signature || ? WHERE path = ? AND signature = ?", rows
            )

    @healing
    def set_transcript(self, file: File, transcript: object) -> None:
        """Only while the file is listed as it was, so that nothing of it outlasts its removal."""
        query = "REPLACE INTO facts SELECT ?, ? FROM files WHERE path = ? AND signature LIKE ?"
        row = (transcript_fact(file.path), json.dumps(transcript), file.path, f"{file.edition} %")
        with self._transaction() as connection:
            connection.execute(query, row)

    @healing
    def _add_file(self, file: File) -> int | None:
        with self._transaction() as connection:
            row = (file.path, file.parts, file.note)
            return connection.execute("REPLACE INTO files (path, parts, note) VALUES (?, ?, ?)", row).lastrowid

    @healing
    def _add_passages(self, file: File, number: int | None, first_part: int, batch: Sequence[Passage]) -> bool:
        """False if the file was removed meanwhile, or another process is reading it too."""
        indexed = [(passage, terms.with_fragments(passage.text)) for passage in batch]
        with self._transaction() as connection:
            for part, (passage, found) in enumerate(indexed, start=first_part):
                added = connection.execute(
                    "INSERT INTO passages (file, part, terms, location, text) "
                    "SELECT id, ?, ?, ?, ? FROM files WHERE id = ? AND path = ?",
                    (part, len(found), passage.location, passage.text, number, file.path),
                )
                if not added.rowcount:
                    return False
                entry = (added.lastrowid, " ".join(found))
                connection.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", entry)
        return True

    @healing
    def _sign(self, file: File, number: int | None, tables: Sequence[PackedTable]) -> None:
        rows = [(number, json.dumps(asdict(table)), packed) for table, packed in tables]
        with self._transaction() as connection:
            query = "UPDATE files SET signature = ? WHERE id = ? AND path = ?"
            if connection.execute(query, (file.signature, number, file.path)).rowcount:
                connection.executemany("INSERT INTO tables (file, about, packed) VALUES (?, ?, ?)", rows)

    def put(self, file: File, passages: Sequence[Passage], tables: Sequence[PackedTable] = ()) -> Iterator[int]:
        """Replace a file's passages and tables, yielding how many passages are in so far."""
        self.remove(file.path)
        self.hidden = self.hidden - {file.path}
        number = self._add_file(file)
        for start in range(0, len(passages), _BATCH):
            batch = passages[start : start + _BATCH]
            if not self._add_passages(file, number, start + 1, batch):
                return
            yield start + len(batch)
        self._sign(file, number, tables)

    @healing
    def remove(self, path: str) -> None:
        query = (
            f"SELECT passages.id, text FROM passages JOIN files ON files.id = file WHERE path = ? LIMIT {_BATCH}"
        )
        while True:
            with self._transaction() as connection:
                if not connection.execute("UPDATE files SET signature = NULL WHERE path = ?", (path,)).rowcount:
                    return
                connection.execute("DELETE FROM facts WHERE name = ?", (transcript_fact(path),))
                connection.execute(
                    "DELETE FROM tables WHERE file IN (SELECT id FROM files WHERE path = ?)", (path,)
                )
                if not (batch := connection.execute(query, (path,)).fetchall()):
                    connection.execute("DELETE FROM files WHERE path = ?", (path,))
                for number, text in batch:
                    entry = (number, " ".join(terms.with_fragments(text)))
                    connection.execute("INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)", entry)
                    connection.execute("DELETE FROM passages WHERE id = ?", (number,))
                    connection.execute("DELETE FROM vectors WHERE passage = ?", (number,))

    @healing
    def erase(self, paths: Collection[str]) -> None:
        """Remove files, and leave nothing of them in this one."""
        for path in paths:
            with self._transaction() as connection:
                connection.execute("DELETE FROM facts WHERE name = ?", (text_fact(path),))
            self.remove(path)
        self.scrub()

    @healing
    def scrub(self) -> None:
        self.database.scrub()

    @healing
    def passages(self, path: str, part: int | None = None) -> list[Source]:
        query = f"{_SOURCES} AND path = ? AND part = coalesce(?, part) ORDER BY part"
        with self._transaction() as connection:
            return list(map(_source, connection.execute(query, (path, part))))

    @healing
    def tables(self) -> list[Table]:
        query = (
            "SELECT about, path, signature, tables.id FROM tables JOIN files ON files.id = file "
            "WHERE signature NOT NULL ORDER BY path, tables.id"
        )
        with self._transaction() as connection:
            return [
                checked(Table, json.loads(about) | {"path": path, "signature": signature, "id": number})
                for about, path, signature, number in connection.execute(query)
                if path not in self.hidden
            ]

    @healing
    def packed_rows(self, table: Table) -> bytes:
        with self._transaction() as connection:
            query = "SELECT packed FROM tables JOIN files ON files.id = file WHERE tables.id = ? AND path = ?"
            row = connection.execute(query, (table.id, table.path)).fetchone()
        if row is None or table.path in self.hidden:
            raise AppError(f"{Path(table.path).name} has just been changed or removed. Ask again.")
        return bytes(row[0])

    @healing
    def unembedded(self, model: str) -> list[int]:
        """The passages that lack this model's vectors. Another model's are thrown away."""
        with self._transaction() as connection:
            if _fact(connection, "embedder") != model:
                connection.execute("DELETE FROM vectors")
                _set_fact(connection, "embedder", model)
            query = "SELECT id FROM passages WHERE id NOT IN (SELECT passage FROM vectors) ORDER BY id"
            return [number for (number,) in connection.execute(query)]

    @healing
    def texts(self, passages: Sequence[int]) -> dict[int, str]:
        with self._transaction() as connection:
            query = "SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))"
            return dict(connection.execute(query, (json.dumps(passages),)))

    @healing
    def set_vectors(self, model: str, vectors: "dict[int, np.ndarray]") -> None:
        rows = [(len(pieces), pieces.astype("<f2").tobytes(), number) for number, pieces in vectors.items()]
        with self._transaction() as connection:
            if _fact(connection, "embedder") == model:
                connection.executemany("REPLACE INTO vectors SELECT id, ?, ? FROM passages WHERE id = ?", rows)

    @healing
    def look_up(self, query: Query, top: int) -> tuple[list[tuple[float, Source]], Bearing]:
        """The best passages with their scores, however poor. The query's vector is from this index's embedder."""
        from .search import PassageSearch

        with self._transaction() as connection:
            connection.execute("BEGIN")  # one snapshot, whatever another process writes
            state = (connection, connection.execute("PRAGMA data_version").fetchone(), connection.total_changes)
            if self._search is None or self._search[0] != state:
                self._search = (state, PassageSearch(connection))
            hits, bearing = self._search[1].best(query, top)
            found = [
                (score, _source(connection.execute(f"{_SOURCES} AND passages.id = ?", (number,)).fetchone()))
                for number, score in hits
            ]
        return [(score, source) for score, source in found if source.path not in self.hidden], bearing

    def search(self, words: str, vector: "np.ndarray | None", top: int) -> list[tuple[float, Source]]:
        return self.look_up(Query(words, vector), top)[0]
