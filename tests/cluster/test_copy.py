import asyncio

import pytest

import agentcore
from agentcore.store import copy
from agentcore.store.store import open_database
from tests import commands
from tests.services import postgres_store, temporal_address
from tests.workflows import worked, workflow


def asking(after="2d"):
    return workflow(f"""
        context: {{ ok: {{ type: boolean }} }}
        states:
          start:
            requires: [{{ name: ok, from: {{ user: boss }} }}]
            timeout: {{ after: {after}, toState: late }}
            transitions: [{{ toState: done }}]
          done: {{ terminal: true }}
          late: {{ terminal: true }}
    """)


async def contents(location):
    database = open_database(location)
    found = {table.name: sorted(await database.scan(f"SELECT * FROM {table.name}")) for table in await copy._tables()}
    await database.close()
    return found


@pytest.fixture
async def source(tmp_path):
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        flow = asking()
        runs = await asyncio.gather(*(runtime.run(flow, run_id=f"run-{number}") for number in range(1100)))
        await runtime.answer(runs[0].id, runs[0].requests[0].id, True)
        await runtime.start(asking("1s"), run_id="timed")
    return tmp_path / "runs.db"


async def test_every_row_arrives_and_waiting_runs_go_on(source, tmp_path):
    target = postgres_store()
    assert "Copied 1,101 runs" in commands.agentcore("copy", source, target, cwd=tmp_path).stdout
    assert await contents(target) == await contents(source)
    async with agentcore.Runtime(target, temporal=temporal_address()) as runtime:
        assert (await worked(runtime, "timed", lambda run: run.status == "finished")).state == "late"
        waiting = await runtime.get("run-7")
        assert (await runtime.answer(waiting.id, waiting.requests[0].id, True)).state == "done"
        fresh = await runtime.start(asking())
        assert [(item.id, item.number) for item in await runtime.runs(limit=1)] == [(fresh.id, 1102)]
    assert "is not empty" in commands.agentcore("copy", source, target, cwd=tmp_path, exits=2).stderr


async def test_a_source_in_use_a_missing_one_and_a_file_as_target_are_refused(tmp_path):
    target = postgres_store()
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        await runtime.run(asking())
        assert "in use" in commands.agentcore("copy", "runs.db", target, cwd=tmp_path, exits=2).stderr
    assert "no store at" in commands.agentcore("copy", "absent.db", target, cwd=tmp_path, exits=2).stderr
    assert "postgresql://" in commands.agentcore("copy", "runs.db", "other.db", cwd=tmp_path, exits=2).stderr
    assert not (tmp_path / "other.db").exists()


async def test_a_source_that_changes_meanwhile_leaves_the_target_empty(source, monkeypatch):
    url, batches = postgres_store(), copy._batches

    async def disturbed(database, table):
        async for rows in batches(database, table):
            yield rows
        if table.name == "events":
            async with agentcore.Runtime(source) as runtime:
                await runtime.cancel("run-3")

    monkeypatch.setattr(copy, "_batches", disturbed)
    old, new = open_database(source), open_database(url)
    with pytest.raises(agentcore.StoreError, match="changed during the copy"):
        await copy.copy_store(old, new)
    await old.close()
    assert not any((await contents(url)).values())
