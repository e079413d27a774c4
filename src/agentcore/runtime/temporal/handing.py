"""The one Temporal activity: claim the run that this worker was handed, and report in until its driver stops.

Temporal decides who should drive, and the journal's sequence decides who does. They are tied together by the order
of three steps: read the run, ask Temporal whether this task is still the current one, then claim at the place that
was read. A worker that slept through its time-out fails either the second step or the third.
"""

import asyncio
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError

from agentcore.core.budgets import SUSPECT_CRASHES
from agentcore.errors import AgentcoreError
from agentcore.runtime.driver import Driver
from agentcore.runtime.engine import POLL_SECONDS, RECORDER, Engine, log
from agentcore.runtime.ids import now_ms
from agentcore.runtime.scheduling import WorkReport, is_due
from agentcore.runtime.temporal.loop import ACTIVITY, DECLINED, FAILED, HEARTBEAT_TIMEOUT, Answer
from agentcore.store.index import RunSummary
from agentcore.store.lease import Lost

HEARTBEAT_INTERVAL = timedelta(seconds=1)

_HAND_BACK_SECONDS = 3  # for an owner that was only cut off from Temporal to finish its call and let go
_ALONE_SECONDS = 30


class Handing:
    def __init__(self, engine: Engine) -> None:
        self.report = WorkReport()
        self.failures: dict[str, Exception] = {}
        self._engine = engine
        self._suspects = asyncio.Lock()

    @activity.defn(name=ACTIVITY)
    async def drive(self, run_id: str, take_over: bool) -> Answer:
        carrying = asyncio.create_task(self._carry(run_id, take_over))
        try:
            while not (await asyncio.wait([carrying], timeout=HEARTBEAT_INTERVAL.total_seconds()))[0]:
                activity.heartbeat()
            self.failures.pop(run_id, None)
            return carrying.result()
        except asyncio.CancelledError:
            carrying.cancel()
            log.warning("Temporal lost touch with this worker, which gives up run %r.", run_id)
            return FAILED
        except Exception as error:
            # Its text may quote the run, so it stays in this worker's log.
            log.warning("Run %r is left for another try: %s", run_id, error, exc_info=_if_unexpected(error))
            self.failures[run_id] = error
            return FAILED

    async def can_bind(self, summary: RunSummary) -> bool:
        try:
            problem = (await self._engine.setups.stored(summary.binding)).problem
        except AgentcoreError as error:
            problem = str(error)
        if problem:
            self.report.skip(summary.id, problem)
        return not problem

    async def _carry(self, run_id: str, take_over: bool) -> Answer:
        engine, store, info = self._engine, self._engine.store, activity.info()
        queued_seconds = (info.started_time - info.scheduled_time).total_seconds()
        take_at = time.monotonic() + _HAND_BACK_SECONDS - queued_seconds
        while not engine.stopping:
            if (driver := engine.drivers.get(run_id)) is not None:
                await driver.wait()
                continue
            summary = await store.summary(run_id)
            if summary is None or not summary.seq:
                return None
            if summary.owner not in (None, RECORDER):
                if take_over and time.monotonic() < take_at:
                    await asyncio.sleep(2 * POLL_SECONDS)
                    continue
                # Such an owner does not go through Temporal: a command that was given only the store, say.
                if not take_over and await engine.lives_elsewhere(summary.owner):
                    return HEARTBEAT_TIMEOUT // timedelta(milliseconds=1)
            elif summary.owner is None and not is_due(summary) and not await store.mail(run_id):
                return _until(summary.wake_at)
            # Mail is heard even by a worker that cannot drive the run, so that the run can be cancelled.
            if not await self.can_bind(summary) and not await store.mail(run_id):
                return DECLINED
            async with AsyncExitStack() as turn:
                if summary.owner is not None and summary.crashes + 1 >= SUSPECT_CRASHES:
                    await turn.enter_async_context(self._suspects)
                if not (_is_fresh(info) and summary.owner is None) and not await _is_current(info):
                    return DECLINED
                driver = await engine.claim(summary, handed=True)
                if driver is None:
                    continue
                await self._watch(driver, turn)
            if driver.error is None and not driver.lease.has_mail:
                return _until(driver.lease.wake_at)
            if driver.error is not None and not isinstance(driver.error, Lost):
                raise driver.error
        return DECLINED

    async def _watch(self, driver: Driver, turn: AsyncExitStack) -> None:
        """Runs that keep being there when a worker dies take turns until they get further, to tell them apart."""
        self.report.resumed += 1
        try:
            give_up_at = time.monotonic() + _ALONE_SECONDS
            while driver.run.crashes >= SUSPECT_CRASHES and not driver.stopped and time.monotonic() < give_up_at:
                await asyncio.sleep(POLL_SECONDS / 10)
            await turn.aclose()
            await driver.wait()
        except asyncio.CancelledError:
            driver.wind_down()  # Temporal has given the run to another worker
            raise


def _is_fresh(info: activity.Info) -> bool:
    """Too young to have timed out. That rests on two clocks, so it is trusted only for a run that nobody holds."""
    return abs(datetime.now(UTC) - info.started_time) < HEARTBEAT_INTERVAL


async def _is_current(info: activity.Info) -> bool:
    """`activity.heartbeat` would not do: it returns before the server has answered."""
    try:
        handle = activity.client().get_async_activity_handle(task_token=info.task_token)
        await handle.heartbeat(rpc_timeout=HEARTBEAT_TIMEOUT)
    except (RPCError, AsyncActivityCancelledError):
        return False
    return True


def _until(wake_at: int | None) -> int | None:
    return None if wake_at is None else max(0, wake_at - now_ms())


def _if_unexpected(error: Exception) -> Exception | None:
    return None if isinstance(error, AgentcoreError) else error
