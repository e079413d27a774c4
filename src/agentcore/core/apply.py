"""The fold: how each event changes a run.

It needs no workflow and makes no choice, so a journal opens the same way whatever has changed since. The run is
changed in place, because a step must not cost more as the context grows.
"""

from collections.abc import Callable, Iterable, Mapping
from sys import intern
from typing import Any

import msgspec

from agentcore.core import events as e
from agentcore.core.outcomes import Usage
from agentcore.core.run import Call, Children, Question, Run, Turn, Utterance
from agentcore.spec.workflow import CALLER

EXHAUSTION = frozenset({"attempts", "exchanges", "tokens", "cost", "deadline", "outage"})
_NOBODY_ANSWERED = frozenset({"tool", "child", "outage", "deadline"})


def apply(run: Run, event: e.Event) -> Run:
    run.seq += 1
    if event.at:
        run.now = event.at
    _HANDLERS[type(event)](run, event)
    return run


def fold(run_id: str, events: Iterable[e.Event], snapshot: Run | None = None) -> Run:
    run = snapshot or Run(run_id)
    for event in events:
        apply(run, event)
    return run


def _started(run: Run, event: e.Started) -> None:
    run.started_at = event.at
    run.nonce = event.nonce
    run.origin = event.origin
    run.deadline_at = event.deadline_at
    _adopt(run, event)
    run.trail += f"{event.state} "


def _migrated(run: Run, event: e.Migrated) -> None:
    if event.state != run.state:
        run.trail += f"{event.state} "
    run.origin = msgspec.structs.replace(run.origin, binding=event.binding, effects=event.effects)
    run.deadline_at = event.deadline_at
    run.counts = dict(event.counts)
    run.exchanges = {}
    _adopt(run, event)
    run.done = list(event.done)


def _forked(run: Run, event: e.Forked) -> None:
    run.started_at, run.timeout_at, run.deadline_at = event.at, event.timeout_at, event.deadline_at


def _adopt(run: Run, event: e.Started | e.Migrated) -> None:
    run.workflow = event.workflow
    run.input = event.input
    run.chat_turns = event.chat_turns
    # Lists grow in place, so the run needs its own.
    run.context = {name: value[:] if type(value) is list else value for name, value in event.context.items()}
    _begin_visit(run, event.state, event.timeout_at)


def _begin_visit(run: Run, state: str, timeout_at: int) -> None:
    run.state = state
    run.visit += 1
    run.done = []
    run.questions = {}
    run.visit_calls = {}
    run.timeout_at = timeout_at
    run.interrupt = run.failure = run.blocked = run.delayed = None


def _claimed(run: Run, event: e.Claimed) -> None:
    if event.recovered:
        run.crashes += 1
        for question in run.questions.values():
            if question.call is not None and question.call.flying:
                _land(question.call, "unknown", "The worker stopped during the call.")


def _asked(run: Run, event: e.Asked) -> None:
    question = run.questions.get(event.request)
    if question is None:
        question = Question(event.request, event.step, event.source, event.name, event.text, event.external)
        run.questions[event.request] = question
    exchanges = run.exchanges
    exchanges[run.state] = exchanges.get(run.state, 0) + 1
    if event.source == "agent":
        question.asking = True
        agent = intern(f"{run.state} {event.name}")
        exchanges[agent] = exchanges.get(agent, 0) + 1
    elif event.inputs is not None:
        question.children = Children(event.inputs, [None] * len(event.inputs), event.window)
        _begin_children(run, question.children)
    elif event.source == "user" and event.name == CALLER:
        _say(run, Utterance("assistant", event.text))


def _proposed(run: Run, event: e.Proposed) -> None:
    question = run.questions[event.request]
    _heard_agent(run, question, event.usage)
    question.proposed, question.proposer = event.calls, event.by


def _called(run: Run, event: e.Called) -> None:
    question = run.questions.get(event.request)
    if question is None:
        question = run.questions[event.request] = Question(event.request, event.step, "tool", event.tool)
    call = question.call
    if call is None:
        question.call = Call(event.key, event.tool, event.effect, event.args, event.counts)
        question.calls_made += 1
        run.exchanges[run.state] = run.exchanges.get(run.state, 0) + 1
        run.visit_calls[event.tool] = run.visit_calls.get(event.tool, 0) + 1
        for tally in event.counts:
            run.counts[tally] = run.counts.get(tally, 0) + 1
        return
    call.flying = True
    if call.reconciling != event.reconciling:
        call.reconciling, call.refused, call.failures = event.reconciling, False, 0


