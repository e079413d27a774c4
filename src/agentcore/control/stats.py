"""The rejection rate, with outcomes, cost, latency and where runs are waiting. It never reads a journal."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from agentcore.errors import InputError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.setups import FORK_PREFIX
from agentcore.store.store import Store
from agentcore.store.sums import BLOCK_MS, summed
from agentcore.store.tallies import PERIOD_MS

_RESTING = f"""
SELECT workflow, version, state, status, cause, count(*), min(updated_at) FROM runs
WHERE (status = 'waiting' OR status = 'blocked') AND substr(binding, 1, {len(FORK_PREFIX)}) <> '{FORK_PREFIX}'
"""
_POINTS = 96


class Rate(Struct):
    """Contributions and tool calls that were offered, and how many of them were turned down."""

    offered: int
    rejected: int
    rate: float


class VersionStats(Rate):
    workflow: str
    version: str
    started: int
    finished: int  # without the escalated
    escalated: int
    cancelled: int
    blocked: int  # times, not runs
    fallbacks: int
    failovers: int
    tokens: int
    cost_usd: float
    run_ms: float  # the mean, from start to end


class StateStats(Rate):
    workflow: str
    version: str
    state: str
    edges: dict[str, int]  # times taken, by target


class SourceStats(Rate):
    """A model, or a kind of source in brackets: (tool), (person), (event), (child)."""

    source: str
    failovers: int  # times that it was passed over
    tokens: int
    cost_usd: float
    latency_ms: float  # the mean for one answer


class ReasonStats(Rate):
    """`offered` counts all of the state's contributions, so a state's reasons add up to its rate."""

    workflow: str
    version: str
    state: str
    reason: str


class Resting(Struct):
    """Runs that are waiting or blocked in one place now, however old they are."""

    workflow: str
    version: str
    state: str
    status: str
    cause: str
    runs: int
    since: int


class Point(Rate):
    at: int
    finished: int
    escalated: int
    cancelled: int
    blocked: int
    cost_usd: float


class Stats(Rate):
    since: int
    versions: list[VersionStats]
    states: list[StateStats]
    sources: list[SourceStats]
    reasons: list[ReasonStats]
    waiting: list[Resting]


class _Tally(NamedTuple):
    workflow: str
    version: str
    metric: str
    state: str
    source: str
    detail: str
    times: int
    tokens: int
    cost_usd: float
    latency_ms: int


async def collect(store: Store, workflow: str | None, version: str | int | None, since: int) -> Stats:
    condition, parameters = _only(workflow, version)
    since -= since % PERIOD_MS
    places = "workflow, version, state, status, cause"
    blocks, resting = await asyncio.gather(
        summed(store, workflow, version, since, now_ms()),
        store.scan(f"{_RESTING}{condition} GROUP BY {places} ORDER BY {places}", parameters),
    )
    amounts = defaultdict(list)
    for row in blocks:
        amounts[row[1:7]].append(row[7:])
    tallies = [_Tally._make((*key, *map(sum, zip(*amounts[key], strict=True)))) for key in sorted(amounts)]
    states = _grouped(tallies, lambda tally: (tally.workflow, tally.version, tally.state))
    sources = _grouped([tally for tally in tallies if tally.source], lambda tally: (tally.source,))
    return Stats(
        *_rate(tallies),
        since,
        [_version(group) for group in _grouped(tallies, lambda tally: (tally.workflow, tally.version))],
        [_state(group) for group in states],
        sorted(map(_source, sources), key=lambda stats: (stats.source.startswith("("), stats.source)),
        sorted((reason for group in states for reason in _reasons(group)), key=lambda stats: -stats.rejected),
        [Resting(*row) for row in resting],
    )


def step_ms(since: int) -> int:
    """The width of one point in a trend that begins at this time."""
    width_ms = PERIOD_MS * max(1, round((now_ms() - since) / (PERIOD_MS * _POINTS)))
    return width_ms if width_ms < BLOCK_MS else width_ms - width_ms % BLOCK_MS


async def trend(store: Store, workflow: str | None, version: str | int | None, since: int) -> list[Point]:
    (condition, parameters), width_ms = _only(workflow, version), step_ms(since)
    sql = f"""
        SELECT period / {width_ms}, metric, detail, sum(count), sum(cost_usd) FROM tallies
        WHERE period > ? AND metric <> 'moved'{condition} GROUP BY 1, 2, 3 ORDER BY 1
    """
    if width_ms < BLOCK_MS:
        rows = await store.scan(sql, (since - PERIOD_MS, *parameters))
    else:
        blocks = await summed(store, workflow, version, since - since % PERIOD_MS, now_ms())
        rows = sorted((row[0] // width_ms, row[3], row[6], row[7], row[9]) for row in blocks if row[3] != "moved")
    steps = defaultdict(list)
    for step, metric, detail, times, cost_usd in rows:
        steps[int(step) * width_ms].append(_Tally("", "", metric, "", "", detail, int(times), 0, float(cost_usd), 0))
    return [Point(*_rate(tallies), at, *_outcomes(tallies), _spent(tallies)[1]) for at, tallies in steps.items()]


def _only(workflow: str | None, version: str | int | None) -> tuple[str, tuple[str, ...]]:
    given = {name: str(value) for name, value in (("workflow", workflow), ("version", version)) if value is not None}
    if not "".join(given.values()).isprintable():
        raise InputError("A workflow's name and version must be printable text.")
    return "".join(f" AND {name} = ?" for name in given), tuple(given.values())


def _grouped(tallies: Sequence[_Tally], key: Callable[[_Tally], tuple[str, ...]]) -> list[list[_Tally]]:
    groups = defaultdict(list)
    for tally in tallies:
        groups[key(tally)].append(tally)
    return list(groups.values())


def _times(tallies: Sequence[_Tally], metric: str, detail: str | None = None) -> int:
    return sum(tally.times for tally in tallies if tally.metric == metric and detail in (None, tally.detail))


def _rate(tallies: Sequence[_Tally]) -> tuple[int, int, float]:
    rejected = _times(tallies, "rejected")
    offered = rejected + _times(tallies, "accepted")
    return offered, rejected, rejected / offered if offered else 0.0


def _spent(tallies: Sequence[_Tally]) -> tuple[int, float]:
    return sum(tally.tokens for tally in tallies), sum(tally.cost_usd for tally in tallies)


def _mean_ms(tallies: Sequence[_Tally]) -> float:
    return sum(tally.latency_ms for tally in tallies) / (sum(tally.times for tally in tallies) or 1)


def _version(tallies: Sequence[_Tally]) -> VersionStats:
    return VersionStats(
        *_rate(tallies),
        tallies[0].workflow,
        tallies[0].version,
        _times(tallies, "started"),
        *_outcomes(tallies),
        _times(tallies, "fallback"),
        _times(tallies, "failover"),
        *_spent(tallies),
        _mean_ms([tally for tally in tallies if tally.metric == "ended"]),
    )


def _outcomes(tallies: Sequence[_Tally]) -> tuple[int, int, int, int]:
    finished, escalated, cancelled = (_times(tallies, "ended", how) for how in ("finished", "escalated", "cancelled"))
    return finished, escalated, cancelled, _times(tallies, "blocked")


def _state(tallies: Sequence[_Tally]) -> StateStats:
    edges = {tally.detail: tally.times for tally in tallies if tally.metric == "moved"}
    return StateStats(*_rate(tallies), tallies[0].workflow, tallies[0].version, tallies[0].state, edges)


def _source(tallies: Sequence[_Tally]) -> SourceStats:
    # A reply that proposes calls is timed once, and the verdicts on its calls take no time of the model's.
    timed = [tally for tally in tallies if tally.latency_ms]
    return SourceStats(
        *_rate(tallies), tallies[0].source, _times(tallies, "failover"), *_spent(tallies), _mean_ms(timed)
    )


def _reasons(tallies: Sequence[_Tally]) -> list[ReasonStats]:
    offered, first = _rate(tallies)[0], tallies[0]
    counts = {
        tally.detail: _times(tallies, "rejected", tally.detail) for tally in tallies if tally.metric == "rejected"
    }
    return [
        ReasonStats(offered, count, count / offered, first.workflow, first.version, first.state, reason)
        for reason, count in counts.items()
    ]
