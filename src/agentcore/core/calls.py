"""Tool calls: what may be called, the key that each call keeps, and what follows when its outcome is unknown."""

from collections.abc import Mapping
from typing import Any, Literal

from agentcore.core import properties
from agentcore.core.budgets import may_ask
from agentcore.core.decision import Decision
from agentcore.core.events import Called, Contributed, Faltered, Postponed, Rejected, Returned
from agentcore.core.outcomes import Failure, Result, ToolUse
from agentcore.core.run import Call, Question, Run
from agentcore.core.validator import Changes, Rejection, by_name, check, check_rules, plain, selected, storable
from agentcore.spec.diagnostics import suggest
from agentcore.spec.expressions import Expression, ExpressionError
from agentcore.spec.redaction import redact_value
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import Effect, State, Step, ToolSpec

UNUSABLE_RESULT = "Its result is unusable: "  # opens the reason, and a replay takes it off again

_FIRST_BACKOFF_MS = 100
_FIRST_UNSENT_BACKOFF_MS = 750  # a service that cannot be reached is probably restarting
_LONGEST_BACKOFF_MS = 30_000


def _effect_of(run: Run, tool: ToolSpec) -> Effect:
    return tool.effect or run.origin.effects.get(tool.name, "once")


def pursue(d: Decision, state: State, step: Step, request: str) -> None:
    """A call that the machine makes itself."""
    question = d.run.questions.get(request)
    if question is not None:
        _pursue_call(d, question)
    elif may_ask(d, state, request):
        tool = d.workflow.tools[step.name]
        try:
            _intend(d, request, step.index, 0, tool, step.args, {}, tool.max_calls)
        except Rejection as rejection:
            d.emit(Rejected(request, rejection.kind, d.safe_text(rejection.reason), tool=tool.name))
            d.fail("guard", f"The call of '{tool.name}' was refused: {rejection.reason}", request)


def pursue_proposals(d: Decision, state: State, question: Question) -> None:
    """The calls that an agent asked for, one at a time, so that each is checked against what the last one wrote."""
    _pursue_call(d, question)
    while question.proposed and question.call is None:
        use = question.proposed[0]
        try:
            if use.problem:
                raise Rejection("arguments" if use.tool in state.tools else "scope", use.problem)
            if not may_ask(d, state, question.id):
                return
            tool = d.workflow.tools[use.tool]
            limit = 1 if tool.max_calls is None and _effect_of(d.run, tool) == "once" else tool.max_calls
            _intend(d, question.id, question.step, question.calls_made, tool, tool.args, use.args, limit)
            return
        except Rejection as rejection:
            d.emit(Rejected(question.id, rejection.kind, d.safe_text(rejection.reason), use.args, tool=use.tool))


def vetted(d: Decision, state: State, use: ToolUse) -> ToolUse:
    """A proposed call as the journal keeps it: with clean arguments, or with the reason that it will not run."""
    name, problem = d.safe_text(use.tool) or "(no name)", use.problem
    if use.tool not in state.tools:
        offer = f"The tools are {', '.join(state.tools)}."
        problem = f"There is no tool '{name}' in this state.{suggest(name, state.tools)} {offer}"
    if not problem:
        try:
            return ToolUse(name, _chosen_arguments(d.workflow.tools[use.tool], use.args))
        except Rejection as rejection:
            problem = rejection.reason
    return ToolUse(name, d.safe_value(use.args), d.safe_text(problem))


def _chosen_arguments(tool: ToolSpec, offered: Any) -> dict[str, Any]:
    args = plain({} if offered is None else offered)
    if not isinstance(args, dict):
        raise Rejection("arguments", "The arguments must be an object.")
    for name in args:
        if name in tool.args or (tool.parameters is not None and name not in tool.parameters):
            raise Rejection("arguments", f"'{tool.name}' takes no argument '{name}' from you.")
    for name, field in tool.open_parameters.items():
        if args.get(name) is None:
            args.pop(name, None)
            if field.default is not None:
                args[name] = field.default
            elif field.required:
                raise Rejection("arguments", f"{name}: is missing")
    return _cleaned_arguments(tool, args)


def _cleaned_arguments(tool: ToolSpec, args: dict[str, Any]) -> dict[str, Any]:
    if tool.redact:
        args = redact_value(args, tool.redact)
    for name, field in (tool.parameters or {}).items():
        if name in args:
            try:
                args[name] = field.clean(args[name])
            except Invalid as invalid:
                raise Rejection("arguments", f"{name}: {invalid}") from None
    return args


def _intend(
    d: Decision,
    request: str,
    step_index: int,
    number: int,
    tool: ToolSpec,
    filled: Mapping[str, Expression],
    args: dict[str, Any],
    max_calls: int | None,
) -> None:
    run = d.run
    if max_calls is not None and run.visit_calls.get(tool.name, 0) >= max_calls:
        raise Rejection("calls", f"'{tool.name}' may be called only {max_calls} time(s) in this state.")
    if filled:
        values = {name: source.evaluate(run.context, run.input, d.now) for name, source in filled.items()}
        args = {**args, **_cleaned_arguments(tool, plain(values))}
    if tool.guards:
        check_rules(d, tool.guards, run.context, "guard", args)
    tallies = properties.tallies_for_call(d, tool, args, request) if tool.properties else ()
    if run.failure is None:
        key = f"{run.nonce}-{run.visit}-{step_index}-{number}"
        d.emit(Called(request, key, tool.name, step_index, _effect_of(run, tool), args, tallies))


