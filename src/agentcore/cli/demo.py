from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import UNFINISHED, asynchronous, console, emit, open_runtime, say
from agentcore.cli.standing import command, has_ended, print_standing
from agentcore.cli.trace import live_trace, print_text
from agentcore.demo import INCIDENT_FILE
from agentcore.demo.models import ALERT, incident_model

_PORT = 8000
_MORAL = (
    'The model said "Incident resolved." and was refused: the only way to done is through verify. '
    "The first check there read {}, so the machine waited for the rollback to warm up, and checked again."
)


@click.command()
@common.model_options
@click.option("--db", metavar="PATH|URL", help="Keep the run in this store. [default: keep nothing]")
@click.option("--serve", is_flag=True, help="Open the console on a temporary store full of example runs instead.")
@click.option("--port", type=click.IntRange(0, 65535), help=f"For --serve. 0 takes a free one. [default: {_PORT}]")
@common.json_option
@asynchronous
async def demo(
    db: str | None, serve: bool, port: int | None, as_json: bool, model: tuple[Any, ...], base_url: str | None
) -> int:
    """Watch an incident being handled, with real tools on a simulated checkout service.

    The model is a script that tries to end the incident early, unless --model names a live one.
    """
    if serve:
        if db or model or base_url or as_json:
            raise click.UsageError("--serve brings its own store and models, so its only option is --port.")
        from agentcore.server.demo import serve_demo

        await serve_demo(_PORT if port is None else port, announce=say)
        return 0
    if port is not None:
        raise click.UsageError("--port is where the console listens. Add --serve.")
    if base_url and not model:
        raise click.UsageError("--base-url says where a model is served. Name that with --model PROVIDER:NAME.")
    out = console()
    async with open_runtime(db, model=model or (incident_model(),), base_url=base_url) as runtime:
        if not as_json:
            print_text(out, "", f"Alert: {ALERT['alert']}.", "bold")
            say()
            runtime.watch(live_trace(out))
        run = await runtime.run(INCIDENT_FILE, ALERT)
    if as_json:
        emit(run.to_json())
    else:
        say()
        print_standing(run, with_context=False)
        say()
        if not model and run.state == "done":
            out.print(_MORAL.format(run.context["checks"][0]), soft_wrap=not out.is_terminal)
            say()
        say(f"The workflow: {INCIDENT_FILE}")
        say(f"The whole story: {command('show', db, run.id)}" if db else "Start your own: agentcore init my-agent")
    return 0 if has_ended(run) else UNFINISHED
