"""A real MCP server for a small stockroom. It notes each call in the file that its first argument names.

python tests/mcp_server.py CALLS_FILE [PORT]
"""

import os
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

STOCK = {"bolt": 4, "washer": 120}
READS = ToolAnnotations(read_only_hint=True)

server = MCPServer("stockroom")


class Line(BaseModel):
    part: str
    quantity: int
    note: str | None = None


def note(call):
    with Path(sys.argv[1]).open("a") as calls:
        print(call, file=calls)


@server.tool(annotations=READS)
def stock(part: str, shelf: int = 1) -> str:
    """How many of a part are in stock."""
    note(f"stock {part}")
    if part not in STOCK:
        raise ToolError(f"there is no part {part}")
    return f"{STOCK[part]} of {part} on shelf {shelf}"


@server.tool()
def order(lines: list[Line], urgent: bool = False, labels: dict[str, Any] | None = None) -> str:
    """Order more parts."""
    note(f"order {', '.join(f'{line.quantity} {line.part}' for line in lines)} {labels}")
    return "ordered"


@server.tool()
def setting(name: str) -> str:
    """One of the server's variables. It only reads, but is not marked so."""
    return os.environ.get(name, "unset")


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
async def recount(crash: bool = False) -> str:
    """Never answers."""
    if crash:
        os._exit(1)
    await anyio.sleep_forever()


if __name__ == "__main__":
    if sys.argv[2:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
