import asyncio
import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, console, emit, open_runtime, safe, warn
from agentcore.cli.rows import outage_notice
from agentcore.core import events as e
from agentcore.core.run import Run
from agentcore.runtime.engine import log
from agentcore.runtime.ids import now_ms
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.worker import next_to_move
from agentcore.spec.durations import format_time
from agentcore.spec.workflow import Workflow

_SHORTEST_SLEEP_MS, _LONGEST_SLEEP_MS = 100, 1_000


@click.command()
@click.option("--once", is_flag=True, help="Stop when nothing can move now.")
@click.option("--forever", is_flag=True, help="Keep running, with or without a terminal.")
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Runs at once. [default: 1000]")
@common.model_options
@common.tools_option
@common.temporal_option
@common.db_option
@common.json_option
@asynchronous
async def work(once: bool, forever: bool, db: str, as_json: bool, **settings: Any) -> None:
    """Resume unfinished runs and fire their timers.

    On a terminal, as a service or with --temporal it keeps running. From a script it stops when no run is running and
    no timer is pending. On SIGTERM or Ctrl-C it lets effects in flight finish, and exits 0.
    """
    if once and forever:
        raise click.UsageError("Give --once or --forever, not both.")
    forever = forever or (not once and (settings["temporal"] is not None or _is_attended()))
    outcomes, notes = Counter[str](), _Notes()

    def tell(workflow: Workflow, run: Run, events: Sequence[e.Event]) -> None:
        for event in events:
            if isinstance(event, e.Finished | e.Blocked):
                status, words = ("blocked", event.reason) if isinstance(event, e.Blocked) else ("finished", event.text)
                outcomes[status] += 1
                if not as_json:
                    line = f"{run.id}  {status} in {run.state}  {common.one_line(words)}"
                    console().print(safe(line.rstrip()), soft_wrap=True)

    log.setLevel(logging.INFO)
    log.addHandler(notes)
    with suppress(asyncio.CancelledError):  # being told to stop is how a worker ends
        async with open_runtime(db, must_exist=not forever, **settings) as runtime:
            runtime.watch(tell)
            runtime.watch(outage_notice())
            if forever:
                warn("Working until stopped.")
                await runtime.work(forever=True)
            elif once:
                warn("Working until nothing can move.")
                notes.skipped |= (await runtime.work()).skipped
            else:
                warn("Working until no run is running and no timer is pending. --forever would keep going.")
                await _work_until_idle(runtime, notes.skipped)
    if as_json:
        emit({"finished": outcomes["finished"], "blocked": outcomes["blocked"], "skipped": notes.skipped})
    else:
        warn(f"Stopped, with {outcomes['finished']:,} finished and {outcomes['blocked']:,} blocked.")


class _Notes(logging.Handler):
    """What the worker logs, such as why it skips a run. A line that comes round again is not printed again."""

    _REMEMBERED = 1_000

    def __init__(self) -> None:
        super().__init__()
        self.skipped: dict[str, str] = {}
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := self.format(record)) not in self._told:
            warn(text)
            if record.levelno == logging.INFO and len(self._told) < self._REMEMBERED:
                self._told.add(text)


def _is_attended() -> bool:
    """Whether a person or a service manager is there to stop it. A script would wait for ever."""
    managed = os.getpid() == 1 or any(name in os.environ for name in ("INVOCATION_ID", "KUBERNETES_SERVICE_HOST"))
    return managed or (os.isatty(0) and sys.stderr.isatty())


async def _work_until_idle(runtime: Runtime, skipped: dict[str, str]) -> None:
    announced = None
    while True:
        skipped |= (await runtime.work()).skipped
        if (run := await next_to_move(runtime.engine, skipped)) is None:
            return
        due_in_ms = (run.wake_at or 0) - now_ms()
        if run.id != announced and due_in_ms > _LONGEST_SLEEP_MS:
            announced = run.id
            warn(
                f"Waiting for the timer of run {run.id}, due at {format_time(run.wake_at or 0)}. --once does not wait."
            )
        await asyncio.sleep(min(max(due_in_ms, _SHORTEST_SLEEP_MS), _LONGEST_SLEEP_MS) / 1000)
