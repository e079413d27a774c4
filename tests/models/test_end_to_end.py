"""Failover, outages, the tool loop and budgets, through `Runtime` and the vendors' real SDKs."""

import asyncio
import json
from collections import Counter

import pytest

import agentcore
from tests.loopback_providers import Calls, Cut, Drip, Hang, Raw, Said, Status
from tests.models.asking import CATEGORY, GOOD, classify, served

KEY = "sk-planted-0123456789"

# What goes wrong, and how many calls the main model gets for it.
FAULTS = {
    "429 for an hour": (Status(429, retry_after=3600), 1),
    "500": (Status(500), 1),
    "529": (Status(529), 1),
    "a cut connection": (Cut(), 1),
    "an HTML page": (Raw("<html>Please log in</html>"), 1),
    "an HTML error page": (Raw("<html>Bad gateway</html>", code=502), 1),
    "an empty reply": ("", 3),
    "prose": ("I would say that it is a bug.", 3),
    "an invalid value": ({"category": "nonsense"}, 3),
    "truncation": (Said('{"category": "bu', finish="length"), 1),
    "a refusal": (Said("I cannot help with that.", finish="refusal"), 1),
}


async def finish(workflow, input=None, db=None, **settings):
    async with agentcore.Runtime(db, **settings) as runtime:
        run = await runtime.run(workflow, input)
        return run, await runtime.events(run.id)


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def pair(server, provider, **main):
    server.script("spare", GOOD)
    return served(server, models={"main": {"use": f"{provider}:main"} | main, "spare": f"{provider}:spare"})


@pytest.mark.parametrize("fault", FAULTS)
async def test_every_fault_ends_in_the_backups_answer(server, provider, fault):
    entry, calls = FAULTS[fault]
    server.script("main", entry)
    run, events = await finish(pair(server, provider))
    assert (run.status, run.context) == ("finished", GOOD)
    assert of_type(events, "contributed")[0]["by"] == "spare"
    assert (server.count("main"), of_type(events, "postponed")) == (calls, [])


@pytest.mark.parametrize("hang", [Hang, Drip])
async def test_a_hang_or_an_endless_stream_is_stopped_and_ends_in_the_backups_answer(server, provider, hang):
    server.script("main", hang())
    run, events = await finish(pair(server, provider, timeout="200ms"))
    assert run.context == GOOD
    assert of_type(events, "contributed")[0]["usage"]["failovers"] == [["main", "no answer within 0.2 s"]]


async def test_later_runs_in_other_runtimes_leave_a_rate_limited_model_alone(server, provider):
    server.script("main", Status(429, retry_after=3600))
    assert [(await finish(pair(server, provider)))[0].context for _ in range(3)] == [GOOD] * 3
    assert server.count("main") == 1


@pytest.mark.parametrize("named", [True, False])
async def test_a_refused_key_is_reported_at_once_with_its_variable(server, provider, named, monkeypatch, tmp_path):
    variable = "MY_MODEL_KEY" if named else f"{provider.partition('-')[0].upper()}_API_KEY"
    monkeypatch.setenv(variable, KEY)
    server.script("main", Status(401, f"Incorrect key {KEY}"))
    workflow = pair(server, provider, **({"apiKey": "${MY_MODEL_KEY}"} if named else {}))
    run, _ = await finish(workflow, db=tmp_path / "runs.db")
    assert (run.status, len(server.requests)) == ("blocked", 1)
    assert variable in run.reason
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


async def test_truncation_is_named_and_not_retried(server, provider):
    server.script("m", Said('{"category": "bu', finish="length"))
    run, _ = await finish(served(server, models={"m": f"{provider}:m"}, context={"category": {"type": "string"}}))
    assert (run.status, server.count("m")) == ("blocked", 1)
    assert "truncated" in run.reason


async def test_a_rejected_answer_goes_back_with_the_reason(server, provider):
    server.script("m", {"category": "bug", "refund": 100}, GOOD)
    run, _ = await finish(served(server, models={"m": f"{provider}:m"}))
    assert run.context == GOOD
    assert "refund" in server.requests[1].text.partition("That answer was rejected")[2]


async def test_the_fallback_is_for_bad_answers_from_every_model(server):
    server.script("*", "prose")
    run, _ = await finish(served(server, models={"main": "anthropic:main", "spare": "openai:spare"}))
    assert (run.context, server.count("main"), server.count("spare")) == ({"category": "other"}, 3, 3)


@pytest.mark.parametrize("failure", [Status(503), Status(400, "prompt is too long")], ids=["outage", "rejected"])
async def test_no_fallback_is_taken_when_no_model_has_answered(server, failure):
    server.script("m", failure)
    run, _ = await finish(served(server, policy={"maxOutage": "300ms"}, models={"m": "openai:m"}))
    assert (run.status, run.context) == ("blocked", {})
    assert f"HTTP {failure.code}" in run.reason


