"""MCP servers, through the official SDK. One that hangs or dies is shut down, and started afresh for the next call."""

import asyncio
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import AppError
from ..waiting import POLL_SECONDS, Cancel
from . import mcp_connection, mcp_content
from .last_words import LastWords
from .mcp_config import ServerConfig
from .tool import Arguments, Headway, Question, Report, SignInError, ToolResult

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

START_SECONDS = 30.0
CALL_SECONDS = 60.0  # with no word from the server
LIST_SECONDS = 5.0

Result = TypeVar("Result")
Reports = queue.SimpleQueue[Report]
Connection = tuple["Client", asyncio.AbstractEventLoop]
_asker: ContextVar[Reports | None] = ContextVar("asker", default=None)


async def all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    page = await fetch(cache_mode="refresh")
    entries = list(getattr(page, field))
    while page.next_cursor:
        entries += getattr(page := await fetch(cursor=page.next_cursor), field)
    return entries


def _await(future: Future[Result], seconds: float, cancel: Cancel) -> Result:
    deadline = time.monotonic() + seconds
    while not wait([future], POLL_SECONDS).done:
        cancel.check()
        if time.monotonic() > deadline:
            raise TimeoutError(f"it did not answer in {seconds:g} s")
    return future.result()


def _follow(future: Future[Result], reports: Reports, cancel: Cancel) -> Generator[Report, None, Result]:
    """Each report starts the wait afresh, so the time that the person takes over a question does not count."""
    deadline = time.monotonic() + CALL_SECONDS
    while not wait([future], POLL_SECONDS).done:
        cancel.check()
        while not reports.empty():
            yield reports.get()
            deadline = time.monotonic() + CALL_SECONDS
        if time.monotonic() > deadline and not future.done():
            raise TimeoutError(f"it did not answer in {CALL_SECONDS:g} s")
    return future.result()


