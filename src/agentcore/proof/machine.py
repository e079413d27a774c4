"""A whole workflow as moves between states, and the way from a path of moves to a real run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from agentcore.errors import InputError
from agentcore.proof.cycles import distances
from agentcore.proof.encode import Record
from agentcore.proof.frame import Frame, Goal, Move
from agentcore.proof.memory import Memory, Snapshot
from agentcore.proof.solver import Solver
from agentcore.proof.stage import Stage, members
from agentcore.proof.terms import FALSE, TRUE, Substitution, Term, all_of
from agentcore.proof.typed import MILLISECOND
from agentcore.proof.visit import Visit, entry_claims
from agentcore.proof.witness import Witness
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import DEFAULT_NOW, Simulation
from agentcore.spec.durations import format_time
from agentcore.spec.workflow import Workflow

_STARTS_PER_STATE = 3


@dataclass(frozen=True, slots=True, eq=False)
class Start:
    """A real run that has just entered a state. Without a `simulation`, any run that is about to begin."""

    state: str
    length: int  # edges taken so far
    snapshot: Snapshot
    simulation: Simulation | None = None


class Machine:
    def __init__(self, workflow: Workflow, solver: Solver) -> None:
        self.workflow, self.solver = workflow, solver
        self.memory = memory = Memory(workflow)
        self.moves: dict[str, list[Move]] = {}
        self.goals: list[Goal] = []
        for name, state in workflow.states.items():
            solver.keep_time()
            visit = Visit(memory, state)
            self.moves[name] = sorted(visit.moves, key=lambda move: move.edge.index)
            self.goals += visit.goals
        initial, blank = workflow.states[workflow.initial_state], Frame(memory)
        claims = entry_claims(blank, initial)
        self._admitted = blank.needing(*claims.values()).needs
        self._first_goals = [Goal(initial, blank.needing(~holds), "breaks", claim) for claim, holds in claims.items()]
        self.goals += self._first_goals
        self.origin = Start(initial.name, 0, memory.at_start())
        self.starts: dict[str, list[Start]] = {name: [] for name in workflow.states}
        self.distance = distances(self.graph(), [initial.name])
        self.arrivals: dict[str, list[Move]] = {name: [] for name in workflow.states}
        for move in (move for name in self.distance for move in self.moves[name]):
            self.arrivals[move.edge.to_state].append(move)
        self.known = {name: Substitution(dict.fromkeys(it, TRUE)) for name, it in self._always_present().items()}

    def graph(self) -> dict[str, list[str]]:
        return {name: [move.edge.to_state for move in moves] for name, moves in self.moves.items()}

    def _always_present(self) -> dict[str, set[Term]]:
        """The fields that each state is sure to find set. Most reads need no more than this."""
        flags = [slot.present for slot in self.memory.context.values() if slot.present is not TRUE]
        present = {self.origin.state: {it for it in flags if self.origin.snapshot.get(it, it) is TRUE}}
        queue, every = {self.origin.state: None}, set(flags)
        while queue:
            del queue[name := next(iter(queue))]
            before = present[name]
            known = Substitution(dict.fromkeys(before, TRUE))
            for move in self.moves[name]:
                changed, target = move.frame.changed, move.edge.to_state
                after = (before - changed.keys()) | {it for it in every & changed.keys() if known(changed[it]) is TRUE}
                if target not in present or not present[target] <= after:
                    present[target], queue[target] = after & present.get(target, after), None
        return present

    def unrolled(self, start: Start, frames: Sequence[Frame]) -> list[Substitution]:
        """For each frame of a path, what its variables stand for."""
        snapshot, names = start.snapshot, []
        for number, frame in enumerate(frames):
            names.append(name := Substitution(snapshot, number))
            if number + 1 < len(frames):
                snapshot = snapshot.after({old: name(new) for old, new in frame.changed.items()})
        return names

    def play(self, start: Start, path: Sequence[Move | Goal], persists: bool = True) -> Simulation | None:
        """A real run that was given the answers for this path, if any can be. It may have gone another way."""
        names = self.unrolled(start, [way.frame for way in path])
        parts = [] if start.simulation or path[0] in self._first_goals else list(map(names[0], self._admitted))
        for way, name in zip(path, names, strict=True):
            parts.append(all_of(map(name, way.frame.needs + way.frame.plays)))
            if parts[-1] is FALSE:
                return None
        if start.simulation is None and self.memory.reads_time:
            parts.append(self.memory.now >= DEFAULT_NOW * MILLISECOND)
        model = self.solver.example(all_of(parts))
        if model is None:
            return None
        witness = Witness(model)
        wasteful = {way.state for way in path if way.frame.exhausts}
        try:
            simulation = start.simulation.copy() if start.simulation else self._begun(witness)
            for number, (way, name) in enumerate(zip(path, names, strict=True)):
                stage = Stage(simulation, witness, name, start.length + 1 + number, way.state in wasteful, persists)
                for act in way.frame.script:
                    act(stage)
            simulation.settle()
        except InputError:  # a value that was made up does not fit after all
            return None
        return simulation

    def _begun(self, witness: Witness) -> Simulation:
        memory, opening = self.memory, Scenario()
        if isinstance(memory.input, Record):
            opening.input = members(witness, Substitution({}), memory.input)
        elif witness.matters(memory.input.tag, memory.input.data):
            opening.input = witness.value(memory.input)
        if witness.matters(memory.now) and (now := witness.model[memory.now] // MILLISECOND) != DEFAULT_NOW:
            opening.now = format_time(now)
        return Simulation(self.workflow, opening)

    def resting(self, simulation: Simulation) -> Start | None:
        """The run as a start for further paths, if it has just entered a state."""
        run = simulation.run
        if run.ended or run.blocked or run.failure or run.done or run.interrupt is not None:
            return None
        return Start(run.state, len(run.path) - 1, self.memory.of_run(run, simulation.now), simulation)

    def keep(self, simulation: Simulation) -> Start | None:
        starts = self.starts[simulation.run.state]
        if len(starts) < _STARTS_PER_STATE and (start := self.resting(simulation)):
            starts.append(start)
            return start
        return None