def _contributed(run: Run, event: e.Contributed) -> None:
    question = run.questions.pop(event.request, None)
    if event.step not in run.done:
        run.done.append(event.step)
    write(run.context, event.values, event.cleared, event.appended)
    run.idle_moves = run.crashes = 0
    if event.usage is not None:
        _spend(run, event.usage)
    if question is None or not event.via:
        return
    if event.via == "event":
        _use_signal(run, question.name)
    elif event.via == "person":
        run.exchanges = {}
        run.error_edges = [taken for taken in run.error_edges if taken[1] in EXHAUSTION]
        if question.name == CALLER:
            _say(run, Utterance("caller", _spoken(event.given)))


def _returned(run: Run, event: e.Returned) -> None:
    question = run.questions[event.request]
    question.call = None
    run.crashes = 0
    write(run.context, event.values, (), event.appended)
    if question.proposed:
        _close_proposal(question, result=event.result)


def _rejected(run: Run, event: e.Rejected) -> None:
    run.rejections += 1
    question = run.questions.get(event.request)
    if question is None:
        return  # the machine's own call failed the tool's guards
    if event.key and question.call is not None:
        run.crashes = 0
        _land(question.call, "unknown", event.reason)
        question.call.failures += 1
    elif event.tool:
        _close_proposal(question, problem=event.reason)
    elif question.source == "event":
        _use_signal(run, question.name)
    elif question.source == "agent":
        _heard_agent(run, question, event.usage)
        question.turns += (Turn(said=event.said, problem=event.reason),)
        attempts = question.attempts = question.attempts or {}
        attempts[event.by] = attempts.get(event.by, 0) + 1
        if event.spent:
            question.spent += (event.by,)


def _faltered(run: Run, event: e.Faltered) -> None:
    call = run.questions[event.request].call
    assert call is not None
    run.crashes = 0
    _land(call, event.kind, event.reason)
    call.failures += 1


def _unreachable(run: Run, event: e.Unreachable) -> None:
    question = run.questions[event.request]
    question.outage_since = question.outage_since or event.at
    run.crashes = 0


def _postponed(run: Run, event: e.Postponed) -> None:
    run.questions[event.request].until = event.until


def _joined(run: Run, event: e.Joined) -> None:
    children = run.questions[event.request].children
    assert children is not None
    children.running.remove(event.index)
    children.results[event.index] = event.value
    if event.problem:
        children.failed[event.index] = event.problem
    run.tokens += event.tokens
    run.cost_usd += event.cost_usd
    run.crashes = 0
    _begin_children(run, children)


def _signalled(run: Run, event: e.Signalled) -> None:
    run.signals.setdefault(event.name, []).append(event.payload)
    if event.key:
        run.signal_keys[event.key] = None


def _woke(run: Run, event: e.Woke) -> None:
    for question in run.questions.values():
        if question.until <= event.at:
            question.until = 0


def _interrupted(run: Run, event: e.Interrupted) -> None:
    run.interrupt = event.edge
    run.blocked = None
    if event.event:
        _use_signal(run, event.event)


def _failed(run: Run, event: e.Failed) -> None:
    run.failure = event


def _delayed(run: Run, event: e.Delayed) -> None:
    write(run.context, event.values, event.cleared, event.appended)
    run.delayed = event
    run.timeout_at = 0


def _moved(run: Run, event: e.Moved) -> None:
    if event.values or event.cleared or event.appended:
        write(run.context, event.values, event.cleared, event.appended)
    if event.kind != "transition":
        run.excused = excused_by(run, event.kind)
        if event.kind == "error" and run.failure is not None:
            run.error_edges.append((run.state, run.failure.cause))
    run.edges[intern(f"{run.state}>{event.to}")] = None
    run.trail += f"{event.to} "
    run.idle_moves += 1
    _begin_visit(run, event.to, event.timeout_at)


def excused_by(run: Run, edge_kind: str) -> bool:
    """Whether, after an edge of this kind, some tool or person has failed to answer the run."""
    unanswered = edge_kind == "error" and run.failure is not None and run.failure.cause in _NOBODY_ANSWERED
    return run.excused or unanswered or edge_kind == "timeout"


def _blocked(run: Run, event: e.Blocked) -> None:
    run.blocked = event


