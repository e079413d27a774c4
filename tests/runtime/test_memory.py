import asyncio
import gc
from contextvars import ContextVar

import pytest

import agentcore
from agentcore.runtime.driver import Driver
from tests.behaviour.test_effects import paying
from tests.behaviour.test_runs import SORTER
from tests.workflows import model


async def test_runs_in_memory_read_back_as_they_ended_whatever_the_caller_then_changes():
    async with agentcore.Runtime(None, model=model({"size": "small"}, {"size": "large"}, {"size": "small"})) as runtime:
        runs = [await runtime.run(SORTER, {"text": name}, run_id=name) for name in "abc"]
        runs[2].context["size"] = runs[2].input["text"] = "changed"
        assert [(run.id, run.status) for run in await runtime.runs()] == [
            ("c", "finished"),
            ("b", "waiting"),
            ("a", "finished"),
        ]
        last = await runtime.get("c")
        assert (last.input, last.context, last.path) == ({"text": "c"}, {"size": "small"}, ["start", "done"])
        assert [run.id for run in await runtime.runs(edge="start>done")] == ["c", "a"]


async def test_the_blocking_call_keeps_its_callers_context_variables_inside_a_running_loop():
    tenant = ContextVar("tenant", default="nobody")
    tenant.set("acme")
    assert agentcore.run(paying(), tools={"pay": lambda: tenant.get()}).context == {"receipt": "acme"}


async def test_something_else_in_place_of_an_id_is_named():
    async with agentcore.Runtime(None, model=model({"size": "large"})) as runtime:
        run = await runtime.run(SORTER, {"text": "a"})
        for call in (runtime.get, runtime.cancel, runtime.retry, runtime.migrate, runtime.events):
            with pytest.raises(agentcore.InputError, match="not a Run"):
                await call(run)


async def test_a_crowd_slows_the_collector_only_while_it_lasts_and_leaves_it_nothing_to_find():
    seen, usual = set(), gc.get_threshold()

    def respond(request):
        seen.add(gc.get_threshold())
        return {"size": "small"}

    async with agentcore.Runtime(None, model=agentcore.FakeLLMClient(respond=respond)) as runtime:
        await asyncio.gather(*(runtime.run(SORTER, {"text": "a"}) for _ in range(600)))
        await asyncio.sleep(0)
        assert sum(isinstance(item, Driver) and item._engine is runtime.engine for item in gc.get_objects()) == 0
    assert max(seen)[0] > usual[0]
    assert gc.get_threshold() == usual
