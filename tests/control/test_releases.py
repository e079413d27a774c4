import asyncio

import pytest

import agentcore
from agentcore import InputError, NotFoundError, RefusedError, ToolError
from agentcore.control.canary import JUDGE
from agentcore.control.deploy import GateError
from agentcore.control.releases import in_slice
from benchmarks.control import rolled_back_after
from tests.control.shop import LOWER_LIMIT
from tests.services import until

TOO_TIGHT = "amount <= 900", "amount <= 20 || context.amount > 50"
SCENARIO = """\
workflow: refund.yaml
scenarios:
  - name: 30 is paid at once
    input: { cents: 30 }
    answers: { decide: [{ amount: 30 }], pay: [{ receipt: R }] }
    expect: { state: done }
"""


async def traffic(runtime, count, prefix="r"):
    return await asyncio.gather(*(runtime.run("refund", {"cents": 30}, run_id=f"{prefix}{n}") for n in range(count)))


async def standing(runtime):
    (release,) = await runtime.releases("refund")
    return release


async def judged(runtime, opened, action):
    async def decided():
        if not opened.temporal:
            await runtime.work()
        last = (await standing(runtime)).history[0]
        return last if last.action == action else None

    return await until(decided)


async def test_deploy_run_by_name_and_roll_back_for_every_process(opened, shop):
    async with opened(**shop.settings) as runtime, opened(**shop.settings) as other:
        await runtime.deploy(shop.file(), by="ann", why="first")
        assert (await other.run("refund", {"cents": 30})).state == "done"
        deployment = await runtime.deploy(shop.file(2, LOWER_LIMIT), by="bob")
        assert [difference.subject for difference in deployment.differences] == ["edge decide → approve"]
        assert (deployment.backtest.runs, len(deployment.backtest.diverged)) == (1, 1)
        shop.file().unlink()
        waiting = await other.run("refund", {"cents": 30})
        assert (waiting.version, waiting.state) == (2, "approve")
        await runtime.rollback("refund", by="cy", why="too strict")
        assert (await other.run("refund", {"cents": 30})).version == 1
        assert (await other.answer(waiting.id, waiting.requests[0].id, {"approved": True})).version == 2
        assert [(c.action, c.version, c.by, c.why) for c in (await standing(other)).history] == [
            ("rollback", "2", "cy", "too strict"), ("deploy", "2", "bob", ""), ("deploy", "1", "ann", "first"),
        ]  # fmt: skip


@pytest.mark.parametrize(
    ("version", "edit", "gate"),
    [
        (2, ("amount > 50", "amount > 51"), "check"),
        (
            2,
            ("        - { toState: declined }\n", "        - { toState: declined, guards: ['context.amount > 70'] }\n"),
            "check",
        ),
        (2, LOWER_LIMIT, "scenarios"),
        (1, ("Refund {{", "Pay {{"), "version"),
    ],
    ids=["a-refuted-property", "a-hole", "a-scenario", "the-same-number"],
)
async def test_a_version_that_fails_a_gate_is_not_deployed(shop, version, edit, gate):
    (shop.folder / "refund.test.yaml").write_text(SCENARIO)
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file())
        for terms in ({}, {"canary": 1}):
            with pytest.raises(GateError) as error:
                await runtime.deploy(shop.file(version, edit), **terms)
            assert [found.name for found in error.value.deployment.gates if found.problems] == [gate]
        assert len((await standing(runtime)).history) == 1
        with pytest.raises(NotFoundError, match="never deployed"):
            await runtime.released("refund", 2)


@pytest.mark.parametrize(
    ("target", "problem"),
    [("bank.py:pya", "Did you mean 'pay'"), ("bnak.py:pay", "There is no file"), ("bank.py:other", "passes 'cents'")],
)
async def test_a_version_whose_python_tool_cannot_be_bound_is_not_deployed(shop, target, problem):
    (shop.folder / "bank.py").write_text("def pay(cents):\n    return 'R'\n\ndef other(euros):\n    return 'R'\n")
    async with shop.runtime(tools=None) as runtime:
        deployment = await runtime.deploy(shop.file(1, ("effect: once", "python: 'bank.py:pay'")))
        assert deployment.gates[-1].summary == "1 of 1 Python tools bound"
        with pytest.raises(GateError, match=f"tools: .*{problem}"):
            await runtime.deploy(shop.file(2, ("effect: once", f"python: '{target}'")), canary=5)
        assert (await standing(runtime)).canary is None


async def test_an_evaluation_beside_the_file_is_a_gate(shop):
    (shop.folder / "cases.csv").write_text("cents,amount\n30,30\n40,40\n")
    (shop.folder / "refund.eval.yaml").write_text("data: cases.csv\nminAccuracy: 0.9\n")
    async with shop.runtime() as runtime:
        assert (await runtime.deploy(shop.file())).gates[-1].summary == "2 rows, amount 100.0%"
        with pytest.raises(GateError, match=r"accuracy of amount is 0\.0%"):
            await runtime.deploy(shop.file(2, TOO_TIGHT))
        assert (await runtime.runs(), shop.pay.calls) == ([], [])


async def test_a_dry_run_and_a_repeated_deploy_change_nothing(shop):
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file(), dry_run=True)
        assert await runtime.releases() == []
        await runtime.deploy(shop.file())
        assert (await runtime.deploy(shop.file())).change is None
        await runtime.deploy(shop.file(2), canary=5)
        await runtime.deploy(shop.file(3), dry_run=True)
        with pytest.raises(RefusedError, match="is on trial"):
            await runtime.deploy(shop.file(3))
        assert len((await standing(runtime)).history) == 2


