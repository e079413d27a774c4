"""Notices when a workflow's rejection rate jumps above its own recent baseline, once for each such spike."""

import math
from contextlib import suppress

from agentcore.control.evidence import log_evidence
from agentcore.runtime.ids import now_ms
from agentcore.store import notices
from agentcore.store.database import Conflict, Row
from agentcore.store.store import Store
from agentcore.store.tallies import PERIOD_MS

_BASELINE_MS = 86_400_000
_RECENT_MS = 2 * PERIOD_MS
_LEAST_OFFERED = 30
_CLUSTER = 3  # one hard input is rejected this often by default, and should count once
_PROOF = math.log(100)

_COUNTS = """
SELECT workflow, CASE WHEN period > ? THEN 1 ELSE 0 END,
    sum(CASE WHEN metric = 'rejected' THEN count ELSE 0 END), sum(count)
FROM tallies WHERE period > ? AND metric IN ('accepted', 'rejected') GROUP BY 1, 2
"""
_LAST = "SELECT seq, at, baseline FROM spikes WHERE workflow = ? ORDER BY seq DESC LIMIT 1"
_MARK = "INSERT INTO spikes VALUES (?, ?, ?, ?)"


async def look_for_spikes(store: Store) -> None:
    now = now_ms()
    rows = await store.scan(_COUNTS, (now - _RECENT_MS, now - _BASELINE_MS))
    counts = {(workflow, bool(recent)): (int(rejected), int(offered)) for workflow, recent, rejected, offered in rows}
    for (workflow, recent), (rejected, offered) in counts.items():
        usually_rejected, usually_offered = counts.get((workflow, False), (0, 0))
        if not recent or min(offered, usually_offered) < _LEAST_OFFERED:
            continue
        rate, baseline = rejected / offered, usually_rejected / usually_offered
        seq, since, spike_baseline = next(iter(await store.fetch(_LAST, (workflow,))), (0, 0, 0.0))
        writes: list[tuple[str, Row]] = []
        if seq % 2:
            # It ends well below where it began, so a rate that hovers at the line rings once.
            # After a day, whatever has lasted is the new baseline.
            level = spike_baseline if now - since < _BASELINE_MS else baseline
            if rate <= (level + _line(level)) / 2:
                writes = [(_MARK, (workflow, seq + 1, now, baseline))]
        elif rate >= _line(baseline):
            sample = (count / _CLUSTER for count in (rejected, offered, usually_rejected, usually_offered))
            if log_evidence(*sample) >= _PROOF:
                figures = {"rate": rate, "baseline": baseline, "rejected": rejected, "offered": offered}
                notice = notices.about_workflow("spike", workflow, seq + 1, now, figures)
                writes = [(_MARK, (workflow, seq + 1, now, baseline)), notice]
        if writes:
            with suppress(Conflict):  # another worker saw it first
                await store.execute(writes)


def _line(baseline: float) -> float:
    """Twice the baseline and five points above it, or else half-way from a high one to 100%."""
    return min(max(2 * baseline, baseline + 0.05), (1 + baseline) / 2)
