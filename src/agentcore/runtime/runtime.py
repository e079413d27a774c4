"""The API that programs, the command line and the server all use to run workflows."""

import asyncio
import getpass
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import msgspec

from agentcore.core import outcomes
from agentcore.core.events import Started
from agentcore.core.orders import aimed
from agentcore.errors import AgentcoreError, InputError, NotFoundError, RefusedError, SetupError
from agentcore.runtime.driver import Driver, is_waiting_for_us
from agentcore.runtime.engine import Engine, Listener
from agentcore.runtime.ids import checked_run_id
from agentcore.runtime.overdue import cancel_if_unwanted
from agentcore.runtime.scheduling import WorkReport
from agentcore.runtime.setups import HostTools, Models, Script, Setups
from agentcore.runtime.triggers import Firing, Inputs, firings
from agentcore.runtime.views import Run
from agentcore.runtime.worker import Worker
from agentcore.spec.diagnostics import suggest
from agentcore.spec.durations import format_time
from agentcore.spec.expressions import ExpressionError, compile_condition
from agentcore.spec.fields import clean_input
from agentcore.spec.workflow import Workflow
from agentcore.store.index import RunFilter, RunSummary
from agentcore.store.lease import Lost
from agentcore.store.store import Store, open_database

if TYPE_CHECKING:
    from agentcore.runtime.temporal import Temporal

WorkflowLike = Workflow | str | os.PathLike[str]

DEFAULT_CONCURRENCY = 1_000
_PAGE = 500


