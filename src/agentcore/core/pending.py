"""What a run needs next: from models and tools, from the clock, and from people."""

from typing import Literal, NamedTuple

from agentcore.core import budgets
from agentcore.core.agents import has_the_word
from agentcore.core.children import are_withdrawn
from agentcore.core.moves import unresolved
from agentcore.core.orders import open_to_people
from agentcore.core.requests import AskModel, CallTool, Request, RunChild
from agentcore.core.run import Question, Run, Status
from agentcore.spec.workflow import State, Workflow

InboxKind = Literal["question", "blocked", "effect", "escalation"]


class Attention(NamedTuple):
    """Why a run is in the inbox."""

    kind: InboxKind
    cause: str
    reason: str


def pending(workflow: Workflow, run: Run) -> list[Request]:
    requests: list[Request] = []
    if not run.questions or run.blocked is not None:
        return requests
    state = workflow.states[run.state]
    leaving = bool(run.ended) or run.interrupt is not None or run.failure is not None
    for question in run.questions.values():
        call = question.call
        if call is not None:
            if call.flying and not (leaving and call.effect == "read"):
                tool = workflow.tools[call.tool]
                if call.reconciling and tool.reconcile:
                    tool = workflow.tools[tool.reconcile]
                step = state.steps[question.step] if question.source == "tool" else None
                withdrawn = bool(run.ended) or (leaving and not call.doubtful)
                requests.append(CallTool(call.key, run, tool, call.args, step, withdrawn))
        elif question.asking:
            if not (leaving or question.until or question.external):
                requests.append(AskModel(question.id, workflow, run, state, state.steps[question.step], question))
        elif question.children is not None:
            requests += _children(workflow, run, state, question)
    return requests


def _children(workflow: Workflow, run: Run, state: State, question: Question) -> list[RunChild]:
    children = question.children
    assert children is not None
    # Children that run at once split what is left, so that together they stay within their parent's budget.
    sharers = max(1, min(children.window, len(children.running) + len(children.inputs) - children.begun))
    tokens, cost_usd = budgets.left(workflow, run)
    max_tokens = None if tokens is None else int(tokens // sharers)
    max_cost_usd = None if cost_usd is None else cost_usd / sharers
    prefix = f"{run.id}~{run.visit}.{question.step}"
    step, withdrawn = state.steps[question.step], are_withdrawn(run, state)
    return [
        RunChild(
            f"{prefix}.{index}", question.id, index, step, children.inputs[index], max_tokens, max_cost_usd, withdrawn
        )
        for index in children.running
    ]


def wake_at(run: Run) -> int:
    """When the run next needs a `Tick`, or 0. A blocked run's clocks stand still."""
    if run.ended or run.blocked is not None:
        return 0
    soonest = 0
    if run.interrupt is None and run.failure is None:
        soonest = run.delayed.until if run.delayed else run.timeout_at
        if run.deadline_at:
            soonest = _sooner(soonest, run.deadline_at)
    for question in run.questions.values():
        if question.until:
            soonest = _sooner(soonest, question.until)
    return soonest


def _sooner(first: int, second: int) -> int:
    return min(first, second) if first and second else first or second


def status(run: Run) -> Status:
    if run.ended:
        return Status.FINISHED if run.ended == "finished" else Status.CANCELLED
    if run.blocked is not None:
        return Status.BLOCKED
    leaving = run.interrupt is not None or run.failure is not None
    for question in run.questions.values():
        call = question.call
        if leaving:  # its agents and reads are withdrawn, and a child may keep it here for days
            if call is not None and call.effect != "read" and (call.flying or (call.doubtful and question.until)):
                return Status.RUNNING
        elif call is not None or (question.source == "agent" and not question.external):
            return Status.RUNNING
    return Status.WAITING


def open_to_outside_agents(run: Run) -> list[Question]:
    return [question for question in run.questions.values() if question.external and has_the_word(run, question)]


def attention(run: Run) -> Attention | None:
    if run.blocked is not None:
        return Attention("effect" if unresolved(run) else "blocked", run.blocked.cause, run.blocked.reason)
    if run.escalated:
        return Attention("escalation", "", run.text or f"The run ended in '{run.state}'.")
    if run.ended and (question := unresolved(run)) and (call := question.call):
        reason = f"The run was cancelled, and it is not known whether '{call.tool}' (key {call.key}) had its effect."
        return Attention("effect", "effect", reason)
    for question in open_to_people(run):
        return Attention("question", "", question.text or f"'{run.state}' needs an answer from {question.name}.")
    return None
