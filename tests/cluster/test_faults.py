"""Worker processes that are killed, frozen and stopped, and servers that crash."""

import asyncio
import signal

import pytest

from agentcore.runtime.temporal.loop import HEARTBEAT_TIMEOUT
from tests.cluster.fleet import STEPS, audit, chain, fleet, kill_a_worker, restart, strike
from tests.services import own_postgres, own_temporal, postgres_store, temporal_address
from tests.workflows import eventually


@pytest.fixture
async def running(tmp_path):
    async with fleet(postgres_store(), temporal_address(), tmp_path) as running:
        yield running


async def test_no_run_is_lost_no_payment_repeated_and_no_step_journaled_twice(tmp_path, caplog):
    """A slice of the benchmark's experiments, with every crash at once."""

    async def crash_everything():
        await asyncio.to_thread(temporal.stop)
        await running.submit(chain(STEPS), 10, "while-temporal-is-down")
        assert caplog.text.count("Runs are stored") == 1
        await asyncio.gather(restart(postgres, 0), asyncio.to_thread(temporal.start))

    async def kill_the_first_worker():
        await kill_a_worker(running)
        gate.touch()

    gate = tmp_path / "gate"
    with own_postgres() as postgres, own_temporal() as temporal:
        async with fleet(postgres.url, temporal.address, tmp_path) as running:
            await running.hire()
            await running.submit(chain(STEPS), 5, "held", gate=str(gate))
            await running.called(5)
            await asyncio.gather(running.hire(), running.hire())
            await strike(running, lambda: asyncio.gather(kill_the_first_worker(), crash_everything()), 25, 0.1)
            assert (await audit(running, 40))["taken over"] >= 5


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
    leaving.terminate()
    staying, _ = await asyncio.gather(running.hire(), asyncio.sleep(2.5 * HEARTBEAT_TIMEOUT.total_seconds()))
    (tmp_path / "gate").touch()
    assert await leaving.wait() == 0
    await eventually(running.client, "run-0", lambda run: run.state == "done")
    assert [int(call[3]) for call in running.calls()] == [leaving.pid, staying.pid]
    assert await running.takeovers("run-0") == []
