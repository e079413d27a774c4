import pytest

from agentcore.core import outcomes
from agentcore.core.events import Contributed, Rejected
from tests.core.bench import Machine

FORM = """
    context:
      kind: { type: enum, values: [bug, other], fallback: other }
      cents: { type: int, min: 0, fallback: 0 }
      note: { type: string, redact: true, maxLength: 30, overflow: truncate }
      secret: { type: string }
    states:
      start:
        requires:
          - { name: kind, from: agent }
          - { name: cents, from: agent, validate: [{ expression: "context.cents <= 100", message: Too much. }] }
          - { name: note, from: agent, required: false }
        transitions: [{ toState: done }]
      done: { terminal: true }
    policy: { maxAttempts: 2, maxOutage: 10s }
"""


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"kind": "bug"}, "cents: is missing"),
        ({"kind": "bug", "cents": True}, "cents:"),
        ({"kind": "bug", "cents": 101}, "Too much."),
        ({"kind": " ", "cents": 1}, "kind: is missing"),
        ({"kind": "bug", "cents": 1, "secret": "x"}, "'secret' was not asked for"),
        ({"kind": "bug", "cents": 1, "notes": "x"}, "Did you mean 'note'"),
        (["bug", 1], "must be an object"),
    ],
)
def test_a_contribution_is_applied_whole_or_not_at_all(answer, reason):
    machine = Machine(FORM).reply(answer)
    assert (machine.run.context, machine.run.state) == ({}, "start")
    assert reason in machine.request.question.turns[-1].problem


def test_text_is_redacted_before_it_is_cut():
    machine = Machine(FORM).reply({"kind": "BUG", "cents": 1, "note": "write to a.very.long.name@example.com today"})
    assert machine.run.context == {"kind": "bug", "cents": 1, "note": "write to [REDACTED_EMAIL] toda"}
    assert "a.very" not in machine.journal


@pytest.mark.parametrize(
    "answer",
    [
        "mail bo@example.com",
        {"kind": "bo@example.com"},
        {"bo@example.com": 1},
        {"note": ["bo@example.com"]},
        {"kind": "bug", "cents": 500, "note": "bo@example.com"},
        {"kind": "x" * 5000 + " bo@example.com"},
    ],
)
def test_a_rejected_answer_is_redacted_too(answer):
    machine = Machine(FORM).reply(answer).reply(answer)
    assert len(machine.all(Rejected)) == 2
    assert "bo@" not in machine.journal


def test_the_fallback_replaces_only_what_was_wrong():
    machine = Machine(FORM).reply({}).reply({"kind": "bug", "cents": 101, "note": "hi"})
    assert machine.run.context == {"kind": "bug", "cents": 0, "note": "hi"}
    assert machine.all(Contributed)[0].via == "fallback"


def test_the_fallback_waits_for_the_last_model():
    machine = Machine(FORM).reply({}, last=False).reply({}, last=False)
    assert (machine.request.question.spent, machine.run.context) == (("m",), {})
    assert machine.reply(by="backup", problem="refused", hopeless=True).run.context == {"kind": "other", "cents": 0}


def test_asking_for_tools_where_there_are_none_spends_attempts():
    assert Machine(FORM).use("resolve").use("resolve").run.context == {"kind": "other", "cents": 0}


def test_an_outage_spends_no_attempt_and_never_brings_the_fallback():
    machine = Machine(FORM)
    for _ in range(6):
        machine.hear(outcomes.Outage(machine.request.id, "down")).wait(2_000)
    assert (machine.place, machine.run.context) == (("outage", "start"), {})
    machine.hear(outcomes.Retry()).reply({}).reply({"kind": "bug", "cents": 1})
    assert machine.run.context == {"kind": "bug", "cents": 1}


TOOL = """
    context: { x: { type: string }, log: { type: list, of: string, maxItems: 2 }, other: { type: string } }
    tools: { t: { effect: read, maxAttempts: 1 } }
    states:
      start: { requires: [{ name: x, from: { tool: t } }], transitions: [{ toState: start }] }
      unused: { requires: [{ name: other, from: agent }], transitions: [{ toState: start }] }
"""


def test_a_tool_appends_to_the_lists_that_no_state_requires():
    machine = Machine(TOOL).result({"x": "", "log": "a"}).result({"x": "2", "log": ["b"]})
    assert machine.run.context == {"x": "2", "log": ["a", "b"]}
    assert machine.result({"x": "3", "log": "c"}).place == ("tool", "start")


def test_a_tool_writes_nothing_else():
    machine = Machine(TOOL).result({"x": "1", "other": "o"})
    assert machine.run.context == {"log": []}
    assert "'other' was not asked for" in machine.run.blocked.reason
