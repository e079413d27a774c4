"""What an evaluation runs: its plan, and the rows of its data with their labels."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agentcore.batches import Row, normalise_header, read_rows
from agentcore.batches.cells import Converter
from agentcore.errors import InputError
from agentcore.runtime.setups import Script
from agentcore.scenarios.files import read_scenarios
from agentcore.spec.diagnostics import suggest_or_list
from agentcore.spec.fields import Field, clean_input, enum_key
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import Step, Workflow
from agentcore.spec.yamltext import parse_yaml, read_text

STATE = "state"  # the label that names where a run should stop

_Share = Annotated[float, Meta(ge=0, le=1)]


class Plan(Struct, rename="camel", forbid_unknown_fields=True):
    """The keys of NAME.eval.yaml, which are also the command's options."""

    data: str
    labels: dict[str, str] = {}  # for a field or `state`, the column that holds its right value
    map: dict[str, dict[str, Any]] = {}  # for a label, what each of the data's values means here
    columns: dict[str, str] = {}  # for an input, its column
    script: str | None = None
    scenario: str | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None  # rows, spread evenly over the file
    repeat: Annotated[int, Meta(ge=1, le=1_000)] = 1
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] = 32
    decimal: Literal["comma", "point"] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    min_accuracy: _Share | None = None  # of each label
    min_pass: _Share | None = None
    max_rejection_rate: _Share | None = None
    max_too_tight: _Share | None = None
    max_too_loose: _Share | None = None
    max_cost_usd: Annotated[float, Meta(ge=0)] | None = None  # of one run, on average


class Case(Struct):
    line: int
    input: Any
    labels: dict[str, Any]
    script: Script


def plan_file(workflow: Workflow) -> Path:
    return workflow.folder / f"{Path(workflow.entry).stem}.eval.yaml"


def plan_for(workflow: Workflow, data: str | os.PathLike[str] | None, given: dict[str, Any]) -> Plan:
    file, keys = plan_file(workflow), dict[str, Any]()
    if data is None:
        if not file.exists():
            raise InputError(f"Name a data file, or describe the evaluation in {file}.")
        saved = _converted(parse_yaml(read_text(file), str(file)).value, str(file))
        saved.data, saved.script = str(file.parent / saved.data), saved.script and str(file.parent / saved.script)
        keys = msgspec.to_builtins(saved)
    spelled = dict(zip(Plan.__struct_fields__, Plan.__struct_encode_fields__, strict=True))
    for name, value in {**given, "data": data}.items():
        if value is not None and value != {}:
            keys[spelled.get(name, name)] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return _converted(keys, "The evaluation")


def _converted(keys: Any, place: str) -> Plan:
    if isinstance(keys, dict):
        for key in keys.keys() - Plan.__struct_encode_fields__:
            raise InputError(f"{place} has no key {key!r}.{suggest_or_list(str(key), Plan.__struct_encode_fields__)}")
    try:
        return msgspec.convert(keys, Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"{place} is not right: {error}.") from None


