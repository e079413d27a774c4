"""The only ways out of a state: its transitions, its timeout, an `on` event, and its error edge."""

from agentcore.core import properties
from agentcore.core.apply import EXHAUSTION, excused_by
from agentcore.core.budgets import MAX_EVENTS, MAX_IDLE_MOVES, miss_deadline
from agentcore.core.decision import Decision
from agentcore.core.events import Blocked, Cause, Delayed, Finished, Interrupted, Moved
from agentcore.core.run import Question, Run
from agentcore.core.validator import Changes, Rejection
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.workflow import Edge, State, Workflow

_WhyNot = tuple[tuple[str, str], ...]
_ROUTABLE = EXHAUSTION | {"tool", "child", "guard", "no-edge", "expression"}
_NO_CHANGES = Changes()


def route(d: Decision, state: State) -> None:
    """Take the first transition whose guards all hold."""
    run = d.run
    why_not: _WhyNot = ()
    for edge in state.transitions:
        why: tuple[str, ...] = ()
        for guard in edge.guards:
            try:
                holds = guard.holds(run.context, run.input, d.now)
            except ExpressionError as error:
                # No later edge is tried: a broken "needs approval" guard must not fall through to "pay".
                return d.fail("guard", f"The guard on the edge to '{edge.to_state}' ({guard.place}) raised: {error}")
            if not holds:
                why_not += ((edge.to_state, guard.text),)
                break
            why += (guard.text,)
        else:
            return _take(d, state, edge, why, why_not)
    tried = "; ".join(f"to '{target}' needs {guard}" for target, guard in why_not)
    return d.fail("no-edge", f"No edge out of '{state.name}' passes: {tried}.")


def end_delay(d: Decision, state: State, delayed: Delayed) -> None:
    edge = state.edges[delayed.edge]
    _enter(d, edge, tuple(guard.text for guard in edge.guards), delayed.why_not, _NO_CHANGES)


def notice_time(d: Decision, state: State) -> None:
    run = d.run
    if run.interrupt is not None or run.failure is not None:
        return
    if state.timeout is not None and 0 < run.timeout_at <= min(d.now, run.deadline_at or d.now):
        d.emit(Interrupted(state.timeout.index))
    elif 0 < run.deadline_at <= d.now:
        miss_deadline(d)


def notice_event(d: Decision, state: State) -> None:
    run = d.run
    if run.interrupt is None and (run.blocked is None or not (run.blocked.at_start or unresolved(run))):
        for name in run.signals:
            if name in state.on:
                return d.emit(Interrupted(state.on[name].index, name))
    return None


def break_out(d: Decision, state: State) -> None:
    """Leave an interrupted or failed state, or block in it."""
    run = d.run
    if (question := unresolved(run)) is not None:
        assert question.call is not None
        reason = (
            f"It is not known whether '{question.call.tool}' (key {question.call.key}) had its effect:"
            f" {question.call.reason} Find out, then retry the run and say whether it happened."
        )
        block(d, "effect", reason, question.id)
    elif run.interrupt is not None:
        edge = state.edges[run.interrupt]
        _take(d, state, edge, (f"the event '{edge.event}' arrived" if edge.event else "the state timed out",), ())
    else:
        failure = run.failure
        assert failure is not None
        if state.on_error is not None and has_error_edge(run, state):
            _take(d, state, state.on_error, (failure.reason,), ())
        else:
            d.emit(Blocked(failure.cause, failure.reason, failure.request, failure.property))


def has_error_edge(run: Run, state: State) -> bool:
    if run.failure is None or state.on_error is None:
        return False
    return run.failure.cause in _ROUTABLE and (state.name, run.failure.cause) not in run.error_edges


def unresolved(run: Run) -> Question | None:
    """The first request whose effect may or may not have happened, with no attempt under way to settle it."""
    for question in run.questions.values():
        if question.call is not None and question.call.doubtful and not question.call.flying:
            return question
    return None


def finish(d: Decision, state: State) -> None:
    try:
        text = state.description.render(d.run.context, d.run.input, d.now)
    except ExpressionError as error:
        text = d.safe_text(f"The description of '{state.name}' could not be filled in: {error}")
    d.emit(Finished(text, state.escalate))


def block(d: Decision, cause: Cause, reason: str, request: str = "") -> None:
    d.emit(Blocked(cause, d.safe_text(reason), request))


def timeout_at(state: State, now: int) -> int:
    return now + state.timeout.after_ms if state.timeout else 0


def deadline_at(workflow: Workflow, now: int) -> int:
    return now + workflow.policy.deadline_ms if workflow.policy.deadline_ms else 0


def _take(d: Decision, state: State, edge: Edge, why: tuple[str, ...], why_not: _WhyNot) -> None:
    changes = _NO_CHANGES
    if edge.writes or edge.kind != "transition":
        try:
            changes = _changes_on(d, state, edge)
        except (ExpressionError, Rejection) as error:
            problem = error.reason if isinstance(error, Rejection) else error
            reason = f"An action on the edge to '{edge.to_state}' ({edge.place}) failed: {problem}"
            return d.fail("expression", reason) if edge.kind == "transition" else block(d, "expression", reason)
    if edge.delay_ms and edge.kind == "transition":
        until = d.now + edge.delay_ms
        return d.emit(Delayed(edge.index, until, why_not, changes.values, changes.cleared, changes.appended))
    return _enter(d, edge, why, why_not, changes)


def _changes_on(d: Decision, state: State, edge: Edge) -> Changes:
    run, changes = d.run, Changes()
    for step in state.steps:
        if step.index not in run.done:
            for requirement in step.requirements.values():
                changes.drop_stale(requirement)
    for write in edge.writes:
        field, value = d.workflow.context[write.name], write.value
        if write.expression is not None:
            value = write.expression.evaluate(changes.preview(run.context), run.input, d.now)
        if value is None:
            changes.clear(write.name, field)
        else:
            changes.put(write.name, field, value, run.context)
    return changes


def _enter(d: Decision, edge: Edge, why: tuple[str, ...], why_not: _WhyNot, changes: Changes) -> None:
    run, target = d.run, d.workflow.states[edge.to_state]
    if run.idle_moves >= MAX_IDLE_MOVES:
        block(d, "loop", f"The run made {MAX_IDLE_MOVES} transitions with no contribution between them.")
    elif run.seq >= MAX_EVENTS and not target.terminal:
        block(d, "size", f"The run has reached the limit of {MAX_EVENTS:,} events. Cancel it and start another.")
    elif not target.entry_properties or properties.allows_entry(
        d, target, changes.preview(run.context), excused_by(run, edge.kind)
    ):
        values, cleared, appended = changes.values, changes.cleared, changes.appended
        until = timeout_at(target, d.now)
        d.emit(Moved(target.name, edge.index, edge.kind, why, why_not, values, cleared, appended, until))
