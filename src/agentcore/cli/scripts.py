"""`--script`: one scenario's answers, in place of a run's sources."""

from typing import Any

import click

from agentcore.cli.common import options, warn
from agentcore.errors import InputError
from agentcore.runtime.setups import Script
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import Workflow

script_options = options(
    click.option("--script", metavar="FILE", help="Take answers from a scenario file, and call nothing real."),
    click.option("--scenario", metavar="NAME", help="Which of its scenarios. [default: the first]"),
)


def read_script(path: str | None, name: str | None, workflow: Workflow, live_models: bool) -> tuple[Script | None, Any]:
    """The script, and its scenario's input."""
    if path is None:
        if name is not None:
            raise click.UsageError("--scenario picks from a scenario file. Name that with --script FILE.")
        return None, None
    from agentcore.scenarios.files import read_scenarios
    from agentcore.scenarios.hints import expressions

    scenarios = read_scenarios(path, workflow, check_input=False).scenarios
    chosen = next((scenario for scenario in scenarios if name in (None, scenario.name)), None)
    if chosen is None:
        names = [scenario.name for scenario in scenarios]
        hint = suggest(name or "", names) or f" It has: {'; '.join(names) or 'none'}."
        raise InputError(f"{path} has no {f'scenario {name!r}' if name else 'scenario'}.{hint}")
    if name is None and len(scenarios) > 1:
        warn(f"Playing '{chosen.name}', the first of {len(scenarios)} scenarios. --scenario NAME picks another.")
    if chosen.now is not None and any("now" in expression.reads for expression in expressions(workflow)):
        warn(f"A stored run starts at the real time, not at {chosen.now}, so it may go differently than in a test.")
    return Script(dict(chosen.answers), live_models), chosen.input
