"""What `run --each` and `triage` share: their options, the progress bar, the tally and the exit code."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager

import click

from agentcore.batches import Row
from agentcore.cli.common import BAD_INPUT, UNFINISHED, console, emit, options, warn
from agentcore.cli.standing import command
from agentcore.core.events import Event, Unreachable
from agentcore.core.run import Run
from agentcore.runtime.batch import DEFAULT_CONCURRENCY, Batch, RowResult
from agentcore.runtime.engine import Listener
from agentcore.spec.workflow import Workflow


def _read_columns(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if not all(pair.partition("=")):
            raise click.BadParameter("Write it as INPUT=COLUMN, such as body=text.")
    return dict(pair.split("=", 1) for pair in pairs)


row_options = options(
    click.option(
        "--column", "columns", multiple=True, callback=_read_columns, metavar="INPUT=COLUMN",
        help="Read this input from a column with another name.",
    ),
    click.option("--decimal", type=click.Choice(["comma", "point"]), help="How the file writes fractions."),
    click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="How the file writes dates."),
    click.option(
        "--concurrency", type=click.IntRange(1, 10_000), default=DEFAULT_CONCURRENCY, metavar="N",
        help=f"Rows at once. [default: {DEFAULT_CONCURRENCY}]",
    ),
)  # fmt: skip
again_option = click.option("--again", is_flag=True, help="Also run rows with no id that equal those of a recent file.")


def outage_notice(advice: str = "") -> Listener:
    """For `Runtime.watch`: without it, runs that wait for a model would look like a hang."""
    told = False

    def listen(workflow: Workflow, run: Run, events: Sequence[Event]) -> None:
        nonlocal told
        if not told and isinstance(event := events[0] if events else None, Unreachable) and not event.permanent:
            told = True
            warn(f"No model answered, so runs wait for one to come back. {event.reason}{advice}")

    return listen


async def run_rows(
    batch: Batch,
    rows: Iterable[Row],
    count: Callable[[], int],
    print_run: Callable[[RowResult], None],
    db: str,
    as_json: bool,
) -> int:
    """`print_run` prints each row that has a run. Returns the exit code."""
    tally, earlier = Counter[str](), 0
    batch.runtime.watch(outage_notice("\nIf it is only slow, as a local model is, start again with --concurrency 2."))
    try:
        with _progress(count) as advance:
            async with aclosing(batch.results(rows)) as results:
                async for result in results:
                    status = result.run.status.value if result.run else "bad" if result.problem else "pruned"
                    tally[status] += 1
                    earlier += result.earlier
                    if result.run is not None:
                        print_run(result)
                    elif as_json:
                        error = {"error": result.problem} if result.problem else {}
                        emit({"id": result.run_id, "line": result.row.line, "status": status, **error})
                    if result.problem:
                        warn(result.problem)
                    advance()
    finally:
        if tally:
            _print_tally(tally, earlier, db)
    if not tally:
        warn("The file has no rows.")
    return BAD_INPUT if tally["bad"] else UNFINISHED if tally.keys() & {"running", "waiting", "blocked"} else 0


def _print_tally(tally: Counter[str], earlier: int, db: str) -> None:
    total = tally.total()
    warn(f"{total:,} {'row' if total == 1 else 'rows'}: {', '.join(f'{n:,} {name}' for name, n in tally.items())}.")
    if earlier:
        warn(f"{earlier:,} had a run in the store already, and no finished step was repeated.")
    if tally["waiting"] or tally["blocked"]:
        warn(f"To see what they need: {command('inbox', db)}")


@contextmanager
def _progress(count: Callable[[], int]) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import progress

    parts = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    # Results that go to the terminal are printed above the bar. Those that go to a file must stay there.
    out = console(stderr=True)
    out.soft_wrap = True
    with progress.Progress(*parts, console=out, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("rows", total=count())
        yield lambda: bar.advance(task)
