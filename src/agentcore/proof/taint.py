"""Numbers and free text that a model chooses, and that reach an effect with no rule, guard or person in between."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from agentcore.proof.report import Finding
from agentcore.spec.expressions import Expression
from agentcore.spec.fields import Field
from agentcore.spec.workflow import Edge, State, Step, ToolSpec, Workflow

_Unchecked = frozenset[tuple[str, str]]  # a field, and the field in which a model gave what it holds
_ADVICE = "Add a `validate` rule, a guard, or a person's approval."


def unguarded_values(workflow: Workflow) -> list[Finding]:
    at_entry: dict[str, _Unchecked] = {workflow.initial_state: frozenset()}
    queue, found = {workflow.initial_state: None}, dict[object, Finding]()
    while queue:
        del queue[name := next(iter(queue))]
        state, unchecked = workflow.states[name], at_entry[name]
        interrupted = unchecked
        for step in state.steps:
            for finding in _at_calls(workflow, state, step, at_entry[name] if state.parallel else unchecked):
                found[finding.place, finding.message] = finding
            interrupted |= unchecked
            unchecked = _after_step(step, unchecked)
        for edge in state.edges:
            unchecked = _checked_by(edge.guards, unchecked)
            after = _after_edge(workflow, edge, unchecked if edge.kind == "transition" else interrupted)
            if edge.to_state not in at_entry or not after <= at_entry[edge.to_state]:
                at_entry[edge.to_state], queue[edge.to_state] = after | at_entry.get(edge.to_state, after), None
    return list(found.values())


def _is_open(field: Field) -> bool:
    if field.of or field.fields:
        return any(map(_is_open, [field.of] if field.of else field.fields.values()))
    return field.type in ("int", "number", "json") or (field.type == "string" and field.pattern is None)


def _read_by(expressions: Iterable[Expression | None], unchecked: _Unchecked) -> _Unchecked:
    reads = {name for it in expressions if it for name in it.reads}
    return frozenset(it for it in unchecked if "context" in reads or f"context.{it[0]}" in reads)


def _checked_by(expressions: Iterable[Expression | None], unchecked: _Unchecked) -> _Unchecked:
    """A check of a value also covers what was made from it."""
    origins = {origin for _, origin in _read_by(expressions, unchecked)}
    return frozenset(it for it in unchecked if it[1] not in origins)


def _after_step(step: Step, unchecked: _Unchecked) -> _Unchecked:
    if step.source == "user":
        return frozenset()
    unchecked = frozenset(it for it in unchecked if it[0] not in step.requirements or step.writable[it[0]].append)
    if step.source == "agent":
        unchecked |= {(name, name) for name, it in step.requirements.items() if _is_open(it.field)}
    return _checked_by((rule.expression for rule in step.rules), unchecked)


def _after_edge(workflow: Workflow, edge: Edge, unchecked: _Unchecked) -> _Unchecked:
    for write in edge.writes:
        field = workflow.context[write.name]
        passed = {(write.name, origin) for _, origin in _read_by([write.expression], unchecked) if _is_open(field)}
        unchecked = frozenset(it for it in unchecked if it[0] != write.name or field.append) | passed
    return _checked_by((claim.expression for claim in workflow.states[edge.to_state].entry_properties), unchecked)


def _at_calls(workflow: Workflow, state: State, step: Step, unchecked: _Unchecked) -> Iterator[Finding]:
    names = state.tools if step.source == "agent" else [step.name] * (step.source == "tool")
    for tool in (workflow.tools[name] for name in names if workflow.tools[name].effect != "read"):
        filled = step.args if step.source == "tool" else tool.args
        rules = [
            *(rule.expression for rule in tool.guards),
            *(it.expression for it in tool.properties if it.form == "onlyWhen"),
        ]
        guarded = [
            it
            for name, it in filled.items()
            if any(rule and re.search(rf"args\W+{re.escape(name)}\b", rule.text) for rule in rules)
        ]
        left = _checked_by([*rules, *guarded], unchecked)
        for name, expression in filled.items():
            for origin in sorted({origin for _, origin in _read_by([expression], left)}):
                message = (
                    f"A model chooses '{origin}', and it reaches the argument '{name}' of '{tool.name}' unchecked."
                )
                yield Finding("unguarded-value", "warning", f"{message} {_ADVICE}", expression.place, state.name)
        if step.source == "agent" and not rules:
            yield from _chosen(tool, filled, state)


def _chosen(tool: ToolSpec, filled: Mapping[str, Expression], state: State) -> Iterator[Finding]:
    for name, field in (tool.parameters or {}).items():
        if name not in filled and _is_open(field):
            message = f"A model chooses the argument '{name}' of '{tool.name}', which has no guards. Add one."
            yield Finding("unguarded-value", "warning", message, field.place, state.name)
