"""Moving a run to another version of its workflow.

The run begins a new visit to the state of the same name. It keeps what that visit had collected only where the new
version asks the same thing of the same source. Whatever could repeat an effect, or let an old answer serve a new
question, is refused, and a refusal changes nothing. This file looks at where the run stands, and `past` at how it
got there.
"""

from collections.abc import Sequence
from typing import Any

from agentcore.core import events as e
from agentcore.core import moves
from agentcore.core.decision import Decision
from agentcore.core.past import Past, audit, in_new_terms
from agentcore.core.reducer import advance
from agentcore.core.run import Run
from agentcore.core.validator import Rejection, check_rules
from agentcore.errors import InputError, RefusedError
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.fields import clean_input
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import State, Step, Workflow


def migrate(
    old: Workflow, new: Workflow, run: Run, history: Sequence[e.Event], origin: e.Origin, now: int, by: str, why: str
) -> list[e.Event]:
    """Return the events of the move, already folded into `run`. `origin` gives the new binding and effects."""
    _check_standing(new, run)
    state = new.states[run.state]
    input, context = _revalidated(old, new, run)
    moved = Decision(new, Run(run.id, input=input, context=context), now)
    kept = _kept_steps(old, run, moved)
    past = audit(old, new, run.id, history, input)
    again = [step for step in state.steps if step.index not in kept.values()]
    _check_effects(old, new, run, past, kept, again)
    _check_answers(moved, run, past, again)
    _drop_stale_answers(old.states[run.state], moved, run, kept, again)
    event = e.Migrated(new.hash, origin.binding, state.name, input, context, at=now)
    event.counts = past.counts
    event.done, event.effects, event.chat_turns = tuple(kept.values()), origin.effects, new.chat_turns
    event.timeout_at, event.deadline_at = moves.timeout_at(state, now), moves.deadline_at(new, now)
    if run.blocked is None:  # a clock that is running, and that the new version leaves alone, runs on
        if moves.timeout_at(old.states[run.state], now) == event.timeout_at:
            event.timeout_at = run.timeout_at
        if old.policy.deadline_ms == new.policy.deadline_ms:
            event.deadline_at = run.deadline_at
    d = Decision(new, run, now)
    event.by, event.why = by, d.safe_text(why)
    d.emit(event)
    advance(d)
    return d.events


def _check_standing(new: Workflow, run: Run) -> None:
    if run.ended:
        raise RefusedError(f"It is {run.ended}.")
    if run.origin.parent:
        raise RefusedError(f"It is a child of '{run.origin.parent}', whose version fixes its own.")
    if run.state not in new.states:
        raise RefusedError(f"Version {new.version} has no state '{run.state}'.")
    for question in run.questions.values():
        if (call := question.call) is not None and call.effect != "read" and (call.flying or call.doubtful):
            how = "in flight" if call.flying else "in doubt"
            raise RefusedError(f"The effect of '{call.tool}' (key {call.key}) is {how}. Settle that first.")
        if question.children is not None:
            raise RefusedError("It has child runs that are under way, or not yet joined.")
    if run.delayed is not None or run.interrupt is not None:
        raise RefusedError(f"It is already on its way out of '{run.state}'. Move it once it has arrived.")


def _revalidated(old: Workflow, new: Workflow, run: Run) -> tuple[Any, dict[str, Any]]:
    try:
        input = clean_input(new.input, run.input)
    except InputError as error:
        raise RefusedError(f"Version {new.version} does not take its input: {error}.") from None
    context = in_new_terms(old, new, run.context)
    for name, value in context.items():
        field = new.context[name]
        try:
            # A list starts empty whatever its `minItems`.
            context[name] = [] if value == [] and field.type == "list" else field.clean(value)
        except Invalid as invalid:
            raise RefusedError(f"Version {new.version} does not take its value of {name}: {invalid}.") from None
    return input, context


def _kept_steps(old: Workflow, run: Run, moved: Decision) -> dict[int, int]:
    """For each collected step that still stands, its index in the new state."""
    before, state = old.states[run.state], moved.workflow.states[run.state]
    kept: dict[int, int] = {}
    for step in state.steps:
        for earlier in before.steps:
            if earlier.index in run.done and earlier.index not in kept and _is_same(earlier, step):
                # A person saw what came before too, so their answer stands only if all of that does.
                sees_all = step.source != "user" or before.parallel or len(kept) >= earlier.index
                same_text = step.source != "user" or _same_question(before, state, run, moved)
                if sees_all and same_text and _values_stand(step, run, moved):
                    kept[earlier.index] = step.index
                    break
        else:
            if not state.parallel:
                break  # what follows may rest on it
    return kept


