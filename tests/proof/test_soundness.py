from collections import Counter
from dataclasses import replace

from agentcore.proof.check import check
from agentcore.proof.generate import cover
from agentcore.scenarios.suite import run_scenarios
from tests.generated_workflows import generated
from tests.proof.audit import contradictions
from tests.workflows import random_run


def test_no_run_contradicts_a_report_on_a_generated_workflow():
    results = Counter()
    for seed in range(80):
        workflow = generated(seed)
        report = check(workflow, time_limit_seconds=600)
        results.update(verdict.result for verdict in report.properties)
        assert list(contradictions(workflow, report, runs=12)) == [], f"workflow {seed}"
    assert min(results["proved"], results["refuted"]) > results.total() / 4
    assert results["unknown"] < results.total() / 10


def test_the_audit_notices_a_false_proof():
    noticed = 0
    for seed in range(10):
        report = check(workflow := generated(seed), time_limit_seconds=600)
        report.properties = [replace(verdict, result="proved") for verdict in report.properties]
        noticed += any("was proved, and is broken" in it for it in contradictions(workflow, report, runs=12))
    assert noticed >= 4


def test_covering_scenarios_pass_and_take_nearly_every_edge_that_a_random_run_does():
    missed = taken = 0
    for seed in range(100, 130):
        workflow = generated(seed)
        report = run_scenarios(workflow, cover(workflow, time_limit_seconds=600))
        assert report.passed, f"workflow {seed}"
        walked = {it for number in range(10) for it in random_run(workflow, number).edges}
        taken += len(walked)
        missed += sum((state, edge.index) in walked for state, edge in report.coverage[0].uncovered)
    assert missed <= taken / 20
