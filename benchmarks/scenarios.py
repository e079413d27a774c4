"""How long `agentcore test` takes on 1,000 scenarios, start-up included, and how fast `fuzz` runs.

The scenarios are random runs of the incident workflow. Usage: python -m benchmarks.scenarios
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import agentcore
from agentcore.demo import INCIDENT_FILE
from agentcore.scenarios.format import write_scenarios
from tests.workflows import random_run

SCENARIOS = 1_000
FUZZ_RUNS = 2_000
REPEATS = 5


def measure(title, *arguments):
    wall, processor = [], []
    for _ in range(REPEATS):
        used, began = processor_seconds(), time.perf_counter()
        subprocess.run([sys.executable, "-m", "agentcore", *map(str, arguments)], check=True, capture_output=True)
        wall.append(time.perf_counter() - began)
        processor.append(processor_seconds() - used)
    print(
        f"{title}: {statistics.median(wall):.2f} s ({statistics.median(processor):.2f} s of CPU), median of {REPEATS}"
    )


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    workflow = agentcore.load(INCIDENT_FILE)
    runs = [random_run(workflow, seed) for seed in range(SCENARIOS)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "many.test.yaml")
        write_scenarios(path, INCIDENT_FILE, [run.scenario(f"run {number}") for number, run in enumerate(runs)])
        measure(f"test, {SCENARIOS:,} scenarios with {sum(len(run.given) for run in runs):,} answers", "test", path)
    measure(f"fuzz, {FUZZ_RUNS:,} runs", "fuzz", INCIDENT_FILE, "--runs", FUZZ_RUNS)


if __name__ == "__main__":
    main()
