"""One tool in a small workflow, called without a runtime."""

import asyncio
import json

from agentcore.core.outcomes import ToolUse
from agentcore.core.requests import CallTool
from agentcore.core.run import Run
from agentcore.spec.loader import loads

KEY = "key-1"


def workflow_of(tools, folder=".", source="agent"):
    work = {"requires": [{"name": "answer", "from": source}], "transitions": [{"toState": "done"}]}
    if source == "agent":
        work["tools"] = list(tools)
    fsm = {
        "name": "bench",
        "version": 1,
        "initialState": "work",
        "context": {"answer": {"type": "json"}},
        "tools": tools,
        "states": {"work": work, "done": {"terminal": True}},
    }
    return loads(json.dumps({"fsm": fsm}), folder)


class Bench:
    def __init__(self, toolbox, folder, function, keys):
        self.workflow = workflow_of({"t": keys}, folder)
        self.tools = toolbox.bind(self.workflow, {"t": function} if function else {})
        self.run = Run("run-1", workflow=self.workflow.hash, state="work")

    def request(self, **args):
        return CallTool(KEY, self.run, self.workflow.tools["t"], args, None, False)

    async def __call__(self, **args):
        return await self.tools.call(self.request(**args))

    async def offer(self):
        return (await self.tools.offers(self.workflow.states["work"]))[0]

    def checked(self, **args):
        return self.tools.checked(ToolUse("t", args))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)
