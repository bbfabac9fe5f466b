"""Choosing what a question brings back, and keeping the messages' vectors up to date."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cutaway_engine import Engine, EngineError

from ...chats.recalled import Recalled
from ...chats.reply_info import NO_INFO, ReplyInfo
from ...chats.store import Store
from ...chats.tree import Chat, Node
from ...documents.indexing import Progress
from ...preferences import Preferences
from ...queries import Query, QueryMaker
from ...text import terms
from ...waiting import NEVER, Cancel
from ..budget import Budget
from ..prompt import Prompt
from ..tail import Tail
from .excerpts import Exchange, fitted, in_order

if TYPE_CHECKING:
    import numpy as np

    from .message_index import MessageIndex

_WINDOW_SHARE = 2 / 5
_MOST_TOKENS = 2048  # each is read before the reply begins
_LEAST_TOKENS = 48
_EMBEDDED_AT_ONCE = 24
_EMBEDDED_CHARACTERS = 4000  # of each message


@dataclass(frozen=True, slots=True)
class Asking:
    """A question that ends a branch, and what its reply is given besides."""

    chat: Chat
    store: Store
    path: Sequence[Node]
    tail: Tail
    given: ReplyInfo = NO_INFO
    cancel: Cancel = NEVER


def _is_unanswered(exchange: Exchange) -> bool:
    """A model would answer such a question in place of the new one. A statement needs no reply."""
    return len(exchange) == 1 and exchange[0].role == "user" and terms.asks(exchange[0].text)


def _lacked(exchanges: Sequence[Exchange], prompt: Prompt, path: Sequence[Node]) -> list[Exchange]:
    """Those of which a prompt's earlier turns hold neither the originals nor a recalled copy."""
    there: set[tuple[int, int, int | None]] = {(path[place].id, 0, None) for place in prompt.places}
    there |= {(found.message, found.start, found.end) for part in prompt.parts[:-1] for found in part.recalled}
    return [
        exchange
        for exchange in exchanges
        if any(
            there.isdisjoint({(found.message, 0, None), (found.message, found.start, found.end)})
            for found in exchange
        )
    ]


def _are_there_anyway(exchanges: Sequence[Exchange], asking: Asking) -> bool:
    """Whether the window holds them if nothing is recalled. Measuring is slow, and most are too far back to need it."""
    if _lacked(exchanges, asking.tail.within_reach(), asking.path):
        return False
    return not _lacked(exchanges, asking.tail.held(asking.given)[0], asking.path)


class Recaller:
    """Owns an index of each store that it has met."""

    def __init__(self, engine: Engine, preferences: Preferences) -> None:
        self._engine = engine
        self._preferences = preferences
        self._queries = QueryMaker(engine)
        self._lock = threading.Lock()
        self._indexes: dict[Store, MessageIndex] = {}

    def index_of(self, store: Store) -> "MessageIndex":
        from .message_index import MessageIndex  # it brings in NumPy, which a launch can do without

        with self._lock:
            if store not in self._indexes:
                self._indexes[store] = MessageIndex(store)
            return self._indexes[store]

    def close(self) -> None:
        with self._lock:
            while self._indexes:
                self._indexes.popitem()[1].close()

    def reaches_others(self, chat: Chat) -> bool:
        return not chat.private and (self._preferences.recall_all_chats or chat.project.recall)

    def _others(self, chat: Chat, store: Store) -> "dict[str, np.ndarray]":
        if not self.reaches_others(chat):
            return {}
        branches = self.index_of(store).branches(None if self._preferences.recall_all_chats else chat.project.name)
        return {other: rows for other, rows in branches.items() if other != chat.id and len(rows)}

    def _query(self, index: "MessageIndex", question: str) -> Query:
        model = self._preferences.embedder
        try:
            return self._queries.query(question, model if model and index.vectors(model) else None)
        except EngineError:  # keywords still serve, and the Documents page says what is wrong with the model
            return Query(question)

    def _ranked(self, asking: Asking, held: Prompt, others: "dict[str, np.ndarray]") -> list[Exchange]:
        """Of exchanges that say the same, only the best."""
        from .message_index import as_rows
        from .search import MessageSearch

        *earlier, question = asking.path
        index = self.index_of(asking.store)
        query = self._query(index, question.content)
        search = MessageSearch(index, [as_rows(earlier), *others.values()], question.content)
        chats = ["", *others]
        ranked: dict[tuple[str, ...], Exchange] = {}
        for places in search.best(query, self._preferences.embedder, kept=held.places[:-1]):
            chat = chats[search.branch_of[places[0]]]
            references = [Recalled(message=message, chat=chat) for message in search.rows["id"][places].tolist()]
            exchange = tuple(filter(None, (index.store.filled(asking.chat, found) for found in references)))
            if exchange and not _is_unanswered(exchange):
                ranked.setdefault(tuple(found.text for found in exchange), exchange)
        return list(ranked.values())

    def recall(self, asking: Asking) -> ReplyInfo:
        """What the reply is to be given."""
        tail = asking.tail
        others = self._others(asking.chat, asking.store)
        budget = Budget.beside(tail.backend, tail.prompt(asking.given).request, asking.cancel)
        if (most := min(int(budget.window * _WINDOW_SHARE), _MOST_TOKENS, budget.free)) < _LEAST_TOKENS:
            return NO_INFO
        # What is recalled pushes more out, and that may be needed too.
        held, _ = tail.held(asking.given, extra=budget.shorten(" an" * most, most))
        if not (others or held.first):
            return NO_INFO
        ranked = _lacked(self._ranked(asking, held, others), held, asking.path)
        chosen, tokens = fitted(budget, ranked, asking.path[-1].content, most)
        if not chosen or _are_there_anyway(chosen, asking):
            return NO_INFO
        held, _ = tail.held(asking.given | ReplyInfo(recalled=tuple(in_order(chosen))))
        needed = _lacked(chosen, held, asking.path)
        return ReplyInfo(recalled=tuple(in_order(needed)), recalled_tokens=tokens * len(needed) // len(chosen))

    def catch_up(self, chat: Chat, store: Store, cancel: Cancel = NEVER) -> Iterator[Progress]:
        """Embed what a chat could recall, the newest first. Replies go before it, and never wait for it."""
        index = self.index_of(store)
        index.learn_words()
        others = self._others(chat, store)
        model = self._preferences.embedder
        if not (model and self._engine.is_downloaded(model)):
            return
        wanted = [int(message) for rows in others.values() for message in rows["id"][rows["length"] > 0]]
        wanted = sorted(wanted) + [node.id for node in chat.path() if node.content and node.status != "writing"]
        done = {message for vectors in index.vectors(model) for message in vectors.owners.tolist()}
        waiting = [message for message in reversed(wanted) if message not in done]
        for start in range(0, len(waiting), _EMBEDDED_AT_ONCE):
            yield Progress(f"Embedding message {start + 1:,} of {len(waiting):,}", start / len(waiting))
            texts = index.texts(waiting[start : start + _EMBEDDED_AT_ONCE], _EMBEDDED_CHARACTERS)
            job = cancel.watch(self._engine.embed(model, list(texts.values()), background=True))
            if not (embedded := job.result()):
                raise InterruptedError
            index.set_vectors(model, dict(zip(texts, embedded.pieces, strict=True)))
        index.vectors(model)
