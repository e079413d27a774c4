import pytest

from agentcore.core.events import Contributed
from agentcore.scenarios.compare import differences, story
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import DEFAULT_NOW, Simulation, simulate
from agentcore.spec.loader import load, loads
from tests.outside import shared
from tests.scenarios.workflows import ORDER, REFUND, everything, play, yaml

HOUR_MS = 3_600_000
refund = loads(REFUND, ".")
READ = "read: [{kind: refund, summary: s, items: [1, 2, 3]}]"
GATHER = "gather: [{verdict: true}, {stock: 1}, {held: h}, {guess: 1}, {paid: 5}]"
LATER = "{due: '2030-01-01'}"


@pytest.fixture
def rich(tmp_path):
    return everything(tmp_path)


def misfit(answers, workflow=refund, input=None):
    return simulate(workflow, Scenario(input=input, answers=yaml(f"{{{answers}}}"))).error


def test_the_incident_recovers_on_the_second_check():
    play(
        load(shared("seeds/incident-triage.yaml")),
        """assess: [{alertSeverity: nonsense}, {alertSeverity: critical}], investigate: [{rootCause: deploy}],
        contain: [{containment: rollback}, {containmentOutcome: succeeded}], notify: [{notifyRef: PD-1}],
        verify: [{verifyOutcome: not_recovered, checks: first}, {verifyOutcome: recovered, checks: second}]""",
        path=["assess", "investigate", "contain", "verify", "verify", "notify", "done"],
        context={"checks": ["first", "second"]},
        rejections=1,
    )


def test_a_delay_passes_in_simulated_time():
    simulation = play(refund, "decide: [{cents: 1}], pay: [R-1]", state="done", text="R-1")
    assert simulation.now == DEFAULT_NOW + 3 * HOUR_MS
    assert simulation.edges == [("decide", 1), ("pay", 0)]


@pytest.mark.parametrize(
    ("approve", "expect"),
    [
        ("", {"status": "waiting", "state": "approve"}),
        ("{$timeout: true}", {"state": "escalate"}),
        ("{$wait: 47h}, {approved: false}", {"state": "declined"}),
        ("{$wait: 47h}, {$wait: 1h}", {"state": "escalate"}),
        ("{approved: maybe}, false", {"state": "declined", "rejections": 1}),
        ("{$event: withdrawn}", {"state": "declined", "context": {"approved": None}}),
        ("{$cancel: true}", {"status": "cancelled"}),
    ],
)
def test_what_can_happen_while_a_person_is_asked(approve, expect):
    play(refund, f"decide: [{{cents: 6000}}], approve: [{approve}]", calls=[], **expect)


@pytest.mark.parametrize(
    ("pay", "expect"),
    [
        ("{$error: card declined}", {"state": "escalate"}),
        ("{$unknown: reset}", {"status": "blocked", "cause": "effect", "reason": "reset"}),
        ("{$timeout: true}", {"status": "blocked", "cause": "effect"}),
        ("{$crash: true}", {"status": "blocked", "cause": "effect"}),
        ("{receipt: 7}", {"status": "blocked", "cause": "effect", "rejections": 1}),
        ("{$unsent: no route}, R-1", {"state": "done", "calls": [{"tool": "pay", "args": {"cents": 9}}]}),
        ("{$unknown: reset}, {$retry: true, happened: true, result: R-2}", {"context": {"receipt": "R-2"}}),
        ("{$unknown: reset}, {$retry: true, happened: false}, R-3", {"context": {"receipt": "R-3"}}),
        ("{$event: withdrawn}", {"state": "declined", "context": {"receipt": None}}),
        ("{$event: withdrawn}, {receipt: R-4}", {"state": "declined", "context": {"receipt": "R-4"}}),
        ("{$event: withdrawn}, {$unknown: reset}", {"state": "pay", "cause": "effect"}),
    ],
)
def test_what_can_happen_to_an_effect(pay, expect):
    play(refund, f"decide: [{{cents: 9}}], pay: [{pay}]", **expect)


@pytest.mark.parametrize(
    ("decide", "expect"),
    [
        ("{cents: 0}, prose, {cents: 9001}", {"cause": "attempts", "rejections": 3}),
        ("{$refusal: no}", {"cause": "attempts", "rejections": 1}),
        ("{$refusal: no}, {$retry: true, values: {cents: 6000}}", {"state": "approve"}),
        ("{$error: overloaded}, {$timeout: true}, {cents: 6000}", {"state": "approve", "rejections": 0}),
        ("{$outage: overloaded}", {"cause": "outage"}),
        ("{$error: bad key, permanent: true}", {"cause": "setup"}),
        ("{$call: search, args: {query: q}, result: []}, {cents: 6000}", {"calls": ["search"]}),
        ("{$call: pay, result: R-1}, {cents: 6000}", {"calls": [], "rejections": 1}),
        ("{$call: search, args: {query: q}}, {$error: down}", {"cause": "tool"}),
        ("{$calls: [{tool: pay}, {tool: search, args: {query: q}}]}, {$result: 1}, {cents: 6000}", {"rejections": 1}),
        ("{cents: 5}, {$wait: 1h}, {$event: withdrawn}", {"path": ["decide", "declined"]}),
    ],
)
def test_what_a_model_can_do(decide, expect):
    play(refund, f"decide: [{decide}]", **expect)


