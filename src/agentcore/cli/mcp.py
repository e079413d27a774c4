from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from agentcore.cli.common import asynchronous, db_option, json_option, model_options, open_runtime, tools_option
from agentcore.errors import SetupError


@click.command()
@click.argument("workflow", metavar="FILE|NAME")
@click.option("--agent", help="The external agent to serve. [default: the only one]")
@model_options
@tools_option
@db_option
@json_option
@asynchronous
async def mcp(workflow: str, agent: str | None, as_json: bool, **settings: Any) -> None:
    """Serve one external agent of a workflow over MCP, on standard input and output (which is always JSON)."""
    if find_spec("mcp") is None:
        raise SetupError("This command needs the `mcp` extra. From a checkout, run: pip install '.[mcp]'")
    from agentcore.runtime.outside import OutsideAgent, external_agent
    from agentcore.server.mcp import mcp_server

    async with open_runtime(**settings) as runtime:
        loaded = await runtime.current(workflow)
        # A file is read once. A release's name is looked up for each run, so that a rollback reaches it.
        source = loaded if Path(workflow).is_file() else workflow
        outsider = OutsideAgent(runtime, source, loaded.name, external_agent(loaded, agent))
        await mcp_server(outsider, loaded).run_stdio_async()
