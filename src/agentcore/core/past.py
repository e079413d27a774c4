"""A run's history, read by the version that it is to move to: what has acted, and who said what."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentcore.core import events as e
from agentcore.core import properties
from agentcore.core.apply import apply
from agentcore.core.decision import Decision
from agentcore.core.run import Question, Run
from agentcore.errors import RefusedError
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.workflow import State, Workflow, Write


@dataclass
class Past:
    counts: dict[str, int] = field(default_factory=dict)  # the new version's `atMost` tallies
    acted: set[str] = field(default_factory=set)  # tools and child workflows that have had an effect
    acted_here: set[tuple[str, int]] = field(default_factory=set)  # those of the present visit, with their step
    answered: bool = False  # by any person
    misfits: set[str] = field(default_factory=set)  # fields that it asks a person for, and that came another way


def in_new_terms(old: Workflow, new: Workflow, context: Mapping[str, Any]) -> dict[str, Any]:
    """Without the fields that are gone, and with the starting value of each that is new."""
    fresh = {name: value for name, value in new.initial_context.items() if name not in old.context or value == []}
    return fresh | {name: value for name, value in context.items() if name in new.context}


def audit(old: Workflow, new: Workflow, run_id: str, history: Sequence[e.Event], input: Any) -> Past:
    """Raises `RefusedError` if the history breaks one of the new version's properties."""
    past, run, unmade = Past(), Run(run_id), _unmade_calls(run_id, history)
    askers, other_writers = _writers(new)
    counted: dict[str, tuple[str, ...]] = {}

    def then(trail: str) -> Decision:
        context = in_new_terms(old, new, run.context)
        return Decision(new, Run(run_id, input=input, context=context, trail=trail, counts=past.counts), run.now)

    for event in history:
        question = run.questions.get(getattr(event, "request", ""))
        if isinstance(event, e.Contributed | e.Returned | e.Moved | e.Delayed):
            person = question if question is not None and question.source == "user" else None
            past.answered |= person is not None
            for name in askers.keys() & {*event.values, *event.appended}:
                fits = _asks_alike(askers[name], person, then(run.trail)) if person else name in other_writers
                (past.misfits.discard if fits else past.misfits.add)(name)
        is_new_call = question is None or question.call is None
        apply(run, event)
        _note_effects(past, new, event, unmade)
        d = None
        if isinstance(event, e.Started | e.Moved):
            if run.state in new.states and new.states[run.state].entry_properties:
                d = then(run.trail.removesuffix(f"{run.state} "))
                properties.allows_entry(d, new.states[run.state], d.run.context, run.excused)
        elif isinstance(event, e.Called) and is_new_call and event.key not in unmade and event.tool in new.tools:
            for tally in counted.get(event.key, ()):  # the tool refused, and the key was used for other arguments
                past.counts[tally] -= 1
            d = then(run.trail)
            counted[event.key] = properties.tallies_for_call(d, new.tools[event.tool], event.args, event.request)
            for tally in counted[event.key]:
                past.counts[tally] = past.counts.get(tally, 0) + 1
        if d is not None and (breach := d.run.blocked or d.run.failure) is not None:
            raise RefusedError(f"Its history does not fit version {new.version}. {breach.reason}")
    return past


def _unmade_calls(run_id: str, history: Sequence[e.Event]) -> set[str]:
    """The keys that are open now, or were at an earlier move. A run moves only if those are known not to have acted."""
    run, keys = Run(run_id), set[str]()
    for event in (*history, None):
        if event is None or isinstance(event, e.Migrated):
            keys |= {question.call.key for question in run.questions.values() if question.call}
        if event is not None:
            apply(run, event)
    return keys


def _note_effects(past: Past, new: Workflow, event: e.Event, unmade: set[str]) -> None:
    if isinstance(event, e.Moved):
        past.acted_here = set()
    elif isinstance(event, e.Migrated):  # the steps were numbered anew
        past.acted_here = {(name, step) for name, _ in past.acted_here for step in event.done}
    elif isinstance(event, e.Called) and event.key not in unmade:
        # The new version may be the one that corrects a tool wrongly declared `read`.
        if event.effect != "read" or (event.tool in new.tools and new.tools[event.tool].effect not in (None, "read")):
            past.acted.add(event.tool)
            past.acted_here.add((event.tool, event.step))
    elif isinstance(event, e.Asked) and event.source == "workflow":
        past.acted.add(event.name)
        past.acted_here.add((event.name, event.step))


def _writers(workflow: Workflow) -> tuple[dict[str, list[tuple[str, State]]], set[str]]:
    """For each field, the roles that are asked for it and where. Then the fields that anything else writes."""
    askers: dict[str, list[tuple[str, State]]] = {}
    others = {name for tool in workflow.tools.values() for name in tool.writes}
    for state in workflow.states.values():
        others.update(write.name for edge in state.edges for write in edge.writes if _gives_a_value(write))
        for step in state.steps:
            if step.source == "user":
                for name in step.requirements:
                    askers.setdefault(name, []).append((step.name, state))
            else:
                others.update(step.requirements)
    return askers, others


def _gives_a_value(write: Write) -> bool:
    return write.expression is not None or write.value is not None


def _asks_alike(askers: Sequence[tuple[str, State]], question: Question, d: Decision) -> bool:
    for role, state in askers:
        with suppress(ExpressionError):
            if role == question.name and state.description.render(d.run.context, d.run.input, d.now) == question.text:
                return True
    return False
