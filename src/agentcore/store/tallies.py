"""Counts of what runs did, by five-minute period, so that statistics never read the journal.

| metric   | state            | source                     | detail               |
|----------|------------------|----------------------------|----------------------|
| accepted | where            | a model, or a kind (below) |                      |
| rejected | where            | likewise                   | the kind of reason   |
| fallback | where            |                            |                      |
| proposed | where            | the model                  |                      |
| failover | where            | the model passed over      |                      |
| moved    | from             |                            | to                   |
| blocked  | where            |                            | the cause            |
| started  | the first state  |                            |                      |
| ended    | the last state   |                            | finished, escalated or cancelled |

A source that is no model is `(tool)`, `(person)`, `(event)` or `(child)`. Tokens, cost and latency stand with the
model call that they belong to; the latency of `ended` is the run's age. A run is counted when its driver lets go.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from agentcore.core import events as e
from agentcore.core.outcomes import Usage
from agentcore.core.run import Run
from agentcore.spec.workflow import Workflow
from agentcore.store.database import Row

PERIOD_MS = 300_000
ADD = """
INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (period, workflow, version, metric, state, source, detail) DO UPDATE SET
    count = tallies.count + excluded.count, tokens = tallies.tokens + excluded.tokens,
    cost_usd = tallies.cost_usd + excluded.cost_usd, latency_ms = tallies.latency_ms + excluded.latency_ms
"""

Scope = tuple[int, str, str]  # period, workflow, version
Key = tuple[str, str, str, str]  # metric, state, source, detail


class Tally(Struct, gc=False):
    """What a run has done since it was last counted. It is far smaller than the events that say so."""

    counted: int = 0  # the run's events before these
    state: str = ""
    proposers: dict[str, str] = {}  # for each request with calls that have no verdict yet, the model that asked
    keys: list[Key] = []
    amounts: list[tuple[Key, int, float, int]] = []

    @classmethod
    def after(cls, run: Run) -> "Tally":
        return cls(run.seq, run.state, {it.id: it.proposer for it in run.questions.values() if it.proposed})

    def add(self, run: Run, events: Iterable[e.Event]) -> None:
        """`run` has these events folded in."""
        keys, state, proposers = self.keys, self.state, self.proposers
        for event in events:
            if type(event) is e.Asked or type(event) is e.Called:
                continue  # the commonest, and they count for nothing
            if type(event) is e.Moved:
                keys.append(_shared("moved", state, "", event.to))
                state = event.to
            elif type(event) is e.Contributed:
                if event.via == "fallback":
                    keys.append(("fallback", state, "", ""))
                else:
                    keys.append(_shared("accepted", state, "(tool)" if event.key else _giver(event), ""))
                if event.usage:
                    self._charge(event.usage)
            elif type(event) is e.Started:
                keys.append(("started", state := event.state, "", ""))
            elif type(event) is e.Finished or type(event) is e.Cancelled:
                how = "cancelled" if isinstance(event, e.Cancelled) else "escalated" if event.escalated else "finished"
                keys.append(("ended", state, "", how))
                self.amounts.append((keys[-1], 0, 0.0, run.now - run.started_at))
            elif type(event) is e.Rejected:
                giver = "(tool)" if event.key else event.by or "(event)"
                source = proposers.get(event.request, "(tool)") if event.tool else giver
                keys.append(("rejected", state, source, event.kind))
                if event.usage:
                    self._charge(event.usage)
            elif type(event) is e.Proposed:
                proposers[event.request] = event.by
                keys.append(("proposed", state, event.by, ""))
                if event.usage:
                    self._charge(event.usage)
            elif type(event) is e.Returned:
                keys.append(("accepted", state, proposers.get(event.request, "(tool)"), ""))
            elif type(event) is e.Blocked:
                keys.append(("blocked", state, "", event.cause))
            elif type(event) is e.Migrated:
                state = event.state
        self.state = state

    def _charge(self, usage: Usage) -> None:
        key = self.keys[-1]
        self.amounts.append((key, usage.input_tokens + usage.output_tokens, usage.cost_usd, usage.latency_ms))
        for model, _ in usage.failovers:
            self.keys.append(("failover", key[1], model, ""))


@lru_cache(maxsize=4_096)
def _shared(metric: str, state: str, source: str, detail: str) -> Key:
    """One copy of a common key for all the runs under way."""
    return metric, state, source, detail


def scope_of(workflow: Workflow, run: Run) -> Scope:
    return run.now - run.now % PERIOD_MS, workflow.name, str(workflow.version)


def _giver(event: e.Contributed) -> str:
    if event.via:
        return f"({event.via})"
    return event.by if event.at else "(person)" if event.by else "(child)"


def rows(tallies: Sequence[tuple[Scope, Tally]]) -> list[Row]:
    counts: dict[Scope, Counter[Key]] = {}
    sums: dict[tuple[Scope, Key], tuple[int, float, int]] = {}
    for scope, tally in tallies:
        (counts.get(scope) or counts.setdefault(scope, Counter())).update(tally.keys)
        for key, tokens, cost_usd, latency_ms in tally.amounts:
            old = sums.get((scope, key), (0, 0.0, 0))
            sums[scope, key] = old[0] + tokens, old[1] + cost_usd, old[2] + latency_ms
    # Sorted, so that two transactions take their row locks in the same order.
    return sorted(
        (*scope, *key, count, *sums.get((scope, key), (0, 0.0, 0)))
        for scope, counter in counts.items()
        for key, count in counter.items()
    )
