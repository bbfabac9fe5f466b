"""MCP servers, through the official SDK. One that hangs or dies is shut down, and started afresh for the next call."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from cutaway_engine import (
    NetworkError,
    connect_async,
)

from ..errors import AppError
from ..waiting import POLL_SECONDS, Cancel
from .last_words import LastWords
from .mcp_config import ServerConfig
from .shell_path import shell_path
from .tool import Arguments

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

START_SECONDS = 30.0
CALL_SECONDS = 60.0
LIST_SECONDS = 5.0

Result = TypeVar("Result")


@asynccontextmanager
async def _connected(config: ServerConfig, stderr: TextIO) -> AsyncIterator["Client"]:
    from mcp import Client, StdioServerParameters
    from mcp.client.sse import sse_client
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

    logging.getLogger("mcp").addHandler(logging.NullHandler())  # its warnings can quote a call
    async with AsyncExitStack() as stack:
        if config.command:
            path = await asyncio.to_thread(shell_path)
            parameters = StdioServerParameters(
                command=str(Path(config.command).expanduser()) if config.command[0] == "~" else config.command,
                args=list(config.args),
                env={"PATH": path} | config.env,
                cwd=Path(config.cwd or "~").expanduser()
                if config.cwd or Path.cwd() == Path("/")
                else None,  # Finder's is /
            )
            transport = stdio_client(parameters, errlog=stderr)
        elif config.type == "sse":
            transport = sse_client(
                config.url, httpx_client_factory=lambda *_, **__: connect_async(config.url, config.headers)
            )
        else:
            http = await stack.enter_async_context(connect_async(config.url, config.headers))
            transport = streamable_http_client(config.url, http_client=http)
        yield await stack.enter_async_context(Client(transport))


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error).rstrip(".")[: None if isinstance(error, NetworkError) else 200] or type(error).__name__


def _text(result: Any) -> str:
    texts = [getattr(getattr(part, "resource", part), "text", f"[{part.type} left out]") for part in result.content]
    return "\n".join(texts) or json.dumps(result.structured_content or "Done.", ensure_ascii=False)


class McpServer:
    """Owns one server's connection, and the thread that it lives on."""

    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name = name
        self.config = config
        self.tools: list[Tool] = []  # as last listed, so that the prompt does not change when it dies
        self.problem = ""
        self._lock = threading.Lock()
        self._ready: Future[tuple[Client, asyncio.AbstractEventLoop]] | None = None
        self._ending = threading.Event()
        self._threads: list[threading.Thread] = []
        self._stderr = LastWords()

    def _last_words(self) -> str:
        lines = self._stderr.lines()
        return " It said:\n" + "\n".join(lines[-4:]) if lines else ""

    async def _list(self, client: "Client") -> None:
        page = await client.list_tools(cache_mode="refresh")
        tools = list(page.tools)
        while page.next_cursor:
            tools += (page := await client.list_tools(cursor=page.next_cursor)).tools
        self.tools = tools
        self.problem = ""

    async def _serve(
        self, ready: "Future[tuple[Client, asyncio.AbstractEventLoop]]", ending: threading.Event
    ) -> None:
        async def hold() -> None:
            self._stderr.forget()
            async with _connected(self.config, self._stderr.stream) as client:
                await self._list(client)
                ready.set_result((client, asyncio.get_running_loop()))
                await asyncio.Event().wait()

        task = asyncio.create_task(hold())
        while not (task.done() or ending.is_set()):
            await asyncio.wait([task], timeout=0.2)
        task.cancel()
        [outcome] = await asyncio.gather(task, return_exceptions=True)
        if not ready.done():
            ready.set_exception(AppError(_cause(outcome) if outcome else "it ended"))
        ending.set()

    def begin(self) -> "Future[tuple[Client, asyncio.AbstractEventLoop]]":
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

    def _await(self, future: Future[Result], seconds: float, cancel: Cancel) -> Result:
        deadline = time.monotonic() + seconds
        while not future.done():
            wait([future], POLL_SECONDS)
            cancel.check()
            if time.monotonic() > deadline:
                raise TimeoutError(f"it did not answer in {seconds:g} s")
        return future.result()

    def connect(self, cancel: Cancel) -> "tuple[Client, asyncio.AbstractEventLoop]":
        try:
            return self._await(self.begin(), START_SECONDS, cancel)
        except (AppError, TimeoutError) as error:
            self.end()
            self.problem = f"The MCP server “{self.name}” did not start: {error}. Check it under Settings, Tools."
            self.problem += self._last_words()
            raise AppError(self.problem) from None

    def list_again(self, cancel: Cancel) -> None:
        """A running server may change its tools. Asking needs no notification, which not every server sends."""
        ready = self._ready
        if ready and ready.done() and not (self._ending.is_set() or ready.exception()):
            client, loop = ready.result()
            with suppress(Exception):  # the last list stands, and a call will tell what is wrong
                self._await(asyncio.run_coroutine_threadsafe(self._list(client), loop), LIST_SECONDS, cancel)

    def call(self, tool: str, arguments: Arguments, cancel: Cancel) -> str:
        client, loop = self.connect(cancel)
        try:
            future = asyncio.run_coroutine_threadsafe(client.call_tool(tool, arguments), loop)
            result = self._await(future, CALL_SECONDS, cancel)
        except Exception as error:
            self.end()  # it may still be stuck in this call
            if isinstance(error, InterruptedError):
                raise
            raise AppError(
                f"The MCP server “{self.name}” failed: {_cause(error)}. The next call restarts it.{self._last_words()}"
            ) from None
        self.list_again(cancel)
        if result.is_error:
            raise AppError(_text(result))
        return _text(result)

    def end(self) -> None:
        self._ending.set()

    def join(self) -> None:
        """Until its process has gone."""
        for thread in self._threads:
            with suppress(RuntimeError):
                thread.join(10)
        self._stderr.close()
