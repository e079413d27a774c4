"""Asking a run's questions on the terminal. The event loop keeps turning, so timers fire while someone thinks."""

import asyncio
import os
import re
import sys
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, TypeVar

import click

from agentcore.batches.cells import Converter
from agentcore.cli.common import console, json_argument, safe, warn
from agentcore.cli.standing import expected, open_requests
from agentcore.cli.trace import print_text
from agentcore.errors import InputError, RefusedError
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.views import Request, Run
from agentcore.spec.fields import Field
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import CALLER

_Value = TypeVar("_Value")

_LOOK_AGAIN_SECONDS = 0.5
_MAX_LINE_BYTES = 65_536  # above any terminal's own limit


def on_a_terminal() -> bool:
    return sys.platform != "win32" and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def typed_value(field: Field, text: str) -> Any:
    """What a person typed, as the field's type. None if they typed nothing. Raises `Invalid`."""
    try:
        return Converter({"--decimal": None, "--dates": None}, tuple, is_table=True).convert(field, text)
    except Invalid as error:
        problem, ambiguous, _ = str(error).partition(". Pass --")
        raise Invalid(f"{problem}. Write it like 1234.5 or 2027-01-04" if ambiguous else problem) from None


def is_json(words: Sequence[str]) -> bool:
    return len(words) == 1 and not re.match(r"\w+=", words[0])


def typed_values(words: Sequence[str], fields: Mapping[str, Field], subject: str) -> Any:
    """One JSON value, or NAME=VALUE words as the fields' types. An unknown name keeps its text."""
    if is_json(words):
        return json_argument(words[0], subject)
    values = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or name in values:
            raise InputError(f"{subject} must be one JSON value, or NAME=VALUE once for each field.")
        try:
            values[name] = typed_value(fields[name], text) if name in fields else text
        except Invalid as error:
            raise InputError(f"{subject} was not accepted: {error.under(name)}") from None
    return values


async def converse(runtime: Runtime, run: Run, by: str | None = None) -> Run:
    """Ask each question that the run or a child has for a person, until there is none or the input ends."""
    while questions := [found for found in await open_requests(runtime, run) if found.request.kind == "question"]:
        asker, request = questions[0]
        try:
            values = await while_open(runtime, asker, request, ask(request))
            await runtime.answer(asker.id, request.id, values, by=by)
        except EOFError:
            break
        except (InputError, RefusedError) as error:
            warn(error)
        run = Run(*await runtime.engine.settle(run.id))
    return run


async def while_open(runtime: Runtime, run: Run, request: Request, typing: Awaitable[_Value]) -> _Value:
    """What is typed, unless the question is answered elsewhere or times out first. That raises `RefusedError`."""
    task = asyncio.ensure_future(typing)
    try:
        while not (await asyncio.wait([task], timeout=_LOOK_AGAIN_SECONDS))[0]:
            await runtime.engine.resume(await runtime.store.existing(run.id))
            if all(other.id != request.id for other in (await runtime.get(run.id)).requests):
                import termios

                termios.tcflush(sys.stdin, termios.TCIFLUSH)  # half an answer must not reach the next question
                raise RefusedError("\nThat question has been withdrawn, or answered elsewhere.")
        return task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])


def show_question(request: Request) -> None:
    lead = "" if request.source == CALLER else f"[{safe(request.source)}] "
    print_text(console(stderr=True), lead, request.text or "An answer is needed.", "bold cyan")


async def ask(request: Request) -> dict[str, Any]:
    """Raises `EOFError` if the input ends."""
    show_question(request)
    values = {}
    for name, field in request.fields.items():
        required = name in request.schema.get("required", ())
        value = await _ask_field(_label(name, request.fields, required), field, required)
        if value is not None:
            values[name] = value
    return values


async def confirm(question: str) -> bool:
    return bool(await _ask_field(f"{question} (yes|no) ", Field(type="boolean"), required=True))


def _label(name: str, fields: Mapping[str, Field], required: bool) -> str:
    field = fields[name]
    hints = [field.description, "" if field.type == "string" else expected(field), "" if required else "optional"]
    if hint := "; ".join(filter(None, (hint.rstrip(".") for hint in hints))):
        return f"{name} ({hint}) "
    return "" if len(fields) == 1 else f"{name} "


async def _ask_field(label: str, field: Field, required: bool) -> Any:
    while True:
        try:
            value = typed_value(field, await _read_line(f"{label}> "))
            if value is not None and not field.append:
                field.clean(value)
            if value is not None or not required:
                return value
        except Invalid as error:
            warn(f"  {error}")


async def _read_line(prompt: str) -> str:
    click.echo(safe(prompt), nl=False, err=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    line = os.read(sys.stdin.fileno(), _MAX_LINE_BYTES)
    if not line:
        warn("")
        raise EOFError
    return line.decode(sys.stdin.encoding, errors="replace").strip()
