"""Scripts in the real runtime, on a real store."""

import pytest

from agentcore import FakeLLMClient, Runtime, Tool
from agentcore.core.outcomes import ToolUse
from agentcore.models.client import LLMResponse, ModelUnavailableError
from agentcore.runtime.setups import Script
from agentcore.scenarios.export import as_scenario
from agentcore.scenarios.suite import run_scenarios
from agentcore.spec.loader import loads
from tests.scenarios.workflows import EVERYTHING, REFUND, everything, yaml
from tests.workflows import random_run

refund = loads(REFUND, ".")


def script(answers, live_models=False):
    return Script(yaml(f"{{{answers}}}"), live_models)


async def test_delays_and_timeouts_take_no_real_time():
    async with Runtime() as runtime:
        paid = await runtime.run(refund, script=script("decide: [{cents: 1}], pay: [{$unsent: down}, R-1]"))
        late = await runtime.run(refund, script=script("decide: [{cents: 6000}], approve: [{$timeout: true}]"))
    assert (paid.state, paid.context["receipt"], late.state) == ("done", "R-1", "escalate")


async def test_running_out_blocks_instead_of_taking_the_error_edge_or_going_live():
    workflow = loads(REFUND.replace("pay: { args", 'pay: { python: "os:abort", args'), ".")
    async with Runtime() as runtime:
        run = await runtime.run(workflow, script=script("decide: [{cents: 1}]"))
        assert (run.status, run.state) == ("blocked", "pay")
        assert "no answer left in 'pay'" in run.reason
        assert (await runtime.retry(run.id)).status == "blocked"


async def test_another_runtime_carries_on_from_the_same_place_in_the_script(tmp_path):
    looping = loads(REFUND.replace("- { toState: declined }", "- { toState: decide }"), ".")
    answers = """decide: [{cents: 0}, {$error: down}, {$call: search, args: {query: q}, result: 1}, {cents: 6000},
        {cents: 7000}, {cents: 8000}], approve: [{approved: maybe}, {approved: false}], pay: [R-1]"""
    async with Runtime(tmp_path / "runs.db") as runtime:
        run = await runtime.run(looping, script=script(answers))
    for cents, approved in ((7000, False), (8000, True)):
        assert (run.status, run.context["cents"]) == ("waiting", cents)
        async with Runtime(tmp_path / "runs.db") as runtime:
            run = await runtime.answer(run.id, run.requests[0].id, {"approved": approved})
    assert (run.state, run.context["receipt"]) == ("done", "R-1")


async def test_a_hosted_tool_runs_only_where_the_script_has_nothing_for_it():
    made = []

    def search(query: str):
        made.append(query)

    def pay(cents: int):
        made.append(cents)
        return "real"

    answers = "decide: [{$call: search, args: {query: a}, result: 1}, {$call: search, args: {query: b}}, {cents: 5}]"
    async with Runtime(tools={"search": search, "pay": pay}) as runtime:
        real = await runtime.run(refund, script=script(answers))
        scripted = await runtime.run(refund, script=script("decide: [{cents: 6}], pay: [R-1]"))
    assert (made, real.context["receipt"], scripted.context["receipt"]) == (["b", 5], "real", "R-1")


async def test_a_live_model_replaces_the_scripted_one_and_gets_scripted_results():
    seen = []

    def respond(request):
        seen.append(request)
        if len(seen) == 1:
            raise ModelUnavailableError("overloaded")
        if len(seen) == 2:
            return LLMResponse(calls=(ToolUse("search", {"query": "mine"}),))
        return {"cents": 6001}

    answers = """decide: [{cents: 0}, {$call: search, args: {query: q}, result: thirty days}, {cents: 6000}],
        approve: [true], pay: [R-1]"""
    async with Runtime(model=FakeLLMClient(respond=respond)) as runtime:
        run = await runtime.run(refund, script=script(answers, live_models=True))
    assert (run.state, run.context["cents"]) == ("done", 6001)
    assert [tool.name for tool in seen[-1].tools] == ["search"]
    assert "thirty days" in str(seen[-1].prompt)


async def test_a_scripted_run_goes_as_the_simulation_does(tmp_path):
    everything(tmp_path)
    workflow = loads(EVERYTHING.replace("context.due < now && ", ""), tmp_path)
    async with Runtime() as runtime:
        for seed in range(120):
            simulation = random_run(workflow, seed)
            if any("$wait" in answer for _, answer, _ in simulation.given):
                continue  # one that ends on a timer's very millisecond would race with the real clock
            scenario = simulation.scenario("s")
            run = await runtime.run(workflow, scenario.input, script=Script(scenario.answers))
            assert (run.status, run.path, run.context) == tuple(
                map(simulation.outcome().get, ("status", "path", "context"))
            )


@pytest.mark.parametrize("effect", ["idempotent", "once"])
async def test_a_real_run_becomes_a_test(effect):
    outcomes = [OSError("reset"), "R-1"]

    def pay(cents: int):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    model = FakeLLMClient(responses=[{"cents": 0}, {"cents": 6000}])
    async with Runtime(model=model, tools={"pay": Tool(pay, effect=effect), "search": lambda query: 0}) as runtime:
        run = await runtime.run(refund)
        run = await runtime.answer(run.id, run.requests[0].id, {"approved": True})
        scenario = as_scenario(refund, run.id, await runtime.store.events(run.id))
    assert scenario.answers["decide"] == [{"cents": 0}, {"cents": 6000}]
    assert scenario.expect["status"] == {"idempotent": "finished", "once": "blocked"}[effect]
    assert run_scenarios(refund, [scenario]).passed
