"""All that a reply is given beside its question: passages, notes on whole files, queries, and recalled messages."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from cutaway_engine import Finished, Request

from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.store import Store
from ..chats.tree import Node
from ..documents.citations import Source
from ..documents.index import File, Index
from ..documents.querying import Tables
from ..errors import StorageError
from . import grounding, standing
from .budget import MOST_EXCERPTS, Budget
from .changes import Changed
from .context import Context
from .prompt import Prompt
from .recall.recaller import Asking
from .tables import QueryWriter, bearing_on
from .tail import Tail
from .whole import WholeReader


class Briefing:
    """Gathers `given` for the question that ends a branch."""

    def __init__(self, context: Context, store: Store, path: Sequence[Node]) -> None:
        self._context = context
        self._store = store
        self._path = path
        self.tail = Tail(context.backend, context.chat, path, context.settings, context.tools)
        self.given = NO_INFO
        self._standing = NO_INFO

    def _prompt(self, given: ReplyInfo) -> Prompt:
        return self._context.prompt(self._path, Node("assistant", info=given))

    @property
    def _numbered(self) -> list[Node]:
        """The branch, with the passages that stand, so that further ones are numbered after them."""
        return [*self._path, Node("assistant", info=self._standing)]

    def _with(self, sources: Sequence[Source]) -> ReplyInfo:
        added = grounding.arranged([], self._numbered, sources)
        return self._standing | ReplyInfo(sources=(*self._standing.sources, *added))

    def _ask_aside(self, request: Request) -> Finished:
        """Background work keeps no cache, and leaves the open chat's where it is."""
        context = self._context
        request = replace(
            request, window=context.settings.window, chat=context.chat.id, private=True, background=True
        )
        return context.cancel.result(context.backend.generate(request))

    def _notes(self, budget: Budget, files: Sequence[tuple[Index, File]]) -> Generator[Changed, None, list[Source]]:
        reader = WholeReader(budget, files, self._path[-1].content, self._ask_aside)
        steps = reader.notes()
        try:
            while True:
                self.given = ReplyInfo(whole=reader.progress)
                yield Changed(reader.status, reader.progress.read / reader.progress.passages)
                next(steps)
        except StopIteration as end:
            self.given = ReplyInfo(whole=reader.progress)
            return list(end.value)

    def _from_tables(self, budget: Budget) -> Generator[Changed, None, list[Source]]:
        services, chat = self._context.services, self._context.chat
        indexes = services.indexes(chat)
        if not (tables := Tables.of(indexes)).all:
            return []
        question = self._path[-1].content
        attached = services.attachments(chat)
        in_hand = {file.path for index in ([attached] if attached else indexes) for file in index.files()}
        in_hand |= {source.path for node in self._path[-3:] for source in node.info.sources}
        about = bearing_on(
            tables.all, question, services.documents.look_up(indexes, question, MOST_EXCERPTS), in_hand
        )
        return (yield from QueryWriter(tables, budget, self._path, self._ask_aside).sources(about))

    def _read_whole(self, files: Sequence[tuple[Index, File]]) -> Iterator[Changed]:
        context = self._context
        budget = Budget.beside(context.backend, self._prompt(self._standing).request, context.cancel)
        from_tables = yield from self._from_tables(budget)
        budget = budget.after(from_tables)
        sources = grounding.in_one_piece(budget, files) or (yield from self._notes(budget, files))
        self.given |= self._with([*sources, *from_tables])
        self._recall()

    def _held_sources(self) -> list[Source]:
        """The passages that the window will hold, with what is given now."""
        context = self._context
        prompt = self._prompt(self.given)
        return prompt.in_window(context.backend.measure(prompt.request).result().first_kept).sources

    def _search(self) -> Iterator[Changed]:
        yield Changed("Searching")
        context = self._context
        prompt = self._prompt(self._standing)
        room = context.backend.measure(prompt.request).result()
        budget = Budget.beside(context.backend, prompt.request, context.cancel, room)
        search = partial(context.services.documents.look_up, context.services.indexes(context.chat))
        from_tables = yield from self._from_tables(budget)
        queried = {
            path
            for source in from_tables
            if source.result and source.result.kept != 0
            for path in source.result.paths
        }
        attached = context.services.attachments(context.chat)
        choose = grounding.chooser(budget.after(from_tables), self._path, prompt, attached, search, queried)
        kept = prompt.in_window(room.first_kept).sources
        while True:
            there = {replace(source, number=0) for source in kept if not source.result}
            sources = [*choose(kept), *(source for source in from_tables if source not in there)]
            self.given = self._with(sources)
            self._recall()
            # What is added pushes old turns out, and their passages may then have to be given again.
            held = self._held_sources() if kept else []
            if all(source in held for source in kept):
                return
            kept = [source for source in kept if source in held]

    def _recall(self) -> None:
        context = self._context
        recaller = context.services.recaller
        if context.services.preferences.recall and (len(self._path) > 1 or recaller.reaches_others(context.chat)):
            with suppress(StorageError):  # the window tells of it, and the reply goes on
                self.given |= recaller.recall(
                    Asking(context.chat, self._store, self._path, self.tail, self.given, context.cancel)
                )

    def steps(self, *, whole: bool = False) -> Iterator[Changed]:
        """With `whole`, every file that is attached or in the chat's collections is read to its end."""
        context = self._context
        stands = standing.passages(context)
        self.given = self._standing = standing.brought_in(stands, self._path)
        indexes = context.services.indexes(context.chat)
        files = {
            file.path: (index, file)
            for index in indexes
            if whole
            for file in grounding.lacking_from(index.files(), stands)
        }
        if (
            stands
            and len(indexes) == 1
            and not (grounding.lacking_from(indexes[0].files(), stands) or indexes[0].tables())
        ):
            indexes = []  # a search could add nothing
        if files:
            yield from self._read_whole(list(files.values()))
        elif indexes:
            yield from self._search()
        else:
            self._recall()
