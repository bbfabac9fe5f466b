"""All that a reply is given beside its question: passages of documents, notes on whole files, and recalled messages."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cutaway_engine import Finished, Request

from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.store import Store
from ..chats.tree import Chat, Node
from ..documents.index import File, Index
from ..errors import StorageError
from ..settings import ChatSettings
from ..tools.tool import Tool
from ..waiting import NEVER, Cancel
from . import grounding
from .prompting import Prompter
from .recall.recaller import Asking
from .services import Services
from .whole import WholeReader


class Briefing:
    """Gathers `given` for the question that ends a branch. Its steps yield what they are doing, in words."""

    def __init__(
        self,
        services: Services,
        store: Store,
        chat: Chat,
        path: Sequence[Node],
        settings: ChatSettings,
        tools: Sequence[Tool],
        cancel: Cancel = NEVER,
    ) -> None:
        self._services = services
        self._store = store
        self._chat = chat
        self._path = path
        self._settings = settings
        self._cancel = cancel
        self._backend = services.backend(settings)
        self.prompter = Prompter(self._backend, chat, path, settings, tools)
        self.given = NO_INFO

    def _generate(self, request: Request) -> Finished:
        """In a cache of its own, which leaves the chat's as it is."""
        job = self._backend.generate(
            replace(request, window=self._settings.window, chat=f"{self._chat.id} reading", private=True)
        )
        if (finished := self._cancel.watch(job).result()).reason == "cancelled":
            raise InterruptedError
        return finished

    def _read_whole(self, space: grounding.Space, files: Sequence[tuple[Index, File]]) -> Iterator[str]:
        sources = grounding.in_one_piece(space, files)
        if not sources:
            reader = WholeReader(space, files, self._path[-1].content, self._generate)
            steps = reader.notes()
            try:
                while True:
                    self.given |= ReplyInfo(whole=reader.progress)
                    yield reader.status
                    next(steps)
            except StopIteration as end:
                sources = end.value
            finally:
                self._services.engine.forget(f"{self._chat.id} reading")
        added = grounding.arranged([], self._path, sources)
        self.given |= grounding.record(added, [], self._services.attachments(self._chat), ())

    def _search(self, space: grounding.Space) -> Iterator[str]:
        yield "Searching"
        attached = self._services.attachments(self._chat)
        added, kept = grounding.gather(space, self._path, attached, partial(self._services.search, self._chat))
        self.given |= grounding.record(added, kept, attached, self._settings.collections)

    def steps(self, whole: Collection[str] = ()) -> Iterator[str]:
        """The files at the paths in `whole` are read to their end."""
        if indexes := self._services.indexes(self._chat):
            space = self.prompter.space(self._cancel)
            files = {file.path: (index, file) for index in indexes for file in index.files()} if whole else {}
            wanted = [files[path] for path in whole if path in files and files[path][1].parts]
            yield from self._read_whole(space, wanted) if wanted else self._search(space)
        recaller = self._services.recaller
        if self._services.preferences.recall and (len(self._path) > 1 or recaller.reaches_others(self._chat)):
            with suppress(StorageError):  # the window tells of it, and the reply goes on
                self.given |= recaller.recall(
                    Asking(self._chat, self._store, self._path, self.prompter, self.given, self._cancel)
                )
