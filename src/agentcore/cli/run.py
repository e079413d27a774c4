import os
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import click

from agentcore.batches import count_rows, file_digest, read_rows
from agentcore.cli import common
from agentcore.cli.common import asynchronous, console, emit, open_runtime, say
from agentcore.cli.questions import converse, is_json, on_a_terminal, typed_values
from agentcore.cli.rows import again_option, outage_notice, row_options, run_rows
from agentcore.cli.scripts import read_script, script_options
from agentcore.cli.standing import expected, report
from agentcore.cli.trace import live_trace
from agentcore.core.explain import quote
from agentcore.errors import InputError, NotFoundError
from agentcore.runtime.batch import Batch, RowResult, loaded_once, run_or_resume
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import CALLER, Workflow


@click.command()
@click.argument("workflow", metavar="FILE|NAME")
@click.option(
    "--input",
    "input_words",
    multiple=True,
    metavar="JSON|@FILE|NAME=VALUE",
    help="The run's input, or one field of it each time. @- reads standard input.",
)
@click.option("--id", "run_id", help="The run's id. One that exists joins that run, and starts no second.")
@click.option("--each", metavar="DATA", help="Run once for each row of a CSV, TSV, JSON or JSON Lines file.")
@row_options
@again_option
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
    input_words: tuple[str, ...],
    run_id: str | None,
    each: str | None,
    columns: dict[str, str],
    decimal: str | None,
    dates: str | None,
    again: bool,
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
    if each is not None and (input_words or run_id is not None or trace):
        raise click.UsageError("--each takes inputs and ids from its file, so it has no --input, --id or --trace.")
    if each is None and (columns or decimal or dates or again):
        raise click.UsageError(
            "--column, --decimal, --dates and --again are for a data file. Name that with --each DATA."
        )
    runtime = open_runtime(db, **settings)
    _require_file_or_store(workflow, db)
    async with runtime:
        target = await loaded_once(runtime, workflow)
        stable = await runtime.current(target)
        answers, scripted_input = read_script(script, scenario, stable, bool(settings["model"]))
        if each is not None:
            rows = read_rows(each, stable.input, columns=columns, decimal=decimal, dates=dates)
            batch = Batch(runtime, target, file_digest(each), concurrency=concurrency, script=answers, again=again)
            count = partial(count_rows, each, stable.input, columns=columns)
            return await run_rows(batch, rows, count, partial(_print_row, as_json), db, as_json)
        asks = on_a_terminal() and not as_json
        chats = asks and _is_a_chat(stable)
        traces = not (as_json or chats or settings["temporal"]) if trace is None else trace
        if settings["temporal"] and not as_json:
            common.warn("Waiting for a worker to make the steps. `agentcore show` will tell them.")
        runtime.watch(live_trace(console(stderr=True)) if traces else outage_notice())
        given = _typed_input(input_words, stable) if input_words else scripted_input
        try:
            result = await run_or_resume(runtime, target, given, run_id, answers)
        except InputError as error:
            if given is None and (example := _input_example(stable)):
                raise InputError(f"{error}\nGive the input as JSON, or like this: {example}") from None
            raise
        if asks:
            result = await converse(runtime, result)
        if traces:
            common.warn("")
        return await report(runtime, result, db, as_json, with_context=not chats)


def _require_file_or_store(workflow: str, db: str) -> None:
    """In the wrong folder, looking the name up would leave an empty store for later commands to find."""
    if common.is_missing(db) and not os.path.exists(workflow):  # noqa: PTH110 (Path.exists raises on a long name)
        hint = suggest(workflow, [path.name for path in Path().glob("*.y*ml")]) or " Check the folder, or give --db."
        raise NotFoundError(f"There is no file {workflow!r}, and no store at {db} where it could be deployed.{hint}")


def _typed_input(words: tuple[str, ...], workflow: Workflow) -> Any:
    given = typed_values(words, workflow.input or {}, "--input")
    if is_json(words):
        return given
    for name in given:  # a run drops undeclared keys, so a misspelt field would quietly get its default
        if workflow.input is not None and name not in workflow.input:
            raise InputError(f"Workflow '{workflow.name}' has no input {name!r}.{suggest(name, workflow.input)}")
    return {name: value for name, value in given.items() if value is not None}


def _input_example(workflow: Workflow) -> str:
    blanks = (f"{name}=<{expected(field)}>" for name, field in (workflow.input or {}).items())
    return " ".join(f"--input {shlex.quote(blank)}" for blank in blanks)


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
