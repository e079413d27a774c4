"""What a workflow's author can rely on, through the public API."""

import asyncio
import json
import threading

import pytest

import agentcore
from agentcore import FakeLLMClient, Runtime, Tool, ToolError
from tests.tools.bench import until, workflow_of
from tests.tools.services import CUT

DESK = """
fsm:
  name: desk
  version: 1
  initialState: help
  input:
    customer: { type: string }
  context:
    reply: { type: string }
    credits: { type: list, of: int }
  tools:
    lookUp: { effect: read, args: { customer: input.customer }, select: result.public, maxCalls: 2, writes: [] }
    credit:
      guards: [{ expression: "args.cents <= 500", message: Credit at most 500 cents. }]
      writes: [credits]
    note: { effect: idempotent, redact: true, writes: [] }
    close: {}
  states:
    help:
      tools: [lookUp, credit, note]
      requires: [{ name: reply, from: agent }]
      transitions: [{ toState: done }]
    done: { terminal: true }
"""


class Desk:
    def __init__(self):
        self.calls = []

    async def look_up(self, customer: str, order: int):
        self.calls.append(("lookUp", customer, order))
        return {"public": {"status": "shipped"}, "margin": "internal-figure"}

    def credit(self, cents: int):
        self.calls.append(("credit", cents))
        return {"credits": cents, "reply": "not the tool's to write"}

    async def note(self, details: dict):
        self.calls.append(("note", details))
        return {"assignee": "bob@example.org"}

    async def close(self):
        self.calls.append(("close",))

    async def serve(self, *calls):
        answers = [{"$call": tool, "args": args} for tool, args in calls]
        self.model = FakeLLMClient(responses=[*answers, {"reply": "Done."}])
        tools = {"lookUp": self.look_up, "credit": self.credit, "note": self.note, "close": self.close}
        async with Runtime(None, tools=tools, model=self.model) as runtime:
            self.run = await runtime.run(agentcore.loads(DESK), {"customer": "ann"})
            self.events = await runtime.events(self.run.id)
        assert self.run.state == "done"
        self.rejections = [event["kind"] for event in self.events if event["type"] == "rejected"]
        self.shown = self.model.requests[-1].prompt
        return self


async def test_a_model_sees_and_calls_only_its_states_tools():
    desk = await Desk().serve(("close", {}))
    assert [offer.name for offer in desk.model.requests[0].tools] == ["lookUp", "credit", "note"]
    assert (desk.calls, desk.rejections) == ([], ["scope"])
    assert "no tool 'close'" in desk.shown


async def test_the_machine_fills_hidden_arguments_and_a_model_cannot():
    desk = await Desk().serve(("lookUp", {"customer": "bob", "order": 1}), ("lookUp", {"order": 2}))
    assert list(desk.model.requests[0].tools[0].schema["properties"]) == ["order"]
    assert (desk.calls, desk.rejections) == ([("lookUp", "ann", 2)], ["arguments"])


async def test_a_guard_judges_the_value_that_the_tool_would_get():
    desk = await Desk().serve(("credit", {"cents": "9000"}), ("credit", {"cents": "500"}))
    assert (desk.calls, desk.rejections) == ([("credit", 500)], ["guard"])
    assert "Credit at most 500 cents." in desk.shown


async def test_calls_are_limited_per_visit_and_a_once_tool_to_one():
    desk = await Desk().serve(*[("lookUp", {"order": 1})] * 3, *[("credit", {"cents": 1})] * 2)
    assert [call[0] for call in desk.calls] == ["lookUp", "lookUp", "credit"]
    assert desk.rejections == ["calls", "calls"]


async def test_only_the_selected_part_of_a_result_is_shown_or_stored():
    desk = await Desk().serve(("lookUp", {"order": 1}))
    assert "shipped" in desk.shown
    assert "internal-figure" not in desk.shown + json.dumps(desk.events)


async def test_a_tool_writes_only_the_fields_in_its_writes():
    desk = await Desk().serve(("credit", {"cents": 5}))
    assert desk.run.context == {"credits": [5], "reply": "Done."}


async def test_redaction_reaches_arguments_and_results_at_any_depth():
    desk = await Desk().serve(("note", {"details": {"people": [{"mail": "ann@example.org"}]}}))
    assert desk.calls == [("note", {"people": [{"mail": "[REDACTED_EMAIL]"}]})]
    assert "example.org" not in json.dumps(desk.events)


