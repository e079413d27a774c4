"""Whether any run can reach a goal: a search backwards from it, which ends in a proof or in a real run.

Each node is a state with a formula that every run satisfies if it goes on from there to the goal. A node that implies
earlier ones of its state adds nothing, so when no node is left and none has met the start of a run, no run gets there.

A node holds only the conditions that have been found to matter, or it would differ for every path. When a path meets
a start but cannot really be taken, the conditions that forbid it matter from then on, and the search begins again.
"""

from __future__ import annotations

import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count

from agentcore.proof.frame import Goal, Move
from agentcore.proof.machine import Machine, Start
from agentcore.proof.solver import OutOfTime, Undecided
from agentcore.proof.terms import FALSE, TRUE, Substitution, Term, all_of, any_of, conjuncts, named
from agentcore.scenarios.simulator import Simulation

Confirm = Callable[[Simulation], object]
_Path = tuple[Move | Goal, ...]

# What one search may spend, so that a hopeless one leaves time for the rest.
MOST_QUERIES = 3_000
_NODES_PER_QUERY = 20
_SHARE_OF_TIME = 0.25
_MOST_FAILED_PLAYS = 12
_MOST_GENERATIONS = 8


class _Refined(Exception):
    pass


class _Unconfirmed(Undecided):
    pass


def find(
    machine: Machine, goals: Sequence[Goal], confirms: Confirm, shortest: bool = True, queries: int = MOST_QUERIES
) -> Simulation | None:
    """A real run that reaches a goal, or None if there is none. Raises `Undecided` if neither can be shown."""
    search = _Search(machine, goals, confirms, queries)
    try:
        found = search.run()
    except _Unconfirmed as doubt:
        search.scripted, found = True, None
        with suppress(Undecided):
            found = search.run()
        if found is None:
            raise doubt from None
    if found is not None and shortest:
        search.scripted, search.shorter_than = True, search.length
        with suppress(Undecided, OutOfTime):
            return search.run() or found
    return found


