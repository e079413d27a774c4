import asyncio

import pytest

import agentcore
from tests.workflows import Recorder, eventually, workflow


def paying(settings="effect: once", state="", extra_tools=""):
    return workflow(f"""
        context: {{ receipt: {{ type: string }} }}
        tools:
          pay: {{ {settings} }}
          {extra_tools}
        states:
          start:
            requires: [{{ name: receipt, from: {{ tool: pay }} }}]
            transitions: [{{ toState: done }}]
            {state}
          done: {{ terminal: true }}
          other: {{ terminal: true }}
    """)


async def test_the_intent_and_its_key_are_durable_before_the_call(opened):
    async def pay(call):
        intent = [event for event in await runtime.events(call.run_id) if event["type"] != "claimed"][-1]
        return f"{intent['type']} {intent['key'] == call.key}"

    async with opened(tools={"pay": pay}) as runtime:
        assert (await runtime.run(paying())).context == {"receipt": "called True"}


@pytest.mark.parametrize("effect", ["read", "idempotent"])
async def test_an_unknown_outcome_is_tried_again_with_the_same_key(opened, effect):
    pay = Recorder(RuntimeError("cut"), "R-1")
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.run(paying(f"effect: {effect}"))
    assert (run.state, len(pay.keys), len(set(pay.keys))) == ("done", 2, 1)


@pytest.mark.parametrize("outcome", [RuntimeError("cut"), {"receipt": 7}, {"receipt": "R", "extra": 1}, None])
async def test_a_once_effect_in_doubt_blocks_and_takes_no_error_edge(opened, outcome):
    pay = Recorder(outcome)
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.run(paying(state="onError: other"))
        assert (run.status, run.state, run.inbox) == ("blocked", "start", "effect")
        with pytest.raises(agentcore.RefusedError, match="may already have had its effect"):
            await runtime.retry(run.id)
        assert await runtime.retry_all() == 0
    assert len(pay.calls) == 1


async def test_an_operator_says_that_the_effect_happened(opened):
    pay = Recorder(RuntimeError("cut"))
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.run(paying())
        with pytest.raises(agentcore.InputError, match="receipt"):
            await runtime.retry(run.id, happened=True, result=7)
        run = await runtime.retry(run.id, happened=True, result="R-9", by="ana", why="seen in the ledger")
        (retried,) = [event for event in await runtime.events(run.id) if event["type"] == "retried"]
    assert (run.state, run.context, len(pay.calls)) == ("done", {"receipt": "R-9"}, 1)
    assert (retried["by"], retried["why"]) == ("ana", "seen in the ledger")


async def test_an_operator_says_that_it_did_not_and_the_key_stays(opened):
    pay = Recorder(RuntimeError("cut"), "R-1")
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.retry((await runtime.run(paying())).id, happened=False)
    assert (run.state, len(pay.keys), len(set(pay.keys))) == ("done", 2, 1)


@pytest.mark.parametrize(("found", "status"), [("R-1", "finished"), (None, "blocked")])
async def test_reconcile_looks_for_the_result_by_key(opened, found, status):
    pay, find = Recorder(RuntimeError("cut")), Recorder(found)
    async with opened(tools={"pay": pay, "find": find}) as runtime:
        run = await runtime.run(paying("reconcile: find", extra_tools="find: { effect: read }"))
    assert run.status == status
    assert find.keys == pay.keys and len(pay.keys) == 1


async def test_a_failed_step_stays_pending_until_it_is_retried(opened):
    pay = Recorder(agentcore.ToolError("the card was declined"), "R-1")
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.run(paying(), run_id="order-1")
    async with opened(tools={"pay": pay}) as runtime:
        await runtime.work()
        run = await runtime.run(paying(), run_id="order-1")
        assert (run.status, run.inbox, len(pay.calls)) == ("blocked", "blocked", 1)
        assert "the card was declined" in run.reason
        run = await runtime.retry(run.id)
    assert (run.state, len(set(pay.keys))) == ("done", 1)


