"""Holds `check` against the real reducer on generated workflows.

Usage: python -m benchmarks.soundness [COUNT [FIRST]]
"""

import sys
import time
from collections import Counter

from agentcore.proof.check import check
from tests.generated_workflows import generated
from tests.proof.audit import contradictions

RUNS_EACH = 25


def main(count=2_000, first=0):
    results, codes, wrong, slowest = Counter(), Counter(), 0, (0.0, 0)
    for seed in range(first, first + count):
        workflow, began = generated(seed), time.process_time()
        report = check(workflow)
        slowest = max(slowest, (time.process_time() - began, seed))
        results.update(verdict.result for verdict in report.properties)
        codes.update(finding.code for finding in report.findings)
        if contradiction := next(contradictions(workflow, report, RUNS_EACH), None):
            wrong += 1
            print(f"workflow {seed}: {contradiction}", flush=True)
    shares = ", ".join(
        f"{number:,} {result} ({number / results.total():.1%})" for result, number in results.most_common()
    )
    print(f"{count:,} workflows, {RUNS_EACH} random runs of each: {wrong} contradicted")
    print(f"properties: {shares}")
    print(f"findings: {', '.join(f'{number:,} {code}' for code, number in codes.most_common())}")
    print(f"slowest check: {slowest[0]:.1f} s of CPU (workflow {slowest[1]})")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
