import pytest

from agentcore.proof.check import check, check_family
from tests.outside import ROOT
from tests.proof.audit import contradictions
from tests.proof.samples import checked, codes, expected, results
from tests.workflows import workflow

APPROVAL = """
    context: {{ cents: {{ type: int, min: 1 }}, approved: {{ type: boolean }}, receipt: {{ type: string }} }}
    tools: {{ pay: {{ effect: idempotent, args: {{ cents: context.cents }} }} }}
    states:
      start: {{ requires: [{{ name: cents, from: agent }}], transitions: [{{ toState: approve }}] }}
      approve:
        requires: [{{ name: approved, from: {{ user: finance }} }}]
        transitions: [{{ toState: check }}]
        {edge}
      check: {{ transitions: [{{ toState: pay, guards: [context.approved] }}, {{ toState: end }}] }}
      pay: {{ requires: [{{ name: receipt, from: {{ tool: pay }} }}], transitions: [{{ toState: end }}] }}
      end: {{ terminal: true }}
    policy: {{ deadline: 9d }}
    properties: [{claim}]
"""


@pytest.mark.parametrize(
    "claim",
    [
        "{ reach: pay, onlyThrough: check }",
        "{ in: pay, always: context.approved }",
        "{ tool: pay, onlyWhen: context.approved }",
    ],
)
@pytest.mark.parametrize(
    ("edge", "answer"),
    [
        ("", None),
        ("timeout: { after: 1d, toState: pay }", {"$timeout": True}),
        ("on: [{ event: hurry, toState: pay }]", {"$event": "hurry"}),
        ("onError: pay", {"$deadline": True}),
    ],
)
def test_every_kind_of_edge_counts(claim, edge, answer):
    (verdict,) = checked(APPROVAL.format(edge=edge, claim=claim)).properties
    if "onError" in edge and "tool" in claim:  # past its deadline, a run calls nothing until it is retried
        assert verdict.result != "proved"
    elif answer:
        assert verdict.result == "refuted"
        assert verdict.example.scenario.answers["approve"] == [answer]
    else:
        assert verdict.result == "proved"


def test_two_properties_that_one_step_breaks_are_both_refuted():
    claims = "{ reach: pay, onlyThrough: check }, { in: pay, always: context.approved }"
    report = checked(APPROVAL.format(edge="timeout: { after: 1d, toState: pay }", claim=claims))
    assert results(report) == ["refuted", "refuted"]
    assert "context.approved" in report.properties[1].message


def test_the_counterexample_is_a_shortest_one():
    (verdict,) = checked("""
        context: { n: { type: int }, m: { type: int } }
        states:
          start:
            requires: [{ name: n, from: agent }]
            transitions: [{ toState: long, guards: ["context.n < 1000"] }, { toState: last }]
          long: { requires: [{ name: m, from: agent }], transitions: [{ toState: last }] }
          last: { requires: [{ name: m, from: agent }], transitions: [{ toState: end }] }
          end: { terminal: true }
        properties: [{ in: end, always: "context.n != 1 && context.n != 2000" }]
    """).properties
    assert (expected(verdict)["path"], expected(verdict)["context"]["n"]) == (["start", "last"], 2000)


@pytest.mark.parametrize(("limit", "result"), [(4, "proved"), (3, "refuted")])
def test_calls_are_counted_round_a_loop(limit, result):
    report = checked(f"""
        context: {{ ok: {{ type: boolean }}, turns: {{ type: int, default: 0 }} }}
        states:
          start:
            requires: [{{ name: ok, from: {{ tool: charge }} }}]
            transitions:
              - {{ toState: start, guards: ["!context.ok && context.turns < 3"], onTransition: [{{ set: {{ turns: context.turns + 1 }} }}] }}
              - {{ toState: end }}
          end: {{ terminal: true }}
        properties: [{{ tool: charge, atMost: {limit} }}]
    """)
    assert results(report) == [result]


