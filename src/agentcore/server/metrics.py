"""Prometheus metrics. They count the whole store, so every server on one store reports the same figures.

Labels come only from workflow files and from fixed lists: never from a run, a token or a request.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agentcore.runtime.ids import now_ms
from agentcore.store.store import Store

_SUMS = """
SELECT workflow, version, metric, state, detail, sum(count), sum(tokens), sum(cost_usd) FROM tallies
WHERE period >= ? AND period < ? GROUP BY workflow, version, metric, state, detail
"""
_INBOX = """
SELECT workflow, inbox, state, cause, count(*), min(updated_at) FROM runs WHERE inbox IS NOT NULL
GROUP BY workflow, inbox, state, cause
"""
_SETTLED_AFTER_MS = 86_400_000  # a period this old no longer changes, so it is read once

# The name, the help, and the labels that follow `workflow` and `version`.
_FAMILIES = {
    "runs_started": ("Runs started.", ()),
    "runs_ended": ("Runs that finished, escalated or were cancelled.", ("outcome",)),
    "runs_blocked": ("Times that a run was blocked.", ("cause",)),
    "contributions": ("Answers and tool calls offered to the machine, accepted or not.", ("state",)),
    "rejections": ("Answers and tool calls that the machine turned down.", ("state", "reason")),
    "fallbacks": ("Times that fallback values were used.", ("state",)),
    "failovers": ("Times that a model was passed over.", ()),
    "model_tokens": ("Tokens sent to and received from models.", ()),
    "model_cost_dollars": ("What models cost, in US dollars.", ()),
}
_FED_BY = {
    "started": ("runs_started",),
    "ended": ("runs_ended",),
    "blocked": ("runs_blocked",),
    "accepted": ("contributions",),
    "rejected": ("contributions", "rejections"),
    "fallback": ("fallbacks",),
    "failover": ("failovers",),
}

_Totals = dict[tuple[str, ...], float]  # by family and labels


class InboxGroup(NamedTuple):
    workflow: str
    kind: str
    state: str
    cause: str
    runs: int
    since: int


async def inbox_groups(store: Store) -> list[InboxGroup]:
    return [InboxGroup(*row) for row in await store.scan(_INBOX)]


async def inbox_size(store: Store) -> int:
    """Every page shows this, so it reads the inbox's index and no run."""
    return int((await store.scan("SELECT count(*) FROM runs WHERE inbox IS NOT NULL"))[0][0])


class Metrics:
    def __init__(self, store: Store) -> None:
        self.responses = Counter[int]()  # by status, in this process
        self._store = store
        self._settled: _Totals = {}
        self._settled_until = 0
        self._families: list[Metric] = []
        self._one_at_a_time = asyncio.Lock()

    async def text(self) -> bytes:
        async with self._one_at_a_time:
            now = now_ms()
            if (until := now - _SETTLED_AFTER_MS) > self._settled_until:
                await self._add(self._settled, self._settled_until, until)
                self._settled_until = until
            totals = dict(self._settled)
            await self._add(totals, self._settled_until, 2**62)
            self._families = [*_counters(totals), *await self._inbox(now), self._http()]
            return generate_latest(self)

    def collect(self) -> list[Metric]:
        return self._families

    async def _add(self, totals: _Totals, first: int, end: int) -> None:
        rows = await self._store.scan(_SUMS, (first, end))
        for workflow, version, metric, state, detail, count, tokens, cost in rows:
            amounts = {"model_tokens": tokens, "model_cost_dollars": cost}
            amounts |= dict.fromkeys(_FED_BY.get(metric, ()), count)
            for family, amount in amounts.items():
                labels = (state if label == "state" else detail for label in _FAMILIES[family][1])
                key = (family, workflow, version, *labels)
                totals[key] = totals.get(key, 0) + float(amount)

    async def _inbox(self, now: int) -> list[Metric]:
        labels = "workflow", "kind", "state", "cause"
        items = GaugeMetricFamily("agentcore_inbox_items", "Runs that wait for a person.", labels=labels)
        ages = GaugeMetricFamily("agentcore_inbox_oldest_seconds", "How long the oldest has waited.", labels=labels)
        for group in await inbox_groups(self._store):
            items.add_metric(group[:4], group.runs)
            ages.add_metric(group[:4], max(0, now - group.since) / 1000)
        return [items, ages]

    def _http(self) -> Metric:
        family = CounterMetricFamily("agentcore_http_responses", "Responses of this process.", labels=["code"])
        for status, count in sorted(self.responses.items()):
            family.add_metric([str(status)], count)
        return family


def _counters(totals: _Totals) -> Iterator[Metric]:
    for name, (summary, labels) in _FAMILIES.items():
        family = CounterMetricFamily(f"agentcore_{name}", summary, labels=("workflow", "version", *labels))
        for key in sorted(key for key in totals if key[0] == name):
            family.add_metric(key[1:], totals[key])
        yield family
