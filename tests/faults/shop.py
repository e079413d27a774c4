"""A folder with a store, a workflow and a ledger of effects, worked on by real processes."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import agentcore
from tests.commands import COMMAND, environment, wait_until
from tests.commands import agentcore as command

_LATER = "import time; now = time.time_ns; time.time_ns = lambda: now() + {} * 3600 * 10**9; from agentcore.cli import main; main()"


def order(reserve="once", pay="once", approval=False):
    """reserve, look, (approve,) pay, done."""
    effects = {"reserve": reserve, "look": "read", "pay": pay}
    names = ["reserve", "look", *(["approve"] if approval else []), "pay", "done"]
    states = {"done": {"terminal": True}}
    for name, following in pairwise(names):
        source = {"tool": name} if name in effects else {"user": "finance"}
        states[name] = {"requires": [{"name": name, "from": source}], "transitions": [{"toState": following}]}
    if approval:
        states["approve"]["timeout"] = {"after": "1h", "toState": "expired"}
        states["expired"] = {"terminal": True}
    tools = {name: {"python": "shop_tools.py:step", "effect": effect} for name, effect in effects.items()}
    context = {name: {"type": "int"} for name in names[:-1]}
    return {
        "name": "order",
        "version": 1,
        "initialState": "reserve",
        "context": context,
        "tools": tools,
        "states": states,
    }


FAN_OUT = {
    "name": "orders",
    "version": 1,
    "initialState": "each",
    "context": {"paid": {"type": "list", "of": "int"}},
    "states": {
        "each": {
            "requires": [
                {
                    "name": "paid",
                    "from": {
                        "workflow": "order.yaml",
                        "each": "input.orders",
                        "input": "item",
                        "result": "context.pay",
                    },
                }
            ],
            "transitions": [{"toState": "done"}],
        },
        "done": {"terminal": True},
    },
}


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.db = folder / ".agentcore/runs.db"  # the default
        self._processes = []
        shutil.copy(Path(__file__).with_name("shop_tools.py"), folder)
        (folder / "orders.yaml").write_text(json.dumps({"fsm": FAN_OUT}))
        self.sells(order())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.kill()
            process.wait()

    def sells(self, workflow):
        (self.folder / "order.yaml").write_text(json.dumps({"fsm": workflow}))

    def queue(self, inputs, file="order.yaml"):
        """Store runs, by id, and drive none of them."""

        async def store():
            async with agentcore.Runtime(self.db) as runtime:
                setup = runtime.setups.fresh(agentcore.load(self.folder / file))
                for number, (run_id, given) in enumerate(inputs.items()):
                    driver = await runtime.engine.create(setup, run_id, given, setup.origin, drive=False)
                    if number % 500 == 0:
                        await driver.wait()

        asyncio.run(store())

    def spawn(self, *arguments, hours_later=0, **settings):
        program = [sys.executable, "-c", _LATER.format(hours_later)] if hours_later else COMMAND
        with (self.folder / "output").open("a") as output:
            settings = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **settings}
            process = subprocess.Popen([*program, *map(str, arguments)], cwd=self.folder, env=environment(), **settings)
        self._processes.append(process)
        return process

    def command(self, *arguments, exits=0):
        return command(*arguments, cwd=self.folder, exits=exits)

    def work_until_it_survives(self):
        """Restart the worker as a supervisor would, and return how often it died."""
        for deaths in range(20):
            if (code := self.spawn("work", "--once").wait()) >= 0:
                assert code == 0, self.output
                return deaths
        raise AssertionError("the worker keeps dying")

    def open_gate(self):
        (self.folder / "gate").touch()

    def wait_for_calls(self, count, process):
        wait_until(lambda: len(self.ledger) >= count or process.poll() is not None)
        assert len(self.ledger) >= count, self.output

    @property
    def output(self):
        return (self.folder / "output").read_text()

    @property
    def ledger(self):
        """(run, state, key) for every call that had its effect."""
        path = self.folder / "ledger"
        return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []

    def calls(self, state):
        return Counter(run for run, where, _ in self.ledger if where == state)

    def sql(self, query):
        with closing(sqlite3.connect(self.db, timeout=60)) as connection, connection:
            return connection.execute(query).fetchall()

    @property
    def standings(self):
        """For each run, its status, or the cause if it is blocked."""
        return {run: cause or status for run, status, cause in self.sql("SELECT id, status, cause FROM runs")}

    def events(self, run_id, kind):
        rows = self.sql(f"SELECT body FROM events WHERE run = '{run_id}' ORDER BY seq")
        return [event for (body,) in rows for event in json.loads(body) if event["type"] == kind]
