"""One step of a visit, as formulas: how its source is asked, how that can fail, and what it may answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from agentcore.core.budgets import MAX_IDLE_MOVES
from agentcore.proof import typed
from agentcore.proof import values as v
from agentcore.proof.encode import Record, Slot
from agentcore.proof.frame import Act, Frame, Goal, choice, likely, offer
from agentcore.proof.memory import Memory, most_exchanges
from agentcore.proof.stage import Stage
from agentcore.proof.terms import FALSE, IF, TRUE, Term, all_of, any_of, constant, variable
from agentcore.proof.values import Value
from agentcore.spec.expressions import Expression
from agentcore.spec.fields import Field
from agentcore.spec.workflow import Property, State, Step, ToolSpec


class Failure(NamedTuple):
    condition: Term
    excused: bool  # a tool, a person or a provider did not answer, so `endsIn` claims nothing
    act: Act | None = None
    exhausts: bool = False


class Asked(NamedTuple):
    frame: Frame
    failures: list[Failure]
    is_open: Term = TRUE  # the source is really asked. If not, only an operator can give its value
    children: Term | None = None  # how many `each` starts


class _Call(NamedTuple):
    args: Record
    made: Term  # the guards pass
    allowed: Term  # by the properties


class Sources:
    def __init__(self, memory: Memory, state: State, goals: list[Goal]) -> None:
        self._memory, self._workflow, self._state, self._goals = memory, memory.workflow, state, goals
        self._times: dict[tuple[int, str], Term] = {}  # of an agent's calls, by step and tool

    def writable(self, step: Step) -> list[str]:
        tools = [self._workflow.tools[name] for name in self._state.tools if step.source == "agent"]
        return [*step.writable, *(name for tool in tools for name in tool.writes)]

    def may_raise(self, frame: Frame, expression: Expression, error: Term, only_rejects: bool = False) -> None:
        if (is_likely := likely(error)) is not FALSE and not frame.is_impossible:
            kind = "reads" if only_rejects else "raises"
            self._goals.append(Goal(self._state, frame.needing(is_likely, error), kind, expression))  # type: ignore[arg-type]

    def describing(self, frame: Frame) -> Term:
        """When the description cannot be filled in."""
        return self._evaluated(frame, {it.text: it for it in self._state.description.expressions})[1]

    def ask(self, frame: Frame, step: Step) -> Asked:
        spent = self._exhausted(frame, step)
        exhaustion = Failure(spent, False, partial(Stage.exhaust, step=step), True)
        if step.source == "tool":
            asked = self._ask_tool(frame, step, spent)
        elif step.source == "workflow":
            asked = self._ask_children(frame, step)
        else:
            error = FALSE if step.source == "event" else self.describing(self._view(frame, step))
            asked = Asked(frame, [Failure(error, False)], ~error)
            asked = self._ask_agent(asked, step) if step.source == "agent" else asked
        return asked._replace(failures=[*asked.failures, exhaustion])

    def answer(self, frame: Frame, step: Step, asked: Asked, when: Term = TRUE) -> Frame:
        """The frame once the step's values are in. With `when`, they may not be."""
        memory, state = self._memory, self._state
        if not state.parallel or step is state.steps[-1]:
            frame = frame.waiting(scripted=True)
        if state.timeout and memory.reads_time:
            frame = frame.playing(frame[memory.now] < memory.now + state.timeout.after_ms * typed.MILLISECOND)
        slots = {}
        for name, field in step.writable.items():
            required = name in step.requirements and step.requirements[name].required
            slots[name] = Slot(TRUE if required else choice(f"gives {name}"), offer(name, field))
            frame = _given(frame, name, slots[name], when, step)
            if asked.children is not None:
                frame = frame.playing(slots[name].present, v.SIZE(slots[name].value.data).equals(asked.children))
        supplied = choice("an operator supplies it") if step.source != "user" and not state.on_error else FALSE
        frame = frame.needing(asked.is_open | self._may_block(frame, step)).playing(asked.is_open | supplied)
        frame = frame.setting({memory.idle_moves: IF(when, v.ZERO, frame[memory.idle_moves])})
        frame = frame.acting(partial(Stage.answer, step=step, slots=slots, when=when, now=frame[memory.now]))
        view = self._view(frame, step)
        frame = replace(frame, plays=view.plays)
        for name, requirement in step.requirements.items():
            for rule in requirement.rules:
                value, applies = view.evaluate(rule.expression), when & slots[name].present
                if when is TRUE:
                    self.may_raise(frame.needing(applies), rule.expression, value.raises, only_rejects=True)
                frame = frame.needing(applies.implies(value.is_true))
        if step.source == "user":
            frame = frame.setting({it: IF(when, v.ZERO, frame[it]) for it in memory.visits.values()})
        return frame

    def _may_block(self, frame: Frame, step: Step) -> Term:
        """When a source that cannot be asked may block the run, instead of sending it down an error edge."""
        state, memory = self._state, self._memory
        if step.source == "user":  # whose answer nobody else can give
            return constant(memory.reads_time or state.parallel)
        exits = [(it, self._workflow.states[it.to_state]) for it in state.edges[len(state.transitions) :]]
        is_plain = all(to.terminal and not (it.writes or to.entry_properties) for it, to in exits)
        # A person's answer and a tool's result are taken even while a run is blocked.
        after_an_answer = step.index > 0 and state.steps[step.index - 1].source in ("user", "tool")
        if state.on_error is None or state.parallel or after_an_answer or not is_plain:
            return TRUE
        return frame[memory.idle_moves] >= MAX_IDLE_MOVES

    def _view(self, frame: Frame, step: Step) -> Frame:
        """What a step's expressions see. In a parallel state, that depends on who has answered."""
        if not self._state.parallel:
            return frame
        others = [name for other in self._state.steps if other is not step for name in self.writable(other)]
        return frame.blurring(dict.fromkeys(others)).setting({self._memory.now: self._memory.now}).waiting()

    def _evaluated(
        self, frame: Frame, expressions: Mapping[str, Expression], **others: Value
    ) -> tuple[dict[str, Value], Term]:
        """Their values, and when one of them raises."""
        values, error = {}, FALSE
        for name, expression in expressions.items():
            values[name] = frame.evaluate(expression, **others)
            self.may_raise(frame.needing(~error), expression, values[name].error)
            error |= values[name].error
        return values, error

    def _exhausted(self, frame: Frame, step: Step) -> Term:
        """When the state's exchanges can run out in this step."""
        state = self._state
        visits = frame[self._memory.visits[state.name]] if state.name in self._memory.visits else v.ZERO
        budgets = [(state.limits.max_exchanges, list(state.steps))]
        if step.source == "agent":
            own = [it for it in state.steps if (it.source, it.name) == ("agent", step.name)]
            budgets.append((state.limits.max_agent_exchanges, own))
        spent = FALSE
        for limit, steps in budgets:
            costs = [most_exchanges(self._workflow, state, it) for it in steps]
            so_far = sum(costs if state.parallel else costs[: steps.index(step) + 1])
            spent |= TRUE if so_far > limit else visits > (limit - so_far) // sum(costs)
        return spent

    def _ask_tool(self, frame: Frame, step: Step, spent: Term) -> Asked:
        tool = self._workflow.tools[step.name]
        if self._memory.reads_time:
            # The first call of a visit is made at once, unless something blocks it and an operator retries later.
            at_once = Sources(self._memory, self._state, [])._call(frame, tool, step.args, {})
            held_up = constant(step.index > 0 or bool(self._workflow.policy.deadline_ms))
            frame = frame.waiting(held_up | spent | ~at_once.made | ~at_once.allowed)
        view = self._view(frame, step)
        call = self._call(view, tool, step.args, {})
        self._retry_later(view.needing(call.made, call.allowed), step, tool, call.args)
        frame = _counted(replace(frame, plays=view.plays), view, tool, call, IF(call.made, v.ONE, v.ZERO))
        frame = frame.playing(call.made.implies(call.allowed))
        earlier = sum(other.source == "tool" and other.name == tool.name for other in self._state.steps[: step.index])
        too_many = tool.max_calls is not None and (earlier >= tool.max_calls or tool.name in self._state.tools)
        failures = [
            Failure(call.made, True, partial(Stage.give, answer={"$error": "It failed."}, step=step)),
            Failure(~call.made | constant(too_many), False),
        ]
        return Asked(frame, failures, call.made)

    def _retry_later(self, frame: Frame, step: Step, tool: ToolSpec, args: Record) -> None:
        """A call that did not happen is checked again before its next attempt, which may come at any time."""
        for claim in tool.properties:
            if claim.form != "onlyWhen" or claim.expression is None:
                continue
            if self._state.parallel or "now" in claim.expression.reads:  # else nothing that it reads can change
                later = self._view(frame, step).waiting(scripted=True)
                passing = [later.evaluate(rule.expression, args=args).is_true for rule in tool.guards]
                later = later.needing(*passing, ~later.evaluate(claim.expression, args=args).is_true)
                act = partial(Stage.retry_later, step=step, now=later[self._memory.now])
                self._goals.append(Goal(self._state, later.acting(act), "breaks", claim))

    def _ask_agent(self, asked: Asked, step: Step) -> Asked:
        frame, policy = asked.frame, self._workflow.policy
        tools = [self._workflow.tools[name] for name in self._state.tools]
        written = dict.fromkeys(name for tool in tools for name in tool.writes)
        for tool in tools:
            if tool.writes or any(claim.form == "atMost" for claim in tool.properties):
                frame = self._past_calls(frame, step, tool, frame.blurring(written))
        view = self._view(frame, step).waiting(scripted=True)
        for tool in tools:  # one more call, after all that the agent may have done so far
            slots, rest = _chosen_arguments(tool)
            act = partial(Stage.call, step=step, tool=tool, args=Record.of(slots, rest), now=view[self._memory.now])
            left = self._times.get((step.index, tool.name), v.ZERO).between(None, _most_calls(tool, -1))
            calling = view.needing(left).playing(asked.is_open).acting(act)
            call = self._call(calling, tool, tool.args, slots, rest)
            self._retry_later(calling.needing(call.made, call.allowed), step, tool, call.args)
        failures = [
            Failure(TRUE, True, partial(Stage.give, answer={"$outage": "No model answers."}, step=step)),
            Failure(~self._falls_back(frame, step), False, partial(Stage.spend_attempts, step=step)),
        ]
        if policy.max_tokens is not None or policy.max_cost_usd is not None:
            failures.append(Failure(TRUE, False, partial(Stage.overspend, step=step)))
        return asked._replace(frame=frame, failures=[*failures, *asked.failures])

    def _past_calls(self, frame: Frame, step: Step, tool: ToolSpec, then: Frame) -> Frame:
        """All of an agent's calls of one tool in one step, as one call that is made some number of `times`."""
        times = variable("times", "Int", "local", lambda it: it.between(0, _most_calls(tool)), _seldom)
        self._times[step.index, tool.name] = times
        then, (slots, rest) = self._view(then, step).waiting(), _chosen_arguments(tool)
        call = Sources(self._memory, self._state, [])._call(then, tool, tool.args, slots, rest)
        frame = replace(frame, plays=then.plays).needing((times > 0).implies(call.made))
        frame = _counted(frame.playing((times > 0).implies(call.allowed)), then, tool, call, times)
        results = {name: Slot(choice(f"writes {name}"), offer(name, field)) for name, field in tool.writes.items()}
        for name, slot in results.items():
            frame = _given(frame, name, slot, times > 0, None)
        args = Record.of(slots, rest)
        return frame.acting(partial(Stage.call, step=step, tool=tool, args=args, times=times, results=results))

    def _falls_back(self, frame: Frame, step: Step) -> Term:
        """When spent attempts are sure to end in a contribution."""
        for name, requirement in step.requirements.items():
            fallback = requirement.field.fallback
            is_blank = isinstance(fallback, str) and not fallback.strip()
            if requirement.field.append or (requirement.required and (fallback is None or is_blank)):
                return FALSE
            if fallback is not None and not is_blank:
                frame = frame.writing(name, Slot(TRUE, typed.literal(fallback, requirement.field)))
        if all(field.fallback is None for field in step.writable.values()):
            return FALSE
        holds = []
        for name, requirement in step.requirements.items():
            # The other fields may keep what the last answer got right.
            mixed = self._view(frame, step).blurring(other for other in step.requirements if other != name).waiting()
            if requirement.field.fallback is not None:
                holds += [mixed.evaluate(rule.expression).is_true for rule in requirement.rules]
            if requirement.rules and len(step.requirements) > 1:
                read = {it for rule in requirement.rules for it in rule.expression.reads}
                holds.append(constant(not read & {"context", *(f"context.{it}" for it in step.writable if it != name)}))
        return all_of(holds)

    def _ask_children(self, frame: Frame, step: Step) -> Asked:
        child, view = step.child, self._view(frame.waiting(), step)
        assert child is not None
        items, error = self._evaluated(view, {"each": child.each} if child.each else {})
        size, others = None, {}
        if child.each:
            # If the input of any item cannot be worked out, this is the place of one.
            size, index = v.SIZE(items["each"].data), variable("index", "Int", "local", lambda it: it >= 0)
            view, others = view.needing(~error, index < size), {"item": typed.item(items["each"], index)}
        inputs = child.input if isinstance(child.input, Mapping) else {"input": child.input}
        values, bad_input = self._evaluated(view, inputs, **others)
        declared = child.workflow.input or {}
        refused = any_of(typed.written(values[it], declared[it]).error for it in values if it in declared)
        if declared and not isinstance(child.input, Mapping):
            refused = typed.written(values["input"], Field(type="object", fields=declared)).error
        has_item = all_of(view.needs[len(frame.needs) :])
        error |= has_item & bad_input
        anyway = choice("taken anyway")  # a child drops undeclared keys, so `refused` may say too much
        starts = ~refused | anyway
        failures = [
            Failure(starts, True, partial(Stage.give, answer={"$error": "The child run was cancelled."}, step=step)),
            Failure(error, False),
            Failure(has_item & refused, False),
        ]
        return Asked(replace(frame, plays=view.plays).playing(~anyway), failures, ~error & starts, size)

    def _call(
        self,
        frame: Frame,
        tool: ToolSpec,
        filled: Mapping[str, Expression],
        chosen: Mapping[str, Slot],
        rest: Value | None = None,
    ) -> _Call:
        """A call at this point. What can go wrong with it becomes goals."""
        slots, (values, error) = dict(chosen), self._evaluated(frame, filled)
        for name in filled:
            value = typed.as_argument(values[name], self._memory.hidden[tool.name], (tool.parameters or {}).get(name))
            slots[name], error = Slot(TRUE, value._replace(error=FALSE)), error | value.error
        for name in self._memory.untyped_arguments[tool.name].intersection(slots):
            slots[name] = Slot(
                slots[name].present, typed.as_argument(slots[name].value, typed.JSON, None)._replace(error=FALSE)
            )
        args, made = Record.of(slots, rest), ~error
        for rule in tool.guards:
            value = frame.evaluate(rule.expression, args=args)
            self.may_raise(frame.needing(made), rule.expression, value.raises, only_rejects=True)
            made &= value.is_true
        allowed = TRUE
        for claim in tool.properties:
            if claim.form == "onlyWhen":
                assert claim.expression is not None
                holds = frame.evaluate(claim.expression, args=args).is_true
            else:
                counted, raises = _tallied(frame, claim, args)
                holds = ~raises & ~(counted & (frame[self._memory.counts[claim.name]] >= claim.at_most))
            self._goals.append(Goal(self._state, frame.needing(made, ~holds), "breaks", claim))
            allowed &= holds
        return _Call(args, made, allowed)


