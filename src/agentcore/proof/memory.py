"""A run as it enters a state, in variables: its context, its input, the time, and what properties need of its past."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from agentcore.core.budgets import MAX_EVENTS, MAX_IDLE_MOVES
from agentcore.core.run import Run
from agentcore.proof import typed
from agentcore.proof.cycles import components, on_cycles
from agentcore.proof.encode import Record, Slot
from agentcore.proof.terms import TRUE, Sort, Term, constant, variable
from agentcore.proof.typed import MILLISECOND, Bounds
from agentcore.proof.values import Value
from agentcore.scenarios.hints import expressions
from agentcore.spec.celtree import Call, Literal, Name, Select
from agentcore.spec.fields import Field
from agentcore.spec.keytypes import field_name_problem
from agentcore.spec.workflow import State, Step, ToolSpec, Workflow

LAST_NOW = 200 * 365 * typed.DAY  # clocks are taken to read between 1970 and 2169
_Reader = Callable[[Run], bool | int | Term | None]


class Memory:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.readers: dict[Term, _Reader] = {}  # each variable's value in a real run
        self.reads_time = any("now" in it.reads for it in expressions(workflow))
        self.hidden = {name: Field(type="json", redact=tool.redact) for name, tool in workflow.tools.items()}
        self.untyped_arguments = {name: _untyped_arguments(workflow, tool) for name, tool in workflow.tools.items()}
        self.bounds: dict[str, Bounds] = {}  # of what the context can hold
        self.context = {name: self._context_slot(name, field) for name, field in workflow.context.items()}
        self.now = variable("now", "Int", "entry", lambda it: it.between(0, LAST_NOW), Bounds("timestamp").wish)
        self.input: Value | Record = typed.fresh("input", typed.JSON, "fixed")
        if workflow.input is not None:
            self.input = Record.of({name: self._input_slot(name, field) for name, field in workflow.input.items()})
        else:
            self._read_value(self.input, lambda run: typed.literal(run.input))
        self._remember_the_past()

    def _remember_the_past(self) -> None:
        states, claims = self.workflow.states, self.workflow.properties
        graph = {name: [edge.to_state for edge in state.edges] for name, state in states.items()}
        labels = components(graph)
        self.visited = {it.states[0]: self._visited(it.states[0]) for it in claims if it.form == "onlyThrough"}
        self.counts = {it.name: self._count(it.name) for it in claims if it.form == "atMost"}
        # A claim with `per` is shown for one value, of which nothing is known.
        self.keys = {name: variable(f"{name} key", "Int", "fixed") for name in self.counts}
        self.key_tags = {name: variable(f"{name} key tag", "Int", "fixed") for name in self.counts}
        self.visits = {name: self._visits(states[name]) for name in on_cycles(graph) if states[name].steps}
        self.excused = self._ghost("excused", "Bool", lambda run: run.excused)
        self.idle_moves = self._ghost("idle moves", "Int", lambda run: run.idle_moves)
        idle = {it.name: [edge.to_state for edge in it.transitions] for it in states.values() if not it.steps}
        self.idlers = on_cycles(idle) if len(idle) < MAX_IDLE_MOVES else set(idle)  # where a run may idle too long
        self.failed_before = {
            name: self._failed_before(name)
            for name, state in states.items()
            if state.on_error and labels[state.on_error.to_state] == labels[name]
        }

    def _ghost(self, name: str, sort: Sort, read: _Reader) -> Term:
        term = variable(name, sort, "entry", (lambda it: it >= 0) if sort == "Int" else None)
        self.readers[term] = read
        return term

    def _visited(self, state: str) -> Term:
        return self._ghost(f"visited {state}", "Bool", lambda run: state in run.path[:-1])

    def _failed_before(self, state: str) -> Term:
        return self._ghost(f"failed in {state}", "Bool", lambda run: any(it == state for it, _ in run.error_edges))

    def _count(self, claim: str) -> Term:
        def before_this_visit(run: Run) -> int:
            calls = [question.call for question in run.questions.values() if question.call]
            return run.counts.get(claim, 0) - sum(claim in call.counts for call in calls)

        return self._ghost(f"count of {claim}", "Int", before_this_visit)

    def _visits(self, state: State) -> Term:
        """Since a person last answered."""

        def read(run: Run) -> int:
            return max(0, run.exchanges.get(state.name, 0) - (run.state == state.name)) // len(state.steps)

        return self._ghost(f"visits to {state.name}", "Int", read)

    def _context_slot(self, name: str, field: Field) -> Slot:
        bounds = Bounds.of(field)
        if field.type == "list":
            bounds = bounds._replace(least=None)
        elif field.type == "int":
            bounds = _counter_bounds(self.workflow, name, bounds)
        self.bounds[name] = bounds
        value = typed.fresh(f"context.{name}", field, "entry", bounds)
        self._read_value(value, lambda run: typed.literal(run.context[name], field) if name in run.context else None)
        present = TRUE if field.type == "list" else self._ghost(f"has {name}", "Bool", lambda run: name in run.context)
        return Slot(present, value)

    def _input_slot(self, name: str, field: Field) -> Slot:
        slot = typed.member_slot(f"input.{name}", field, "fixed")
        self._read_value(slot[1], lambda run: typed.literal(run.input[name], field) if name in run.input else None)
        if slot[0] is not TRUE:
            self.readers[slot[0]] = lambda run: name in run.input
        return Slot(*slot)

    def _read_value(self, value: Value, read: Callable[[Run], Value | None]) -> None:
        self.readers[value.data] = lambda run: (found := read(run)) and found.data
        if value.tag.value is None:
            self.readers[value.tag] = lambda run: (found := read(run)) and found.tag

    def at_start(self) -> Snapshot:
        """The input and the time are left free."""
        workflow = self.workflow
        run = Run("", context=dict(workflow.initial_context), trail=f" {workflow.initial_state} ")
        return Snapshot(self, run, {}, fixes_input=False)

    def of_run(self, run: Run, now_ms: int) -> Snapshot:
        return Snapshot(self, run, {self.now: constant(now_ms * MILLISECOND)}, fixes_input=True)


class Snapshot(NamedTuple):
    """The variables' values in a real run, and then some further changes."""

    memory: Memory
    run: Run
    changed: Mapping[Term, Term]
    fixes_input: bool

    def get(self, term: Term, default: Term, /) -> Term:
        if (found := self.changed.get(term)) is not None:
            return found
        read = self.memory.readers.get(term)
        if read is None or (term.symbol.lifetime == "fixed" and not self.fixes_input):
            return default
        value = read(self.run)
        return default if value is None else value if isinstance(value, Term) else constant(value)

    def after(self, changes: Mapping[Term, Term]) -> Snapshot:
        return self._replace(changed={**self.changed, **changes})


