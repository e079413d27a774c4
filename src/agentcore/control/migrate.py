"""Moves stored runs to another version. `core.migration` has the rules."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from agentcore.control.journals import Journal, journals
from agentcore.control.writing import append
from agentcore.core import migration
from agentcore.core.pending import status
from agentcore.errors import RefusedError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.runtime import Runtime
from agentcore.spec.workflow import Workflow
from agentcore.store.lease import Lost

_AT_ONCE = 200  # so that they share commits


class Move(Struct):
    """What became of one run, or would. If it stays, `refused` says why, and `status` and `state` are as before."""

    id: str
    version: str  # that it was on
    state: str
    status: str
    refused: str = ""


async def migrate(
    runtime: Runtime, new: Workflow, run_ids: Sequence[str], filters: dict[str, Any], dry_run: bool, by: str, why: str
) -> list[Move]:
    async def move(journal: Journal) -> Move:
        summary = journal.summary
        try:
            return await _move(runtime, new, journal, dry_run, by, why)
        except (RefusedError, Lost) as error:
            reason = str(error) or "It moved on meanwhile."
            return Move(summary.id, summary.version, summary.state, summary.status, reason)

    if not run_ids:
        wanted = {"workflow": new.name, "parent": "", **filters}
        found = [
            summary
            for resting in ([filters["status"]] if filters.get("status") else ["waiting", "blocked"])
            async for summary in runtime.select(**{**wanted, "status": resting})
        ]
        run_ids = [run.id for run in found if (await runtime.setups.workflow(run.binding)).hash != new.hash]
        if not run_ids:
            return []
    moves: list[Move] = []
    batch: list[Journal] = []
    async for journal in journals(runtime, run_ids, {}):
        batch.append(journal)
        if len(batch) == _AT_ONCE:
            moves += await asyncio.gather(*map(move, batch))
            batch = []
    return moves + await asyncio.gather(*map(move, batch))


async def _move(runtime: Runtime, new: Workflow, journal: Journal, dry_run: bool, by: str, why: str) -> Move:
    summary, store = journal.summary, runtime.store
    if journal.problem:
        raise RefusedError(journal.problem)
    if summary.workflow != new.name:
        raise RefusedError(f"It belongs to '{summary.workflow}', not to '{new.name}'.")
    if summary.status == "running" or summary.owner is not None:
        raise RefusedError("It is running, and may have an effect in flight. Only a waiting or blocked run can move.")
    if await store.mail(summary.id):
        raise RefusedError("It has a message that it has not read yet. Let a worker deliver that first.")
    loaded, old = await store.load(summary), await runtime.setups.stored(summary.binding)
    run, setup = loaded.run, runtime.setups.changed(old, new)
    if run.workflow == new.hash:
        raise RefusedError(f"It is already on version {new.version}.")
    if setup.problem and not old.problem:
        raise RefusedError(f"Version {new.version} could not carry it on. {setup.problem}")
    events = migration.migrate(old.workflow, new, run, journal.events, setup.origin, now_ms(), by, why)
    if not dry_run:
        await append(runtime, setup, run, events, loaded)
    return Move(summary.id, summary.version, run.state, status(run).value)
