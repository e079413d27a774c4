"""Builds a store of a million runs: python -m benchmarks.big_store PATH|URL [RUNS]. One that has runs is left alone.

It records 125 real runs on two versions, and copies them into each earlier five minutes, with their times, ids and
keys changed. So journals, index and statistics agree, and every run can be shown and replayed.
"""

import asyncio
import re
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from agentcore.store import index
from agentcore.store.store import Store, open_database
from agentcore.store.tallies import ADD, PERIOD_MS
from benchmarks.recording import record

RUNS = 1_000_000

_ORIGINALS = 125
_COPIES_PER_COMMIT = 80
_TIME = re.compile(r"(?<=:)(\d{13})(?=[,}])")


async def build(location, runs=RUNS):
    store = Store(open_database(location))
    try:
        if not await store.fetch("SELECT 1 FROM runs LIMIT 1"):
            await _fill(store, runs // _ORIGINALS)
    finally:
        await store.close()


async def _fill(store, copies):
    with tempfile.TemporaryDirectory() as folder:
        await record(Path(folder, "runs.db"), range(100))
        await record(Path(folder, "runs.db"), range(100, _ORIGINALS), version=2)
        small = Store(open_database(Path(folder, "runs.db")))
        for table in ("workflows", "bindings"):
            rows = await small.fetch(f"SELECT * FROM {table}")
            await store.execute([(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row) for row in rows])
        summaries = await small.summaries(index.RunFilter(), _ORIGINALS, oldest_first=True)
        originals = [(summary, _template(await small.events(summary.id))) for summary in summaries]
        tallies = await small.fetch("SELECT * FROM tallies")
        await small.close()
    for first in range(0, copies, _COPIES_PER_COMMIT):
        runs, journals, counts = [], [], []
        for copy in range(first, min(first + _COPIES_PER_COMMIT, copies)):
            back_ms = (copies - copy) * PERIOD_MS
            counts += [(period - back_ms, *rest) for period, *rest in tallies]
            for number, (summary, (text, times)) in enumerate(originals, copy * _ORIGINALS):
                runs.append(_row(summary, f"run-{number:07}", back_ms))
                journals.append((runs[-1][0], 0, text.format(*[at - back_ms for at in times], nonce=f"{number:020x}")))
        statements = [(index.INSERT, runs), ("INSERT INTO events VALUES (?, ?, ?)", journals), (ADD, counts)]
        await store.database.write(statements, None, True)


def _template(events):
    text = msgspec.json.encode(events).decode()
    times = [int(at) for at in _TIME.findall(text)]
    text = _TIME.sub("@", text).replace("{", "{{").replace("}", "}}")
    return text.replace("@", "{}").replace(events[0].nonce, "{nonce}"), times


def _row(summary, run_id, back_ms):
    times = {name: at - back_ms for name in ("created_at", "updated_at", "wake_at") if (at := getattr(summary, name))}
    return msgspec.structs.astuple(msgspec.structs.replace(summary, id=run_id, **times))[1:]


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    began = time.perf_counter()
    asyncio.run(build(sys.argv[1], *map(int, sys.argv[2:])))
    print(f"The store is ready, after {time.perf_counter() - began:.0f} s.")
