import asyncio
from contextlib import suppress

import click

from agentcore.cli.common import (
    asynchronous,
    db_option,
    emit,
    json_option,
    model_options,
    open_runtime,
    say,
    temporal_option,
    tools_option,
    warn,
)


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Also answer to this name in the Host header.")
@db_option
@tools_option
@model_options
@temporal_option
@json_option
@asynchronous
async def serve(
    files: tuple[str, ...],
    port: int,
    host: str,
    allow_host: tuple[str, ...],
    db: str,
    tools: str | None,
    model: tuple[str, ...],
    base_url: str | None,
    temporal: str | None,
    as_json: bool,
) -> None:
    """Run a worker, the HTTP API and the console, for the deployed workflows and each FILE.

    AGENTCORE_TOKEN sets the administrator's token. Without it, one is generated and printed.
    """
    from agentcore.server.serving import serving
    from agentcore.spec.loader import load
    from agentcore.store import releases

    workflows = [load(file) for file in files]
    with suppress(asyncio.CancelledError):  # being told to stop is how a server ends
        async with (
            open_runtime(db, model=model, base_url=base_url, tools=tools, temporal=temporal) as runtime,
            serving(runtime, workflows, host=host, port=port, allowed_hosts=allow_host) as server,
        ):
            deployed = await releases.names(runtime.store)
            for workflow in workflows:
                if workflow.name in deployed:
                    warn(f"'{workflow.name}' is also deployed. Runs started here use {workflow.entry}, and no release.")
                if problem := runtime.setups.fresh(workflow).problem:
                    warn(f"Runs of '{workflow.name}' will be stored, and left for another worker. {problem}")
            if as_json:
                emit({"url": server.url, "token": server.generated_token})
            else:
                say(server.greeting)
            await server.wait()
