import sqlite3
import subprocess
import sys

import pytest

import agentcore
from tests.commands import environment
from tests.workflows import Recorder, model, workflow

TWO_STEPS = """
    context: { go: { type: boolean }, x: { type: string }, y: { type: string } }
    tools: { act: { python: "real.py:act" } }
    states:
      start:
        requires:
          - { name: go, from: { user: boss } }
          - { name: x, from: agent }
          - { name: y, from: { tool: act } }
        transitions: [{ toState: done }]
      done: { terminal: true }
"""


class Live:
    async def complete(self, request):
        return {"x": "live"}


@pytest.fixture
def flow(tmp_path):
    (tmp_path / "real.py").write_text("def act():\n    return 'real'\n")
    return workflow(TWO_STEPS, tmp_path)


async def answered_elsewhere(db, flow, began_with, goes_on_with):
    async with agentcore.Runtime(db, **began_with) as runtime:
        run = await runtime.run(flow)
    async with agentcore.Runtime(db, **goes_on_with) as runtime:
        return await runtime.answer(run.id, run.requests[0].id, True), await runtime.work()


@pytest.mark.parametrize(
    ("began_with", "goes_on_with", "why"),
    [
        ({"model": model()}, {"model": Live()}, "never goes live"),
        ({"model": Live()}, {"model": model({"x": "fake"})}, "a fake model may not replace"),
        ({"model": Live()}, {}, "Pass model="),
        ({"model": Live(), "tools": {"act": Recorder("stub")}}, {"model": Live()}, "its program's own act"),
    ],
)
async def test_a_process_that_cannot_bind_a_run_records_the_answer_and_leaves_the_rest(
    tmp_path, flow, began_with, goes_on_with, why
):
    run, report = await answered_elsewhere(tmp_path / "runs.db", flow, began_with, goes_on_with)
    assert (run.status, run.context) == ("running", {"go": True})
    assert why in report.skipped[run.id]


async def test_a_workers_own_tool_does_not_replace_the_one_that_a_run_began_with(tmp_path, flow):
    worker = {"model": Live(), "tools": {"act": Recorder("stub")}}
    run, _ = await answered_elsewhere(tmp_path / "runs.db", flow, {"model": Live()}, worker)
    assert run.context["y"] == "real"


async def test_an_intent_recorded_by_a_process_that_made_no_call_is_not_in_doubt(tmp_path):
    paying = workflow("""
        context: { receipt: { type: string } }
        states:
          start: { requires: [{ name: receipt, from: { tool: pay } }], transitions: [{ toState: done }] }
          done: { terminal: true }
    """)
    async with agentcore.Runtime(tmp_path / "runs.db") as producer:
        with pytest.raises(agentcore.SetupError, match="nothing is bound"):
            await producer.run(paying)
        kept, cancelled = await producer.start(paying), await producer.start(paying)
        await producer.cancel(cancelled.id)
    pay = Recorder("R")
    async with agentcore.Runtime(tmp_path / "runs.db", tools={"pay": pay}) as worker:
        await worker.work()
        assert [(await worker.get(kept.id)).state, await worker.inbox()] == ["done", []]
    assert [call.run_id for call in pay.calls] == [kept.id]


async def test_a_runtime_with_no_store_still_answers_and_lists_and_writes_no_file(flow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with agentcore.Runtime(None, model=Live()) as runtime:
        run = await runtime.run(flow, run_id="a")
        assert (await runtime.run(flow, run_id="a")).requests[0].id == run.requests[0].id
        await runtime.answer("a", run.requests[0].id, True)
        assert [(item.id, item.status) for item in await runtime.runs()] == [("a", "finished")]
    assert {path.name for path in tmp_path.iterdir()} <= {"real.py", "__pycache__"}


async def test_run_works_where_an_event_loop_is_already_running(flow):
    assert agentcore.run(flow, model=Live()).status == "waiting"


async def test_a_snapshot_that_cannot_be_read_costs_only_time(tmp_path):
    chat = workflow("""
        context: { said: { type: string } }
        states: { start: { requires: [{ name: said, from: { user: caller } }], transitions: [{ toState: start }] } }
        policy: { checkpointEvery: 2 }
    """)
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        run = await runtime.run(chat)
        for turn in range(5):
            run = await runtime.answer(run.id, run.requests[0].id, str(turn))
        with sqlite3.connect(tmp_path / "runs.db") as connection:
            assert connection.execute("UPDATE snapshots SET body = '{'").rowcount == 1
        assert (await runtime.get(run.id)).to_json() == run.to_json()


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import sys, agentcore; print(sorted({'asyncio', 'pydantic', 'anthropic', 'openai', 'z3'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=environment(), text=True) == "[]\n"


def test_every_public_name_loads():
    assert all(getattr(agentcore, name) for name in agentcore.__all__)
