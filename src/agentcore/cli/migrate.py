from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, filters_from, open_runtime, say, warn
from agentcore.cli.standing import command


@click.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--to", metavar="VERSION|FILE", help="Where to move them. [default: the stable version]")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@common.filter_options
@common.who_options
@common.tools_option
@common.temporal_option
@common.db_option
@common.json_option
@asynchronous
async def migrate(
    run_ids: tuple[str, ...],
    to: str | None,
    dry_run: bool,
    by: str | None,
    why: str,
    db: str,
    as_json: bool,
    **given: Any,
) -> int:
    """Move waiting or blocked runs to another version: those named, or all that match.

    A run that cannot move safely is left as it is, and the command exits 1.
    """
    filters = filters_from(given)
    if run_ids and filters:
        raise click.UsageError("Choose the runs by id or by filter, not both.")
    async with open_runtime(db, must_exist=True, **given) as runtime:
        moves = await runtime.migrate(*run_ids, to=to, dry_run=dry_run, by=by, why=why, **filters)
    for move in moves:
        if as_json:
            emit(move)
        elif move.refused:
            say(f"{move.id}  stays on version {move.version}. {move.refused}")
        else:
            say(f"{move.id}  {'would be' if dry_run else 'is now'} {move.status} in {move.state}")
    moved = [move for move in moves if not move.refused]
    warn(f"{'Would move' if dry_run else 'Moved'} {len(moved):,} of {len(moves):,} runs.")
    if not dry_run and any(move.status == "running" for move in moved):
        warn(f"To carry them on: {command('work', db)}")
    return common.FAILED if len(moved) < len(moves) else 0