class Runtime:
    """The part of `agentcore.Runtime` that runs workflows. That class adds the rest, and explains the arguments."""

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        tools: HostTools | str | os.PathLike[str] | None = None,
        model: Models = None,
        base_url: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        temporal: "str | Temporal | None" = None,
    ) -> None:
        if concurrency < 1:
            raise SetupError("`concurrency` must be at least 1.")
        self.store = Store(open_database(db))
        self.setups = Setups(self.store, model, base_url, tools)
        self.engine = Engine(self.store, self.setups)
        self._concurrency = concurrency
        if temporal is not None:
            from agentcore.runtime.temporal import scheduler_for

            self.engine.scheduler = scheduler_for(self.engine, temporal, concurrency)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Let effects in flight finish, let go of every run, and close the store."""
        try:
            await self.engine.wind_down()
        finally:
            if self.engine.scheduler is not None:
                await self.engine.scheduler.aclose()
            await self.setups.aclose()
            await self.store.close()

    def watch(self, listener: Listener) -> None:
        """Call `listener(workflow, run, events)` after each decision made in this process. It must change nothing."""
        self.engine.listeners.append(listener)

    async def resolve(self, workflow: WorkflowLike, run_id: str | None) -> tuple[Workflow, str | None]:
        """The workflow that a run with this id would use, and the id, if choosing needed one."""
        if not isinstance(workflow, Workflow):
            from agentcore.spec.loader import load_if_changed

            workflow = load_if_changed(workflow)
        return workflow, run_id

    async def current(self, workflow: WorkflowLike) -> Workflow:
        """The workflow as it stands, apart from any one run."""
        return (await self.resolve(workflow, None))[0]

    async def run(
        self,
        workflow: WorkflowLike,
        input: Any = None,
        *,
        run_id: str | None = None,
        caller: str = "",
        script: Script | None = None,
    ) -> Run:
        """Run until it finishes, waits for someone or is blocked. An id that exists joins that run."""
        run_id, driver = await self._begin(workflow, input, run_id, caller, script, waits=True)
        return Run(*await self.engine.settle(run_id, driver))

    async def start(
        self,
        workflow: WorkflowLike,
        input: Any = None,
        *,
        run_id: str | None = None,
        caller: str = "",
        script: Script | None = None,
    ) -> Run:
        """Return as soon as the run is stored. It goes on here while the runtime is open, or else in any worker."""
        run_id, driver = await self._begin(workflow, input, run_id, caller, script, waits=False)
        return await self.get(run_id) if driver is None else Run(driver.workflow, driver.run.copy())

    async def _begin(
        self, workflow: WorkflowLike, input: Any, run_id: str | None, caller: str, script: Script | None, waits: bool
    ) -> tuple[str, Driver | None]:
        engine = self.engine
        if run_id is not None:
            checked_run_id(run_id)
        if not isinstance(workflow, Workflow):
            workflow, run_id = await self.resolve(workflow, run_id)
        if engine.stopping:
            raise AgentcoreError("This runtime is closed. Start runs inside its `async with` block.")
        setup = self.setups.fresh(workflow, script)
        if not (setup.problem and waits and engine.scheduler is None):
            origin = msgspec.structs.replace(setup.origin, caller=caller) if caller else setup.origin
            driver = await engine.create(setup, run_id, input, origin, waits or len(engine.drivers) < self._concurrency)
            with suppress(Lost):
                if driver is not None:
                    if waits and engine.scheduler is None:
                        await driver.wait()
                    else:
                        await engine.commits.commit(driver.lease)
                        await engine.handed_on(driver)
                    if driver.lease.held or not isinstance(driver.error, Lost):  # else another process started it
                        return driver.run.id, driver
        elif run_id is None or await self.store.summary(run_id) is None:
            raise SetupError(setup.problem)
        assert run_id is not None
        await self._check_join(workflow, input, run_id, caller, waits)
        return run_id, None

    async def _check_join(self, workflow: Workflow, input: Any, run_id: str, caller: str, waits: bool) -> None:
        await self.engine.until_stored(run_id)
        summary = await self.store.existing(run_id)
        started = (await self.store.events(run_id, 0, 1))[0]  # a migration may have changed the input since
        assert isinstance(started, Started)
        pinned = await self.setups.workflow(started.origin.binding)
        if pinned.name != workflow.name or (caller and caller != summary.caller):
            raise InputError(f"The id '{run_id}' belongs to another workflow's or caller's run. Choose another.")
        if clean_input(pinned.input, input) != started.input:
            raise InputError(f"Run '{run_id}' exists with different input. Give the same input, or another id.")
        falls_to_us = summary.status == "running" and summary.owner is None and self.engine.scheduler is None
        if waits and falls_to_us and (problem := (await self.setups.stored(summary.binding)).problem):
            raise SetupError(f"Run '{run_id}' cannot be carried on here. {problem}")

    async def trigger(self, workflow: WorkflowLike, payload: Any) -> list[dict[str, str]]:
        """Read a webhook's payload by the workflow's `trigger`. Each item is `started`, `sent` or `ignored`."""

        async def fire(firing: Firing) -> str:
            await self.engine.until_stored(firing.run_id)
            if await self.store.summary(firing.run_id) is None:
                chosen = (await self.resolve(workflow, firing.run_id))[0] if is_released else stable
                version, input = inputs.for_version(chosen, firing)
                with suppress(InputError, NotFoundError):  # another process got there first
                    await self.start(version, input, run_id=firing.run_id)
                    return "started"
            if (summary := await self.store.summary(firing.run_id)) and summary.workflow != stable.name:
                taken.append(f"The id '{summary.id}' belongs to a run of '{summary.workflow}', so it started nothing.")
            elif firing.event:
                with suppress(RefusedError, NotFoundError):  # it has ended
                    await self.send(firing.run_id, firing.event, by="trigger", wait=False)
                    return "sent"
            return "ignored"

        stable, some_id = await self.resolve(workflow, None)
        if is_released := some_id is not None:
            stable = await self.current(workflow)
        found, fired = firings(stable, payload), {}
        inputs, taken = Inputs(stable, payload), list[str]()
        by_run: dict[str, list[int]] = {}
        for position, firing in enumerate(found):
            by_run.setdefault(firing.run_id, []).append(position)

        async def in_order(positions: list[int]) -> None:
            for position in positions:
                fired[position] = await fire(found[position])

        await asyncio.gather(*map(in_order, by_run.values()))
        if taken:
            raise InputError(f"{taken[0]} Give the trigger's `id` a prefix, such as '{stable.name}-'.")
        return [{"id": firing.run_id, "result": fired[position]} for position, firing in enumerate(found)]

    async def work(self, *, forever: bool = False) -> WorkReport:
        """Resume all that is unfinished, and return when nothing can move. `forever` keeps going and fires timers."""
        return await (self.engine.scheduler or Worker(self.engine, self._concurrency)).work(forever)

    async def get(self, run_id: str) -> Run:
        """Read a run from the store."""
        summary = await self.store.existing(run_id)
        return Run(await self.setups.workflow(summary.binding), (await self.store.load(summary)).run)

    async def events(self, run_id: str, first: int = 0) -> list[dict[str, Any]]:
        """A run's journal, as plain JSON. Every event has `seq`, `at` and `type`. `first` skips those before it."""
        end = (await self.store.existing(run_id)).seq
        journal = await self.store.events(run_id, first, end)
        if len(journal) < end - first or (journal and not journal[0].at):  # its commit, or its time, begins earlier
            journal = await self.store.events(run_id, 0, end)
        found, at = [], 0
        for seq, event in enumerate(journal, end - len(journal)):
            at = event.at or at
            if seq >= first:
                found.append({"seq": seq, **msgspec.json.decode(msgspec.json.encode(event)), "at": format_time(at)})
        return found

    async def runs(
        self, *, limit: int | None = None, after: int | None = None, where: str | None = None, **filters: Any
    ) -> list[RunSummary]:
        """List runs, newest first. `filters` are those of `RunFilter`, and `where` is a CEL condition."""
        return [summary async for summary in self.select(limit=limit, after=after, where=where, **filters)]

    async def inbox(self, *, limit: int | None = None, after: int | None = None, **filters: Any) -> list[RunSummary]:
        """List questions, blocked runs, unresolved effects and escalations, oldest first."""
        filters["inbox"] = filters.get("inbox") or "any"
        return [summary async for summary in self.select(limit=limit, after=after, oldest_first=True, **filters)]

    async def select(
        self,
        *,
        limit: int | None = None,
        after: int | None = None,
        where: str | None = None,
        oldest_first: bool = False,
        **filters: Any,
    ) -> AsyncIterator[RunSummary]:
        """The same as `runs`, one by one, so that a long list needs no memory."""
        for name in filters.keys() - RunFilter.__struct_fields__:
            raise InputError(f"Runs have no filter '{name}'.{suggest(name, RunFilter.__struct_fields__)}")
        wanted, condition = RunFilter(**filters), compile_condition(where) if where else None
        while limit is None or limit > 0:
            size = _PAGE if limit is None or condition else min(limit, _PAGE)
            page = await self.store.summaries(wanted, size, after, oldest_first)
            for summary in page:
                if condition is not None:
                    run = (await self.store.load(summary)).run
                    try:
                        if not condition.holds(run.context, run.input, run.now, msgspec.structs.asdict(summary)):
                            continue
                    except ExpressionError:
                        continue  # a run that lacks the field does not match
                yield summary
                if limit is not None and (limit := limit - 1) == 0:
                    return
            if len(page) < size:
                return
            after = page[-1].number

    async def answer(
        self, run_id: str, request_id: str, values: Any, *, by: str | None = None, why: str = "", wait: bool = True
    ) -> Run:
        """Answer one request, carry on and return the run. With `wait=False`, return once the answer is stored."""
        return await self.tell(run_id, outcomes.Answer(request_id, values, who(by), why), wait=wait)

    async def send(
        self,
        run_id: str,
        event: str,
        payload: Any = None,
        *,
        key: str = "",
        by: str | None = None,
        why: str = "",
        wait: bool = True,
    ) -> Run:
        """Send an event. An early one is kept, and one whose `key` the run has seen is ignored."""
        return await self.tell(run_id, outcomes.Signal(event, payload, key or "", who(by), why), wait=wait)

    async def retry(
        self,
        run_id: str,
        *,
        happened: bool | None = None,
        result: Any = None,
        about: str | None = None,
        values: Any = None,
        by: str | None = None,
        why: str = "",
        wait: bool = True,
    ) -> Run:
        """Unblock a run, from the failed requirement or with its `values`, on this runtime's models if it has any.

        For an unresolved effect, say `happened=True` with its `result`, or `happened=False`. `about` is that of the
        request that you saw, so that a late or repeated verdict is refused. Only a run's first verdict can do without.
        """
        old = await self.setups.stored((await self.store.existing(run_id)).binding)
        new = self.setups.changed(old)
        if new.id != old.id:
            await self.store.execute(new.unsaved)
        binding = "" if new.id == old.id else new.id
        order = outcomes.Retry(who(by), why, happened, result, values, binding, about or "")
        return await self.tell(run_id, order, wait=wait)

    async def cancel(self, run_id: str, *, by: str | None = None, why: str = "", wait: bool = True) -> Run:
        """Stop further work, in its children too. An effect in flight finishes, or stays in the inbox."""
        return await self.tell(run_id, outcomes.Cancel(who(by), why), wait=wait)

    async def acknowledge(self, run_id: str, *, by: str | None = None, why: str = "") -> Run:
        """Take an escalation out of the inbox."""
        return await self.tell(run_id, outcomes.Acknowledge(who(by), why))

    async def retry_all(self, *, by: str | None = None, why: str = "", wait: bool = True, **filters: Any) -> int:
        """Retry every blocked run that matches, and return how many. Unresolved effects need a verdict each."""
        filters["inbox"] = "blocked"
        return await self._for_all(lambda run_id: self.retry(run_id, by=by, why=why, wait=wait), filters)

    async def cancel_all(self, *, by: str | None = None, why: str = "", wait: bool = True, **filters: Any) -> int:
        """Cancel every unfinished run that matches, and return how many."""
        if all(value is None for value in filters.values()):
            raise InputError("Give at least one filter, so that not every run is cancelled by mistake.")
        return await self._for_all(lambda run_id: self.cancel(run_id, by=by, why=why, wait=wait), filters)

    async def _for_all(self, act: Callable[[str], Awaitable[Run]], filters: dict[str, Any]) -> int:
        async def one(run_id: str) -> bool:
            try:
                await act(run_id)
            except RefusedError:
                return False  # it moved on meanwhile
            return True

        count, under_way = 0, set[asyncio.Task[bool]]()
        async for summary in self.select(**filters):
            if summary.status not in ("finished", "cancelled"):
                under_way.add(asyncio.create_task(one(summary.id)))
            if len(under_way) >= self._concurrency:
                done, under_way = await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
                count += sum(task.result() for task in done)
        return count + sum(await asyncio.gather(*under_way))

    async def tell(self, run_id: str, message: outcomes.Outcome, *, wait: bool = True) -> Run:
        """Deliver any message to a run. The methods above are this, with the message spelled out."""
        if isinstance(message, outcomes.Retry) and not message.is_plain and not message.about:
            message = aimed((await self.store.load(await self.store.existing(run_id))).run, message)
        if not isinstance(message, outcomes.Cancel):
            await cancel_if_unwanted(self.engine, run_id)
        driver = await self.engine.deliver(run_id, message)
        if not wait or is_waiting_for_us(run_id):
            return await self.get(run_id)
        workflow, run = ancestor = await self.engine.settle(run_id, driver)
        while ancestor[1].ended and ancestor[1].origin.parent:
            ancestor = await self.engine.settle(ancestor[1].origin.parent)
        return Run(workflow, run)


def who(by: str | None) -> str:
    """The name for the record: the one given, or else this process's user."""
    if by is not None:
        return by
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
