"""One visit to a state, as formulas: every way out of it, and everything that can go wrong in it.

This is a second reading of the rules in `core`, and it must allow at least all that they allow. That includes what
follows a block: an operator may retry at any later time, or supply the value of any source but a person.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import chain

from agentcore.core.budgets import MAX_IDLE_MOVES
from agentcore.proof import typed
from agentcore.proof import values as v
from agentcore.proof.frame import Act, Frame, Goal, Move, choice, likely
from agentcore.proof.memory import Memory
from agentcore.proof.sources import Failure, Sources
from agentcore.proof.stage import Stage
from agentcore.proof.terms import FALSE, TRUE, Term, all_of, any_of, constant
from agentcore.spec.workflow import Edge, Property, State, Write


class Visit:
    def __init__(self, memory: Memory, state: State) -> None:
        self.moves: list[Move] = []
        self.goals: list[Goal] = []
        self._memory, self._state = memory, state
        self._sources = Sources(memory, state, self.goals)
        self._claims_an_ending = any(claim.form == "endsIn" for claim in memory.workflow.properties)
        frame = Frame(memory)
        if state.name in memory.visited:
            frame = frame.setting({memory.visited[state.name]: TRUE})
        if state.terminal:
            self._sources.describing(frame)
        else:
            self._route(self._in_parallel(frame) if state.parallel and state.steps else self._in_order(frame))

    def _in_order(self, frame: Frame) -> Frame:
        steps = self._state.steps
        for step in steps:
            asked = self._sources.ask(frame, step)
            self._interrupt(asked.frame.dropping(steps[step.index :]).playing(asked.is_open))
            self._fail(asked.frame.dropping(steps[step.index :]), asked.failures)
            frame = self._sources.answer(asked.frame, step, asked)
        return frame

    def _in_parallel(self, frame: Frame) -> Frame:
        """Any of the sources may have answered, in any order."""
        steps, questions = self._state.steps, []
        for step in steps:
            questions.append(self._sources.ask(frame, step))
            frame = questions[-1].frame
        writers = list(chain.from_iterable(self._sources.writable(step) for step in steps))
        contested = [name for name in dict.fromkeys(writers) if writers.count(name) > 1]
        done, partly = [choice(f"step {step.index} is done") for step in steps], frame
        for step, asked, is_done in zip(steps, questions, done, strict=True):
            frame = self._sources.answer(frame, step, asked)
            partly = self._sources.answer(partly, step, asked, is_done)
        partly = partly.blurring(contested)
        for step, is_done in zip(steps, done, strict=True):
            partly = partly.dropping([step], ~is_done)
        partly = partly.needing(~all_of(done))
        self._interrupt(partly.playing(*(asked.is_open for asked in questions)))
        for asked, is_done in zip(questions, done, strict=True):
            self._fail(partly.playing(~is_done), asked.failures)
        return frame.blurring(contested)

    def _route(self, frame: Frame) -> None:
        state = self._state
        self._interrupt_at_the_end(frame)
        frame, stuck = frame.waiting(), []
        for edge in state.transitions:
            passing, failing = frame, []
            for guard in edge.guards:
                value = frame.evaluate(guard)
                self._sources.may_raise(passing, guard, value.raises)
                failing.append(all_of(passing.needs[len(frame.needs) :]) & value.is_false)
                stuck.append((passing, value.raises))
                passing = passing.needing(value.is_true)
            stuck.append((passing, self._take(passing, edge)))
            frame = frame.needing(any_of(failing))
        self._add(Goal(state, frame, "hole", state))
        for before, condition in [*stuck, (frame, TRUE)]:
            if condition is not FALSE and not before.is_impossible:
                self._fail(before, [Failure(condition, False)])

    def _interrupt_at_the_end(self, frame: Frame) -> None:
        """Every value is in, but the run may be blocked here, or an interruption may have waited for an effect."""
        state, workflow = self._state, self._memory.workflow
        last = state.steps[0 if state.parallel else -1 :]
        has_effect = any(step.source == "tool" and workflow.tools[step.name].effect != "read" for step in last[-1:])

        def during_the_call(answer: dict[str, object]) -> Frame:
            script: tuple[Act, ...] = (*frame.script[:-1], partial(Stage.give, answer=answer), *frame.script[-1:])
            return replace(frame, script=script).playing(constant(has_effect))

        for event, edge in state.on.items():
            self._take(during_the_call({"$event": event}), edge)
        if state.timeout and any(step.source != "user" for step in last):
            self._take(during_the_call({"$timeout": True}), state.timeout)
        if workflow.policy.deadline_ms and any(step.source == "tool" for step in last):
            self._fail(during_the_call({"$deadline": True}), [Failure(TRUE, True)])

    def _interrupt(self, frame: Frame, can_time_out: bool = True) -> None:
        state = self._state
        for event, edge in state.on.items():
            self._take(frame.acting(partial(Stage.give, answer={"$event": event})), edge)
        if state.timeout and can_time_out:
            self._take(frame.acting(partial(Stage.give, answer={"$timeout": True})), state.timeout)
        if self._memory.workflow.policy.deadline_ms:
            self._fail(frame, [Failure(TRUE, True, partial(Stage.give, answer={"$deadline": True}))])

    def _fail(self, start: Frame, failures: list[Failure]) -> None:
        memory, state = self._memory, self._state
        for failure in failures:
            frame = replace(start.needing(failure.condition), exhausts=failure.exhausts)
            frame = frame.acting(failure.act) if failure.act else frame
            if frame.is_impossible:
                continue
            # An error edge is taken once for each cause.
            blocks = memory.failed_before.get(state.name, FALSE) if state.on_error else TRUE
            if not failure.excused:
                self._blocks(frame.needing(blocks))
            if state.on_error:
                marks = {memory.excused: TRUE} if failure.excused else {}
                marks |= {blocks: TRUE} if blocks is not FALSE else {}
                self._take(frame.setting(marks), state.on_error)

    def _take(self, frame: Frame, edge: Edge) -> Term:
        """Returns when one of the edge's actions fails."""
        memory, state = self._memory, self._state
        if frame.is_impossible:
            return FALSE
        if edge.kind == "timeout":
            due = {memory.now: memory.now + edge.after_ms * typed.MILLISECOND} if memory.reads_time else {}
            frame = frame.setting({memory.excused: TRUE, **due})
        frame = frame if edge.kind == "transition" else frame.waiting()
        self._add(Goal(state, frame, "fires", edge))
        before, errors = frame, []
        for write in edge.writes:
            after, error = _written(frame, write)
            if write.expression or error is not FALSE:
                self._add(Goal(state, frame.needing(likely(error), error), "raises", write.expression or edge))
            errors.append(error)
            frame = after.needing(~error)
        if edge.kind != "transition":
            self._blocks(before.needing(any_of(errors)))
        if edge.delay_ms:
            self._interrupt(frame, can_time_out=False)
            frame = frame.setting({memory.now: frame[memory.now] + edge.delay_ms * typed.MILLISECOND}).waiting()
        self._enter(frame, edge)
        return any_of(errors)

    def _enter(self, frame: Frame, edge: Edge) -> None:
        memory, state = self._memory, self._state
        if state.name in memory.visits:
            frame = frame.setting({memory.visits[state.name]: frame[memory.visits[state.name]] + 1})
        if state.name in memory.idlers and edge.kind == "transition":
            self._blocks(frame.needing(memory.idle_moves >= MAX_IDLE_MOVES))
        frame = frame.setting({memory.idle_moves: frame[memory.idle_moves] + 1})
        admitted = entry_claims(frame, memory.workflow.states[edge.to_state])
        for claim, holds in admitted.items():
            self._add(Goal(state, frame.needing(~holds), "breaks", claim))
        frame = frame.needing(*admitted.values())
        if not frame.is_impossible:
            self.moves.append(Move(state, frame, edge))

    def _blocks(self, frame: Frame) -> None:
        if self._claims_an_ending:
            self._add(Goal(self._state, frame, "blocks", None))

    def _add(self, goal: Goal) -> None:
        if not goal.frame.is_impossible:
            self.goals.append(goal)


def entry_claims(frame: Frame, target: State) -> dict[Property, Term]:
    """When each property lets a run enter the state."""
    claims = {}
    for claim in target.entry_properties:
        if claim.expression is not None:
            claims[claim] = frame.evaluate(claim.expression).is_true
        else:
            claims[claim] = frame[
                frame.memory.excused if claim.form == "endsIn" else frame.memory.visited[claim.states[0]]
            ]
    return claims


def _written(frame: Frame, write: Write) -> tuple[Frame, Term]:
    """The frame after one key of an `assign` or `set`, and when that fails."""
    field = frame.memory.workflow.context[write.name]
    if write.expression is None and write.value is None:
        return frame.clearing(write.name), FALSE
    if write.expression is None:
        after, fits = frame.putting(write.name, typed.literal(write.value, field))
        return after, ~fits
    value = frame.evaluate(write.expression)
    stored, is_null = (typed.added if field.append else typed.written)(value, field), value.is_a(v.NULL)
    after, fits = frame.putting(write.name, stored, ~is_null)
    return after.clearing(write.name, is_null), value.error | (~is_null & stored.error) | ~fits
