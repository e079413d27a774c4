"""Child runs: one, or one for each item of a list, joined in order."""

from collections.abc import Mapping
from typing import Any

from agentcore.core.budgets import MAX_CHILDREN, may_ask
from agentcore.core.decision import Decision
from agentcore.core.events import Asked, Contributed, Joined
from agentcore.core.moves import has_error_edge
from agentcore.core.outcomes import ChildEnded
from agentcore.core.requests import RunChild
from agentcore.core.run import Question, Run
from agentcore.core.validator import Rejection, check, plain
from agentcore.errors import InputError
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.fields import clean_input
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import Child, State, Step


def pursue(d: Decision, state: State, step: Step, request: str) -> None:
    child = step.child
    assert child is not None
    if request not in d.run.questions and may_ask(d, state, request):
        try:
            inputs = _inputs(d, child)
        except InputError as error:
            return d.fail("child", f"'{step.name}' cannot be started: {error}", request)
        try:
            inputs = [clean_input(child.workflow.input, value) for value in inputs]
        except InputError as error:  # the parent's own fault, which `endsIn` does not excuse
            return d.fail("expression", f"'{step.name}' cannot be started: {error}", request)
        d.emit(Asked(request, "workflow", step.name, step.index, inputs=inputs, window=child.max_parallel))
    question = d.run.questions.get(request)
    if question is None or question.children is None or question.children.running:
        return None
    if question.children.failed:
        return d.fail("child", " ".join(question.children.failed.values()), request)
    (name,), results = step.requirements, question.children.results
    try:
        changes = check(d, step, {name: results if child.each else results[0]})
    except Rejection as rejection:
        return d.fail("child", f"The result of '{step.name}' is unusable: {rejection.reason}", request)
    return d.emit(Contributed(request, step.index, changes.values, changes.appended, changes.cleared))


def _inputs(d: Decision, child: Child) -> list[Any]:
    scope = d.run.context, d.run.input, d.now
    items = child.each.evaluate(*scope) if child.each else [None]
    if not isinstance(items, list) or len(items) > MAX_CHILDREN:
        raise InputError(f"`each` must give a list of at most {MAX_CHILDREN:,} items.")
    inputs = []
    for item in items:
        if isinstance(child.input, Mapping):
            value = {name: source.evaluate(*scope, {"item": item}) for name, source in child.input.items()}
        else:
            value = child.input.evaluate(*scope, {"item": item})
        inputs.append(value)
    return inputs


def are_withdrawn(run: Run, state: State) -> bool:
    """Children are cancelled when their parent is, or when it leaves the state. They go on while it is blocked."""
    return bool(run.ended) or run.interrupt is not None or has_error_edge(run, state)


def settling(d: Decision, question: Question) -> bool:
    return question.children is not None and bool(question.children.running) and are_withdrawn(d.run, d.state)


def ending(request: RunChild, run: Run) -> ChildEnded:
    """What an ended child run means to its parent."""
    ended = ChildEnded(request.request, request.index, tokens=run.tokens, cost_usd=run.cost_usd)
    if run.ended != "finished":
        ended.problem = f"The child run '{run.id}' was cancelled."
        return ended
    try:
        ended.value = result_of(request.step, run)
    except ExpressionError as error:
        ended.problem = f"The child run '{run.id}' ended in '{run.state}' without its result: {error}"
    return ended


def result_of(step: Step, run: Run) -> Any:
    child, (name,) = step.child, step.requirements
    assert child is not None
    if child.result is None:
        return run.context.get(name) if name in child.workflow.context else run.context
    return child.result.evaluate(run.context, run.input, run.now, {"result": run.context, "state": run.state})


def hear_end(d: Decision, ended: ChildEnded) -> None:
    question = d.run.questions.get(ended.request)
    if question is None or question.children is None or ended.index not in question.children.running:
        return
    value, problem = None, ended.problem
    if not problem and ended.value is not None:
        try:
            value = _cleaned(d.state.steps[question.step], ended.value)
        except (Invalid, Rejection) as error:
            problem = f"The result of child {ended.index} is unusable: {getattr(error, 'reason', error)}"
    d.emit(Joined(question.id, ended.index, value, d.safe_text(problem), ended.tokens, ended.cost_usd, at=d.now))


def _cleaned(step: Step, value: Any) -> Any:
    """A result is journaled before the join, so it must already have lost what its field hides."""
    (field,) = step.writable.values()
    assert step.child is not None
    is_item = step.child.each is not None or (field.append and not isinstance(value, list))
    return (field.of if is_item and field.of else field).clean(plain(value))
