from agentcore.proof.check import check
from tests.proof.audit import contradictions
from tests.workflows import workflow


def checked(body, folder="."):
    """The report on a small workflow, held against a few real runs."""
    loaded = workflow(body, folder)
    report = check(loaded, time_limit_seconds=600)
    assert list(contradictions(loaded, report, runs=10)) == []
    return report


def codes(report):
    return [finding.code for finding in report.findings]


def results(report):
    return [verdict.result for verdict in report.properties]


def expected(result):
    return result.example.scenario.expect
