"""Recorded runs, read in bulk and decided again by the one reducer."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from agentcore.core import events as e
from agentcore.core import outcomes as o
from agentcore.core import reducer
from agentcore.core.apply import apply
from agentcore.core.migration import migrate
from agentcore.core.recorded import outcome_of
from agentcore.core.run import Run
from agentcore.errors import AgentcoreError
from agentcore.runtime.runtime import Runtime
from agentcore.spec.workflow import Workflow
from agentcore.store.database import AMONG, among
from agentcore.store.index import RunSummary

_EVENTS_PER_READ = 5_000
_READ = f"SELECT run, body FROM events WHERE run IN {AMONG} ORDER BY run, seq"
_decode = msgspec.json.Decoder(list[e.Event]).decode


class Journal(NamedTuple):
    """A run's events as far as its `summary`, and the versions that it has been on, by hash."""

    summary: RunSummary
    events: list[e.Event]
    versions: dict[str, Workflow]
    problem: str = ""  # why it cannot be read


async def journals(runtime: Runtime, run_ids: Sequence[str], filters: dict[str, Any]) -> AsyncIterator[Journal]:
    """Of the runs with these ids, or else of those that match. One damaged journal does not hide the others."""

    async def named() -> AsyncIterator[RunSummary]:
        for run_id in dict.fromkeys(run_ids):
            yield await runtime.store.existing(run_id)

    batch, size = [], 0
    async for summary in named() if run_ids else runtime.select(**filters):
        batch.append(summary)
        size += summary.seq
        if size >= _EVENTS_PER_READ:
            for journal in await read(runtime, batch):
                yield journal
            batch, size = [], 0
    for journal in await read(runtime, batch):
        yield journal


async def read(runtime: Runtime, summaries: Sequence[RunSummary]) -> list[Journal]:
    await asyncio.sleep(0)  # a store in memory never lets other tasks in by itself
    bodies = defaultdict(list)
    for run_id, body in await runtime.store.scan(_READ, (among([summary.id for summary in summaries]),)):
        bodies[run_id].append(body)
    return [await _journal(runtime, summary, bodies[summary.id]) for summary in summaries]


async def _journal(runtime: Runtime, summary: RunSummary, bodies: list[str]) -> Journal:
    try:
        events = [event for body in bodies for event in _decode(body)][: summary.seq]
        if len(events) < summary.seq or not isinstance(events[0], e.Started):
            return Journal(summary, [], {}, f"Its journal is damaged: {len(events)} of {summary.seq} events are there.")
        versions = {events[0].workflow: await runtime.setups.workflow(events[0].origin.binding)}
        for event in events:
            if type(event) is e.Migrated:
                versions[event.workflow] = await runtime.setups.workflow(event.binding)
    except (msgspec.DecodeError, AgentcoreError) as error:
        return Journal(summary, [], {}, f"Its journal cannot be read: {error}")
    return Journal(summary, events, versions)


class Rerun:
    """A run that is told, one decision at a time, what a recorded one was told.

    `version` gives the workflow to use for each that the record names. With a `nonce` and `origin`, it is another run.
    """

    def __init__(
        self, run_id: str, version: Callable[[str], Workflow], nonce: str = "", origin: e.Origin | None = None
    ) -> None:
        self.run = Run(run_id)
        self.events: list[e.Event] = []
        self.workflow: Workflow
        self.version = version
        self._nonce = nonce
        self._origin = origin

    def follow(self, first: e.Event) -> list[e.Event]:
        """Make the decision that began with this event. Raises `InputError` or `RefusedError` as the reducer does."""
        if (outcome := outcome_of(first)) is not None:
            return self.hear(outcome, first.at)
        if isinstance(first, e.Started):
            self.workflow, nonce = self.version(first.workflow), self._nonce or first.nonce
            origin = self._origin or first.origin
            self.run, events = reducer.start(self.workflow, self.run.id, first.input, first.at, nonce, origin)
        elif isinstance(first, e.Migrated):
            new, origin = self.version(first.workflow), e.Origin(first.binding, first.effects)
            events = migrate(self.workflow, new, self.run, self.events, origin, first.at, first.by, first.why)
            self.workflow = new
        else:
            apply(self.run, first)
            events = [first]
        self.events += events
        return events

    def hear(self, outcome: o.Outcome, now: int) -> list[e.Event]:
        if self._nonce and isinstance(outcome, o.Result | o.Failure):
            outcome.key = f"{self._nonce}-{outcome.key.split('-', outcome.key.count('-') - 2)[-1]}"
        events = reducer.decide(self.workflow, self.run, outcome, now)
        self.events += events
        return events
