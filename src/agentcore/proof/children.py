"""What a check of one file would miss where it meets its children."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from agentcore.core.children import result_of
from agentcore.proof import typed
from agentcore.proof.encode import Record
from agentcore.proof.frame import Frame, Goal, likely
from agentcore.proof.machine import Machine
from agentcore.proof.report import Finding, Verdict
from agentcore.proof.search import find
from agentcore.proof.solver import Solver, Undecided
from agentcore.proof.terms import FALSE
from agentcore.scenarios.simulator import Simulation
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.workflow import Step, Workflow


def shared_tools(workflow: Workflow) -> Iterator[Finding]:
    """A property binds only its own run, which is easily missed where a child has the same tool."""
    _, *descendants = dict.fromkeys(workflow.family())
    for name, tool in workflow.tools.items():
        for child in (it for it in descendants if name in it.tools):
            for claim in tool.properties:
                if all(own.form != claim.form for own in child.tools[name].properties):
                    message = (
                        f"'{claim.name}' does not bind the child workflow '{child.name}', which has the tool '{name}'"
                        " too. Give the child a property of its own."
                    )
                    yield Finding("child-tool", "warning", message, claim.place, None)


def unredacted_results(workflow: Workflow) -> Iterator[Finding]:
    """A child has a journal of its own, which keeps what only its parent's field hides."""
    for state, step in ((it, step) for it in workflow.states.values() for step in it.steps):
        for name, field in step.writable.items():
            if step.child is not None and field.hides and not step.child.workflow.redact:
                message = f"'{name}' is redacted, but the child '{step.name}' stores it as it is. Redact it there too."
                yield Finding("child-redact", "warning", message, state.place, state.name)


def missing_results(workflow: Workflow, solver: Solver) -> Iterator[Finding]:
    """Children that can finish, with every tool and person answering, and have no result for their parent."""
    machines: dict[Workflow, Machine] = {}
    for state in workflow.states.values():
        for step in state.steps:
            if step.child is None:
                continue
            child = step.child.workflow
            machine = machines[child] = machines.get(child) or Machine(child, solver)
            try:
                found = find(machine, _goals(machine, step), partial(_lacks_result, step), shortest=False, queries=200)
            except Undecided:
                continue
            if found is not None:
                message = (
                    f"The child '{step.name}' can finish without its result, by {' → '.join(found.run.path)}, which"
                    f" fails '{state.name}'. Give the field a default, or test for it with has() in `result`."
                )
                yield Finding("child-result", "warning", message, state.place, state.name)


def in_the_light_of(missing: list[Finding], ending: Verdict) -> Verdict:
    """`endsIn` takes a child's failure for a tool's. That is no excuse for a child in which nothing failed."""
    if ending.result != "proved" or not missing:
        return ending
    return replace(ending, result="unknown", message=f"It is not proved. {missing[0].message}")


def _goals(machine: Machine, step: Step) -> list[Goal]:
    memory, goals, ((name, requirement),) = machine.memory, [], step.requirements.items()
    assert step.child is not None
    frame = Frame(memory).needing(~memory.excused)
    for state in (it for it in machine.workflow.states.values() if it.terminal):
        if step.child.result is not None:
            scope = {"result": Record(memory.context, frame.slot), "state": typed.text(state.name)}
            lacks = likely(frame.evaluate(step.child.result, **scope).error)  # type: ignore[arg-type]
        else:
            lacks = ~frame.slot(name).present if name in memory.context and requirement.required else FALSE
        goals.append(Goal(state, frame.needing(lacks), "raises", None))
    return goals


def _lacks_result(step: Step, simulation: Simulation) -> bool:
    if simulation.run.ended != "finished" or simulation.run.excused:
        return False
    with suppress(ExpressionError):
        return result_of(step, simulation.run) is None
    return True
