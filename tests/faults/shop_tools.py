"""The tools of the shop that real processes run. Each effect is a line in `ledger`, which no process fault can undo."""

import asyncio
import os
import signal
from pathlib import Path


async def _until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def _write(name, line):
    with Path(name).open("a") as file:
        file.write(f"{line}\n")


async def step(call):
    """The run's input says, for each state, what else happens in it."""
    twist = call.input.get(call.state)
    await asyncio.sleep(0.003)
    if twist == "poison":
        await asyncio.sleep(0.05)
        _write("deaths", call.run_id)
        os.kill(os.getpid(), signal.SIGKILL)
    if twist == "outlast two deaths":
        await _until(lambda: Path("deaths").exists() and len(Path("deaths").read_text().split()) >= 2)
    _write("ledger", f"{call.run_id} {call.state} {call.key}")
    if twist == "gate":
        await _until(Path("gate").exists)
    await asyncio.sleep(0.2 if twist == "slow" else 0.003)
    return call.input.get("number", 0)
