import pytest

from agentcore.core.events import Called
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import simulate
from tests.workflows import workflow

IN_TIME = "now < timestamp('2027-01-05T00:00:00Z')"
RULES = {
    "tool": f'tools: {{ pay: {{ effect: EFFECT, guards: ["{IN_TIME}"] }} }}',
    "property": f'tools: {{ pay: {{ effect: EFFECT }} }}\n        properties: [{{ tool: pay, onlyWhen: "{IN_TIME}" }}]',
}
LATE = {"$retry": True, "at": "2027-01-06T00:00:00Z"}


def played(cause, answers, effect="once"):
    paying = workflow(f"""
        context: {{ receipt: string }}
        states:
          start: {{ requires: [{{ name: receipt, from: {{ tool: pay }} }}], transitions: [{{ toState: done }}] }}
          done: {{ terminal: true }}
        {RULES[cause].replace("EFFECT", effect)}
    """)
    simulation = simulate(paying, Scenario(answers={"start": answers}))
    assert not simulation.error
    return simulation.run, sum(isinstance(event, Called) for event in simulation.events)


@pytest.mark.parametrize("cause", RULES)
@pytest.mark.parametrize(
    "answers", [[{"$error": "Closed."}, LATE], [{"$unknown": "Cut."}, {**LATE, "happened": False}]]
)
def test_a_call_that_did_not_happen_is_not_made_once_it_is_forbidden(cause, answers):
    run, calls = played(cause, answers)
    assert (run.blocked.cause, calls) == (cause, 1)


@pytest.mark.parametrize("cause", RULES)
def test_a_retry_in_time_goes_ahead_and_so_does_a_late_one_that_settles_a_doubt(cause):
    assert played(cause, [{"$error": "Closed."}, {"$retry": True}, "R-1"])[0].state == "done"
    assert played(cause, [*[{"$unknown": "Cut."}] * 3, LATE, "R-1"], "idempotent")[0].state == "done"
