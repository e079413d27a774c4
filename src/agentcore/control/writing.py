"""Appends decisions that were made outside a driver, behind the same fence as a driver's."""

from agentcore.core.events import Event
from agentcore.core.pending import pending, wake_at
from agentcore.core.run import Run
from agentcore.runtime.ids import now_ms
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.setups import Setup
from agentcore.store.lease import Lease, Loaded, Lost


async def append(runtime: Runtime, setup: Setup, run: Run, events: list[Event], loaded: Loaded | None) -> None:
    """Take the run, record the events and let go, in one commit. Raises `Lost` if anyone else has appended since."""
    store, engine = runtime.store, runtime.engine
    summary = await store.summary(run.id)
    # In memory a commit is put off, so this look is the only fence there.
    if run.id in engine.drivers or (summary and summary.seq) != (loaded and loaded.summary.seq):
        raise Lost
    lease = Lease(setup.workflow, run, "", loaded)
    lease.owner, lease.wake_at = None, now_ms() if pending(setup.workflow, run) else wake_at(run) or None
    lease.also += setup.unsaved
    lease.record(events)
    await store.commits.commit(lease)
    if engine.scheduler is not None and lease.wake_at is not None:
        await engine.scheduler.wake(run.id)
