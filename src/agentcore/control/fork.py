"""A new run that shares an old one's past up to some step, and goes on from there with something changed."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agentcore.control.comparison import Comparison
from agentcore.control.journals import Journal, Rerun, read
from agentcore.control.writing import append
from agentcore.core import events as e
from agentcore.core import moves
from agentcore.core import outcomes as o
from agentcore.core.recorded import decisions
from agentcore.core.run import Question
from agentcore.errors import InputError, RefusedError, SetupError, StoreError
from agentcore.runtime.ids import checked_run_id, new_nonce, new_run_id, now_ms
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.setups import Fork
from agentcore.runtime.views import Run
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import Workflow
from agentcore.store.lease import Lost


async def fork(
    runtime: Runtime,
    original: str,
    at: str | int,
    values: Mapping[str, Any] | None,
    workflow: Workflow | None,
    effects: bool,
    run_id: str | None,
    by: str,
) -> Run:
    (journal,) = await read(runtime, [await runtime.store.existing(original)])
    if journal.problem:
        raise StoreError(f"Run '{original}' cannot be forked. {journal.problem}")
    if workflow is not None and workflow.name != journal.summary.workflow:
        raise InputError(f"Run '{original}' belongs to '{journal.summary.workflow}', not to '{workflow.name}'.")
    if values is not None and not (isinstance(values, Mapping) and values):
        raise InputError('The values of a fork must be an object that names fields, such as {"severity": "minor"}.')
    run_id = f"fork-{new_run_id()}" if run_id is None else checked_run_id(run_id)
    taken = InputError(f"The id '{run_id}' is taken. Choose another for the fork, or give none.")
    if await runtime.store.summary(run_id) is not None:
        raise taken
    step = _step(journal, at, values or {})
    bindings = [event for event in journal.events[:step] if isinstance(event, e.Started | e.Migrated)]
    last = bindings[-1]
    old = await runtime.setups.stored(last.binding if isinstance(last, e.Migrated) else last.origin.binding)
    if effects and (old.binding.script is not None or (old.binding.fork is not None and old.binding.fork.stubbed)):
        raise RefusedError(f"Run '{original}' is scripted or stubbed, and a made-up past must not cause real effects.")
    setup = runtime.setups.forked(old, workflow or old.workflow, Fork(run_id, original, step, stubbed=not effects))
    if setup.problem:
        raise SetupError(setup.problem)

    # One version throughout, so that the fork's journal stands by itself.
    rerun = Rerun(run_id, lambda _: setup.workflow, new_nonce(), setup.origin)
    comparison = Comparison(original, journal.versions, rerun)
    for recorded in decisions(journal.events[:step]):
        if (divergence := comparison.feed(_as_the_forks(recorded, setup.origin))) is not None:
            # Real effects must begin where they were asked for, or they would repeat what came before.
            if not rerun.events or values or (effects and comparison.old.seq < step):
                raise RefusedError(
                    f"On version {setup.workflow.version}, run '{original}' does not get as far as that step: in"
                    f" '{divergence.state}', {divergence.now}. {divergence.detail}".strip()
                )
            step = comparison.old.seq  # the other version has gone its own way already, so the fork begins here
            break
    now, state = now_ms(), setup.workflow.states[rerun.run.state]
    timeout_at = 0 if rerun.run.delayed else moves.timeout_at(state, now)
    rerun.follow(e.Forked(original, step, timeout_at, moves.deadline_at(setup.workflow, now), by, at=now))
    if values:
        _give(rerun, dict(values), by, now)
    try:
        await append(runtime, setup, rerun.run, rerun.events, None)
    except Lost:
        raise taken from None
    return Run(*await runtime.engine.settle(run_id))


def _as_the_forks(recorded: list[e.Event], origin: e.Origin) -> list[e.Event]:
    """An old change of binding must not connect the fork to the original's live tools."""
    first = recorded[0]
    if isinstance(first, e.Retried):
        first = msgspec.structs.replace(first, binding="")
    elif isinstance(first, e.Migrated):
        first = msgspec.structs.replace(first, binding=origin.binding, effects=origin.effects)
    return [first, *recorded[1:]]


def _step(journal: Journal, at: str | int, fields: Mapping[str, Any]) -> int:
    """How many events the fork shares: those before the first answer that it is to have afresh."""
    events, run_id = journal.events, journal.summary.id
    entries: dict[str, list[int]] = {}
    for seq, event in enumerate(events):
        if isinstance(event, e.Started | e.Moved):
            entries.setdefault(event.to if isinstance(event, e.Moved) else event.state, []).append(seq)
    state, _, visit = str(at).partition("#")
    if state in entries and (visit or "1") in map(str, range(1, len(entries[state]) + 1)):
        first = entries[state][int(visit or 1) - 1] + 1
    elif str(at) in map(str, range(len(events))):
        first = max(int(at), 1)
    else:
        raise InputError(
            f"Run '{run_id}' has no step '{at}'.{suggest(state, entries)} Give a state that it visited"
            f" ({', '.join(entries)}), STATE#2 for a second visit, or an event's number from 0 to {len(events) - 1}."
        )
    starts = [seq for seq in range(first, len(events)) if events[seq].at]
    for seq in starts if fields else ():
        event = events[seq]
        if isinstance(event, e.Contributed) and not fields.keys().isdisjoint({*event.values, *event.appended}):
            rejections = (
                n for n in starts if isinstance(earlier := events[n], e.Rejected) and earlier.request == event.request
            )
            return min(seq, next(rejections, seq))
        if any(isinstance(between, e.Moved) for between in next(decisions(events[seq:]))):
            break
    return starts[0] if starts else len(events)


def _give(rerun: Rerun, values: dict[str, Any], by: str, now: int) -> None:
    """The values answer the open request that asks for them, through the validator like any other answer."""
    run = rerun.run
    steps = rerun.workflow.states[run.state].steps
    asked = [] if run.ended else list(run.questions.values())
    question = next((q for q in asked if not values.keys().isdisjoint(steps[q.step].writable)), None)
    if question is None or question.source == "workflow":
        names = [name for q in asked if q.source != "workflow" for name in steps[q.step].requirements]
        raise InputError(
            f"At that step, in '{run.state}', the run asks for {', '.join(names) or 'nothing that can be given'},"
            f" not for {', '.join(values)}. Fork at the state that collects it."
        )
    events = rerun.hear(_answer(question, values, by), now)
    if not events or isinstance(events[0], e.Rejected):
        reason = events[0].reason if events and isinstance(events[0], e.Rejected) else "no answer is due at that step"
        raise InputError(f"The values for '{run.state}' were not accepted: {reason}")


def _answer(question: Question, values: dict[str, Any], by: str) -> o.Outcome:
    if question.source == "tool" and question.call is not None:
        return o.Result(question.call.key, values, selected=True, by=by)
    if question.source == "event":
        return o.Signal(question.name, values, by=by)
    return o.Answer(question.id, values, by) if question.source == "user" else o.Reply(question.id, by, values)
