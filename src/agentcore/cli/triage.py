from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import click

from agentcore.batches import Row, count_rows, file_digest, read_rows
from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, open_runtime, say, warn
from agentcore.cli.rows import again_option, row_options, run_rows
from agentcore.cli.scripts import read_script, script_options
from agentcore.errors import AgentcoreError, InputError
from agentcore.runtime.batch import Batch, RowResult
from agentcore.spec.workflow import Workflow
from agentcore.support import Decision, triage_workflow

_OTHER_NAMES_FOR_BODY = ("text", "message", "description", "instruction")


@click.command()
@click.argument("data")
@click.option("--workflow", metavar="FILE", help="Your own copy of the triage rules.")
@row_options
@again_option
@common.model_options
@script_options
@common.db_option
@common.json_option
@asynchronous
async def triage(
    data: str,
    workflow: str | None,
    columns: dict[str, str],
    decimal: str | None,
    dates: str | None,
    again: bool,
    concurrency: int,
    script: str | None,
    scenario: str | None,
    db: str,
    as_json: bool,
    **settings: Any,
) -> int:
    """Triage the tickets in a CSV, TSV, JSON or JSON Lines file.

    It needs a column named body, or else text, message, description or instruction. id and subject are optional.
    Running it again carries on, and repeats no finished ticket.
    """
    rules = triage_workflow(workflow)
    answers, _ = read_script(script, scenario, rules, bool(settings["model"]))
    columns = _with_body_column(data, rules, columns)
    rows = _allowing_empty_bodies(read_rows(data, rules.input, columns=columns, decimal=decimal, dates=dates))
    async with open_runtime(db, **settings) as runtime:
        batch = Batch(runtime, rules, file_digest(data), concurrency=concurrency, script=answers, again=again)
        count = partial(count_rows, data, rules.input, columns=columns)
        return await run_rows(batch, rows, count, partial(_print_ticket, as_json), db, as_json)


def _with_body_column(data: str, rules: Workflow, columns: dict[str, str]) -> dict[str, str]:
    """If there is no `body`, the one other column that could be it. Of two, none is guessed."""

    def fits(mapping: dict[str, str]) -> bool:
        with suppress(InputError):
            read_rows(data, rules.input, columns=mapping)
            return True
        return False

    if "body" in map(str.lower, columns) or fits(columns):
        return columns
    found = [name for name in _OTHER_NAMES_FOR_BODY if fits({**columns, "body": name})]
    if len(found) != 1:
        return columns
    warn(f"Reading the tickets from the column '{found[0]}'. --column body=NAME picks another.")
    return {**columns, "body": found[0]}


def _allowing_empty_bodies(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield replace(row, input={"body": "", **row.input}) if row.input.get("subject") else row


def _print_ticket(as_json: bool, result: RowResult) -> None:
    assert result.run is not None
    ticket_id = result.row.id or result.run_id
    try:
        decision = Decision.of(ticket_id, result.run)
    except AgentcoreError as error:
        if as_json:
            emit({"id": ticket_id, "line": result.row.line, "status": result.run.status, "error": str(error)})
        else:
            say(f"line {result.row.line}: {common.one_line(str(error))}")
        return
    if as_json:
        names = ("category", "priority", "queue", "sla_hours", "requires_human", "reply")
        emit({"id": ticket_id, **{name: getattr(decision, name) for name in names}})
    else:
        label = " ".join(result.row.id.split()) if result.row.id else f"line {result.row.line}"
        route = f"{decision.queue:<9} {decision.sla_hours:>3} h  {'person' if decision.requires_human else '':<6}"
        say(
            f"{label:<9} {decision.category:<9} {decision.priority:<6} → {route}  {common.one_line(decision.reply, 52)}"
        )
