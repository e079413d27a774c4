"""The drivers of one process: how a run gets one, how a message reaches it, and how to wait for it."""

import asyncio
import logging
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from agentcore.core import children, reducer
from agentcore.core.events import Event, Ignored, Origin
from agentcore.core.orders import doubt
from agentcore.core.outcomes import Cancel, ChildEnded, Claim, Outcome, Retry
from agentcore.core.pending import pending, status, wake_at
from agentcore.core.recorded import outcome_of
from agentcore.core.requests import RunChild
from agentcore.core.run import Run, Status
from agentcore.errors import AgentcoreError, InputError, RefusedError
from agentcore.runtime.collector import CROWD, Collector
from agentcore.runtime.driver import Driver
from agentcore.runtime.ids import new_nonce, new_run_id, now_ms
from agentcore.runtime.scheduling import Scheduler, is_due
from agentcore.runtime.setups import Setup, Setups
from agentcore.runtime.trials import Trials
from agentcore.spec.workflow import Workflow
from agentcore.store.index import RunSummary
from agentcore.store.lease import Lease, Lost
from agentcore.store.store import Mail, Store

Listener = Callable[[Workflow, Run, Sequence[Event]], None]

POLL_SECONDS = 0.1
PATIENCE_MS = 60_000  # a caller waits through a delay up to this long
RECORDER = "recorder"  # the owner while a scheduler's client only records: it calls nothing, so anyone may take over
_VERDICT_WAIT_MS = 10_000
_RECLAIM_EVERY_MS = 5_000

log = logging.getLogger("agentcore")


