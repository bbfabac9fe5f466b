"""Which tools a chat has."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import count
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from ..documents import table_sources
from ..documents.citations import Source
from ..documents.querying import LONGEST_QUERY, Tables
from ..errors import AppError, explain
from ..preferences import Preferences
from ..settings import ChatSettings
from ..waiting import NEVER, Cancel
from . import calculator, mcp_config
from .pages import Known, page_reader
from .tool import Arguments, Tool, one_text
from .web import web_search

if TYPE_CHECKING:
    from .mcp_servers import McpServer


def _now(arguments: Arguments, _: Cancel) -> str:
    zone = arguments.get("timezone")
    try:
        moment = datetime.now().astimezone(ZoneInfo(zone) if zone else None)
    except (LookupError, ValueError, OSError):
        raise AppError(f"There is no time zone called {zone}. Use a name such as Europe/Paris.") from None
    return f"{moment:%A}, {moment.day} {moment:%B %Y, %H:%M:%S %Z} ({moment.isoformat(timespec='seconds')})"


CALCULATOR = Tool(
    "calculate",
    "Work out arithmetic exactly.",
    one_text("expression", "Such as 17.5% of 2340, or sqrt(2) * 3^4.", calculator.LONGEST),
    lambda arguments, _: calculator.calculate(arguments["expression"]),
)
CLOCK = Tool(
    "date_and_time",
    "The current date and time.",
    {
        "type": "object",
        "properties": {"timezone": {"type": "string", "description": "Such as Asia/Tokyo. Default: the user's."}},
    },
    _now,
)


def _query_tool(tables: Callable[[], Tables]) -> Tool:
    def run(arguments: Arguments, cancel: Cancel) -> list[Source]:
        if not (present := tables()).all:
            raise AppError("This chat has no tables any more.")
        return [
            table_sources.of_result(present.query(arguments["sql"], cancel, table_sources.KEPT_ROWS), present.all)
        ]

    parameters = one_text("sql", "One SELECT statement, in SQLite's SQL.", LONGEST_QUERY)
    return Tool("query_tables", "Query the user's spreadsheets, if no result so far answers.", parameters, run)


def _ask(server: str, tool: str, _: Arguments) -> str:
    return f"Let the MCP server “{server}” run {tool}?"


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]


class Toolbox:
    """Owns the MCP servers, and offers their tools beside the built-in ones."""

    def __init__(self, preferences: Preferences) -> None:
        self._preferences = preferences
        self._lock = threading.RLock()
        self.servers: dict[str, McpServer] = {}
        self._retired: list[McpServer] = []

    def configure(self) -> list[str]:
        """Follow mcp.json, and return what is wrong with it. Nothing is started."""
        from .mcp_servers import McpServer  # it brings in asyncio, which a launch can do without

        try:
            configs, problems = mcp_config.parse(mcp_config.read())
        except (AppError, OSError) as error:
            configs, problems = {}, [explain(error)]
        with self._lock:
            for name, server in self.servers.items():
                if server.config != configs.get(name):
                    self.retire(name)
            self.servers = {
                name: self.servers.get(name) or McpServer(name, config) for name, config in configs.items()
            }
        return problems

    def retire(self, name: str) -> None:
        """End a server, and forget its tools. If it is still in mcp.json, it starts afresh when it is next needed."""
        with self._lock:
            self.servers[name].end()
            self._retired.append(self.servers[name])
            self.servers = {other: server for other, server in self.servers.items() if other != name}

    def start(self, cancel: Cancel = NEVER, *, retry: bool = False) -> list[str]:
        """List the servers' tools, and return any problems. One that failed before is tried, but not waited for."""
        problems = self.configure()
        for server in self.servers.values():
            server.list_again(cancel)
        unlisted = [
            server for server in self.servers.values() if not server.is_listed or (retry and server.problem)
        ]
        waiting = [server for server in unlisted if retry or not server.problem]
        for server in unlisted:
            server.begin()
        for server in waiting:
            with suppress(AppError):
                server.connect(cancel)
        return [*problems, *filter(None, (server.problem for server in waiting))]

    def _served(self, own_names: set[str]) -> Iterator[Tool]:
        """Tools that share a name each get their server's before it. With several servers, each says whose it is."""
        servers = [server for server in self.servers.values() if server.tools]
        counts = Counter(_plain(tool.name) for server in servers for tool in server.tools)
        taken = set(own_names)
        for server in servers:
            instructions = server.instructions and f"About the tools of “{server.name}”:\n{server.instructions}"
            for tool in server.tools:
                bare = _plain(tool.name)
                full = _plain(f"{server.name[:16]}_{tool.name}")
                name = bare if bare and counts[bare] == 1 and bare not in own_names else full
                name = next(
                    found
                    for number in count(1)
                    if (found := f"{name}_{number}" if number > 1 else name) not in taken
                )
                taken.add(name)
                yield Tool(
                    name,
                    f"From “{server.name}”. " * (len(servers) > 1) + (tool.description or ""),
                    tool.input_schema,
                    partial(server.call, tool.name),
                    partial(_ask, server.name, tool.name),
                    f"{server.name}/{tool.name}",
                    tuple({bare, full} - own_names),
                    instructions,
                )

    def offered(
        self,
        settings: ChatSettings,
        has_tools: bool,
        search: Callable[[str], list[Source]],
        known: Callable[[], Known] = Known,
        tables: Callable[[], Tables] | None = None,
    ) -> list[Tool]:
        """`has_tools` if the model was trained on them. Attaching a file changes nothing here, so the cache holds.

        There are `tables` to query once the model has been shown one.
        """
        if settings.schema:
            return []
        tools = [web_search(self._preferences.searxng)] if settings.web and self._preferences.searxng else []
        tools += [page_reader(known)] if settings.web else []
        if not settings.uses_tools(has_tools):
            return tools
        documents = Tool(
            "search_documents",
            "Search the user's attached files and collections.",
            one_text("query", "What to look for.", 1000),
            lambda arguments, _: search(arguments["query"]),
        )
        tools = [CALCULATOR, CLOCK, documents, *([_query_tool(tables)] if tables else []), *tools]
        tools += self._served({"search_web", "read_page", "query_tables", *(tool.name for tool in tools)})
        return [tool for tool in tools if tool.names.isdisjoint(settings.tools_off)]

    def close(self) -> None:
        servers = [*self.servers.values(), *self._retired]
        for server in servers:
            server.end()
        for server in servers:
            server.join()
