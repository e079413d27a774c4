import pytest

import agentcore
from agentcore import InputError, RefusedError, ToolError
from agentcore.runtime.setups import Script
from tests.control.shop import LOWER_LIMIT, NO_PROPERTY, approved
from tests.workflows import Recorder, model, workflow

ON_ERROR = "  properties:", "  policy: { onError: declined }\n  properties:"


async def keys(runtime, run_id):
    return {event["key"] for event in await runtime.events(run_id) if event["type"] == "called"}


async def test_no_fork_from_any_step_has_an_effect_or_shares_a_key(opened, shop):
    async with opened(**shop.settings) as runtime:
        await approved(runtime, shop.version(), "real")
        before, rate = await runtime.events("real"), await runtime.stats()
        steps = range(len(before)) if opened.temporal is None else ["pay"]
        forks = [await runtime.fork("real", step) for step in steps]
        for fork in forks:
            if fork.requests:
                fork = await runtime.answer(fork.id, fork.requests[0].id, {"approved": True})
            assert (fork.state, fork.context["receipt"]) == ("done", "R-1")
            assert (await keys(runtime, fork.id)).isdisjoint(shop.pay.keys)
        assert len(shop.pay.calls) == 1
        assert await runtime.events("real") == before
        assert (await runtime.stats()).versions == rate.versions
        assert (await runtime.replay()).disagreements == []
        assert (await runtime.backtest(shop.version())).runs == 1


async def test_a_fork_stays_stubbed_in_another_process_after_a_retry_a_migration_and_another_fork(shop):
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(), "real")
        await runtime.fork("real", "approve", run_id="fork")
    async with shop.runtime() as runtime:
        (move,) = await runtime.migrate("fork", to=shop.version(2, LOWER_LIMIT))
        assert not move.refused
        run = await runtime.answer("fork", (await runtime.get("fork")).requests[0].id, {"approved": True})
        assert run.state == (await runtime.fork("fork", "pay")).state == "done"
        with pytest.raises(RefusedError, match="made-up past"):
            await runtime.fork("fork", "pay", effects=True)
        assert (await runtime.replay()).disagreements == []
    assert len(shop.pay.calls) == 1


async def test_effects_are_real_only_when_asked_for_and_then_under_new_keys(shop):
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(), "real")
        fork = await runtime.fork("real", "pay", effects=True)
    assert fork.state == "done"
    assert len(set(shop.pay.keys)) == len(shop.pay.calls) == 2


async def test_real_effects_never_begin_before_the_step_that_was_asked_for(shop):
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(), "real")
        lax = shop.version(2, ("amount > 50", "amount > 500"), NO_PROPERTY)
        with pytest.raises(RefusedError, match="does not get as far"):
            await runtime.fork("real", "done", to=lax, effects=True)
        assert (await runtime.fork("real", "done", to=lax)).path == ["decide", "pay", "done"]
    assert len(shop.pay.calls) == 1


async def test_another_value_needs_its_own_approval(shop):
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(), "real")
        fork = await runtime.fork("real", "decide", values={"amount": 800})
        assert (fork.status, fork.requests[0].text) == ("waiting", "Refund 800?")
        assert "approved" not in fork.context
        with pytest.raises(InputError, match="not accepted"):
            await runtime.fork("real", "decide", values={"amount": 901})
        with pytest.raises(InputError, match="Fork at the state that collects it"):
            await runtime.fork("real", "pay", values={"amount": 800})
        assert len(await runtime.runs()) == 2


async def test_another_model_or_version(shop):
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(), {"cents": 30}, run_id="real")
        assert (await runtime.fork("real", "decide", to=shop.version(2, LOWER_LIMIT))).path == ["decide", "approve"]
    async with agentcore.Runtime(shop.folder / "runs.db", model=model({"amount": 7})) as runtime:
        assert (await runtime.fork("real", "decide")).context == {"amount": 7, "receipt": "R-1"}


async def test_a_call_that_the_record_lacks_blocks_rather_than_takes_the_error_edge(shop):
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(1, ON_ERROR), {"cents": 100}, run_id="real")
        fork = await runtime.fork("real", "decide", values={"amount": 5})
        assert (fork.status, fork.state) == ("blocked", "pay")
        assert "no outcome of 'pay'" in fork.reason
        assert (await runtime.retry(fork.id)).status == "blocked"
        assert (await runtime.retry(fork.id, values={"receipt": "none"})).state == "done"
    assert shop.pay.calls == []


