"""`deploy`, `releases`, `promote` and `rollback`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, open_runtime, say, warn
from agentcore.control.releases import MIN_RUNS, Release
from agentcore.spec.durations import format_duration, format_time
from agentcore.store.releases import Change

if TYPE_CHECKING:
    from agentcore.control.deploy import Deployment


def _not_a_file(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and name.lower().endswith((".yaml", ".yml")):
        raise click.UsageError("Give the workflow's `name`, not its file. `agentcore releases` lists the names.")
    return name


_changes = common.options(
    click.argument("name", callback=_not_a_file), common.who_options, common.db_option, common.json_option
)


@click.command()
@click.argument("file")
@click.option("--canary", metavar="PERCENT", help="Give it only this share of new runs, and let workers judge it.")
@click.option("--bake", metavar="TIME", help="How long the canary runs before it may be promoted. [default: 1h]")
@click.option("--min-runs", type=int, metavar="N", help=f"Runs that must end before that. [default: {MIN_RUNS}]")
@click.option("--dry-run", is_flag=True, help="Run the gates and the backtest, and release nothing.")
@common.who_options
@common.model_options
@common.db_option
@common.json_option
@asynchronous
async def deploy(
    file: str, canary: str | None, dry_run: bool, by: str | None, why: str, db: str, as_json: bool, **given: Any
) -> int:
    """Release the version in FILE, if its tools bind and it passes `check`, its scenarios and its NAME.eval.yaml.

    --model and --base-url are for that evaluation. A failed gate exits 1.
    """
    from agentcore.control.deploy import GateError

    terms = {name: value for name in ("bake", "min_runs") if (value := given.pop(name)) is not None}
    if terms and canary is None:
        raise click.UsageError("--bake and --min-runs describe a canary. Give its share with --canary PERCENT.")
    percent = None if canary is None else click.FLOAT(canary.removesuffix("%"))
    async with open_runtime(db, **given) as runtime:
        try:
            deployment = await runtime.deploy(file, canary=percent, dry_run=dry_run, by=by, why=why, **terms)
        except GateError as error:
            deployment = error.deployment
    failed = any(gate.problems for gate in deployment.gates)
    if as_json:
        emit(deployment)
    else:
        _print_deployment(deployment, failed, dry_run)
    return common.FAILED if failed else 0


def _print_deployment(deployment: Deployment, failed: bool, dry_run: bool) -> None:
    from agentcore.cli.backtest import print_backtest

    subject = f"Version {deployment.version} of {deployment.workflow}"
    if deployment.replaces is not None:
        say(f"{subject}, against version {deployment.replaces}:{'' if deployment.differences else ' no difference.'}")
    for difference in deployment.differences:
        say("  " + str(difference).replace("\n", "\n  "))
    for gate in deployment.gates:
        say(f"{'FAILED' if gate.problems else 'passed'}  {gate.name}: {gate.summary}")
        for problem in gate.problems:
            say("        " + problem.replace("\n", "\n          "))
    if deployment.backtest is not None and deployment.backtest.runs:
        print_backtest(deployment.backtest)
    if deployment.change is not None:
        say(_outcome(deployment.change))
    elif failed or dry_run:
        say(f"{subject} {'was not deployed' if failed else 'can be deployed. Nothing was changed'}.")
    else:
        say(f"{subject} is already released in this way.")


@click.command()
@click.argument("name", required=False, callback=_not_a_file)
@common.db_option
@common.json_option
@asynchronous
async def releases(name: str | None, db: str, as_json: bool) -> None:
    """Show each deployed workflow's stable version, how its canary is doing, and who changed what and why."""
    async with open_runtime(db, must_exist=True) as runtime:
        found = await runtime.releases(name)
    for release in found:
        if as_json:
            emit(release)
        else:
            _print_release(release)
    if not found:
        warn("Nothing has been deployed to this store.")


def _print_release(release: Release) -> None:
    say(f"{release.workflow}: version {release.stable} is stable.")
    if (canary := release.canary) is not None:
        say(
            f"  Version {canary.version} has {canary.percent:g}% of new runs, and bakes until {_time(canary.baked_at)}."
        )
        for label, arm in (("canary", canary.own), ("stable", canary.stable)):
            say(f"    {label}: {arm}")
        say(f"    {'' if canary.verdict == 'wait' else f'Due for {canary.verdict} by a worker. '}{canary.why}")
    for change in release.history:
        share = f" at {change.percent:g}%" if change.action == "canary" else ""
        why = f": {common.one_line(change.why)}" if change.why else ""
        say(f"  {_time(change.at)}  {change.action} {change.version}{share}, by {change.by}{why}")


@click.command()
@_changes
@asynchronous
async def promote(name: str, by: str | None, why: str, db: str, as_json: bool) -> None:
    """Make NAME's canary its stable version."""
    async with open_runtime(db, must_exist=True) as runtime:
        change = await runtime.promote(name, by=by, why=why)
    emit(change) if as_json else say(_outcome(change))


@click.command()
@_changes
@asynchronous
async def rollback(name: str, by: str | None, why: str, db: str, as_json: bool) -> None:
    """Withdraw NAME's canary, or else go back one stable version. Runs in flight stay on theirs."""
    async with open_runtime(db, must_exist=True) as runtime:
        change = await runtime.rollback(name, by=by, why=why)
    emit(change) if as_json else say(_outcome(change))


def _outcome(change: Change) -> str:
    subject = f"Version {change.version} of {change.workflow}"
    if change.action == "canary":
        return f"{subject} now gets {change.percent:g}% of new runs, and bakes for {format_duration(change.bake_ms)}."
    if change.action == "rollback":
        return f"{subject} is withdrawn. New runs get version {change.stable}."
    return f"{subject} now gets all new runs."


def _time(at: int) -> str:
    return format_time(at // 1000 * 1000)
