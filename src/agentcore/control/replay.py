"""Rebuilds runs from their journals, with no effect, and verifies that the reducer still decides the same."""

from collections.abc import AsyncIterator
from itertools import zip_longest

import msgspec
from msgspec import Struct

from agentcore.control.journals import Journal, Rerun
from agentcore.core import events as e
from agentcore.core.explain import describe, timeline
from agentcore.core.pending import status
from agentcore.core.recorded import decisions
from agentcore.errors import InputError, RefusedError


class Disagreement(Struct):
    id: str
    step: int
    recorded: str
    replayed: str


class Explanation(Struct):
    """One edge that a run took, with the guards that were tried and the values that they read."""

    id: str
    step: int
    state: str
    edge: str
    why: tuple[str, ...]


class Replay(Struct):
    runs: int = 0
    disagreements: list[Disagreement] = []
    edges: list[Explanation] = []


async def replay(journals: AsyncIterator[Journal], explain: bool) -> Replay:
    report = Replay()
    async for journal in journals:
        report.runs += 1
        if (disagreement := verify(journal)) is not None:
            report.disagreements.append(disagreement)
        elif explain:
            report.edges += [
                Explanation(journal.summary.id, entry.seq, entry.state, entry.line.text, entry.line.details)
                for entry in timeline(journal.versions, journal.summary.id, journal.events)
                if isinstance(entry.event, e.Moved | e.Delayed | e.Blocked | e.Migrated | e.Forked)
            ]
    return report


def verify(journal: Journal) -> Disagreement | None:
    summary, step = journal.summary, 0
    if journal.problem:
        return Disagreement(summary.id, 0, journal.problem, "nothing")
    rerun = Rerun(summary.id, journal.versions.__getitem__)
    for recorded in decisions(journal.events):
        try:
            replayed = rerun.follow(recorded[0])
        except (InputError, RefusedError, LookupError) as error:
            return Disagreement(summary.id, step, _told(recorded[0]), f"refused: {error}")
        if replayed != recorded:
            for offset, (was, now) in enumerate(zip_longest(recorded, replayed)):
                if _decided(was) != _decided(now):
                    return Disagreement(summary.id, step + offset, *_told_apart(was, now))
        step += len(recorded)
    listed, replayed_to = f"{summary.status} in {summary.state}", f"{status(rerun.run)} in {rerun.run.state}"
    return None if listed == replayed_to else Disagreement(summary.id, step, f"listed as {listed}", replayed_to)


def _decided(event: e.Event | None) -> e.Event | None:
    """Without what only describes a raw answer, which the journal does not keep whole."""
    if isinstance(event, e.Rejected) and event.at:
        return msgspec.structs.replace(event, kind="unusable", said=None)
    return msgspec.structs.replace(event, said=None) if isinstance(event, e.Contributed) else event


def _told(event: e.Event | None) -> str:
    line = describe(event) if event else None
    return "; ".join((line.text, *line.details)) if line else type(event).__name__.lower() if event else "nothing"


def _told_apart(was: e.Event | None, now: e.Event | None) -> tuple[str, str]:
    if _told(was) != _told(now):
        return _told(was), _told(now)
    return msgspec.json.encode(was).decode(), msgspec.json.encode(now).decode()
