"""mcp.json: the usual {"mcpServers": {...}}."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ..errors import AppError
from ..records import JsonRecord, RecordError, checked
from ..settings import check_address
from ..storage import paths
from ..storage.lock import vault
from ..text import textfile

EXAMPLE = '{\n  "mcpServers": {\n    "files": {"command": "npx", "args": ["-y", "some-server"]}\n  }\n}'


_Text = Annotated[str, BeforeValidator(str)]  # people write ports and switches without quotes


class ServerConfig(JsonRecord):
    """How to reach one server: a command to start, or an address."""

    command: str = ""
    args: tuple[_Text, ...] = ()
    env: dict[str, _Text] = Field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, _Text] = Field(default_factory=dict)
    type: str = ""


def file() -> Path:
    return paths.data_dir() / "mcp.json"


def read() -> str:
    try:
        return textfile.decode(vault.read(file()), file().name)
    except FileNotFoundError:
        return ""


def write(text: str) -> None:
    vault.write(file(), text)


def _server(name: str, entry: Any) -> ServerConfig:
    problem = AppError(f"The MCP server “{name}” needs either a “command”, with “args” as a list, or a “url”.")
    try:
        server = checked(ServerConfig, entry)
    except RecordError:
        raise problem from None
    if bool(server.command) == bool(server.url):
        raise problem
    if server.url:
        check_address(server.url)
    return server


def parse(text: str) -> dict[str, ServerConfig]:
    try:
        document = json.loads(text.strip() or '{"mcpServers": {}}')
    except (ValueError, RecursionError) as error:
        raise AppError(
            f"The MCP configuration is not valid JSON ({error}). Correct it under Settings, Tools."
        ) from None
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise AppError('The MCP configuration must look like {"mcpServers": {"name": {"command": ...}}}.')
    return {
        name: _server(name, entry)
        for name, entry in servers.items()
        if not (isinstance(entry, dict) and entry.get("disabled"))
    }