def _retried(run: Run, event: e.Retried) -> None:
    if not run.ended:
        run.blocked = run.failure = None
        run.exchanges = {}
        run.idle_moves = run.crashes = 0
        run.tokens_forgiven, run.cost_forgiven_usd = run.tokens, run.cost_usd
        run.timeout_at, run.deadline_at = event.timeout_at, event.deadline_at
    if event.key:
        run.judged[event.key] = run.judged.get(event.key, 0) + 1
    if event.binding:
        run.origin = msgspec.structs.replace(run.origin, binding=event.binding)
    for question in run.questions.values():
        if question.call is not None and question.call.key == event.key and event.happened is False:
            question.call.doubtful = question.call.refused = False
        if not run.ended:
            _start_afresh(run, question)


def _start_afresh(run: Run, question: Question) -> None:
    question.asking, question.attempts, question.spent = False, None, ()
    question.until = question.outage_since = 0
    call = question.call
    if call is not None and call.refused and not call.doubtful and question.proposed:
        # The agent chose these arguments, so it gets to choose others, under the same key.
        question.calls_made -= 1
        run.visit_calls[call.tool] -= 1
        for tally in call.counts:
            run.counts[tally] -= 1
        question.call = None
        _close_proposal(question, problem=call.reason)
    elif call is not None:
        call.reconciling, call.refused, call.failures = False, False, 0
    while question.call is None and question.proposed:
        _close_proposal(question, problem="The call was not made.")
    if question.children is not None:
        question.children.running += question.children.failed
        question.children.failed = {}
        _begin_children(run, question.children)


def _finished(run: Run, event: e.Finished) -> None:
    run.ended = "finished"
    run.text = event.text
    run.escalated = event.escalated


def _cancelled(run: Run, event: e.Cancelled) -> None:
    run.ended = "cancelled"
    run.text = event.why
    run.blocked = None


def _acknowledged(run: Run, event: e.Acknowledged) -> None:
    run.escalated = False


def _noted(run: Run, event: e.Event) -> None:
    """For the reader of the journal only."""


def write(
    context: dict[str, Any], values: Mapping[str, Any], cleared: Iterable[str], appended: Mapping[str, list[Any]]
) -> None:
    context.update(values)
    for name in cleared:
        context.pop(name, None)
    for name in appended:
        if context.get(name):
            context[name].extend(appended[name])
        else:
            context[name] = appended[name][:]  # an empty list may still be an event's


def _land(call: Call, kind: str, reason: str) -> None:
    call.flying = False
    call.reason = reason
    call.refused = kind == "refused"
    call.doubtful |= kind == "unknown" and call.effect != "read"


def _heard_agent(run: Run, question: Question, usage: Usage | None) -> None:
    question.asking = False
    question.outage_since = run.crashes = 0
    if usage is not None:
        _spend(run, usage)


def _spend(run: Run, usage: Usage) -> None:
    run.tokens += usage.input_tokens + usage.output_tokens
    run.cost_usd += usage.cost_usd


def _close_proposal(question: Question, result: Any = None, problem: str = "") -> None:
    use = question.proposed[0]
    question.proposed = question.proposed[1:]
    question.turns += (Turn(use.tool, use.args, result, problem),)


def _begin_children(run: Run, children: Children) -> None:
    if run.ended or run.interrupt is not None or run.failure is not None or children.failed:
        return
    while len(children.running) < children.window and children.begun < len(children.inputs):
        children.running.append(children.begun)
        children.begun += 1


def _use_signal(run: Run, name: str) -> None:
    del run.signals[name][0]
    if not run.signals[name]:
        del run.signals[name]


def _say(run: Run, utterance: Utterance) -> None:
    if run.chat_turns is None:
        run.chat.append(utterance)
    elif run.chat_turns:
        run.chat = [*run.chat, utterance][-run.chat_turns :]


def _spoken(values: dict[str, Any]) -> str:
    match list(values.values()):
        case [str(text)]:
            return text
        case _:
            return msgspec.json.encode(values).decode()


_HANDLERS: dict[type, Callable[[Run, Any], None]] = {
    e.Started: _started, e.Claimed: _claimed, e.Asked: _asked, e.Proposed: _proposed, e.Called: _called,
    e.Contributed: _contributed, e.Returned: _returned, e.Rejected: _rejected, e.Faltered: _faltered,
    e.Unreachable: _unreachable, e.Postponed: _postponed, e.Joined: _joined, e.Signalled: _signalled, e.Woke: _woke,
    e.Interrupted: _interrupted, e.Failed: _failed, e.Delayed: _delayed, e.Moved: _moved, e.Blocked: _blocked,
    e.Retried: _retried, e.Finished: _finished, e.Cancelled: _cancelled, e.Acknowledged: _acknowledged,
    e.Migrated: _migrated, e.Forked: _forked, e.Ignored: _noted, e.Released: _noted,
}  # fmt: skip
