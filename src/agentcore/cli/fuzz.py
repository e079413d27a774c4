from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentcore.cli.common import FAILED, emit, importing, json_option, say, warn
from agentcore.cli.test import coverage_json, indented, print_coverage

if TYPE_CHECKING:
    from agentcore.scenarios.fuzz import FuzzReport


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--runs", type=click.IntRange(min=1), default=2_000, show_default=True, help="How many runs to make.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same runs.")
@click.option("--save", is_flag=True, help="Write the failures to NAME.fuzz.test.yaml.")
@json_option
def fuzz(file: Path, runs: int, seed: int, save: bool, as_json: bool) -> None:
    """Run a workflow many times against a garbage model, failing tools and stray events.

    A run that a property, a hole or a raising expression blocks is a failure. No model or tool is called.
    """
    with importing():
        from agentcore.scenarios.fuzz import fuzz_file, save_failures

    report = fuzz_file(file, runs, seed)
    if as_json:
        emit(_as_json(report))
    else:
        _print(report, file)
    if save and report.failures:
        warn(f"Wrote {len(report.failures)} scenario(s) to {save_failures(report, file)}.")
    sys.exit(FAILED if report.failures else 0)


def _print(report: FuzzReport, file: Path) -> None:
    from agentcore.core.explain import quote
    from agentcore.scenarios.suite import abridged

    for failure in report.failures:
        say(f"FAILED {failure.scenario.name}")
        given = [f"input: {quote(failure.scenario.input)}"] if failure.scenario.input else []
        say(indented([failure.problem.message, "", *given, *abridged(failure.story)]))
        if failure.problem.kind == "invariant":
            say("  This is a fault in agentcore, not in the workflow. Please report it with the --save file.")
        say(f"  Again: agentcore fuzz {file} --seed {report.seed} --runs {failure.run}\n")
    print_coverage(report.coverage)
    say(f"Endings: {', '.join(f'{ending} {count:,}' for ending, count in report.endings.most_common())}")
    if report.endings["(blocked)"] and not report.failures:
        say("  The blocked runs met a failing model or tool, or a limit, and wait for an operator. That is no failure.")
    say(
        f"{report.runs:,} runs with seed {report.seed}: {report.answers:,} answers, {report.rejections:,} refused,"
        f" {len(report.failures)} failure(s)"
    )


def _as_json(report: FuzzReport) -> dict[str, Any]:
    failures = [
        {**failure.problem._asdict(), "run": failure.run, "scenario": failure.scenario.to_json()}
        for failure in report.failures
    ]
    counts = {"runs": report.runs, "seed": report.seed, "answers": report.answers, "rejections": report.rejections}
    return {**counts, "failures": failures, "endings": dict(report.endings), "coverage": coverage_json(report.coverage)}
