import asyncio
import time

import pytest

import agentcore
from tests.workflows import eventually, workflow

CHILD = """
fsm:
  name: child
  version: 1
  initialState: work
  input: {{ n: {{ type: int }} }}
  context: {{ doubled: {{ type: int }} }}
  states:
    work: {{ requires: [{{ name: doubled, from: {source} }}], transitions: [{{ toState: done }}] }}
    done: {{ terminal: true }}
"""


@pytest.fixture
def parent(tmp_path):
    def build(source="{ tool: double }", transitions="[{ toState: done }]", extra=""):
        (tmp_path / "child.yaml").write_text(CHILD.format(source=source))
        body = f"""
            context:
              numbers: {{ type: list, of: int, default: [3, 1, 2], append: false }}
              results: {{ type: list, of: int }}
            states:
              start:
                requires:
                  - name: results
                    from:
                      workflow: child.yaml
                      each: context.numbers
                      input: {{ n: item }}
                      result: context.doubled
                      maxParallel: 2
                transitions: {transitions}
              done: {{ terminal: true }}
              gone: {{ terminal: true }}
            {extra}
        """
        return workflow(body, tmp_path)

    return build


async def double(call):
    await asyncio.sleep(call.input["n"] / 100)
    return call.input["n"] * 2


async def test_results_come_in_order_and_max_parallel_holds(opened, parent):
    at_once, most = 0, 0

    async def counting(call):
        nonlocal at_once, most
        at_once += 1
        most = max(most, at_once)
        result = await double(call)
        at_once -= 1
        return result

    async with opened(tools={"double": counting}) as runtime:
        run = await runtime.run(parent())
        assert len(await runtime.runs(parent=run.id)) == 3
    assert (run.state, run.context["results"]) == ("done", [6, 2, 4])
    assert most <= 2


async def test_a_second_fan_out_gets_its_own_results(opened, parent):
    again = """[{ toState: start, guards: ["size(context.numbers) == 3"], onTransition: [{ assign: { numbers: [5] } }] },
                  { toState: done }]"""
    async with opened(tools={"double": double}) as runtime:
        assert (await runtime.run(parent(transitions=again))).context["results"] == [10]


async def test_a_partial_join_survives_a_restart(opened, parent):
    async def answer_one(runtime):
        item = (await runtime.inbox())[0]
        child = await runtime.get(item.id)
        await runtime.answer(child.id, child.requests[0].id, child.input["n"] * 2)

    async with opened() as runtime:
        run = await runtime.run(parent("{ user: clerk }"))
        assert (run.status, len(await runtime.inbox())) == ("waiting", 2)
        await answer_one(runtime)
    for _ in range(2):
        async with opened() as runtime:
            await answer_one(runtime)
            run = await runtime.get(run.id)
    assert (run.state, run.context["results"]) == ("done", [6, 2, 4])


@pytest.mark.parametrize("how", ["cancel", "event"])
async def test_children_are_cancelled_when_their_parent_no_longer_needs_them(opened, parent, how):
    async with opened() as runtime:
        run = await runtime.run(parent("{ user: clerk }", extra="on: [{ event: stop, toState: gone }]"))
        run = await (runtime.cancel(run.id) if how == "cancel" else runtime.send(run.id, "stop"))
        assert [child.status for child in await runtime.runs(parent=run.id)] == ["cancelled"] * 2
        assert await runtime.inbox() == []
    assert (run.status, run.state) == (("cancelled", "start") if how == "cancel" else ("finished", "gone"))


async def test_a_cancelled_child_fails_its_parent_and_an_operator_can_supply_the_value(opened, parent):
    async with opened() as runtime:
        run = await runtime.run(parent("{ user: clerk }"))
        await runtime.cancel_all(parent=run.id)
        run = await eventually(runtime, run.id, lambda run: run.status == "blocked")
        assert "was cancelled" in run.reason
        assert (await runtime.retry(run.id, values={"results": [1]})).state == "done"


async def test_children_spend_their_parents_tokens(opened, parent):
    def respond(request):
        return agentcore.LLMResponse(values={"doubled": "no"}, usage=agentcore.Usage(input_tokens=60))

    async with opened(model=agentcore.FakeLLMClient(respond=respond)) as runtime:
        run = await runtime.run(parent("agent", extra="policy: { maxTokens: 200 }"))
        children = await runtime.runs(parent=run.id)
    assert [(child.cause, child.tokens) for child in children] == [("tokens", 120)] * 2


async def test_a_child_asks_the_caller_of_its_parent(opened, parent):
    async with opened() as runtime:
        await runtime.run(parent(source="caller"), caller="kim")
        asking = await runtime.inbox(role="caller", caller="kim")
        assert [item.workflow for item in asking] == ["child", "child"]


async def test_an_answer_to_a_child_is_late_once_its_parent_has_timed_out_though_no_worker_ran(tmp_path, monkeypatch):
    (tmp_path / "child.yaml").write_text(CHILD.format(source="{ user: clerk }"))
    body = """
        context: { doubled: int }
        states:
          start:
            requires: [{ name: doubled, from: { workflow: child.yaml, input: { n: 1 } } }]
            timeout: { after: 1h, toState: gone }
            transitions: [{ toState: done }]
          done: { terminal: true }
          gone: { terminal: true }
    """
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        run = await runtime.run(workflow(body, tmp_path))
        child = await runtime.get((await runtime.inbox())[0].id)
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 7_200 * 10**9)
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        with pytest.raises(agentcore.RefusedError, match="cancelled"):
            await runtime.answer(child.id, child.requests[0].id, {"doubled": 2})
        await runtime.work()
        assert ((await runtime.get(run.id)).state, (await runtime.get(child.id)).status) == ("gone", "cancelled")
