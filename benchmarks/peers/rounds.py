"""Takes the samples: every one in a fresh process, with the systems interleaved so that drift hits them alike."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.peers.measure import ROOT
from benchmarks.peers.systems import SYSTEMS
from benchmarks.peers.workloads import WORKLOADS

_QUIET = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "DO_NOT_TRACK": "1"}


@dataclass(frozen=True)
class Plan:
    systems: Sequence[str]
    workloads: Sequence[str]
    scale: float
    repeats: int
    limit_seconds: float
    folder: Path


@dataclass
class Cell:
    """One system on one workload. A setup that was stopped at the time limit has no samples."""

    by_setup: dict[str, list[dict[str, float]]] = field(default_factory=dict)

    @property
    def setup(self) -> str:
        """The fastest."""
        seconds = {setup: [sample["seconds"] for sample in samples] for setup, samples in self.by_setup.items()}
        return min(seconds, key=lambda setup: median(seconds[setup] or [inf]))

    @property
    def samples(self) -> list[dict[str, float]]:
        return self.by_setup[self.setup]


Results = dict[tuple[str, str], Cell]


def take_samples(plan: Plan) -> Results:
    results: Results = {}
    for workload in plan.workloads:
        for repeat in range(plan.repeats):
            for system in plan.systems if repeat % 2 == 0 else reversed(plan.systems):
                for setup in _setups_to_try(results, system, workload, repeat):
                    by_setup = results.setdefault((system, workload), Cell()).by_setup
                    sample = _sample(plan, system, workload, setup)
                    by_setup[setup] = [*by_setup.get(setup, ()), sample] if sample else []
    return results


def _setups_to_try(results: Results, system: str, workload: str, repeat: int) -> Sequence[str]:
    setups = SYSTEMS[system].setups(WORKLOADS[workload])
    if repeat:
        is_costly = SYSTEMS[system].slow or WORKLOADS[workload].is_long
        return [] if is_costly else [setup for setup in setups if results[system, workload].by_setup[setup]]
    if workload == "crowd" and (system, "concurrent") in results:
        return [results[system, "concurrent"].setup]
    return setups


def _sample(plan: Plan, system: str, workload: str, setup: str) -> dict[str, float] | None:
    print(f"{workload:12} {system:10} {setup:16}", end="", file=sys.stderr, flush=True)
    with TemporaryDirectory(prefix="benchmark-", dir=plan.folder) as folder:
        command = [sys.executable, "-m", "benchmarks.peers.measure", system, workload, folder, str(plan.scale), setup]
        limit_seconds = None if WORKLOADS[workload].stored_runs else plan.limit_seconds  # filling takes a while
        try:
            done = subprocess.run(
                command, cwd=ROOT, env=os.environ | _QUIET, stdout=subprocess.PIPE, timeout=limit_seconds
            )
        except subprocess.TimeoutExpired:
            print("stopped at the time limit", file=sys.stderr)
            return None
    if done.returncode:
        raise SystemExit(f"{system} failed on '{workload}', so nothing was written. Its error is above.")
    sample: dict[str, float] = json.loads(done.stdout)
    print(f"{sample['seconds']:7.2f} s", file=sys.stderr)
    return sample
