"""What recall reads of the chat database: its search index, the messages' vectors, and other chats' branches."""

import json
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext

import numpy as np

from ...chats.store import Store
from ...chats.tree import ASKING, Node
from ...ranking import Vectors
from ...storage.sqlite import healing

_MOST_WORDS_WITH_A_RUN = 40  # a run of letters that more words hold is an ending, and says little
_RELEARN_SECONDS = 60
_FIELDS = np.dtype(
    [("id", np.int64), ("created", np.float64), ("length", np.int64), ("asks", np.bool_), ("barred", np.bool_)]
)


def as_rows(nodes: Sequence[Node]) -> np.ndarray:
    """A branch as it is searched. A message that `asks` starts an exchange."""
    rows = np.empty(len(nodes), _FIELDS)  # a column at a time is faster than a row at a time
    rows["id"] = [node.id for node in nodes]
    rows["created"] = [node.created for node in nodes]
    rows["length"] = [len(node.content) for node in nodes]
    rows["asks"] = [node.role in ASKING for node in nodes]
    rows["barred"] = [node.info.barred for node in nodes]
    return rows


class MessageIndex:
    """Owns what is held in memory of one store. Keywords come from its search index, which saving keeps complete."""

    def __init__(self, store: Store) -> None:
        self.store = store.another() if store.database.file else store  # so that the window can go on saving
        self._lock = threading.Lock()
        self._words: str | None = None
        self._learnt_at = 0.0
        self._vectors: list[Vectors] = []
        self._loaded: tuple[object, int] = (None, 0)  # whose vectors, and up to which row
        self._branches: dict[str, tuple[object, np.ndarray]] = {}

    def repair(self) -> None:
        self.store.repair()

    def close(self) -> None:
        if self.store.database.file:
            self.store.close()

    # Keywords

    @healing
    def learn_words(self) -> None:
        """A word that is newer than this is still found by its start."""
        if self._words is not None and time.monotonic() - self._learnt_at < _RELEARN_SECONDS:
            return
        self._learnt_at = time.monotonic()
        # It reads the whole index, so on a connection that no question waits for.
        own = closing(self.store.another()) if self.store.database.file else nullcontext(self.store)
        with own as store, store.database.transaction() as connection:
            connection.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.words USING fts5vocab (main, search, row)")
            self._words = "\n".join(word for (word,) in connection.execute("SELECT term FROM temp.words"))

    def _words_with(self, run: str) -> list[str]:
        if self._words is None:
            self.learn_words()
        words = self._words or ""
        starts = {words.rfind("\n", 0, found.start()) + 1 for found in re.finditer(re.escape(run), words)}
        return [words[start : start + 64].partition("\n")[0] for start in starts]

    def expression_for_run(self, run: str) -> str:
        """The query for every word that holds a run of letters."""
        inside = [word for word in self._words_with(run) if not word.startswith(run)]
        return " OR ".join(
            [f'"{run}"*', *(f'"{word}"' for word in inside if len(inside) <= _MOST_WORDS_WITH_A_RUN)]
        )

    @healing
    def matching(self, expression: str, first: int, last: int) -> np.ndarray:
        """The ids, between two, of the messages that match."""
        query = "SELECT group_concat(rowid) FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?"
        with self.store.database.transaction() as connection:
            (listed,) = connection.execute(query, (expression, first, last)).fetchone()
        return np.fromstring(listed or "", dtype=np.int64, sep=",")

    # Vectors

    @healing
    def vectors(self, model: str) -> list[Vectors]:
        """Only those that are new are read."""
        with self._lock, self.store.database.transaction() as connection:
            source = (model, self.store.database.identity)
            if source != self._loaded[0]:
                self._vectors = []
                self._loaded = (source, 0)
            query = (
                "SELECT number, message, pieces, data FROM vectors WHERE number > ? AND model = ? ORDER BY number"
            )
            if rows := connection.execute(query, (self._loaded[1], model)).fetchall():
                numbers, messages, counts, blobs = zip(*rows, strict=True)
                self._loaded = (source, numbers[-1])
                try:
                    self._vectors.append(Vectors.unpacked(messages, counts, blobs))
                except (ValueError, TypeError):  # damaged, and made again
                    connection.execute("DELETE FROM vectors WHERE number >= ?", (numbers[0],))
            return list(self._vectors)

    @healing
    def texts(self, messages: Sequence[int], most: int) -> dict[int, str]:
        query = "SELECT id, substr(content, 1, ?) FROM messages WHERE id IN (SELECT value FROM json_each(?))"
        with self.store.database.transaction() as connection:
            return {number: str(text) for number, text in connection.execute(query, (most, json.dumps(messages)))}

    @healing
    def set_vectors(self, model: str, vectors: Mapping[int, np.ndarray]) -> None:
        """A message that was erased meanwhile gets none."""
        rows = [
            (model, len(pieces), pieces.astype("<f2").tobytes(), message) for message, pieces in vectors.items()
        ]
        query = "REPLACE INTO vectors (message, model, pieces, data) SELECT id, ?, ?, ? FROM messages WHERE id = ?"
        with self.store.database.transaction() as connection:
            connection.executemany(query, rows)

    # Other chats

    @healing
    def _branch(self, chat: str, leaf: object) -> np.ndarray:
        query = (
            "SELECT id, parent, CAST(created AS REAL), length(content), role IN ('user', 'system'), "
            "instr(info, '\"barred\": true') > 0 "
            "FROM messages WHERE chat = ? AND created NOT NULL AND content NOT NULL AND info NOT NULL AND role NOT NULL"
        )
        with self.store.database.transaction() as connection:
            messages = {row[0]: row for row in connection.execute(query, (chat,))}
        rows = []
        while row := messages.pop(leaf, None):
            leaf = row[1]
            rows.append((row[0], *row[2:]))
        return np.array(rows[::-1], _FIELDS)

    @healing
    def branches(self, project: str | None) -> dict[str, np.ndarray]:
        """The shown branch of each chat in a project, or for None of every chat."""
        query = "SELECT id, leaf FROM chats WHERE deleted IS NULL AND folder = coalesce(?, folder)"
        with self.store.database.transaction() as connection:
            leaves = dict(connection.execute(query, (project,)))
        for chat, leaf in leaves.items():
            if chat not in self._branches or self._branches[chat][0] != leaf:
                self._branches[chat] = (leaf, self._branch(chat, leaf))
        return {chat: self._branches[chat][1] for chat in leaves}

    def forget_branches(self) -> None:
        self._branches = {}
