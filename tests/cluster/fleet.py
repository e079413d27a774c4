"""Real worker processes, a client, and the faults that they must survive. The benchmark runs these at full size."""

import asyncio
import os
import signal
import sys
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path
from subprocess import PIPE

import agentcore
from tests.cluster.worker import tools
from tests.services import until
from tests.workflows import workflow

STEPS = ["act"] * 3 + ["pay"] + ["act"] * 3 + ["pay"]


def chain(steps):
    """One state for each step. `act` is idempotent, and `pay` must happen at most once."""
    names = ["start", *(f"step{number}" for number in range(1, len(steps))), "done"]
    states = "".join(
        f"  {name}: {{ requires: [{{ name: result, from: {{ tool: {tool} }} }}], transitions: [{{ toState: {then} }}] }}\n"
        for name, tool, then in zip(names, steps, names[1:], strict=False)
    )
    effects = ", ".join(
        f"{tool}: {{ effect: {'once' if tool == 'pay' else 'idempotent'} }}" for tool in sorted(set(steps))
    )
    return workflow(
        "input: { seconds: { type: number, default: 0 }, gate: { type: string, default: '' } }\n"
        f"context: {{ result: {{ type: string }} }}\ntools: {{ {effects} }}\nstates:\n{states}  done: {{ terminal: true }}"
    )


class Fleet:
    def __init__(self, client, db, temporal, ledger):
        self.client, self.workers = client, []
        self.displaced = {}  # for each run that was taken from a worker, that worker's token
        self.db, self.tools = db, tools(ledger)
        self._temporal, self._ledger = temporal or "", ledger

    async def hire(self, concurrency=10):
        arguments = ["-m", "tests.cluster.worker", self.db, self._temporal, str(concurrency), self._ledger]
        root = Path(__file__).parents[2]
        worker = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=PIPE, cwd=root)
        self.workers.append(worker)
        worker.token = (await worker.stdout.readline()).decode().strip()
        assert worker.token, "the worker did not start"
        return worker

    async def submit(self, flow, count, prefix="run", **input):
        room = asyncio.Semaphore(20)

        async def start(number):
            async with room:
                await self.client.start(flow, input, run_id=f"{prefix}-{number}")

        await asyncio.gather(*map(start, range(count)))

    def calls(self):
        """Each is (run, state, key, process id)."""
        return [tuple(line.split()) for line in self._ledger.read_text().splitlines()]

    async def called(self, times):
        async def enough():
            return self._ledger.read_bytes().count(b"\n") >= times

        await self._while_calls_go_on(enough)

    async def _while_calls_go_on(self, condition):
        """A slow machine gets all the time that it needs, and a fleet that is stuck fails."""
        size = None
        async with asyncio.timeout(None) as limit:
            while not await condition():
                if size != (size := self._ledger.stat().st_size):
                    limit.reschedule(asyncio.get_running_loop().time() + 120)
                await asyncio.sleep(0.1)

    async def owned_by(self, worker):
        rows = await self.client.store.fetch("SELECT id FROM runs WHERE owner = ?", (worker.token,))
        return [run_id for (run_id,) in rows]

    async def rested(self):
        async def nothing_is_due():
            return not await self.client.store.fetch("SELECT 1 FROM runs WHERE wake_at IS NOT NULL LIMIT 1")

        await self._while_calls_go_on(nothing_is_due)

    async def takeovers(self, run_id):
        return [event for event in await self.client.events(run_id) if event.get("recovered")]


@asynccontextmanager
async def fleet(db, temporal, folder):
    (ledger := folder / "ledger").write_text("")
    async with agentcore.Runtime(db, temporal=temporal, tools=tools(ledger)) as client:
        running = Fleet(client, db, temporal, ledger)
        try:
            yield running
        finally:
            for worker in running.workers:
                with suppress(ProcessLookupError):
                    worker.kill()
                await worker.communicate()


async def _displace(running, number):
    """Signal a worker that holds runs, and wait until the last of them has another owner."""
    victim = running.workers[0]

    async def holds_several():
        return len(await running.owned_by(victim)) > 2

    async def holds_none():
        return not await running.owned_by(victim)

    await until(holds_several)
    os.kill(victim.pid, number)
    struck_at, held = time.time(), await running.owned_by(victim)
    await until(holds_none)
    running.displaced |= dict.fromkeys(held, victim.token)
    taken = [datetime.fromisoformat(event["at"]).timestamp() for id in held for event in await running.takeovers(id)]
    return max((at - struck_at for at in taken), default=0)


async def kill_a_worker(running):
    return await _displace(running, signal.SIGKILL)


async def freeze_a_worker(running):
    takeover_seconds = await _displace(running, signal.SIGSTOP)
    os.kill(running.workers[0].pid, signal.SIGCONT)
    return takeover_seconds


async def restart(server, down_seconds):
    await asyncio.to_thread(server.stop)
    await asyncio.sleep(down_seconds)
    await asyncio.to_thread(server.start)


async def strike(running, fault, count, step_seconds):
    """Submit `count` runs, cause the fault a quarter of the way through, and wait for them. Returns what it did."""
    submitting = asyncio.create_task(running.submit(chain(STEPS), count, seconds=step_seconds))
    await running.called(count * len(STEPS) // 4)
    outcome = await fault()
    await submitting
    await running.rested()
    return outcome


async def audit(running, count):
    """Check what must hold after any fault, and count what the fault cost."""
    # An operator settles each payment that is in doubt by looking in the ledger.
    client = running.client
    in_doubt, made = await client.inbox(), {call[:2] for call in running.calls()}
    for item in in_doubt:
        assert item.inbox == "effect", item
        happened = (item.id, item.state) in made
        await client.retry(item.id, happened=happened, result="done" if happened else None, wait=False)
    await running.rested()

    runs, path, taken_over = await client.runs(), list(chain(STEPS).states), 0
    assert Counter(run.status for run in runs) == {"finished": count}
    calls, keys = Counter(call[:2] for call in running.calls()), {call[:3] for call in running.calls()}
    assert len(calls) == len(keys) == count * len(STEPS)
    payments = {state for state, tool in zip(path, STEPS, strict=False) if tool == "pay"}
    assert [step for step, times in calls.items() if step[1] in payments and times > 1] == []
    for run in runs:
        events = await client.events(run.id)
        assert [event["to"] for event in events if event["type"] == "moved"] == path[1:]
        assert sum(event["type"] == "contributed" for event in events) == len(STEPS)
        takers = [event["owner"] for event in events if event.get("recovered")]
        assert running.displaced.get(run.id) not in takers
        taken_over += bool(takers)
    tallied = "SELECT metric, sum(count) FROM tallies WHERE metric IN ('moved', 'ended') GROUP BY 1"
    assert dict(await client.store.fetch(tallied)) == {"moved": count * len(STEPS), "ended": count}
    return {
        "taken over": taken_over,
        "in doubt": len(in_doubt),
        "idempotent calls repeated": calls.total() - len(calls),
    }