def _is_same(old: Step, new: Step) -> bool:
    def essence(step: Step) -> tuple[Any, ...]:
        asks = {
            name: (need.required, need.select and need.select.text, step.source == "user" and need.field.description)
            for name, need in step.requirements.items()
        }
        child = step.child and (step.child.workflow.hash, step.child.each and step.child.each.text)
        args = {name: source.text for name, source in step.args.items()}
        return step.source, step.source == "agent" or step.name, asks, args, child

    return essence(old) == essence(new)


def _same_question(before: State, state: State, run: Run, moved: Decision) -> bool:
    try:
        was = before.description.render(run.context, run.input, moved.now)
        now = state.description.render(moved.run.context, moved.run.input, moved.now)
    except ExpressionError:
        return False
    return was == now and before.description.text == state.description.text


def _values_stand(step: Step, run: Run, moved: Decision) -> bool:
    context = moved.run.context
    try:
        for name, requirement in step.requirements.items():
            if context.get(name) != run.context.get(name):
                return False
            if name in context:
                check_rules(moved, requirement.rules, context, "rule")
    except Rejection:
        return False
    return True


def _drop_stale_answers(before: State, moved: Decision, run: Run, kept: dict[int, int], again: Sequence[Step]) -> None:
    """Where the new version no longer asks a person here, an old answer must not serve in place of the one due.

    That is one left from an earlier visit, or one whose giver saw something that is now collected afresh.
    """
    context, initial = moved.run.context, moved.workflow.initial_context
    asked_again = {name for step in again for name in step.requirements}
    for step in before.steps:
        if step.source == "user" and step.index not in kept and (again or step.index not in run.done):
            for name in step.requirements.keys() & context.keys() - asked_again:
                if not moved.workflow.context[name].append:
                    del context[name]
                    context.update({name: initial[name]} if name in initial else {})


def _check_answers(moved: Decision, run: Run, past: Past, again: Sequence[Step]) -> None:
    """What a person said must still mean what it meant, and nothing else may come to pass for a person's word."""
    version, context = moved.workflow.version, moved.run.context
    asked_again = {name for step in again for name in step.requirements}
    for name in sorted(past.misfits & context.keys() - asked_again):
        raise RefusedError(
            f"Version {version} takes {name} from a person, and this run's value did not come from that role in"
            " answer to that question."
        )
    for was, now in ((run.context, context), (run.input, moved.run.input)) if past.answered else ():
        for name in sorted(was.keys() & now.keys()) if isinstance(was, dict) else ():
            if was[name] != now[name]:
                raise RefusedError(f"Version {version} would alter {name}, on which a person's answer may rest.")


def _check_effects(
    old: Workflow, new: Workflow, run: Run, past: Past, kept: dict[int, int], again: Sequence[Step]
) -> None:
    """No effect that has finished may come round again merely because of the move."""
    before, state = old.states[run.state], new.states[run.state]
    could_act = any(step.source in ("tool", "workflow") or (step.source == "agent" and state.tools) for step in again)
    for name, step_index in sorted(past.acted_here):
        if step_index not in kept and could_act:
            raise RefusedError(
                f"'{name}' has already had its effect in '{run.state}', and version {new.version} would collect that"
                " step afresh, which could repeat it."
            )
    left = [step for step in before.steps if step.index not in run.done]
    for ahead in sorted(_actors_ahead(new, state, again) - _actors_ahead(old, before, left)):
        for name in sorted(past.acted):
            if name == ahead or _is_renamed(old, name, new, ahead):
                alias = "" if name == ahead else f", as '{ahead}'"
                raise RefusedError(
                    f"'{name}' has already had its effect, and version {new.version} has it still ahead{alias}."
                )


def _is_renamed(old: Workflow, old_name: str, new: Workflow, new_name: str) -> bool:
    was, now = old.tools.get(old_name), new.tools.get(new_name)
    if was is None or now is None or now.effect == "read":
        return False
    if was.binding is None or now.binding is None:  # the host binds it by name, so there is no telling
        return old_name not in new.tools and new_name not in old.tools
    return repr(was.binding) == repr(now.binding)


def _actors_ahead(workflow: Workflow, state: State, steps: Sequence[Step]) -> set[str]:
    """The tools and child workflows that can still act, from these steps of this state onwards."""

    def actors(state: State, steps: Sequence[Step]) -> set[str]:
        offered = state.tools if any(step.source == "agent" for step in steps) else ()
        return {step.name for step in steps if step.source in ("tool", "workflow")}.union(offered)

    found, seen, frontier = actors(state, steps), set(), [state]
    while frontier:
        for edge in frontier.pop().edges:
            if edge.to_state not in seen:
                seen.add(edge.to_state)
                frontier.append(target := workflow.states[edge.to_state])
                found |= actors(target, target.steps)
    return found
