"""Worker processes that are killed, frozen and stopped, and servers that crash."""

import asyncio
import signal
from contextlib import ExitStack

import pytest

from tests.cluster.fleet import FAULTS, chain, fleet, restart_postgres, restart_temporal, survive
from tests.services import own_postgres, own_temporal, postgres_store, temporal_address
from tests.workflows import eventually


@pytest.fixture
async def running(tmp_path):
    async with fleet(postgres_store(), temporal_address(), tmp_path) as running:
        yield running


@pytest.mark.parametrize("fault", FAULTS)
async def test_no_run_is_lost_no_payment_repeated_and_no_step_journaled_twice(fault, tmp_path):
    with ExitStack() as servers:
        postgres = servers.enter_context(own_postgres()) if fault is restart_postgres else None
        temporal = servers.enter_context(own_temporal()) if fault is restart_temporal else None
        db, address = postgres.url if postgres else postgres_store(), temporal.address if temporal else temporal_address()
        async with fleet(db, address, tmp_path) as running:
            outcome = await survive(running, fault, 60, postgres, temporal)
    assert outcome["taken_over"] or postgres or temporal


async def test_a_displaced_worker_does_not_take_its_run_back(running, tmp_path):
    """The frozen worker's open poll is also handed the first attempt at the takeover, which it sees on waking."""
    displaced = await running.hire()
    await running.submit(chain(["act", "pay"]), 1, gate=str(tmp_path / "gate"))
    await running.called(1)
    displaced.send_signal(signal.SIGSTOP)
    successor = await running.hire()
    await running.called(2)
    successor.send_signal(signal.SIGSTOP)  # so that the displaced worker moves first
    (tmp_path / "gate").touch()
    displaced.send_signal(signal.SIGCONT)
    await asyncio.sleep(1)
    successor.send_signal(signal.SIGCONT)
    await running.rested()
    assert [event["owner"] for event in await running.takeovers("run-0")] == [successor.token]
    assert [call[1] for call in running.calls()] == ["start", "start", "step1"]


async def test_a_call_far_longer_than_the_heartbeat_runs_once_even_through_a_shutdown(running, tmp_path):
    leaving = await running.hire()
    await running.submit(chain(["pay", "pay"]), 1, gate=str(tmp_path / "gate"))
    await running.called(1)
    staying = await running.hire()
    await asyncio.sleep(4)
    leaving.terminate()
    await asyncio.sleep(9)
    (tmp_path / "gate").touch()
    assert await leaving.wait() == 0
    await eventually(running.client, "run-0", lambda run: run.state == "done")
    assert [int(call[3]) for call in running.calls()] == [leaving.pid, staying.pid]
    assert await running.takeovers("run-0") == []


async def test_runs_started_while_temporal_is_down_go_on_when_it_is_back(tmp_path, caplog):
    with own_temporal() as temporal:
        async with fleet(postgres_store(), temporal.address, tmp_path) as running:
            await running.hire()
            await running.submit(chain(["pay"]), 1, "before")
            await running.rested()
            await asyncio.to_thread(temporal.stop)
            await running.submit(chain(["pay"]), 50)
            assert caplog.text.count("Runs are stored") == 1
            await asyncio.to_thread(temporal.start)
            await running.rested()
            assert (len(await running.client.runs(status="finished")), len(running.calls())) == (51, 51)
