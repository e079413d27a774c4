"""Where a run stands, and the command that moves it on."""

import os
import re
import shlex
from typing import NamedTuple

import click

from agentcore.cli.common import DEFAULT_DB, UNFINISHED, console, emit, one_line, safe, say, warn
from agentcore.cli.trace import print_text
from agentcore.core.explain import quote
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.views import Request, Run
from agentcore.spec.durations import format_time
from agentcore.spec.fields import Field

STATUS_STYLES = {"running": "cyan", "waiting": "yellow", "blocked": "red", "finished": "green", "cancelled": "dim"}

_CHILDREN_SHOWN = 10
_DRIVING = ("answer", "send", "retry", "acknowledge", "work")  # the printed commands that take --temporal


class Open(NamedTuple):
    run: Run
    request: Request


async def open_requests(runtime: Runtime, run: Run) -> list[Open]:
    """The run's own requests, then those of the first few children that it is waiting for."""
    found = [Open(run, request) for request in run.requests]
    if not has_ended(run) and any(step.child for step in run.workflow.states[run.state].steps):
        for status in ("blocked", "waiting"):
            async for child in runtime.select(parent=run.id, status=status, oldest_first=True, limit=_CHILDREN_SHOWN):
                found += await open_requests(runtime, await runtime.get(child.id))
    return found


def has_ended(run: Run) -> bool:
    return run.status in ("finished", "cancelled")


async def report(runtime: Runtime, run: Run, db: str, as_json: bool, with_context: bool = True) -> int:
    """Print the run as a command's result, and what to do next on standard error. Returns the exit code."""
    if as_json:
        emit(run.to_json())
    else:
        print_standing(run, with_context)
    for step in await next_steps(runtime, run, db):
        warn(step)
    return 0 if has_ended(run) else UNFINISHED


def print_standing(run: Run, with_context: bool) -> None:
    print_text(console(), "", f"Run {run.id} is {run.status} in {run.state}.", f"bold {STATUS_STYLES[run.status]}")
    if text := run.reason or run.text:
        print_text(console(), "  ", text)
    for name, value in run.context.items() if with_context else ():
        say(f"  {name} = {quote(value)}")


async def next_steps(runtime: Runtime, run: Run, db: str) -> list[str]:
    steps = own_steps(run, db)
    for owner, request in await open_requests(runtime, run):
        if owner is not run:
            steps += [
                f"Its child {owner.id} is {owner.status}. {one_line(request.text)}",
                *steps_for(owner, request, db),
            ]
    if run.status == "running":
        problem = (await runtime.setups.stored((await runtime.store.existing(run.id)).binding)).problem
        steps.append(f"It cannot be carried on here. {problem}" if problem else f"To carry on: {command('work', db)}")
    elif run.wake_at:
        steps.append(f"Its timer is due at {format_time(run.wake_at)}, and fires under: {command('work', db)}")
    return steps


def own_steps(run: Run, db: str) -> list[str]:
    steps = [step for request in run.requests for step in steps_for(run, request, db)]
    if run.inbox == "escalation":
        steps.append(f"Once someone has seen it: {command('acknowledge', db, run.id)}")
    return steps


def steps_for(run: Run, request: Request, db: str) -> list[str]:
    match request.kind:
        case "question":
            return [f"To answer as {request.source}: {command('answer', db, run.id, request.id, *_blanks(request))}"]
        case "event":
            return [f"To send the event: {command('send', db, run.id, request.source, *_blanks(request))}"]
        case "agent":
            return [f"It waits for the outside agent {request.source}, which connects through: agentcore mcp"]
        case "effect":
            about = ("--about", request.about)
            happened = (*about, "--happened", "--result", _json_blank(request))
            return [
                f"If it happened: {command('retry', db, run.id, options=happened)}",
                f"If it did not: {command('retry', db, run.id, options=(*about, '--did-not-happen'))}",
            ]
        case _:
            return [f"Once that is put right: {command('retry', db, run.id)}"]


def expected(field: Field) -> str:
    """What to type for a field, in a word or two."""
    if field.type == "enum":
        return "|".join(field.values)
    words = {"boolean": "yes|no", "string": "text", "int": "integer", "number": "number", "timestamp": "date"}
    return words.get(field.type, "JSON")


def command(name: str, db: str, *arguments: str, options: tuple[str, ...] = ()) -> str:
    """A line that can be pasted into a shell, and then acts on the same store and cluster as this command."""
    context = click.get_current_context(silent=True)
    if context and name in _DRIVING and (temporal := context.params.get("temporal")):
        options += ("--temporal", temporal)
    if any(argument.startswith("-") for argument in arguments):
        return safe(f"{shlex.join(['agentcore', name, *options])}{_db_words(db)} -- {shlex.join(arguments)}")
    return safe(f"{shlex.join(['agentcore', name, *arguments, *options])}{_db_words(db)}")


def _db_words(db: str) -> str:
    """A URL with a password is not written out."""
    from_environment = os.environ.get("AGENTCORE_DB")
    if re.search("://.*(:.*@|password)", db):
        return ' --db "$AGENTCORE_DB"' if from_environment == db else " --db '<URL>'"
    return "" if db == DEFAULT_DB and not from_environment else f" --db {shlex.quote(db)}"


def _blanks(request: Request) -> list[str]:
    required = request.schema.get("required", ())
    return [
        f"{name}=<{expected(field)}{'' if name in required else ', optional'}>"
        for name, field in request.fields.items()
    ]


def _json_blank(request: Request) -> str:
    return "{" + ", ".join(f'"{name}": <{field.type}>' for name, field in request.fields.items()) + "}"
