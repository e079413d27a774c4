"""Cycles that only a budget ends. Each is shown by a real run that goes round until the budget is spent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from agentcore.core.budgets import MAX_IDLE_MOVES
from agentcore.core.events import Blocked, Failed
from agentcore.proof.cycles import components
from agentcore.proof.frame import Move
from agentcore.proof.generate import Tour
from agentcore.proof.machine import Machine, Start
from agentcore.proof.solver import Undecided
from agentcore.scenarios.simulator import Simulation

_LONGEST_RUN = 300  # edges. A larger budget is taken to be spent once a run has gone this far
_MOST_CYCLES = 40  # tried in one group of states that reach one another


def unbounded_loops(tour: Tour) -> Iterator[tuple[list[Move], Simulation]]:
    """At most one for each group of states that reach one another."""
    machine = tour.machine
    moves = {
        name: [it for it in machine.moves[name] if _is_unattended(it) and it.edge not in tour.dead]
        for name in machine.distance
    }
    labels = components({name: [move.edge.to_state for move in out] for name, out in moves.items()})
    inner = {name: [it for it in out if labels[it.edge.to_state] == labels[name]] for name, out in moves.items()}
    tries = dict.fromkeys(labels.values(), _MOST_CYCLES)
    for name, out in inner.items():
        for move in out:
            if tries[labels[name]] and machine.distance[move.edge.to_state] <= machine.distance[name]:
                tries[labels[name]] -= 1
                cycle = [*_way(inner, move.edge.to_state, name), move]
                with suppress(Undecided, RecursionError):
                    if simulation := _gone_round(tour, cycle):
                        tries[labels[name]] = 0
                        yield cycle, simulation


def _is_unattended(move: Move) -> bool:
    """A person's answer renews the budgets, an event comes from outside, and an error edge is taken only once."""
    if move.edge.kind == "transition":
        return all(step.source != "user" for step in move.state.steps)
    return move.edge.kind == "timeout" and move.state.steps[0].source == "user" if move.state.steps else False


def _way(moves: dict[str, list[Move]], source: str, target: str) -> list[Move]:
    ways: dict[str, list[Move]] = {source: []}
    queue = [source]
    for name in queue:
        for move in moves[name] if target not in ways else ():
            if move.edge.to_state not in ways:
                ways[move.edge.to_state] = [*ways[name], move]
                queue.append(move.edge.to_state)
    return ways[target]


def _gone_round(tour: Tour, cycle: list[Move]) -> Simulation | None:
    machine = tour.machine
    budgets = [move.state.limits.max_exchanges for move in cycle if move.state.steps]
    length = min(_LONGEST_RUN, (min(budgets) + 1) * len(cycle) if budgets else MAX_IDLE_MOVES + 1)
    for start, path in _entries(machine, cycle, length):
        simulation = machine.play(start, path, persists=False)
        if simulation is None:
            continue
        stops = [event.cause for event in simulation.events if isinstance(event, Failed | Blocked)]
        if {"exchanges", "loop"} & set(stops) or len(simulation.run.path) > start.length + len(path):
            return simulation
    return None


def _entries(machine: Machine, cycle: list[Move], length: int) -> Iterator[tuple[Start, list[Move]]]:
    """A real run at the cycle, or else one edge before it, with its path from there."""

    def rounds(offset: int) -> list[Move]:
        return [cycle[(offset + step) % len(cycle)] for step in range(length)]

    def starts(name: str) -> list[Start]:
        return machine.starts[name] or [machine.origin] * (name == machine.origin.state)

    for offset, move in enumerate(cycle):
        if found := starts(move.state.name):
            yield from ((start, rounds(offset)) for start in found[:2])
            return
    for move in machine.arrivals[cycle[0].state.name]:
        yield from ((start, [move, *rounds(0)]) for start in starts(move.state.name)[:1])
