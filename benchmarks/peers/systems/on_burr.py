"""Burr: function actions, one graph for all runs, no tracker, and a SQLite persister that saves after each action."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from burr.core import ApplicationBuilder, Condition, State, action, default, when
from burr.core.graph import GraphBuilder
from burr.core.persistence import PersisterHook, PersisterHookAsync, SQLitePersister

from benchmarks.peers.stubs import Values, outcome
from benchmarks.peers.systems import DURABLE_PRAGMAS, Job, number_from
from benchmarks.peers.systems.steps import Flow, Step, flow_for, probes_again


def _action(step: Step, sync: bool) -> Any:
    def blocking(state: State) -> State:
        return state.update(**step.keep(state, step.call(state)))

    async def awaiting(state: State) -> State:
        return state.update(**step.keep(state, await step.call(state)))

    return action(reads=step.reads, writes=step.writes)(blocking if sync else awaiting)


def _graph(job: Job, flow: Flow) -> Any:
    actions = {name: _action(step, job.workload.sync_stubs) for name, step in flow.steps.items()}
    transitions: list[tuple[Any, ...]] = list(pairwise(flow.steps))
    if job.workload.shape == "chat":
        transitions = [("answer", "answer")]
    elif job.workload.shape == "incident":
        actions["escalate"] = action(reads=[], writes=[])(lambda state: state)
        transitions[3:] = [
            ("mend", "probe", when(applied="worked")),
            ("mend", "escalate", default),
            ("probe", "report", when(health="well")),
            ("probe", "probe", Condition.lmda(probes_again, ["health", "probes"])),
            ("probe", "escalate", default),
        ]
    return GraphBuilder().with_actions(**actions).with_transitions(*transitions).build()


async def _persistence(job: Job, stack: AsyncExitStack) -> list[Any]:
    if job.db is None:
        return []
    if job.setup == "async persister":
        from burr.integrations.persisters.b_aiosqlite import AsyncSQLitePersister

        awaiting = await stack.enter_async_context(AsyncSQLitePersister.from_values(str(job.db)))
        await awaiting.connection.executescript(DURABLE_PRAGMAS)
        await awaiting.initialize()
        return [PersisterHookAsync(awaiting)]
    blocking = stack.enter_context(SQLitePersister(str(job.db), connect_kwargs={"check_same_thread": False}))
    blocking.connection.executescript(DURABLE_PRAGMAS)
    blocking.initialize()
    return [PersisterHook(blocking)]


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Callable[..., Any]]:
    async with flow_for(job) as flow, AsyncExitStack() as stack:
        shape, graph, hooks = job.workload.shape, _graph(job, flow), await _persistence(job, stack)
        first, last = next(iter(flow.steps)), [next(reversed(flow.steps))]
        chats: dict[str, Any] = {}

        def application(run_id: str | None, given: Values) -> Any:
            builder = ApplicationBuilder().with_graph(graph).with_state(State(flow.start(given))).with_entrypoint(first)
            return builder.with_identifiers(app_id=run_id or "run").with_hooks(*hooks).build()

        def blocking(run_id: str | None, given: Values) -> list[Any]:
            return outcome(shape, application(run_id, given).run(halt_after=last)[2])

        async def awaiting(run_id: str | None, given: Values) -> list[Any]:
            return outcome(shape, (await application(run_id, given).arun(halt_after=last))[2])

        async def turn(run_id: str, given: Values) -> list[Any]:
            chat = chats[run_id] = chats.get(run_id) or application(run_id, given)
            chat.update_state(chat.state.update(**given))
            return outcome(shape, (await chat.astep())[2])

        yield turn if shape == "chat" else blocking if job.workload.sync_stubs else awaiting


async def stored_runs(db: Path) -> int:
    return number_from(db, "SELECT count(DISTINCT app_id) FROM burr_state")
