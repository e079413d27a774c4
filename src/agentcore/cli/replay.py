from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, filters_from, open_runtime, say


@click.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@common.filter_options
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="Only the newest N runs.")
@click.option("--explain/--no-explain", default=None, help="Tell each edge and why. [default: for runs given by id]")
@common.db_option
@common.json_option
@asynchronous
async def replay(
    run_ids: tuple[str, ...], limit: int | None, explain: bool | None, db: str, as_json: bool, **given: Any
) -> int:
    """Decide runs again from their journals, and check that every decision is the recorded one.

    No model or tool is called. With no RUN it takes every run that matches. Any disagreement exits 1.
    """
    async with open_runtime(db, must_exist=True) as runtime:
        explain = bool(run_ids) if explain is None else explain
        report = await runtime.replay(*run_ids, explain=explain, limit=limit, **filters_from(given))
    if as_json:
        emit(report)
    else:
        for number, edge in enumerate(report.edges):
            if not number or report.edges[number - 1].id != edge.id:
                say(f"Run {edge.id}")
            say(f"{edge.step:>6}  {edge.state} {edge.edge}")
            for why in edge.why:
                say(f"          {common.one_line(why)}")
        for found in report.disagreements:
            say(f"Run {found.id} disagrees at step {found.step}.")
            say(f"  recorded: {found.recorded}\n  replayed: {found.replayed}")
        say(f"{report.runs - len(report.disagreements):,} of {report.runs:,} replayed runs agree with the store.")
    return common.FAILED if report.disagreements else 0