def read_cases(workflow: Workflow, plan: Plan) -> list[Case]:
    """Every row is checked before any model is paid. A bad one is an error: leaving it out would skew the score."""
    rows = list(read_rows(plan.data, workflow.input, columns=plan.columns, decimal=plan.decimal, dates=plan.dates))
    if not rows:
        raise InputError(f"{plan.data} has no rows.")
    headers = {header: None for row in rows for header in row.cells}
    labels, given = _columns(workflow, plan, headers)
    fields = {name: _field(workflow, name) for name in (*labels, *given)}
    columns = labels | given

    def all_cells() -> Iterator[tuple[Field, Any]]:
        return ((fields[name], row.cells.get(column)) for row in rows for name, column in columns.items())

    converter = Converter({"--decimal": plan.decimal, "--dates": plan.dates}, all_cells, True)
    meanings = {name: {enum_key(theirs): ours for theirs, ours in table.items()} for name, table in plan.map.items()}
    answers = _scripted_answers(workflow, plan)

    def case(row: Row) -> Case:
        if row.problem:
            raise InputError(f"{plan.data}, {row.problem}")
        input, values = row.input, {}
        if workflow.input is None:  # the whole row would be shown to the model, answers and all
            input = {name: cell for name, cell in input.items() if normalise_header(name) not in columns.values()}
        try:
            clean_input(workflow.input, input)
            for name, column in columns.items():
                cell = row.cells.get(column)
                cell = meanings.get(name, {}).get(enum_key(str(cell)), cell)
                if (value := _value(name, fields[name], converter, cell)) is not None:
                    values[name] = value
        except InputError as error:
            raise InputError(f"{plan.data}, line {row.line}: {error}") from None
        script = Script(_with_given(workflow, answers, {n: v for n, v in values.items() if n in given}), True)
        return Case(row.line, input, {name: value for name, value in values.items() if name in labels}, script)

    cases = [found for found in map(case, rows) if found.labels]
    if not cases:
        raise InputError(f"No row of {plan.data} has a value for {', '.join(labels)}.")
    count = min(plan.limit or len(cases), len(cases))
    return [cases[number * len(cases) // count] for number in range(count)]


def _columns(workflow: Workflow, plan: Plan, headers: dict[str, None]) -> tuple[dict[str, str], dict[str, str]]:
    """The columns that are labels, and those that stand in for a tool or a person, each by its field."""
    names = [*workflow.context, STATE]
    for name in (*plan.labels, *plan.map):
        if name not in names:
            raise InputError(f"'{name}' is no field of {workflow.entry} to label.{suggest_or_list(name, names)}")
    inputs = {normalise_header(plan.columns.get(name, name)) for name in workflow.input or ()}
    by_name = {name: column for name in names if (column := normalise_header(name)) in headers and column not in inputs}
    chosen = {name: normalise_header(column) for name, column in plan.labels.items()}
    for name, column in chosen.items():
        if column not in headers:
            raise InputError(f"{plan.data} has no column '{plan.labels[name]}'.{suggest_or_list(column, headers)}")
    scripted = {name for _, step in _scripted_steps(workflow) for name in step.requirements}
    given = {name: column for name, column in by_name.items() if name in scripted and name not in chosen}
    labels = chosen or {name: column for name, column in by_name.items() if name not in scripted}
    if not labels:
        worked_out = ", ".join(name for name in names if name not in scripted)
        raise InputError(
            f"No column of {plan.data} is named after a field that the run works out. Say which holds the right"
            f" answers with --label FIELD=COLUMN, for one of: {worked_out}."
        )
    return labels, given


def _field(workflow: Workflow, name: str) -> Field:
    return workflow.context.get(name) or Field(type="enum", values=tuple(workflow.states))


def _value(name: str, field: Field, converter: Converter, cell: Any) -> Any:
    value = None
    try:
        value = converter.convert(field, cell.strip() if isinstance(cell, str) else cell)
        return None if value is None else field.clean(value)
    except Invalid as invalid:
        if value is not None and field.type != "enum":
            return value  # a right answer that the field refuses is a finding, not a fault of the data
        raise InputError(f"{name}: {invalid}. Correct the cell, or say what it means with --map.") from None


def _scripted_steps(workflow: Workflow) -> Iterator[tuple[str, Step]]:
    steps = ((name, step) for name, state in workflow.states.items() for step in state.steps)
    return ((name, step) for name, step in steps if step.source != "agent")


def _scripted_answers(workflow: Workflow, plan: Plan) -> dict[str, list[Any]]:
    if plan.script is None:
        return {}
    scenarios = read_scenarios(plan.script, workflow, check_input=False).scenarios
    for scenario in scenarios:
        if plan.scenario in (None, scenario.name):
            return dict(scenario.answers)
    hint = suggest_or_list(plan.scenario or "", [scenario.name for scenario in scenarios])
    raise InputError(f"{plan.script} has no such scenario.{hint}")


def _with_given(workflow: Workflow, answers: dict[str, list[Any]], given: dict[str, Any]) -> dict[str, list[Any]]:
    """The script, with a row's own values in place of the script's for the same fields."""
    answers = dict(answers)
    for state, step in _scripted_steps(workflow):
        if own := {name: given[name] for name in step.requirements if name in given}:
            script = answers.get(state, [])
            fits = [isinstance(answer, dict) and not step.requirements.keys().isdisjoint(answer) for answer in script]
            merged = [answer | own if fit else answer for answer, fit in zip(script, fits, strict=True)]
            answers[state] = merged if any(fits) else [*script, own]
    return answers
