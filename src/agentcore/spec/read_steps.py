"""A state's `requires`, grouped into steps."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from agentcore.spec.celtypes import Scope
from agentcore.spec.document import RequirementKeys, SourceKeys, StateKeys
from agentcore.spec.expressions import Expression
from agentcore.spec.fields import Field, object_schema
from agentcore.spec.read_agents import resolve_agent
from agentcore.spec.reading import LIST, Reading, run_variables
from agentcore.spec.shapes import KeyPath
from agentcore.spec.workflow import Child, CommandBinding, Requirement, Step, ToolSpec, Workflow

LoadChild = Callable[[Reading, KeyPath, str], Workflow | None]
_KINDS = ("agent", "tool", "user", "event", "workflow")
_COMMAND_RESULT = ("exitCode", "stdout", "stderr")


@dataclass(slots=True)
class _Group:
    source: Any
    name: str
    keys: SourceKeys
    path: KeyPath
    requirements: dict[str, Requirement]


def read_steps(
    reading: Reading, state: str, keys: StateKeys, tools: Mapping[str, ToolSpec], load_child: LoadChild
) -> tuple[Step, ...]:
    groups: list[_Group] = []
    seen = set()
    for index, entry in enumerate(keys.requires):
        path = ("states", state, "requires", index)
        if entry.name in seen:
            reading.report(
                (*path, "name"), f"{state!r} already requires {entry.name!r}.", "Ask again in another state."
            )
        seen.add(entry.name)
        requirement = _requirement(reading, path, entry, tools)
        source = _source(reading, (*path, "from"), state, entry.source)
        if source is None:
            continue
        last = groups[-1] if groups else None
        if (
            not last
            or source[0] == "workflow"
            or (last.source, last.name, last.keys.args) != (*source, entry.source.args)
        ):
            groups.append(_Group(*source, entry.source, (*path, "from"), {}))
        groups[-1].requirements[entry.name] = requirement
    return tuple(_step(reading, index, group, tools, load_child) for index, group in enumerate(groups))


def _requirement(reading: Reading, path: KeyPath, keys: RequirementKeys, tools: Mapping[str, ToolSpec]) -> Requirement:
    known = reading.knows((*path, "name"), "context field", keys.name, reading.context)
    field = reading.context[keys.name] if known else Field(type="json")
    select = None
    if keys.source.select is not None:
        reading.refuse_keys(path, keys.given("select"), "is also set inside `from`")
        select = reading.expression((*path, "from", "select"), keys.source.select, reading.result_scope, field)
    elif keys.select is not None:
        select = reading.expression((*path, "select"), keys.select, reading.result_scope, field)
    elif keys.name in _COMMAND_RESULT and keys.source.tool and _gives_command_result(tools[keys.source.tool]):
        select = reading.expression((*path, "name"), f"result.{keys.name}", reading.result_scope)
    if keys.source.tool is None:
        reading.refuse_keys(path, keys.given("select"), "applies only to a tool")
    required = keys.required if keys.given("required") or not known else reading.keys.context[keys.name].required
    if required and keys.source.agent is not None and isinstance(field.fallback, str) and not field.fallback.strip():
        hint = "Give the fallback some text, or add `required: false`."
        reading.report(path, f"The fallback of {keys.name!r} is empty, which counts as missing.", hint)
    return Requirement(
        name=keys.name,
        field=field,
        required=required,
        rules=reading.rules((*path, "validate"), keys.rules, reading.scope),
        select=select,
        place=reading.place(path),
    )


def _gives_command_result(tool: ToolSpec) -> bool:
    """A program cannot leave out the parts of its result that were not asked for."""
    return isinstance(tool.binding, CommandBinding) and tool.select is None


def _source(reading: Reading, path: KeyPath, state: str, keys: SourceKeys) -> tuple[str, str] | None:
    kinds = keys.given(*_KINDS)
    if len(kinds) != 1:
        reading.report(path, f"A source needs exactly one of {', '.join(_KINDS)}.")
        return None
    kind, name = kinds[0], getattr(keys, kinds[0])
    if kind != "tool":
        reading.refuse_keys(path, keys.given("args", "select"), "applies only to a tool")
    if kind != "workflow":
        reading.refuse_keys(path, keys.given("input", "result", "each", "max_parallel"), "applies only to a workflow")
    return kind, resolve_agent(reading, (*path, "agent"), state, name) if kind == "agent" else name


def _step(reading: Reading, index: int, group: _Group, tools: Mapping[str, ToolSpec], load_child: LoadChild) -> Step:
    requirements = group.requirements
    writable = {name: requirement.field for name, requirement in requirements.items()}
    args: dict[str, Expression] = {}
    if group.source == "tool":
        writable |= tools[group.name].writes
        args = {**tools[group.name].args, **reading.expressions((*group.path, "args"), group.keys.args)}
    child = _child(reading, group, load_child) if group.source == "workflow" else None
    return Step(
        index=index,
        source=group.source,
        name=child.workflow.name if child else group.name,
        requirements=requirements,
        writable=writable,
        rules=tuple(rule for requirement in requirements.values() for rule in requirement.rules),
        args=args,
        selects=any(requirement.select for requirement in requirements.values()),
        child=child,
        schema=object_schema(writable, [name for name, requirement in requirements.items() if requirement.required]),
        place=next(iter(requirements.values())).place,
    )


def _child(reading: Reading, group: _Group, load_child: LoadChild) -> Child | None:
    keys, path = group.keys, group.path
    (requirement,) = group.requirements.values()
    each, into = None, requirement.field
    if keys.each is None:
        reading.refuse_keys(path, keys.given("max_parallel"), "applies only beside `each`")
    else:
        each = reading.expression((*path, "each"), keys.each, reading.scope, LIST)
        if into.type != "list" and ("context", requirement.name) not in reading.patched:
            reading.report((*path, "each"), f"`each` gives a list of results, so {requirement.name!r} must be a list.")
        into = into.of or Field(type="json")
    workflow = load_child(reading, (*path, "workflow"), group.name)
    if workflow is None:
        return None
    scope, usual_input = (reading.item_scope, "item") if each else (reading.scope, {})
    given = usual_input if keys.input is None else keys.input
    return Child(
        workflow=workflow,
        input=reading.run_input((*path, "input"), given, scope, workflow.input),
        result=None if keys.result is None else _result(reading, (*path, "result"), keys.result, workflow, into),
        each=each,
        max_parallel=keys.max_parallel,
    )


def _result(reading: Reading, path: KeyPath, text: str, child: Workflow, into: Field) -> Expression:
    ends = Field(type="enum", values=tuple(name for name, state in child.states.items() if state.terminal))
    scope = Scope({**run_variables(child.context, child.input), "state": ends}, {"result": "context"})
    return reading.expression(path, f"context.{text}" if text in child.context else text, scope, into)


def expressions_of(step: Step, tools: Mapping[str, ToolSpec]) -> Iterator[Expression]:
    """All that the machine evaluates, over this run's context, to ask for a step and to check its answer."""
    yield from step.args.values()
    yield from (rule.expression for rule in step.rules)
    yield from (requirement.select for requirement in step.requirements.values() if requirement.select)
    if step.source == "tool":
        yield from call_expressions(tools[step.name])
    if step.child:
        given = step.child.input
        yield from [given] if isinstance(given, Expression) else given.values()
        yield from [step.child.each] if step.child.each else []


def call_expressions(tool: ToolSpec) -> Iterator[Expression]:
    yield from (rule.expression for rule in tool.guards)
    yield from [tool.select] if tool.select else []
