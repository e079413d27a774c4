"""One system on one workload, in this process. Prints its measures as JSON.

python -m benchmarks.peers.measure SYSTEM WORKLOAD FOLDER [SCALE [SETUP]]
"""

import asyncio
import json
import resource
import sqlite3
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from inspect import iscoroutinefunction
from pathlib import Path
from statistics import mean, median
from typing import Any
from unittest.mock import patch

from benchmarks.peers.filling import fill
from benchmarks.peers.stubs import Stubs, expected, given
from benchmarks.peers.systems import SYSTEMS, Job, number_from
from benchmarks.peers.workloads import WORKLOADS, Workload

ROOT = Path(__file__).parents[2]
WARM_UP_RUNS = 20

_STUB_CALLS = {"incident": 7, "triage": 3, "chat": 1}
_HTTP_CALLS = 3
_STORE_ROUNDS = 5
_SYNCHRONOUS_FULL = 2
_SIZE_SQL = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


async def measure(system: str, workload: Workload, folder: Path, setup: str = "") -> dict[str, float]:
    """Raises AssertionError if a result, the number of calls, the store's settings or its contents are wrong."""
    if not workload.stored_runs:
        return await _timed(system, workload, folder / "runs.db" if workload.durable else None, setup)
    big = folder / "runs.db"
    await _timed(system, workload, big, setup)
    fill(big, workload.stored_runs)
    in_empty, in_big = [], []
    for number in range(_STORE_ROUNDS):
        in_empty.append((await _timed(system, workload, folder / f"empty-{number}.db", setup))["seconds"])
        in_big.append((await _timed(system, workload, big, setup))["seconds"])
    steps = workload.runs * _STUB_CALLS[workload.shape]
    return {
        "seconds": sum(in_empty + in_big),
        "empty_store_microseconds": median(in_empty) / steps * 1e6,
        "big_store_microseconds": median(in_big) / steps * 1e6,
    }


async def _timed(system: str, workload: Workload, db: Path | None, setup: str) -> dict[str, float]:
    module = import_module(f"benchmarks.peers.systems.on_{system}")
    runs = workload.slow_runs if SYSTEMS[system].slow else workload.runs
    stubs = Stubs(workload.cause_bytes, workload.sync_stubs)
    warm_up_ids, run_ids = _ids(workload, WARM_UP_RUNS), _ids(workload, runs)

    with _provider() if workload.over_http else nullcontext() as base_url, _connections_seen() as connections:
        async with module.opened(Job(workload, setup, db, stubs, base_url)) as run:
            await _drive(run, workload, warm_up_ids, 1)
            if db:
                _require_durable(connections)
            bytes_before = number_from(db, _SIZE_SQL) if db else 0
            stubs.delay_seconds, stubs.calls = workload.delay_seconds, 0
            began = time.perf_counter()
            durations = await _drive(run, workload, run_ids, workload.at_once)
            finished = time.perf_counter()
        seconds = (finished if SYSTEMS[system].idles_on_close else time.perf_counter()) - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    _require("stub calls", stubs.calls, runs * (_STUB_CALLS[workload.shape] - _HTTP_CALLS * workload.over_http))
    if db and not workload.stored_runs:
        _require("stored runs", await module.stored_runs(db), len({*warm_up_ids, *run_ids}))
    twentieth = max(1, runs // 20)
    return {
        "seconds": seconds,
        "runs_per_second": runs / seconds,
        "microseconds_per_run": seconds / runs * 1e6,
        "early_microseconds": mean(durations[1 : twentieth + 1] or durations) * 1e6,
        "late_microseconds": mean(durations[-twentieth:]) * 1e6,
        "peak_megabytes": peak / 1e6 * (1 if sys.platform == "darwin" else 1024),
        "bytes_per_run": (number_from(db, _SIZE_SQL) - bytes_before) / runs if db else 0,
    }


def _ids(workload: Workload, count: int) -> list[str | None]:
    if not workload.durable:
        return [None] * count
    ids: list[str | None] = [str(uuid.uuid4()) for _ in range(count)]
    return ids[:1] * count if workload.shape == "chat" else ids


async def _drive(run: Callable[..., Any], workload: Workload, ids: Sequence[str | None], at_once: int) -> list[float]:
    shape, waiting, durations = workload.shape, enumerate(ids), []

    def finish(number: int, result: list[Any], began: float) -> None:
        durations.append(time.perf_counter() - began)
        _require("result", result, expected(shape, number, workload.cause_bytes))

    def blocking() -> None:
        for number, run_id in waiting:
            began = time.perf_counter()
            finish(number, run(run_id, given(shape, number)), began)

    async def awaiting() -> None:
        for number, run_id in waiting:
            began = time.perf_counter()
            finish(number, await run(run_id, given(shape, number)), began)

    if iscoroutinefunction(run):
        await asyncio.gather(*(awaiting() for _ in range(at_once)))
    else:
        await asyncio.to_thread(blocking)  # a sync API expects a thread with no event loop
    return durations


def _require(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"Wrong {what}: expected {wanted!r}, found {found!r}.")


@contextmanager
def _connections_seen() -> Iterator[list[sqlite3.Connection]]:
    """`synchronous` belongs to a connection, so it has to be read from those that the system itself opens."""
    seen, connect = [], sqlite3.connect

    def noting(*arguments: Any, **options: Any) -> sqlite3.Connection:
        seen.append(connection := connect(*arguments, **options | {"check_same_thread": False}))
        return connection

    with patch("sqlite3.connect", noting), patch("sqlite3.dbapi2.connect", noting):
        yield seen


def _require_durable(connections: list[sqlite3.Connection]) -> None:
    settings = set()
    for connection in connections:
        with suppress(sqlite3.ProgrammingError):  # it is closed
            settings.update(connection.execute("SELECT * FROM pragma_journal_mode, pragma_synchronous").fetchall())
    _require("journal mode and synchronous", settings, {("wal", _SYNCHRONOUS_FULL)})


@contextmanager
def _provider() -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.peers.provider"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout is not None
        yield server.stdout.readline().strip()


def _main(system: str, workload: str, folder: str, scale: str = "1", setup: str = "") -> None:
    print(json.dumps(asyncio.run(measure(system, WORKLOADS[workload].scaled(float(scale)), Path(folder), setup))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
