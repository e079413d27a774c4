"""The workflows, files and store that `benchmarks.interfaces` works on, at any size."""

import asyncio
import itertools
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import agentcore

JOB = """
fsm:
  name: job
  version: 1
  initialState: work
  input: { text: string, then: { type: enum, values: [done, chat, help, fail, escalate], default: done } }
  context: { size: int, reply: string, label: string }
  trigger: { each: payload, id: item, input: { text: item } }
  agents: { helper: { external: true, canTransition: [help] } }
  tools: { measure: { python: "tools.py:measure", effect: read, args: { text: input.text, then: input.then } } }
  states:
    work:
      requires: [{ name: size, from: { tool: measure } }]
      transitions:
        - { toState: chat, guards: ["input.then == 'chat'"] }
        - { toState: help, guards: ["input.then == 'help'"] }
        - { toState: escalate, guards: ["input.then == 'escalate'"] }
        - { toState: done, onTransition: [{ set: { label: "context.size > 5 ? 'long' : 'short'" } }] }
    chat:
      requires: [{ name: reply, from: { user: staff } }]
      on: [{ event: nudge, toState: chat }]
      transitions: [{ toState: done, guards: ["context.reply == 'bye'"] }, { toState: chat }]
    help: { tools: [measure], requires: [{ name: reply, from: { agent: helper } }], transitions: [{ toState: done }] }
    done: { terminal: true }
    escalate: { terminal: true }
"""
FAN = """
fsm:
  name: fan
  version: 1
  initialState: all
  input: { items: { type: list, of: string } }
  context: { sizes: { type: list, of: int } }
  states:
    all:
      requires:
        - name: sizes
          from: { workflow: job.yaml, each: input.items, input: { text: item, then: item }, result: size, maxParallel: 1000 }
      transitions: [{ toState: done }]
    done: { terminal: true }
"""  # noqa: E501
TOOLS = """
import agentcore

async def measure(text: str = "", then: str = ""):
    if then == "fail":
        raise agentcore.ToolError("It is down.")
    return len(text)
"""
TRIAGED = {"new": {"category": "billing"}, "categorized": {"priority": "low"}, "routed": {"reply": "Thanks."}}
_NAME = re.compile(r"\$([a-z_]+)")


def chain(states, version=1):
    def state(n):
        onward = {"toState": f"s{n + 1}", "guards": [f"context.size <= {n}"]}
        return {
            "requires": [{"name": "size", "from": {"tool": "measure"}}],
            "transitions": [onward, {"toState": "end"}],
        }

    rules = {"name": "chain", "version": version, "initialState": "s0", "context": {"size": "int"}}
    rules["tools"] = {"measure": {"python": "tools.py:measure", "effect": "read"}}
    rules["states"] = {f"s{n}": state(n) for n in range(states - 2)}
    rules["states"] |= {name: {"terminal": True} for name in (f"s{states - 2}", "end")}
    return json.dumps({"fsm": rules | {"properties": [{"name": "in-order", "reach": "s9", "onlyThrough": "s1"}]}})


class World:
    """The files and the store of one size, in the current folder."""

    def __init__(self, runtime, sizes):
        self.runtime, self.sizes, self._numbers = runtime, sizes, itertools.count(2)

    async def build(self):
        rows, runtime = range(self.sizes["rows"]), self.runtime
        scenario = {"input": {"text": "t"}, "answers": {"work": [{"size": 1}]}, "expect": {"state": "done"}}
        scenarios = [{"name": f"number {n}", **scenario} for n in range(self.sizes["scenarios"])]
        ticket = {"name": "any", "answers": {state: [answer] for state, answer in TRIAGED.items()}}
        files = {
            "job.yaml": JOB,
            "fan.yaml": FAN,
            "tools.py": TOOLS,
            "chain.yaml": chain(self.sizes["states"]),
            "input.json": json.dumps({"text": await self.text()}),
            "items.json": json.dumps({"items": ["done"] * self.sizes["children"]}),
            "rows.csv": "text,size,label\n" + "".join(f"row number {n},9,long\n" for n in rows),
            "tickets.csv": "id,subject,body\n" + "".join(f"{n},Charged twice,Write to a{n}@b.com\n" for n in rows),
            "job.test.yaml": json.dumps({"workflow": "job.yaml", "scenarios": scenarios}),
            "tickets.test.yaml": json.dumps({"workflow": "triage.yaml", "scenarios": [ticket]}),
        }
        for name, text in files.items():
            Path(name).write_text(text)
        for name in ("chain", "fan", "job"):
            await runtime.deploy(f"{name}.yaml")
        for run_id in ("chat", "ended"):
            run = await runtime.run("job", {"text": "t", "then": "chat"}, run_id=run_id)
            for _ in range(self.sizes["turns"]):
                run = await runtime.answer(run_id, run.requests[0].id, {"reply": "And another thing."})
        await runtime.cancel("ended")
        ends = (["done"] * 17 + ["chat", "fail", "escalate"]) * 50
        for _ in range(self.sizes["runs"] // len(ends)):
            await asyncio.gather(*(runtime.run("job", {"text": "t", "then": then}) for then in ends))

    async def filled(self, text):
        values = {name: self.sizes.get(name) or await getattr(self, name)() for name in set(_NAME.findall(text))}
        return _NAME.sub(lambda found: str(values[found[1]]), text)

    async def id(self):
        return f"n{next(self._numbers)}"

    async def text(self):
        return "some text " * 100 * self.sizes["KB"]

    async def payload(self):
        return json.dumps([await self.id() for _ in range(self.sizes["rows"])])

    async def request(self):
        return (await self.runtime.get("chat")).requests[0].id

    async def blocked(self, then="fail"):
        return (await self.runtime.run("job", {"text": await self.text(), "then": then})).id

    async def escalated(self):
        return await self.blocked("escalate")

    async def helped(self):
        return await self.blocked("help")

    async def parent(self):
        return (await self.runtime.run("fan", {"items": ["chat"] * self.sizes["children"]})).id

    async def new_job(self):
        return self._version(lambda number: JOB.replace("version: 1", f"version: {number}"))

    async def new_chain(self):
        return self._version(lambda number: chain(self.sizes["states"], number))

    async def canary(self):
        if not (await self.runtime.releases("job"))[0].canary:
            await self.runtime.deploy(await self.new_job(), canary=10)
        return "job"

    async def spare(self):
        """A copy of the store, for a case that uses it up."""
        await self.runtime.runs(limit=1)  # which commits whatever is pending
        with closing(sqlite3.connect("runs.db")) as store:
            store.execute("VACUUM INTO ?", (name := f"{await self.id()}.db",))
        return name

    async def unfinished(self):
        """A store of runs that were started, and left."""
        async with agentcore.Runtime(name := f"{await self.id()}.db", concurrency=1) as runtime:
            job = agentcore.load("job.yaml")
            await asyncio.gather(*(runtime.start(job, {"text": "t"}) for _ in range(self.sizes["rows"])))
        return name

    def _version(self, text_for):
        number = next(self._numbers)
        Path(name := f"v{number}.yaml").write_text(text_for(number))
        return name
