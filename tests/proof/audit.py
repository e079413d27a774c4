"""Holds a report of `check` against the real reducer."""

import re

from agentcore.core import events as e
from agentcore.proof.claims import breach_of
from agentcore.scenarios.compare import differences
from agentcore.scenarios.hints import Hints
from agentcore.scenarios.invariants import flaw
from agentcore.scenarios.simulator import simulate
from agentcore.scenarios.walk import Walk

_RETRIES = 3


def contradictions(workflow, report, runs):
    """Each counterexample that does not replay, and each thing that a random run does and the report rules out."""
    for result in (*report.findings, *report.properties):
        if result.example:
            played = simulate(workflow, result.example.scenario)
            yield from differences(played, result.example.scenario.expect)
    for claim, verdict in zip(workflow.properties, report.properties, strict=True):
        if verdict.result == "refuted" and not breach_of(claim, simulate(workflow, verdict.example.scenario)):
            yield f"The counterexample of {claim.name} does not break it."
    hints = Hints(workflow)
    for seed in range(runs):
        walk = Walk(workflow, hints, seed)
        for _ in range(_RETRIES):  # a walk stops at a fault, and an operator does not
            yield from (f"run {seed}: {it}" for it in _ruled_out(workflow, report, walk.finish()))
            if not flaw(walk.simulation) or not walk.simulation.give(walk._retry()):
                break


def _ruled_out(workflow, report, simulation):
    def places(*codes):
        return {finding.place for finding in report.findings if finding.code in codes}

    proved = [claim for claim, it in zip(workflow.properties, report.properties, strict=True) if it.result == "proved"]
    broken = {event.property for event in simulation.events if isinstance(event, e.Blocked | e.Failed)}
    for claim in proved:
        if claim.name in broken or (claim.form == "endsIn" and breach_of(claim, simulation)):
            yield f"{claim.name} was proved, and is broken."
    for name, index in simulation.edges:
        edge = workflow.states[name].edges[index]
        if edge.place in places("dead-edge") or workflow.states[edge.to_state].place in places("unreachable"):
            yield f"The edge at {edge.place} was taken."
    state = workflow.initial_state
    for event in simulation.events if not places("time-limit") else ():
        state = event.to if isinstance(event, e.Moved) else state
        if (
            isinstance(event, e.Failed)
            and event.cause == "no-edge"
            and workflow.states[state].place not in places("hole", "undecided")
        ):
            yield f"The hole in {state} was missed."
        unset = isinstance(event, e.Failed) and re.search(
            r"\(w.yaml:(\d+):.* raised: .* has no value", event.reason.replace("(/", "(")
        )
        if unset and int(unset[1]) not in {it.line for it in places("unset-read", "guard-error", "undecided")}:
            yield f"The unset read on line {unset[1]} was missed."
