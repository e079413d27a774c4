"""A store grows by what runs contribute, and shrinks when they are pruned."""

import asyncio

import pytest

import agentcore
from tests.commands import json_lines
from tests.faults.shop import order
from tests.workflows import Recorder, workflow

ASKS = """
    context: { ok: boolean, receipt: string }
    states:
      start:
        requires: [{ name: receipt, from: { tool: pay } }]
        transitions:
          - { toState: ask, guards: ["input.way == 'ask'"] }
          - { toState: escalate, guards: ["input.way == 'escalate'"] }
          - { toState: done }
      ask: { requires: [{ name: ok, from: { user: finance } }], transitions: [{ toState: done }] }
      done: { terminal: true }
      escalate: { terminal: true }
"""


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.glob("runs.db*") if path.is_file())


async def test_only_old_runs_that_nobody_needs_go_and_no_byte_of_them_stays(tmp_path):
    async with agentcore.Runtime(tmp_path / "runs.db", tools={"pay": Recorder("R")}) as runtime:
        for way in ("done", "ask", "escalate"):
            await runtime.run(workflow(ASKS), {"way": way, "note": f"private-{way}-" * 2_000}, run_id=way)
        await asyncio.sleep(0.01)
        assert await runtime.prune("1h") == await runtime.prune("1ms", workflow="another") == 0
        assert await runtime.prune("1ms", dry_run=True) == 1 and b"private-done" in stored(tmp_path)
        assert await runtime.prune("1ms") == 1
        assert b"private-done" not in stored(tmp_path) and b"private-ask" in stored(tmp_path)
        assert {run.id for run in await runtime.runs()} == {"ask", "escalate"}
        assert (await runtime.answer("ask", "ask.2", {"ok": True})).state == "done"


async def test_a_pruned_id_starts_nothing(tmp_path):
    pay, hooked = Recorder("R"), workflow(f"{ASKS}    trigger: {{ id: payload.way }}")
    async with agentcore.Runtime(tmp_path / "runs.db", tools={"pay": pay}) as runtime:
        await runtime.run(hooked, {"way": "done"}, run_id="done")
        await asyncio.sleep(0.01)
        assert await runtime.prune("1ms") == 1
        assert await runtime.trigger(hooked, {"way": "done"}) == [{"id": "done", "result": "ignored"}]
        with pytest.raises(agentcore.NotFoundError, match="finished in 'done', and has been pruned"):
            await runtime.run(hooked, {"way": "done"}, run_id="done")
    assert len(pay.calls) == 1


def test_a_finished_child_stays_while_its_family_is_at_work(shop):
    shop.sells(order(approval=True))
    shop.command("run", "orders.yaml", "--id", "p", "--input", '{"orders": [{}, {}]}', exits=3)
    for child, pruned in (("p~1.0.0", 0), ("p~1.0.1", 3)):
        shop.command("answer", child, "approve.3", "approve=1")
        done = shop.command("prune", "--older-than", "1ms", "--json")
        assert json_lines(done) == [{"pruned": pruned, "dryRun": False}]
    assert shop.sql("SELECT count(*) FROM events") == [(0,)]


async def test_a_journal_grows_with_its_contributions_and_not_with_their_square(tmp_path):
    chat = workflow("""
        context: { said: string, log: { type: list, of: string } }
        states:
          start:
            requires: [{ name: said, from: { user: caller } }]
            transitions:
              - { toState: done, guards: ["context.said == 'bye'"] }
              - { toState: start, onTransition: [{ set: { log: context.said } }] }
          done: { terminal: true }
    """)
    size = "SELECT (SELECT sum(length(body)) FROM events) + (SELECT sum(length(body)) FROM snapshots)"
    async with agentcore.Runtime() as runtime:
        run, sizes = await runtime.run(chat), []
        for _ in range(2):
            for _ in range(50):
                run = await runtime.answer(run.id, run.requests[0].id, {"said": "x" * 1_000})
            sizes += (await runtime.store.fetch(size))[0]
    assert len(run.context["log"]) == 100 and sizes[1] < 2.1 * sizes[0] < 500_000
