"""Finishing deletions: the one way in which a chat, a message, a file or a project is erased."""

import threading
from collections.abc import Callable, Collection
from functools import partial

from cutaway_engine import Engine, EngineError

from ..chats.ledger import IN_A_CHAT, Deletion
from ..chats.store import Store
from ..documents.collections import Documents
from ..documents.index import Index
from ..errors import StorageError


class Eraser:
    """Takes what a store has been told to delete out of its rows, attachments, caches and old pages.

    Each step can be repeated, and stays in the store's ledger until it is done. So `finish` goes on after any failure.
    """

    def __init__(self, documents: Documents, engine: Engine) -> None:
        self._documents = documents
        self._engine = engine
        self._lock = threading.RLock()

    def _forget_caches(self, chat: str) -> None:
        self._engine.forget(chat).result()

    def finish_files(self, store: Store, chat: str) -> None:
        """Those of one chat, so that attaching one of them again is not undone later."""
        with self._lock:
            if deletions := store.ledger.pending("file", chat=chat):
                if index := hide_deleted_files(self._documents, store, chat):
                    index.erase(index.hidden)
                store.settle()
                store.ledger.add(Deletion.of_remains(chat))
                store.ledger.remove(*deletions)

    def _erase_chat(self, store: Store, chat: str) -> None:
        """Its files go first, which makes room on a full disk."""
        self._forget_caches(chat)
        self._documents.forget_chat(chat)
        store.purge(chat)

    def _erase_project(self, store: Store, deletion: Deletion) -> None:
        self._documents.forget_chat(deletion.chat)
        store.settle()
        store.ledger.add(Deletion.of_remains(deletion.chat))
        store.ledger.remove(deletion)

    def _erase_remains(self, store: Store) -> None:
        remains = store.ledger.pending("remains")
        for chat in {deletion.chat for deletion in (*remains, *store.ledger.pending(*IN_A_CHAT))}:
            self._forget_caches(chat)
        if remains:
            store.scrub()
            store.ledger.remove(*remains)

    def finish(self, store: Store, chats: Collection[str] = ()) -> None:
        """All that is in the ledger, but of the hidden chats only these. It waits for the engine.

        A step that fails holds up no other. The first failure is raised at the end.
        """
        with self._lock:
            steps: list[Callable[[], None]] = [store.settle]
            steps += [partial(self._erase_chat, store, chat) for chat in chats if _is_hidden(store, chat)]
            with_files = sorted({deletion.chat for deletion in store.ledger.pending("file")})
            steps += [partial(self.finish_files, store, chat) for chat in with_files]
            steps += [partial(self._erase_project, store, deletion) for deletion in store.ledger.pending("project")]
            steps.append(partial(self._erase_remains, store))
            failures: list[Exception] = []
            for step in steps:
                try:
                    step()
                except (StorageError, EngineError, OSError) as error:
                    failures.append(error)
        if failures:
            raise failures[0]


def _is_hidden(store: Store, chat: str) -> bool:
    """Not if it has been erased meanwhile, and perhaps imported again."""
    return Deletion("chat", chat) in store.ledger or chat in store.deleted()


def hide_deleted_files(documents: Documents, store: Store, chat: str) -> Index | None:
    """From now on they are neither listed nor searched, however long erasing them takes."""
    deletions = store.ledger.pending("file", chat=chat)
    if not (deletions and (index := documents.attachments(chat, private=store.is_private))):
        return None
    paths = (file.path for file in index.files(unfinished=True))
    index.hidden = {path for path in paths if any(deletion.is_of_path(path) for deletion in deletions)}
    return index