@pytest.mark.parametrize(("error", "state"), [(ToolError("closed"), "declined"), (RuntimeError("lost"), "pay")])
async def test_a_failure_is_repeated_from_the_record_and_an_effect_in_doubt_is_left_alone(shop, error, state):
    shop.pay.results = [error]
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(1, ON_ERROR), {"cents": 5}, run_id="real")
        assert (await runtime.fork("real", "decide")).state == state
        last = await runtime.fork("real", len(await runtime.events("real")) - 1)
        if last.inbox == "effect":
            await runtime.retry(last.id, happened=False)
    assert len(shop.pay.calls) == 1


async def test_a_fork_of_a_scripted_run_does_not_call_the_tools_that_were_real_in_it(shop):
    async with agentcore.Runtime(None, tools={"pay": shop.pay}) as runtime:
        await runtime.run(shop.version(), {"cents": 5}, run_id="real", script=Script({"decide": [{"amount": 5}]}))
        assert len(shop.pay.calls) == 1
        for step in range(len(await runtime.events("real"))):
            await runtime.fork("real", step)
        with pytest.raises(RefusedError, match="made-up past"):
            await runtime.fork("real", "pay", effects=True)
    assert len(shop.pay.calls) == 1


async def test_a_forks_children_are_stubbed_too(shop):
    shop.file()
    parent = workflow(
        """
        context: { receipts: { type: list, of: string } }
        states:
          start:
            requires:
              - name: receipts
                from: { workflow: refund.yaml, each: "[1, 2]", input: { cents: item }, result: context.receipt }
            transitions: [{ toState: done }]
          done: { terminal: true }
        """,
        shop.folder,
    )
    shop.pay.results = ["R-1", "R-2"]
    async with shop.runtime() as runtime:
        real = await runtime.run(parent, run_id="real")
        assert (await runtime.fork("real", "start")).context == real.context
        assert (await runtime.replay()).disagreements == []
    assert len(shop.pay.calls) == 2


async def test_a_models_own_calls_are_stubbed_and_only_new_reads_are_made():
    flow = workflow("""
        context: { note: { type: string } }
        tools:
          look: { effect: read, parameters: { id: { type: int } } }
          mail: { effect: idempotent, parameters: { id: { type: int } } }
        states:
          start: { tools: [look, mail], requires: [{ name: note, from: agent }], transitions: [{ toState: done }] }
          done: { terminal: true }
        """)
    look, mail = Recorder("seen"), Recorder("sent")
    first, second = ([{"$call": tool, "args": {"id": n}} for tool in ("look", "mail")] for n in (1, 2))
    answers = model(*first, {"note": "a"}, first[0], *second, {"note": "b"})
    async with agentcore.Runtime(None, tools={"look": look, "mail": mail}, model=answers) as runtime:
        await runtime.run(flow, run_id="real")
        assert (await runtime.fork("real", "start")).context == {"note": "b"}
    assert ([call.args["id"] for call in look.calls], len(mail.calls)) == ([1, 2], 1)


async def test_an_outside_agent_is_not_handed_a_fork():
    flow = workflow("""
        context: { note: { type: string } }
        agents: { coder: { external: true, canTransition: [start] } }
        states:
          start: { requires: [{ name: note, from: agent }], transitions: [{ toState: done }] }
          done: { terminal: true }
        """)
    async with agentcore.Runtime(None) as runtime:
        await runtime.run(flow, run_id="real")
        await runtime.fork("real", "start")
        assert [run.id for run in await runtime.runs(role="agent:coder")] == ["real"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": "decid"}, "Did you mean 'decide'"),
        ({"at": "decide#2"}, "has no step"),
        ({"at": -1}, "has no step"),
        ({"at": "decide", "run_id": "real"}, "is taken"),
        ({"at": "decide", "values": [1]}, "must be an object"),
    ],
)
async def test_bad_requests_start_nothing(shop, arguments, message):
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(), {"cents": 5}, run_id="real")
        with pytest.raises(InputError, match=message):
            await runtime.fork("real", **arguments)
        assert len(await runtime.runs()) == 1
