"""What only PostgreSQL can get wrong: addresses, and connections that are cut."""

import asyncio
import signal
import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import pytest

import agentcore
from agentcore.store import tallies
from agentcore.store.store import open_database
from tests import commands
from tests.cluster.fleet import chain, fleet
from tests.cluster.proxy import proxy_to
from tests.services import free_port, own_postgres, postgres_store, psql, until
from tests.workflows import Recorder, eventually

TALLY = [(tallies.ADD, [(0, "w", "1", "moved", "a", "", "b", 1, 0, 0.0, 0)])]


def through(proxy, url):
    return url.replace(f":{urlsplit(url).port}/", f":{proxy.port}/")


async def refusal(url):
    with pytest.raises(agentcore.StoreError) as caught:
        async with agentcore.Runtime(url) as runtime:
            await runtime.runs()
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "fix"),
    [
        ("postgresql://ana:hunter2@127.0.0.1:{closed}/runs", "server is up"),
        ("postgresql://127.0.0.1:{closed}/runs?user=ana&password=hunter2", "server is up"),
        ("postgresql://agentcore:hunter2@127.0.0.1:{open}/postgres", "user and the password"),
        ("postgresql://ana:a@hunter2@127.0.0.1:{closed}/runs", "percent-encode"),
        ("postgresql://ana:hunter2/a@127.0.0.1:{closed}/runs", "percent-encode"),
        ("postgresql://ana:hunter2?a@127.0.0.1:{closed}/runs", "percent-encode"),
        ("postgresql://ana:hunter2@127.0.0.1:port/runs", "HOST:PORT"),
        ("postgresql://ana:hunter2@127.0.0.1:{closed}/runs?sslmode=sure", "valid options"),
    ],
)
async def test_a_wrong_address_gets_the_fix_and_never_the_password(url, fix):
    text = await refusal(url.format(closed=free_port(), open="{open}" in url and urlsplit(postgres_store()).port))
    assert fix in text and "hunter2" not in text


@pytest.mark.parametrize(
    "db", ["host=127.0.0.1 password=hunter2", "postgresql:/ana:hunter2@127.0.0.1/runs", "ana:hunter2@127.0.0.1/runs"]
)
def test_what_was_meant_for_postgres_never_becomes_a_file_name(db, tmp_path):
    done = commands.agentcore("runs", "--db", db, cwd=tmp_path, exits=2)
    assert "postgresql:// URL" in done.stderr and "hunter2" not in done.stderr and not any(tmp_path.iterdir())


async def test_a_missing_database_or_schema_and_other_programs_tables_are_named():
    url = postgres_store()
    assert "Create the database" in await refusal(url.replace("/postgres?", "/absent?"))
    assert "Create the schema" in await refusal(f"{url}_absent")
    psql(url, f"CREATE TABLE {url.rpartition('=')[2]}.events (id INTEGER)")
    assert "Another program's tables" in await refusal(url)


@pytest.mark.parametrize(("module", "extra"), [("asyncpg", "postgres"), ("temporalio", "temporal")])
def test_a_missing_extra_is_named(module, extra):
    code = f"import sys, agentcore; sys.modules['{module}'] = None; agentcore.Runtime('postgresql://', temporal='h:1')"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "SetupError" in last_line and f"agentcore-fsm[{extra}]" in last_line


@pytest.mark.parametrize("delivered", [True, False])
async def test_a_commit_whose_answer_is_lost_counts_once(delivered):
    url = postgres_store()
    async with proxy_to(urlsplit(url).port) as proxy:
        database = open_database(f"{through(proxy, url)}&sslmode=disable")
        await database.write(TALLY, None, True)
        proxy.cut_at = b"COMMIT", delivered
        assert await database.write(TALLY, ("SELECT count FROM tallies", ()), True) == [(2,)]
        assert proxy.cut_at is None
        await database.close()


@pytest.mark.parametrize("in_a_statement", [False, True])
async def test_a_writer_that_freezes_in_a_transaction_does_not_hold_up_the_others(in_a_statement):
    url = postgres_store()
    frozen, other = open_database(url), open_database(url)
    connection = await frozen._connect()
    await connection.execute("BEGIN; INSERT INTO tallies VALUES (0, 'w', '1', 'moved', 'a', '', 'b', 5, 0, 0, 0)")
    if in_a_statement:
        await connection.prepare("SELECT 1")
        assert await other.fetch(
            "SELECT state FROM pg_stat_activity WHERE pid = ?", (connection.get_server_pid(),)
        ) == [("active",)]
    assert await other.write(TALLY, ("SELECT count FROM tallies", ()), True) == [(1,)]
    connection.terminate()
    await other.close()


async def test_an_owner_that_was_cut_off_for_a_moment_was_never_dead():
    url = postgres_store()
    async with proxy_to(urlsplit(url).port) as proxy:
        owner, watcher = open_database(through(proxy, url)), open_database(url)
        token = await owner.owner()
        proxy.refusing = True
        proxy.cut()

        async def lock_is_gone():
            return not await watcher.fetch("SELECT 1 FROM pg_locks WHERE objid::text = ?", (token,))

        await until(lock_is_gone)
        asyncio.get_running_loop().call_later(0.3, setattr, proxy, "refusing", False)
        assert await watcher.live_owners() == {token}
        await owner.close()
        await watcher.close()


async def test_a_result_that_comes_while_the_server_is_down_is_kept():
    pay = Recorder("paid", gate=asyncio.Event())
    with own_postgres() as server:
        settings = {"db": server.url, "tools": {"pay": pay}}
        async with agentcore.Runtime(**settings) as owner, agentcore.Runtime(**settings) as rival:
            run = await owner.start(chain(["pay"]))
            await pay.entered.wait()
            working = asyncio.create_task(rival.work(forever=True))
            await asyncio.to_thread(server.stop)
            pay.gate.set()
            await asyncio.to_thread(server.start)
            run = await eventually(rival, run.id, lambda run: run.status != "running")
        await working
    assert (run.state, run.context, len(pay.calls)) == ("done", {"result": "paid"}, 1)


async def test_without_temporal_a_killed_workers_run_is_taken_and_a_frozen_ones_is_not(tmp_path):
    gate = tmp_path / "gate"
    async with fleet(postgres_store(), None, tmp_path) as running:
        first = await running.hire()
        async with agentcore.Runtime(running.db, tools=running.tools, concurrency=1) as client:
            await client.start(chain(["act"]), {"gate": str(gate)}, run_id="filler")
            await client.start(chain(["act"]), {"gate": str(gate)}, run_id="run")
            await running.called(2)
            first.send_signal(signal.SIGSTOP)
            gate.touch()
            await client.work()
            assert await running.owned_by(first) == ["run"]
            first.kill()

            async def is_known_to_be_dead():
                return first.token not in await client.store.database.live_owners()

            await until(is_known_to_be_dead)
            await client.work()
            assert (await client.get("run")).state == "done"
