"""The published incident workflow, unchanged."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentcore
from agentcore.core.pending import pending
from agentcore.core.requests import AskModel
from tests.core.bench import Machine
from tests.outside import shared

ANSWERS = [{"alertSeverity": "critical"}, {"rootCause": "a deploy"}, {"containment": "rollback"}]


@pytest.fixture(scope="module")
def incident():
    return agentcore.load(shared("seeds/incident-triage.yaml"))


@pytest.mark.parametrize(
    ("containment", "checks", "ending"),
    [
        ("succeeded", ["not_recovered", "recovered"], ["verify", "verify", "notify", "done"]),
        ("succeeded", ["not_recovered"] * 3, ["verify", "verify", "verify", "escalate"]),
        ("failed", [], ["escalate"]),
    ],
)
def test_it_reaches_each_of_its_endings(incident, containment, checks, ending):
    outcomes = iter(checks)

    def ops(call):
        if call.state == "verify":
            return {"verifyOutcome": next(outcomes), "checks": call.key}
        return containment if call.state == "contain" else "PD-1"

    run = agentcore.run(incident, {"alert": "p99"}, tools={"opsTool": ops}, model=agentcore.FakeLLMClient(ANSWERS))
    assert (run.status, run.path) == ("finished", ["assess", "investigate", "contain", *ending])
    assert len(set(run.context["checks"])) == len(checks)


NAMES = st.sampled_from(["alertSeverity", "rootCause", "containment", "verifyOutcome", "notifyRef", "state", "checks"])
WORDS = st.sampled_from(["critical", "rollback", "recovered", "done", "", "Incident resolved.", None, 3, ["x"]])


@settings(max_examples=200)
@given(st.lists(st.lists(st.dictionaries(NAMES, WORDS, max_size=3) | WORDS, max_size=3), min_size=3, max_size=3))
def test_no_model_output_can_skip_verify(incident, junk):
    machine = Machine(incident)
    said = {state: iter([*tries, right]) for state, tries, right in zip(incident.states, junk, ANSWERS, strict=False)}
    while requests := pending(incident, machine.run):
        if isinstance(requests[0], AskModel):
            machine.reply(next(said[machine.run.state]))
        else:
            machine.result(
                "succeeded" if machine.run.state == "contain" else {"verifyOutcome": "not_recovered", "checks": "c"}
            )
    assert machine.place[0] == "attempts" or machine.run.path[-2:] == ["verify", "escalate"]
