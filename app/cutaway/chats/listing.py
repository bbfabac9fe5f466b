"""Which chats a list shows, and in what order: all of them, or those that a search finds."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ..records import Moment, salvaged
from ..storage.sqlite import named_rows
from ..text import terms
from .tree import Chat

_MOST_RANKED = 1500  # hits. Past those, the latest are taken as they come
_SUMMARY = "chats.id, title, chats.pinned, folder AS project, updated"
_LIVE_HITS = "WHERE search MATCH ? AND deleted IS NULL"
_IN_TITLES = (
    f"SELECT {_SUMMARY}, title AS text FROM search JOIN chats ON number = -search.rowid "
    f"{_LIVE_HITS} AND search.rowid < 0 ORDER BY search.rowid"
)
_IN_MESSAGES = (
    f"SELECT {_SUMMARY}, messages.id AS message, content AS text FROM search "
    f"JOIN messages ON messages.id = search.rowid JOIN chats ON chats.id = chat {_LIVE_HITS} "
    "ORDER BY search.rowid DESC"
)


@dataclass(frozen=True, slots=True)
class Summary:
    """What a list shows of a chat."""

    id: str = ""
    title: str = ""
    pinned: bool = False
    project: str = ""  # its name
    updated: Moment = 1.0
    message: int | None = None  # a search hit's
    snippet: str = ""  # and its words around the match
    unsaved: bool = False  # it is held in memory, until the disk takes it


def in_order(connection: sqlite3.Connection, limit: int, collapsed: Collection[str]) -> list[Summary]:
    """Pinned chats, then each project's, then the rest; the newest first in each."""
    query = (
        f"SELECT {_SUMMARY} FROM chats WHERE deleted IS NULL "
        "AND (pinned OR folder NOT IN (SELECT value FROM json_each(?))) "
        "ORDER BY pinned DESC, folder = '', folder, updated DESC LIMIT ?"
    )
    return [salvaged(Summary, row)[0] for row in named_rows(connection, query, json.dumps(list(collapsed)), limit)]


def in_project(connection: sqlite3.Connection, name: str) -> list[Summary]:
    """The newest first."""
    query = f"SELECT {_SUMMARY} FROM chats WHERE deleted IS NULL AND folder = ? ORDER BY updated DESC"
    return [salvaged(Summary, row)[0] for row in named_rows(connection, query, name)]


def search(connection: sqlite3.Connection, query: str, limit: int | None) -> list[Summary]:
    """Chats whose title, or one of whose messages, holds every word. The best come first."""
    expression = terms.match_expression(query)
    if not expression:
        return []
    symbols = terms.symbols(query)
    phrase = " ".join(query.lower().split())
    best: dict[str, tuple[float, dict[str, Any]]] = {}  # by chat, its best hit
    hits: Counter[str] = Counter()
    for row in chain(*(named_rows(connection, place, expression) for place in (_IN_TITLES, _IN_MESSAGES))):
        if limit is not None and len(best) >= limit and hits.total() > _MOST_RANKED:
            break
        text = str(row["text"])
        if all(symbol in terms.fold(text) for symbol in symbols):
            hits[row["id"]] += 1
            # A title, then the words side by side, then a short message, of which they are more.
            score = 10 * ("message" not in row) + 3 * (phrase in text.lower()) + 1 / (1 + len(text) / 300)
            best[row["id"]] = max(best.get(row["id"], (0, row)), (score, row), key=lambda hit: hit[0])
    ranked = sorted(best, key=lambda chat: -best[chat][0] - math.log(hits[chat]))[:limit]
    rows = [best[chat][1] for chat in ranked]
    return [
        salvaged(Summary, row | {"snippet": terms.snippet(str(row["text"]), query) * ("message" in row)})[0]
        for row in rows
    ]


def is_hit(summary: Summary, chat: Chat) -> bool:
    """Whether what a search found is still in the chat."""
    return summary.title == chat.title if summary.message is None else summary.message in chat.nodes