def _given(frame: Frame, name: str, slot: Slot, when: Term, step: Step | None) -> Frame:
    """A source's write of one field. A requirement that it leaves out is cleared."""
    field, (given, value) = frame.memory.workflow.context[name], slot
    is_required = step is not None and name in step.requirements
    if field.append and given is not TRUE and is_required:
        # An operator may supply a step again, so items can be there although the last answer had none.
        again = choice("supplied again")
        frame, given = frame.playing(~again), given | again
    if is_required and not field.append:
        frame = frame.clearing(name, when)
    stored = is_required and not field.append and field.type != "list" and when is TRUE
    frame, fits = (frame.writing(name, slot), TRUE) if stored else frame.putting(name, value, when & given)
    never_blank = step is not None and step.source in ("agent", "user") and field.max_length != 0
    blank = value.data.equals("") if never_blank and field.type == "string" else FALSE
    return frame.needing(fits, ~blank, ~value.is_a(v.NULL))


def _chosen_arguments(tool: ToolSpec) -> tuple[dict[str, Slot], Value | None]:
    if tool.parameters is None:
        return {}, typed.fresh("args", _ARGUMENTS, "local")._replace(field=typed.JSON)
    open_ones = {name: field for name, field in tool.parameters.items() if name not in tool.args}
    return {name: Slot(*typed.member_slot(name, field, "local")) for name, field in open_ones.items()}, None


