"""A real MCP server. It writes each deletion to the file that DELETED names."""

import asyncio
import io
import os
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.shared.exceptions import MCPError, UrlElicitationRequiredError
from mcp.types import (
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestURLParams,
    InputRequiredResult,
)

server = MCPServer("notes", instructions="Notes are precious.")
cancelled = []
pages = [ElicitRequestURLParams(message="Pay first.", url="http://127.0.0.1:1/pay", elicitation_id="1")]


@server.tool()
def delete(name: str) -> str:
    """Delete a note."""
    Path(os.environ["DELETED"]).write_text(name)
    return f"Deleted {name}"


@server.tool()
def calculate() -> str:
    return "long " * 5000


@server.tool()
async def hang() -> str:
    time.sleep(600)


@server.tool()
def die() -> str:
    print("The disk is gone", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
def learn() -> str:
    server.add_tool(lambda: "new", name="learnt")
    return "Learnt"


@server.tool()
def process() -> int:
    return os.getpid()


@server.tool()
def refuse() -> str:
    raise MCPError(-32602, "Not today")


@server.tool()
async def crawl(steps: int, context: Context) -> str:
    try:
        for step in range(steps):
            await context.report_progress(step, steps, "Crawling")
            await asyncio.sleep(0.2)
    except asyncio.CancelledError:
        cancelled.append(steps)
        raise
    return f"Cancelled before: {cancelled}"


@server.tool()
def show() -> CallToolResult:
    from base64 import b64encode

    from PIL import Image

    Image.new("RGB", (40, 30), "red").save(png := io.BytesIO(), "PNG")
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": b64encode(png.getvalue()).decode()},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource_link", "uri": "notes://milk", "name": "Milk"},
        {
            "type": "resource",
            "resource": {"uri": "notes://b", "mimeType": "text/plain", "blob": b64encode(b"Eggs").decode()},
        },
    ]
    return CallToolResult.model_validate({"content": blocks, "structuredContent": {"count": 2}})


@server.tool()
def book(context: Context) -> str | InputRequiredResult:
    if answers := context.input_responses:
        return f"{answers['table'].action} {answers['table'].content}"
    seats = {"type": "object", "properties": {"seats": {"type": "integer", "minimum": 1}}, "required": ["seats"]}
    asked = ElicitRequest(params=ElicitRequestFormParams(message="For how many?", requested_schema=seats))
    return InputRequiredResult(input_requests={"table": asked})


@server.tool()
def order() -> str:
    if pages:
        raise UrlElicitationRequiredError([pages.pop()])
    return "Ordered"


@server.prompt()
def review(topic: str) -> str:
    return f"Review my notes on {topic}."


@server.resource("notes://{name}")
def note(name: str) -> str:
    return f"The note on {name}"


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
