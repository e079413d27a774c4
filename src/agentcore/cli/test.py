from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agentcore.cli.common import FAILED, emit, importing, json_option, say, warn

if TYPE_CHECKING:
    from agentcore.scenarios.suite import Coverage, Report

_LISTED_EDGES = 40


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option("--min-coverage", type=click.FloatRange(0, 100), metavar="PERCENT", help="Fail below this edge coverage.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write JUnit XML here.")
@click.option("--generate", is_flag=True, help="First write NAME.generated.test.yaml, to cover every edge.")
@json_option
def test(
    paths: tuple[Path, ...], min_coverage: float | None, junit: Path | None, generate: bool, as_json: bool
) -> None:
    """Run scenario files in simulated time. No model or tool is called.

    A PATH is a scenario file, a folder to search for *.test.yaml, or a workflow, for the scenarios beside it.
    The default is the current folder.
    """
    with importing():
        from agentcore.scenarios.suite import run_files

    paths = paths or (Path(),)
    report = run_files([*paths, *(_generate(paths) if generate else ())])
    if junit is not None:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(report.junit())
    thin = [coverage for coverage in report.coverage if coverage.percent < (min_coverage or 0)]
    if as_json:
        emit({**_as_json(report), "ok": report.passed and not thin})
    else:
        _print(report)
    for coverage in thin:
        warn(f"The edge coverage of {coverage.workflow.name} is below the minimum of {min_coverage:g}%.")
    sys.exit(FAILED if thin or not report.passed else 0)


def _generate(paths: tuple[Path, ...]) -> list[Path]:
    from agentcore.proof.generate import cover
    from agentcore.scenarios.finding import find_workflow_files
    from agentcore.scenarios.format import write_generated
    from agentcore.spec.loader import load

    written = []
    for path in find_workflow_files(paths):
        scenarios, target = cover(load(path)), path.with_suffix(".generated.test.yaml")
        write_generated(target, path, scenarios, "test --generate")
        warn(f"Wrote {len(scenarios)} scenario(s) to {target}.")
        written.append(target)
    return written


def _print(report: Report) -> None:
    for result in report.failures:
        say(f"FAILED {result.place.file}:{result.place.line}: {result.name}")
        say(indented(result.explanation().split("\n")) + "\n")
    for coverage in report.coverage:
        print_coverage(coverage)
    say(f"{len(report.results) - len(report.failures)} passed, {len(report.failures)} failed")


def indented(lines: list[str]) -> str:
    return "\n".join(f"  {line}".rstrip() for line in lines)


def print_coverage(coverage: Coverage) -> None:
    missed, total = coverage.uncovered, coverage.total
    say(f"{coverage.workflow.name}: {total - len(missed)} of {total} edges covered ({int(coverage.percent)}%)")
    for state, edge in missed[:_LISTED_EDGES]:
        when = {"timeout": "on its timeout", "on": f"on the event {edge.event}", "error": "on an error"}.get(edge.kind)
        when = when or " && ".join(" ".join(guard.text.split()) for guard in edge.guards)
        say(
            f"  not taken: {edge.place.file}:{edge.place.line}: {state} → {edge.to_state}{f' ({when})' if when else ''}"
        )
    if len(missed) > _LISTED_EDGES:
        say(f"  ... and {len(missed) - _LISTED_EDGES} more, which --json lists.")


def coverage_json(coverage: Coverage) -> dict[str, Any]:
    uncovered = [
        {"state": state, "to": edge.to_state, "kind": edge.kind, "file": edge.place.file, "line": edge.place.line}
        for state, edge in coverage.uncovered
    ]
    name = coverage.workflow.name
    return {"workflow": name, "edges": coverage.total, "percent": coverage.percent, "uncovered": uncovered}


def _as_json(report: Report) -> dict[str, Any]:
    scenarios = [
        {"name": r.name, "file": r.place.file, "line": r.place.line, "passed": r.passed, "differences": r.differences}
        for r in report.results
    ]
    return {
        "passed": len(report.results) - len(report.failures),
        "failed": len(report.failures),
        "scenarios": scenarios,
        "coverage": list(map(coverage_json, report.coverage)),
    }
