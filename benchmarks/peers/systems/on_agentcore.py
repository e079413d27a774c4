"""agentcore, through its public API with default settings."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import agentcore
from benchmarks.peers.stubs import Stubs, Values, outcome
from benchmarks.peers.systems import Job


class AsyncEdges:
    def __init__(self, stubs: Stubs) -> None:
        self.stubs = stubs

    async def complete(self, request: agentcore.LLMRequest) -> Any:
        return await (self.stubs.chat(request.prompt) if request.state == "answer" else self.stubs.ask(request.state))

    async def operate(self, call: agentcore.ToolCall) -> Any:
        return await self.stubs.act(call.state, _probes_so_far(call))


class SyncEdges:
    def __init__(self, stubs: Stubs) -> None:
        self.stubs = stubs

    def complete(self, request: agentcore.LLMRequest) -> Any:
        return self.stubs.ask(request.state)

    def operate(self, call: agentcore.ToolCall) -> Any:
        return self.stubs.act(call.state, _probes_so_far(call))


def _probes_so_far(call: agentcore.ToolCall) -> int:
    return len(call.context["probes"]) if call.state == "probe" else 0


def _workflow(shape: str) -> agentcore.Workflow:
    if shape == "triage":
        from agentcore.support import WORKFLOW_FILE

        return agentcore.load(WORKFLOW_FILE)
    return agentcore.load(Path(__file__).parents[1] / f"{shape}.yaml")


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Callable[..., Any]]:
    shape = job.workload.shape
    workflow = _workflow(shape)
    edges = (SyncEdges if job.workload.sync_stubs else AsyncEdges)(job.stubs)
    model: Any = "openai:stub" if job.base_url else edges
    tools = {"operate": edges.operate} if shape == "incident" else None
    questions: dict[str, str] = {}

    async def whole_run(run_id: str | None, given: Values) -> list[Any]:
        run = await runtime.run(workflow, given, run_id=run_id)
        if run.status != "finished":
            raise AssertionError(f"The run is {run.status} in '{run.state}'. {run.reason}")
        return outcome(shape, run.context)

    async def turn(run_id: str, given: Values) -> list[Any]:
        question = questions.get(run_id) or (await runtime.run(workflow, run_id=run_id)).requests[0].id
        run = await runtime.answer(run_id, question, given)
        questions[run_id] = run.requests[0].id
        return outcome(shape, run.context)

    async with agentcore.Runtime(job.db, tools=tools, model=model, base_url=job.base_url) as runtime:
        yield turn if shape == "chat" else whole_run


async def stored_runs(db: Path) -> int:
    async with agentcore.Runtime(db) as runtime:
        return len(await runtime.runs())