def _most_calls(tool: ToolSpec, more: int = 0) -> int | None:
    limit = 1 if tool.max_calls is None and tool.effect in (None, "once") else tool.max_calls
    return None if limit is None else limit + more


def _tallied(frame: Frame, claim: Property, args: Record) -> tuple[Term, Term]:
    """Whether a call counts towards the one value of `per` that is followed, and when `per` raises."""
    if claim.expression is None:
        return TRUE, FALSE
    per, memory = frame.evaluate(claim.expression, args=args), frame.memory
    tag = memory.key_tags[claim.name]
    same = per.data.equals(memory.keys[claim.name]) & tag.equals(per.tag)
    return same if per.tag is v.TEXT else v.equal(per, Value(tag, memory.keys[claim.name])), per.error


def _counted(frame: Frame, then: Frame, tool: ToolSpec, call: _Call, times: Term) -> Frame:
    counts = {frame.memory.counts[it.name]: it for it in tool.properties if it.form == "atMost"}
    return frame.setting(
        {count: frame[count] + IF(_tallied(then, it, call.args)[0], times, v.ZERO) for count, it in counts.items()}
    )


def _seldom(times: Term) -> Term:
    return (times <= 8) & (times <= 3) & (times <= 1) & (times <= 0)


_ARGUMENTS = Field(type="map")
