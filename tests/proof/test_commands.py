import json
import re

import pytest

from agentcore.proof.graph import dot, mermaid
from tests.commands import agentcore, json_lines
from tests.workflows import workflow

GAP = """
fsm:
  name: gap
  version: 1
  initialState: start
  context: { n: { type: int } }
  states:
    start:
      requires: [{ name: n, from: agent }]
      transitions: [{ toState: end, guards: ["context.n != 7"] }]
    end: { terminal: true }
  properties: [{ name: small, in: end, always: "context.n < 100" }]
"""
PARENT = """
fsm:
  name: parent
  version: 1
  initialState: start
  context: { n: { type: int } }
  states:
    start: { requires: [{ name: n, from: { workflow: gap.yaml } }], transitions: [{ toState: end }] }
    end: { terminal: true }
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "gap.yaml").write_text(GAP)
    (tmp_path / "parent.yaml").write_text(PARENT)
    return tmp_path


def test_a_counterexample_is_told_and_saved_as_a_test_that_runs(folder):
    told = agentcore("check", "gap.yaml", "--save", cwd=folder, exits=1).stdout
    assert "gap.yaml:8: error: hole: No edge out of 'start' passes when context.n is 7." in told
    assert "gave n = 7" in told and "gap.yaml:12: refuted: small" in told
    assert "2 passed, 0 failed" in agentcore("test", "gap.check.test.yaml", cwd=folder).stdout


def test_json_has_the_findings_of_child_workflows_too(folder):
    (report,) = json_lines(agentcore("check", "parent.yaml", "--json", cwd=folder, exits=1))
    (finding,), (claim,) = report["findings"], report["properties"]
    assert [finding[key] for key in ("code", "severity", "file", "line", "state")] == [
        "hole",
        "error",
        "gap.yaml",
        8,
        "start",
    ]
    assert finding["scenario"]["answers"] == {"start": [{"n": 7}]}
    assert (claim["name"], claim["result"], claim["scenario"]["expect"]["cause"]) == ("small", "refuted", "property")


def test_graph_prints_either_format(folder):
    assert 's0 -->|"context.n != 7"| s1' in agentcore("graph", "gap.yaml", cwd=folder).stdout
    assert 's0 -> s1 [label="context.n != 7"];' in agentcore("graph", "gap.yaml", "--format", "dot", cwd=folder).stdout


def test_labels_stay_text():
    guard = json.dumps(
        """input.x == '"]; click s0 <img src=x> %%{init}%% `a` $$b$$ fa:fa-car __c__ #35; &lt; \\\\N'\n|| true"""
    )
    hostile = workflow(f"""
        states:
          start: {{ transitions: [{{ toState: end, guards: [{guard}] }}] }}
          end: {{ terminal: true }}
    """)
    text = " ".join(hostile.states["start"].edges[0].guards[0].text.split())
    (label,) = re.fullmatch(r'  s0 -->\|"([^"<>`%$&:|\\]*)"\| s1', mermaid(hostile).splitlines()[-1]).groups()
    assert re.sub(r"#(\d+);", lambda it: chr(int(it[1])), label) == text
    (label,) = re.fullmatch(r'  s0 -> s1 \[label="((?:[^"\\]|\\["\\])*)"\];', dot(hostile).splitlines()[-2]).groups()
    assert re.sub(r"\\(.)", r"\1", label).replace("&amp;", "&") == text
