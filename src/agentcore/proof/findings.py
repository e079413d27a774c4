"""The faults that a workflow can have whatever its properties say."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from agentcore.core import events as e
from agentcore.core.apply import fold
from agentcore.core.explain import quote
from agentcore.proof.claims import example
from agentcore.proof.cycles import components, distances, reverse
from agentcore.proof.frame import Goal
from agentcore.proof.generate import Tour
from agentcore.proof.loops import unbounded_loops
from agentcore.proof.machine import Machine
from agentcore.proof.report import Finding, Severity
from agentcore.proof.search import find
from agentcore.proof.solver import Undecided
from agentcore.scenarios.simulator import Simulation
from agentcore.spec.expressions import Expression
from agentcore.spec.workflow import Edge, State

_LEAST_QUERIES, _MOST_QUERIES = 20, 1_000  # for one expression
_SHARED_QUERIES = 3_000  # once these are spent, each gets the least
_UNSET = "which has no value"


def faults(machine: Machine) -> Iterator[Finding]:
    """Holes, and expressions that can raise."""
    goals: dict[State | Expression | Edge, list[Goal]] = defaultdict(list)
    for goal in machine.goals:
        if goal.kind in ("hole", "raises", "reads") and isinstance(goal.subject, State | Expression | Edge):
            goals[goal.subject].append(goal)
    spent_at = machine.solver.queries + _SHARED_QUERIES
    for subject, sites in goals.items():
        queries = min(max((spent_at - machine.solver.queries) // 3, _LEAST_QUERIES), _MOST_QUERIES)
        states = {goal.state.name for goal in sites}
        try:
            found = find(machine, sites, partial(_trouble, subject, states), queries=queries)
        except Undecided as why:
            if sites[0].kind != "reads":
                what = "that some edge always passes" if isinstance(subject, State) else "that this never raises"
                yield Finding(
                    "undecided", "warning", f"It is not proved {what}: {why}.", subject.place, sites[0].state.name
                )
            continue
        if found is None or (trouble := _trouble(subject, states, found)) is None:
            continue
        state, message = trouble
        is_guard = any(subject in edge.guards for edge in machine.workflow.states[state].edges)
        code = "unset-read" if _UNSET in message else "guard-error" if is_guard else "expression-error"
        code = "hole" if isinstance(subject, State) else code
        if sites[0].kind != "reads" or code == "unset-read":  # a rule that raises on a value only rejects that value
            name = f"{code} in {state}, line {subject.place.line}"
            yield Finding(code, "error", message, subject.place, state, example(found, name))


def _trouble(subject: State | Expression | Edge, states: set[str], simulation: Simulation) -> tuple[str, str] | None:
    """Where the run met the fault, and what it was."""
    state, reasons = "", []
    for number, event in enumerate(simulation.events):
        state = event.to if isinstance(event, e.Moved) else event.state if isinstance(event, e.Started) else state
        if state in states and isinstance(event, e.Failed | e.Blocked | e.Rejected | e.Finished):
            if isinstance(subject, State) and isinstance(event, e.Failed) and event.cause == "no-edge":
                return state, _hole(subject, simulation.events[:number])
            reasons.append((state, event.text if isinstance(event, e.Finished) else event.reason))
    if isinstance(subject, State):
        return None
    # Redaction may have changed any digits in a reason.
    mark = re.split(r"\d|@", f"`{subject.text[:200]}` ")[0] if isinstance(subject, Expression) else "\0"
    for state, reason in [*reasons, *((simulation.run.state, it) for it in simulation.refusals)]:
        if mark in reason or (mark[:201] in reason and len(mark) > 201):
            return state, f"{reason[reason.index(mark[:201]) :].rstrip('.').replace('))', ')')}."
        if reason.startswith("An action on the edge") and "`" not in reason:
            return state, re.sub(r" \(.*?:\d+:\d+\)", "", f"{reason}.", count=1)
    return None


def _hole(state: State, events: list[e.Event]) -> str:
    run = fold("", events)
    values = {"context": run.context, "input": run.input if isinstance(run.input, dict) else {}}
    reads = sorted({name for edge in state.transitions for guard in edge.guards for name in guard.reads if "." in name})
    shown = []
    for root, name in (read.split(".", 1) for read in reads):
        shown.append(f"{root}.{name} is {quote(values[root][name]) if name in values[root] else 'absent'}")
    when = f" when {' and '.join(shown)}" if shown else ""
    return f"No edge out of '{state.name}' passes{when}. Add an edge for that, or a last one with no guards."


def structure(tour: Tour) -> Iterator[Finding]:
    """Edges that never fire, states that are never entered, and states from which no run ends."""
    workflow = tour.machine.workflow
    live = {name: [it for it in state.edges if it not in tour.dead] for name, state in workflow.states.items()}
    reached = distances({name: [it.to_state for it in edges] for name, edges in live.items()}, [workflow.initial_state])
    for name, state in workflow.states.items():
        if name not in reached:
            yield Finding("unreachable", "error", f"No run can enter '{name}'.", state.place, name)
    # A state that a property keeps every run out of has been reported with that property.
    entered = {name for name in reached if tour.can_enter(name)}
    shared = {edge for uses in tour.written if len(uses) > 1 for _, edge in uses}
    for (name, edge), *_ in tour.written:
        if edge in tour.dead and name in entered and edge not in shared:
            yield _dead_edge(workflow.states[name], edge)
    own = {name: [it.to_state for it in live[name] if it not in shared and it.kind != "error"] for name in reached}
    ending = distances(
        reverse(own), [name for name in reached if workflow.states[name].terminal or name not in entered]
    )
    labels = components(own)
    leads_on = {labels[name] for name in own for target in own[name] if labels[target] != labels[name]}
    for name in (name for name in reached if name not in ending and labels[name] not in leads_on):
        by_event = any(edge.kind == "on" and labels.get(edge.to_state) != labels[name] for edge in live[name])
        message = f"No run that enters '{name}' can reach a terminal state{', unless an event ends it' * by_event}."
        yield Finding("no-exit", "warning" if by_event else "error", message, workflow.states[name].place, name)


def _dead_edge(state: State, edge: Edge) -> Finding:
    severity: Severity = "warning"
    earlier = state.transitions[: edge.index]
    if edge.kind != "transition":
        why = "nothing in this state can lead to it"
    elif always := next((it for it in earlier if not it.guards), None):
        severity, why = "error", f"the edge on line {always.place.line} has no guards, and comes first"
    elif edge.guards:
        severity, why = "error", f"its guards never hold here{' unless an earlier edge passes' if earlier else ''}"
    else:
        why = "the edges before it cover every case"  # a safety net does no harm
    message = f"The edge from '{state.name}' to '{edge.to_state}' can never fire: {why}."
    return Finding("dead-edge", severity, message, edge.place, state.name)


def loops(tour: Tour) -> Iterator[Finding]:
    for cycle, simulation in unbounded_loops(tour):
        names = [move.state.name for move in cycle]
        message = (
            f"Only a budget ends the loop {' → '.join([*names, names[0]])}."
            " Count its turns with `set`, and guard the edge with that count."
        )
        found = example(simulation, f"unbounded-loop in {names[-1]}")
        yield Finding("unbounded-loop", "warning", message, cycle[-1].edge.place, names[-1], found)
