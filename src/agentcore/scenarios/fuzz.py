"""Many random runs of one workflow. Each distinct failure is shrunk to a short scenario."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agentcore.core.pending import status
from agentcore.scenarios.compare import story
from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.finding import scenarios_beside
from agentcore.scenarios.format import Scenario, write_generated
from agentcore.scenarios.hints import Hints
from agentcore.scenarios.invariants import Problem, breach, flaw
from agentcore.scenarios.simulator import Given, Simulation, by_state
from agentcore.scenarios.suite import Coverage
from agentcore.scenarios.walk import MAX_ANSWERS, Walk
from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.loader import load
from agentcore.spec.workflow import Workflow

MAX_FAILURES = 10
_RAISED = "raised"
_SAVED_SUFFIX = ".fuzz.test.yaml"
_SHRINK_ANSWERS = 50_000  # played while shrinking one failure


@dataclass(frozen=True, slots=True)
class Failure:
    problem: Problem
    run: int  # its number, from 1. The same seed gives the same runs
    scenario: Scenario
    story: list[str]


@dataclass(slots=True)
class FuzzReport:
    runs: int
    seed: int
    coverage: Coverage
    failures: list[Failure] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)  # by terminal state, or else by status
    answers: int = 0
    rejections: int = 0


def fuzz(workflow: Workflow, runs: int = 2_000, seed: int = 0, examples: Sequence[Scenario] = ()) -> FuzzReport:
    report, hints = FuzzReport(runs, seed, Coverage(workflow)), Hints(workflow)
    for number in range(1, runs + 1):
        walk = Walk(workflow, hints, f"{seed}/{number}", examples)
        simulation, run = walk.simulation, walk.simulation.run
        try:
            problem = _problem(walk.finish())
        except Exception as error:
            problem = Problem("invariant", _RAISED, f"The engine raised {error!r}.")
        report.coverage.taken.update(simulation.edges)
        report.endings[run.state if run.ended == "finished" else f"({status(run)})"] += 1
        report.answers += len(simulation.given)
        report.rejections += run.rejections
        is_new = problem and all(problem[:2] != failure.problem[:2] for failure in report.failures)
        if problem and is_new and len(report.failures) < MAX_FAILURES:
            name = f"{problem.kind}: {problem.subject} (seed {seed}, run {number})"
            report.failures.append(_failure(simulation, problem, number, name))
    return report


def fuzz_file(path: Path, runs: int, seed: int) -> FuzzReport:
    """Fuzz with the scenarios beside the file as examples. Saved failures are not, or saving would change the runs."""
    workflow, examples = load(path), []
    with suppress(WorkflowError):  # reporting a broken scenario file is the job of `test`
        for beside in scenarios_beside(path):
            if not beside.name.endswith(_SAVED_SUFFIX):
                examples += read_scenarios(beside, workflow).scenarios
    return fuzz(workflow, runs, seed, examples)


def save_failures(report: FuzzReport, workflow_path: Path) -> Path:
    path = workflow_path.with_suffix(_SAVED_SUFFIX)
    write_generated(path, workflow_path, [failure.scenario for failure in report.failures], "fuzz --save")
    return path


def _failure(simulation: Simulation, problem: Problem, number: int, name: str) -> Failure:
    if problem[:2] == ("invariant", _RAISED):  # playing it again would only raise again
        scenario = replace(simulation.opening, name=name, answers=by_state(simulation.given))
        return Failure(problem, number, scenario, story(simulation))
    small = _Shrinker(simulation, problem).smallest()
    return Failure(_problem(small) or problem, number, small.scenario(name), story(small))


def _problem(simulation: Simulation) -> Problem | None:
    if len(simulation.given) >= MAX_ANSWERS:
        return Problem("invariant", "ends", f"The run had not ended after {MAX_ANSWERS:,} answers.")
    return breach(simulation) or flaw(simulation)


class _Shrinker:
    """Drops answers, then simplifies values, for as long as the same problem remains."""

    def __init__(self, simulation: Simulation, problem: Problem) -> None:
        self._best = simulation
        self._problem = problem
        self._budget = _SHRINK_ANSWERS

    def smallest(self) -> Simulation:
        while self._budget > 0 and any(self._improves(*candidate) for candidate in self._candidates()):
            pass
        return self._best

    def _candidates(self) -> Iterator[tuple[Scenario, Given]]:
        opening, given = self._best.opening, [entry for entry in self._best.given if not entry[2]]
        for size in dict.fromkeys((len(given) // 2, len(given) // 4, 4, 3, 2, 1)):
            for start in range(0, len(given) - size + 1, size if size > 4 else 1) if size else ():
                yield opening, given[:start] + given[start + size :]
        for value in _simpler(opening.input):
            yield replace(opening, input=value), given
        for position, (state, answer, _) in enumerate(given):
            for key in ("$answer", "$result", "$child", "args", "payload", "result", "values"):
                for value in _simpler(answer.get(key)):
                    yield opening, [*given[:position], (state, {**answer, key: value}, False), *given[position + 1 :]]

    def _improves(self, opening: Scenario, given: Given) -> bool:
        self._budget -= len(given) + 1
        if self._budget <= 0:
            return False
        try:
            simulation = Simulation(self._best.workflow, opening)
            for state, answer, _ in given:
                while not (simulation.run.state == state and simulation.give(answer)):
                    if (natural := simulation.by_itself()) is None:
                        break
                    simulation.give(natural, by_itself=True)
            simulation.settle()
        except Exception:  # the input no longer fits, or this is another problem
            return False
        problem = _problem(simulation) if self._problem.kind == "invariant" else flaw(simulation)
        if problem is None or problem[:2] != self._problem[:2] or simulation.run.rejections > self._best.run.rejections:
            return False
        self._best = simulation
        return True


def _simpler(value: Any) -> Iterator[Any]:
    """Values that are each strictly simpler, so that shrinking ends."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from ({**value, key: simple} for simple in _simpler(member))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], simple, *value[index + 1 :]] for simple in _simpler(item))
    elif isinstance(value, str):
        yield from (text for text in ("a", value.strip().lower()) if value not in ("", "a", text))
    elif type(value) in (int, float):
        yield from (number for number in (0, 1, int(value / 2)) if abs(number) < abs(value))