def next_attempt(d: Decision, call: Call) -> Literal["call", "reconcile"] | None:
    """The `effect` rules. A `once` call that may have happened is never made again."""
    tool = d.workflow.tools[call.tool]
    has_attempts = not call.refused and call.failures < tool.max_attempts
    if call.reconciling:
        return "reconcile" if has_attempts else None
    if has_attempts and not (call.doubtful and call.effect == "once"):
        return "call"
    return "reconcile" if call.doubtful and tool.reconcile else None


def _pursue_call(d: Decision, question: Question) -> None:
    call = question.call
    if call is None or call.flying or question.until:
        return
    attempt = next_attempt(d, call)
    if attempt is None:
        d.fail("effect" if call.doubtful else "tool", f"Tool '{call.tool}' failed: {call.reason}", question.id)
    elif call.doubtful or _is_still_allowed(d, call, question.id):  # a doubt must be settled, whatever has changed
        d.emit(Called(question.id, call.key, call.tool, question.step, call.effect, reconciling=attempt == "reconcile"))


def _is_still_allowed(d: Decision, call: Call, request: str) -> bool:
    """A retry may come days after the call was checked, when a quote has expired. If so, the state has failed."""
    tool = d.workflow.tools[call.tool]
    try:
        check_rules(d, tool.guards, d.run.context, "guard", call.args)
    except Rejection as rejection:
        d.fail("tool", f"Tool '{call.tool}' failed, and may no longer be called: {rejection.reason}", request)
        return False
    return properties.allows_retry(d, tool, call.args, request)


def settling(d: Decision, question: Question) -> bool:
    """In a state that is being left: keep at an effect in doubt, and say whether one is still under way."""
    call = question.call
    if call is None or call.effect == "read":
        return False
    if not call.flying and call.doubtful and next_attempt(d, call):
        _pursue_call(d, question)
        return True
    return call.flying


def hear_result(d: Decision, result: Result) -> None:
    if (question := _awaiting(d.run, result.key)) is None:
        return
    assert question.call is not None
    if question.call.reconciling and result.value is None and not result.problem:
        hear_failure(d, Failure(result.key, "refused", "Its reconcile tool found no result for this key.", result.by))
        return
    try:
        event = accepted(d, question, result)
    except Rejection as rejection:
        said = storable(d, d.state.steps[question.step], result.value)
        reason = d.safe_text(UNUSABLE_RESULT + rejection.reason)
        d.emit(Rejected(question.id, rejection.kind, reason, said, result.by, result.key, at=d.now))
        _back_off(d, question, _FIRST_BACKOFF_MS)
    else:
        event.at = d.now
        d.emit(event)


def accepted(d: Decision, question: Question, result: Result) -> Contributed | Returned:
    """The event that a call's result makes, if it passes the validator."""
    run, call, value = d.run, question.call, result.value
    assert call is not None
    if result.problem:
        raise Rejection("unusable", result.problem.removeprefix(UNUSABLE_RESULT))
    if run.ended:
        return Returned(question.id, call.key, d.safe_value(value), by=result.by)
    tool = d.workflow.tools[call.tool]
    speaker = d.workflow.tools[tool.reconcile] if call.reconciling and tool.reconcile else tool
    if tool.redact or speaker.redact:
        value = redact_value(plain(value), tool.redact | speaker.redact)
    if (select := speaker.select or tool.select) is not None and not result.selected:
        try:
            value = select.evaluate(run.context, run.input, d.now, {"result": plain(value)})
        except ExpressionError as error:
            raise Rejection("unusable", str(error)) from None
    if question.source == "agent":
        return _returned(d, question.id, tool, result, plain(value))
    step = d.workflow.states[run.state].steps[question.step]
    changes = check(d, step, by_name(step, value) if result.selected else selected(d, step, value))
    values, appended, cleared = changes.values, changes.appended, changes.cleared
    return Contributed(question.id, step.index, values, appended, cleared, result.by, "", call.key)


def _returned(d: Decision, request: str, tool: ToolSpec, result: Result, value: Any) -> Returned:
    changes = Changes()
    if isinstance(value, dict):
        for name, field in tool.writes.items():
            if value.get(name) is not None:
                changes.put(name, field, value[name], d.run.context)
        # What a field hides must not survive in the copy that the agent reads.
        value = {**value, **changes.given}
    return Returned(request, result.key, value, changes.values, changes.appended, result.by)


def hear_failure(d: Decision, failure: Failure) -> None:
    if (question := _awaiting(d.run, failure.key)) is not None:
        d.emit(Faltered(question.id, failure.key, failure.kind, d.safe_text(failure.reason), failure.by, at=d.now))
        _back_off(d, question, _FIRST_UNSENT_BACKOFF_MS if failure.kind == "unsent" else _FIRST_BACKOFF_MS)


def _back_off(d: Decision, question: Question, first_wait_ms: int) -> None:
    run, call = d.run, question.call
    assert call is not None
    wanted = call.doubtful or (run.interrupt is None and run.failure is None)
    if wanted and not run.ended and next_attempt(d, call):
        wait_ms = min(first_wait_ms * 4 ** min(call.failures - 1, 8), _LONGEST_BACKOFF_MS)
        d.emit(Postponed(question.id, d.now + wait_ms))


def _awaiting(run: Run, key: str) -> Question | None:
    for question in run.questions.values():
        if question.call is not None and question.call.key == key and question.call.flying:
            return question
    return None
