"""DBOS: a workflow function called directly, with a step for each call, on a SQLite system database."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from dbos import DBOS, SetWorkflowID
from sqlalchemy import Engine, event

from benchmarks.peers.stubs import Values, outcome
from benchmarks.peers.systems import DURABLE_PRAGMAS, Job, number_from
from benchmarks.peers.systems.steps import Flow, flow_for, probes_again

_THREADS = 1  # the fastest of 1, 2, 4 and 16: more threads only queue for the one write lock


@event.listens_for(Engine, "connect")
def _make_durable(connection: Any, record: Any) -> None:
    connection.executescript(DURABLE_PRAGMAS)


def _path(shape: str, flow: Flow, state: Values) -> Iterator[str]:
    """The steps to take, chosen as `state` changes."""
    if shape != "incident":
        yield from flow.steps
        return
    yield from ("grade", "diagnose", "choose", "mend")
    if state["applied"] == "worked":
        yield "probe"
        while probes_again(state):
            yield "probe"
        if state["health"] == "well":
            yield "report"


def _blocking(shape: str, flow: Flow) -> Callable[..., Any]:
    @DBOS.step()
    def take(name: str, state: Values) -> Values:
        return flow.steps[name].keep(state, flow.steps[name].call(state))

    @DBOS.workflow()
    def workflow(state: dict[str, Any]) -> list[Any]:
        for name in _path(shape, flow, state):
            state |= take(name, state)
        return outcome(shape, state)

    def run(run_id: str, given: Values) -> Any:
        with SetWorkflowID(run_id):
            return workflow(flow.start(given))

    return run


def _awaiting(shape: str, flow: Flow) -> Callable[..., Any]:
    chats: dict[str, dict[str, Any]] = {}

    @DBOS.step()
    async def take(name: str, state: Values) -> Values:
        return flow.steps[name].keep(state, await flow.steps[name].call(state))

    @DBOS.workflow()
    async def workflow(state: dict[str, Any]) -> Any:
        for name in _path(shape, flow, state):
            state |= await take(name, state)
        return state if shape == "chat" else outcome(shape, state)

    async def run(run_id: str, given: Values) -> Any:
        with SetWorkflowID(run_id):
            return await workflow(flow.start(given))

    async def turn(run_id: str, given: Values) -> list[Any]:
        # A workflow for each turn. One long workflow would add a send, a receive and an event to every turn.
        before = chats.get(run_id, {"turns": 0})
        chats[run_id] = await run(f"{run_id}/{before['turns']}", {**before, **given, "turns": before["turns"] + 1})
        return outcome(shape, chats[run_id])

    return turn if shape == "chat" else run


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Callable[..., Any]]:
    async with flow_for(job) as flow:
        DBOS(
            config={
                "name": "benchmark",
                "application_version": "1",
                "system_database_url": f"sqlite:///{job.db}",
                "max_executor_threads": _THREADS,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )
        run = (_blocking if job.workload.sync_stubs else _awaiting)(job.workload.shape, flow)
        DBOS.launch()
        try:
            yield run
        finally:
            DBOS.destroy()


async def stored_runs(db: Path) -> int:
    finished = "SELECT count(DISTINCT substr(workflow_uuid, 1, 36)) FROM workflow_status WHERE status = 'SUCCESS'"
    return number_from(db, finished)
