from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import UNFINISHED, asynchronous, console, emit, open_runtime, say
from agentcore.cli.standing import command, has_ended
from agentcore.cli.trace import live_trace, print_text
from agentcore.demo import INCIDENT_FILE
from agentcore.demo.models import ALERT, incident_model

_MORAL = (
    'The model said "Incident resolved." and was refused: the only way to done is through verify. '
    "The first check there read {}, so the machine waited for the rollback to warm up, and checked again."
)


@click.command()
@common.model_options
@click.option("--db", metavar="PATH|URL", help="Keep the run in this store. [default: keep nothing]")
@common.json_option
@asynchronous
async def demo(db: str | None, as_json: bool, model: tuple[Any, ...], base_url: str | None) -> int:
    """Watch an incident being handled, with real tools on a simulated checkout service.

    The model is a script that tries to end the incident early, unless --model names a live one.
    """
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
        if not model and run.state == "done":
            out.print(_MORAL.format(run.context["checks"][0]), soft_wrap=not out.is_terminal)
            say()
        say(f"The workflow: {INCIDENT_FILE}")
        say(f"The whole story: {command('show', db, run.id)}" if db else "Start your own: agentcore init my-agent")
    return 0 if has_ended(run) else UNFINISHED
