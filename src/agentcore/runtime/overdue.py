"""A parent's timeout binds its children, even while no worker is there to fire it."""

from contextlib import suppress

from agentcore.core.children import are_withdrawn
from agentcore.core.outcomes import Cancel, Tick
from agentcore.core.pending import wake_at
from agentcore.core.reducer import decide
from agentcore.errors import RefusedError
from agentcore.runtime.engine import Engine
from agentcore.runtime.ids import now_ms


async def cancel_if_unwanted(engine: Engine, run_id: str) -> bool:
    """Before a child hears anything: else a late approval would pay for a parent that has given up. True if so."""
    if "~" not in run_id:  # only a child's id has one
        return False
    parent = await engine.store.summary((await engine.store.existing(run_id)).parent)
    if parent is None or not parent.seq:  # pruned, so the child has ended
        return False
    if not await cancel_if_unwanted(engine, parent.id):
        now = now_ms()
        if parent.wake_at is None or parent.wake_at > now:
            return False
        workflow, run = await engine.setups.workflow(parent.binding), (await engine.store.load(parent)).run
        if 0 < wake_at(run) <= now:
            decide(workflow, run, Tick(), now)  # on a copy: whoever drives the parent next comes to the same
        if not are_withdrawn(run, workflow.states[run.state]):
            return False
    with suppress(RefusedError):  # it has finished
        await engine.deliver(run_id, Cancel(parent.id, "Its parent no longer needs it."))
    return True
