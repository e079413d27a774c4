"""A path that is given again is compiled again only if something that it depends on has changed."""

import pytest

import agentcore
from agentcore.spec import redaction
from agentcore.spec.loader import load_if_changed

CHILD = "fsm: { name: child, version: 1, initialState: done, states: { done: { terminal: true } } }"
PARENT = """
fsm:
  name: parent
  version: 1
  initialState: ask
  context: { found: { type: json, redact: true } }
  states:
    ask: { requires: [{ name: found, from: { workflow: parts/child.yaml, input: {} } }], transitions: [{ toState: done }] }
    done: { terminal: true }
"""


def project(folder):
    (folder / "parts").mkdir(parents=True)
    (folder / "parts/child.yaml").write_text(CHILD)
    (folder / "parent.yaml").write_text(PARENT)
    return folder / "parent.yaml"


def test_an_unchanged_file_is_compiled_once(tmp_path):
    file = project(tmp_path)
    assert agentcore.run(file).workflow is agentcore.run(file).workflow


@pytest.mark.parametrize("name", ["parent.yaml", "parts/child.yaml"])
def test_an_edit_to_any_of_its_files_is_seen(tmp_path, name):
    before = load_if_changed(file := project(tmp_path))
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("version: 1", "version: 2"))
    assert before.hash != load_if_changed(file).hash == agentcore.load(file).hash
    (tmp_path / name).unlink()
    with pytest.raises(agentcore.WorkflowError, match="cannot be read"):
        load_if_changed(file)


def test_the_same_name_in_another_folder_is_another_workflow(tmp_path, monkeypatch):
    for folder in (tmp_path / "a", tmp_path / "b"):
        monkeypatch.chdir(project(folder).parent)
        assert load_if_changed("parent.yaml").folder == folder


def test_a_redactor_that_is_registered_later_applies(tmp_path, monkeypatch):
    assert "badge" not in load_if_changed(file := project(tmp_path)).redact
    monkeypatch.setitem(redaction._registered, "badge", str)
    assert "badge" in load_if_changed(file).redact
