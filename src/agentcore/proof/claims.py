"""The verdict on each property."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from agentcore.core.apply import excused_by
from agentcore.core.events import Blocked
from agentcore.proof.frame import Goal
from agentcore.proof.machine import Machine
from agentcore.proof.report import Example, Verdict
from agentcore.proof.search import find
from agentcore.proof.solver import Undecided
from agentcore.scenarios.compare import story
from agentcore.scenarios.simulator import Simulation, simulate
from agentcore.spec.workflow import Property, Workflow

# Why a run can be blocked although every tool and person has answered.
_OWN_FAULTS = {"attempts", "exchanges", "tokens", "cost", "no-edge", "guard", "expression", "loop", "property"}


def verdict(machine: Machine, claim: Property, earlier: dict[Property, Verdict]) -> Verdict:
    goals = [goal for goal in machine.goals if goal.subject is claim]
    if claim.form == "endsIn":
        goals += [_unexcused(goal) for goal in machine.goals if _blocks(goal, claim, earlier)]
    try:
        found = find(machine, goals, partial(breach_of, claim))
    except Undecided as why:
        return Verdict(claim.name, "unknown", claim.place, f"It is not proved: {why}.")
    if found is None:
        return Verdict(claim.name, "proved", claim.place)
    return Verdict(claim.name, "refuted", claim.place, breach_of(claim, found), example(found, f"breaks {claim.name}"))


def example(simulation: Simulation, name: str) -> Example:
    return Example(simulation.scenario(name), story(simulation))


def _blocks(goal: Goal, claim: Property, earlier: dict[Property, Verdict]) -> bool:
    other = goal.subject
    if not isinstance(other, Property) or other is claim:
        return goal.kind == "blocks"
    return other not in earlier or earlier[other].result != "proved"


def _unexcused(goal: Goal) -> Goal:
    return replace(goal, frame=goal.frame.needing(~goal.frame[goal.frame.memory.excused]))


def breach_of(claim: Property, simulation: Simulation) -> str:
    """How the run breaks the property, if it does."""
    run, blocked = simulation.run, simulation.run.blocked
    if blocked is None:
        return ""
    if blocked.property == claim.name:
        return blocked.reason
    if claim.form == "endsIn":
        leaving_by = "error" if run.interrupt is None else simulation.state.edges[run.interrupt].kind
        is_at_fault = blocked.cause in _OWN_FAULTS and not excused_by(run, leaving_by)
        return f"The run does not finish. It is blocked in '{run.state}': {blocked.reason}" if is_at_fault else ""
    if not blocked.property:
        return ""
    # One step can break two properties, and the reducer names only the first.
    again = simulate(_with_only(simulation.workflow, claim), simulation.scenario(""))
    return next((it.reason for it in again.events if isinstance(it, Blocked) and it.property == claim.name), "")


def _with_only(workflow: Workflow, claim: Property) -> Workflow:
    def only(claims: tuple[Property, ...]) -> tuple[Property, ...]:
        return (claim,) if claim in claims else ()

    states = {name: replace(it, entry_properties=only(it.entry_properties)) for name, it in workflow.states.items()}
    tools = {name: replace(it, properties=only(it.properties)) for name, it in workflow.tools.items()}
    return replace(workflow, states=states, tools=tools)
