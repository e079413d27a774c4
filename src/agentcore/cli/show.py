import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from agentcore.cli import common
from agentcore.cli.common import asynchronous, console, emit, open_runtime, say, warn
from agentcore.cli.prompts import exchanges
from agentcore.cli.standing import next_steps, print_standing
from agentcore.cli.trace import print_line, print_text
from agentcore.core.events import Event, Migrated, Started
from agentcore.core.explain import Entry, quote, timeline
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.views import Run
from agentcore.spec.durations import format_time
from agentcore.spec.workflow import Workflow


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--prompts", is_flag=True, help="What each model was shown, and what it said.")
@click.option("--events", is_flag=True, help="The journal, one event a line.")
@click.option("--as-test", is_flag=True, help="A scenario file that goes as this run went.")
@common.db_option
@common.json_option
@asynchronous
async def show(run_id: str, prompts: bool, events: bool, as_test: bool, db: str, as_json: bool) -> None:
    """Tell one run's story: each value, call and refusal, and why each edge fired or did not."""
    if prompts + events + as_test > 1:
        raise click.UsageError("Give only one of --prompts, --events and --as-test.")
    async with open_runtime(db, must_exist=True) as runtime:
        if events:
            for event in await runtime.events(run_id):
                emit(event)
            return
        run, journal = await runtime.get(run_id), await runtime.store.events(run_id)
        workflows = await _versions(runtime, journal)
        if as_test:
            _print_test(run, journal, as_json)
        elif prompts:
            _print_exchanges(list(exchanges(workflows, run_id, journal)), as_json)
        elif as_json:
            story = [_plain(entry) for entry in timeline(workflows, run_id, journal)]
            spent = {"rejections": run.rejections, "tokens": run.tokens, "cost_usd": run.cost_usd}
            emit({**run.to_json(), "workflow": run.workflow.name, "input": run.input, **spent, "story": story})
        else:
            _print_story(run, timeline(workflows, run_id, journal))
            for step in await next_steps(runtime, run, db) if run.status != "running" else ():
                say(step)


async def _versions(runtime: Runtime, journal: Sequence[Event]) -> Mapping[str, Workflow]:
    versions = {}
    for event in journal:
        if isinstance(event, Started | Migrated):
            binding = event.origin.binding if isinstance(event, Started) else event.binding
            versions[event.workflow] = await runtime.setups.workflow(binding)
    return versions


def _plain(entry: Entry) -> dict[str, Any]:
    return {"seq": entry.seq, "at": format_time(entry.at), "state": entry.state, **entry.line._asdict()}


def _print_story(run: Run, entries: Iterable[Entry]) -> None:
    out, day = console(), ""
    print_text(out, "", f"{run.workflow.name}, version {run.version}", "bold")
    print_text(out, "input ", quote(run.input))
    if run.parent:
        print_text(out, "child of ", run.parent)
    for entry in entries:
        date, _, time = format_time(entry.at).partition("T")
        if date != day:
            day = date
            say()
            print_text(out, "", f"{day}, UTC", "dim")
        print_line(out, entry.event, entry.line, f"{entry.seq:>3} {time[:8]}  ")
    say()
    print_standing(run, with_context=True)
    if run.tokens:
        say(f"It has used {run.tokens:,} tokens" + (f", for ${run.cost_usd:.4f}." if run.cost_usd else "."))


def _print_exchanges(found: Sequence[dict[str, Any]], as_json: bool) -> None:
    if not found:
        warn("No model has answered in this run.")
    for exchange in found:
        if as_json:
            emit(exchange)
            continue
        offered = f", with the tools {', '.join(exchange['tools'])}" if exchange["tools"] else ""
        print_text(console(), "", f"── In {exchange['state']}, {exchange['model']} was shown{offered}:", "bold cyan")
        say(exchange["prompt"])
        print_text(console(), "", "── It said:", "bold cyan")
        say(json.dumps(exchange["said"], ensure_ascii=False))
        if "rejected" in exchange:
            print_text(console(), "", f"── That was refused: {exchange['rejected']}", "red")
        say()


def _print_test(run: Run, journal: Sequence[Event], as_json: bool) -> None:
    from agentcore.scenarios.export import as_scenario
    from agentcore.scenarios.format import scenarios_text

    scenario = as_scenario(run.workflow, run.id, journal)
    path = os.path.relpath(run.workflow.folder / run.workflow.entry)
    if as_json:
        emit({"workflow": path, "scenarios": [scenario.to_json()]})
    else:
        say(scenarios_text(path, [scenario]).rstrip("\n"))