class _Search:
    def __init__(self, machine: Machine, goals: Sequence[Goal], confirms: Confirm, queries: int) -> None:
        self.scripted = False  # only paths that a scenario can play. Finding none then proves nothing
        self.shorter_than: int | None = None
        self.length = 0  # of the run that was found
        self._machine, self._solver, self._confirms = machine, machine.solver, confirms
        self._goals = [goal for goal in goals if goal.state.name in machine.distance]
        self._allowance = queries
        self._give_up_at = time.monotonic() + machine.solver.time_limit_seconds * _SHARE_OF_TIME
        self._matters: set[Term] = set()
        self._generations = 2  # for how many turns of a loop a node keeps what was chosen in each
        self._has_forgotten = False
        self._failed_plays = 0
        self._stop_at = 0.0  # in the count of queries

    def run(self) -> Simulation | None:
        allowance = self._allowance if self.shorter_than is None else self._allowance // 5
        self._stop_at, self._failed_plays = self._solver.queries + allowance, 0
        while True:
            try:
                return self._round()
            except _Refined:
                continue
            except RecursionError:
                raise Undecided("a value depends on too long a chain of earlier ones") from None

    def _round(self) -> Simulation | None:
        machine, order = self._machine, count()
        seen: dict[str, list[tuple[Term, ...]]] = defaultdict(list)
        heap: list[tuple[int, int, int, Term, _Path]] = []

        def push(formula: Term, path: _Path) -> None:
            length = machine.distance[path[0].state.name] + len(path) - 1
            if self.shorter_than is None or length < self.shorter_than:
                heapq.heappush(heap, (length, -len(path), next(order), formula, path))

        for goal in self._goals:
            push(TRUE, (goal,))
        while heap:
            self._solver.keep_time()
            *_, after, path = heapq.heappop(heap)
            self._stop_at -= 1 / _NODES_PER_QUERY
            if self._solver.queries > self._stop_at:
                raise Undecided(f"the search was given up {len(path)} steps deep, with no proof and no counterexample")
            if time.monotonic() > self._give_up_at:
                raise Undecided("the search used up its quarter of the time limit (raise it with --time-limit)")
            state, formula = path[0].state.name, self._before(after, path[0])
            if formula is FALSE or self._is_implied(formula, seen[state]):
                continue
            seen[state].append(conjuncts(formula))
            for start in self._starts(state):
                if self._solver.possible(Substitution(start.snapshot)(formula)) and (found := self._try(start, path)):
                    return found
            for move in machine.arrivals[state]:
                push(formula, (move, *path))
        return None

    def _starts(self, state: str) -> Iterator[Start]:
        machine = self._machine
        for start in machine.starts[state]:
            if self.shorter_than is None or start.length == machine.distance[state]:
                yield start
        if state == machine.origin.state:
            yield machine.origin

    def _conditions(self, way: Move | Goal) -> tuple[Term, ...]:
        return way.frame.needs + way.frame.plays if self.scripted else way.frame.needs

    def _before(self, after: Term, way: Move | Goal) -> Term:
        """What must hold on entering the way's state, for `after` to hold on leaving it."""
        known, conditions = self._machine.known[way.state.name], self._conditions(way)
        if FALSE in conditions:
            return FALSE
        kept = [it for it in conditions if it in self._matters]
        is_changed = not after.variables.isdisjoint(way.frame.changed)
        formula = known(all_of([Substitution(way.frame.changed)(after) if is_changed else after, *kept]))
        related = list(map(known, conditions))
        related = related if isinstance(way, Goal) else _connected(related, formula.variables)
        if (related or formula is not after) and not self._solver.possible(all_of([formula, *related])):
            return FALSE
        if formula is after:
            return formula
        chosen = [it for it in formula.variables if it.symbol.lifetime == "local"]
        generation = next(n for n in count() if not any(named(it, n) in formula.variables for it in chosen))
        parts: Iterable[Term] = conjuncts(formula)
        if generation >= self._generations:
            parts, self._has_forgotten = [it for it in parts if it.variables.isdisjoint(chosen)], True
        lasting = frozenset(it for it in formula.variables if it.symbol.lifetime in ("entry", "fixed"))
        return Substitution({}, generation)(all_of(_connected(parts, lasting)))

    def _is_implied(self, formula: Term, earlier: list[tuple[Term, ...]]) -> bool:
        parts = set(conjuncts(formula))
        if any(map(parts.issuperset, earlier)):
            return True
        rest = [all_of(it for it in other if it not in parts) for other in earlier[-40:]]
        return bool(rest) and not self._solver.possible(formula & ~any_of(rest))

    def _try(self, start: Start, path: _Path) -> Simulation | None:
        machine = self._machine
        names = machine.unrolled(start, [way.frame for way in path])
        pairs = [(name(it), it) for way, name in zip(path, names, strict=True) for it in self._conditions(way)]
        parts = list(dict.fromkeys(part for part, _ in pairs if part is not TRUE))
        conflict = [FALSE] if FALSE in parts else self._solver.conflict(parts)
        if conflict is not None:
            if news := [it for part, it in pairs if part in conflict and it not in self._matters]:
                self._matters.update(news[-1:] if FALSE in conflict else news)
                raise _Refined
            if self._has_forgotten and self._generations < _MOST_GENERATIONS:
                self._generations, self._has_forgotten = self._generations * 2, False
                raise _Refined
        elif (simulation := machine.play(start, path)) is not None and self._confirms(simulation):
            self.length = start.length + len(path) - 1
            return simulation
        self._failed_plays += conflict is None
        if (start is machine.origin and not self.scripted) or (
            self.scripted and self._failed_plays > _MOST_FAILED_PLAYS
        ):
            raise _Unconfirmed(self._doubt(path, parts))
        return None

    def _doubt(self, path: _Path, parts: list[Term]) -> str:
        states = [way.state.name for way in path]
        route = " → ".join(states if len(states) <= 8 else [*states[:3], "…", *states[-4:]])
        names = self._machine.unrolled(self._machine.origin, [way.frame for way in path])
        plays = [name(it) for way, name in zip(path, names, strict=True) for it in way.frame.plays]
        if self._solver.possible(all_of(parts)) and not self._solver.possible(all_of(parts + plays)):
            return f"on the path {route} it rests on what an operator does with a blocked run, or on a race"
        return f"on the path {route} it rests on something that the solver does not model, and no run showed it"


def _connected(parts: Iterable[Term], variables: frozenset[Term]) -> list[Term]:
    """The parts that share a variable with these, or with another such part."""
    parts, size = list(parts), -1
    while len(variables) > size:
        size = len(variables)
        variables = variables.union(*[it.variables for it in parts if not variables.isdisjoint(it.variables)])
    return [it for it in parts if not variables.isdisjoint(it.variables)]