async def test_a_thousand_runs_outlast_an_outage_of_every_model(server, tmp_path):
    server.script("*", Status(503))
    models = {"main": "anthropic:main", "spare": "openai:spare"}
    workflow, waiting, probes = served(server, models=models), set(), []

    def recover_once_all_are_waiting(_, run, events):
        if any(type(event).__name__ == "Postponed" for event in events):
            waiting.add(run.id)
            if len(waiting) == 1_000 and not probes:
                probes.append(len(server.requests))
                server.script("*", GOOD)

    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        runtime.watch(recover_once_all_are_waiting)
        runs = await asyncio.gather(*[runtime.run(workflow) for _ in range(1_000)])
    assert Counter((run.status, run.context.get("category")) for run in runs) == {("finished", "billing"): 1_000}
    assert probes[0] < 150


async def test_the_tool_loop_runs_only_what_the_state_offers(server, provider):
    looked_up = []

    def lookup(order: int, customer: str):
        """Finds an order."""
        looked_up.append((order, customer))
        return {"charges": "charged twice"}

    server.script("m", Calls(("lookup", {"order": 7}), ("wipe", {})), GOOD)
    tools = {"lookup": {"effect": "read", "args": {"customer": "'c-1'"}}}
    workflow = served(server, {"tools": ["lookup"]}, models={"m": f"{provider}:m"}, tools=tools)
    run, events = await finish(workflow, tools={"lookup": lookup, "wipe": looked_up.clear})
    first, second = server.requests
    assert (run.context, looked_up) == (GOOD, [(7, "c-1")])
    assert first.tools == ["lookup"]
    assert "customer" not in json.dumps(first.body)
    assert "charged twice" in second.text
    assert "There is no tool 'wipe'" in second.text
    assert ("toolu_1_0" if provider == "anthropic" else "call_1_0") in second.text
    assert [event["tool"] for event in of_type(events, "rejected")] == ["wipe"]


async def test_each_call_is_journaled_with_its_cost_and_the_cost_limit_ends_a_loop(server):
    server.script("m", GOOD)
    loop = {"transitions": [{"toState": "done", "guards": ["context.category == 'bug'"]}, {"toState": "sort"}]}
    model = {"use": "openai:m", "price": {"input": 1_000, "output": 0}}
    run, events = await finish(served(server, loop, {"maxCostUsd": 0.25}, models={"m": model}))
    usages = [event["usage"] for event in of_type(events, "contributed")]
    assert [(usage["input_tokens"], usage["output_tokens"], usage["cost_usd"]) for usage in usages] == [
        (100, 20, 0.1)
    ] * 3
    assert (run.status, server.count("m")) == ("blocked", 3)
    assert "maxCostUsd" in run.reason


async def test_an_agent_that_only_calls_tools_is_stopped_with_the_reason():
    model = agentcore.FakeLLMClient(respond=lambda _: {"$call": "lookup"})
    workflow = classify({"tools": ["lookup"]}, tools={"lookup": {"effect": "read"}})
    run, _ = await finish(workflow, model=model, tools={"lookup": lambda: "nothing"})
    assert (run.status, model.calls) == ("blocked", 10)
    assert "maxExchangesPerAgentPerStage" in run.reason


async def test_each_visit_is_a_fresh_conversation_and_needs_a_fresh_answer(server):
    server.script("m", "WAFFLE", {"category": "bug"}, {}, GOOD)
    loop = {"transitions": [{"toState": "sort", "guards": ["context.category == 'bug'"]}, {"toState": "done"}]}
    run, _ = await finish(served(server, loop, models={"m": "anthropic:m"}))
    assert (run.path, run.context) == (["sort", "sort", "done"], GOOD)
    assert ["WAFFLE" in sent.text for sent in server.requests] == [False, True, False, False]


async def test_a_run_is_cancelled_while_its_model_hangs(server):
    asked, loop = asyncio.Event(), asyncio.get_running_loop()
    server.script("m", lambda _: loop.call_soon_threadsafe(asked.set) and Hang())
    async with agentcore.Runtime(None) as runtime:
        run = await runtime.start(served(server, models={"m": {"use": "openai:m", "timeout": "1h"}}))
        await asked.wait()
        assert (await runtime.cancel(run.id)).status == "cancelled"


async def test_the_runs_deadline_stops_a_model_that_hangs(server):
    server.script("m", Hang())
    run, _ = await finish(
        served(server, None, {"deadline": "300ms"}, models={"m": {"use": "openai:m", "timeout": "1h"}})
    )
    assert run.status == "blocked"
    assert "deadline" in run.reason


async def test_a_model_is_shown_only_redacted_text(server):
    server.script("m", GOOD)
    fields = {"input": {"body": {"type": "string", "redact": True}}, "context": {"category": CATEGORY}}
    await finish(served(server, models={"m": "openai:m"}, **fields), {"body": "Write to jo@example.com"})
    assert "Write to [REDACTED_EMAIL]" in server.requests[0].text
