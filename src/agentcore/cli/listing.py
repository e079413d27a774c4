"""What `runs` and `inbox` share: paging, and a run's line of JSON."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import click

from agentcore.cli.common import options, warn
from agentcore.runtime.runtime import Runtime
from agentcore.spec.durations import format_time
from agentcore.store.index import RunSummary

PAGE = 50

_ALWAYS = ("id", "workflow", "version", "status", "state", "rejections", "tokens", "cost_usd", "number")
_IF_SET = ("parent", "inbox", "cause", "reason")

page_options = options(
    click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="List at most this many."),
    click.option("--after", type=click.IntRange(0, 2**62), metavar="NUMBER", help="Carry on from an earlier page."),
)


@asynccontextmanager
async def paged(
    runtime: Runtime, limit: int | None, after: int | None, filters: dict[str, Any]
) -> AsyncIterator[AsyncIterator[RunSummary]]:
    """One page of runs. On the way out it says how to get the next, if there is one."""
    next_after = None

    async def page() -> AsyncIterator[RunSummary]:
        nonlocal next_after
        count, last = 0, None
        async for run in runtime.select(limit=limit and limit + 1, after=after, **filters):
            if count == limit:
                next_after = last
            else:
                count, last = count + 1, run.number
                yield run

    yield page()
    if next_after is not None:
        warn(f"There are more. For the next page, add: --after {next_after}")


def plain(run: RunSummary) -> dict[str, Any]:
    values = {name: getattr(run, name) for name in _ALWAYS}
    values["version"] = int(run.version) if run.version.isdecimal() and run.version[0] != "0" else run.version
    values |= {name: value for name in _IF_SET if (value := getattr(run, name))}
    return values | {"created_at": format_time(run.created_at), "updated_at": format_time(run.updated_at)}
