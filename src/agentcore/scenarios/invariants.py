"""What must hold of every run. The journal is audited by a second, plainer reading of the rules than the reducer's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from agentcore.core import events as e
from agentcore.core.apply import apply, fold
from agentcore.core.pending import wake_at
from agentcore.core.recorded import decisions, outcome_of
from agentcore.core.reducer import decide, start
from agentcore.core.run import Run
from agentcore.errors import AgentcoreError
from agentcore.scenarios.garbage import SECRETS
from agentcore.scenarios.simulator import Simulation
from agentcore.spec.expressions import Expression, ExpressionError
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import Workflow

_JOURNAL = msgspec.json.Decoder(list[e.Event])
_FLAWS = {"property": "property", "no-edge": "hole", "guard": "guard", "expression": "expression", "loop": "loop"}


class Problem(NamedTuple):
    kind: str  # property, hole, guard, expression or loop in the workflow; invariant in the engine
    subject: str  # the property, state or invariant. With `kind`, it tells one problem from another
    message: str


def flaw(simulation: Simulation) -> Problem | None:
    """The fault in the workflow that has blocked this run, if one has."""
    run, blocked = simulation.run, simulation.run.blocked
    if blocked is None or (blocked.cause == "guard" and blocked.request):  # a tool's guard did its job
        return None
    if blocked.cause in _FLAWS:
        return Problem(_FLAWS[blocked.cause], blocked.property or run.state, blocked.reason)
    for claim in simulation.workflow.properties:
        if claim.form == "endsIn" and blocked.cause == "attempts" and not run.excused:
            reason = f"An agent's answers block the run in '{run.state}', which breaks the property '{claim.name}'."
            return Problem("property", claim.name, f"{reason} {blocked.reason}")
    return None


def breach(simulation: Simulation) -> Problem | None:
    """The first of the engine's invariants that this run breaks."""
    return next((Problem("invariant", *found) for found in _breaches(simulation)), None)


def _breaches(simulation: Simulation) -> Iterator[tuple[str, str]]:
    workflow, run = simulation.workflow, simulation.run
    journal = msgspec.json.encode(simulation.events)
    for kind, secret in SECRETS.items():
        if kind in workflow.redact and secret.encode() in journal:
            yield "redaction", f"The journal holds the {kind} {secret}, which was given only where it must be hidden."
    events = _JOURNAL.decode(journal)
    yield from _Audit(workflow).read(events)
    if fold(run.id, events) != run:
        yield "fold", "The stored journal does not fold into the run that wrote it."
    yield from _replayed(workflow, run.id, events)
    if not (run.ended or run.blocked or wake_at(run) or simulation.open_questions()):
        yield "parked", f"The run rests in '{run.state}' with no question, timer or place in the inbox."


def _replayed(workflow: Workflow, run_id: str, events: Sequence[e.Event]) -> Iterator[tuple[str, str]]:
    for recorded in decisions(events):
        first, outcome = recorded[0], outcome_of(recorded[0])
        try:
            if isinstance(first, e.Started):
                run, again = start(workflow, run_id, first.input, first.at, first.nonce, first.origin)
            else:
                again = [] if outcome is None else decide(workflow, run, outcome, first.at)
        except AgentcoreError as error:
            yield "replay", f"Replaying {first!r} is refused: {error}"
            return
        if again != recorded and list(map(_gist, again)) != list(map(_gist, recorded)):
            yield "replay", f"Replaying gives {again!r}, and the journal has {recorded!r}."
            return


def _gist(event: e.Event) -> e.Event:
    """A journal does not keep an answer as it was first written."""
    if isinstance(event, e.Rejected):
        return msgspec.structs.replace(event, kind="unusable", said=None)
    if isinstance(event, e.Contributed):
        return msgspec.structs.replace(event, said=None, cleared=tuple(sorted(event.cleared)))
    return event


