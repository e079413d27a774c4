import pytest

import agentcore
from agentcore.core import outcomes
from agentcore.core.events import Asked, Moved
from tests.core.bench import Machine


def routing(transitions, more="", policy="{}"):
    return Machine(f"""
        context:
          n: {{ type: int }}
          limit: {{ type: int }}
          count: {{ type: int, default: 0, max: 2 }}
          twice: {{ type: int }}
        states:
          start: {{ requires: [{{ name: n, from: agent }}], transitions: {transitions}, {more} }}
          a: {{ terminal: true }}
          b: {{ terminal: true }}
        policy: {policy}
    """)


def test_the_first_edge_that_passes_fires_and_the_journal_says_why():
    machine = routing("""[{ toState: a, guards: ["context.n > 0", "context.n > 9"] },
                          { toState: b, guards: ["context.n > 1"] }, { toState: a }]""").reply({"n": 5})
    (moved,) = machine.all(Moved)
    assert (moved.to, moved.why, moved.why_not) == ("b", ("context.n > 1",), (("a", "context.n > 9"),))


def test_a_guard_that_raises_lets_no_later_edge_fire():
    machine = routing("""[{ toState: a, guards: ["context.n > context.limit"] }, { toState: b }]""").reply({"n": 5})
    assert machine.place == ("guard", "start")
    assert "limit" in machine.run.blocked.reason


def test_the_model_is_never_asked_again_to_get_another_edge():
    machine = routing("""[{ toState: a, guards: ["context.n > 9"] }]""").reply({"n": 5}).hear(outcomes.Retry())
    assert (machine.place, len(machine.all(Asked))) == (("no-edge", "start"), 1)
    assert machine.hear(outcomes.Retry(values={"n": 10})).place == ("finished", "a")


def test_actions_run_in_order_and_pass_the_validator():
    machine = routing(
        """[{ toState: start, onTransition: [{ set: { count: context.count + 1 } }, { set: { twice: context.count * 2 } }] }]"""
    )
    machine.reply({"n": 1}).reply({"n": 1}).reply({"n": 1})
    assert (machine.place, machine.run.context) == (("expression", "start"), {"n": 1, "count": 2, "twice": 4})


def test_an_old_value_is_cleared_when_its_state_is_left_without_a_new_one():
    machine = routing("[{ toState: start }]", "onError: b", "{ maxAttempts: 1 }").reply({"n": 1})
    assert machine.run.context["n"] == 1
    assert machine.reply({"n": "x"}).place == ("finished", "b")
    assert "n" not in machine.run.context


def test_an_error_edge_is_taken_once_for_each_cause():
    machine = routing("[{ toState: a }]", "onError: start", "{ maxAttempts: 1 }").reply({}).reply({})
    assert (machine.place, machine.run.path) == (("attempts", "start"), ["start", "start"])


def test_a_budget_ends_an_unattended_loop_and_a_retry_renews_it():
    machine = routing("[{ toState: start }]", policy="{ maxExchangesPerAgentPerStage: 2 }")
    assert machine.reply({"n": 1}).reply({"n": 1}).place == ("exchanges", "start")
    assert "maxExchangesPerAgentPerStage" in machine.run.blocked.reason
    assert machine.hear(outcomes.Retry()).reply({"n": 1}).place == ("running", "start")


@pytest.mark.parametrize(("policy", "cause"), [("{ maxTokens: 100 }", "tokens"), ("{ maxCostUsd: 0.1 }", "cost")])
def test_rejected_answers_count_against_tokens_and_cost(policy, cause):
    usage = outcomes.Usage(input_tokens=30, output_tokens=20, cost_usd=0.05)
    machine = routing("[{ toState: a }]", policy=policy).reply({}, usage=usage).reply({}, usage=usage)
    assert machine.place == (cause, "start")


def test_the_deadline_withdraws_the_request():
    machine = routing("[{ toState: a }]", policy="{ deadline: 1m }")
    request = machine.request
    assert machine.wait(60_000).place == ("deadline", "start")
    with pytest.raises(agentcore.RefusedError):
        machine.hear(outcomes.Reply(request.id, "m", {"n": 1}))


def test_a_loop_with_no_contribution_blocks():
    machine = Machine("states: { start: { transitions: [{ toState: start }] } }")
    assert (machine.place, len(machine.all(Moved))) == (("loop", "start"), 128)


def test_a_run_that_keeps_crashing_its_worker_is_blocked_and_progress_clears_the_count():
    machine = routing("[{ toState: start }]")
    for _ in range(4):
        machine.hear(outcomes.Claim("w", recovered=True))
    machine.reply({"n": 1})
    for _ in range(4):
        assert machine.hear(outcomes.Claim("w", recovered=True)).place == ("running", "start")
    assert machine.hear(outcomes.Claim("w", recovered=True)).place == ("crashes", "start")


def test_an_operator_cannot_stand_in_for_a_role():
    machine = Machine("""
        context: { ok: { type: boolean } }
        states:
          start: { requires: [{ name: ok, from: { user: boss } }], transitions: [{ toState: done, guards: [context.ok] }] }
          done: { terminal: true }
    """).hear(outcomes.Answer("start.1", {"ok": False}))
    for order in (outcomes.Retry(values={"ok": True}), outcomes.Answer("start.1", {"ok": True})):
        with pytest.raises(agentcore.RefusedError):
            machine.hear(order)
