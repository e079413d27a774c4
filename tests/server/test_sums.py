import pytest

from agentcore.store.sums import BLOCK_MS, summed
from agentcore.store.tallies import ADD, PERIOD_MS

DAY_MS = 86_400_000


@pytest.mark.parametrize("any_site", ["sqlite", "postgres"], indirect=True)
async def test_kept_blocks_add_up_to_the_tallies_as_time_passes(any_site):
    store, periods = any_site.runtime.store, []
    for now in range(1_000 * BLOCK_MS + PERIOD_MS, 1_000 * BLOCK_MS + 50 * DAY_MS, 1_301 * PERIOD_MS):
        new = range(periods[-1] + PERIOD_MS if periods else now - 40 * DAY_MS, now, 29 * PERIOD_MS)
        periods += new
        await store.execute(
            [(ADD, (at, name, "1", "accepted", "s", "m", "", 1, 2, 0.5, 3)) for at in new for name in "ab"]
        )
        for since in (now - PERIOD_MS, now - DAY_MS, now - 30 * DAY_MS, 0):
            rows, count = await summed(store, "a", 1, since, now), sum(at >= since for at in periods)
            assert [sum(row[column] for row in rows) for column in range(7, 11)] == [
                count,
                2 * count,
                count / 2,
                3 * count,
            ]