def test_each_listed_model_has_its_own_attempts(rich):
    simulation = play(rich, "read: [1, 2, 3, {kind: other, summary: s, items: []}, {$stop: true}]", ORDER, rejections=3)
    assert [event.by for event in simulation.events if isinstance(event, Contributed)] == ["script:second"]


def test_budgets_and_the_deadline_can_be_spent(rich):
    for answer in ("{$answer: x, tokens: 9000}", "{$answer: x, costUsd: 1}"):
        play(rich, f"read: [{answer}]", ORDER, path=["read", "escalate"])
    late = loads(REFUND + "  policy: { deadline: 1d }\n", ".")
    play(late, "decide: [{cents: 6000}], approve: [{$deadline: true}]", cause="deadline")


def test_parallel_answers_go_by_their_fields_and_else_in_order(rich):
    gather = "gather: [{guess: 2}, {$result: {count: 7}}, {$error: full, for: held}]"
    play(rich, f"{READ[:-1]}, {{$wake: true}}, {{$stop: true}}], {gather}", ORDER, context={"guess": 2, "stock": 7})


def test_children_are_not_run_and_give_the_fields_value(rich):
    rest = f"charge: [{LATER}, R-1]"
    context = {"scores": [4, 5, 6], "score": 7}
    play(rich, f"{READ}, {GATHER}, fan: [[4, 5, 6], {{score: 7}}], {rest}", ORDER, context=context)
    one_by_one = "{$child: 5, index: 1}, {$child: 4}, {$child: 6}, 7"
    play(rich, f"{READ}, {GATHER}, fan: [{one_by_one}], {rest}", ORDER, context=context)
    play(rich, f"{READ}, {GATHER}, fan: [{{$error: cancelled}}]", ORDER, state="escalate")
    assert "must list 3 results" in misfit(f"{READ}, {GATHER}, fan: [[4]]", rich, ORDER)


def test_a_lost_result_is_found_by_the_reconcile_tool(rich):
    before = f"{READ}, gather: [{{$timeout: true}}], charge: [{LATER}, {{$unknown: reset}}"
    play(rich, f"{before}, R-9]", ORDER, context={"receipt": "R-9"})
    play(rich, f"{before}, {{$result: null}}]", ORDER, cause="effect")


def test_a_script_that_does_not_fit_says_where():
    assert misfit("") == "The script has no answer left in 'decide', where agent 'agent' must give cents."
    assert "where tool 'pay' must give receipt" in misfit("decide: [{cents: 1}]")
    assert "no `result` for the agent's call of 'search'" in misfit("decide: [{$call: search, args: {query: q}}, 1]")
    assert misfit("decide: [{cents: 6000}], pay: [R-1]") == """1 answer(s) in 'pay' went unused, from "R-1"."""


@pytest.mark.parametrize(
    ("answers", "expect", "passes"),
    [
        ({"decide": [{"cents": 6000}], "pay": ["R-1"]}, {"status": "waiting"}, True),
        ({"decide": [{"cents": 6000}, {"cents": 6001}]}, {"status": "waiting"}, False),
        ({"decide": [{"cents": 1}], "pay": [{"$error": "no"}, "R-1"]}, {"state": "escalate"}, True),
        ({"decide": [{"cents": 1}], "approve": [True], "pay": ["R-1"]}, {"state": "done"}, False),
        ({"decide": [{"cents": 1}], "approve": [True], "pay": ["R-1"]}, {"path": ["decide", "pay", "done"]}, True),
    ],
)
def test_spare_answers_pass_only_where_the_scenario_expects_them_not_to_be_reached(answers, expect, passes):
    scenario = Scenario(answers=answers, expect=expect)
    found = differences(simulate(refund, scenario), expect)
    assert ["went unused" in difference for difference in found] == ([] if passes else [True])


def test_each_difference_names_what_was_expected_and_what_happened():
    simulation = play(refund, "decide: [{cents: 1}], pay: [R-1]")
    expect = {"state": "pay", "context": {"cents": True, "approved": False}, "cause": "tool", "text": "R-2"}
    assert differences(simulation, {**expect, "calls": [{"tool": "pay", "args": {"cents": 2}}]}) == [
        "state: expected pay, but got done",
        "context.cents: expected true, but got 1",
        "context.approved: expected false, but got nothing",
        "cause: expected tool, but got none",
        'text: expected it to hold "R-2", but got "Refunded: R-1"',
        "calls[0].args.cents: expected 2, but got 1",
    ]
    assert "pay     calls pay(cents=1)" in story(simulation)


def test_a_copy_branches_and_writes_itself_down():
    trunk = Simulation(refund, Scenario())
    small, large = trunk.copy(), trunk.copy()
    assert small.give({"cents": 1}) and large.give({"cents": 6000})
    assert not small.give("R-1")
    small.settle()
    assert (trunk.run.state, small.run.state, large.run.state) == ("decide", "pay", "approve")
    assert small.scenario("s").answers == {"decide": [{"cents": 1}], "pay": [{"$stop": True}]}
    assert large.scenario("l").expect["status"] == "waiting"
