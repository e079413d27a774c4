from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, filters_from, one_line, open_runtime, say
from agentcore.control.backtest import Backtest, grouped

_GROUPS_SHOWN = 20
_RUNS_SHOWN = 3


@click.command()
@click.argument("file")
@common.filter_options
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="Only the newest N runs.")
@common.db_option
@common.json_option
@asynchronous
async def backtest(file: str, limit: int | None, db: str, as_json: bool, **given: Any) -> int:
    """Feed recorded contributions to the version in FILE, and find the runs that would have gone differently.

    No model or tool is called. Any divergence exits 1.
    """
    async with open_runtime(db, must_exist=True) as runtime:
        report = await runtime.backtest(file, limit=limit, **filters_from(given))
    if as_json:
        emit(report)
    else:
        print_backtest(report)
    return common.FAILED if report.diverged else 0


def print_backtest(report: Backtest) -> None:
    if not report.runs:
        say("Backtest: there is no recorded run of this workflow to try it on.")
        return
    untold = f" Of {len(report.unknown):,}, the record cannot tell." if report.unknown else ""
    say(f"Backtest: {len(report.diverged):,} of {report.runs:,} recorded runs would have gone differently.{untold}")
    groups = grouped(report.diverged) + grouped(report.unknown)
    for group in groups[:_GROUPS_SHOWN]:
        first = group[0]
        change = f"cannot tell: {first.now}" if first.kind == "unknown" else f"was {first.was}, now {first.now}"
        say(f"  {len(group):,} in {first.state}: {change}")
        for divergence in group[:_RUNS_SHOWN]:
            say(f"      {divergence.id}  {one_line(divergence.detail, len(divergence.id) + 8)}".rstrip())
    if len(groups) > _GROUPS_SHOWN or any(len(group) > _RUNS_SHOWN for group in groups):
        say("  `agentcore backtest --json` names every run.")
    if report.assumed:
        say("  The recorded answers were used, though these changes could alter them:")
        for change in report.assumed:
            say(f"      {change}")
