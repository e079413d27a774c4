"""What the commands share: options, the runtime, and output that is safe on a terminal."""

from __future__ import annotations

import functools
import gc
import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

import click

from agentcore.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from rich.console import Console

    from agentcore.control.api import Runtime

_Command = TypeVar("_Command", bound=Callable[..., Any])

FAILED, BAD_INPUT, UNFINISHED = 1, 2, 3
DEFAULT_DB = ".agentcore/runs.db"

# Control characters and direction overrides: with them, a model's text could redraw the screen.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def options(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    return lambda command: functools.reduce(lambda inner, add: add(inner), reversed(decorators), command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value per line.")
db_option = click.option(
    "--db", envvar="AGENTCORE_DB", default=DEFAULT_DB, metavar="PATH|URL", help=f"The store. [default: {DEFAULT_DB}]"
)
model_options = options(
    click.option("--model", multiple=True, metavar="PROVIDER:NAME", help="Use this model. Repeat it for backups."),
    click.option("--base-url", metavar="URL", help="Where the model is served."),
)
tools_option = click.option("--tools", metavar="FILE.py", help="Bind this file's public functions as tools.")
temporal_option = click.option(
    "--temporal", envvar="AGENTCORE_TEMPORAL", metavar="HOST:PORT", help="Have Temporal hand runs to workers."
)
who_options = options(
    click.option("--by", help="Who is doing this, for the record. [default: your user name]"),
    click.option("--why", default="", help="The reason, for the record."),
)
_FILTERS = ("workflow", "version", "status", "state", "edge", "cause", "reason", "parent", "where")
filter_options = options(
    click.option("--workflow", metavar="NAME", help="Only runs of this workflow."),
    click.option("--version", help="Only runs of this version."),
    click.option("--status", help="running, waiting, blocked, finished or cancelled."),
    click.option("--state", help="Only runs now in this state."),
    click.option("--edge", metavar="FROM>TO", help="Only runs that took this edge."),
    click.option("--cause", help="Only runs blocked by this cause, such as outage or tool."),
    click.option("--reason", metavar="TEXT", help="Only runs in the inbox whose reason holds this text."),
    click.option("--parent", metavar="RUN", help="Only this run's children."),
    click.option("--newer-than", metavar="AGE", help="Only runs started within this time, such as 2h."),
    click.option("--older-than", metavar="AGE", help="Only runs started before that."),
    click.option("--where", metavar="CEL", help="Only runs for which this holds, over context, input, state, status."),
)


def filters_from(given: dict[str, Any]) -> dict[str, Any]:
    """Take the values of `filter_options` out of a command's arguments, as `Runtime.runs` names them."""
    from agentcore.runtime.ids import now_ms
    from agentcore.spec.durations import parse_duration_ms

    filters = {name: given.pop(name) for name in _FILTERS}
    for option, name in (("newer_than", "since"), ("older_than", "before")):
        if (age := given.pop(option)) is not None:
            filters[name] = now_ms() - parse_duration_ms(age)
    return {name: value for name, value in filters.items() if value is not None}


@contextmanager
def importing() -> Iterator[None]:
    """Keep what is imported here from the garbage collector, whose passes over it take a quarter of a short command.

    It is only for the time before a user's code is loaded, since their open files may rely on being collected at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def open_runtime(
    db: str | None, *, model: tuple[str, ...] = (), must_exist: bool = False, index_only: bool = False, **settings: Any
) -> Runtime:
    """`index_only` says that the command will load no workflow."""
    with importing():
        from agentcore.control.api import Runtime

        if not index_only:
            import_module("agentcore.spec.loader")

    # Building it opens nothing, and refuses a mistyped URL without repeating its password.
    runtime = Runtime(db, model=model or None, **{name: value for name, value in settings.items() if value is not None})
    if must_exist and db is not None and is_missing(db):
        raise NotFoundError(f"There is no store at {db}. Run a workflow here first, or name the store with --db.")
    return runtime


def is_missing(db: str) -> bool:
    """Whether opening this store would create its file."""
    return "://" not in db and not Path(db).expanduser().exists()


def asynchronous(command: Callable[..., Coroutine[Any, Any, int | None]]) -> Callable[..., None]:
    """Run a command on an event loop, and exit with the code that it returns.

    Ctrl-C and SIGTERM cancel it, which makes its runtime finish the effects in flight. A second one ends it at once.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        import asyncio

        received: list[int] = []

        async def supervised() -> int | None:
            task, loop = asyncio.current_task(), asyncio.get_running_loop()

            def stop(number: int) -> None:
                assert task is not None
                received.append(number)
                for other in (signal.SIGINT, signal.SIGTERM):
                    loop.remove_signal_handler(other)
                    signal.signal(other, signal.SIG_DFL)
                warn("Stopping once the effects in flight have finished. Interrupt again to stop at once.")
                task.cancel()

            for number in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError, RuntimeError):  # Windows, or not the main thread
                    loop.add_signal_handler(number, stop, number)
            return await command(**arguments)

        try:
            sys.exit(asyncio.run(supervised()) or 0)
        except asyncio.CancelledError:
            sys.exit(128 + (received[0] if received else signal.SIGINT))

    return run


def json_argument(text: str, name: str) -> Any:
    """JSON as typed, or from `@FILE`, or from standard input with `@-`."""
    from agentcore.spec.limits import MAX_INPUT_BYTES

    source: str | bytes = text
    if is_file := text.startswith("@"):
        with click.open_file(text[1:], "rb") as file:
            source = file.read(MAX_INPUT_BYTES + 1)
        if len(source) > MAX_INPUT_BYTES:
            raise InputError(f"{name} {text} is larger than the limit of {MAX_INPUT_BYTES:,} bytes.")
    try:
        return json.loads(source)
    except (ValueError, RecursionError) as error:
        if is_file:
            raise InputError(f"{name} {text} is not JSON: {error}.") from None
        if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a long name)
            raise InputError(f"{name} is not JSON. To read that file, write @{text}") from None
        raise InputError(f'{name} is not JSON: {error}. Write it like \'{{"key": "value"}}\', or give @FILE.') from None


def safe(text: object) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def one_line(text: str, used: int = 0) -> str:
    """Text for the end of a line that has `used` columns. Only a terminal gets it cut to fit."""
    line, room = " ".join(text.split()), max(shutil.get_terminal_size().columns - used, 20)
    return f"{line[: room - 1]}…" if used and len(line) > room and sys.stdout.isatty() else line


def emit(value: Any) -> None:
    """One result, as a line of JSON on standard output."""
    import msgspec

    say(json.dumps(msgspec.to_builtins(value)))


def say(text: object = "") -> None:
    click.echo(safe(text), sys.stdout)  # click's own choice of stream would go round a progress bar's


def warn(text: object) -> None:
    try:
        click.echo(safe(text), sys.stderr)
    except BrokenPipeError:
        _discard(sys.stderr)


@functools.cache
def console(stderr: bool = False) -> Console:
    """For tables and colour. It reads no markup, and what it is given must still pass through `safe`."""
    from rich.console import Console

    class Steady(Console):
        def on_broken_pipe(self) -> None:
            self.quiet = True
            _discard(self.file)

    return Steady(stderr=stderr, markup=False, highlight=False, emoji=False)


def _discard(stream: IO[str]) -> None:
    """A reader of the trace that goes away, as `head` does, must not stop a run in mid-step."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
