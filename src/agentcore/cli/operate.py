"""The commands with which people move runs on."""

from collections.abc import Sequence
from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import (
    UNFINISHED,
    asynchronous,
    console,
    emit,
    filters_from,
    json_argument,
    open_runtime,
    options,
    say,
    warn,
)
from agentcore.cli.listing import PAGE, page_options, paged, plain
from agentcore.cli.questions import ask, confirm, on_a_terminal, show_question, typed_values, while_open
from agentcore.cli.rows import outage_notice
from agentcore.cli.standing import command, own_steps, report, steps_for
from agentcore.cli.trace import live_trace, print_text
from agentcore.errors import InputError, RefusedError
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.views import Request, Run
from agentcore.spec.fields import Field

_KINDS = {"question": "yellow", "blocked": "red", "effect": "red", "escalation": "magenta"}

_recording_options = options(common.who_options, common.temporal_option, common.db_option, common.json_option)
_carrying_options = options(common.model_options, common.tools_option, _recording_options)


@click.command()
@click.option("--kind", "inbox", type=click.Choice(list(_KINDS)), help="Only this kind of item.")
@click.option("--role", help="Only questions for this role.")
@common.filter_options
@page_options
@common.db_option
@common.json_option
@asynchronous
async def inbox(
    inbox: str | None, role: str | None, limit: int | None, after: int | None, db: str, as_json: bool, **given: Any
) -> None:
    """List questions, blocked runs, unresolved effects and escalations: oldest first, 50 at a time."""
    filters = filters_from(given) | {"inbox": inbox or "any", "role": role, "oldest_first": True}
    is_empty = True
    async with open_runtime(db, must_exist=True) as runtime, paged(runtime, limit or PAGE, after, filters) as page:
        async for item in page:
            is_empty, run = False, await runtime.get(item.id)
            if as_json:
                emit({**plain(item), "requests": [], **run.to_json()})
            elif run.inbox:
                _print_item(run, db)
        if is_empty:
            warn(await _why_empty(runtime))


async def _why_empty(runtime: Runtime) -> str:
    """A mistyped role or the wrong store must not pass for a cleared inbox."""
    if await runtime.inbox(limit=1):
        return "No item matches, but the inbox holds others. Leave the filters out to see them."
    return "Nothing is waiting for a person." if await runtime.runs(limit=1) else "The store has no runs."


def _print_item(run: Run, db: str) -> None:
    out, style = console(), f"bold {_KINDS[run.inbox or '']}"
    print_text(out, "", f"{run.inbox}  {run.id}  {run.workflow.name}, in {run.state}", style)
    print_text(out, "  ", run.reason)
    for step in own_steps(run, db):
        say(f"  {step}")
    say()


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("words", nargs=-1, metavar="[REQUEST] [JSON|@FILE|NAME=VALUE...]")
@_carrying_options
@asynchronous
async def answer(
    run_id: str, words: tuple[str, ...], by: str | None, why: str, db: str, as_json: bool, **settings: Any
) -> int:
    """Answer one question, and carry the run on.

    REQUEST ties the answer to the question that you saw, and `agentcore inbox` lists it. On a terminal you may leave
    it out, or the values too: the question is then shown first.
    """
    names_request = bool(words) and "=" not in words[0] and not words[0].lstrip().startswith(("{", "@"))
    request_id, words = (words[0], words[1:]) if names_request else (None, words)
    async with _carrying(db, as_json, settings) as runtime:
        run = await runtime.get(run_id)
        if request_id is not None and words:
            fields = next((found.fields for found in run.requests if found.id == request_id), {})
            values = typed_values(words, fields, "The answer")
        else:
            request = _question_to_show(run, request_id, db)
            request_id, values = request.id, await while_open(runtime, run, request, _typed_answer(request, words))
        return await report(runtime, await runtime.answer(run_id, request_id, values, by=by, why=why), db, as_json)


def _question_to_show(run: Run, request_id: str | None, db: str) -> Request:
    questions = [request for request in run.requests if request.kind == "question"]
    meant = [request for request in questions if request_id in (None, request.id)]
    if len(meant) == 1 and on_a_terminal():
        return meant[0]
    if not questions:
        raise RefusedError(f"Run '{run.id}' has no open question. It is {run.status} in '{run.state}'.")
    lines = [line for request in questions for line in (common.one_line(request.text), *steps_for(run, request, db))]
    raise InputError("\n".join(["Give the id of an open request and its values. This run is asking:", *lines]))


