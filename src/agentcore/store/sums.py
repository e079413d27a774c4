"""The tallies, added up in blocks of six hours. A process reads a settled block once, so a month is quick to count."""

from collections import defaultdict
from weakref import WeakKeyDictionary

from agentcore.store.database import Row
from agentcore.store.store import Store
from agentcore.store.tallies import PERIOD_MS

BLOCK_MS = 72 * PERIOD_MS

_KEPT_MS = 32 * 86_400_000
_SUMS = f"""
SELECT period / {BLOCK_MS}, workflow, version, metric, state, source, detail,
    sum(count), sum(tokens), sum(cost_usd), sum(latency_ms)
FROM tallies WHERE period >= ? AND period < ? GROUP BY 1, 2, 3, 4, 5, 6, 7
"""

_settled = WeakKeyDictionary[Store, dict[int, list[Row]]]()


async def summed(store: Store, workflow: str | None, version: str | int | None, since: int, now: int) -> list[Row]:
    """Rows of the tallies' shape, from the period `since` on. Each is stamped with the start of its block."""
    first = -(-max(since, now - _KEPT_MS) // BLOCK_MS) * BLOCK_MS
    end = max(first, (now // BLOCK_MS - 1) * BLOCK_MS)  # a whole block's grace, for slow commits and wrong clocks
    blocks, known = range(first, end, BLOCK_MS), _settled.get(store, {})
    if missing := [block for block in blocks if block not in known]:
        found = defaultdict(list)
        for row in await _read(store, missing[0], missing[-1] + BLOCK_MS):
            found[row[0]].append(row)
        known = _settled.get(store, {}) | known | {block: found[block] for block in missing}
        _settled[store] = {block: rows for block, rows in known.items() if block >= now - _KEPT_MS}
    rows = await _read(store, since, first) + [row for block in blocks for row in known[block]]
    rows += await _read(store, end, 2**62)
    return [row for row in rows if workflow in (None, row[1]) and (version is None or str(version) == row[2])]


async def _read(store: Store, first: int, end: int) -> list[Row]:
    return [
        (int(block) * BLOCK_MS, *key, int(times), int(tokens), float(cost_usd), int(latency_ms))
        for block, *key, times, tokens, cost_usd, latency_ms in await store.scan(_SUMS, (first, end))
    ]
