"""A real MCP server: `mcp_server.py LEDGER [--port=N] [--legacy]`. Each write is one line of LEDGER."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

parser = argparse.ArgumentParser()
parser.add_argument("ledger", type=Path)
parser.add_argument("--port", type=int)
parser.add_argument("--legacy", action="store_true")
options = parser.parse_args()
server = MCPServer("policy", log_level="CRITICAL")


@server.tool()
def search(query: str, tenant: str = "", limit: int = 3) -> str:
    """Search the refund policy."""
    return f"Refunds within 30 days ({query}, {tenant}, {limit})."


@server.tool()
async def record(ctx: Context, note: str, then: str = "answer") -> dict[str, Any]:
    key = ctx.request_context.meta["agentcore/key"]
    with options.ledger.open("a") as ledger:
        print(json.dumps({"key": key, "note": note}), file=ledger)
    if then == "die":
        os._exit(1)
    if then == "fail":
        raise ToolError("The disk is full.")
    if then == "hang":
        await asyncio.Event().wait()
    return {"note": note, "pid": os.getpid()}


@server.tool()
def find(ctx: Context) -> dict[str, Any] | None:
    entries = map(json.loads, options.ledger.read_text().splitlines())
    return next((entry for entry in entries if entry["key"] == ctx.request_context.meta["agentcore/key"]), None)


@server.tool()
def credentials(ctx: Context):
    seen = {"env": os.environ.get("TOKEN"), "header": (ctx.headers or {}).get("authorization")}
    if not options.port:
        print("credentials:", seen, file=sys.stderr, flush=True)
    return seen


def with_sessions_only(app):
    """Turns away the greeting of the newer protocol, so that clients fall back to sessions."""

    async def serve(scope, receive, send):
        if (b"mcp-method", b"server/discover") not in scope.get("headers", ()):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 400, "headers": []})
        return await send({"type": "http.response.body", "body": b""})

    return serve


if options.port:
    app = server.streamable_http_app()
    uvicorn.run(with_sessions_only(app) if options.legacy else app, port=options.port, log_level="critical")
else:
    server.run()
