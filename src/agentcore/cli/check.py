from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agentcore.cli.common import FAILED, emit, importing, json_option, say, warn
from agentcore.cli.test import indented

if TYPE_CHECKING:
    from agentcore.proof.report import Example, Report


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--time-limit",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="For each file.",
)
@click.option("--save", is_flag=True, help="Write the counterexamples to NAME.check.test.yaml.")
@json_option
def check(file: Path, time_limit: int, save: bool, as_json: bool) -> None:
    """Find a workflow's holes and prove its properties, for every valid answer of every source.

    Its child workflows are checked too. No model or tool is called.
    An error, or a property that is not proved, exits 1.
    """
    with importing():
        from agentcore.proof.check import check_family
        from agentcore.proof.report import Report
        from agentcore.scenarios.format import write_generated
        from agentcore.spec.loader import load

    reports = check_family(load(file), time_limit)
    whole = Report.of(reports.values())
    if as_json:
        emit(whole.to_json())
    else:
        _print(whole)
    for workflow, report in reports.items():
        if save and report.counterexamples:
            path = workflow.folder / workflow.entry
            write_generated(
                target := path.with_suffix(".check.test.yaml"), path, report.counterexamples, "check --save"
            )
            warn(f"Wrote {len(report.counterexamples)} scenario(s) to {target}.")
    sys.exit(0 if whole.passed else FAILED)


def _print(report: Report) -> None:
    for finding in report.findings:
        say(f"{finding.place.file}:{finding.line}: {finding.severity}: {finding.code}: {finding.message}")
        if finding.severity == "error":
            _tell(finding.example)
    for verdict in report.properties:
        if verdict.result == "proved":
            say(f"proved: {verdict.name}")
        else:
            say(f"{verdict.place.file}:{verdict.place.line}: {verdict.result}: {verdict.name}: {verdict.message}")
            _tell(verdict.example)
    errors, proved = len(report.errors), sum(verdict.result == "proved" for verdict in report.properties)
    warnings = len(report.findings) - errors
    say(f"{errors} error(s), {warnings} warning(s), {proved} of {len(report.properties)} properties proved")


def _tell(example: Example | None) -> None:
    from agentcore.core.explain import quote
    from agentcore.scenarios.suite import abridged

    if example is not None:
        given = [f"input: {quote(example.scenario.input)}"] if example.scenario.input else []
        say(indented(["", *given, *abridged(example.story), ""]))
