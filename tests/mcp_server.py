"""A real MCP server. It writes each deletion to the file that DELETED names."""

import os
import sys
import time
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("notes")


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


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
