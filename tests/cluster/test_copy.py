import asyncio

import pytest

import agentcore
from agentcore.store import copy
from agentcore.store.store import open_database
from agentcore.store.tokens import Tokens, digest
from tests import commands
from tests.services import postgres_store, temporal_address, until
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
        runs = await asyncio.gather(*(runtime.run(flow, run_id=f"run-{number}") for number in range(30)))
        await runtime.answer(runs[0].id, runs[0].requests[0].id, True)
        await runtime.start(asking("1s"), run_id="timed")
    return tmp_path / "runs.db"


async def test_every_row_arrives_and_waiting_runs_go_on(source, tmp_path):
    target = postgres_store()
    assert "Copied 31 runs" in commands.agentcore("copy", source, target, cwd=tmp_path).stdout
    assert await contents(target) == await contents(source)
    async with agentcore.Runtime(target, temporal=temporal_address()) as runtime:
        assert (await worked(runtime, "timed", lambda run: run.status == "finished")).state == "late"
        waiting = await runtime.get("run-7")
        assert (await runtime.answer(waiting.id, waiting.requests[0].id, True)).state == "done"
        fresh = await runtime.start(asking())
        assert [(item.id, item.number) for item in await runtime.runs(limit=1)] == [(fresh.id, 32)]
    assert "is not empty" in commands.agentcore("copy", source, target, cwd=tmp_path, exits=2).stderr


async def test_every_table_arrives_whatever_it_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(copy, "_ROWS_PER_BATCH", 2)
    old, new = open_database(tmp_path / "runs.db"), open_database(url := postgres_store())
    samples = {"TEXT": "é\t\\N {}".format, "INTEGER": int, "BIGINT": (2**40).__add__, "DOUBLE PRECISION": (0.1).__mul__}
    for (table,) in await old.fetch("SELECT name FROM sqlite_master WHERE type = 'table'"):
        kinds = await old.fetch("SELECT type FROM pragma_table_info(?)", (table,))
        rows = [tuple(samples[kind](number) for (kind,) in kinds) for number in range(1, 6)]
        await old.write([(f"INSERT INTO {table} VALUES ({', '.join('?' * len(kinds))})", rows)], None, True)
    copied = await copy.copy_store(old, new)
    in_target = await new.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    await old.close()
    await new.close()
    assert copied == {table: 5 for (table,) in in_target if not table.startswith("store_")}
    assert await contents(url) == await contents(tmp_path / "runs.db")


async def test_tokens_releases_statistics_and_tombstones_work_after_the_copy(source):
    async with agentcore.Runtime(source) as old:
        secret = await Tokens(old.store).create("ana", ["read"], 0)
        await old.deploy(asking())
        assert await old.prune("1ms") == 1
    async with agentcore.Runtime(source) as old, agentcore.Runtime(postgres_store()) as new:
        await copy.copy_store(old.store.database, new.store.database)
        assert (await Tokens(new.store).with_digest(digest(secret))).name == "ana"
        assert await new.releases() == await old.releases()
        assert (await new.stats(last=None)) == (await old.stats(last=None))
        with pytest.raises(agentcore.NotFoundError, match="pruned"):
            await new.run("sample", run_id="run-0")
        assert (await new.run("sample")).status == "waiting"


async def test_a_worker_with_nothing_to_do_still_counts_as_using_the_source(tmp_path):
    async with agentcore.Runtime(tmp_path / "runs.db") as old, agentcore.Runtime(postgres_store()) as new:
        working = asyncio.create_task(old.work(forever=True))
        await until(old.store.database.live_owners, 10)
        with pytest.raises(agentcore.StoreError, match="in use"):
            await copy.copy_store(old.store.database, new.store.database)
    await working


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
