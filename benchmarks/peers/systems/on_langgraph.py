"""LangGraph: one compiled StateGraph, and a SQLite checkpointer that saves each step before the next begins."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.peers.stubs import Values, outcome
from benchmarks.peers.systems import DURABLE_PRAGMAS, Job, number_from
from benchmarks.peers.systems.steps import Flow, Step, flow_for, probes_again


def _node(step: Step, sync: bool) -> Any:
    def blocking(state):  # an annotation would be taken for the node's input schema
        return step.keep(state, step.call(state))

    async def awaiting(state):
        return step.keep(state, await step.call(state))

    return blocking if sync else awaiting


def _router(choose: Callable[[Values], str], sync: bool) -> Any:
    async def awaiting(state):  # in an async graph, a plain function would be sent to a thread
        return choose(state)

    return (lambda state: choose(state)) if sync else awaiting


def _after_mending(state: Values) -> str:
    return "probe" if state["applied"] == "worked" else END


def _after_probing(state: Values) -> str:
    return "report" if state["health"] == "well" else "probe" if probes_again(state) else END


def _graph(job: Job, flow: Flow) -> Any:
    sync = job.workload.sync_stubs
    fields = {name: object for step in flow.steps.values() for name in (*step.reads, *step.writes)}
    graph = StateGraph(TypedDict("State", fields, total=False))
    routers = {"mend": _after_mending, "probe": _after_probing}
    for name, step in flow.steps.items():
        graph.add_node(name, _node(step, sync))
    for name, following in pairwise([START, *flow.steps, END]):
        if name in routers:
            graph.add_conditional_edges(name, _router(routers[name], sync))
        else:
            graph.add_edge(name, following)
    return graph


async def _checkpointer(job: Job, stack: AsyncExitStack) -> Any:
    if job.db is None:
        return None
    if job.workload.sync_stubs:
        blocking = stack.enter_context(SqliteSaver.from_conn_string(str(job.db)))
        blocking.conn.executescript(DURABLE_PRAGMAS)
        return blocking
    awaiting = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(str(job.db)))
    await awaiting.conn.executescript(DURABLE_PRAGMAS)
    return awaiting


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Callable[..., Any]]:
    async with flow_for(job) as flow, AsyncExitStack() as stack:
        shape, graph = job.workload.shape, _graph(job, flow).compile(checkpointer=await _checkpointer(job, stack))

        def options(run_id: str | None) -> dict[str, Any]:
            return {"config": {"configurable": {"thread_id": run_id}}, "durability": "sync"} if job.db else {}

        def blocking(run_id: str | None, given: Values) -> list[Any]:
            return outcome(shape, graph.invoke(flow.start(given), **options(run_id)))

        async def awaiting(run_id: str | None, given: Values) -> list[Any]:
            return outcome(shape, await graph.ainvoke(flow.start(given), **options(run_id)))

        yield blocking if job.workload.sync_stubs else awaiting


async def stored_runs(db: Path) -> int:
    return number_from(db, "SELECT count(DISTINCT thread_id) FROM checkpoints")
