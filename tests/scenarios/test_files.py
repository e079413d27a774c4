import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore.errors import RefusedError
from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.finding import find_scenario_files, find_workflow_files, scenarios_beside
from agentcore.scenarios.format import Scenario, scenarios_text, write_generated
from agentcore.spec.diagnostics import WorkflowError
from tests.scenarios.workflows import REFUND, yaml

HEAD = "workflow: refund.yaml\nscenarios:\n"
SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)
)
TEXTS = st.text() | st.sampled_from(["1e3", "0o7", "no", "NULL", "<<", "a: b", "a #b", "-", "k" * 1_100, "\x85\u2028"])
JSON = st.recursive(SCALARS | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=12)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "refund.yaml").write_text(REFUND)
    return tmp_path


def read(folder, text):
    (folder / "a.test.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_scenarios(folder / "a.test.yaml").scenarios


@given(TEXTS, JSON, st.lists(JSON, max_size=4))
def test_what_is_written_reads_back_the_same(name, input, answers):
    scenario = Scenario(name, input, answers={"on": answers}, expect={"context": {"x": input}})
    assert yaml(scenarios_text("a b.yaml", [scenario])) == {"workflow": "a b.yaml", "scenarios": [scenario.to_json()]}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("answer: {}", "3:5: Unknown key 'answer'. Did you mean 'answers'?"),
        ("answers: {decid: []}", "3:15: Unknown state 'decid'. Did you mean 'decide'?"),
        ("answers: {pay: [{$eror: x}]}", "Did you mean '$error'?"),
        ("answers: {pay: [{$call: x, reslt: 1}]}", "Did you mean 'result'?"),
        ("answers: {pay: [{$error: x, $timeout: true}]}", "Unknown $error option '$timeout'"),
        ("answers: {pay: [{$timeout: false}]}", "$timeout must be true"),
        ("answers: {pay: [{$wait: 5}]}", "'$wait' must be text"),
        ("answers: {pay: [{$wait: soon}]}", "is not a duration"),
        ("answers: {pay: [{$event: withdrwn}]}", "Did you mean 'withdrawn'?"),
        ("answers: {pay: [{$error: x, for: cents}]}", "Unknown requirement 'cents'"),
        ("answers: {pay: [{$calls: [search]}]}", "A call is written"),
        ("answers: {pay: [{$answer: 1, tokens: -1}]}", "'tokens' must not be negative"),
        ("expect: {stat: done}", "Did you mean 'state'?"),
        ("expect: {status: finshed}", "Did you mean 'finished'?"),
        ("expect: {path: [decide, dne]}", "Did you mean 'done'?"),
        ("expect: {context: {cent: 1}}", "Did you mean 'cents'?"),
        ("expect: {calls: [pai]}", "Did you mean 'pay'?"),
        ("now: yesterday", "is not a time"),
        ("now: 1970-01-01", "out of range"),
        ("input: {paid: -1}", "input.paid"),
        ("input: {payed: 1}", "Unknown input 'payed'. Did you mean 'paid'?"),
    ],
)
def test_a_fault_is_reported_with_its_place_and_a_suggestion(folder, entry, message):
    with pytest.raises(WorkflowError) as caught:
        read(folder, f"{HEAD}  - {entry}\n")
    assert message in str(caught.value)
    assert "a.test.yaml:3:" in str(caught.value)


def test_a_missing_workflow_is_named(folder):
    with pytest.raises(WorkflowError, match=r"1:11: There is no workflow file at .*gone.yaml"):
        read(folder, "workflow: gone.yaml\nscenarios: []")


def test_a_byte_order_mark_and_crlf_change_nothing(folder):
    text = f"{HEAD}  - name: é\n    answers: {{decide: {{cents: 1}}}}\n"
    assert read(folder, "\ufeff" + text.replace("\n", "\r\n")) == [Scenario("é", answers={"decide": [{"cents": 1}]})]
    with pytest.raises(WorkflowError, match="UTF-8"):
        read(folder, text.encode("utf-16"))
    assert find_scenario_files([folder]) == [folder / "a.test.yaml"]


def test_files_are_found_by_folder_and_by_workflow(folder):
    for name in ("a.test.yaml", "deep/b.test.yml", ".venv/c.test.yaml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{HEAD}  - name: x")
    (folder / "other.test.yaml").write_text("workflow: other.yaml\nscenarios: []")
    (folder / "docker-compose.test.yaml").write_text("services: !reset {}")
    (folder / "chart.yaml").write_text("{{ not yaml")
    assert [path.name for path in find_scenario_files([folder])] == ["a.test.yaml", "other.test.yaml", "b.test.yml"]
    assert scenarios_beside(folder / "refund.yaml") == [folder / "a.test.yaml"]
    assert find_scenario_files([folder / "refund.yaml", folder / "a.test.yaml"]) == [folder / "a.test.yaml"]
    assert [path.name for path in find_workflow_files([folder, folder / "a.test.yaml"])] == ["refund.yaml"]


def test_a_generated_file_replaces_only_its_own_kind(folder):
    path = folder / "refund.generated.test.yaml"
    for name in ("first", "second"):
        write_generated(path, folder / "refund.yaml", [Scenario(name)], "test --generate")
    edited = path.read_text().partition("\n")[2]
    path.write_text(edited)
    with pytest.raises(RefusedError, match="left alone"):
        write_generated(path, folder / "refund.yaml", [], "test --generate")
    assert path.read_text() == edited
    assert read_scenarios(path).scenarios == [Scenario("second")]


def test_a_folder_is_searched_past_what_editors_leave_in_it(tmp_path):
    text = "fsm: { name: a, initialState: done, states: { done: { terminal: true } } }"
    (tmp_path / "a.yaml").write_text(text)
    (tmp_path / ".a.yaml").write_text(text)
    (tmp_path / ".#a.yaml").symlink_to("ana@laptop.4242")  # Emacs's lock on a file with unsaved changes
    (tmp_path / "moved.yaml").symlink_to("gone.yaml")
    assert find_workflow_files([tmp_path]) == [tmp_path / "a.yaml"]
