"""Choosing what a question brings back, and keeping the messages' vectors up to date."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cutaway_engine import Engine, EngineError

from ...chats.recalled import Recalled, as_text
from ...chats.reply_info import NO_INFO, ReplyInfo
from ...chats.store import Store
from ...chats.tree import Chat, Node
from ...documents.indexing import Progress
from ...preferences import Preferences
from ...waiting import NEVER, Cancel
from ..budget import Budget
from ..prompt import Prompt
from ..tail import Tail
from .excerpts import excerpt, in_order

if TYPE_CHECKING:
    import numpy as np

    from .message_index import MessageIndex

_WINDOW_SHARE = 3 / 8
_MOST_TOKENS = 2048  # each is read before the reply begins
_LEAST_TOKENS = 48
_MOST_CANDIDATES = 80
_USUAL_TOKEN = 4  # bytes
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


def _fill(budget: Budget, ranked: Sequence[Recalled], most: int) -> tuple[list[Recalled], int]:
    """As many of the best as fit, and their tokens. Counting each would be slow, so the whole is counted twice or so."""
    allowance = most * _USUAL_TOKEN * 1.0
    for attempt in range(8):
        chosen = []
        size = len(as_text([]))
        for recalled in ranked:
            if size + (cost := len(recalled.text.encode(errors="replace")) + 20) <= allowance:
                chosen.append(recalled)
                size += cost
        tokens = budget.tokens(as_text(in_order(chosen))) if chosen else 0
        if tokens <= most and (attempt or len(chosen) in (0, len(ranked))):
            return chosen, tokens
        allowance = size * most / tokens * 0.99
    return [], 0


class Recaller:
    """Owns an index of each store that it has met."""

    def __init__(self, engine: Engine, preferences: Preferences) -> None:
        self._engine = engine
        self._preferences = preferences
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
        preferences = self._preferences
        return not chat.private and (preferences.recall_all_chats or chat.folder in preferences.recall_folders)

    def _others(self, chat: Chat, store: Store) -> "dict[str, np.ndarray]":
        if not self.reaches_others(chat):
            return {}
        branches = self.index_of(store).branches(None if self._preferences.recall_all_chats else chat.folder)
        return {other: rows for other, rows in branches.items() if other != chat.id and len(rows)}

    def _vector(self, index: "MessageIndex", question: str) -> "np.ndarray | None":
        model = self._preferences.embedder
        if not (model and index.vectors(model) and self._engine.is_downloaded(model)):
            return None
        try:
            embedded = self._engine.embed(model, [question[-4000:]], query=True).result()
        except EngineError:  # keywords still serve, and the Documents page says what is wrong with the model
            return None
        return embedded.whole(0) if embedded else None

    def _ranked(self, asking: Asking, held: Prompt, others: "dict[str, np.ndarray]") -> Iterator[Recalled]:
        from .message_index import as_rows
        from .ranking import Ranking

        *earlier, question = asking.path
        index = self.index_of(asking.store)
        own = as_rows(earlier)
        own["is_open"][held.places[:-1]] = False
        ranking = Ranking(index, [own, *others.values()])
        chats = ["", *others]
        still_there = {found.message for found in held.recalled if not (found.start or found.end)}
        vector = self._vector(index, question.content)
        for place in ranking.best(question.content, self._preferences.embedder, vector, _MOST_CANDIDATES):
            reference = Recalled(message=int(ranking.rows["id"][place]), chat=chats[ranking.branch_of[place]])
            if reference.message not in still_there and (found := index.store.filled(asking.chat, reference)):
                yield found

    def recall(self, asking: Asking) -> ReplyInfo:
        """What the reply is to be given."""
        tail = asking.tail
        others = self._others(asking.chat, asking.store)
        as_it_is, room = tail.held(asking.given)
        if not (others or as_it_is.first):
            return NO_INFO
        budget = Budget.beside(tail.backend, tail.prompt(asking.given).request, asking.cancel, room)
        if (most := min(int(budget.window * _WINDOW_SHARE), _MOST_TOKENS, budget.free)) < _LEAST_TOKENS:
            return NO_INFO
        # What is recalled pushes more out, and that may be needed too.
        held, _ = tail.held(asking.given, extra=budget.shorten(" an" * most, most))
        question = asking.path[-1].content
        ranked = [excerpt(found, question, most * 3 // 2) for found in self._ranked(asking, held, others)]
        distinct = list({found.text: found for found in reversed(ranked)}.values())[::-1]
        chosen, tokens = _fill(budget, sorted(distinct, key=ranked.index), most)
        if not chosen:
            return NO_INFO
        held, _ = tail.held(asking.given, extra=as_text(in_order(chosen)))
        kept = {asking.path[place].id for place in held.places}
        needed = in_order([found for found in chosen if found.message not in kept])
        return ReplyInfo(recalled=tuple(needed), recalled_tokens=tokens * len(needed) // len(chosen))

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
