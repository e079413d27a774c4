"""The reducer: the model contributes, the machine decides.

`decide` is told one outcome. It records what that outcome amounts to, which is where anything untrusted meets the
validator, and then carries the run as far as the workflow's own rules take it:

    collect the state's requirements -> take the first edge whose guards hold -> collect ...

until the run needs something from outside, which `pending` then names. Nothing here reads a clock, draws a random
number or does I/O, so running, resuming, testing and replaying are all the same code.
"""

from collections.abc import Callable
from typing import Any

from agentcore.core import agents, calls, children, moves, orders, properties
from agentcore.core import outcomes as o
from agentcore.core.budgets import MAX_CRASHES, may_ask
from agentcore.core.decision import Decision, request_id
from agentcore.core.events import Asked, Claimed, Event, Failed, Origin, Started, Woke
from agentcore.core.run import Run
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.fields import clean_input
from agentcore.spec.workflow import State, Step, Workflow


def start(workflow: Workflow, run_id: str, input: Any, now: int, nonce: str, origin: Origin) -> tuple[Run, list[Event]]:
    """Begin a run. Raises `InputError` if the input is not what the workflow declares."""
    d = Decision(workflow, Run(run_id), now)
    state = workflow.states[workflow.initial_state]
    d.emit(
        Started(
            workflow.hash,
            nonce,
            state.name,
            clean_input(workflow.input, input),
            dict(workflow.initial_context),
            origin,
            moves.timeout_at(state, now),
            moves.deadline_at(workflow, now),
            workflow.chat_turns,
            at=now,
        )
    )
    properties.allows_entry(d, state, d.run.context)
    advance(d)
    return d.run, d.events


def decide(workflow: Workflow, run: Run, outcome: o.Outcome, now: int) -> list[Event]:
    """Return the events that follow from `outcome`, already folded into `run`.

    An outcome for a request that is no longer open gives none. An order or answer that the run cannot take raises
    `RefusedError` or `InputError`, and changes nothing.
    """
    d = Decision(workflow, run, now)
    _HEARD[type(outcome)](d, outcome)
    if d.events:
        advance(d)
    return d.events


def advance(d: Decision) -> None:
    run, states = d.run, d.workflow.states
    while not run.ended:
        state = states[run.state]
        if run.signals:
            moves.notice_event(d, state)
        if run.blocked is not None:
            return
        if state.terminal:
            moves.finish(d, state)
        elif run.interrupt is not None or run.failure is not None:
            if not _settled(d):
                return
            moves.break_out(d, state)
        elif run.delayed is not None:
            if d.now < run.delayed.until:
                return
            moves.end_delay(d, state, run.delayed)
        elif len(run.done) == len(state.steps):
            moves.route(d, state)
        elif not _collect(d, state):
            return


def _collect(d: Decision, state: State) -> bool:
    """Ask for what the state still lacks. True if that alone got the run further."""
    run = d.run
    collected = len(run.done)
    for step in state.steps if state.parallel else (state.steps[collected],):
        if step.index not in run.done and run.failure is None:
            request = request_id(run, step.index)
            try:
                _PURSUE[step.source](d, state, step, request)
            except ExpressionError as error:
                d.fail("expression", str(error), request)
    return run.failure is not None or len(run.done) > collected


def _settled(d: Decision) -> bool:
    """No edge leaves a state while one of its effects or children is under way."""
    busy = [calls.settling(d, question) or children.settling(d, question) for question in d.run.questions.values()]
    return not any(busy)


def _ask_outsider(d: Decision, state: State, step: Step, request: str) -> None:
    if request not in d.run.questions and may_ask(d, state, request):
        text = state.description.render(d.run.context, d.run.input, d.now) if step.source == "user" else ""
        d.emit(Asked(request, step.source, step.name, step.index, text))


def _await_event(d: Decision, state: State, step: Step, request: str) -> None:
    _ask_outsider(d, state, step, request)
    while request in d.run.questions and step.name in d.run.signals:
        orders.use_event(d, step, request)


def _tick(d: Decision, tick: o.Tick) -> None:
    # Only a tick fires a timer. That lets a driver first deliver the answers that were stored in time.
    run, state = d.run, d.state
    if not run.ended and run.blocked is None:
        d.emit(Woke(at=d.now))
        moves.notice_time(d, state)


def _halt(d: Decision, halt: o.Halt) -> None:
    if not d.run.ended and d.run.failure is None and d.run.blocked is None:
        d.emit(Failed("setup", d.safe_text(halt.reason), halt.request, at=d.now))


def _claim(d: Decision, claim: o.Claim) -> None:
    d.emit(Claimed(claim.owner, claim.recovered, at=d.now))
    if d.run.crashes >= MAX_CRASHES and not d.run.ended and d.run.blocked is None:
        reason = f"The worker died {d.run.crashes} times in a row in this run. Look at its tools, then retry."
        moves.block(d, "crashes", reason)


_PURSUE: dict[str, Callable[[Decision, State, Step, str], None]] = {
    "agent": agents.pursue,
    "tool": calls.pursue,
    "user": _ask_outsider,
    "event": _await_event,
    "workflow": children.pursue,
}

_HEARD: dict[type, Callable[[Decision, Any], None]] = {
    o.Reply: agents.hear_reply,
    o.Outage: agents.hear_outage,
    o.Result: calls.hear_result,
    o.Failure: calls.hear_failure,
    o.ChildEnded: children.hear_end,
    o.Answer: orders.hear_answer,
    o.Signal: orders.hear_signal,
    o.Retry: orders.hear_retry,
    o.Cancel: orders.hear_cancel,
    o.Acknowledge: orders.hear_acknowledgement,
    o.Halt: _halt,
    o.Tick: _tick,
    o.Claim: _claim,
}
