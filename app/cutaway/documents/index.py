"""One collection, or one chat's attachments: a SQLite file of passages, their terms and their vectors."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import StorageError
from ..storage import paths
from ..text import terms
from .citations import Source
from .passages import Passage

if TYPE_CHECKING:
    import numpy as np

    from .ranking import Ranker

VERSION = 1
_SCHEMA = f"""
    BEGIN IMMEDIATE;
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
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_BATCH = 100  # passages in a transaction, so that a large file does not hold up a search
_SOURCE_COLUMNS = ("path", "signature", "part", "parts", "note", "location", "text")
_SOURCES = (
    f"SELECT {', '.join(_SOURCE_COLUMNS)} FROM passages JOIN files ON files.id = file WHERE signature NOT NULL"
)


@dataclass(frozen=True, slots=True)
class File:
    path: str
    signature: str
    parts: int  # none if it could not be read
    note: str  # why not, or what in it was left out

    @property
    def name(self) -> str:
        return Path(self.path).name


def _source(row: Sequence[Any]) -> Source:
    return Source(**dict(zip(_SOURCE_COLUMNS, row, strict=True)))


def storable(path: Path) -> str:
    """A file's name need not be valid Unicode."""
    return str(path).encode(errors="backslashreplace").decode()


class Index:
    """It may be used from several threads."""

    def __init__(self, file: Path | None) -> None:
        """None keeps it in memory."""
        self.file = file
        self._lock = threading.RLock()
        self._ranker: tuple[object, Ranker] | None = None
        with self._explained():
            self._connection = sqlite3.connect(
                paths.prepare(file) if file else ":memory:", 30, check_same_thread=False
            )
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                self._connection.close()
                raise StorageError(f"{file} was written by a newer Cutaway, and is left untouched. Update Cutaway.")
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; "
                f"PRAGMA temp_store = MEMORY; {'' if version else _SCHEMA}"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StorageError(
                f"The document index {self.file} cannot be used ({error}). Check the disk's space."
            ) from error
        except sqlite3.ProgrammingError as error:
            if "closed" not in str(error):
                raise
            raise InterruptedError from None  # it was removed meanwhile
        except sqlite3.DatabaseError as error:
            raise StorageError(
                f"The document index {self.file} is damaged. Remove it, and add the files again."
            ) from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._connection:
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def fact(self, name: str, default: Any = None) -> Any:
        with self._transaction() as connection:
            row = connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_fact(self, name: str, value: object) -> None:
        with self._transaction() as connection:
            connection.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def files(self, *, unfinished: bool = False) -> list[File]:
        query = "SELECT path, coalesce(signature, ''), parts, note FROM files WHERE signature IS NOT NULL OR ? ORDER BY id"
        with self._transaction() as connection:
            return [File(*row) for row in connection.execute(query, (unfinished,))]

    def put(self, file: File, passages: Sequence[Passage]) -> Iterator[int]:
        """Replace a file's passages, yielding how many are in so far."""
        self.remove(file.path)
        with self._transaction() as connection:
            row = (file.path, file.parts, file.note)
            number = connection.execute("REPLACE INTO files (path, parts, note) VALUES (?, ?, ?)", row).lastrowid
        for start in range(0, len(passages), _BATCH):
            batch = [(passage, terms.with_fragments(passage.text)) for passage in passages[start : start + _BATCH]]
            with self._transaction() as connection:
                for part, (passage, found) in enumerate(batch, start=start + 1):
                    # Unless it was removed meanwhile, or another process is reading it too.
                    added = connection.execute(
                        "INSERT INTO passages (file, part, terms, location, text) "
                        "SELECT id, ?, ?, ?, ? FROM files WHERE id = ?",
                        (part, len(found), passage.location, passage.text, number),
                    )
                    if not added.rowcount:
                        return
                    connection.execute(
                        "INSERT INTO search (rowid, terms) VALUES (?, ?)", (added.lastrowid, " ".join(found))
                    )
            yield start + len(batch)
        with self._transaction() as connection:
            connection.execute("UPDATE files SET signature = ? WHERE id = ?", (file.signature, number))

    def remove(self, path: str) -> None:
        query = (
            f"SELECT passages.id, text FROM passages JOIN files ON files.id = file WHERE path = ? LIMIT {_BATCH}"
        )
        while True:
            with self._transaction() as connection:
                if not connection.execute("UPDATE files SET signature = NULL WHERE path = ?", (path,)).rowcount:
                    return
                if not (batch := connection.execute(query, (path,)).fetchall()):
                    connection.execute("DELETE FROM files WHERE path = ?", (path,))
                for number, text in batch:
                    entry = (number, " ".join(terms.with_fragments(text)))
                    connection.execute("INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)", entry)
                    connection.execute("DELETE FROM passages WHERE id = ?", (number,))
                    connection.execute("DELETE FROM vectors WHERE passage = ?", (number,))

    def scrub(self) -> None:
        """FTS5 only marks terms as deleted, until its segments are merged."""
        with self._transaction() as connection:
            connection.execute("INSERT INTO search (search) VALUES ('optimize')")
        with self._transaction() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def passages(self, path: str, part: int | None = None) -> list[Source]:
        query = f"{_SOURCES} AND path = ? AND part = coalesce(?, part) ORDER BY part"
        with self._transaction() as connection:
            return list(map(_source, connection.execute(query, (path, part))))

    def unembedded(self, model: str) -> list[int]:
        """The passages that lack this model's vectors. Another model's are thrown away."""
        with self._transaction() as connection:
            if self.fact("embedder") != model:
                connection.execute("DELETE FROM vectors")
                self.set_fact("embedder", model)
            query = "SELECT id FROM passages WHERE id NOT IN (SELECT passage FROM vectors) ORDER BY id"
            return [number for (number,) in connection.execute(query)]

    def texts(self, passages: Sequence[int]) -> dict[int, str]:
        with self._transaction() as connection:
            query = "SELECT id, text FROM passages WHERE id IN (SELECT value FROM json_each(?))"
            return dict(connection.execute(query, (json.dumps(passages),)))

    def set_vectors(self, model: str, vectors: "dict[int, np.ndarray]") -> None:
        rows = [(len(pieces), pieces.astype("<f2").tobytes(), number) for number, pieces in vectors.items()]
        with self._transaction() as connection:
            if self.fact("embedder") == model:
                connection.executemany("REPLACE INTO vectors SELECT id, ?, ? FROM passages WHERE id = ?", rows)

    def mentions(self, query: str) -> bool:
        """Whether any one passage accounts for half of a query's keywords."""
        from .ranking import KEYWORD_WEIGHT

        return any(score > KEYWORD_WEIGHT / 2 for score, _ in self.search(query, None, 1))

    def search(self, query: str, vector: "np.ndarray | None", top: int) -> list[tuple[float, Source]]:
        """By keywords and by the query's `vector` from this index's embedder. Either may be left empty."""
        from .ranking import Ranker

        with self._transaction() as connection:
            connection.execute("BEGIN")  # one snapshot, whatever another process writes
            state = (connection.execute("PRAGMA data_version").fetchone(), connection.total_changes)
            if self._ranker is None or self._ranker[0] != state:
                self._ranker = (state, Ranker(connection))
            return [
                (score, _source(connection.execute(f"{_SOURCES} AND passages.id = ?", (number,)).fetchone()))
                for number, score in self._ranker[1].best(query, vector, top)
            ]
