"""What `check` found."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from agentcore.scenarios.format import Scenario
from agentcore.spec.diagnostics import Place

Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Example:
    """A run of the real reducer: as a test, and line by line."""

    scenario: Scenario
    story: list[str]


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    severity: Severity
    message: str
    place: Place
    state: str | None
    example: Example | None = None

    @property
    def line(self) -> int:
        return self.place.line

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "severity": self.severity, "state": self.state, **_common_json(self)}


@dataclass(frozen=True, slots=True)
class Verdict:
    name: str
    result: Literal["proved", "refuted", "unknown"]
    place: Place
    message: str = ""  # what breaks it, or why it is unknown
    example: Example | None = None

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "result": self.result, **_common_json(self)}


@dataclass(slots=True)
class Report:
    findings: list[Finding] = field(default_factory=list)
    properties: list[Verdict] = field(default_factory=list)

    @staticmethod
    def of(parts: Collection[Report]) -> Report:
        return Report([it for part in parts for it in part.findings], [it for part in parts for it in part.properties])

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def passed(self) -> bool:
        return not self.errors and all(verdict.result == "proved" for verdict in self.properties)

    @property
    def counterexamples(self) -> list[Scenario]:
        examples = [*(it.example for it in self.errors), *(it.example for it in self.properties)]
        return [example.scenario for example in examples if example]

    def to_json(self) -> dict[str, Any]:
        return {
            "findings": [it.to_json() for it in self.findings],
            "properties": [it.to_json() for it in self.properties],
        }


def _common_json(result: Finding | Verdict) -> dict[str, Any]:
    scenario = result.example and result.example.scenario.to_json()
    return {"message": result.message, "file": result.place.file, "line": result.place.line, "scenario": scenario}