@pytest.mark.parametrize(
    ("tool", "claim", "result"),
    [
        ("effect: once", "atMost: 1", "proved"),
        ("effect: idempotent", "atMost: 1", "refuted"),
        ("effect: idempotent, maxCalls: 3", "atMost: 3", "proved"),
        ("effect: idempotent, maxCalls: 3", "atMost: 2, per: args.cents", "refuted"),
        ("guards: ['args.cents <= 100']", "onlyWhen: 'args.cents <= 100'", "proved"),
        ("guards: ['args.cents <= 101']", "onlyWhen: 'args.cents <= 100'", "refuted"),
    ],
)
@pytest.mark.parametrize("parameters", ["", ", parameters: { cents: { type: int } }"])
def test_an_agents_own_calls(tool, claim, result, parameters):
    report = checked(f"""
        context: {{ ok: {{ type: boolean }} }}
        tools: {{ pay: {{ {tool}{parameters} }} }}
        states:
          start: {{ tools: [pay], requires: [{{ name: ok, from: agent }}], transitions: [{{ toState: end }}] }}
          end: {{ terminal: true }}
        properties: [{{ tool: pay, {claim} }}]
    """)
    assert results(report) == [result]


def test_a_tools_write_can_undo_what_a_rule_checked():
    report = checked("""
        context: { n: { type: int }, ok: { type: boolean } }
        tools: { look: { effect: read, writes: [n] } }
        states:
          start: { requires: [{ name: n, from: agent, validate: ["context.n < 10"] }], transitions: [{ toState: later }] }
          later: { tools: [look], requires: [{ name: ok, from: agent }], transitions: [{ toState: end }] }
          end: { terminal: true }
        properties: [{ in: later, always: "context.n < 10" }, { in: end, always: "context.n < 10" }]
    """)
    assert results(report) == ["proved", "refuted"]


@pytest.mark.parametrize(("policy", "result"), [("{}", "refuted"), ("{ onError: other }", "proved")])
def test_an_operator_can_supply_what_a_tools_guard_held_back(policy, result):
    (verdict,) = checked(f"""
        context: {{ cents: {{ type: int }}, receipt: {{ type: string }} }}
        tools: {{ pay: {{ args: {{ cents: context.cents }}, guards: ["args.cents <= 100"] }} }}
        states:
          start: {{ requires: [{{ name: cents, from: agent }}, {{ name: receipt, from: {{ tool: pay }} }}], transitions: [{{ toState: end }}] }}
          end: {{ terminal: true }}
          other: {{ terminal: true }}
        policy: {policy}
        properties: [{{ in: end, always: "context.cents <= 100" }}]
    """).properties
    assert verdict.result == result
    assert result == "proved" or "$retry" in verdict.example.scenario.answers["start"][-1]


def test_a_parallel_state_can_be_left_with_any_of_its_answers():
    report = checked("""
        context: { legal: { type: boolean }, finance: { type: boolean } }
        states:
          start:
            parallel: true
            requires: [{ name: legal, from: { user: legal } }, { name: finance, from: { user: finance } }]
            timeout: { after: 1d, toState: late }
            transitions: [{ toState: end, guards: [context.legal, context.finance] }, { toState: late }]
          late: { terminal: true }
          end: { terminal: true }
        properties:
          - { in: end, always: "context.legal && context.finance" }
          - { in: late, always: "has(context.legal) || !has(context.finance)" }
    """)
    assert results(report) == ["proved", "refuted"]
    assert list(expected(report.properties[1])["context"]) == ["finance"]


def test_children_may_give_any_valid_result(tmp_path):
    (tmp_path / "child.yaml").write_text(
        "fsm: { name: child, version: 1, initialState: end, states: { end: { terminal: true } } }"
    )
    body = """
        input: { parts: { type: list, of: string } }
        context: { scores: { type: list, of: { type: int, max: 9 } } }
        states:
          start: { requires: [{ name: scores, from: { workflow: child.yaml, each: input.parts } }], transitions: [{ toState: end }] }
          end: { terminal: true }
        properties: [{ in: end, always: "context.scores.all(it, it <= 9)" }, { in: end, always: "size(context.scores) < 2" }]
    """
    assert results(checked(body, tmp_path)) == ["proved", "refuted"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("", ""), None),
        ((", fallback: b", ""), "attempts"),
        (("from: agent", "from: agent, validate: [\"context.kind != 'b'\"]"), "attempts"),
        (("start: {", "start: { tools: [look],"), "exchanges"),
        (("policy: {}", "policy: { maxTokens: 100 }"), "tokens"),
        (("toState: wait", "toState: start"), "exchanges"),
        (("toState: wait", "toState: other"), "property"),
    ],
)
def test_whatever_the_agent_answers_the_run_ends(change, cause):
    body = """
        context: { kind: { type: enum, values: [a, b], fallback: b }, ok: { type: boolean } }
        states:
          start: { requires: [{ name: kind, from: agent }], transitions: [{ toState: wait, guards: ["context.kind == 'a'"] }, { toState: end }] }
          wait: { requires: [{ name: ok, from: caller }], timeout: { after: 1d, toState: other }, transitions: [{ toState: end }] }
          end: { terminal: true }
          other: { terminal: true }
        policy: {}
        properties: [{ endsIn: [end] }]
    """
    (verdict,) = checked(body.replace(*change)).properties
    assert verdict.result == ("refuted" if cause else "proved")
    assert not cause or expected(verdict)["cause"] == cause


