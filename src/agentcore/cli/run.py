from functools import partial
from typing import Any

import click

from agentcore.batches import count_rows, file_digest, read_rows
from agentcore.cli import common
from agentcore.cli.common import asynchronous, console, emit, json_argument, open_runtime, say
from agentcore.cli.questions import converse, on_a_terminal
from agentcore.cli.rows import outage_notice, row_options, run_rows
from agentcore.cli.scripts import read_script, script_options
from agentcore.cli.standing import report
from agentcore.cli.trace import live_trace
from agentcore.core.explain import quote
from agentcore.runtime.batch import Batch, RowResult, loaded_once, run_or_resume
from agentcore.spec.workflow import CALLER, Workflow


@click.command()
@click.argument("workflow", metavar="FILE|NAME")
@click.option("--input", "input_text", metavar="JSON|@FILE", help="The run's input. @- reads standard input.")
@click.option("--id", "run_id", help="The run's id. One that exists joins that run, and starts no second.")
@click.option("--each", metavar="DATA", help="Run once for each row of a CSV, TSV, JSON or JSON Lines file.")
@row_options
@common.model_options
@common.tools_option
@script_options
@click.option("--trace/--no-trace", default=None, help="Tell each step. [default: unless --json, --temporal or a chat]")
@common.temporal_option
@common.db_option
@common.json_option
@asynchronous
async def run(
    workflow: str,
    input_text: str | None,
    run_id: str | None,
    each: str | None,
    columns: dict[str, str],
    decimal: str | None,
    dates: str | None,
    concurrency: int,
    script: str | None,
    scenario: str | None,
    trace: bool | None,
    db: str,
    as_json: bool,
    **settings: Any,
) -> int:
    """Run a workflow file, or the released version of a name.

    On a terminal, the run's questions are asked there. Otherwise a run that waits exits 3, and the command that
    answers is printed.
    """
    if each is not None and (input_text is not None or run_id is not None or trace):
        raise click.UsageError("--each takes inputs and ids from its file, so it has no --input, --id or --trace.")
    if each is None and (columns or decimal or dates):
        raise click.UsageError("--column, --decimal and --dates describe a data file. Name that with --each DATA.")
    given = None if input_text is None else json_argument(input_text, "--input")
    async with open_runtime(db, **settings) as runtime:
        target = await loaded_once(runtime, workflow)
        stable = await runtime.current(target)
        answers, scripted_input = read_script(script, scenario, stable, bool(settings["model"]))
        if each is not None:
            rows = read_rows(each, stable.input, columns=columns, decimal=decimal, dates=dates)
            batch = Batch(runtime, target, file_digest(each), concurrency=concurrency, script=answers)
            count = partial(count_rows, each, stable.input, columns=columns)
            return await run_rows(batch, rows, count, partial(_print_row, as_json), db, as_json)
        asks = on_a_terminal() and not as_json
        chats = asks and _is_a_chat(stable)
        traces = not (as_json or chats or settings["temporal"]) if trace is None else trace
        if settings["temporal"] and not as_json:
            common.warn("Waiting for a worker to make the steps. `agentcore show` will tell them.")
        runtime.watch(live_trace(console(stderr=True)) if traces else outage_notice())
        result = await run_or_resume(runtime, target, scripted_input if input_text is None else given, run_id, answers)
        if asks:
            result = await converse(runtime, result)
        if traces:
            common.warn("")
        return await report(runtime, result, db, as_json, with_context=not chats)


def _is_a_chat(workflow: Workflow) -> bool:
    steps = (step for state in workflow.states.values() for step in state.steps)
    return any(step.source == "user" and step.name == CALLER for step in steps)


def _print_row(as_json: bool, result: RowResult) -> None:
    run = result.run
    assert run is not None
    if as_json:
        emit(run.to_json())
    else:
        lead = f"{run.id}  {run.status} in {run.state}  "
        say(lead + common.one_line(run.reason or run.text or quote(run.context), len(lead)))
