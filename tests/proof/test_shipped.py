from pathlib import Path

import pytest

import agentcore
from agentcore.proof.check import check
from agentcore.proof.generate import cover
from agentcore.scenarios.suite import run_scenarios
from tests.outside import ROOT, shared
from tests.proof.samples import codes, results

_FOLDERS = (ROOT / "examples", Path(agentcore.__file__).parent)
SHIPPED = sorted(
    {it.resolve() for folder in _FOLDERS for it in folder.rglob("*.yaml") if "\nfsm:" in f"\n{it.read_text()}"}
)


def test_the_shipped_workflows_are_found():
    assert {"refund", "incident", "triage", "workflow", "airline", "reviews"} <= {path.stem for path in SHIPPED}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_workflow_has_no_error_and_proves_its_properties(path):
    report = check(agentcore.load(path), time_limit_seconds=600)
    assert report.errors == []
    assert set(results(report)) == {"proved"}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_generated_scenarios_cover_every_edge(path):
    workflow = agentcore.load(path)
    report = run_scenarios(workflow, scenarios := cover(workflow))
    assert report.passed
    assert report.coverage[0].uncovered == []
    assert {scenario.expect["status"] for scenario in scenarios} == {"finished"}
    assert scenarios == cover(workflow)


@pytest.mark.parametrize("name", ["article", "dunning", "loan"])
def test_an_ordinary_correct_workflow_raises_no_alarm(name):
    report = check(agentcore.load(Path(__file__).with_name("ordinary") / f"{name}.yaml"), time_limit_seconds=600)
    assert (report.findings, set(results(report))) == ([], {"proved"})


def test_the_original_incident_workflow():
    claims = """
  properties:
    - { name: done-only-through-verify, reach: done, onlyThrough: verify }
    - { name: recovered-in-done, in: done, always: "context.verifyOutcome == 'recovered'" }
"""
    text = shared("seeds/incident-triage.yaml").read_text() + claims
    report = check(agentcore.loads(text), time_limit_seconds=600)
    assert (codes(report), results(report), report.passed) == (["unbounded-loop"], ["proved", "proved"], True)
    assert report.findings[0].state == "verify"
    hasty = agentcore.loads(text.replace("- toState: verify\n", "- toState: notify\n"))
    assert results(check(hasty, time_limit_seconds=600)) == ["refuted", "refuted"]
