from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, console, emit, filters_from, open_runtime, safe, warn
from agentcore.cli.listing import PAGE, page_options, paged, plain
from agentcore.cli.standing import STATUS_STYLES
from agentcore.spec.durations import format_time


@click.command()
@common.filter_options
@page_options
@common.db_option
@common.json_option
@asynchronous
async def runs(limit: int | None, after: int | None, db: str, as_json: bool, **given: Any) -> None:
    """List runs, newest first: 50 at a time, or with --json all of them."""
    filters = filters_from(given)
    limit = limit or (None if as_json else PAGE)
    rows = [("run", "workflow", "status", "state", "started")]
    async with (
        open_runtime(db, must_exist=True, index_only=True) as runtime,
        paged(runtime, limit, after, filters) as page,
    ):
        async for run in page:
            if as_json:
                emit(plain(run))
            else:
                started = format_time(run.created_at // 1000 * 1000)
                rows.append((run.id, f"{run.workflow} {run.version}", run.status, run.state, started))
        if len(rows) > 1:
            _print_table(rows)
        elif not as_json:
            warn("No run matches." if filters or after else "The store has no runs.")


def _print_table(rows: list[tuple[str, str, str, str, str]]) -> None:
    """Ids are never cut or folded, because they are there to be copied."""
    from rich.text import Text

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        styles = ("", "", STATUS_STYLES[row[2]], "", "dim") if number else ("bold",) * len(row)
        cells = (Text(safe(cell).ljust(width), style) for cell, width, style in zip(row, widths, styles, strict=True))
        line = Text("  ").join(cells)
        line.rstrip()
        console().print(line, soft_wrap=True)
