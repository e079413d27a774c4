import subprocess
import sys
from xml.etree import ElementTree

import pytest

from agentcore import FakeLLMClient, InputError, run
from tests import commands
from tests.cli.forked import agentcore
from tests.commands import environment, json_lines
from tests.scenarios.workflows import REFUND

SCENARIOS = """\
workflow: refund.yaml
scenarios:
  - name: small
    answers: { decide: [{ cents: 1 }], pay: [R-1] }
    expect: { state: done }
"""
WRONG = """\
  - name: "large \\e[2J<&"
    answers: { decide: [{ cents: 6000 }] }
    expect: { state: done }
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "refund.yaml").write_text(REFUND)
    (tmp_path / "refund.test.yaml").write_text(SCENARIOS)
    return tmp_path


def test_coverage_lists_the_edges_not_taken_and_can_fail_the_command(folder):
    printed = agentcore("test", "--min-coverage", 25, cwd=folder).stdout
    assert "refund: 2 of 8 edges covered (25%)" in printed
    assert "not taken: refund.yaml:19: decide → approve (context.cents > 5000)" in printed
    (report,) = json_lines(agentcore("test", "refund.yaml", "--min-coverage", 26, "--json", cwd=folder, exits=1))
    assert (report["ok"], report["failed"], len(report["coverage"][0]["uncovered"])) == (False, 0, 6)


def test_a_failure_shows_the_difference_and_the_story_in_text_and_junit(folder):
    (folder / "refund.test.yaml").write_text(SCENARIOS + WRONG)
    printed = agentcore("test", ".", "--junit", "out/junit.xml", cwd=folder, exits=1).stdout
    assert "FAILED refund.test.yaml:6: large \\x1b[2J<&\n  state: expected done, but got approve" in printed
    assert "because context.cents > 5000" in printed and "2 of 8 edges" in printed
    suite = ElementTree.parse(folder / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase/failure").get("message") == "state: expected done, but got approve"


def test_finding_no_scenarios_is_an_error(tmp_path):
    assert "There are no scenarios in" in agentcore("test", cwd=tmp_path, exits=2).stderr
    assert "cannot be read" in agentcore("test", "gone.test.yaml", cwd=tmp_path, exits=2).stderr


def test_generated_scenarios_cover_every_edge(folder):
    agentcore("test", "--generate", "refund.yaml", "--min-coverage", 100, cwd=folder)
    assert (folder / "refund.generated.test.yaml").exists()


def test_a_fuzz_failure_is_the_same_in_another_process_and_is_saved(folder):
    (folder / "refund.yaml").write_text(REFUND.replace("delay: 3h", 'guards: "context.cents < 5000"'))
    command = ("fuzz", "refund.yaml", "--runs", 200, "--seed", 7, "--save", "--json")
    first, second = (commands.agentcore(*command, cwd=folder, exits=1, env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert first.stdout == second.stdout
    assert json_lines(first)[0]["failures"][0]["scenario"]["answers"] == {"decide": [{"cents": 5000}]}
    assert "1 passed" in agentcore("test", "refund.fuzz.test.yaml", cwd=folder).stdout


def test_a_new_project_works_at_once_and_is_never_overwritten(tmp_path):
    project = tmp_path / "new"
    project.mkdir()
    (project / "README.md").write_text("mine")
    agentcore("init", "new", cwd=tmp_path)
    ci = (project / ".github/workflows/agentcore.yml").read_text().splitlines()
    for line in filter(lambda line: "- run: agentcore" in line, ci):
        agentcore(*line.split()[3:], cwd=project)
    assert "/comments/1" in agentcore("run", "workflow.yaml", "--script", "workflow.test.yaml", cwd=project).stdout
    (project / "tools.py").write_text("mine")
    assert "nothing was written" in agentcore("init", "new", cwd=tmp_path, exits=2).stderr
    assert (project / "tools.py").read_text() == (project / "README.md").read_text() == "mine"


def test_a_new_projects_own_tools_work_and_it_acts_on_no_made_up_input(tmp_path):
    agentcore("init", ".", cwd=tmp_path)
    workflow, model = tmp_path / "workflow.yaml", FakeLLMClient(respond=lambda request: {"verdict": "fine"})
    with pytest.raises(InputError, match="author is missing"):
        run(workflow, model=model)
    assert run(workflow, {"author": "bo", "text": "Hi"}, model=model).state == "review"
    link = run(workflow, {"author": "ada", "text": "Hi"}, model=model).context["link"]
    assert (tmp_path / link).read_text() == "ada: Hi\n"


def run_pytest(folder):
    plugin = ["-p", "agentcore", "-p", "no:cacheprovider"]  # by the name of its entry point
    env = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugin], cwd=folder, env=env, capture_output=True, text=True
    )


def test_pytest_collects_each_scenario(folder):
    (folder / "refund.test.yaml").write_text(SCENARIOS + WRONG)
    (folder / "docker-compose.test.yaml").write_text("services: {}")
    printed = run_pytest(folder).stdout
    assert "1 failed, 1 passed" in printed and "state: expected done, but got approve" in printed


def test_the_plugin_loads_nothing_heavy_for_other_projects(tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\ndef test_light():\n    assert not {'yaml', 'pydantic', 'msgspec'} & set(sys.modules)"
    )
    assert "1 passed" in run_pytest(tmp_path).stdout


def test_fuzzing_says_that_runs_left_for_an_operator_are_no_failure(folder):
    printed = agentcore("fuzz", "refund.yaml", "--runs", 200, cwd=folder).stdout
    assert "(blocked)" in printed and "That is no failure." in printed