async def test_rollbacks_go_back_in_order_and_never_to_a_withdrawn_version(shop):
    async with shop.runtime() as runtime:
        for version in (1, 2, 3):
            await runtime.deploy(shop.file(version))
        assert (await runtime.rollback("refund")).stable == "2"
        await runtime.deploy(shop.file(4), canary=1)
        await runtime.promote("refund")
        assert [(await runtime.rollback("refund")).stable for _ in range(2)] == ["2", "1"]
        for change in (runtime.rollback, runtime.promote):
            with pytest.raises(RefusedError):
                await change("refund")


async def test_two_people_who_press_rollback_go_back_once(opened, shop):
    async with opened(**shop.settings) as runtime, opened(**shop.settings) as other:
        await runtime.deploy(shop.file())
        await runtime.deploy(shop.file(2))
        seen = (await runtime.deploy(shop.file(3), canary=1)).change.seq
        presses = (each.rollback("refund", seen=seen) for each in (runtime, other))
        results = await asyncio.gather(*presses, return_exceptions=True)
        assert sum(isinstance(result, RefusedError) for result in results) == 1
        with pytest.raises(RefusedError, match="changed meanwhile"):
            await runtime.promote("refund", seen=seen)
        assert (await standing(runtime)).stable == "2"


async def test_workers_roll_back_a_canary_that_is_rejected_more(opened, shop):
    async with opened(**shop.settings) as runtime, opened(**shop.settings) as other:
        await runtime.deploy(shop.file())
        await runtime.deploy(shop.file(2, TOO_TIGHT), canary=40)
        runs = await traffic(other, 24)
        assert all(run.version == 1 or in_slice("refund", run.id, 40) for run in runs)
        change = await judged(runtime, opened, "rollback")
        assert (change.by, change.stable) == (JUDGE, "1")
        assert "had a rejection" in change.why
        assert {run.version for run in await traffic(other, 6, "later")} == {1}
        assert len((await standing(runtime)).history) == 3


@pytest.mark.parametrize(
    ("edit", "measure"),
    [
        (("cents: context.amount", "cents: '0'"), "are blocked"),
        (("done:     { terminal: true", "done:     { terminal: true, escalate: true"), "escalated"),
    ],
)
async def test_blocks_and_escalations_roll_it_back_too(shop, edit, measure):
    def pay(cents: int):
        if not cents:
            raise ToolError("There is nothing to pay.")
        return "R"

    async with shop.runtime(tools={"pay": pay}) as runtime:
        await runtime.deploy(shop.file())
        await runtime.deploy(shop.file(2, edit), canary=50)
        await traffic(runtime, 30)
        await runtime.work()
        assert measure in (await standing(runtime)).history[0].why


async def test_a_good_canary_is_promoted_only_after_its_bake_and_enough_runs(opened, shop):
    async with opened(**shop.settings) as runtime:
        await runtime.deploy(shop.file())
        await runtime.deploy(shop.file(2), canary=50, bake="1h", min_runs=3)
        await traffic(runtime, 12)
        assert (await standing(runtime)).canary.why == "It is still baking."
        await runtime.deploy(shop.file(2), canary=50, bake="1ms", min_runs=3)
        await asyncio.sleep(0.002)
        assert (await standing(runtime)).canary.why.startswith("Too few runs")
        await traffic(runtime, 12, "more")
        assert (await judged(runtime, opened, "promote")).stable == "2"


async def test_a_canary_with_all_the_traffic_is_compared_with_earlier_runs(shop):
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file())
        await traffic(runtime, 20)
        await runtime.deploy(shop.file(2, TOO_TIGHT), canary=100)
        await traffic(runtime, 10, "new")
        assert (await standing(runtime)).canary.verdict == "rollback"


async def test_a_run_that_is_joined_stays_on_its_version(shop):
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file())
        await traffic(runtime, 1)
        await runtime.deploy(shop.file(2))
        assert [run.version for run in await traffic(runtime, 2)] == [1, 2]
    assert len(shop.pay.calls) == 2


def test_the_slice_is_its_share_and_a_wider_one_contains_it():
    narrow, wide = ({n for n in range(20_000) if in_slice("refund", str(n), percent)} for percent in (1, 10))
    assert 150 < len(narrow) < 250
    assert 1_800 < len(wide) < 2_200
    assert narrow < wide


def test_the_test_catches_a_worse_canary_and_spares_an_equal_one():
    assert all(rolled_back_after(seed, 0.2, 100) for seed in range(30))
    assert not any(rolled_back_after(seed, 0.02, 1_000) for seed in range(20))


@pytest.mark.parametrize(
    "terms",
    [
        {"canary": 0},
        {"canary": 101},
        {"canary": float("nan")},
        {"canary": 1, "bake": "soon"},
        {"min_runs": 0},
        {"why": "\x1b[2J"},
    ],
)
async def test_bad_terms_are_refused(shop, terms):
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file())
        with pytest.raises(InputError):
            await runtime.deploy(shop.file(2), **terms)


async def test_a_name_that_was_never_deployed():
    async with agentcore.Runtime(None) as runtime:
        with pytest.raises(NotFoundError, match="agentcore deploy"):
            await runtime.run("refund")
