"""The `states` block."""

import dataclasses
from collections.abc import Collection, Mapping

from agentcore.spec.diagnostics import Place, suggest_or_list
from agentcore.spec.document import LimitKeys, StateKeys
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.read_edges import read_edges
from agentcore.spec.read_steps import LoadChild, call_expressions, expressions_of, read_steps
from agentcore.spec.reading import Reading
from agentcore.spec.shapes import KeyPath
from agentcore.spec.templates import Template, scan
from agentcore.spec.values import quote
from agentcore.spec.workflow import Limits, Property, State, ToolSpec

_LIMITS = {
    "max_attempts": "max_attempts",
    "max_exchanges_per_stage": "max_exchanges",
    "max_exchanges_per_agent_per_stage": "max_agent_exchanges",
    "max_outage": "max_outage_ms",
}
_NOT_TERMINAL = ("requires", "transitions", "timeout", "on", "on_error", "tools", "parallel")


def read_state(
    reading: Reading, name: str, tools: Mapping[str, ToolSpec], properties: tuple[Property, ...], load_child: LoadChild
) -> State:
    keys, path = reading.keys.states[name], ("states", name)
    _check_keys(reading, path, name, keys)
    edges = () if keys.terminal else read_edges(reading, name, keys)
    state = State(
        name=name,
        description=_template(reading, (*path, "description"), keys.description),
        steps=read_steps(reading, name, keys, tools, load_child),
        parallel=keys.parallel,
        transitions=tuple(edge for edge in edges if edge.kind == "transition"),
        timeout=next((edge for edge in edges if edge.kind == "timeout"), None),
        on={edge.event: edge for edge in edges if edge.kind == "on"},
        on_error=next((edge for edge in edges if edge.kind == "error"), None),
        edges=edges,
        terminal=keys.terminal,
        escalate=keys.terminal and (name == "escalate" if keys.escalate is None else keys.escalate),
        tools=tuple(dict.fromkeys(keys.tools)),
        reads=None if keys.reads is None else _reads(reading, (*path, "reads"), keys.reads),
        models=tuple(keys.models),
        limits=_limits(reading.keys.policy, keys.policy, keys),
        entry_properties=tuple(claim for claim in properties if _entry_can_break(claim, name, keys.terminal)),
        place=reading.key_place(path),
    )
    if state.parallel:
        _check_parallel(reading, path, state, tools)
    return state


def _check_keys(reading: Reading, path: KeyPath, name: str, keys: StateKeys) -> None:
    if keys.terminal:
        used = keys.given(*(key for key in _NOT_TERMINAL if getattr(keys, key)))
        reading.refuse_keys(path, used, "has no effect in a terminal state, where the run ends")
    else:
        if keys.escalate:
            reading.refuse_keys(path, ["escalate"], "applies only beside `terminal: true`")
        if not keys.transitions:
            hint = "Add `transitions`, or `terminal: true`."
            if keys.on or keys.timeout:
                hint += " A state waits only for what it `requires`, such as `from: {event: name}`; or use a `delay`."
            reading.report(reading.key_place(path), f"The state {name!r} leads nowhere.", hint)
    if keys.policy:
        twice = [key for key in keys.given(*_LIMITS) if key in keys.policy.given(*_LIMITS)]
        reading.refuse_keys(path, twice, "is also set in this state's `policy`")


def _entry_can_break(claim: Property, state: str, terminal: bool) -> bool:
    if claim.form == "endsIn":
        return terminal and state not in claim.states
    return claim.form in ("onlyThrough", "always") and claim.subject == state


def _limits(*layers: LimitKeys | None) -> Limits:
    given = {
        name: value
        for keys in layers
        for key, name in _LIMITS.items()
        if (value := getattr(keys, key, None)) is not None
    }
    return dataclasses.replace(Limits(), **given)


def _template(reading: Reading, path: KeyPath, text: str) -> Template:
    try:
        return Template(text, tuple(reading.expression(path, part) if hole else part for part, hole in scan(text)))
    except ExpressionError as error:
        reading.report(path, str(error))
        return Template("", ())


def _reads(reading: Reading, path: KeyPath, names: list[str]) -> tuple[str, ...]:
    known = ["context", "input", *(f"context.{name}" for name in reading.context)]
    known += [f"input.{name}" for name in reading.input or ()]
    reads = []
    for index, name in enumerate(names):
        if name in known or (reading.input is None and name.startswith("input.") and name.count(".") == 1):
            reads.append(name)
            continue
        meant = [full for full in (f"context.{name}", f"input.{name}") if full in known]
        if len(meant) == 2:
            reading.report((*path, index), f"{name!r} could be {meant[0]} or {meant[1]}.", "Write the one you mean.")
        elif not meant:
            hint = suggest_or_list(name if "." in name else f"context.{name}", known)
            reading.report((*path, index), f"Unknown field {quote(name)}.", hint)
        reads.extend(meant)
    return tuple(dict.fromkeys(reads))


def _check_parallel(reading: Reading, path: KeyPath, state: State, tools: Mapping[str, ToolSpec]) -> None:
    collected = {f"context.{name}" for step in state.steps for name in step.requirements}
    for step in state.steps:
        expressions = list(expressions_of(step, tools))
        readers: list[tuple[Place, Collection[str]]] = []
        if step.source in ("agent", "user"):
            expressions += state.description.expressions
        if step.source == "agent":
            readers.append((reading.place((*path, "reads")), state.reads or ()))
            for name in state.tools:
                expressions += [*tools[name].args.values(), *call_expressions(tools[name])]
        readers += [(expression.place, expression.reads) for expression in expressions]
        siblings = collected - {f"context.{name}" for name in step.requirements}
        for place, reads in readers:
            if clash := sorted(siblings if "context" in reads else siblings.intersection(reads)):
                message = f"This reads {clash[0]}, which another source of {state.name!r} gives at the same time."
                reading.report(place, message, "Remove `parallel`, or collect that value in an earlier state.")