async def _typed_answer(request: Request, words: Sequence[str]) -> Any:
    try:
        if not words:
            return await ask(request)
        values = typed_values(words, request.fields, "The answer")
        show_question(request)
        if await confirm(f"Answer this with {' '.join(words)}?"):
            return values
    except EOFError:
        pass
    raise RefusedError("No answer was given.")


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("event")
@click.argument("words", nargs=-1, metavar="[JSON|@FILE|NAME=VALUE...]")
@click.option("--key", default="", help="An event whose key the run has seen is ignored.")
@_carrying_options
@asynchronous
async def send(
    run_id: str,
    event: str,
    words: tuple[str, ...],
    key: str,
    by: str | None,
    why: str,
    db: str,
    as_json: bool,
    **settings: Any,
) -> int:
    """Send a run an event, and carry it on. One that comes early is kept."""
    async with _carrying(db, as_json, settings) as runtime:
        payload = typed_values(words, _event_fields(await runtime.get(run_id), event), "The payload") if words else None
        return await report(runtime, await runtime.send(run_id, event, payload, key=key, by=by, why=why), db, as_json)


def _event_fields(run: Run, event: str) -> dict[str, Field]:
    """From every state, since an event may come before the run waits for it."""
    steps = (step for state in run.workflow.states.values() for step in state.steps)
    awaited = (step for step in steps if step.source == "event" and step.name == event)
    return {name: requirement.field for step in awaited for name, requirement in step.requirements.items()}


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--happened", is_flag=True, help="The unresolved effect did happen. Give its --result.")
@click.option("--did-not-happen", is_flag=True, help="It did not, so the tool may be called again.")
@click.option("--about", metavar="KEY", help="The effect that you looked into, as the inbox names it.")
@click.option("--result", metavar="JSON|@FILE", help="What the tool would have returned.")
@click.option("--values", metavar="JSON|@FILE", help="Supply the values that the run could not get.")
@common.filter_options
@_carrying_options
@asynchronous
async def retry(
    run_id: str | None,
    happened: bool,
    did_not_happen: bool,
    about: str | None,
    result: str | None,
    values: str | None,
    by: str | None,
    why: str,
    db: str,
    as_json: bool,
    **settings: Any,
) -> int:
    """Unblock one run, or every blocked run that matches the filters. With --model they go on with that model."""
    filters = _run_or_filters(run_id, settings, "--status blocked")
    choices = [happened or result is not None, did_not_happen, values is not None]
    if sum(choices) > 1:
        raise click.UsageError("Give only one of --happened (with its --result), --did-not-happen and --values.")
    if run_id is None:
        if any(choices) or about is not None:
            raise click.UsageError("A verdict or a value is about one run. Name that run instead of filters.")
        async with open_runtime(db, must_exist=True, **settings) as runtime:
            runtime.watch(outage_notice())
            _print_count("retried", await runtime.retry_all(by=by, why=why, **filters), as_json)
            filters["status"] = "blocked"
            if not await runtime.runs(limit=1, **filters):
                return 0
            warn(f"Some are still blocked. To see why: {command('inbox', db)}")
            return UNFINISHED
    verdict = happened if happened or did_not_happen else None
    supplied = {"result": _optional_json(result, "--result"), "values": _optional_json(values, "--values")}
    async with _carrying(db, as_json, settings) as runtime:
        run = await runtime.retry(run_id, happened=verdict, about=about, by=by, why=why, **supplied)
        return await report(runtime, run, db, as_json)


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@common.filter_options
@_recording_options
@asynchronous
async def cancel(run_id: str | None, by: str | None, why: str, db: str, as_json: bool, **settings: Any) -> int:
    """Cancel one run, or every unfinished run that matches the filters, with their children."""
    filters = _run_or_filters(run_id, settings, "--workflow NAME")
    async with open_runtime(db, must_exist=True, **settings) as runtime:
        if run_id is None:
            _print_count("cancelled", await runtime.cancel_all(by=by, why=why, **filters), as_json)
            return 0
        return await report(runtime, await runtime.cancel(run_id, by=by, why=why), db, as_json, with_context=False)


@click.command()
@click.argument("run_id", metavar="RUN")
@_recording_options
@asynchronous
async def acknowledge(run_id: str, by: str | None, why: str, db: str, as_json: bool, **settings: Any) -> int:
    """Record that someone has seen an escalation, which takes it out of the inbox."""
    async with open_runtime(db, must_exist=True, **settings) as runtime:
        return await report(runtime, await runtime.acknowledge(run_id, by=by, why=why), db, as_json, with_context=False)


def _carrying(db: str, as_json: bool, settings: dict[str, Any]) -> Runtime:
    runtime = open_runtime(db, must_exist=True, **settings)
    runtime.watch(outage_notice() if as_json or settings["temporal"] else live_trace(console(stderr=True)))
    return runtime


def _run_or_filters(run_id: str | None, given: dict[str, Any], example: str) -> dict[str, Any]:
    filters = filters_from(given)
    if (run_id is None) != bool(filters):
        raise click.UsageError(f"Name one run, or else give filters such as {example}.")
    return filters


def _optional_json(text: str | None, name: str) -> Any:
    return None if text is None else json_argument(text, name)


def _print_count(verb: str, count: int, as_json: bool) -> None:
    if as_json:
        emit({verb: count})
    else:
        say(f"{verb.capitalize()} {count:,} {'run' if count == 1 else 'runs'}.")