class _Audit:
    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._run = Run("")
        self._effects: dict[str, Literal["flying", "doubtful", "undone", "done"]] = {}  # by key
        self._given: set[int] = set()  # the steps that have contributed in this visit
        self._keys: set[str] = set()
        self._tallies: Counter[tuple[str, Any]] = Counter()

    def read(self, events: Sequence[e.Event]) -> Iterator[tuple[str, str]]:
        for event in events:
            if isinstance(event, e.Moved | e.Delayed):
                yield from self._leaving(event)
            elif isinstance(event, e.Called):
                yield from self._calling(event)
            elif isinstance(event, e.Contributed):
                self._given.add(event.step)
                if stray := {*event.values, *event.appended} - {*event.cleared, *self._step_fields(event.step)}:
                    yield "scope", f"A source wrote {', '.join(sorted(stray))}, which it was not asked for."
            self._settling(event)
            apply(self._run, event)
            if isinstance(event, e.Moved | e.Delayed | e.Contributed | e.Returned):
                yield from self._written([*event.values, *event.appended])
            if isinstance(event, e.Moved):
                self._given.clear()
                yield from self._entered()

    def _step_fields(self, index: int) -> list[str]:
        return list(self._workflow.states[self._run.state].steps[index].writable)

    def _written(self, names: list[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            value, field = self._run.context.get(name), self._workflow.context.get(name)
            try:
                if field is None or (value not in (None, []) and field.clean(value) != value):
                    yield "context", f"The context holds {name} = {value!r}, which is not a clean, declared value."
            except Invalid as invalid:
                yield "context", f"The context holds an invalid {name}: {invalid}"

    def _leaving(self, event: e.Moved | e.Delayed) -> Iterator[tuple[str, str]]:
        state = self._workflow.states[self._run.state]
        edge = state.edges[event.edge] if event.edge < len(state.edges) else None
        if edge is None or (isinstance(event, e.Moved) and (edge.to_state, edge.kind) != (event.to, event.kind)):
            yield "edges", f"The run left '{state.name}' by an edge that is not declared."
        elif edge.kind == "transition" and self._run.delayed is None:
            if len(self._given) < len(state.steps):
                yield "requirements", f"The run left '{state.name}' before this visit had collected its values."
            passing = [all(map(self._holds, other.guards)) for other in state.transitions[: edge.index + 1]]
            if passing != [False] * edge.index + [True]:
                yield "guards", f"The edge from '{state.name}' to '{edge.to_state}' was not the first that passes."
        for key, standing in self._effects.items():
            if standing in ("flying", "doubtful"):
                yield "unresolved", f"The run left '{state.name}' while the effect with key {key} was unresolved."

    def _entered(self) -> Iterator[tuple[str, str]]:
        run = self._run
        for claim in self._workflow.properties:
            skipped = claim.form == "onlyThrough" and claim.subject == run.state and claim.states[0] not in run.path
            untrue = claim.form == "always" and claim.subject == run.state and not self._holds(claim.expression)
            if skipped or untrue:
                yield "enforcement", f"The run entered '{run.state}' although that breaks '{claim.name}'."

    def _calling(self, event: e.Called) -> Iterator[tuple[str, str]]:
        standing = self._effects.get(event.key, "undone")
        if event.effect == "once" and not event.reconciling and standing != "undone":
            yield "once", f"'{event.tool}' was called again with key {event.key}, whose effect was {standing}."
        if event.effect != "read" and standing != "doubtful":
            self._effects[event.key] = "flying"
        if event.key not in self._keys:
            self._keys.add(event.key)
            yield from self._first_attempt(event)

    def _first_attempt(self, event: e.Called) -> Iterator[tuple[str, str]]:
        run, state = self._run, self._workflow.states[self._run.state]
        step, extra = state.steps[event.step], {"args": event.args}
        if event.tool not in (state.tools if step.source == "agent" else (step.name,)):
            yield "scope", f"'{event.tool}' was called in '{state.name}', which does not offer it."
        elif not all(self._holds(rule.expression, extra) for rule in self._workflow.tools[event.tool].guards):
            yield "guards", f"'{event.tool}' was called although one of its guards is false."
        for claim in self._workflow.properties:
            broken = (
                claim.form == "onlyWhen" and claim.subject == event.tool and not self._holds(claim.expression, extra)
            )
            if claim.form == "atMost" and claim.subject == event.tool:
                per = claim.expression.evaluate(run.context, run.input, run.now, extra) if claim.expression else None
                tally = claim.name, msgspec.json.encode(per, order="sorted")
                self._tallies[tally] += 1
                broken = self._tallies[tally] > claim.at_most
            if broken:
                yield "enforcement", f"'{event.tool}' was called although that breaks '{claim.name}'."

    def _settling(self, event: e.Event) -> None:
        effects, key = self._effects, getattr(event, "key", "")
        match event:
            case e.Claimed(recovered=True):
                effects.update({other: "doubtful" for other in effects if effects[other] == "flying"})
            case e.Contributed() | e.Returned() if key in effects:
                effects[key] = "done"
            case e.Rejected() | e.Faltered(kind="unknown") if key in effects:
                effects[key] = "doubtful"
            case e.Faltered() if effects.get(key) == "flying":
                effects[key] = "undone"
            case e.Retried(happened=False):
                effects[key] = "undone"

    def _holds(self, condition: Expression | None, extra: dict[str, Any] | None = None) -> bool | None:
        """None if it raises."""
        assert condition is not None
        try:
            return condition.holds(self._run.context, self._run.input, self._run.now, extra)
        except ExpressionError:
            return None
