"""`check`: what is true of a workflow for every valid answer of every source.

`visit` turns each state into moves and goals, `search` decides whether a goal can be reached, and the real reducer
plays every run that is reported. So a fault is never a guess, and the formulas need only allow all that really happens.
"""

from __future__ import annotations

from agentcore.proof import findings
from agentcore.proof.claims import verdict
from agentcore.proof.generate import Tour
from agentcore.proof.machine import Machine
from agentcore.proof.report import Finding, Report, Verdict
from agentcore.proof.solver import OutOfTime, Solver
from agentcore.proof.taint import unguarded_values
from agentcore.spec.workflow import Property, Workflow

TIME_LIMIT_SECONDS = 60.0


def check(workflow: Workflow, time_limit_seconds: float = TIME_LIMIT_SECONDS) -> Report:
    """Check one file. A child workflow is a source like any other here, and needs a check of its own."""
    found, verdicts, why = unguarded_values(workflow), dict[Property, Verdict](), ""
    try:
        machine = Machine(workflow, Solver(time_limit_seconds))
        tour = Tour(machine)
        tour.go_forwards(machine.origin)
        for claim in sorted(workflow.properties, key=lambda claim: claim.form == "endsIn"):  # that rests on the others
            verdicts[claim] = verdict(machine, claim, verdicts)
        found.extend(findings.faults(machine))
        tour.search_the_rest(queries=1_000)
        found.extend(findings.structure(tour))
        found.extend(findings.loops(tour))
    except OutOfTime as error:
        why = f"The check did not finish: {error}."
        found.append(Finding("time-limit", "error", why, workflow.states[workflow.initial_state].place, None))
    properties = [verdicts.get(it) or Verdict(it.name, "unknown", it.place, why) for it in workflow.properties]
    return Report(sorted(found, key=lambda finding: (finding.place, finding.code)), properties)


def check_family(workflow: Workflow, time_limit_seconds: float = TIME_LIMIT_SECONDS) -> dict[Workflow, Report]:
    """Check a file and each of its descendants, once."""
    members = [workflow]
    for member in members:
        children = (step.child.workflow for state in member.states.values() for step in state.steps if step.child)
        members += [child for child in dict.fromkeys(children) if child not in members]
    return {member: check(member, time_limit_seconds) for member in members}
