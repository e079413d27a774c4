"""Runs through the real reducer, in simulated time and with no I/O."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

from agentcore.core.events import Called, Event, Moved, Origin, Started
from agentcore.core.explain import quote
from agentcore.core.outcomes import Outcome
from agentcore.core.pending import status
from agentcore.core.reducer import decide, start
from agentcore.core.run import Run
from agentcore.errors import InputError, RefusedError
from agentcore.scenarios.answers import short_form, spelled_out
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.player import Player
from agentcore.spec.durations import parse_time_ms
from agentcore.spec.workflow import Workflow

Given = list[tuple[str, Any, bool]]  # for each answer: the state, the answer, and whether it came by itself
DEFAULT_NOW = parse_time_ms("2027-01-04T09:00:00Z")


class Simulation(Player):
    """One run, given one answer at a time. `copy` branches it, and `scenario` writes down what it was told."""

    __slots__ = ("error", "events", "given", "opening", "refusals")

    def __init__(self, workflow: Workflow, opening: Scenario) -> None:
        """Starts the run, and reads none of the answers. Raises `InputError` if the input is not as declared."""
        now = DEFAULT_NOW if opening.now is None else parse_time_ms(opening.now)
        origin = Origin("", opening.effects, max_tokens=opening.max_tokens, max_cost_usd=opening.max_cost_usd)
        run, self.events = start(workflow, "scenario", opening.input, now, "key", origin)
        super().__init__(workflow, run, now)
        self.error = ""  # why the script does not fit the run
        self.refusals: list[str] = []  # of people's answers, events and orders, which leave no trace in a journal
        self.given: Given = []
        self.opening = opening

    def give(self, answer: Any, by_itself: bool = False) -> bool:
        """Play one answer. False, with nothing changed, if the run is at no point where it could be given."""
        outcomes = self.play(answer)
        if outcomes is None:
            return False
        self.given.append((self.run.state, answer, by_itself))
        for outcome in outcomes:
            self.hear(outcome)
        return True

    def hear(self, outcome: Outcome) -> None:
        try:
            self.events += decide(self.workflow, self.run, outcome, self.now)
        except (InputError, RefusedError) as error:
            self.refusals.append(str(error))

    def settle(self) -> None:
        """Let delays, back-offs and withdrawn work run out."""
        while (answer := self.by_itself()) is not None:
            self.give(answer, by_itself=True)

    def copy(self) -> Simulation:
        twin = copy(self)
        twin.run = self.run.copy()
        twin.events, twin.refusals, twin.given = self.events[:], self.refusals[:], self.given[:]
        return twin

    @property
    def edges(self) -> list[tuple[str, int]]:
        """Each edge taken, in order: its state, and its index in that state's `edges`."""
        return list(_edges_taken(self.events))

    def outcome(self) -> dict[str, Any]:
        return {**observed(self.run, self.events), "rejections": self.run.rejections + len(self.refusals)}

    def scenario(self, name: str) -> Scenario:
        """A scenario that leads to exactly this point, and expects it."""
        given = self.given
        if self.unanswered() or self.by_itself():
            given = [*given, (self.run.state, {"$stop": True}, False)]
        full = replace(self.opening, name=name, answers=by_state(given), expect=expecting(self.outcome()))
        if not any(by_itself for _, _, by_itself in given):
            return full
        brief = replace(full, answers=by_state([entry for entry in given if not entry[2]]))
        again = simulate(self.workflow, brief)
        return brief if not again.error and again.events == self.events else full


def observed(run: Run, events: Sequence[Event]) -> dict[str, Any]:
    """The value of every key of `expect`."""
    calls: dict[str, dict[str, Any]] = {}
    for event in events:
        if type(event) is Called:
            calls.setdefault(event.key, {"tool": event.tool, "args": event.args})
    return {
        "status": status(run).value,
        "state": run.state,
        "path": run.path,
        "context": run.context,
        "rejections": run.rejections,
        "calls": list(calls.values()),
        "cause": run.blocked.cause if run.blocked else "",
        "reason": run.blocked.reason if run.blocked else "",
        "text": run.text,
    }


def expecting(outcome: dict[str, Any]) -> dict[str, Any]:
    """What a written scenario expects. Wording is left out, so that it survives a change of words."""
    calls = [call if call["args"] else call["tool"] for call in outcome["calls"]]
    kept = {**outcome, "calls": calls, "reason": "", "text": ""}
    return deepcopy({key: value for key, value in kept.items() if value})


def by_state(given: Given) -> dict[str, list[Any]]:
    answers: dict[str, list[Any]] = {}
    for state, answer, _ in given:
        answers.setdefault(state, []).append(short_form(spelled_out(answer)[1]))
    return answers


def _edges_taken(events: list[Event]) -> Iterator[tuple[str, int]]:
    state = ""
    for event in events:
        if type(event) is Moved:
            yield state, event.edge
            state = event.to
        elif type(event) is Started:
            state = event.state


def simulate(workflow: Workflow, scenario: Scenario) -> Simulation:
    """Play a whole scenario. Raises `InputError` if its input is not as declared; any other misfit is `.error`."""
    simulation = Simulation(workflow, scenario)
    run, places = simulation.run, dict.fromkeys(scenario.answers, 0)
    try:
        while True:
            state = run.state
            answers, place = scenario.answers.get(state, ()), places.get(state, 0)
            if place < len(answers) and simulation.give(answers[place]):
                places[state] += 1
                if spelled_out(answers[place])[0] == "$stop":
                    break
            elif (answer := simulation.by_itself()) is not None:
                simulation.give(answer, by_itself=True)
            else:
                if question := simulation.unanswered():
                    simulation.error = simulation.lack(question)
                    if place < len(answers):
                        simulation.error += f" Its next one, {quote(answers[place])}, is not for that."
                break
    except InputError as error:
        simulation.error = str(error)
    for state, answers in scenario.answers.items():
        if places[state] < len(answers) and not simulation.error and not _may_be_left(run, state, scenario.expect):
            left = len(answers) - places[state]
            simulation.error = f"{left} answer(s) in '{state}' went unused, from {quote(answers[places[state]])}."
    return simulation


def _may_be_left(run: Run, state: str, expect: dict[str, Any]) -> bool:
    """A spare answer usually means a skipped step. It does not where the scenario expects the run to fall short."""
    stops_short = (run.escalated or run.ended != "finished") and bool(expect.keys() & {"status", "state", "path"})
    path = run.path
    if state not in path:
        return stops_short or "path" in expect
    return stops_short and state in path[-2 if run.ended == "finished" else -1 :]