class Engine:
    def __init__(self, store: Store, setups: Setups) -> None:
        self.store = store
        self.commits = store.commits
        self.setups = setups
        self.scheduler: Scheduler | None = None
        self.drivers: dict[str, Driver] = {}
        self.abandoned: dict[str, BaseException] = {}  # runs that this process still owns and no longer drives
        self.listeners: list[Listener] = []
        self.on_stop: list[Callable[[Run], None]] = []
        self.changed = asyncio.Event()  # set whenever a driver stops
        self.stopping = False
        self.trials = Trials(self)
        self.commits.on_failure = self._commit_failed
        self._durable = store.database.durable
        self._volatile_ids: set[str] = set()
        self._collector = Collector()
        self._background: set[asyncio.Task[Any]] = set()
        self._mail_watch: asyncio.Task[None] | None = None
        if "opentelemetry.trace" in sys.modules:  # else nobody has set up a tracer, and tracing costs nothing
            from agentcore.runtime.tracing import Tracing, is_configured

            if is_configured():
                tracing = Tracing()
                self.listeners.append(tracing.hear)
                self.on_stop.append(tracing.stop)

    async def create(self, setup: Setup, run_id: str | None, input: Any, origin: Origin, drive: bool) -> Driver | None:
        """Start a run, and return its driver. None if a run with this id exists."""
        if run_id is not None and (self._durable and await self.store.summary(run_id)):
            return None
        drive = drive and self._may_drive(setup)
        owner = await self._owner(drive)
        run, events = reducer.start(setup.workflow, run_id or new_run_id(), input, now_ms(), new_nonce(), origin)
        sources = await self.setups.sources(setup, run) if drive else None
        if run.id in self.drivers or run.id in self._volatile_ids:
            return None
        if not self._durable:
            self._volatile_ids.add(run.id)
        lease = Lease(setup.workflow, run, owner, None)
        lease.held = run_id is None or not self._durable  # nobody else can have a new random id
        lease.also += setup.unsaved
        if not self._durable:
            setup.unsaved = []
        lease.record(events)
        return self._begin(Driver(self, setup, lease, sources))

    async def claim(self, summary: RunSummary, message: Outcome | None = None, handed: bool = False) -> Driver | None:
        """Take over a stored run, whoever owns it. None if it has a driver here, or if `message` changes nothing."""
        loaded, mailbox = await self.store.load(summary), await self.store.mail(summary.id)
        rebound = message.binding if isinstance(message, Retry) else ""
        setup = await self.setups.stored(rebound or summary.binding)
        sources = await self.setups.sources(setup, loaded.run) if self._may_drive(setup, handed) else None
        owner = await self._owner(sources is not None)
        if summary.id in self.drivers:
            return None
        driver = Driver(self, setup, Lease(setup.workflow, loaded.run, owner, loaded), sources)
        driver.hear(Claim(owner, recovered=summary.owner not in (None, RECORDER)), now_ms())
        driver.read(mailbox)
        if message is not None and not driver.hear(message, now_ms()):
            return None
        driver.tick(now_ms())
        return self._begin(driver)

    async def is_held(self, summary: RunSummary) -> bool:
        """Whether another live process is driving the run."""
        if summary.owner in (None, RECORDER):
            return False
        if self.scheduler is not None:
            return True  # only the scheduler says when an owner is gone
        return await self.lives_elsewhere(summary.owner)

    async def lives_elsewhere(self, owner: str | None) -> bool:
        return owner != await self.store.database.owner() and owner in await self.store.database.live_owners()

    async def until_stored(self, run_id: str) -> None:
        """If the run has a driver here, wait until the store has what that has recorded."""
        if (driver := self.drivers.get(run_id)) is not None:
            with suppress(Lost):
                await self.commits.commit(driver.lease)

    async def deliver(self, run_id: str, message: Outcome) -> Driver | None:
        """Return, once the message is durable, the driver that took it. A refusal raises and changes nothing."""
        while True:
            driver = self.drivers.get(run_id)
            if driver is not None and driver.closing:
                await driver.wait()
                continue
            if driver is not None:
                driver.hear(message, now_ms())
                driver.carry_on()
            else:
                summary = await self.store.existing(run_id)
                if await self.is_held(summary):
                    if await self._post(summary, message):
                        return None
                    continue
                driver = await self.claim(summary, message)
                if driver is None and run_id not in self.drivers:
                    return None
            if driver is not None:
                with suppress(Lost):
                    await self.commits.commit(driver.lease)
                    await self.handed_on(driver)
                    return driver

    async def handed_on(self, driver: Driver) -> None:
        """With a scheduler: wait for a driver that only records, then have a worker carry on."""
        if self.scheduler is not None and not driver.drives:
            await driver.wait()
            if driver.lease.wake_at is not None or driver.error is not None:
                await self.scheduler.wake(driver.run.id)

    async def _post(self, summary: RunSummary, message: Outcome) -> bool:
        """Try the message on a copy of the run, so that the mailbox gets only what is valid and redacted.

        False if it only repeats unread mail, which has now been read, and may have come too late.
        """
        workflow, run = await self.setups.workflow(summary.binding), (await self.store.load(summary)).run
        unread = await self.store.mail(run.id)
        for earlier in unread:
            if earlier.message is not None:
                with suppress(RefusedError, InputError):
                    reducer.decide(workflow, run, earlier.message, earlier.at)
        now, about = now_ms(), doubt(run)
        events = reducer.decide(workflow, run, message, now)
        if not events:
            return not (unread and await self._is_read_soon(run.id, unread[-1]))
        cleaned = outcome_of(events[0])
        if isinstance(cleaned, Retry) and cleaned.happened is not None:
            cleaned.about = about
        mail = Mail(new_nonce(), now, cleaned)
        await self.store.post(run.id, mail)
        if self.scheduler is not None:
            await self.scheduler.wake(run.id)
        if await self._is_read_soon(run.id, mail):
            for event in await self.store.events(run.id, summary.seq):
                if isinstance(event, Ignored) and event.message == mail.id:
                    raise RefusedError(event.reason)
        return True

    async def _is_read_soon(self, run_id: str, mail: Mail) -> bool:
        """If not, its owner is slow. The message is safe, and is heard as of the time that it was stored."""
        give_up_at = now_ms() + _VERDICT_WAIT_MS
        while any(other.id == mail.id for other in await self.store.mail(run_id)):
            if now_ms() > give_up_at:
                return False
            await self.resume(await self.store.existing(run_id))
            await asyncio.sleep(POLL_SECONDS / 4)
        return True

    async def resume(self, summary: RunSummary) -> Driver | None:
        """The run's driver here, claiming the run if it has something to do and nobody to do it."""
        if summary.id not in self.drivers and self.scheduler is None and not (self.stopping or self.trials.under_way):
            due = is_due(summary) and not (await self.setups.stored(summary.binding)).problem
            if (due or await self.store.mail(summary.id)) and not await self.is_held(summary):
                await self.claim(summary)
        return self.drivers.get(summary.id)

    async def settle(self, run_id: str, driver: Driver | None = None) -> tuple[Workflow, Run]:
        """Wait until the run ends, blocks or waits for someone, driving it if no other process does."""
        while True:
            driver = driver or self.drivers.get(run_id)
            if driver is not None:
                await driver.wait()
                if isinstance(driver.error, asyncio.CancelledError):
                    raise AgentcoreError(f"Run '{run_id}' was interrupted. `agentcore work` carries it on.")
                if driver.error is not None and not isinstance(driver.error, Lost):
                    raise driver.error
                if driver.error is None and driver.run.ended and not driver.lease.has_mail and not driver.lease.wake_at:
                    return driver.workflow, driver.run
            summary = await self.store.existing(run_id)
            last, driver = driver, await self.resume(summary)
            if driver is not None:
                continue
            if self.stopping or not await self.is_held(summary):
                setup = await self.setups.stored(summary.binding)
                current = last is not None and last.error is None and last.run.seq == summary.seq
                run = last.run if last and current else (await self.store.load(summary)).run
                stuck = self.stopping or (setup.problem and self.scheduler is None)
                if stuck or (summary.owner is None and await self._rests(summary, setup.workflow, run)):
                    return setup.workflow, run
            due_in_seconds = ((summary.wake_at or 0) - now_ms()) / 1000
            await asyncio.sleep(min(due_in_seconds, 5 * POLL_SECONDS) if due_in_seconds > 0 else POLL_SECONDS)

    async def _rests(self, summary: RunSummary, workflow: Workflow, run: Run) -> bool:
        now = now_ms()
        if summary.wake_at is not None and (summary.wake_at <= now or status(run) is Status.RUNNING):
            return False
        if run.delayed is not None and 0 < wake_at(run) <= now + PATIENCE_MS:
            return False
        waiting_for = [request.id for request in pending(workflow, run) if isinstance(request, RunChild)]
        await asyncio.gather(*map(self.settle, waiting_for))
        if not waiting_for and self.scheduler is None:
            return True
        return not await self.store.mail(run.id) and (await self.store.existing(run.id)).seq == summary.seq

    async def attend(self, parent: Driver, request: RunChild) -> ChildEnded | None:
        """Start, resume or cancel a child. None if it is still waiting when there is no more to do for it."""
        assert request.step.child is not None
        driver, parent_id = None, parent.run.id
        if not request.withdrawn:
            setup = self.setups.for_child(parent.setup, request.step.child.workflow)
            share = {"max_tokens": request.max_tokens, "max_cost_usd": request.max_cost_usd}
            origin = msgspec.structs.replace(setup.origin, parent=parent_id, caller=parent.run.origin.caller, **share)
            driver = await self.create(setup, request.id, request.input, origin, True)
        if driver is None:
            await self.until_stored(request.id)
            summary = await self.store.summary(request.id)
            if summary is None or not summary.seq or summary.parent != parent_id:
                why = "was never started" if summary is None else "was pruned, or its id is another run's"
                return ChildEnded(request.request, request.index, problem=f"The child run '{request.id}' {why}.")
            if request.withdrawn:
                with suppress(RefusedError):
                    await self.deliver(request.id, Cancel(parent_id, "Its parent no longer needs it."))
        if self.scheduler is None:
            _, run = await self.settle(request.id, driver)
        else:
            if driver is not None:
                await driver.wait()
            await self.scheduler.wake(request.id)
            run = (await self.store.load(await self.store.existing(request.id))).run
        effects = (q.call for q in run.questions.values() if q.call and q.call.effect != "read")
        in_doubt = any(call.flying or call.doubtful for call in effects)
        return children.ending(request, run) if run.ended and not in_doubt else None

    def announce(self, driver: Driver, events: Sequence[Event]) -> None:
        for listener in self.listeners:
            try:
                listener(driver.workflow, driver.run, events)
            except Exception:
                log.exception("A listener failed. The run goes on.")

    def _commit_failed(self, lease: Lease) -> None:
        if (driver := self.drivers.get(lease.run.id)) is not None and driver.lease is lease:
            driver.give_up()

    async def reclaim(self) -> None:
        """Take up the runs whose drivers failed. No other process will while this one lives."""
        for run_id in list(self.abandoned):
            summary = await self.store.summary(run_id)
            if summary is not None and await self.resume(summary) is not None:
                continue
            if summary is None or summary.owner != await self.store.database.owner():
                self.abandoned.pop(run_id, None)

    def forget(self, driver: Driver) -> None:
        run, lease = driver.run, driver.lease
        del self.drivers[run.id]
        self.commits.leases -= 1
        if self.commits.leases == CROWD // 2:
            self._collector.restore()
        self.changed.set()
        for stopped in self.on_stop:
            stopped(run)
        if driver.error is None:
            driver.setup.unsaved = []
            self.abandoned.pop(run.id, None)
            if lease.has_mail:
                self.in_background(self._wake(run.id))
            if run.ended and run.origin.parent:
                self.in_background(self._wake(run.origin.parent))
        elif not isinstance(driver.error, Lost):
            if not isinstance(driver.error, AgentcoreError | asyncio.CancelledError):
                log.error("The driver of run %r failed.", run.id, exc_info=driver.error)
            elif isinstance(driver.error, AgentcoreError) and not (self.abandoned or driver.awaited):
                log.warning("Runs are held up, and will be tried again. %s", driver.error)
            self.abandoned[run.id] = driver.error

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    @property
    def busy(self) -> bool:
        return bool(self.drivers or self._background)

    async def wind_down(self) -> None:
        """Let effects in flight finish, and let go of every run."""
        self.stopping = True
        for driver in list(self.drivers.values()):
            driver.wind_down()
        while self.busy:
            await asyncio.gather(*(driver.wait() for driver in self.drivers.values()), *self._background)
            await asyncio.sleep(0)
        if self._mail_watch is not None:
            self._mail_watch.cancel()

    async def _owner(self, drives: bool) -> str:
        return await self.store.database.owner() if drives or self.scheduler is None else RECORDER

    def _may_drive(self, setup: Setup, handed: bool = False) -> bool:
        return not setup.problem and not self.stopping and (handed or self.scheduler is None)

    def _begin(self, driver: Driver) -> Driver:
        self.drivers[driver.run.id] = driver
        self.commits.leases += 1
        if self.commits.leases == CROWD:
            self._collector.slow_down()
        if self._durable and self._mail_watch is None:
            self._mail_watch = asyncio.create_task(self._watch_mail())
        driver.begin()
        return driver

    async def _wake(self, run_id: str) -> None:
        try:
            if (driver := self.drivers.get(run_id)) is not None:
                driver.poke()
            elif self.scheduler is not None:
                await self.scheduler.wake(run_id)
            else:
                await self.resume(await self.store.existing(run_id))
        except AgentcoreError as error:
            log.warning("Run %r keeps its mail for a worker: %s", run_id, error)

    async def _watch_mail(self) -> None:
        """Another process's message reaches a run even while that run is waiting on a slow call."""
        reclaim_at = now_ms() + _RECLAIM_EVERY_MS
        while self.drivers or self.abandoned:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(AgentcoreError):
                if now_ms() >= reclaim_at:
                    reclaim_at = now_ms() + _RECLAIM_EVERY_MS
                    await self.reclaim()
                for run_id in await self.store.with_mail(list(self.drivers)):
                    if run_id in self.drivers:
                        self.drivers[run_id].poke()
        self._mail_watch = None
