"""What people and other systems may tell a run. Each is checked before anything is recorded."""

from typing import Any

import msgspec

from agentcore.core import calls, moves
from agentcore.core.budgets import MAX_KEPT_SIGNALS
from agentcore.core.decision import Decision, request_id
from agentcore.core.events import Acknowledged, Cancelled, Contributed, Rejected, Retried, Returned, Signalled
from agentcore.core.outcomes import Acknowledge, Answer, Cancel, Result, Retry, Signal
from agentcore.core.run import Question, Run
from agentcore.core.validator import Rejection, by_name, check, check_fields, selected
from agentcore.errors import InputError, RefusedError
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import State, Step

_MAX_KEY_CHARACTERS = 500


def open_to_people(run: Run) -> list[Question]:
    if run.ended or run.interrupt is not None or (run.failure is not None and run.blocked is None):
        return []
    return [question for question in run.questions.values() if question.source == "user"]


def hear_answer(d: Decision, answer: Answer) -> None:
    run = d.run
    questions = {question.id: question for question in open_to_people(run)}
    if answer.request not in questions:
        step = failed_step(run, d.state) if run.blocked else None
        if step is not None and answer.request == request_id(run, step.index):
            return hear_retry(d, Retry(answer.by, answer.why, values=answer.values, about=doubt(run)))
        now = f"It is asking '{', '.join(questions)}'." if questions else f"It is {run.ended or 'in ' + run.state}."
        raise RefusedError(
            f"Run '{run.id}' has no open request '{answer.request}': that was answered, withdrawn or never asked. {now}"
        )
    if run.blocked is None and (0 < run.timeout_at < d.now or 0 < run.deadline_at < d.now):
        raise RefusedError(f"The answer to '{answer.request}' of run '{run.id}' came after its deadline.")
    event = _supplied(d, d.state.steps[questions[answer.request].step], answer.values, answer.by)
    event.why, event.via, event.at = d.safe_text(answer.why), "person", d.now
    return d.emit(event)


def _supplied(d: Decision, step: Step, values: Any, by: str) -> Contributed:
    request = request_id(d.run, step.index)
    try:
        changes = check(d, step, by_name(step, values))
    except Rejection as rejection:
        raise _unfit(d, f"The answer to '{request}'", rejection) from None
    return Contributed(request, step.index, changes.values, changes.appended, changes.cleared, _name(by))


def hear_signal(d: Decision, signal: Signal) -> None:
    run, events = d.run, d.workflow.events
    if signal.name not in events:
        known = suggest(signal.name, events) or f" Its events: {', '.join(sorted(events)) or 'none'}."
        raise InputError(f"Workflow '{d.workflow.name}' has no event '{d.safe_text(signal.name)}'.{known}")
    if len(signal.key) > _MAX_KEY_CHARACTERS or not signal.key.isprintable():
        raise InputError(f"An event's key must be at most {_MAX_KEY_CHARACTERS} printable characters.")
    if signal.key in run.signal_keys:
        return
    if run.ended:
        raise RefusedError(f"Run '{run.id}' is {run.ended}, so it takes no more events.")
    if sum(map(len, run.signals.values())) >= MAX_KEPT_SIGNALS:
        raise RefusedError(f"Run '{run.id}' already keeps {MAX_KEPT_SIGNALS:,} events that it has not used.")
    by, why = _name(signal.by), d.safe_text(signal.why)
    d.emit(Signalled(signal.name, _payload(d, signal), signal.key, by, why, at=d.now))


def _payload(d: Decision, signal: Signal) -> Any:
    """An event's values, cleaned by the fields that will take them, so that its sender hears of a mistake."""
    state = d.state
    waiting = [state.steps[q.step] for q in d.run.questions.values() if q.source == "event" and q.name == signal.name]
    later = [step for s in d.workflow.states.values() for step in s.steps if step.source == "event"]
    steps = [] if signal.name in state.on else waiting or [step for step in later if step.name == signal.name]
    rejection = None
    for step in steps:
        for shape in (by_name, lambda step, payload: selected(d, step, payload)):
            try:
                changes = (check if waiting else check_fields)(d, step, shape(step, signal.payload))
                return changes.given
            except Rejection as error:
                rejection = error
    if rejection is not None and (waiting or not any(signal.name in s.on for s in d.workflow.states.values())):
        raise _unfit(d, f"The event '{signal.name}'", rejection)
    return d.safe_value(signal.payload)


def use_event(d: Decision, step: Step, request: str) -> None:
    payload = d.run.signals[step.name][0]
    try:
        changes = check(d, step, payload)
    except Rejection as rejection:
        d.emit(Rejected(request, rejection.kind, d.safe_text(rejection.reason), payload))
    else:
        d.emit(Contributed(request, step.index, changes.values, changes.appended, changes.cleared, via="event"))


def doubt(run: Run) -> str:
    """What a verdict must name: the key of the effect in doubt, numbered if that key has been in doubt before.

    The truth about one effect, or one attempt, is a lie about the next, and "it did not happen" would repeat that one.
    """
    question = moves.unresolved(run)
    if question is None or question.call is None:
        return ""
    key = question.call.key
    return f"{key}.{run.judged[key] + 1}" if key in run.judged else key


