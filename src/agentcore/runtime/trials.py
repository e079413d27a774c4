"""Finding the run that keeps killing its worker, without blaming or harming the others.

A run that was there at several deaths in a row, with no progress between them, is a suspect. While suspects are tried,
this process holds no other run, so a death counts against nobody else and leaves nobody else's effect in doubt. A
suspect takes one step and lets go. The groups shrink with each death, and the last try is always alone.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from agentcore.core.budgets import MAX_CRASHES, SUSPECT_CRASHES
from agentcore.core.pending import status
from agentcore.core.run import Status
from agentcore.errors import AgentcoreError

if TYPE_CHECKING:
    from agentcore.runtime.driver import Driver
    from agentcore.runtime.engine import Engine

_GROUP_SHRINKS_BY = 8  # trying a thousand slow bystanders one by one would stop the worker for an hour
_PATIENCE_SECONDS = 30
_LAST_TRY_PATIENCE_SECONDS = 600


class Trials:
    def __init__(self, engine: Engine) -> None:
        self.under_way = False
        self._engine = engine
        self._suspects: dict[str, int] = {}  # each one's crashes
        self._admitted: dict[str, int] = {}
        self._set_aside: dict[str, None] = {}

    def screen(self, driver: Driver) -> None:
        """Called as a driver begins, if its run has crashes or trials are under way."""
        run, engine = driver.run, self._engine
        if engine.scheduler is not None:
            return  # it decides what runs where
        if run.crashes <= self._admitted.get(run.id, -1):
            driver.on_trial = True
            return
        is_suspect = run.crashes >= SUSPECT_CRASHES and status(run) is Status.RUNNING
        if is_suspect:
            self._suspects[run.id] = run.crashes
        if self.under_way:
            self._put_aside([driver])
        elif is_suspect:
            self.under_way = True
            self._put_aside(list(engine.drivers.values()))
            engine.in_background(self._hold())

    def _put_aside(self, drivers: Iterable[Driver]) -> None:
        for driver in drivers:
            self._set_aside[driver.run.id] = None
            driver.wind_down()

    async def _hold(self) -> None:
        engine = self._engine
        try:
            while self._suspects and not engine.stopping:
                await _until_stopped([d for d in engine.drivers.values() if not d.drives], _PATIENCE_SECONDS)
                await self._try_next_group()
        finally:
            self.under_way, self._admitted = False, {}
            set_aside, self._set_aside = self._set_aside, {}
            engine.changed.set()
        await asyncio.gather(*map(self._bring_back, set_aside))

    async def _try_next_group(self) -> None:
        crashes = min(self._suspects.values())
        size = _GROUP_SHRINKS_BY ** max(0, MAX_CRASHES - 1 - crashes)
        group = [run_id for run_id, count in self._suspects.items() if count == crashes][:size]
        self._admitted = {run_id: self._suspects.pop(run_id) for run_id in group}
        drivers = [driver for driver in await asyncio.gather(*map(self._admit, group)) if driver is not None]
        await _until_stopped(drivers, _PATIENCE_SECONDS if size > 1 else _LAST_TRY_PATIENCE_SECONDS)
        for driver in drivers:
            driver.on_trial = False  # one that is merely slow goes on

    async def _admit(self, run_id: str) -> Driver | None:
        engine = self._engine
        with suppress(AgentcoreError):  # it stays due, for a worker to take or to report
            summary = await engine.store.existing(run_id)
            if summary.status == Status.RUNNING and not await engine.is_held(summary):
                return await engine.claim(summary)
        return None

    async def _bring_back(self, run_id: str) -> None:
        engine = self._engine
        if (driver := engine.drivers.get(run_id)) is not None and not driver.drives:
            await driver.wait()
        if self.under_way:
            self._set_aside[run_id] = None
        else:
            with suppress(AgentcoreError):
                await engine.resume(await engine.store.existing(run_id))


async def _until_stopped(drivers: list[Driver], patience_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_seconds):
            for driver in drivers:
                await driver.wait()
