from collections.abc import Sequence

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, open_runtime, say
from agentcore.control.stats import Rate, Stats
from agentcore.runtime.ids import now_ms
from agentcore.spec.durations import format_duration

_RATE = ("offered", "rejected", "rate")


@click.command()
@click.option("--workflow", metavar="NAME", help="Only this workflow.")
@click.option("--version", help="Only this version.")
@click.option("--last", default="7d", metavar="AGE|all", help="The time to count over. [default: 7d]")
@common.db_option
@common.json_option
@asynchronous
async def stats(workflow: str | None, version: str | None, last: str, db: str, as_json: bool) -> None:
    """Show the rejection rate by version, state, model and reason, with outcomes, cost, latency and waiting runs."""
    async with open_runtime(db, must_exist=True, index_only=True) as runtime:
        found = await runtime.stats(workflow, version=version, last=None if last == "all" else last)
    if as_json:
        emit(found)
        return
    period = "over all time" if last == "all" else f"in the last {last}"
    if found.versions:
        say(f"Rejection rate {period}: {found.rate:.1%} ({found.rejected:,} of {found.offered:,} answers and calls).")
    else:
        say(f"No run was counted {period}.{'' if last == 'all' else ' --last all counts further back.'}")
    _print_tables(found)


def _print_tables(found: Stats) -> None:
    outcomes = "started", "finished", "escalated", "cancelled", "blocks", "fallbacks"
    print_table(
        ("workflow", *_RATE, *outcomes, "cost", "run time"),
        [
            (
                f"{v.workflow} {v.version}", *_rate(v), v.started, v.finished, v.escalated, v.cancelled, v.blocked,
                v.fallbacks, f"${v.cost_usd:,.4f}", _duration(v.run_ms),
            )
            for v in found.versions
        ],
    )  # fmt: skip
    states = [(f"{s.workflow} {s.version}", s.state, *_rate(s)) for s in found.states if s.offered]
    print_table(("workflow", "state", *_RATE), states, 2)
    print_table(
        ("source", *_RATE, "failovers", "tokens", "cost", "latency"),
        [
            (s.source, *_rate(s), s.failovers, s.tokens, f"${s.cost_usd:,.4f}", _duration(s.latency_ms))
            for s in found.sources
        ],
    )
    reasons = [(f"{r.workflow} {r.version}", r.state, r.reason, *_rate(r)[1:]) for r in found.reasons]
    print_table(("workflow", "state", "reason", *_RATE[1:]), reasons, 3)
    print_table(
        ("workflow", "state", "now", "runs", "longest"),
        [
            (f"{w.workflow} {w.version}", w.state, f"{w.status} {w.cause}", w.runs, _duration(now_ms() - w.since))
            for w in found.waiting
        ],
        3,
    )


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: int = 1) -> None:
    """After a blank line. The columns that follow the first `text_columns` are figures, and align to the right."""
    if not rows:
        return
    lines = [[f"{cell:,}" if isinstance(cell, int) else common.safe(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say()
    for line in lines:
        cells = enumerate(zip(line, widths, strict=True))
        say(
            "  ".join(
                cell.ljust(width) if n < text_columns else cell.rjust(width) for n, (cell, width) in cells
            ).rstrip()
        )


def _rate(counted: Rate) -> tuple[int, int, str]:
    return counted.offered, counted.rejected, f"{counted.rate:.1%}"


def _duration(ms: float) -> str:
    unit_ms = 1 if ms < 1_000 else 1_000 if ms < 3_600_000 else 60_000
    return format_duration(round(ms / unit_ms) * unit_ms) if ms >= 0.5 else "-"
