"""What an MCP server has for the message box: its instructions, its prompts and its resources."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ..waiting import Cancel
from . import mcp_content
from .mcp_servers import McpServer, all_pages
from .tool import Arguments, Report, ToolResult

if TYPE_CHECKING:
    from mcp import Client


@dataclass(frozen=True, slots=True)
class Offering:
    """One of them, with a schema of what must be filled in first."""

    server: McpServer
    kind: Literal["Instructions", "Prompt", "Resource"]
    title: str
    description: str = ""
    name: str = ""  # a prompt's, or a resource's address or the template of one
    form: dict[str, Any] = field(default_factory=dict)

    def fetch(self, values: Arguments, cancel: Cancel) -> Generator[Report, None, ToolResult]:
        from mcp.shared.uri_template import UriTemplate

        if self.kind == "Instructions":
            return ToolResult(self.server.instructions)
        if self.kind == "Prompt":
            prompt = yield from self.server.request(lambda client, _: client.get_prompt(self.name, values), cancel)
            return mcp_content.of_prompt(prompt, cancel)
        address = UriTemplate.parse(self.name).expand(values) if self.form else self.name
        resource = yield from self.server.request(lambda client, _: client.read_resource(address), cancel)
        return mcp_content.of_resource(resource, cancel)


def _form(described: dict[str, str | None], required: list[str]) -> dict[str, Any]:
    properties = {name: {"type": "string", "description": about or ""} for name, about in described.items()}
    return {"type": "object", "properties": properties, "required": required} if described else {}


async def _listed(server: McpServer, client: "Client") -> list[Offering]:
    from mcp.shared.exceptions import MCPError
    from mcp.shared.uri_template import UriTemplate

    def offering(kind: Literal["Prompt", "Resource"], entry: Any, name: str, form: dict[str, Any]) -> Offering:
        return Offering(server, kind, entry.title or entry.name, entry.description or "", name, form)

    found = (
        [Offering(server, "Instructions", "Instructions", server.instructions[:300])] if server.instructions else []
    )
    if client.server_capabilities.prompts:
        for prompt in await all_pages(client.list_prompts, "prompts"):
            arguments = prompt.arguments or []
            required = [argument.name for argument in arguments if argument.required]
            form = _form({argument.name: argument.description for argument in arguments}, required)
            found.append(offering("Prompt", prompt, prompt.name, form))
    if client.server_capabilities.resources:
        found += (
            offering("Resource", entry, str(entry.uri), {})
            for entry in await all_pages(client.list_resources, "resources")
        )
        with suppress(MCPError):  # many servers with resources do not know this request
            for entry in await all_pages(client.list_resource_templates, "resource_templates"):
                template = UriTemplate.parse(entry.uri_template)
                required = [name for name in template.variable_names if name not in template.query_variable_names]
                found.append(
                    offering(
                        "Resource",
                        entry,
                        entry.uri_template,
                        _form(dict.fromkeys(template.variable_names), required),
                    )
                )
    return found


def offerings(server: McpServer, cancel: Cancel) -> Generator[Report, None, list[Offering]]:
    return server.request(lambda client, _: _listed(server, client), cancel)
