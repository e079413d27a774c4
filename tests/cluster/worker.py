"""A worker process whose one tool writes each of its calls in a ledger: python -m tests.cluster.worker ..."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import agentcore


def tools(ledger):
    async def act(call):
        with Path(ledger).open("a") as lines:
            lines.write(f"{call.run_id} {call.state} {call.key} {os.getpid()}\n")
        if call.input["gate"] == "crash":
            os._exit(1)
        await asyncio.sleep(call.input["seconds"])
        while call.input["gate"] and not Path(call.input["gate"]).exists():
            await asyncio.sleep(0.02)
        return "done"

    return {"act": act, "pay": act}


async def main(db, temporal, concurrency, ledger):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    settings = {"temporal": temporal or None, "concurrency": int(concurrency), "tools": tools(ledger)}
    async with agentcore.Runtime(db, **settings) as runtime:
        working = asyncio.create_task(runtime.work(forever=True))
        working.add_done_callback(lambda _: stop.set())
        print(await runtime.store.database.owner(), flush=True)
        await stop.wait()
    await working


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
