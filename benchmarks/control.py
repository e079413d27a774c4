"""The control plane's figures: python -m benchmarks.control [backtest] [canary] [queries] [--store PATH|URL]

`--store` keeps the million-run store for next time. Commands are timed as processes, start-up included.
"""

import argparse
import asyncio
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentcore.control import evidence
from benchmarks import big_store
from benchmarks.recording import order_of, record

RECORDED_RUNS = 10_000
TRIALS = 500
STABLE_RUNS = 1_000
CONTRIBUTIONS = 3

_QUERIES = (
    "stats", "stats --last all", "runs", "runs --status blocked", "runs --older-than 27d",
    # No run matches these, which is the worst case.
    "runs --workflow none", "runs --version 9", "runs --status cancelled", "runs --state none", "runs --edge a>b",
    "runs --cause none", "runs --reason none", "runs --parent none", "runs --newer-than 1ms", "runs --older-than 999d",
)  # fmt: skip


def timed(title, *arguments, repeats=3):
    wall, processor = [], []
    for _ in range(repeats):
        used, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "agentcore", *map(str, arguments)], capture_output=True, text=True)
        wall.append(time.perf_counter() - began)
        processor.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)
        if done.returncode > 1:
            sys.exit(done.stderr)
    print(f"{title}: {statistics.median(wall):.2f} s ({statistics.median(processor):.2f} s of CPU)")
    return done.stdout


def backtest(folder, _):
    db, candidate = folder / "recorded.db", folder / "refund.yaml"
    text = asyncio.run(record(db, range(RECORDED_RUNS)))
    candidate.write_text(text.replace("refundCents > 5000", "refundCents >= 5000"))
    report = json.loads(timed(f"backtest of {RECORDED_RUNS:,} runs", "backtest", candidate, "--db", db, "--json"))
    orders = {f"run-{number}": order_of(number) for number in range(RECORDED_RUNS)}
    affected = {
        name for name, order in orders.items() if order and order["paidCents"] == 5000 and order["ageDays"] <= 30
    }
    named = {divergence["id"] for divergence in report["diverged"]}
    print(f"  {len(named)} of {report['runs']:,} named, {len(affected)} affected, {len(named ^ affected)} mistakes")
    print(f"  {timed('replay', 'replay', '--db', db).splitlines()[-1]}")


def add_run(arm, chance, rejection_rate, stop_rate):
    rejections = sum(chance.random() < rejection_rate for _ in range(CONTRIBUTIONS))
    arm.runs, arm.ended = arm.runs + 1, arm.ended + 1
    arm.contributions, arm.rejections = arm.contributions + CONTRIBUTIONS, arm.rejections + rejections
    for measure, step in zip(evidence.REJECTED, evidence.REJECTION_STEPS, strict=True):
        arm.bad[measure] += rejections >= step
    for measure in (evidence.BLOCKED, evidence.ESCALATED):
        arm.bad[measure] += chance.random() < stop_rate


def rolled_back_after(seed, rejection_rate, runs):
    """How many runs a canary lasts when it is judged after each, or None. 2% of runs block and 2% escalate."""
    chance, canary, stable = random.Random(seed), evidence.Arm(), evidence.Arm()
    for _ in range(STABLE_RUNS):
        add_run(stable, chance, 0.02, 0.02)
    for _ in range(runs):
        add_run(canary, chance, rejection_rate, 0.02)
        if evidence.judge(canary, stable, False, 0).action == "rollback":
            return canary.runs
    return None


def canary(*_):
    for rate, runs in ((0.2, 100), (0.05, 1_000), (0.02, 5_000)):
        lasted = [found for seed in range(TRIALS) if (found := rolled_back_after(seed, rate, runs))]
        median = f", at a median of {statistics.median(lasted):.0f} runs" if lasted else ""
        print(f"a canary at {rate:.0%} against 2%, for {runs:,} runs: rolled back in {len(lasted)} of {TRIALS}{median}")


def queries(folder, store):
    asyncio.run(big_store.build(store := store or folder / "million.db"))
    for query in _QUERIES:
        timed(query, *query.split(), "--db", store)


def main():
    parts = {part.__name__: part for part in (backtest, canary, queries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    parser.add_argument("--store")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.parts or parts:
            parts[name](Path(folder), given.store)


if __name__ == "__main__":
    main()
