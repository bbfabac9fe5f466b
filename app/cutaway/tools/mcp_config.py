"""mcp.json: the usual {"mcpServers": {...}}."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import AppError
from ..settings import check_address
from ..storage import paths
from ..text import textfile

EXAMPLE = '{\n  "mcpServers": {\n    "files": {"command": "npx", "args": ["-y", "some-server"]}\n  }\n}'


@dataclass(frozen=True, slots=True)
class ServerConfig:
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    type: str = ""


def file() -> Path:
    return paths.data_dir() / "mcp.json"


def read() -> str:
    try:
        return textfile.decode(file().read_bytes(), file().name)
    except FileNotFoundError:
        return ""


def _server(name: str, entry: Any) -> ServerConfig:
    try:
        texts = {key: entry.get(key) or "" for key in ("command", "cwd", "url", "type")}
        tables = {
            key: {name: str(value) for name, value in (entry.get(key) or {}).items()} for key in ("env", "headers")
        }
        args = entry.get("args") or []
        valid = isinstance(args, list) and all(isinstance(text, str) for text in texts.values())
    except AttributeError:
        valid = False
    if not valid or bool(texts["command"]) == bool(texts["url"]):
        raise AppError(f"The MCP server “{name}” needs either a “command”, with “args” as a list, or a “url”.")
    if texts["url"]:
        check_address(texts["url"])
    return ServerConfig(args=list(map(str, args)), env=tables["env"], headers=tables["headers"], **texts)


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
