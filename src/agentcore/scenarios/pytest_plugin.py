"""Collects `*.test.yaml` in pytest. Every pytest run loads this, so the rest is imported only when a file is found."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from agentcore.errors import AgentcoreError

if TYPE_CHECKING:
    from agentcore.scenarios.format import Scenario
    from agentcore.spec.workflow import Workflow


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.lower().endswith((".test.yaml", ".test.yml")):
        return None
    from agentcore.scenarios.finding import holds_scenarios

    return ScenarioFile.from_parent(parent, path=file_path) if holds_scenarios(file_path) else None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from agentcore.scenarios.files import read_scenarios

        try:
            file = read_scenarios(self.path)
        except AgentcoreError as error:
            raise self.CollectError(str(error)) from None
        for scenario in file.scenarios:
            name = "".join(character if character.isprintable() else " " for character in scenario.name)
            yield ScenarioItem.from_parent(self, name=name, workflow=file.workflow, scenario=scenario)


class ScenarioItem(pytest.Item):
    def __init__(self, *, workflow: Workflow, scenario: Scenario, **settings: Any) -> None:
        super().__init__(**settings)
        self._workflow = workflow
        self._scenario = scenario

    def runtest(self) -> None:
        from agentcore.scenarios.suite import run_scenarios

        for failure in run_scenarios(self._workflow, [self._scenario]).failures:
            pytest.fail(failure.explanation(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._scenario.place.line - 1, self.name
