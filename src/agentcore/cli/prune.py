"""`agentcore prune`."""

import click

from agentcore.cli.common import asynchronous, db_option, emit, json_option, open_runtime, say


@click.command("prune")
@click.option("--older-than", required=True, metavar="AGE", help="Only runs that ended this long ago, such as 30d.")
@click.option("--workflow", metavar="NAME", help="Only runs of this workflow.")
@click.option("--dry-run", is_flag=True, help="Count the runs, and remove nothing.")
@db_option
@json_option
@asynchronous
async def prune_command(older_than: str, workflow: str | None, dry_run: bool, db: str, as_json: bool) -> None:
    """Remove old finished and cancelled runs for good. Their ids are kept, so that they never start again."""
    async with open_runtime(db, must_exist=True, index_only=True) as runtime:
        count = await runtime.prune(older_than, workflow=workflow, dry_run=dry_run)
    if as_json:
        emit({"pruned": count, "dryRun": dry_run})
    else:
        say(f"{'Would prune' if dry_run else 'Pruned'} {count:,} run{'' if count == 1 else 's'}.")