class McpServer:
    """Owns one server's connection, and the thread that it lives on."""

    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name = name
        self.config = config
        self.tools: list[Tool] = []  # as last listed, so that the prompt does not change when it dies
        self.instructions = ""
        self.is_listed = False
        self.problem = ""
        self.needs_sign_in = False
        self._lock = threading.Lock()
        self._ready: Future[Connection] | None = None
        self._ending = threading.Event()
        self._threads: list[threading.Thread] = []
        self._stderr = LastWords()
        self._under_way: list[Reports] = []  # for each request

    def _last_words(self) -> str:
        lines = self._stderr.lines()
        return " It said:\n" + "\n".join(lines[-4:]) if lines else ""

    # Its life

    async def _list(self, client: "Client") -> None:
        self.tools = await all_pages(client.list_tools, "tools") if client.server_capabilities.tools else []
        self.instructions = client.instructions or ""
        self.is_listed = True
        self.problem = ""
        self.needs_sign_in = False

    async def _serve(self, ready: Future[Connection], ending: threading.Event) -> None:
        async def hold() -> None:
            self._stderr.forget()
            async with mcp_connection.connected(self.config, self._stderr.stream, self._ask) as client:
                await self._list(client)
                ready.set_result((client, asyncio.get_running_loop()))
                await asyncio.Event().wait()

        task = asyncio.create_task(hold())
        while not (task.done() or ending.is_set()):
            await asyncio.wait([task], timeout=0.2)
        task.cancel()
        [outcome] = await asyncio.gather(task, return_exceptions=True)
        ending.set()
        if not ready.done():
            self.needs_sign_in = bool(outcome and mcp_connection.wants_sign_in(outcome))
            ready.set_exception(AppError(mcp_connection.cause(outcome) if outcome else "it ended"))

    def begin(self) -> Future[Connection]:
        """Start it, unless it runs."""
        with self._lock:
            if self._ready is None or self._ending.is_set():
                self._ready = Future()
                self._ending = threading.Event()
                work = self._serve(self._ready, self._ending)
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                self._threads.append(
                    threading.Thread(target=asyncio.run, args=(work,), name="cutaway-mcp", daemon=True)
                )
                self._threads[-1].start()
            return self._ready

    def _sign_in_error(self) -> SignInError:
        self.needs_sign_in = True
        self.problem = f"The MCP server “{self.name}” asks you to sign in."
        return SignInError(self.problem, self.name)

    def connect(self, cancel: Cancel) -> Connection:
        try:
            return _await(self.begin(), START_SECONDS, cancel)
        except (AppError, TimeoutError) as error:
            self.end()
            if self.needs_sign_in:
                raise self._sign_in_error() from None
            self.problem = f"The MCP server “{self.name}” did not start: {error}. Check it under Settings, Tools."
            self.problem += self._last_words()
            raise AppError(self.problem) from None

    def list_again(self, cancel: Cancel) -> bool:
        """Whether it answered. A running server may change its tools, and not every one says so."""
        ready = self._ready
        if ready and ready.done() and not (self._ending.is_set() or ready.exception()):
            client, loop = ready.result()
            with suppress(Exception):  # the last list stands, and a call will tell what is wrong
                _await(asyncio.run_coroutine_threadsafe(self._list(client), loop), LIST_SECONDS, cancel)
                return True
        return False

    def end(self) -> None:
        self._ending.set()

    def join(self) -> None:
        """Until its process has gone."""
        for thread in self._threads:
            with suppress(RuntimeError):
                thread.join(10)
        self._stderr.close()

    # Requests

    async def _ask(self, _: object, asked: Any) -> Any:
        """Older servers do not say which request a question belongs to. Then it goes with the latest."""
        from mcp.types import ElicitResult

        if (reports := _asker.get() or next(reversed(self._under_way), None)) is None:
            return ElicitResult(action="cancel")
        question = Question(
            self.name, asked.message, getattr(asked, "requested_schema", {}), getattr(asked, "url", "")
        )
        reports.put(question)
        while not question.answered.is_set():
            if reports not in self._under_way:
                return ElicitResult(action="cancel")
            await asyncio.sleep(POLL_SECONDS)
        if question.answer is None:
            return ElicitResult(action="decline")
        return ElicitResult(action="accept", content=None if question.url else question.answer)

    def _failure(self, error: Exception, cancel: Cancel) -> AppError:
        if mcp_connection.wants_sign_in(error):
            return self._sign_in_error()
        failed = f"The MCP server “{self.name}” failed: {mcp_connection.cause(error)}."
        if mcp_connection.is_a_reply(error) or (isinstance(error, TimeoutError) and self.list_again(cancel)):
            return AppError(failed)
        cancel.check()
        self.end()
        return AppError(f"{failed} The next call restarts it.{self._last_words()}")

    def request(
        self, send: Callable[["Client", Reports], Coroutine[Any, Any, Result]], cancel: Cancel
    ) -> Generator[Report, None, Result]:
        """Its progress and its questions, and then its result."""
        client, loop = self.connect(cancel)
        reports: Reports = queue.SimpleQueue()

        async def run() -> Result:
            from mcp.shared.exceptions import MCPError

            _asker.set(reports)
            try:
                return await send(client, reports)
            except MCPError as error:
                pages = mcp_connection.pages_to_visit(error)
                if not pages or any([(await self._ask(None, page)).action != "accept" for page in pages]):
                    raise
            return await send(client, reports)

        self._under_way.append(reports)
        future = asyncio.run_coroutine_threadsafe(run(), loop)
        try:
            return (yield from _follow(future, reports, cancel))
        except InterruptedError:
            raise
        except Exception as error:
            future.cancel()
            raise self._failure(error, cancel) from None
        finally:
            future.cancel()  # the SDK then tells the server
            self._under_way.remove(reports)

    def call(self, tool: str, arguments: Arguments, cancel: Cancel) -> Generator[Report, None, ToolResult]:
        async def send(client: "Client", reports: Reports) -> Any:
            async def progressed(progress: float, total: float | None, message: str | None) -> None:
                reports.put(Headway(message or "", progress / total if total else None))

            return await client.call_tool(tool, arguments, progress_callback=progressed)

        result = yield from self.request(send, cancel)
        self.list_again(cancel)
        given = mcp_content.of_call(result, cancel)
        if result.is_error:
            raise AppError(given.text)
        return given
