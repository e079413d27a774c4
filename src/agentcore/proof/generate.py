"""A real run for every edge that one can take, and the knowledge of which edges none can."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from agentcore.proof.cycles import distances, reverse
from agentcore.proof.frame import Frame, Goal
from agentcore.proof.machine import Machine, Start
from agentcore.proof.search import find
from agentcore.proof.solver import OutOfTime, Solver, Undecided
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import Simulation
from agentcore.scenarios.suite import written_edges
from agentcore.spec.workflow import Edge, Workflow

_LEAST_QUERIES, _MOST_QUERIES = 4, 500  # for one edge
_LONGEST_ENDING = 12  # edges added to a scenario, only to bring it to an end


class Tour:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.written = written_edges(machine.workflow)
        self.runs: dict[Edge, Simulation] = {}  # the first to take each
        self.entered = {machine.origin.state}
        self.dead: set[Edge] = set()
        self._siblings = {edge: [it for _, it in uses] for uses in self.written for _, edge in uses}
        self._covered: set[Edge] = set()

    def go_forwards(self, start: Start) -> None:
        """Try each new edge from runs that are already there, which settles most of them."""
        queue = [start]
        for start in queue:
            for move in self.machine.moves[start.state]:
                if move.edge not in self._covered:
                    with suppress(Undecided):
                        simulation = self.machine.play(start, [move])
                        if simulation and (arrived := self._record(simulation)):
                            queue.append(arrived)

    def search_the_rest(self, queries: int) -> None:
        """The edges that are left share the queries. One that stays undecided is neither covered nor dead."""
        left = sum(uses[0][1] not in self._covered for uses in self.written)
        each = min(max(queries // max(left, 1), _LEAST_QUERIES), _MOST_QUERIES)
        machine, goals = self.machine, defaultdict[object, list[Goal]](list)
        for goal in machine.goals:
            if goal.kind == "fires":
                goals[goal.subject].append(goal)
        for uses in sorted(self.written, key=lambda uses: machine.distance.get(uses[0][0], 0)):
            if uses[0][1] in self._covered:
                continue
            taken = {(state, edge.index) for state, edge in uses}
            wanted = [goal for _, edge in uses for goal in goals[edge]]
            with suppress(Undecided):
                found = find(machine, wanted, lambda it: not taken.isdisjoint(it.edges), False, each)  # noqa: B023
                if found is None:
                    self._bury([edge for _, edge in uses])
                elif start := self._record(found):
                    self.go_forwards(start)

    def can_enter(self, name: str) -> bool:
        """False only if no run can."""
        goal = Goal(self.machine.workflow.states[name], Frame(self.machine.memory), "fires", None)
        with suppress(Undecided):
            return name in self.entered or bool(find(self.machine, [goal], lambda it: True, False, _MOST_QUERIES // 10))
        return True

    def _bury(self, edges: list[Edge]) -> None:
        self.dead.update(edges)
        arrivals = self.machine.arrivals[edges[0].to_state]
        arrivals[:] = [move for move in arrivals if move.edge not in self.dead]

    def _record(self, simulation: Simulation) -> Start | None:
        states = self.machine.workflow.states
        new = [edge for name, index in simulation.edges if (edge := states[name].edges[index]) not in self._covered]
        for edge in new:
            self.runs.setdefault(edge, simulation)
            self._covered.update(self._siblings[edge])
            self.entered.add(edge.to_state)
        return self.machine.keep(simulation) if new else None


def cover(workflow: Workflow, time_limit_seconds: float = 120) -> list[Scenario]:
    """Scenarios that between them take every edge for which a run was found. Each expects what happens today."""
    machine = Machine(workflow, Solver(time_limit_seconds))
    tour = Tour(machine)
    with suppress(OutOfTime):
        tour.go_forwards(machine.origin)
        tour.search_the_rest(queries=50_000)
    ends = [name for name, state in workflow.states.items() if state.terminal]
    ordinary = {name: [edge.to_state for edge in state.transitions] for name, state in workflow.states.items()}
    to_an_end = distances(reverse(ordinary), ends)
    owners = {edge: name for uses in tour.written for name, edge in uses}
    scenarios: dict[Edge, Scenario] = {}
    taken: set[tuple[str, int]] = set()
    for edge, simulation in sorted(tour.runs.items(), key=lambda it: -len(it[1].run.path)):
        if (owners[edge], edge.index) not in taken:
            with suppress(Undecided, OutOfTime):
                simulation = _ended(machine, simulation, to_an_end)
            taken.update(simulation.edges)
            how = "" if edge.kind == "transition" else f" on {edge.event or edge.kind}"
            scenarios[edge] = simulation.scenario(f"{owners[edge]} to {edge.to_state}{how} (edge {edge.index + 1})")
    if not scenarios and (
        only := machine.play(
            machine.origin, [Goal(workflow.states[machine.origin.state], Frame(machine.memory), "fires", None)]
        )
    ):
        return [only.scenario("starts")]
    return [scenarios[edge] for edge in sorted(scenarios, key=lambda edge: edge.place)]


def _ended(machine: Machine, simulation: Simulation, to_an_end: dict[str, int]) -> Simulation:
    for _ in range(_LONGEST_ENDING):
        start = machine.resting(simulation)
        if start is None or to_an_end.get(start.state, _LONGEST_ENDING) >= _LONGEST_ENDING:
            break
        moves = [
            it for it in machine.moves[start.state] if it.edge.kind == "transition" and it.edge.to_state in to_an_end
        ]
        runs = (machine.play(start, [move]) for move in sorted(moves, key=lambda it: to_an_end[it.edge.to_state]))
        further = next((it for it in runs if it and len(it.run.path) > len(simulation.run.path)), None)
        if further is None:
            break
        simulation = further
    return simulation