def aimed(run: Run, retry: Retry) -> Retry:
    """A verdict that names no doubt, tied to the only one that its sender can have seen."""
    about = doubt(run)
    if not about and retry.happened is not None:
        raise _no_doubt(run)
    if about and run.judged:
        raise RefusedError(
            f"Run '{run.id}' has had an effect in doubt before, so a verdict must say which it is about."
            f" If you have looked into the one that the inbox shows now, say that it is about '{about}'."
        )
    return msgspec.structs.replace(retry, about=about)


def hear_retry(d: Decision, retry: Retry) -> None:
    run, state = d.run, d.state
    question = moves.unresolved(run)
    if retry.about and retry.about != doubt(run):
        now = "Another is in doubt now: look at the inbox again." if question else "None is in doubt now."
        raise RefusedError(
            f"Run '{run.id}' is not asking about the effect '{d.safe_text(retry.about)}': that was settled, made"
            f" again or never in doubt. {now}"
        )
    if run.blocked is None and not (run.ended and question):
        raise RefusedError(f"Run '{run.id}' is not blocked, so there is nothing to retry.")
    if run.blocked is not None and run.blocked.at_start:
        raise RefusedError(f"Run '{run.id}' breaks a property from its start. Cancel it and start another.")
    event = Retried(_name(retry.by), d.safe_text(retry.why), binding=retry.binding, at=d.now)
    event.timeout_at = 0 if run.delayed else moves.timeout_at(state, d.now)
    event.deadline_at = moves.deadline_at(d.workflow, d.now)
    sequel: Contributed | Returned | None = None
    if question is not None:
        sequel = _verdict(d, question, retry, event)
    elif retry.happened is not None:
        raise _no_doubt(run)
    elif retry.values is not None:
        sequel = _supplied(d, _step_to_supply(d), retry.values, retry.by)
        event.values = sequel.given
    d.emit(event)
    if sequel is not None:
        d.emit(sequel)


def _verdict(d: Decision, question: Question, retry: Retry, event: Retried) -> Contributed | Returned | None:
    """The operator's word on an effect in doubt: it happened, with this result, or it did not."""
    call = question.call
    assert call is not None
    event.key = call.key
    happened, result = retry.happened, retry.values if retry.about and retry.values is not None else retry.result
    if happened is None and result is not None:
        happened = True
    if happened is None:
        if d.run.ended or (call.effect == "once" and not d.workflow.tools[call.tool].reconcile):
            raise RefusedError(
                f"In run '{d.run.id}', '{call.tool}' (key {call.key}) may already have had its effect, so it is not"
                " simply called again. Say that it happened, with its result, or that it did not."
            )
        return None
    event.happened = happened
    if not happened:
        return None
    try:
        try:
            sequel = calls.accepted(d, question, Result(call.key, result, selected=True, by=event.by))
        except Rejection:
            sequel = calls.accepted(d, question, Result(call.key, result, by=event.by))
    except Rejection as rejection:
        raise _unfit(d, f"The result of '{call.tool}'", rejection) from None
    event.result = sequel.result if isinstance(sequel, Returned) else sequel.given
    return sequel


def failed_step(run: Run, state: State) -> Step | None:
    """The step whose value an operator may supply: the one that failed, or else the last, if no edge took its value.

    Never an earlier one, since a later approval may rest on it, and never a person's.
    """
    steps = state.steps
    assert run.blocked is not None
    step = next((step for step in steps if request_id(run, step.index) == run.blocked.request), None)
    if step is None and steps and run.delayed is None:
        step = next((step for step in steps if step.index not in run.done), steps[-1])
    return None if step is None or step.source == "user" else step


def _step_to_supply(d: Decision) -> Step:
    step = failed_step(d.run, d.state)
    if step is None:
        raise RefusedError(f"Run '{d.run.id}' has no value that an operator can supply. Retry it without one.")
    question = d.run.questions.get(request_id(d.run, step.index))
    if question is not None and question.children is not None and question.children.running:
        raise RefusedError(f"Run '{d.run.id}' still has child runs under way. Retry it without a value, or cancel it.")
    return step


def hear_cancel(d: Decision, cancel: Cancel) -> None:
    if d.run.ended == "finished":
        raise RefusedError(f"Run '{d.run.id}' has already finished.")
    if not d.run.ended:
        d.emit(Cancelled(_name(cancel.by), d.safe_text(cancel.why), at=d.now))


def hear_acknowledgement(d: Decision, acknowledge: Acknowledge) -> None:
    if not d.run.escalated:
        raise RefusedError(f"Run '{d.run.id}' has no escalation to acknowledge.")
    d.emit(Acknowledged(_name(acknowledge.by), d.safe_text(acknowledge.why), at=d.now))


def _no_doubt(run: Run) -> RefusedError:
    return RefusedError(f"Run '{run.id}' has no unresolved effect, so it takes no verdict.")


def _unfit(d: Decision, subject: str, rejection: Rejection) -> InputError:
    return InputError(f"{subject} of run '{d.run.id}' was not accepted: {d.safe_text(rejection.reason)}")


def _name(by: str) -> str:
    # Not redacted: the record of who acted is often an email address, and is the point of the record.
    if len(by) > _MAX_KEY_CHARACTERS or not by.isprintable():
        raise InputError(f"`by` must be at most {_MAX_KEY_CHARACTERS} printable characters.")
    return by
