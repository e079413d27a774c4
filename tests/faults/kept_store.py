"""A small store with a run of every status and every kind of wait, kept so that every later version must open it.

    python -m tests.faults.kept_store

writes `stores/format-N.sql` for the current format. Once a format is released, its file is never written again.
"""

import asyncio
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import agentcore
from agentcore.core.outcomes import Answer
from agentcore.runtime.ids import now_ms
from agentcore.spec.loader import load_pinned
from agentcore.store.database import FORMAT
from agentcore.store.store import Mail
from agentcore.store.tokens import Tokens
from tests.workflows import eventually

STORES = Path(__file__).with_name("stores")
_WRITTEN_AT_SECONDS = 1_790_000_000
_DONE = [{"toState": "done"}]


def _asks(source, **more):
    return {"description": "Give a number.", "requires": [{"name": "n", "from": source}], "transitions": _DONE, **more}


def _workflow(version):
    fan_out = {"workflow": "part.yaml", "each": "[1, 2]", "input": {}, "result": "context.n"}
    ways = {
        "model": _asks({"agent": "clerk"}, tools=["look"]),
        "outside": _asks({"agent": "visitor"}),
        "question": _asks({"user": "finance"}, timeout={"after": "2d", "toState": "escalate"}),
        "chat": _asks({"user": "caller"}),
        "event": _asks({"event": "shipped"}, on=[{"event": "stop", "toState": "escalate"}]),
        "pay": _asks({"tool": "pay"}),
        "book": _asks({"tool": "book"}),
        "delay": {"transitions": [{"toState": "done", "delay": "1d"}]},
        "children": {"requires": [{"name": "all", "from": fan_out}], "transitions": _DONE},
    }
    choices = [{"toState": way, "guards": [f"input.way == '{way}'"]} for way in ways]
    kept = {
        "name": "kept",
        "version": version,
        "initialState": "start",
        "input": {"way": "string"},
        "context": {"n": "int", "all": {"type": "list", "of": "int"}},
        "agents": {
            "clerk": {"canTransition": ["model"], "history": True},
            "visitor": {"canTransition": ["outside"], "external": True},
        },
        "tools": {"pay": {"effect": "once"}, "book": {"effect": "idempotent"}, "look": {"effect": "read"}},
        "states": {
            "start": {"transitions": [*choices, {"toState": "escalate"}]},
            **ways,
            "done": {"terminal": True},
            "escalate": {"terminal": True},
        },
        "policy": {"checkpointEvery": 1, "maxOutage": "30d"},
    }
    states = {"ask": _asks({"user": "finance"}), "done": {"terminal": True}}
    part = {"name": "part", "version": 1, "initialState": "ask", "context": {"n": "int"}, "states": states}
    files = {"kept.yaml": json.dumps({"fsm": kept}), "part.yaml": json.dumps({"fsm": part})}
    return load_pinned("kept.yaml", files, "/")


def clock(days_later=0):
    """Time runs on from the moment at which the kept stores were written."""
    real = time.time_ns
    offset = round((_WRITTEN_AT_SECONDS + days_later * 86_400) * 1e9) - real()
    return patch.multiple(time, time_ns=lambda: real() + offset, time=lambda: (real() + offset) / 1e9)


async def _fill(db):
    dumped, in_flight = asyncio.Event(), asyncio.Event()

    async def tool(call):
        if call.run_id == "killed":
            in_flight.set()
            await dumped.wait()
        if call.run_id == "blocked":
            raise agentcore.ToolError("The card was declined.")
        if call.run_id.endswith(("doubt", "judged")):
            raise ConnectionError
        return 1

    def respond(request):
        if request.run_id == "outage":
            return agentcore.ModelUnavailableError(retry_after=3_600)
        return [{"$call": "look"}, {"n": "many"}, {"n": 1}][len(request.turns)]

    workflow, signed = _workflow(1), {"by": "ana", "why": "to keep"}
    tools, model = dict.fromkeys(("pay", "book", "look"), tool), agentcore.FakeLLMClient(respond=respond)
    async with agentcore.Runtime(db, tools=tools, model=model) as runtime:

        async def run(run_id, way):
            return await runtime.run(workflow, {"way": way}, run_id=run_id)

        await run("pruned", "pay")
        await asyncio.sleep(0.01)
        await runtime.prune("1ms")
        ways = {"finished": "model", "escalated": "none", "acknowledged": "none", "cancelled": "question"}
        ways |= dict.fromkeys(("blocked", "doubt", "cancelled-in-doubt", "judged"), "pay")
        ways |= dict.fromkeys(("question", "timeout", "mailed", "migrated"), "question")
        ways |= {way: way for way in ("outside", "chat", "event", "delay", "children")} | {"stopped": "event"}
        for run_id, way in ways.items():
            await run(run_id, way)
        await runtime.acknowledge("acknowledged", **signed)
        await runtime.cancel("cancelled", **signed)
        await runtime.cancel("cancelled-in-doubt", **signed)
        await runtime.retry("judged", happened=True, result=1, **signed)
        await runtime.send("stopped", "stop", key="first", **signed)
        await runtime.answer("children~2.0.1", "ask.1", {"n": 2}, **signed)
        await runtime.fork("finished", "model", run_id="fork", by="ana")
        await runtime.migrate("migrated", to=_workflow(2), **signed)
        await runtime.store.post("mailed", Mail("mail", now_ms(), Answer("question.2", {"n": 1}, "ana")))
        await Tokens(runtime.store).create("reader", ["read"], now_ms())
        await runtime.deploy(workflow, **signed)
        await runtime.start(workflow, {"way": "model"}, run_id="outage")
        await eventually(runtime, "outage", lambda run: run.wake_at and "outage" not in runtime.engine.drivers)
        await runtime.start(workflow, {"way": "book"}, run_id="killed")
        await in_flight.wait()
        try:
            return _dump(db)
        finally:
            dumped.set()


def _dump(db):
    with closing(sqlite3.connect(db)) as connection:
        names = ("application_id", "user_version", "journal_mode")
        marks = [f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        return "\n".join([*marks, *connection.iterdump(), ""])


def written():
    with tempfile.TemporaryDirectory() as folder, clock():
        return asyncio.run(_fill(Path(folder) / "runs.db"))


if __name__ == "__main__":
    (STORES / f"format-{FORMAT}.sql").write_text(written())
