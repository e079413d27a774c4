"""One module for each system, which has two names.

`opened(job)` is an async context manager that gives `run(run_id, input)`, sync or async. That returns the run's
`stubs.outcome`; in a chat it takes one turn. `stored_runs(db)` counts the runs that a closed store holds.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.stubs import Stubs
from benchmarks.peers.workloads import Workload

DURABLE_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"


@dataclass(frozen=True)
class System:
    title: str
    package: str
    slow: bool = False
    idles_on_close: bool = False  # it defers no work, but waits out a polling interval, which is not timed

    def setups(self, workload: Workload) -> tuple[str, ...]:
        """The ways to set it up, of which the fastest counts. None if it cannot run this workload."""
        if workload.stored_runs and self.title != "agentcore":
            return ()
        if self.title == "DBOS" and not workload.durable:
            return ()
        if self.title == "Burr" and workload.durable and not workload.sync_stubs:
            return ("sync persister", "async persister")
        return ("",)


SYSTEMS = {
    "agentcore": System("agentcore", "agentcore-fsm"),
    "burr": System("Burr", "apache-burr"),
    "langgraph": System("LangGraph", "langgraph", slow=True),
    "dbos": System("DBOS", "dbos", slow=True, idles_on_close=True),
}


@dataclass(frozen=True)
class Job:
    workload: Workload
    setup: str
    db: Path | None
    stubs: Stubs
    base_url: str | None


def number_from(db: Path, sql: str) -> int:
    with closing(sqlite3.connect(db)) as connection:
        return int(connection.execute(sql).fetchone()[0])
