"""Takes the samples: every one in a fresh process, with the systems interleaved so that drift hits them alike."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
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
    """One system on one workload."""

    setup: str = ""
    samples: list[dict[str, float]] = field(default_factory=list)
    timed_out: bool = False


Results = dict[tuple[str, str], Cell]


def take_samples(plan: Plan) -> Results:
    results: Results = defaultdict(Cell)
    for workload in plan.workloads:
        for repeat in range(plan.repeats):
            for system in plan.systems if repeat % 2 == 0 else reversed(plan.systems):
                if setups := _setups_to_try(results, system, workload, repeat):
                    _add_fastest(plan, results[system, workload], system, workload, setups)
    return dict(results)


def _setups_to_try(results: Results, system: str, workload: str, repeat: int) -> Sequence[str]:
    setups = SYSTEMS[system].setups(WORKLOADS[workload])
    is_costly = SYSTEMS[system].slow or (workload == "crowd" and system != "agentcore")
    if repeat and setups:
        return () if is_costly or results[system, workload].timed_out else (results[system, workload].setup,)
    if workload == "crowd" and (system, "concurrent") in results:
        return (results[system, "concurrent"].setup,)
    return setups


def _add_fastest(plan: Plan, cell: Cell, system: str, workload: str, setups: Sequence[str]) -> None:
    tried = {setup: sample for setup in setups if (sample := _sample(plan, system, workload, setup))}
    cell.timed_out = not tried
    if tried:
        cell.setup = min(tried, key=lambda setup: tried[setup]["seconds"])
        cell.samples.append(tried[cell.setup])


def _sample(plan: Plan, system: str, workload: str, setup: str) -> dict[str, float] | None:
    print(f"{workload:12} {system:10} {setup:16}", end="", file=sys.stderr, flush=True)
    with TemporaryDirectory(prefix="benchmark-", dir=plan.folder) as folder:
        command = [sys.executable, "-m", "benchmarks.peers.measure", system, workload, folder, str(plan.scale), setup]
        try:
            done = subprocess.run(
                command, cwd=ROOT, env=os.environ | _QUIET, stdout=subprocess.PIPE, timeout=plan.limit_seconds
            )
        except subprocess.TimeoutExpired:
            print("stopped at the time limit", file=sys.stderr)
            return None
    if done.returncode:
        raise SystemExit(f"{system} failed on '{workload}', so nothing was written. Its error is above.")
    sample: dict[str, float] = json.loads(done.stdout)
    print(f"{sample['seconds']:7.2f} s", file=sys.stderr)
    return sample
