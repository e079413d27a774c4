"""Running scenarios as tests, and which edges they cover."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from agentcore.errors import InputError
from agentcore.scenarios.compare import differences, story
from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.finding import find_scenario_files
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import simulate
from agentcore.spec.diagnostics import Place
from agentcore.spec.workflow import Edge, Workflow

_STORY_LINES = 60


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    place: Place
    differences: list[str]
    story: list[str]  # of a failure
    seconds: float

    @property
    def passed(self) -> bool:
        return not self.differences

    def explanation(self) -> str:
        return "\n".join([*self.differences, *(["", "What happened:"] if self.story else []), *self.story])


@dataclass(slots=True)
class Coverage:
    """Edges count as they are written: the workflow's own `on` and `onError` once, not once for each state."""

    workflow: Workflow
    taken: set[tuple[str, int]] = field(default_factory=set)

    @property
    def total(self) -> int:
        return len(written_edges(self.workflow))

    @property
    def uncovered(self) -> list[tuple[str, Edge]]:
        """Each with its state, in the order of the file."""
        missed = [
            uses[0]
            for uses in written_edges(self.workflow)
            if self.taken.isdisjoint((s, edge.index) for s, edge in uses)
        ]
        return sorted(missed, key=lambda use: use[1].place)

    @property
    def percent(self) -> float:
        return 100 * (self.total - len(self.uncovered)) / self.total if self.total else 100.0


def written_edges(workflow: Workflow) -> list[list[tuple[str, Edge]]]:
    """Each edge of the file, as its uses: the workflow's own `on` and `onError` have one for each state."""
    uses: dict[object, list[tuple[str, Edge]]] = {}
    for state in workflow.states.values():
        for edge in state.edges:
            key = (edge.kind, edge.event, edge.place) if edge.kind in ("on", "error") else edge
            uses.setdefault(key, []).append((state.name, edge))
    return list(uses.values())


@dataclass(slots=True)
class Report:
    results: list[Result] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)  # one for each workflow

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if not result.passed]

    def run(self, workflow: Workflow, scenarios: Iterable[Scenario]) -> None:
        same = (c for c in self.coverage if (c.workflow.hash, c.workflow.folder) == (workflow.hash, workflow.folder))
        if (coverage := next(same, None)) is None:
            self.coverage.append(coverage := Coverage(workflow))
        self.results += (_run(scenario, coverage) for scenario in scenarios)

    def junit(self) -> bytes:
        root = ElementTree.Element("testsuites")
        by_file: dict[str, list[Result]] = {}
        for result in self.results:
            by_file.setdefault(result.place.file, []).append(result)
        for file, results in by_file.items():
            failures = sum(not result.passed for result in results)
            suite = _element(root, "testsuite", name=file, tests=len(results), failures=failures, errors=0)
            for result in results:
                seconds, line = f"{result.seconds:.6f}", result.place.line
                case = _element(suite, "testcase", name=result.name, classname=file, file=file, line=line, time=seconds)
                if not result.passed:
                    _element(case, "failure", message=result.differences[0]).text = _for_xml(result.explanation())
        return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def run_scenarios(workflow: Workflow, scenarios: Iterable[Scenario]) -> Report:
    report = Report()
    report.run(workflow, scenarios)
    return report


def run_files(paths: Iterable[str | Path]) -> Report:
    """Every scenario in these files and folders. Finding none is an error, so a wrong path cannot pass in CI."""
    paths, report = list(paths), Report()
    for file in [read_scenarios(path) for path in find_scenario_files(paths)]:
        report.run(file.workflow, file.scenarios)
    if not report.results:
        where = ", ".join(map(str, paths))
        raise InputError(f"There are no scenarios in {where}. Write a NAME.test.yaml, or use --generate on a workflow.")
    return report


def _run(scenario: Scenario, coverage: Coverage) -> Result:
    began = time.perf_counter()
    try:
        simulation = simulate(coverage.workflow, scenario)
    except InputError as error:
        return Result(scenario.name, scenario.place, [str(error)], [], time.perf_counter() - began)
    found = differences(simulation, scenario.expect)
    if not found:
        coverage.taken.update(simulation.edges)
    told = list(abridged(story(simulation))) if found else []
    return Result(scenario.name, scenario.place, found, told, time.perf_counter() - began)


def abridged(lines: list[str]) -> Iterator[str]:
    if len(lines) > _STORY_LINES:
        yield f"({len(lines) - _STORY_LINES} earlier lines are left out)"
    yield from lines[-_STORY_LINES:]


def _element(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _for_xml(str(value)) for name, value in attributes.items()})


def _for_xml(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
