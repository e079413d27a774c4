"""`check`: what is true of a workflow for every valid answer of every source.

`visit` turns each state into moves and goals, `search` decides whether a goal can be reached, and the real reducer
plays every run that is reported. So a fault is never a guess, and the formulas need only allow all that really happens.
"""

from __future__ import annotations

from dataclasses import replace

from agentcore.proof import children, findings
from agentcore.proof.claims import verdict
from agentcore.proof.generate import Tour
from agentcore.proof.machine import Machine
from agentcore.proof.report import Finding, Report, Verdict
from agentcore.proof.solver import OutOfTime, Solver
from agentcore.proof.taint import unguarded_values
from agentcore.spec.workflow import Policy, Property, Workflow

TIME_LIMIT_SECONDS = 60.0


def check(workflow: Workflow, time_limit_seconds: float = TIME_LIMIT_SECONDS) -> Report:
    """Check one file. A child workflow is a source like any other here, and needs a check of its own."""
    found = [*unguarded_values(workflow), *children.shared_tools(workflow), *children.unredacted_results(workflow)]
    verdicts, why = dict[Property, Verdict](), ""
    try:
        machine = Machine(workflow, Solver(time_limit_seconds))
        tour = Tour(machine)
        tour.go_forwards(machine.origin)
        missing = list(children.missing_results(workflow, machine.solver))
        found.extend(missing)
        for claim in sorted(workflow.properties, key=lambda claim: claim.form == "endsIn"):  # that rests on the others
            verdicts[claim] = verdict(machine, claim, verdicts)
            if claim.form == "endsIn":
                verdicts[claim] = children.in_the_light_of(missing, verdicts[claim])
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
    policies = {workflow: workflow.policy}  # a child with no budget of its own lives on its parent's
    members = [workflow]
    for member in members:
        for child in (step.child.workflow for state in member.states.values() for step in state.steps if step.child):
            own, given = policies.get(child, child.policy), policies[member]
            tokens, cost_usd = own.max_tokens or given.max_tokens, own.max_cost_usd or given.max_cost_usd
            members += [child] * (child not in policies or (tokens, cost_usd) != (own.max_tokens, own.max_cost_usd))
            policies[child] = replace(own, max_tokens=tokens, max_cost_usd=cost_usd)
    return {it: _check_under(it, policy, time_limit_seconds) for it, policy in policies.items()}


def _check_under(workflow: Workflow, policy: Policy, time_limit_seconds: float) -> Report:
    report, own = check(replace(workflow, policy=policy), time_limit_seconds), workflow.policy
    for example in filter(None, [*(it.example for it in report.findings), *(it.example for it in report.properties)]):
        example.scenario.max_tokens = None if own.max_tokens else policy.max_tokens
        example.scenario.max_cost_usd = None if own.max_cost_usd else policy.max_cost_usd
    return report
