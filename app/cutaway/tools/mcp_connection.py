"""Opening the SDK's client to one server, and putting its failures into words."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from cutaway_engine import NetworkError, connect_async

from . import mcp_sign_in
from .mcp_config import ServerConfig
from .shell_path import shell_path

if TYPE_CHECKING:
    from mcp import Client
    from mcp.shared.exceptions import MCPError
    from mcp.types import ElicitRequestURLParams


def _http_client(config: ServerConfig) -> Any:
    http = connect_async(config.url, config.headers)
    if config.signs_in:
        http.auth = mcp_sign_in.auth_for(config.url)
    return http


@asynccontextmanager
async def connected(
    config: ServerConfig, stderr: TextIO, ask: Callable[[Any, Any], Awaitable[Any]]
) -> AsyncIterator["Client"]:
    """`ask` gets the server's questions to the person."""
    from mcp import Client, StdioServerParameters
    from mcp.client.sse import sse_client
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import Implementation

    logging.getLogger("mcp").addHandler(logging.NullHandler())  # its warnings can quote a call
    async with AsyncExitStack() as stack:
        if config.command:
            path = await asyncio.to_thread(shell_path)
            has_own_folder = config.cwd or Path.cwd() == Path("/")  # which is Finder's
            parameters = StdioServerParameters(
                command=str(Path(config.command).expanduser()) if config.command[0] == "~" else config.command,
                args=list(config.args),
                env={"PATH": path} | config.env,
                cwd=Path(config.cwd or "~").expanduser() if has_own_folder else None,
            )
            transport = stdio_client(parameters, errlog=stderr)
        elif config.type == "sse":
            transport = sse_client(config.url, httpx_client_factory=lambda *_, **__: _http_client(config))
        else:
            transport = streamable_http_client(
                config.url, http_client=await stack.enter_async_context(_http_client(config))
            )
        identity = Implementation(name="Cutaway", version=metadata.version("cutaway"))
        client = Client(transport, client_info=identity, elicitation_callback=ask)  # type: ignore[arg-type]
        yield await stack.enter_async_context(client)


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def wants_sign_in(error: BaseException) -> bool:
    from mcp.client.oauth import AuthorizationRequiredError

    return isinstance(innermost(error), AuthorizationRequiredError)


def pages_to_visit(error: "MCPError") -> list["ElicitRequestURLParams"]:
    """An older server refuses a call until the person has been to these, and expects it to be made again."""
    from mcp.shared.exceptions import UrlElicitationRequiredError
    from mcp.types import URL_ELICITATION_REQUIRED

    if error.code != URL_ELICITATION_REQUIRED:
        return []
    return UrlElicitationRequiredError.from_error(error.error).elicitations


def is_a_reply(error: BaseException) -> bool:
    """Whether the server answered, and so is sound, though the answer is an error or does not fit its schema."""
    from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

    is_gone = isinstance(error, ConnectionClosedError | SessionNotFoundError)
    return isinstance(error, MCPError | ValueError | RuntimeError) and not is_gone


def cause(error: BaseException) -> str:
    error = innermost(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error).rstrip(".")[: None if isinstance(error, NetworkError) else 600] or type(error).__name__
