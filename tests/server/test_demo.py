import time

import agentcore
from agentcore.server import demo

MINUTE_NS = 60 * 10**9


async def test_the_demo_leaves_no_gap_in_its_chart_when_it_starts_late_in_a_quarter_hour(tmp_path, monkeypatch):
    real_ns, models = time.time_ns, demo._Models()
    ahead_ns = (13 * MINUTE_NS - real_ns()) % (15 * MINUTE_NS)
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + ahead_ns)
    async with agentcore.Runtime(tmp_path / "runs.db", model=models.clients, notify_url="") as runtime:
        await demo._fill(runtime, models)
        assert len(await runtime.trend()) >= 95
