"""A workflow's properties, enforced while it runs: a step that would break one blocks the run instead."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agentcore.core.decision import Decision
from agentcore.core.events import Blocked
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.workflow import Property, State, ToolSpec


def allows_entry(d: Decision, state: State, context: Mapping[str, Any], excused: bool = False) -> bool:
    """Whether the run may enter `state` with this context. If not, it is now blocked."""
    for claim in state.entry_properties:
        if problem := _entry_problem(d, claim, state, context, excused):
            reason = d.safe_text(f"Entering '{state.name}' would break the property '{claim.name}': {problem}")
            d.emit(Blocked("property", reason, property=claim.name, at_start=d.run.seq == 1))
            return False
    return True


def _entry_problem(d: Decision, claim: Property, state: State, context: Mapping[str, Any], excused: bool) -> str:
    if claim.form == "onlyThrough":
        visited = claim.states[0] == state.name or f" {claim.states[0]} " in d.run.trail
        return "" if visited else f"the run has not visited '{claim.states[0]}'."
    if claim.form == "endsIn":
        return "" if excused else f"it is not one of {', '.join(claim.states)}."
    return _untrue(d, claim, context, None)


def tallies_for_call(d: Decision, tool: ToolSpec, args: dict[str, Any], request: str) -> tuple[str, ...]:
    """The `atMost` tallies that a new key adds to. If the call would break a property, the state has failed."""
    tallies: tuple[str, ...] = ()
    for claim in tool.properties:
        if claim.form == "onlyWhen":
            problem = _untrue(d, claim, d.run.context, {"args": args})
        else:
            try:
                tallies += (_tally(d, claim, args),)
                full = d.run.counts.get(tallies[-1], 0) >= claim.at_most
                problem = f"it allows at most {claim.at_most}." if full else ""
            except ExpressionError as error:
                problem = str(error)
        if problem:
            _stop_call(d, tool, claim, problem, request)
    return tallies


def allows_retry(d: Decision, tool: ToolSpec, args: dict[str, Any], request: str) -> bool:
    """Whether a call whose key is already counted may be made now. If not, the state has failed."""
    for claim in tool.properties:
        if claim.form == "onlyWhen" and (problem := _untrue(d, claim, d.run.context, {"args": args})):
            _stop_call(d, tool, claim, problem, request)
            return False
    return True


def _stop_call(d: Decision, tool: ToolSpec, claim: Property, problem: str, request: str) -> None:
    reason = f"Calling '{tool.name}' would break the property '{claim.name}': {problem}"
    d.fail("property", reason, request, claim.name)


def _tally(d: Decision, claim: Property, args: dict[str, Any]) -> str:
    if claim.expression is None:
        return claim.name
    value = claim.expression.evaluate(d.run.context, d.run.input, d.now, {"args": args})
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{claim.name} {msgspec.json.encode(value, order='sorted').decode()}"


def _untrue(d: Decision, claim: Property, context: Mapping[str, Any], extra: dict[str, Any] | None) -> str:
    assert claim.expression is not None
    try:
        holds = claim.expression.holds(context, d.run.input, d.now, extra)
    except ExpressionError as error:
        return str(error)
    return "" if holds else f"{claim.expression.text} is false."
