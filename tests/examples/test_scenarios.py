import pytest

from agentcore.scenarios.suite import run_files
from agentcore.support import WORKFLOW_FILE
from tests.outside import ROOT

WORKFLOWS = [WORKFLOW_FILE, *sorted(path for path in ROOT.glob("examples/*/*.yaml") if ".test." not in path.name)]


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda path: path.stem)
def test_each_workflow_passes_its_own_scenarios(workflow):
    results = run_files([workflow.with_suffix(".test.yaml")]).results
    assert results and {result.name: result.differences for result in results if result.differences} == {}
