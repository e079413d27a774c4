"""Plays a path that the solver found on the real reducer, one visit's script after another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentcore.proof.encode import Record, Slot
from agentcore.proof.memory import most_exchanges
from agentcore.proof.terms import Substitution, Term
from agentcore.proof.typed import MILLISECOND
from agentcore.proof.values import ONE, Value
from agentcore.proof.witness import Witness
from agentcore.scenarios.simulator import Simulation
from agentcore.spec.durations import format_time
from agentcore.spec.workflow import Step, ToolSpec

_MOST_REPEATS = 2_000
_NONSENSE = {"$unusable": "The answer makes no sense."}


@dataclass(frozen=True, slots=True)
class Stage:
    """One visit. An answer that the run is at no point to take is left out, so the caller must look at the result."""

    _simulation: Simulation
    _witness: Witness
    _names: Substitution
    _visit: int
    _wasteful: bool  # agents use all their attempts, on the way to spending a budget
    _persists: bool  # an operator retries the run when it has spent its exchanges

    def give(self, answer: dict[str, Any], step: Step | None = None) -> bool:
        simulation, run, retried = self._simulation, self._simulation.run, False
        if step is not None and simulation.state.parallel:
            answer = {**answer, "for": next(iter(step.requirements))}
        while run.visit <= self._visit:
            if run.visit == self._visit and simulation.give(answer):
                return True
            if (natural := simulation.by_itself()) is not None:
                simulation.give(natural, by_itself=True)
            elif self._persists and run.blocked and run.blocked.cause == "exchanges" and not retried:
                retried = simulation.give({"$retry": True})
            else:
                break
        return False

    def answer(self, step: Step, slots: Mapping[str, Slot], when: Term, now: Term) -> None:
        simulation, run = self._simulation, self._simulation.run
        if not self._number(when):
            return
        if self._wasteful and step.source == "agent" and not simulation.state.tools:
            for _ in range(most_exchanges(simulation.workflow, simulation.state, step) - 1):
                self.give(_NONSENSE, step)
        values = members(self._witness, self._names, Record.of(slots))
        if run.visit == self._visit and step.index in run.done:  # an `each` over nothing
            return
        if (
            not self.give({"$answer": values, **self._at(now)}, step)
            and run.blocked
            and run.blocked.cause in ("guard", "expression")
        ):
            self.give({"$retry": True, "values": values})

    def call(
        self,
        step: Step,
        tool: ToolSpec,
        args: Record,
        now: Term | None = None,
        times: Term = ONE,
        results: Mapping[str, Slot] | None = None,
    ) -> None:
        for number in range(min(self._number(times), _MOST_REPEATS)):
            call = {"$call": tool.name, "args": members(self._witness, self._names, args)}
            if results is not None:
                call["result"] = {} if number else members(self._witness, self._names, Record.of(results))
            self.give({**call, **(self._at(now) if now else {})}, step)

    def retry_later(self, step: Step, now: Term) -> None:
        """The call's outcome is unknown until the run blocks. Then an operator finds that it did not happen."""
        self._repeat({"$unknown": "The connection was lost."}, step)
        blocked = self._simulation.run.blocked
        verdict = {"happened": False} if blocked and blocked.cause == "effect" else {}
        self.give({"$retry": True, **verdict, **self._at(now)})

    def spend_attempts(self, step: Step) -> None:
        self._repeat({"$refusal": "I cannot help with that."}, step)

    def exhaust(self, step: Step) -> None:
        if step.source == "agent":
            self._repeat({"$call": "noSuchTool"} if self._simulation.state.tools else _NONSENSE, step)

    def overspend(self, step: Step) -> None:
        policy = self._simulation.workflow.policy
        cost = {"costUsd": policy.max_cost_usd} if policy.max_tokens is None else {"tokens": policy.max_tokens}
        self.give({**_NONSENSE, **cost}, step)

    def _repeat(self, answer: dict[str, Any], step: Step) -> None:
        run = self._simulation.run
        for _ in range(_MOST_REPEATS):
            if (run.visit == self._visit and (run.blocked or step.index in run.done)) or not self.give(answer, step):
                break

    def _number(self, term: Term) -> int:
        return int(self._witness.model[self._names(term)])

    def _at(self, now: Term) -> dict[str, str]:
        if not self._witness.matters(*self._names(now).variables):
            return {}
        moment = self._number(now) // MILLISECOND
        return {"at": format_time(moment)} if moment > self._simulation.now else {}


def members(witness: Witness, names: Substitution, record: Record) -> dict[str, Any]:
    def plain(value: Value) -> Any:
        return witness.value(Value(names(value.tag), names(value.data), field=value.field))

    rest = plain(record.rest) if record.rest else {}
    slots = {name: record.slot(name) for name in record.names}
    given = {name: plain(value) for name, (present, value) in slots.items() if witness.model[names(present)]}
    return {**(rest if isinstance(rest, dict) else {}), **given}
