from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, json_argument, open_runtime, say, warn
from agentcore.cli.standing import has_ended, next_steps, print_standing


@click.command()
@click.argument("run", metavar="RUN")
@click.option(
    "--at", required=True, metavar="STEP", help="A state, STATE#2 for its second visit, or an event's number."
)
@click.option("--values", metavar="JSON|@FILE", help="Give this answer at that step, in place of the recorded one.")
@click.option("--to", metavar="VERSION|FILE", help="Use this version of the workflow.")
@click.option("--effects", is_flag=True, help="Call tools for real, under new keys. Their effects happen again.")
@click.option("--id", "run_id", help="The fork's id.")
@common.model_options
@common.tools_option
@common.temporal_option
@common.db_option
@common.json_option
@asynchronous
async def fork(
    run: str,
    at: str,
    values: str | None,
    to: str | None,
    effects: bool,
    run_id: str | None,
    db: str,
    as_json: bool,
    **settings: Any,
) -> int:
    """Start a new run from a past step of RUN, with another model, value or version.

    RUN itself is not changed, and its record stands in for every effect.
    """
    given = None if values is None else json_argument(values, "--values")
    async with open_runtime(db, must_exist=True, **settings) as runtime:
        forked = await runtime.fork(run, at, values=given, to=to, effects=effects, run_id=run_id)
        if as_json:
            emit({**forked.to_json(), "forkOf": run})
        else:
            say(f"original  {' → '.join((await runtime.get(run)).path)}")
            say(f"fork      {' → '.join(forked.path)}")
            print_standing(forked, with_context=True)
        if not effects:
            warn("No effect was real: the original's record stood in for each.")
        for step in await next_steps(runtime, forked, db):
            warn(step)
    return 0 if has_ended(forked) else common.UNFINISHED
