"""The embedded scheduler: it claims the runs that can move and that no live process is driving."""

import asyncio
import time
from contextlib import suppress

from agentcore.errors import AgentcoreError, StoreError
from agentcore.runtime.engine import POLL_SECONDS, Engine, log
from agentcore.runtime.ids import now_ms
from agentcore.runtime.scheduling import WorkReport
from agentcore.store.index import RunSummary

_CLAIMS_PER_ROUND = 500
_END_OF_TIME = 2**62
_LOOK_AGAIN_SECONDS = 30  # at what could not be bound or read


class Worker:
    def __init__(self, engine: Engine, concurrency: int) -> None:
        self._engine = engine
        self._concurrency = concurrency
        self._report = WorkReport()
        self._unbound: set[str] = set()  # bindings
        self._unreadable: set[str] = set()  # runs

    async def work(self, forever: bool) -> WorkReport:
        engine = self._engine
        look_again_at = time.monotonic() + _LOOK_AGAIN_SECONDS
        with suppress(AgentcoreError):  # if it lasts, the loop meets it too
            if forever:
                await engine.store.database.owner()  # so that `copy` sees even an idle worker
            await engine.reclaim()
        while not engine.stopping:
            engine.changed.clear()
            try:
                claimed = await self._claim_due()
                if not forever and not claimed and await self._is_idle():
                    break
            except StoreError as error:
                if not forever:
                    raise
                log.warning("%s", error)
                claimed = False
                await asyncio.sleep(1)
            if forever and time.monotonic() > look_again_at:
                look_again_at = time.monotonic() + _LOOK_AGAIN_SECONDS
                self._unbound, self._unreadable = set(), set()
            await asyncio.sleep(0.005)  # lets drivers that stop together share one look at the store
            if not claimed:
                with suppress(TimeoutError):
                    await asyncio.wait_for(engine.changed.wait(), POLL_SECONDS)
        if not forever and not engine.stopping:
            for cause in engine.abandoned.values():
                if isinstance(cause, Exception):
                    raise cause
        return self._report

    async def _is_idle(self) -> bool:
        engine, ignored = self._engine, self._unreadable | self._engine.abandoned.keys()
        if engine.busy or await engine.store.has_retries_ahead(self._unbound, ignored):
            return False
        return not engine.busy and not engine.changed.is_set()

    async def _claim_due(self) -> bool:
        engine, store = self._engine, self._engine.store
        room = min(self._concurrency - len(engine.drivers), _CLAIMS_PER_ROUND)
        if room <= 0 or engine.trials.under_way:
            return False
        # Listed in this order, an owner that appears in between is among the live ones when it is checked again.
        live = await store.database.live_owners()
        due = await store.due(now_ms(), live, self._unbound, room + len(self._unreadable))
        live = await store.database.live_owners() if due else live
        due = [summary for summary in due if summary.id not in self._unreadable and summary.owner not in live]
        due = [summary for summary in due if summary.id not in engine.drivers and summary.id not in engine.abandoned]
        for summary in due[:room]:
            if not engine.stopping:
                await self._claim(summary)
        return bool(due)

    async def _claim(self, summary: RunSummary) -> None:
        if summary.binding in self._unbound:
            return
        try:
            problem = (await self._engine.setups.stored(summary.binding)).problem
            if problem:
                self._unbound.add(summary.binding)
            elif await self._engine.claim(summary) is not None:
                self._report.resumed += 1
        except AgentcoreError as error:
            problem = str(error)
            self._unreadable.add(summary.id)
        if problem:
            self._report.skip(summary.id, problem)


async def next_to_move(engine: Engine, skipped: dict[str, str]) -> RunSummary | None:
    """The run that is due soonest, whoever drives it now, among those that this process could carry on."""
    unbound: set[str] = set()
    while due := await engine.store.due(_END_OF_TIME, (), unbound, len(skipped) + 1):
        if (run := next((run for run in due if run.id not in skipped), None)) is None:
            return None
        with suppress(AgentcoreError):
            if not (await engine.setups.stored(run.binding)).problem:
                return run
        unbound.add(run.binding)
    return None
