"""Counts a canary's runs and the stable version's, and acts on the verdict."""

from contextlib import suppress

import msgspec

from agentcore.control import evidence
from agentcore.control.evidence import Arm
from agentcore.control.releases import Canary, Releases
from agentcore.errors import RefusedError
from agentcore.runtime.engine import log
from agentcore.runtime.ids import now_ms
from agentcore.runtime.setups import Binding
from agentcore.spec.workflow import Workflow
from agentcore.store import notices
from agentcore.store import releases as stored
from agentcore.store.releases import Change
from agentcore.store.store import Store
from agentcore.store.tallies import PERIOD_MS

JUDGE = "the canary's judge"

_EARLIER_RUNS = 1_000
_STEPS = ", ".join(f"sum(CASE WHEN rejections >= {step} THEN 1 ELSE 0 END)" for step in evidence.REJECTION_STEPS)
_OWN = "workflow = ? AND version = ? AND parent = '' AND seq > 0"
_GROUPS = f"""
SELECT binding, status, state, count(*), {_STEPS} FROM runs WHERE number > ? AND {_OWN} GROUP BY binding, status, state
"""
_EARLIER = f"""
SELECT min(number), min(created_at) FROM (
    SELECT number, created_at FROM runs WHERE number <= ? AND {_OWN} ORDER BY number DESC LIMIT {_EARLIER_RUNS}
) AS earlier
"""
_RATE = """
SELECT metric, sum(count) FROM tallies
WHERE period > ? AND workflow = ? AND version = ? AND metric IN ('accepted', 'rejected') GROUP BY metric
"""


async def assess(releases: Releases, change: Change) -> Canary | None:
    """Both versions are counted over the same time, so an outage or a slow approver weighs on them alike."""
    if change.canary is None:
        return None
    store, name = releases.store, change.workflow
    own = await _arm(store, await releases.workflow(name, change.canary), change.last_run, change.at)
    after, since = change.last_run, change.at
    if change.percent > 50:  # too few stable runs start beside it
        ((first, created_at),) = await store.scan(_EARLIER, (after, name, change.stable))
        after, since = (first - 1, created_at) if first else (after, since)
    stable = await _arm(store, await releases.workflow(name, change.stable), after, since)
    baked_at = change.at + change.bake_ms
    verdict = evidence.judge(own, stable, now_ms() >= baked_at, change.min_runs)
    return Canary(change.canary, change.percent, baked_at, change.min_runs, *verdict, own, stable)


async def judge_all(releases: Releases) -> None:
    for name in await stored.names(releases.store):
        was = await releases.standing(name)
        canary = await assess(releases, was)
        if canary is not None and canary.verdict != "wait":
            act = releases.rollback if canary.verdict == "rollback" else releases.promote
            notice = notices.about_workflow(canary.verdict, name, was.seq + 1, now_ms(), {"version": canary.version})
            with suppress(RefusedError):  # another worker, or a person, decided first
                await act(was, JUDGE, canary.why, [notice])
                log.warning("%s of version %s of %r. %s", canary.verdict.capitalize(), canary.version, name, canary.why)


async def _arm(store: Store, workflow: Workflow, after_run: int, since: int) -> Arm:
    arm, own = Arm(), (workflow.name, str(workflow.version))
    for binding_id, status, state, runs, *rejected in await store.scan(_GROUPS, (after_run, *own)):
        binding = msgspec.json.decode(await store.binding(binding_id), type=Binding)
        if binding.workflow != workflow.hash or binding.script or binding.fork:
            continue  # an edited file with the same number, or an experiment
        arm.runs += runs
        arm.ended += runs if status == "finished" else 0
        arm.bad[evidence.BLOCKED] += runs if status == "blocked" else 0
        arm.bad[evidence.ESCALATED] += runs if status == "finished" and workflow.states[state].escalate else 0
        for measure, count in zip(evidence.REJECTED, rejected, strict=True):
            arm.bad[measure] += int(count)
    counts = {metric: int(count) for metric, count in await store.scan(_RATE, (since - PERIOD_MS, *own))}
    arm.contributions, arm.rejections = sum(counts.values()), counts.get("rejected", 0)
    return arm
