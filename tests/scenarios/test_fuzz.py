from random import Random

import pytest

from agentcore.core import calls, moves, properties, reducer, validator
from agentcore.core.decision import Decision
from agentcore.scenarios.compare import differences
from agentcore.scenarios.export import as_scenario
from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.format import Scenario, write_scenarios
from agentcore.scenarios.fuzz import fuzz
from agentcore.scenarios.garbage import Garbage
from agentcore.scenarios.hints import Hints
from agentcore.scenarios.simulator import DEFAULT_NOW, simulate
from agentcore.scenarios.suite import run_scenarios
from agentcore.spec.fields import Field
from agentcore.spec.loader import loads
from tests.scenarios.workflows import EVERYTHING, REFUND, everything
from tests.workflows import random_run

NEEDS_APPROVAL = (
    '  properties: [{ name: approved, tool: pay, onlyWhen: "context.cents < 5000 || has(context.approved)" }]'
)


def test_a_sound_workflow_passes_with_every_edge_taken(tmp_path):
    report = fuzz(everything(tmp_path), runs=600)
    assert [failure.problem for failure in report.failures] == []
    assert report.coverage.uncovered == []
    assert report.rejections > 100 and report.endings["done"] > 100


@pytest.mark.parametrize(
    ("source", "kind", "subject", "cents"),
    [
        (REFUND + NEEDS_APPROVAL, "property", "approved", 5000),
        (REFUND.replace("delay: 3h", 'guards: "context.cents != 4242"'), "hole", "decide", 4242),
        (REFUND.replace("cents > 5000", "cents == 77 && context.approved"), "guard", "decide", 77),
    ],
)
def test_a_fault_at_one_value_is_found_and_shrunk(source, kind, subject, cents):
    workflow = loads(source, ".")
    (failure,) = fuzz(workflow, runs=300).failures
    assert failure.problem[:2] == (kind, subject)
    assert failure.scenario.answers == {"decide": [{"cents": cents}]}
    assert differences(simulate(workflow, failure.scenario), failure.scenario.expect) == []
    assert fuzz(workflow, runs=failure.run).failures == [failure]


def test_a_model_that_can_block_a_run_breaks_ends_in():
    source = REFUND + "  properties: [{ name: ends, endsIn: [done, declined, escalate] }]\n"
    assert [failure.problem.subject for failure in fuzz(loads(source, "."), 200).failures] == ["ends"]
    assert fuzz(loads(source + "  policy: { onError: escalate }", "."), 200).failures == []


def test_scenarios_lend_what_cannot_be_guessed():
    workflow = loads(REFUND.replace("cents > 5000", "cents * 7 == 8638"), ".")
    example = Scenario(answers={"decide": [{"cents": 1234}]})
    assert ("decide", 0) not in fuzz(workflow, 100).coverage.taken
    assert ("decide", 0) in fuzz(workflow, 100, examples=[example]).coverage.taken


def put_unchecked(changes, name, field, value, context):
    changes.values[name] = value if field.type == "enum" else field.clean(value)


def call_again(decision, call):
    return "call" if call.failures < 2 else None


@pytest.mark.parametrize(
    ("owner", "name", "fault", "invariant"),
    [
        (validator.Changes, "put", put_unchecked, "context"),
        (calls, "_back_off", None, "raised"),
        (calls, "next_attempt", call_again, "once"),
        (reducer, "_settled", lambda decision: True, "unresolved"),
        (moves, "unresolved", lambda run: None, "unresolved"),
        (Decision, "safe_text", lambda decision, text: text, "redaction"),
        (calls, "check_rules", lambda *arguments: None, "guards"),
        (properties, "tallies_for_call", lambda *arguments: (), "enforcement"),
        (moves, "route", lambda d, state: moves._take(d, state, state.transitions[-1], (), ()), "guards"),
    ],
)
def test_a_fault_put_into_the_engine_is_caught(tmp_path, monkeypatch, owner, name, fault, invariant):
    everything(tmp_path)
    workflow = loads(EVERYTHING + "  properties: [{ name: once, tool: charge, atMost: 1 }]", tmp_path)
    monkeypatch.setattr(owner, name, fault)
    assert ("invariant", invariant) in [failure.problem[:2] for failure in fuzz(workflow, 150).failures]


@pytest.mark.parametrize(
    "field",
    [
        Field(type="string", pattern=r"^(?:ORD|inv)-\d{4,6}[a-f]?\.[^@]+$"),
        Field(type="string", min_length=30, max_length=31),
        Field(type="int", min=10**12, max=10**12 + 1),
        Field(type="number", min=0.25, max=0.26),
        Field(type="list", of=Field(type="timestamp"), min_items=5),
        Field(type="map", of=Field(type="object", fields={"a": Field(type="enum", values=("x",))})),
    ],
)
def test_made_up_values_fit_their_fields(field):
    garbage = Garbage(Hints(loads(REFUND, ".")), Random(0), DEFAULT_NOW)
    assert all(field.clean(garbage.valid(field, "x")) is not None for _ in range(50))


def test_every_random_run_passes_as_an_exported_test(tmp_path):
    workflow = everything(tmp_path)
    runs = [random_run(workflow, seed) for seed in range(200)]
    exported = [as_scenario(workflow, "r", run.events) for run in runs]
    write_scenarios(tmp_path / "all.test.yaml", tmp_path / "w.yaml", exported)
    scenarios = read_scenarios(tmp_path / "all.test.yaml", workflow).scenarios
    assert scenarios == exported
    assert run_scenarios(workflow, scenarios).failures == []
    assert [scenario.expect["path"] for scenario in scenarios] == [run.run.path for run in runs]


def test_a_run_can_be_exported_at_any_point(tmp_path):
    workflow = everything(tmp_path)
    for seed in range(15):
        events = random_run(workflow, seed).events
        for end in [index for index, event in enumerate(events) if event.at][1:]:
            assert run_scenarios(workflow, [as_scenario(workflow, "r", events[:end])]).passed


def test_a_stepwise_run_writes_a_scenario_with_the_same_journal(tmp_path):
    workflow = everything(tmp_path)
    for seed in range(200):
        run = random_run(workflow, seed)
        assert simulate(workflow, run.scenario("again")).events == run.events
