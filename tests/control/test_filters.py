"""Filters that an index answers: they find the right runs, and never read the rest."""

import pytest

import agentcore
from agentcore.control.stats import _RESTING
from agentcore.server.metrics import _INBOX
from agentcore.store import index
from benchmarks.recording import record


async def plan(sql, parameters=()):
    async with agentcore.Runtime() as runtime:
        return (await runtime.store.fetch(f"EXPLAIN QUERY PLAN {sql}", tuple(parameters)))[0][-1]


@pytest.mark.parametrize(
    "given",
    [{name: "x"} for name in ("parent", "role", "cause", "reason")]
    + [{"status": status} for status in ("waiting", "blocked", "cancelled")]
    + [{"inbox": "any"}],
    ids=str,
)
async def test_a_filter_for_the_few_uses_an_index(given):
    condition, parameters = index.where(index.RunFilter(**given))
    assert "INDEX" in await plan(f"{index.SELECT} WHERE {condition} ORDER BY number DESC LIMIT 50", parameters)


@pytest.mark.parametrize("sql", [_INBOX, _RESTING], ids=["inbox", "resting"])
async def test_counting_what_waits_reads_no_run(sql):
    assert "COVERING INDEX" in await plan(sql)


async def test_a_filter_finds_what_reading_every_run_would(tmp_path):
    await record(tmp_path / "runs.db", range(100))
    async with agentcore.Runtime(tmp_path / "runs.db") as runtime:
        every = await runtime.runs()
        for name, value, count in [
            ("cause", "effect", 1),
            ("cause", "", 99),
            ("parent", "", 100),
            ("workflow", "refund", 100),
            ("workflow", "other", 0),
            ("version", 1, 100),
            ("version", 2, 0),
        ]:
            found = await runtime.runs(**{name: value})
            assert (found, len(found)) == ([run for run in every if getattr(run, name) == str(value)], count)
        assert await runtime.runs(role="finance") == [run for run in every if run.inbox == "question"] != []
