"""Asking an agent: its answers, its attempts, its fallback, and outages."""

from typing import Any

from agentcore.core import calls
from agentcore.core.budgets import MAX_CALLS_PER_REPLY, may_ask_agent
from agentcore.core.decision import Decision
from agentcore.core.events import Asked, Contributed, Postponed, Proposed, Rejected, Unreachable
from agentcore.core.outcomes import Outage, Reply
from agentcore.core.run import Question, Run
from agentcore.core.validator import Rejection, check, check_fields, check_rules, storable, valid_part
from agentcore.errors import RefusedError
from agentcore.spec.workflow import State, Step

_LEAST_OUTAGE_WAIT_MS = 200


def pursue(d: Decision, state: State, step: Step, request: str) -> None:
    run = d.run
    question = run.questions.get(request)
    if question is not None:
        calls.pursue_proposals(d, state, question)
        if question.asking or question.proposed or run.failure is not None:
            return
    if may_ask_agent(d, state, step.name, request):
        if state.description.expressions:
            # An objective that cannot be written fails the state here, before anything is paid for.
            state.description.render(run.context, run.input, d.now)
        d.emit(Asked(request, "agent", step.name, step.index, external=d.workflow.agents[step.name].external))


def has_the_word(run: Run, question: Question) -> bool:
    halted = run.ended or run.interrupt is not None or run.failure is not None or run.blocked is not None
    return question.asking and not halted


def hear_reply(d: Decision, reply: Reply) -> None:
    question = d.run.questions.get(reply.request)
    if question is None or not has_the_word(d.run, question):
        raise RefusedError(f"Run '{d.run.id}' is not waiting for an agent's answer to '{reply.request}'.")
    state = d.workflow.states[d.run.state]
    step = state.steps[question.step]
    if reply.usage is not None and reply.usage.failovers:  # a provider's error may quote anything
        reply.usage.failovers = tuple((model, d.safe_text(why)) for model, why in reply.usage.failovers)
    try:
        if reply.problem:
            raise Rejection("unusable", reply.problem)
        if reply.calls and not state.tools:
            # It spends an attempt, or an agent could dodge its fallback by asking for tools until the budget ends.
            raise Rejection("scope", f"There is no tool '{reply.calls[0].tool}' in this state, nor any other.")
        if len(reply.calls) > MAX_CALLS_PER_REPLY:
            raise Rejection("unusable", f"Ask for at most {MAX_CALLS_PER_REPLY} tool calls at a time.")
        if reply.calls:
            uses = tuple(calls.vetted(d, state, use) for use in reply.calls)
            return d.emit(Proposed(question.id, reply.by, uses, reply.usage, at=d.now))
        changes = check(d, step, reply.values)
    except Rejection as rejection:
        return _reject(d, state, question, reply, rejection)
    event = Contributed(question.id, step.index, changes.values, changes.appended, changes.cleared, reply.by, at=d.now)
    event.usage = reply.usage
    if reply.values != changes.values and (said := d.safe_value(reply.values)) != changes.values:
        event.said = said
    return d.emit(event)


def _reject(d: Decision, state: State, question: Question, reply: Reply, rejection: Rejection) -> None:
    step = state.steps[question.step]
    said, reason = storable(d, step, reply.values), d.safe_text(rejection.reason)
    spent = reply.hopeless or (question.attempts or {}).get(reply.by, 0) + 1 >= state.limits.max_attempts
    last = spent and reply.last
    d.emit(Rejected(question.id, rejection.kind, reason, said, reply.by, "", "", spent, last, reply.usage, at=d.now))
    if last and not _fall_back(d, step, question.id, said):
        d.fail("attempts", f"Agent '{step.name}' has spent its attempts. Its last answer: {reason}", question.id)


def _fall_back(d: Decision, step: Step, request: str, said: Any) -> bool:
    """The fallbacks and the valid fields of the last answer form a new contribution, checked whole."""
    fallbacks = {name: field.fallback for name, field in step.writable.items() if field.fallback is not None}
    if not fallbacks:
        return False
    offered = {**fallbacks, **valid_part(d, step, said)}
    try:
        for name, requirement in step.requirements.items():
            if name in offered and requirement.rules:
                context = check_fields(d, step, offered).preview(d.run.context)
                try:
                    check_rules(d, requirement.rules, context, "rule")
                except Rejection:
                    offered[name] = fallbacks.get(name)
        changes = check(d, step, offered)
    except Rejection:
        return False
    d.emit(Contributed(request, step.index, changes.values, changes.appended, changes.cleared, via="fallback"))
    return True


def hear_outage(d: Decision, outage: Outage) -> None:
    """An outage spends no attempts and never brings in a fallback: the run waits for a model to come back."""
    question = d.run.questions.get(outage.request)
    if question is None or not has_the_word(d.run, question):
        return
    reason = d.safe_text(outage.reason)
    d.emit(Unreachable(question.id, reason, outage.retry_at, outage.permanent, at=d.now))
    give_up_at = question.outage_since + d.state.limits.max_outage_ms
    if outage.permanent:
        d.fail("setup", reason, question.id)
    elif d.now >= give_up_at:
        d.fail("outage", f"No model came back within maxOutage: {reason}", question.id)
    else:
        # The wait grows with the outage, so a long one does not fill the journal.
        wait_ms = max(_LEAST_OUTAGE_WAIT_MS, (d.now - question.outage_since) // 4)
        d.emit(Postponed(question.id, min(max(outage.retry_at, d.now + wait_ms), give_up_at)))
