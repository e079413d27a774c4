import time
from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, emit, one_line, open_runtime, say, warn
from agentcore.cli.rows import row_options
from agentcore.cli.scripts import script_options
from agentcore.cli.stats import print_table
from agentcore.control.evaluate import Progress
from agentcore.control.scoring import Evaluation, Result
from agentcore.spec.yamltext import parse_yaml, read_text

_PROGRESS_SECONDS = 10
_FAULTS_SHOWN = 10
_LINES_SHOWN = 5
_SHARE = click.FloatRange(0, 1)


@click.command("eval")
@click.argument("file", metavar="FILE|NAME")
@click.argument("data", required=False)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="FIELD=COLUMN",
    help="This column holds the right value of a field, or of `state`. [default: columns named so]",
)
@click.option(
    "--map", "map_file", metavar="FILE", help="YAML that says what the data's labels mean: {FIELD: {THEIRS: OURS}}."
)
@click.option("--model", "models", multiple=True, metavar="PROVIDER:NAME", help="Repeat it to compare models.")
@click.option("--base-url", metavar="URL", help="Where the model is served.")
@click.option("--against", multiple=True, metavar="FILE|NAME", help="Measure this version too, side by side.")
@script_options
@click.option("--limit", type=int, metavar="N", help="Only N rows, spread evenly over the file.")
@click.option("--repeat", type=int, metavar="K", help="Run each row K times, for pass^K. [default: 1]")
@row_options
@click.option("--min-accuracy", type=_SHARE, metavar="SHARE", help="Fail if any label's accuracy is below this.")
@click.option("--min-pass", type=_SHARE, metavar="SHARE", help="Fail if pass^K is below this.")
@click.option("--max-rejection-rate", type=_SHARE, metavar="SHARE", help="Fail above this.")
@click.option("--max-too-tight", type=_SHARE, metavar="SHARE", help="Of runs with a right answer refused or misrouted.")
@click.option("--max-too-loose", type=_SHARE, metavar="SHARE", help="Of runs with a wrong answer let through.")
@click.option("--max-cost-usd", type=float, metavar="USD", help="Fail if a run costs more on average.")
@common.db_option
@common.json_option
@asynchronous
async def evaluate(
    file: str,
    data: str | None,
    labels: tuple[str, ...],
    map_file: str | None,
    base_url: str | None,
    db: str,
    as_json: bool,
    **plan: Any,
) -> int:
    """Run each row of DATA through real models, with every tool scripted, and score the results against its labels.

    Without DATA, the NAME.eval.yaml beside the workflow describes the evaluation. A missed threshold exits 1.
    """
    plan["labels"] = {name: column or name for name, _, column in (label.partition("=") for label in labels)}
    plan["map"] = map_file and parse_yaml(read_text(map_file), map_file).value
    if click.get_current_context().get_parameter_source("concurrency") is click.core.ParameterSource.DEFAULT:
        del plan["concurrency"]
    async with open_runtime(db, base_url=base_url, notify_url="") as runtime:
        evaluation = await runtime.evaluate(file, data, progress=_now_and_then(), **plan)
    if as_json:
        emit(evaluation)
    else:
        _print_summary(evaluation)
        for result in evaluation.results:
            _print_details(result, titled=len(evaluation.results) > 1)
    for failure in evaluation.failures:
        warn(failure)
    return common.FAILED if evaluation.failures else 0


def _now_and_then() -> Progress:
    told_at = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() - told_at >= _PROGRESS_SECONDS:
            told_at = time.monotonic()
            warn(f"{done:,} of {total:,} runs are done.")

    return tell


def _print_summary(evaluation: Evaluation) -> None:
    def figures(result: Result) -> dict[str, object]:
        return {
            "version": result.version,
            **{
                f"accuracy of {name}": f"{s.accuracy:.1%} ({s.correct:,}/{s.labelled:,})"
                for name, s in result.fields.items()
            },
            f"pass^{evaluation.repeat}": f"{result.pass_k:.1%}",
            "rejection rate": f"{result.rejection_rate:.1%}",
            "fallbacks": result.fallbacks,
            "guards too tight": f"{result.too_tight:.1%}",
            "guards too loose": f"{result.too_loose:.1%}",
            "tokens per run": round(result.tokens / result.trials),
            "cost per run": f"${result.cost_usd / result.trials:.4f}",
            "latency, median": f"{result.median_ms:,} ms",
            "latency, p95": f"{result.p95_ms:,} ms",
        }

    columns = [figures(result) for result in evaluation.results]
    times = "once" if evaluation.repeat == 1 else f"{evaluation.repeat} times"
    say(f"{evaluation.rows:,} labelled rows, each run {times}.")
    rows = [(name, *(column.get(name, "-") for column in columns)) for name in columns[0]]
    print_table(("model", *(result.model for result in evaluation.results)), rows)


def _print_details(result: Result, titled: bool) -> None:
    if titled:
        say(f"\nVersion {result.version} with {result.model}")
    for name, score in result.fields.items():
        given = sorted({value for row in score.confusion.values() for value in row})
        rows = [(right, *(row.get(value, 0) for value in given)) for right, row in score.confusion.items()]
        print_table((f"{name}: right ↓ got →", *given), rows)
    if result.faults or result.stopped:
        say()
    for fault in result.faults[:_FAULTS_SHOWN]:
        lines = ", ".join(map(str, fault.lines[:_LINES_SHOWN])) + (", …" if len(fault.lines) > _LINES_SHOWN else "")
        verdict = "Too loose" if fault.kind == "let through" else "Too tight"
        say(f"{verdict}: {fault.trials:,} {fault.kind} in {fault.state}: {one_line(fault.reason)} (lines {lines})")
    for reason, count in list(result.stopped.items())[:_FAULTS_SHOWN]:
        say(f"{count:,} blocked {one_line(reason)}")