async def test_a_refusal_of_a_retry_does_not_settle_the_attempt_before_it(opened):
    pay = Recorder(RuntimeError("cut"), agentcore.ToolError("the service is down"))
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.run(paying("effect: idempotent", "onError: other"))
    assert (run.status, run.inbox) == ("blocked", "effect")


async def test_an_on_edge_waits_for_the_effect_and_keeps_its_result(opened):
    pay = Recorder("R-1", gate=asyncio.Event())
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.start(paying(state="on: [{ event: stop, toState: other }]"))
        await pay.entered.wait()
        assert (await runtime.send(run.id, "stop", wait=False)).state == "start"
        pay.gate.set()
        run = await eventually(runtime, run.id, lambda run: run.status == "finished")
    assert (run.state, run.context) == ("other", {"receipt": "R-1"})


async def test_cancelling_leaves_an_unresolved_effect_in_the_inbox(opened):
    pay = Recorder(RuntimeError("cut"), gate=asyncio.Event())
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.start(paying("effect: idempotent"))
        await pay.entered.wait()
        await runtime.cancel(run.id, wait=False)
        pay.gate.set()
        run = await eventually(runtime, run.id, lambda run: run.inbox == "effect")
        assert (run.status, [item.id for item in await runtime.inbox()]) == ("cancelled", [run.id])
        await runtime.retry(run.id, happened=False)
        assert await runtime.inbox() == []
    assert len(pay.calls) == 1


async def test_a_slow_owner_is_not_a_dead_owner(opened):
    pay = Recorder("R-1", gate=asyncio.Event())
    async with opened(tools={"pay": pay}) as first, opened(tools={"pay": pay}) as second:
        await first.start(paying("effect: idempotent"), run_id="slow")
        await pay.entered.wait()
        joined = asyncio.create_task(second.run(paying("effect: idempotent"), run_id="slow"))
        await asyncio.sleep(0.3)
        pay.gate.set()
        assert (await joined).state == "done"
    assert len(pay.calls) == 1


async def test_of_racing_starts_one_acts(opened):
    pay = Recorder("R-1")
    async with opened(tools={"pay": pay}) as first, opened(tools={"pay": pay}) as second:
        starts = [runtime.run(paying(), run_id=f"r{n}") for n in range(10) for runtime in (first, second, first)]
        assert {run.state for run in await asyncio.gather(*starts)} == {"done"}
    assert len(pay.calls) == 10


async def test_closing_lets_the_effect_in_flight_finish_and_starts_no_other(opened):
    two_payments = workflow("""
        context: { receipt: { type: string } }
        states:
          start: { requires: [{ name: receipt, from: { tool: pay } }], transitions: [{ toState: again }] }
          again: { requires: [{ name: receipt, from: { tool: pay } }], transitions: [{ toState: done }] }
          done: { terminal: true }
    """)
    pay = Recorder("R-1", gate=asyncio.Event())
    async with opened(tools={"pay": pay}) as runtime:
        run = await runtime.start(two_payments)
        await pay.entered.wait()
        asyncio.get_running_loop().call_later(0.3, pay.gate.set)
    assert len(pay.calls) == 1
    async with opened(tools={"pay": pay}) as runtime:
        await runtime.work()
        assert (await runtime.get(run.id)).state == "done"
    assert len(set(pay.keys)) == len(pay.keys) == 2


async def test_a_tool_can_send_its_own_run_an_event_without_waiting_for_itself(opened):
    async def pay(call):
        await runtime.send(call.run_id, "flagged")
        return "R-1"

    async with opened(tools={"pay": pay}) as runtime, asyncio.timeout(60):
        run = await runtime.run(paying(state="on: [{ event: flagged, toState: other }]"))
    assert (run.state, run.context) == ("other", {"receipt": "R-1"})
