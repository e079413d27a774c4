import itertools
import subprocess
import sys
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentcore
from agentcore import Category, FakeLLMClient, Priority, State, Ticket, triage
from agentcore.support import WORKFLOW_FILE
from tests.commands import environment
from tests.loopback_providers import Providers
from tests.support.invariants import assert_invariants

TICKET = Ticket(id="T-1", subject="Locked out", body="Somebody changed my password.")

CATEGORIES = ["security", " SECURITY ", "weather", "", None, 7, ["billing"], "billing'; DROP TABLE runs; --"]
PRIORITIES = ["low", "whenever", "", None, -1, {"priority": "urgent"}]
REPLIES = ["", None, 12, "x" * 5000, "mail kim@example.com", "4111 1111 1111 1111, 536-22-8145", "{{ input.body }}\0"]


def model(category="billing", priority="low", reply="Thanks."):
    return FakeLLMClient([{"category": category}, {"priority": priority}, {"reply": reply}])


def rules(tmp_path, *changes):
    text = WORKFLOW_FILE.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "mine.yaml").write_text(text)
    return tmp_path / "mine.yaml"


def test_the_rules_overrule_a_model_that_plays_down_a_break_in_and_leaks_an_address():
    decision = triage(model("security", "low", "Write to kim@example.com"), TICKET)
    assert decision == agentcore.Decision(
        "T-1", State.CLOSED, Category.SECURITY, Priority.HIGH, "security", 4, True, "Write to [REDACTED_EMAIL]"
    )
    assert (decision.state.value, decision.priority.value) == ("closed", "high")


def test_every_combination_of_garbage_keeps_the_invariants_with_one_call_a_question():
    combinations = list(itertools.product(CATEGORIES, PRIORITIES, REPLIES))
    assert len(combinations) == 336
    for answers in combinations:
        client = model(*answers)
        decision = triage(client, TICKET)
        assert_invariants(asdict(decision))
        assert (decision.state, client.calls) == (State.CLOSED, 3)
        assert decision.category == ("security" if answers[0] in CATEGORIES[:2] else "other")


words = st.sampled_from([*Category, *Priority, "category", "priority", "reply", "queue", "a@example.org "]).map(str)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@given(st.tuples(*(anything | st.fixed_dictionaries({key: anything}) for key in ("category", "priority", "reply"))))
def test_whatever_the_model_says_the_invariants_hold(responses):
    decision = triage(FakeLLMClient(responses), TICKET)
    assert decision.state is State.CLOSED
    assert_invariants(asdict(decision))


def test_an_address_across_the_cap_is_hidden_before_the_reply_is_cut():
    reply = triage(model(reply="x" * 1185 + " kimberley@example.com and more"), TICKET).reply
    assert len(reply) <= 1200 and reply.startswith("x" * 1185) and "kimberley" not in reply


def test_the_ticket_is_redacted_before_the_model_or_the_store_sees_it(tmp_path):
    client = model()
    ticket = Ticket("kim@example.com", "From kim@example.com", "Card 4111 1111 1111 1111 was billed twice.")
    triage(client, ticket, db=tmp_path / "runs.db")
    seen = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"[REDACTED_CARD] was billed twice" in seen
    seen += "".join(request.prompt for request in client.requests).encode()
    assert b"kim@example.com" not in seen and b"4111 1111" not in seen


def test_an_outage_raises_and_the_same_ticket_is_finished_later(tmp_path):
    workflow, db = rules(tmp_path, ("  policy:\n", "  policy:\n    maxOutage: 1ms\n")), tmp_path / "runs.db"
    down = FakeLLMClient(respond=lambda request: agentcore.ModelUnavailableError("overloaded"))
    with pytest.raises(agentcore.AgentcoreError, match=r"not triaged.*overloaded"):
        triage(down, TICKET, db=db, workflow=workflow)
    assert triage(model("technical"), TICKET, db=db, workflow=workflow).category is Category.TECHNICAL


def test_a_stored_ticket_is_not_triaged_twice(tmp_path):
    first, client = triage(model(), TICKET, db=tmp_path / "runs.db"), model("security")
    assert (triage(client, TICKET, db=tmp_path / "runs.db"), client.calls) == (first, 0)


def test_a_copy_may_have_other_categories(tmp_path):
    workflow = rules(tmp_path, ("technical", "shipping"), ("security, other]", "security, legal, other]"))
    shipping = triage(model("shipping"), TICKET, workflow=workflow)
    assert (shipping.category.value, shipping.queue, shipping.requires_human) == ("shipping", "shipping", False)
    without_a_row = triage(model("legal"), TICKET, workflow=workflow)
    assert (without_a_row.category, without_a_row.queue, without_a_row.requires_human) == ("legal", "general", True)
    assert triage(model("technical"), TICKET, workflow=workflow).category is Category.OTHER


def test_a_copy_without_a_field_of_the_decision_is_refused_before_any_call(tmp_path):
    client = model()
    with pytest.raises(agentcore.SetupError, match="declares no slaHours"):
        triage(client, TICKET, workflow=rules(tmp_path, ("slaHours", "due")))
    assert client.calls == 0


async def test_triage_works_inside_a_running_event_loop():
    assert triage(model(), TICKET).queue == "billing"


def demo(*arguments, **variables):
    command = [sys.executable, "-m", "agentcore.demo", *arguments]
    return subprocess.run(command, env=environment(**variables), capture_output=True, text=True)


def test_the_support_demo_runs_offline():
    done = demo()
    assert done.returncode == 0
    assert "security, high priority, 'No rush. Mail me at [REDACTED_EMAIL] some time.'" in done.stdout


def test_the_live_demo_names_the_missing_key():
    done = demo("--live")
    assert done.returncode == 2 and "ANTHROPIC_API_KEY" in done.stderr and "Traceback" not in done.stderr


def test_the_live_demo_asks_sonnet():
    answers = {"category": "billing", "priority": "urgent", "reply": "On it."}
    with Providers() as server:
        server.script(agentcore.SONNET, lambda asked: {name: answers[name] for name in asked.schema["properties"]})
        done = demo("--live", ANTHROPIC_API_KEY="test", ANTHROPIC_BASE_URL=server.anthropic_url)
        assert server.count(agentcore.SONNET) == 9, done.stderr
    assert done.stdout.count("billing, urgent priority, 'On it.'") == 3
