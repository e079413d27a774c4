"""What must be true of a store after any faults, held against the world's own ledger."""

from collections import Counter

import msgspec

from agentcore.core import events as e
from agentcore.core import reducer
from agentcore.core.apply import apply, fold
from agentcore.core.outcomes import Answer, Cancel, Signal
from agentcore.core.pending import pending, wake_at
from agentcore.core.recorded import decisions, outcome_of
from agentcore.core.run import Run
from agentcore.store import index, tallies

_encode = msgspec.json.encode


async def restless(runtime):
    """Runs that a worker still has to look at."""
    busy = "SELECT id FROM runs WHERE owner IS NOT NULL OR wake_at IS NOT NULL UNION SELECT run FROM mailbox"
    return await runtime.store.fetch(busy)


async def none_is_stranded(runtime):
    """With nothing due, each run has ended, or waits for something that someone can see and give."""
    views = {summary.id: await runtime.get(summary.id) for summary in await runtime.runs()}
    for view in views.values():
        run = view._run
        children = [views.get(request.id) for request in pending(view.workflow, run)]
        assert not wake_at(run), f"{run.id} has lost its timer"
        assert all(children), f"{run.id} is stranded with a request that nobody will make"
        for child in children:
            assert not child._run.ended or child.inbox == "effect", f"{run.id} has missed the end of {child.id}"
            assert child._run.ended or not run.ended, f"{child.id} outlives its parent"
        assert view.status != "running", f"{run.id} is listed as running, and nothing runs"
        assert run.ended or view.requests or children, f"{run.id} is stranded"


async def audit(runtime, world):
    store, journals, counted = runtime.store, {}, Counter()
    for summary in await runtime.runs():
        events = journals[summary.id] = await store.events(summary.id)
        workflow, run = await runtime.setups.workflow(summary.binding), fold(summary.id, events)
        assert run.ended, f"{run.id} never ended"
        assert _encode((await store.load(summary)).run) == _encode(run), f"{run.id}: the snapshot differs"
        assert _encode(replayed(workflow, run.id, events)) == _encode(run), f"{run.id}: the replay differs"
        row = index.changing(workflow, run, index.standing(run), None, None, run.seq)
        assert msgspec.structs.astuple(summary)[-len(row) :] == row, f"{run.id}: the index differs"
        _no_edge_leaves_an_effect_behind(run.id, events, world.effects)
        (tally := tallies.Tally()).add(run, events)
        scope, keys = tallies.scope_of(workflow, run), tally.keys
        counted.update((scope[1], metric, state, detail) for metric, state, _, detail in keys)
    sql = "SELECT workflow, metric, state, detail, sum(count) FROM tallies GROUP BY 1, 2, 3, 4"
    stored = Counter({row[:-1]: row[-1] for row in await store.fetch(sql)})
    assert stored == counted, f"the tallies differ: {stored - counted} against {counted - stored}"
    _no_effect_repeats(world.effects)
    assert {*world.started, *(effect.run for effect in world.effects)} <= journals.keys(), "a run was lost"
    for run_id, message, verdict in world.told:
        _is_recorded_as_its_sender_was_told(journals[run_id], message, verdict)


def replayed(workflow, run_id, events):
    """The run that the reducer makes of the recorded outcomes alone."""
    first, *others = decisions(events)
    started = first[0]
    run, _ = reducer.start(workflow, run_id, started.input, started.at, started.nonce, started.origin)
    for decision in others:
        if (outcome := outcome_of(decision[0])) is not None:
            reducer.decide(workflow, run, outcome, decision[0].at)
        else:
            apply(run, decision[0])
            reducer.advance(reducer.Decision(workflow, run, run.now)) if decision[1:] else None
    return run


def _no_effect_repeats(effects):
    once = Counter(effect[:3] for effect in effects if effect.tool.startswith("once"))
    assert max(once.values(), default=1) == 1, f"a once effect was repeated: {once.most_common(1)}"
    assert len({effect[:3] for effect in effects}) == len(set(effects)), "a call changed its key"
    assert len({effect.key for effect in effects}) == len(set(effects)), "two calls shared a key"


def _no_edge_leaves_an_effect_behind(run_id, events, effects):
    """Whatever really happened has its result in the journal, within the visit that caused it."""
    run, results = Run(run_id), set()
    for event in events:
        if isinstance(event, e.Contributed | e.Returned):
            results.add((run.visit, event.key))
        apply(run, event)
    for effect in effects:
        assert effect.run != run_id or (effect.visit, effect.key) in results, f"the journal has no result of {effect}"


def _is_recorded_as_its_sender_was_told(events, message, verdict):
    own = [event for event in events if event.at and getattr(event, "by", "") == message.by]
    if verdict == "refused":
        assert not own, f"{message} was refused, yet took effect"
    elif isinstance(message, Cancel):
        assert sum(isinstance(event, e.Cancelled) for event in events) == 1, f"{message} was lost"
    elif isinstance(message, Signal) and message.key:
        assert sum(isinstance(event, e.Signalled) and event.key == message.key for event in events) == 1, message
    else:
        assert len(own) == 1, f"{message} was acknowledged, and is recorded {len(own)} times"
        assert not isinstance(message, Answer) or own[0].request == message.request


async def print_store(runtime):
    for summary in await runtime.runs():
        print(summary, await runtime.store.mail(summary.id))
        for event in await runtime.store.events(summary.id):
            print("  " if event.at else "      ", _encode(event).decode())
