"""What is run, and which figures the table takes from it."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Literal


@dataclass(frozen=True)
class Workload:
    shape: Literal["incident", "triage", "chat"]
    runs: int  # of a chat, its turns
    slow_runs: int  # for LangGraph and DBOS
    at_once: int = 1
    delay_seconds: float = 0
    durable: bool = True
    sync_stubs: bool = False
    over_http: bool = False
    cause_bytes: int = 60
    stored_runs: int = 0

    @property
    def is_long(self) -> bool:
        """Whether one sample is all that there is time for."""
        return self.delay_seconds >= 1 or self.stored_runs > 0

    def scaled(self, scale: float) -> "Workload":
        runs, slow_runs = max(1, round(self.runs * scale)), max(1, round(self.slow_runs * scale))
        at_once = runs if self.at_once == self.runs else self.at_once
        stored_runs = ceil(self.stored_runs * scale)
        return replace(self, runs=runs, slow_runs=slow_runs, at_once=at_once, stored_runs=stored_runs)


WORKLOADS = {
    "memory": Workload("incident", 2_000, 300, durable=False),
    "serial": Workload("incident", 600, 200),
    "concurrent": Workload("incident", 1_000, 1_000, at_once=1_000, delay_seconds=0.05),
    "crowd": Workload("incident", 10_000, 10_000, at_once=10_000, delay_seconds=1),
    "sync-memory": Workload("incident", 1_000, 300, durable=False, sync_stubs=True),
    "sync-serial": Workload("incident", 400, 200, sync_stubs=True),
    "triage": Workload("triage", 600, 200),
    "large": Workload("incident", 100, 100, cause_bytes=200_000),
    "http": Workload("incident", 128, 128, at_once=32, over_http=True),
    "chat": Workload("chat", 2_000, 2_000),
    "big-store": Workload("incident", 600, 0, stored_runs=1_000_000),
}


@dataclass(frozen=True)
class Figure:
    workload: str
    measure: str
    label: str
    unit: str

    @property
    def more_is_better(self) -> bool:
        return self.measure == "runs_per_second"


FIGURES = (
    Figure("memory", "microseconds_per_run", "in memory", "µs per run"),
    Figure("serial", "runs_per_second", "durable, one at a time", "runs/s"),
    Figure("concurrent", "runs_per_second", "durable, 1,000 at once, 50 ms stubs", "runs/s"),
    Figure("crowd", "seconds", "durable, 10,000 at once, 1 s stubs", "seconds"),
    Figure("crowd", "peak_megabytes", "peak memory of those 10,000", "MB"),
    Figure("serial", "bytes_per_run", "on disk", "bytes per run"),
    Figure("sync-memory", "microseconds_per_run", "sync stubs, in memory", "µs per run"),
    Figure("sync-serial", "runs_per_second", "sync stubs, durable, one at a time", "runs/s"),
    Figure("triage", "runs_per_second", "support triage, durable", "runs/s"),
    Figure("large", "runs_per_second", "200 KB context, durable", "runs/s"),
    Figure("http", "runs_per_second", "HTTP provider, durable, 32 at once", "runs/s"),
    Figure("chat", "early_microseconds", "durable chat, first turns", "µs per turn"),
    Figure("chat", "late_microseconds", "durable chat, near turn 2,000", "µs per turn"),
    Figure("big-store", "empty_store_microseconds", "a durable step in a new store", "µs"),
    Figure("big-store", "big_store_microseconds", "the same among a million runs", "µs"),
)
