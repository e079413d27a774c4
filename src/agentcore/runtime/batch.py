"""Many rows through one workflow. Each row's run id is fixed, so a batch that is run again repeats nothing."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from agentcore.batches import Row, row_run_id
from agentcore.errors import InputError, RefusedError, SetupError
from agentcore.runtime.repeats import EarlierRows
from agentcore.runtime.runtime import Runtime, WorkflowLike
from agentcore.runtime.setups import Script
from agentcore.runtime.views import Run
from agentcore.store.index import RunSummary

DEFAULT_CONCURRENCY = 32

_NO_MODEL = ("outage", "setup")  # causes of a block that say nothing about the row itself
_WINDOWS_AHEAD = 16  # how far the others may get ahead of one slow row, whose result comes first
_BLOCKS_BEFORE_STOPPING = 5


class RowResult(NamedTuple):
    """A row has a `run`, or a `problem`, or neither if its run ended earlier and has been pruned."""

    row: Row
    run_id: str
    run: Run | None = None
    problem: str = ""
    earlier: bool = False  # its run existed before


async def loaded_once(runtime: Runtime, workflow: WorkflowLike) -> WorkflowLike:
    """A file's workflow, so that all rows get the same one. A name stays a name: each run's id picks its version."""
    found, chosen_id = await runtime.resolve(workflow, None)
    return found if chosen_id is None else workflow


async def run_or_resume(
    runtime: Runtime, workflow: WorkflowLike, input: Any, run_id: str | None, script: Script | None = None
) -> Run:
    """`Runtime.run`, except that a run which had blocked for want of a model is tried again."""
    before = None if run_id is None else await runtime.store.summary(run_id)
    return await _carry_on(runtime, await runtime.run(workflow, input, run_id=run_id, script=script), before)


async def _carry_on(runtime: Runtime, run: Run, before: RunSummary | None) -> Run:
    if before is not None and before.cause in _NO_MODEL and run.inbox == "blocked":
        with suppress(RefusedError):  # someone else has retried it meanwhile
            return await runtime.retry(run.id, why="It was started again.")
    return run


class Batch:
    """`digest` is the file's, and with a row's line gives the id of a row that has none.

    Such a row does not repeat the effects of an equal one in a recent file, unless `again` is set.
    """

    def __init__(
        self,
        runtime: Runtime,
        workflow: WorkflowLike,
        digest: str,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        script: Script | None = None,
        again: bool = False,
    ) -> None:
        self.runtime = runtime
        self._workflow = workflow
        self._digest = digest
        self._concurrency = concurrency
        self._script = script
        self._again = again
        self._earlier: EarlierRows | None = None
        self._under_way: dict[str, asyncio.Task[RowResult]] = {}  # the latest row with each id
        self._blocks_in_a_row = 0
        self._stop_reason = ""

    async def results(self, rows: Iterable[Row]) -> AsyncGenerator[RowResult, None]:
        """One result for each row, in order. Raises `SetupError` as soon as it is plain that no row can run."""
        self._workflow = await loaded_once(self.runtime, self._workflow)
        stable = await self.runtime.current(self._workflow)
        if not self._again and self._script is None:
            self._earlier = EarlierRows(self.runtime, stable)
        window: deque[asyncio.Task[RowResult]] = deque()
        running, changed = set[asyncio.Task[RowResult]](), asyncio.Event()
        remaining = iter(rows)
        row = next(remaining, None)

        def note_end(task: asyncio.Task[RowResult]) -> None:
            running.discard(task)
            changed.set()

        try:
            while window or (row is not None and not self._stop_reason):
                has_room = len(running) < self._concurrency and len(window) < self._concurrency * _WINDOWS_AHEAD
                if window and window[0].done():
                    result = (task := window.popleft()).result()
                    if self._under_way.get(result.run_id) is task:
                        del self._under_way[result.run_id]
                    yield result
                elif row is not None and has_room and not self._stop_reason:
                    run_id = row_run_id(stable.name, self._digest, row)
                    task = asyncio.create_task(self._run_row(row, run_id, self._under_way.get(run_id)))
                    self._under_way[run_id] = task
                    task.add_done_callback(note_end)
                    running.add(task)
                    window.append(task)
                    row = next(remaining, None)
                else:
                    changed.clear()
                    await changed.wait()
        finally:
            for task in window:
                task.cancel()
            await asyncio.gather(*window, return_exceptions=True)
        if row is not None:
            raise SetupError(
                f"Stopped before line {row.line}, because row after row is blocked. {self._stop_reason}\n"
                "Once that is put right, the same command carries on."
            )

    async def _run_row(self, row: Row, run_id: str, namesake: asyncio.Task[RowResult] | None) -> RowResult:
        if namesake is not None:
            await asyncio.wait([namesake])  # so that the first row with an id is the one that gets it
        if row.problem:
            return RowResult(row, run_id, problem=row.problem)
        runtime = self.runtime
        before = await runtime.store.summary(run_id)
        if before is not None and not before.seq:
            return RowResult(row, run_id, earlier=True)
        try:
            if before is None and row.id is None and self._earlier is not None:
                await self._earlier.refuse_a_repeat(row, run_id)
            run = await runtime.run(self._workflow, row.input, run_id=run_id, script=self._script)
        except InputError as error:
            return RowResult(row, run_id, problem=f"line {row.line}: {error}")
        run = await _carry_on(runtime, run, before)
        await self._count_blocks(run, before)
        return RowResult(row, run_id, run, earlier=before is not None)

    async def _count_blocks(self, run: Run, before: RunSummary | None) -> None:
        cause = (await self.runtime.store.existing(run.id)).cause if run.inbox == "blocked" else ""
        if cause not in _NO_MODEL:
            self._blocks_in_a_row = 0
        elif before is None or cause == "outage":  # rows that a model always turns down must not bar the rest for good
            self._blocks_in_a_row += 1
            if self._blocks_in_a_row >= _BLOCKS_BEFORE_STOPPING:
                self._stop_reason = run.reason
