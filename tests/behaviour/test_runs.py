import asyncio

import pytest

import agentcore
from tests.workflows import Recorder, model, workflow

TEXT = """
fsm:
  name: sorter
  version: 1
  initialState: start
  input: { text: { type: string } }
  context: { size: { type: enum, values: [small, large] }, ok: { type: boolean } }
  states:
    start:
      requires: [{ name: size, from: agent }]
      transitions: [{ toState: ask, guards: ["context.size == 'large'"] }, { toState: done }]
    ask: { requires: [{ name: ok, from: { user: boss } }], transitions: [{ toState: done }] }
    done: { terminal: true }
"""
SORTER = agentcore.loads(TEXT)


async def test_an_id_that_exists_joins_its_run_and_different_input_is_an_error(opened):
    async with opened(model=model({"size": "small"})) as runtime:
        first = await runtime.run(SORTER, {"text": "a"}, run_id="one")
        again = await runtime.run(SORTER, {"text": "a", "undeclared": 1}, run_id="one")
        assert first.to_json() == again.to_json()
        with pytest.raises(agentcore.InputError, match="different input"):
            await runtime.run(SORTER, {"text": "b"}, run_id="one")


async def test_two_processes_that_start_one_id_at_once_make_one_run(opened):
    def small():
        return agentcore.FakeLLMClient(respond=lambda request: {"size": "small"})

    async with opened(model=small()) as one, opened(model=small()) as other:
        same = await asyncio.gather(*(each.run(SORTER, {"text": "a"}, run_id="same") for each in (one, other)))
        assert same[0].to_json() == same[1].to_json()
        starts = [one.run(SORTER, {"text": "a"}, run_id="differs"), other.run(SORTER, {"text": "b"}, run_id="differs")]
        ends = await asyncio.gather(*starts, return_exceptions=True)
        assert {type(end) for end in ends} == {agentcore.Run, agentcore.InputError}
        assert len(await one.runs()) == 2


@pytest.mark.parametrize("run_id", ["", " a", "a/b", "a~1.0.0", "..", "a\nb", "x" * 201, 7])
async def test_a_bad_id_starts_nothing(opened, run_id):
    async with opened(model=model()) as runtime:
        with pytest.raises(agentcore.InputError, match="cannot be a run's id"):
            await runtime.run(SORTER, {"text": "a"}, run_id=run_id)
        assert await runtime.runs() == []


async def test_bad_input_starts_nothing(opened):
    async with opened(model=model()) as runtime:
        with pytest.raises(agentcore.InputError, match="text"):
            await runtime.run(SORTER, {"text": 5})
        assert await runtime.runs() == []


async def test_a_run_keeps_its_own_version_when_the_file_changes(opened, tmp_path):
    path = tmp_path / "sorter.yaml"
    path.write_text(TEXT)
    async with opened(model=model({"size": "large"})) as runtime:
        run = await runtime.run(path, {"text": "a"})
    path.write_text(TEXT.replace("ok", "fine").replace("done", "over"))
    async with opened(model=model()) as runtime:
        assert (await runtime.answer(run.id, run.requests[0].id, {"ok": True})).state == "done"


async def test_runs_are_found_by_edge_state_and_condition(opened):
    async with opened(model=model({"size": "large"}, {"size": "small"}, {"size": "large"})) as runtime:
        for name in "abc":
            await runtime.run(SORTER, {"text": name}, run_id=name)

        async def ids(**filters):
            return "".join(summary.id for summary in await runtime.runs(**filters))

        assert await ids() == "cba"
        assert await ids(edge="start>ask") == await ids(status="waiting") == await ids(state="ask") == "ca"
        assert await ids(where="context.size == 'large' && input.text != 'c'") == "a"
        assert await ids(workflow="sorter", version=1, limit=2, after=(await runtime.runs())[0].number) == "ba"
        with pytest.raises(agentcore.InputError, match="Did you mean 'waiting'"):
            await ids(status="wating")


async def test_a_tool_cannot_change_the_run_through_what_it_is_given(opened):
    listing = workflow("""
        context: { items: { type: list, of: string, default: [a] }, x: { type: string } }
        states:
          start: { requires: [{ name: x, from: { tool: meddle, args: { items: context.items } } }], transitions: [{ toState: done }] }
          done: { terminal: true }
    """)

    async def meddle(call):
        call.context["items"].append("b")
        call.args["items"].append("c")
        return "x"

    async with opened(tools={"meddle": meddle}) as runtime:
        assert (await runtime.run(listing)).context == {"items": ["a"], "x": "x"}


async def test_a_budget_holds_across_restarts(opened):
    looping = workflow("""
        context: { x: { type: string }, y: { type: string }, go: { type: boolean } }
        states:
          start: { requires: [{ name: x, from: { tool: t } }, { name: go, from: { event: go } }], transitions: [{ toState: start }] }
        policy: { maxExchangesPerStage: 4 }
    """)
    tool = Recorder("x")
    async with opened(tools={"t": tool}) as runtime:
        run = await runtime.run(looping)
    for _ in range(2):
        async with opened(tools={"t": tool}) as runtime:
            run = await runtime.send(run.id, "go", True)
    assert (run.status, len(tool.calls)) == ("blocked", 2)
    assert "maxExchangesPerStage" in run.reason
