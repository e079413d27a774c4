import pytest

import agentcore
from agentcore.core import outcomes
from agentcore.core.events import Called
from tests.core.bench import Machine


def claiming(claim):
    return Machine(f"""
        context: {{ cents: {{ type: int }}, receipt: {{ type: string }} }}
        tools: {{ pay: {{ args: {{ cents: context.cents }} }} }}
        states:
          start:
            requires: [{{ name: cents, from: agent }}]
            timeout: {{ after: 1h, toState: late }}
            transitions: [{{ toState: done, guards: ["context.cents == 0"] }}, {{ toState: pay }}]
          pay:
            requires: [{{ name: receipt, from: {{ tool: pay }} }}]
            transitions: [{{ toState: start }}]
          done: {{ terminal: true }}
          late: {{ terminal: true }}
        policy: {{ onError: late }}
        properties: [{{ name: claim, {claim} }}]
    """)


@pytest.mark.parametrize(
    ("claim", "amounts", "state", "payments"),
    [
        ("reach: done, onlyThrough: pay", [0], "start", 0),
        ("in: pay, always: context.cents < 10", [1, 10], "start", 1),
        ("tool: pay, onlyWhen: args.cents < 10", [1, 10], "pay", 1),
        ("tool: pay, atMost: 2", [1, 1, 1], "pay", 2),
        ("tool: pay, atMost: 1, per: args.cents", [1, 2, 3, 2], "pay", 3),
        ("endsIn: [late]", [0], "start", 0),
        ("in: pay, always: context.receipt == ''", [1], "start", 0),
    ],
)
def test_a_step_that_would_break_a_property_blocks_and_takes_no_error_edge(claim, amounts, state, payments):
    machine = claiming(claim)
    for cents in amounts:
        if machine.reply({"cents": cents}).place == ("running", "pay"):
            machine.result("R")
    assert (machine.place, machine.run.blocked.property) == (("property", state), "claim")
    assert machine.hear(outcomes.Retry()).place == ("property", state)
    assert len(machine.all(Called)) == payments


def test_ends_in_claims_nothing_of_a_run_whose_source_did_not_answer():
    assert claiming("endsIn: [done]").wait(3_600_000).place == ("finished", "late")
    assert claiming("endsIn: [done]").reply({"cents": 1}).refuse().place == ("finished", "late")


def test_retrying_one_key_counts_once():
    machine = Machine("""
        context: { receipt: { type: string } }
        states:
          start: { requires: [{ name: receipt, from: { tool: pay } }], transitions: [{ toState: done }] }
          done: { terminal: true }
        properties: [{ name: once, tool: pay, atMost: 1 }]
    """)
    assert machine.refuse().hear(outcomes.Retry()).result("R").place == ("finished", "done")


def test_the_first_state_is_entered_like_any_other():
    machine = Machine(
        """
        input: { cents: { type: int } }
        states: { start: { transitions: [{ toState: done }] }, done: { terminal: true } }
        properties: [{ name: positive, in: start, always: input.cents > 0 }]
        """,
        {"cents": 0},
    )
    assert machine.place == ("property", "start")
    with pytest.raises(agentcore.RefusedError, match="from its start"):
        machine.hear(outcomes.Retry())


def test_an_agents_call_that_did_not_happen_can_be_made_again_under_the_same_key():
    machine = Machine("""
        context: { x: { type: string } }
        tools: { pay: {} }
        states:
          start: { tools: [pay], requires: [{ name: x, from: agent }], transitions: [{ toState: done }] }
          done: { terminal: true }
        properties: [{ name: once, tool: pay, atMost: 1 }]
    """)
    machine.use("pay", to="nobody").refuse().hear(outcomes.Retry()).use("pay", to="ana").result("R").reply({"x": "ok"})
    assert (machine.place, len({call.key for call in machine.all(Called)})) == (("finished", "done"), 1)
