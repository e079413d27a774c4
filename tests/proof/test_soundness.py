from collections import Counter
from dataclasses import replace

from agentcore.proof.check import check
from tests.generated_workflows import generated
from tests.proof.audit import contradictions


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