def most_exchanges(workflow: Workflow, state: State, step: Step) -> int:
    """What one step can spend of its state's budget in one visit."""
    if step.source != "agent":
        return 1
    if state.tools:
        return max(state.limits.max_exchanges, state.limits.max_agent_exchanges) + 1
    agent = workflow.agents[step.name]
    models = () if agent.external else state.models or agent.models or workflow.policy.models
    return state.limits.max_attempts * max(1, len(models))


def _untyped_arguments(workflow: Workflow, tool: ToolSpec) -> set[str]:
    """The parameters that the tool's guards read as plain JSON, in which a time is text."""
    steps = (step for state in workflow.states.values() for step in state.steps if step.name == tool.name)
    filled = {*tool.args, *(name for step in steps for name in step.args)}
    return {name for name in tool.parameters or () if name in filled or any(map(field_name_problem, filled))}


def _counter_bounds(workflow: Workflow, name: str, bounds: Bounds) -> Bounds:
    """A field that only ever moves by a constant cannot overflow, since a run has a limited number of events."""
    states = workflow.states.values()
    if any(name in tool.writes for tool in workflow.tools.values()) or any(
        name in step.writable for state in states for step in state.steps
    ):
        return bounds
    values, steps = [workflow.context[name].default or 0], [0]
    for write in (it for state in states for edge in state.edges for it in edge.writes if it.name == name):
        match write.expression and write.expression.tree:
            case None:
                values.append(write.value or 0)
            case Literal(int(value)):
                values.append(value)
            case Call("_+_" | "_-_" as sign, (Select(Name("context"), read, False), Literal(int(step)))) if (
                read == name
            ):
                steps.append(step if sign == "_+_" else -step)
            case _:
                return bounds
    least, most = (pick(values) + pick(steps) * MAX_EVENTS * len(steps) for pick in (min, max))
    return bounds._replace(
        least=least if bounds.least is None else max(least, bounds.least),
        most=most if bounds.most is None else min(most, bounds.most),
    )