def paying(**keys):
    tools = {"pay": {"args": {"order": "'A-1'", "cents": "100"}, **keys}}
    if "reconcile" in keys:
        tools["find"] = {"effect": "read"}
    return workflow_of(tools, source={"tool": "pay"})


def flaky(keys, first):
    async def pay(call):
        keys.append(call.key)
        if len(keys) > 1:
            return "receipt"
        if isinstance(first, Exception):
            raise first
        return first

    return pay


@pytest.mark.parametrize("first", [RuntimeError("lost"), object()], ids=["exception", "unusable"])
@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_a_repeatable_call_is_made_again_with_its_key(effect, first):
    keys = []
    async with Runtime(None, tools={"pay": Tool(flaky(keys, first), effect=effect)}) as runtime:
        run = await runtime.run(paying())
    assert run.context == {"answer": "receipt"}
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("first", [RuntimeError("lost"), object()], ids=["exception", "unusable"])
async def test_a_once_call_in_doubt_waits_for_a_person(first):
    keys = []
    async with Runtime(None, tools={"pay": flaky(keys, first)}) as runtime:
        run = await runtime.run(paying())
        assert (run.status, run.inbox) == ("blocked", "effect")
        run = await runtime.retry(run.id, happened=True, result="from the bank")
    assert (run.context, len(keys)) == ({"answer": "from the bank"}, 1)


async def test_a_tool_error_fails_the_state_and_leaves_no_doubt():
    keys = []
    async with Runtime(None, tools={"pay": flaky(keys, ToolError("The card expired."))}) as runtime:
        run = await runtime.run(paying(effect="idempotent"))
        assert (run.inbox, len(keys)) == ("blocked", 1)
        assert "The card expired." in run.reason
        assert (await runtime.retry(run.id)).state == "done"
    assert keys == [keys[0]] * 2


@pytest.mark.parametrize("found", ["receipt", None])
async def test_a_reconcile_tool_looks_for_the_lost_result(found):
    keys, asked = [], []

    def find(call, order: str):
        asked.append((call.key, order))
        return found

    async with Runtime(None, tools={"pay": flaky(keys, RuntimeError("lost")), "find": find}) as runtime:
        run = await runtime.run(paying(reconcile="find"))
    assert asked == [(keys[0], "A-1")]
    assert (len(keys), run.context.get("answer"), run.inbox) == (1, found, None if found else "effect")


async def test_a_lost_http_write_is_found_by_its_key(service):
    service.respond = lambda seen: CUT if seen.method == "POST" else (200, "receipt")
    tools = {
        "pay": {"http": {"method": "POST", "url": service.url}, "reconcile": "find"},
        "find": {"http": {"url": service.url + "/refunds/{call.key}"}, "effect": "read"},
    }
    async with Runtime(None) as runtime:
        run = await runtime.run(workflow_of(tools, source={"tool": "pay"}))
    paid, asked = service.seen
    assert (run.context, asked.path) == ({"answer": "receipt"}, f"/refunds/{paid.headers['Idempotency-Key']}")


async def test_a_once_call_that_never_arrived_is_sent_again(service):
    service.respond = lambda seen: (429, b"") if len(service.seen) == 1 else (200, "receipt")
    async with Runtime(None) as runtime:
        run = await runtime.run(paying(http={"method": "POST", "url": service.url}))
    assert run.context == {"answer": "receipt"}


async def test_a_slow_call_stalls_no_other_run_and_is_not_taken_over(tmp_path):
    gate, calls = threading.Event(), []

    def pay(call):
        calls.append(call.run_id)
        return call.run_id != "slow" or gate.wait()

    workflow, db = paying(effect="idempotent"), tmp_path / "runs.db"
    async with Runtime(db, tools={"pay": pay}) as runtime, Runtime(db, tools={"pay": pay}) as other:
        try:
            slow = asyncio.create_task(runtime.run(workflow, run_id="slow"))
            await until(lambda: calls)
            assert (await runtime.run(workflow, run_id="quick")).state == "done"
            await other.work()
        finally:
            gate.set()
        assert (await slow).state == "done"
    assert calls == ["slow", "quick"]


async def test_a_run_with_an_unbound_tool_does_not_start():
    async with Runtime(None) as runtime:
        with pytest.raises(agentcore.SetupError, match="'pay'"):
            await runtime.run(paying())
        assert await runtime.runs() == []
