"""mcp.json: the usual {"mcpServers": {...}}."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ..errors import AppError
from ..records import JsonRecord, RecordError, checked, salvaged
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

    @property
    def program(self) -> tuple[str, ...]:
        """What its permissions were given to."""
        return self.url, self.command, *self.args

    @property
    def signs_in(self) -> bool:
        """With OAuth, unless it has been given a key."""
        return bool(self.url) and "authorization" not in map(str.lower, self.headers)


def file() -> Path:
    return paths.data_dir() / "mcp.json"


def read() -> str:
    try:
        return textfile.decode(vault.read(file()), file().name)
    except FileNotFoundError:
        return ""


def write(text: str) -> None:
    vault.write(file(), text)


def at_home(word: str) -> str:
    """As a shell would take an argument that begins with ~/."""
    return str(Path.home()) + word[1:] if word.startswith("~/") else word


def salvage(entry: object) -> ServerConfig:
    """As much of an entry as is valid."""
    return salvaged(ServerConfig, entry)[0]


def server(name: str, entry: Any) -> ServerConfig:
    problem = AppError(f"The MCP server “{name}” needs either a “command”, with “args” as a list, or a “url”.")
    try:
        config = checked(ServerConfig, entry)
    except RecordError:
        raise problem from None
    if bool(config.command) == bool(config.url):
        raise problem
    try:
        if config.url:
            check_address(config.url)
    except AppError as error:
        raise AppError(f"The MCP server “{name}” has a “url” that is not valid. {error}") from None
    return config


def _document(text: str) -> tuple[dict[str, Any], str]:
    """With the key that its servers are under."""
    try:
        document = json.loads(text.strip() or '{"mcpServers": {}}')
    except (ValueError, RecursionError) as error:
        raise AppError(
            f"The MCP configuration is not valid JSON ({error}). Correct it under Settings, Tools."
        ) from None
    key = next((key for key in ("mcpServers", "servers") if isinstance(document, dict) and key in document), "")
    if not key or not isinstance(document[key], dict):
        raise AppError('The MCP configuration must look like {"mcpServers": {"name": {"command": ...}}}.')
    return document, key


def entries(text: str) -> dict[str, Any]:
    """As they are written, by name. Raises AppError if the text is no list of servers."""
    document, key = _document(text)
    return dict(document[key])


def changed(text: str, name: str, new: dict[str, Any]) -> str:
    """With the `new` entries in place of the one of that name. All else stays."""
    document, key = _document(text)
    document[key] = {other: entry for other, entry in document[key].items() if other != name or other in new} | new
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def parse(text: str) -> tuple[dict[str, ServerConfig], list[str]]:
    """The servers that are on, and what is wrong with the rest. A bad entry costs only itself."""
    configs = {}
    problems = []
    try:
        listed = entries(text)
    except AppError as error:
        return {}, [str(error)]
    for name, entry in listed.items():
        try:
            if not (isinstance(entry, dict) and entry.get("disabled")):
                configs[name] = server(name, entry)
        except AppError as error:
            problems.append(str(error))
    return configs, problems
