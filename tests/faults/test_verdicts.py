"""An order settles what it was about and nothing else, and its sender is told the truth."""

import asyncio

import pytest

import agentcore
from agentcore.core import outcomes
from agentcore.core.orders import doubt
from tests.core.bench import Machine
from tests.workflows import Recorder, eventually, workflow

BOTH = """
    context: { paid: string, shipped: string }
    states:
      start:
        parallel: true
        requires: [{ name: paid, from: { tool: pay } }, { name: shipped, from: { tool: ship } }]
        transitions: [{ toState: done }]
      done: { terminal: true }
"""
CUT = RuntimeError("cut")


@pytest.mark.parametrize("names_it", [True, False])
async def test_a_repeated_verdict_does_not_land_on_the_other_effect(tmp_path, names_it):
    pay, ship = Recorder(CUT, "P"), Recorder(CUT)
    async with agentcore.Runtime(tmp_path / "runs.db", tools={"pay": pay, "ship": ship}) as runtime:
        run = await runtime.run(workflow(BOTH))
        assert run.to_json()["requests"][0]["about"] == run.requests[0].key == pay.keys[0]
        about = run.requests[0].about if names_it else None
        run = await runtime.retry(run.id, happened=False, about=about)
        with pytest.raises(agentcore.RefusedError, match="inbox"):
            await runtime.retry(run.id, happened=False, about=about)
        assert await runtime.retry_all() == 0
        run = await runtime.retry(run.id, happened=True, result="S", about=ship.keys[0])
    assert (run.context, len(pay.calls), len(ship.calls)) == ({"paid": "P", "shipped": "S"}, 2, 1)


async def test_racing_verdicts_that_name_nothing_settle_one_effect(tmp_path):
    tools = {"pay": Recorder(CUT, "P"), "ship": Recorder(CUT)}
    db = tmp_path / "runs.db"
    async with agentcore.Runtime(db, tools=tools) as first, agentcore.Runtime(db, tools=tools) as second:
        run = await first.run(workflow(BOTH))
        verdicts = [runtime.retry(run.id, happened=False) for runtime in (first, second, first, second)]
        results = await asyncio.gather(*verdicts, return_exceptions=True)
        assert sum(isinstance(result, agentcore.RefusedError) for result in results) == 3
        assert (await first.get(run.id)).requests[0].source == "ship"
    assert len(tools["ship"].calls) == 1


async def test_a_late_verdict_does_not_settle_a_later_attempt():
    pay = Recorder(CUT)
    async with agentcore.Runtime(tools={"pay": pay, "ship": Recorder("S")}) as runtime:
        run = await runtime.run(workflow(BOTH))
        (first,) = run.requests
        (second,) = (await runtime.retry(run.id, happened=False, about=first.about)).requests
        assert (second.key, second.about) == (first.key, f"{first.key}.2")
        for about in (first.about, None):
            with pytest.raises(agentcore.RefusedError):
                await runtime.retry(run.id, happened=False, about=about)
        assert (await runtime.retry(run.id, happened=True, result="P", about=second.about)).state == "done"
    assert len(pay.calls) == 2


def test_values_for_a_failed_step_are_no_verdict_on_an_effect_that_fell_into_doubt_since():
    machine = Machine(BOTH).hear(outcomes.Claim("next", recovered=True))
    with pytest.raises(agentcore.RefusedError, match="may already have had its effect"):
        machine.hear(outcomes.Retry(values={"paid": "P"}))
    machine.hear(outcomes.Retry(values={"paid": "P"}, about=doubt(machine.run)))
    assert machine.run.context == {"paid": "P"}


async def test_a_run_that_is_leaving_its_state_waits_for_a_verdict_on_its_child(tmp_path):
    (tmp_path / "child.yaml").write_text("""
        fsm:
          name: child
          initialState: pay
          context: { paid: string }
          states:
            pay: { requires: [{ name: paid, from: { tool: pay } }], transitions: [{ toState: done }] }
            done: { terminal: true }
    """)
    parent = """
        context: { paid: string, note: string }
        tools: { look: { effect: read } }
        states:
          start:
            parallel: true
            requires: [{ name: paid, from: { workflow: child.yaml, input: {} } }, { name: note, from: { tool: look } }]
            on: [{ event: stop, toState: done }]
            transitions: [{ toState: done }]
          done: { terminal: true }
    """
    pay, look = Recorder(CUT), Recorder("never", gate=asyncio.Event())
    async with agentcore.Runtime(tools={"pay": pay, "look": look}) as runtime:
        run = await runtime.start(workflow(parent, tmp_path))
        await pay.entered.wait()
        run = await runtime.send(run.id, "stop")
        assert (run.status, run.state, await runtime.runs(status="running")) == ("waiting", "start", [])
        (child,) = await runtime.inbox()
        await runtime.retry(child.id, happened=False)
        assert (await runtime.get(run.id)).state == "done"


async def test_a_repeat_of_unread_mail_shares_its_fate(tmp_path):
    pay = Recorder("P", gate=asyncio.Event())
    db, tools = tmp_path / "runs.db", {"pay": pay, "ship": Recorder("S")}
    async with agentcore.Runtime(db, tools=tools) as owner, agentcore.Runtime(db) as other:
        run = await owner.start(workflow(BOTH))
        await eventually(other, run.id, lambda run: run.context)
        owner.engine._mail_watch.cancel()  # so the run ends before its owner looks
        first = asyncio.create_task(other.cancel(run.id, wait=False))
        while not await other.store.mail(run.id):
            await asyncio.sleep(0.01)
        asyncio.get_running_loop().call_later(0.2, pay.gate.set)
        for cancelling in (other.cancel(run.id, wait=False), first):
            with pytest.raises(agentcore.RefusedError, match="already finished"):
                await cancelling
