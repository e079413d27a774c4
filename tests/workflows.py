"""Small workflows and stand-ins for tests."""

import asyncio
import textwrap

import agentcore
from agentcore.scenarios.hints import Hints
from agentcore.scenarios.walk import Walk


def workflow(body, folder="."):
    """A workflow from the keys under `fsm`. It starts in the state `start`."""
    body = textwrap.indent(textwrap.dedent(body), "  ")
    return agentcore.loads(f"fsm:\n  name: sample\n  version: 1\n  initialState: start\n{body}", folder)


def model(*responses):
    return agentcore.FakeLLMClient(responses=list(responses))


class Recorder:
    """A tool that keeps its calls, and answers with each of `results` in turn, then with the last."""

    def __init__(self, *results, gate=None):
        self.results = list(results)
        self.calls = []
        self.gate = gate
        self.entered = asyncio.Event()

    async def __call__(self, call):
        self.calls.append(call)
        self.entered.set()
        if self.gate is not None:
            await self.gate.wait()
        result = self.results[min(len(self.calls), len(self.results)) - 1]
        if isinstance(result, Exception):
            raise result
        return result

    @property
    def keys(self):
        return [call.key for call in self.calls]


async def eventually(runtime, run_id, condition):
    """The run, once the condition holds for it."""
    async with asyncio.timeout(60):
        while True:
            try:
                if condition(run := await runtime.get(run_id)):
                    return run
            except agentcore.NotFoundError:
                pass
            await asyncio.sleep(0.02)


async def worked(runtime, run_id, condition):
    """The same, with a worker running meanwhile."""
    worker = asyncio.create_task(runtime.work(forever=True))
    try:
        return await eventually(runtime, run_id, condition)
    finally:
        worker.cancel()
        await asyncio.gather(worker, return_exceptions=True)


def random_run(flow, seed):
    return Walk(flow, Hints(flow), seed).finish()
