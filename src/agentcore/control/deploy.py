"""The gates that a version passes before it is released. Nothing skips a failed one."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import Struct

from agentcore.control.backtest import Backtest
from agentcore.control.dataset import plan_file
from agentcore.control.difference import Difference, differences
from agentcore.control.releases import check_notes
from agentcore.errors import InputError, RefusedError, SetupError
from agentcore.proof import report as proof
from agentcore.proof.check import check_family
from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.finding import scenarios_beside
from agentcore.scenarios.suite import Report
from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.workflow import PythonBinding, Workflow
from agentcore.store import releases as stored
from agentcore.store.releases import Change
from agentcore.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from agentcore.control.api import Runtime

BACKTESTED_RUNS = 10_000


class Gate(Struct):
    """It has passed if it has no `problems`."""

    name: str
    summary: str
    problems: list[str] = []


class Deployment(Struct):
    """`differences` and `backtest` are against `replaces`, the stable version. `change` is None if nothing changed."""

    workflow: str
    version: str
    replaces: str | None
    gates: list[Gate] = []
    differences: list[Difference] = []
    backtest: Backtest | None = None
    change: Change | None = None


class GateError(RefusedError):
    """A version failed a gate, and was not deployed."""

    def __init__(self, deployment: Deployment) -> None:
        problems = "\n".join(f"{gate.name}: {problem}" for gate in deployment.gates for problem in gate.problems)
        super().__init__(f"Version {deployment.version} of '{deployment.workflow}' was not deployed.\n{problems}")
        self.deployment = deployment


async def deploy(
    runtime: Runtime,
    workflow: Workflow,
    percent: float | None,
    bake_ms: int,
    min_runs: int,
    dry_run: bool,
    by: str,
    why: str,
) -> Deployment:
    was = await stored.latest(runtime.store, workflow.name)
    _check_terms(workflow, was, percent, min_runs, dry_run)
    check_notes(by, why)
    deployment = Deployment(workflow.name, str(workflow.version), was.stable if was else None)
    gates = deployment.gates
    if was is not None:
        deployment.differences = differences(await runtime.released(workflow.name, was.stable), workflow)
    try:
        await stored.registration(runtime.store, workflow)
    except RefusedError as error:
        gates.append(Gate("version", "the number is taken", [str(error)]))
    reports = await asyncio.to_thread(check_family, workflow)
    gates += [_proofs(proof.Report.of(reports.values())), await asyncio.to_thread(_scenarios, list(reports))]
    if (tools := _python_tools(list(reports))) is not None:
        gates.append(tools)
    if plan_file(workflow).exists() and not any(gate.problems for gate in gates):  # it costs money, so it comes last
        evaluation = await runtime.evaluate(workflow)
        accuracy = ", ".join(f"{name} {score.accuracy:.1%}" for name, score in evaluation.results[0].fields.items())
        gates.append(Gate("eval", f"{evaluation.rows:,} rows, {accuracy}", evaluation.failures))
    if any(gate.problems for gate in gates):
        raise GateError(deployment)
    deployment.backtest = await runtime.backtest(workflow, version=deployment.replaces, limit=BACKTESTED_RUNS)
    if not dry_run:
        change = await runtime.deployed.release(workflow, was, percent, bake_ms, min_runs, by, why)
        deployment.change = None if change is was else change
    return deployment


def _check_terms(workflow: Workflow, was: Change | None, percent: float | None, min_runs: int, dry_run: bool) -> None:
    if percent is not None and not 0 < percent <= 100:
        raise InputError("A canary takes more than 0 and at most 100 percent of new runs.")
    if not 1 <= min_runs <= 10**9:
        raise InputError("A canary must see at least 1 run, and at most a billion, before it is promoted.")
    if was is None and percent is not None:
        raise InputError(f"'{workflow.name}' has no stable version to compare a canary with. Deploy it whole first.")
    if was is not None and was.canary not in (None, str(workflow.version)) and not dry_run:
        raise RefusedError(f"Version {was.canary} of '{workflow.name}' is on trial. Promote it or roll it back first.")


def _proofs(report: proof.Report) -> Gate:
    unproved = [claim for claim in report.properties if claim.result != "proved"]
    problems = [f"{finding.place}: {finding.code}: {finding.message}" for finding in report.errors]
    problems += [f"{claim.place}: '{claim.name}' is {claim.result}. {claim.message}" for claim in unproved]
    return Gate(
        "check", f"{len(report.properties) - len(unproved)} of {len(report.properties)} properties proved", problems
    )


def _python_tools(members: list[Workflow]) -> Gate | None:
    """A version that cannot bind its tools starts no run, so not even a canary's comparison would catch it."""
    count, problems = 0, []
    for member in members:
        own = {name: tool for name, tool in member.tools.items() if isinstance(tool.binding, PythonBinding)}
        count += len(own)
        try:
            Toolbox().bind(replace(member, tools=own), {})
        except SetupError as error:
            problems.append(str(error))
    summary = "some cannot be bound" if problems else f"{count} of {count} Python tools bound"
    return Gate("tools", summary, problems) if count else None


def _scenarios(members: list[Workflow]) -> Gate:
    report = Report()
    try:
        for member in members:
            for path in scenarios_beside(member.folder / member.entry):
                report.run(member, read_scenarios(path, member).scenarios)
    except WorkflowError as error:
        return Gate("scenarios", "they do not fit this version", [str(error)])
    problems = ["\n".join([f"{failure.place}: {failure.name}", *failure.differences]) for failure in report.failures]
    count = len(report.results)
    return Gate(
        "scenarios", f"{count - len(problems)} of {count} passed" if count else "none beside the file", problems
    )
