"""Faults, throughput and CPU on PostgreSQL and Temporal. It starts its own servers, and reads CPU time from /proc.

Usage: source .ci/services; python -m benchmarks.cluster [PART]... A broken guarantee ends it with a traceback.
"""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

import agentcore
from agentcore.store.copy import copy_store
from tests.cluster.fleet import STEPS, audit, chain, fleet, freeze_a_worker, kill_a_worker, restart, strike
from tests.services import PostgresServer, TemporalServer

DOWN_SECONDS = 10
LONG_CALL_SECONDS = 60


@activity.defn
async def step(state: str) -> str:
    return "done"


@workflow.defn(sandboxed=False)  # as ours is: the sandbox would cost it more
class Plain:
    @workflow.run
    async def run(self, steps: int) -> None:
        for number in range(steps):
            await workflow.execute_activity(step, f"step{number}", start_to_close_timeout=timedelta(minutes=1))


async def plain_worker(address):
    await Worker(await Client.connect(address), task_queue="plain", workflows=[Plain], activities=[step]).run()


def cpu_seconds(pid, with_children=False):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11 : 15 if with_children else 13]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if with_children else []
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


async def cpu_per_run(name, batch, count, **pids):
    def spent():
        return {part: cpu_seconds(pid, part == "postgres") for part, pid in {"client": os.getpid(), **pids}.items()}

    await batch("warm", 20)
    before, began = spent(), time.monotonic()
    await batch("run", count)
    print(f"{name}: {count / (time.monotonic() - began):.1f} runs a second")
    parts = {part: (seconds - before[part]) * 1000 / count for part, seconds in spent().items()}
    print(f"{name}: {sum(parts.values()):.1f} ms a run;", ", ".join(f"{part} {ms:.1f}" for part, ms in parts.items()))


async def latency(running, flow):
    seconds = []
    for _ in range(21):
        began = time.monotonic()
        await running.client.run(flow, {})
        seconds.append(time.monotonic() - began)
    print(f"one run alone, as its caller sees it: {median(seconds) * 1000:.0f} ms")


@asynccontextmanager
async def cluster(on_disk=False, embedded=False):
    with PostgresServer() as postgres, TemporalServer(on_disk) as temporal, tempfile.TemporaryDirectory() as folder:
        async with fleet(postgres.url, None if embedded else temporal.address, Path(folder)) as running:
            yield running, postgres, temporal


async def survive(name, runs):
    async with cluster(on_disk=name == "temporal") as (running, postgres, temporal):
        faults = {
            "kill": partial(kill_a_worker, running),
            "freeze": partial(freeze_a_worker, running),
            "postgres": partial(restart, postgres, DOWN_SECONDS),
            "temporal": partial(restart, temporal, DOWN_SECONDS),
        }
        await asyncio.gather(*(running.hire(50) for _ in range(3)))
        began = time.monotonic()
        takeover_seconds = await strike(running, faults[name], runs, step_seconds=1)
        seconds, costs = time.monotonic() - began, await audit(running, runs)
        assert all(worker.returncode is None for worker in running.workers[name == "kill" :]), "a worker exited"
        takeover = f"; the last takeover after {takeover_seconds:.1f} s" if takeover_seconds else ""
        print(
            f"{name}: {runs:,} runs in {seconds:.0f} s;",
            ", ".join(f"{n} {what}" for what, n in costs.items()) + takeover,
        )


async def long(_):
    async with cluster() as (running, _, _):
        await asyncio.gather(*(running.hire() for _ in range(3)))
        await running.submit(chain(["pay"]), 20, seconds=LONG_CALL_SECONDS)
        await running.rested()
        assert len(running.calls()) == len(await running.client.runs(status="finished")) == 20
        print(f"long: 20 calls of {LONG_CALL_SECONDS} s each ran once")


async def scaling(runs):
    """Each run waits eight seconds in its tools, and each worker takes ten at once: at most 75 runs a minute."""
    async with cluster() as (running, _, _):
        for workers in (1, 2, 4):
            await asyncio.gather(*(running.hire(10) for _ in range(workers - len(running.workers))))
            began, count = time.monotonic(), runs * 3 // 100 * workers
            await running.submit(chain(STEPS), count, f"of-{workers}", seconds=1)
            await running.rested()
            print(f"{workers} workers: {count / (time.monotonic() - began) * 60:.0f} runs a minute")


async def cpu(runs):
    async with cluster() as (running, postgres, temporal):
        flow, worker = chain(STEPS), await running.hire(100)

        async def ours(prefix, count):
            await running.submit(flow, count, prefix)
            await running.rested()

        servers = {"temporal": temporal.process.pid, "postgres": postgres.process.pid}
        await cpu_per_run("agentcore", ours, runs // 3, worker=worker.pid, **servers)
        memory = next(line for line in Path(f"/proc/{worker.pid}/status").read_text().splitlines() if "VmHWM" in line)
        size = "SELECT sum(pg_total_relation_size(relid)) / (SELECT count(*) FROM runs) FROM pg_stat_user_tables"
        print(f"worker's peak memory: {int(memory.split()[1]) // 1024} MB")
        connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'agentcore'"
        print(f"connections of the worker and the client: {(await running.client.store.fetch(connections))[0][0]}")
        print(f"store: {(await running.client.store.fetch(size))[0][0] / 1000:.1f} kB a run")
        await latency(running, flow)

    with TemporalServer() as temporal:
        client = await Client.connect(temporal.address)
        worker = await asyncio.create_subprocess_exec(sys.executable, "-m", __spec__.name, "plain", temporal.address)

        async def plain(prefix, count):
            ids = [f"{prefix}-{number}" for number in range(count)]
            await asyncio.gather(
                *(client.execute_workflow(Plain.run, len(STEPS), id=id, task_queue="plain") for id in ids)
            )

        try:
            await cpu_per_run("plain Temporal", plain, runs // 3, worker=worker.pid, temporal=temporal.process.pid)
        finally:
            worker.kill()
            await worker.wait()


async def embedded(runs):
    async with cluster(embedded=True) as (running, postgres, _):
        flow = chain(STEPS)

        async def alone(prefix, count):
            await running.submit(flow, count, prefix)
            await running.rested()

        await cpu_per_run("PostgreSQL without Temporal", alone, runs, postgres=postgres.process.pid)
        await latency(running, flow)


async def copy(runs):
    async def done():
        return "done"

    with PostgresServer() as postgres, tempfile.TemporaryDirectory() as folder:
        file, flow = Path(folder) / "runs.db", chain(STEPS)
        async with agentcore.Runtime(file, tools={"act": done, "pay": done}) as runtime:
            for _ in range(10):
                await asyncio.gather(*(runtime.run(flow, {}) for _ in range(runs)))
        async with agentcore.Runtime(file) as source, agentcore.Runtime(postgres.url) as target:
            began = time.monotonic()
            copied = await copy_store(source.store.database, target.store.database)
            print(f"copy: {copied['runs']:,} runs in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["plain"]:
        asyncio.run(plain_worker(sys.argv[2]))
    parts = {name: partial(survive, name) for name in ("kill", "freeze", "postgres", "temporal")}
    parts |= {part.__name__: part for part in (long, scaling, cpu, embedded, copy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(parts)}; by default all")
    parser.add_argument("--runs", type=int, default=1_000, help="in a fault experiment; the other parts scale with it")
    chosen = parser.parse_args()
    for name in set(chosen.parts) - parts.keys():
        parser.error(f"there is no part {name!r}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
    for name in chosen.parts or parts:
        asyncio.run(parts[name](chosen.runs))
