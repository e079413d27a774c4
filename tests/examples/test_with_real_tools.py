import asyncio

import pytest

import agentcore
from agentcore import FakeLLMClient, Runtime
from agentcore.demo import INCIDENT_FILE, REFUND_FILE
from agentcore.demo.models import ALERT, incident_model, refund_model
from agentcore.demo.records import recorded

pytestmark = pytest.mark.usefixtures("examples")


def webhook(status, starts_at="2027-01-04T08:41:00.123Z"):
    alert = {"status": status, "labels": {"alertname": "SlowCheckout"}, "fingerprint": "c3f1", "startsAt": starts_at}
    return {"version": "4", "status": status, "alerts": [alert]}


def choosing(containment):
    answers = {"alertSeverity": "major", "rootCause": "load", "containment": containment}
    return FakeLLMClient(respond=lambda request: {name: answers[name] for name in request.schema["properties"]})


async def test_only_a_rollback_cures_the_service_and_not_at_once():
    async def incident(model):
        async with Runtime(None, model=model) as runtime:
            return await runtime.run(INCIDENT_FILE, ALERT)

    cured, restarted, idle = await asyncio.gather(
        *map(incident, [incident_model(), *map(choosing, ["restart", "none"])])
    )
    assert (cured.state, cured.context["checks"], cured.rejections) == ("done", ["p99 1650 ms", "p99 210 ms"], 1)
    assert recorded(f"pages {cured.id}") == ["checkout recovered after a rollback"]
    assert (restarted.state, restarted.context["checks"]) == ("escalate", ["p99 2400 ms"] * 3)
    assert recorded(f"pages {restarted.id}") == []
    assert idle.path[-2:] == ["contain", "escalate"]


async def test_each_firing_of_an_alert_is_one_run_and_resolved_ends_it():
    async def thinks_for_ever(request):
        await asyncio.Event().wait()

    async with Runtime(None, model=FakeLLMClient(respond=thinks_for_ever)) as runtime:
        statuses = ["firing", "firing", "resolved", "firing"]
        fired = [(await runtime.trigger(INCIDENT_FILE, webhook(status)))[0] for status in statuses]
        assert [item["result"] for item in fired] == ["started", "ignored", "sent", "ignored"]
        run = await runtime.get(fired[0]["id"])
        assert (run.path, run.input["alert"]) == (["received", "assess", "resolved"], "SlowCheckout")
        (again,) = await runtime.trigger(INCIDENT_FILE, webhook("firing", "2027-01-05T09:00:00Z"))
        assert again["result"] == "started"


async def test_an_alert_first_heard_of_as_resolved_asks_no_model():
    model = incident_model()
    async with Runtime(None, model=model) as runtime:
        (fired,) = await runtime.trigger(INCIDENT_FILE, webhook("resolved"))
        assert ((await runtime.get(fired["id"])).path, model.calls) == (["received", "resolved"], 0)


@pytest.mark.parametrize(
    ("order", "message", "state", "payments"),
    [
        ("A-100", "Give me $12.50", "done", ["A-100 1250"]),
        ("A-100", "Give me $900", "done", ["A-100 3900"]),
        ("A-200", "It is broken", "approve", []),
        ("A-300", "It is broken", "declined", []),
        ("A-999", "It is broken", "escalate", []),
    ],
)
def test_the_shop_pays_only_what_the_policy_allows(order, message, state, payments):
    run = agentcore.run(REFUND_FILE, {"orderId": order, "message": message}, model=refund_model())
    assert (run.state, recorded(f"refunds {run.id}")) == (state, payments)


async def test_a_large_refund_is_paid_once_after_approval():
    async with Runtime(None, model=refund_model()) as runtime:
        asked = await runtime.run(REFUND_FILE, {"orderId": "A-200", "message": "It is broken"})
        run = await runtime.answer(asked.id, asked.requests[0].id, {"approved": True})
    assert (run.state, recorded(f"refunds {run.id}")) == ("done", ["A-200 42000"])


def test_reviews_are_judged_side_by_side_and_joined_in_order(examples, tmp_path):
    third_is_judged = asyncio.Event()

    async def respond(request):
        if request.state == "summarise":
            return {"summary": "People like it."}
        text = request.input["text"]
        if "third" in text or "melted" in text:
            third_is_judged.set()
        await third_is_judged.wait()
        return {"verdict": "hazard" if "melted" in text else "complaint" if "short" in text else "praise"}

    workflow, model = examples / "reviews/reviews.yaml", FakeLLMClient(respond=respond)
    assert agentcore.run(workflow, {"product": "kettle"}, model=model).context["verdicts"] == [
        "praise", "complaint", "praise",
    ]  # fmt: skip
    assert (tmp_path / "kettle-digest.txt").read_text() == "People like it.\npraise: 2, complaint: 1\n"
    assert agentcore.run(workflow, {"product": "heater"}, model=model).state == "escalate"
    assert not (tmp_path / "heater-digest.txt").exists()