def test_time_passes_while_a_person_thinks():
    report = checked("""
        input: { expires: { type: timestamp } }
        context: { ok: { type: boolean }, receipt: { type: string } }
        states:
          start: { transitions: [{ toState: ask, guards: ["now < input.expires"] }, { toState: end }] }
          ask: { requires: [{ name: ok, from: caller }], transitions: [{ toState: use }] }
          use: { transitions: [{ toState: pay, guards: ["now < input.expires"] }, { toState: end }] }
          pay: { requires: [{ name: receipt, from: { tool: pay } }], transitions: [{ toState: end }] }
          end: { terminal: true }
        properties: [{ in: use, always: "now < input.expires" }, { tool: pay, onlyWhen: "now < input.expires" }]
    """)
    assert results(report) == ["refuted", "refuted"]
    unknown, retry = report.properties[1].example.scenario.answers["pay"]
    assert "$unknown" in unknown and retry["happened"] is False


@pytest.mark.parametrize("effect", ["once", "idempotent"])
@pytest.mark.parametrize(("guards", "result"), [("[]", "refuted"), ('["now < input.expires"]', "proved")])
def test_only_a_tools_own_guard_holds_at_a_late_retry(effect, guards, result):
    report = checked(f"""
        input: {{ expires: timestamp }}
        context: {{ receipt: string }}
        tools: {{ pay: {{ effect: {effect}, guards: {guards} }} }}
        states:
          start: {{ transitions: [{{ toState: pay, guards: ["now < input.expires"] }}, {{ toState: end }}] }}
          pay: {{ requires: [{{ name: receipt, from: {{ tool: pay }} }}], transitions: [{{ toState: end }}] }}
          end: {{ terminal: true }}
        properties: [{{ tool: pay, onlyWhen: "now < input.expires" }}]
    """)
    assert results(report) == [result]


HASHED = """
    context: { text: { type: string } }
    states:
      start: { requires: [{ name: text, from: agent }], transitions: [{ toState: end }] }
      end: { terminal: true }
    properties: [{ in: end, always: "context.text.replace('a', 'b') != 'a'" }]
"""


def test_what_is_not_modelled_is_unknown_and_says_why():
    report = checked(HASHED)
    assert (results(report), report.passed) == (["unknown"], False)
    assert "start" in report.properties[0].message and "does not model" in report.properties[0].message


def test_running_out_of_time_proves_nothing():
    report = check(workflow(HASHED), time_limit_seconds=0)
    assert (results(report), codes(report)) == (["unknown"], ["time-limit"])
    assert "--time-limit" in report.properties[0].message


@pytest.mark.parametrize(("policy", "result"), [("{}", "proved"), ("{ maxTokens: 500 }", "refuted")])
def test_a_child_can_run_out_of_its_parents_budget(policy, result):
    source = """{ workflow: review.yaml, input: { text: "'fine'" }, result: verdict }"""
    parent = workflow(
        f"""
        context: {{ verdict: {{ type: string }} }}
        states:
          start: {{ requires: [{{ name: verdict, from: {source} }}], transitions: [{{ toState: end }}] }}
          end: {{ terminal: true }}
        policy: {policy}
    """,
        ROOT / "examples/reviews",
    )
    _, (child, report) = check_family(parent, time_limit_seconds=600).items()
    assert results(report) == [result]
    assert list(contradictions(child, report, runs=0)) == []


def test_a_payment_can_land_after_the_event_that_calls_it_off():
    (verdict,) = checked("""
        context: { receipt: { type: string } }
        states:
          start:
            requires: [{ name: receipt, from: { tool: pay } }]
            on: [{ event: withdrawn, toState: unpaid }]
            transitions: [{ toState: end }]
          unpaid: { terminal: true }
          end: { terminal: true }
        properties: [{ in: unpaid, always: "!has(context.receipt)" }]
    """).properties
    assert verdict.example.scenario.answers == {"start": [{"$event": "withdrawn"}, {"receipt": "some text"}]}
