import asyncio

import pytest

import agentcore
from agentcore.core.outcomes import Answer
from agentcore.runtime.ids import now_ms
from agentcore.store.store import Mail
from tests.workflows import Recorder, worked, workflow


def asking(after):
    return workflow(f"""
        context: {{ approved: {{ type: boolean, default: true }} }}
        states:
          start:
            requires: [{{ name: approved, from: {{ user: boss }} }}]
            timeout: {{ after: {after}, toState: late }}
            transitions: [{{ toState: done }}]
          done: {{ terminal: true }}
          late: {{ terminal: true }}
    """)


PAID = workflow("""
    context: { go: { type: boolean }, cents: { type: int, min: 1 } }
    on: [{ event: withdrawn, toState: gone }]
    states:
      start: { requires: [{ name: go, from: { user: clerk } }], transitions: [{ toState: collect }] }
      collect:
        requires: [{ name: cents, from: { event: paid } }]
        transitions: [{ toState: done, guards: ["context.cents > 100"] }, { toState: collect }]
      done: { terminal: true }
      gone: { terminal: true }
""")


async def until_due(run):
    await asyncio.sleep(max(0, run.wake_at - now_ms() + 20) / 1000)


async def test_a_timer_that_came_due_while_nothing_ran_fires_once(opened):
    async with opened() as runtime:
        run = await runtime.start(asking("1500ms"))
    await until_due(run)
    async with opened() as first, opened() as second:
        with pytest.raises(agentcore.RefusedError):
            await first.answer(run.id, run.requests[0].id, {"approved": True})
        await asyncio.gather(first.work(), second.work())
        run = await worked(first, run.id, lambda run: run.status == "finished")
    assert (run.path, run.context) == (["start", "late"], {})


async def test_an_answer_stored_before_the_deadline_beats_it_after_downtime(opened):
    async with opened() as runtime:
        run = await runtime.start(asking("1500ms"))
    async with agentcore.Runtime(opened.db) as outsider:
        in_time = Mail("m1", run.wake_at - 1, Answer(run.requests[0].id, {"approved": False}))
        await outsider.store.post(run.id, in_time)
    await until_due(run)
    async with opened() as runtime:
        run = await worked(runtime, run.id, lambda run: run.status == "finished")
    assert (run.state, run.context) == ("done", {"approved": False})


async def test_a_waiting_run_holds_no_driver(opened):
    async with opened() as runtime:
        run = await runtime.run(asking("2d"))
        await runtime.work()
        assert (run.status, runtime.engine.drivers) == ("waiting", {})


async def test_a_timeout_cuts_a_hanging_model_short(opened):
    hanging = workflow("""
        context: { x: { type: string } }
        states:
          start:
            requires: [{ name: x, from: agent }]
            timeout: { after: 200ms, toState: late }
            transitions: [{ toState: done }]
          done: { terminal: true }
          late: { terminal: true }
    """)
    async with opened(model=agentcore.FakeLLMClient(respond=lambda _: asyncio.Event().wait())) as runtime:
        assert (await runtime.run(hanging)).state == "late"


@pytest.mark.parametrize(("delay", "status"), [("1200ms", "finished"), ("1h", "waiting")])
async def test_run_waits_through_a_short_delay_and_returns_from_a_long_one(opened, delay, status):
    delayed = workflow(f"""
        context: {{ x: {{ type: string }} }}
        states:
          start: {{ transitions: [{{ toState: act, delay: {delay} }}] }}
          act: {{ requires: [{{ name: x, from: {{ tool: act }} }}], transitions: [{{ toState: done }}] }}
          done: {{ terminal: true }}
    """)
    act = Recorder("x")
    async with opened(tools={"act": act}) as runtime:
        run = await runtime.run(delayed)
    assert (run.status, len(act.calls)) == (status, status == "finished")


async def test_an_early_event_is_kept_and_a_repeated_key_is_ignored(opened):
    async with opened() as runtime:
        run = await runtime.run(PAID)
        for _ in range(2):
            await runtime.send(run.id, "paid", {"cents": 5}, key="a")
        run = await runtime.answer(run.id, run.requests[0].id, True)
        assert (run.path, run.status) == (["start", "collect", "collect"], "waiting")
        assert (await runtime.send(run.id, "paid", 500, key="b")).state == "done"
        assert (await runtime.send(run.id, "paid", 500, key="b")).state == "done"


async def test_a_bad_event_is_refused_to_its_sender(opened):
    async with opened() as runtime:
        run = await runtime.run(PAID)
        with pytest.raises(agentcore.InputError, match="Did you mean 'paid'"):
            await runtime.send(run.id, "payd")
        with pytest.raises(agentcore.InputError, match="cents"):
            await runtime.send(run.id, "paid", {"cents": 0})


async def test_an_on_edge_withdraws_the_open_question(opened):
    async with opened() as runtime:
        run = await runtime.run(PAID)
        assert (await runtime.send(run.id, "withdrawn")).state == "gone"
        assert await runtime.inbox() == []
        with pytest.raises(agentcore.RefusedError):
            await runtime.answer(run.id, run.requests[0].id, True)


async def test_a_trigger_starts_each_run_once_and_then_sends_its_event(opened):
    alerts = workflow("""
        input: { name: { type: string } }
        context: { seen: { type: boolean } }
        trigger:
          each: payload.alerts
          id: item.id
          input: { name: item.name }
          event: "item.status == 'resolved' ? 'resolved' : ''"
        on: [{ event: resolved, toState: gone }]
        states:
          start: { requires: [{ name: seen, from: { user: ops } }], transitions: [{ toState: gone }] }
          gone: { terminal: true }
    """)

    async def fire(*items):
        payload = {"alerts": [{"id": name, "name": name, "status": status} for name, status in items]}
        return [fired["result"] for fired in await runtime.trigger(alerts, payload)]

    async with opened() as runtime:
        assert await fire(("a", "firing"), ("b", "firing"), ("a", "firing")) == ["started", "started", "ignored"]
        assert await fire(("a", "resolved"), ("b", "firing")) == ["sent", "ignored"]
        assert await fire(("a", "resolved")) == ["ignored"]
        with pytest.raises(agentcore.InputError):
            await runtime.trigger(alerts, {"alerts": [{"id": "c", "name": "c", "status": ""}, {"id": "d"}]})
        assert {item.id: item.state for item in await runtime.runs()} == {"a": "gone", "b": "start"}
