"""What a turn works with, beside its chat."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from cutaway_engine import Engine

from ..backends.backend import Backend
from ..backends.remote import Remote
from ..chats.project import Project
from ..chats.tree import Chat, Node
from ..documents.citations import Source
from ..documents.collections import Documents
from ..documents.index import Index
from ..documents.querying import Tables
from ..errors import AppError
from ..preferences import Preferences
from ..settings import ChatSettings, RemoteServer
from ..tools.pages import Known
from ..tools.tool import Tool
from ..tools.toolbox import Toolbox
from ..waiting import Cancel
from .budget import MOST_EXCERPTS
from .erase import Eraser
from .recall.recaller import Recaller


def _known_addresses(chat: Chat) -> Known:
    path = chat.path()
    found = [source.path for node in path for source in node.info.sources if source.is_web]
    return Known([node.content for node in path if node.role == "user"], found)


class Services:
    """Owns the documents, the tools and recall, and knows which backend answers a chat."""

    def __init__(
        self, engine: Engine, preferences: Preferences, tell: Callable[[str], object] = lambda _: None
    ) -> None:
        """`tell` hears of each repair of an index, on any thread."""
        self.engine = engine
        self.preferences = preferences
        self.documents = Documents(engine, tell)
        self.toolbox = Toolbox(preferences)
        self.recaller = Recaller(engine, preferences)
        self.eraser = Eraser(self.documents, engine)
        self.closing = Cancel()
        self._remotes: dict[RemoteServer, Remote] = {}  # each remembers what its server refuses

    def backend(self, settings: ChatSettings) -> Backend:
        if not settings.server:
            return self.engine
        if server := self.preferences.servers.get(settings.server):
            return self._remotes.setdefault(server, Remote(server))
        raise AppError(
            f"This chat's server, “{settings.server}”, is not set up. Choose a model, or add it in Settings."
        )

    def attachments(self, chat: Chat) -> Index | None:
        return self.documents.attachments(chat.id, private=chat.private)

    def project_files(self, project: Project) -> Index | None:
        return self.documents.project_files(project.id) if project else None

    def indexes(self, chat: Chat) -> list[Index]:
        collections = map(self.documents.collection, chat.settings.collections)
        return list(filter(None, [self.attachments(chat), self.project_files(chat.project), *collections]))

    def search(self, chat: Chat, query: str, top: int = MOST_EXCERPTS) -> list[Source]:
        return self.documents.search(self.indexes(chat), query, top)

    def unseen(self, chat: Chat, question: Node, given: Sequence[Source]) -> tuple[str, ...]:
        """The files and the collections of which nothing is `given`. The question's own may have left the chat."""
        seen = {source.path for source in given}
        indexes = filter(None, [self.attachments(chat), self.project_files(chat.project)])
        files = [file.path for index in indexes for file in index.files()]
        by_name = {PurePath(path).name for path in (*files, *seen)}
        files += [path for path in question.info.attachments if path not in by_name]
        names = [PurePath(path).name for path in dict.fromkeys(files) if path not in seen]
        for name in chat.settings.collections:
            if not any(self.documents.collection(name).passages(path, part=1) for path in seen):
                names.append(f"“{name}”")
        return tuple(names)

    def tools(self, chat: Chat, settings: ChatSettings, has_tools: bool) -> list[Tool]:
        has_seen_a_table = any(source.table for node in list(chat.nodes.values()) for source in node.info.sources)
        return self.toolbox.offered(
            settings,
            has_tools,
            lambda query: self.search(chat, query),
            lambda: _known_addresses(chat),
            (lambda: Tables.of(self.indexes(chat))) if has_seen_a_table else None,
        )

    def close(self) -> None:
        self.closing.stop()
        self.toolbox.close()
        self.documents.close()
        self.recaller.close()
