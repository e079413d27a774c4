"""The `agentcore` command. Each command's module loads only when it is used, so `--help` is quick."""

import sys
from importlib import import_module
from io import TextIOWrapper

import click

from agentcore.errors import AgentcoreError

# For each section of the help: the command, its module, and what it does.
COMMANDS = {
    "Start": [
        ("demo", "demo", "Watch an incident being handled, with no key and no network."),
        ("init", "init", "Write a new project: a workflow, its tools and its tests."),
    ],
    "Author": [
        ("check", "check", "Find a workflow's holes and prove its properties."),
        ("test", "test", "Run scenario files in simulated time."),
        ("fuzz", "fuzz", "Run a workflow thousands of times against a garbage model."),
        ("eval", "evaluate", "Measure real models on a labelled data set."),
        ("graph", "graph", "Draw a workflow as Mermaid or DOT."),
        ("schema", "schema", "Print the format's JSON Schema, for editors."),
    ],
    "Run": [
        ("run", "run", "Run a workflow once, or once for each row of a file."),
        ("triage", "triage", "Triage a file of support tickets."),
        ("work", "work", "Resume unfinished runs and fire their timers."),
    ],
    "Inspect": [
        ("runs", "runs", "List runs."),
        ("show", "show", "Tell one run's story."),
        ("replay", "replay", "Check that recorded runs decide the same way again."),
        ("fork", "fork", "Carry on from a past step, with something changed."),
        ("stats", "stats", "Show the rejection rate, outcomes, cost and latency."),
    ],
    "Operate": [
        ("inbox", "operate", "List what is waiting for a person."),
        ("answer", "operate", "Answer a run's question."),
        ("send", "operate", "Send a run an event."),
        ("retry", "operate", "Unblock runs."),
        ("cancel", "operate", "Cancel runs."),
        ("acknowledge", "operate", "Take an escalation out of the inbox."),
        ("prune", "prune", "Remove old finished runs."),
        ("copy", "copy", "Copy a store into another, such as SQLite into PostgreSQL."),
    ],
    "Release": [
        ("deploy", "release", "Check a version and release it, whole or as a canary."),
        ("releases", "release", "List versions and what was done with them."),
        ("promote", "release", "Make the canary the stable version."),
        ("rollback", "release", "Withdraw the canary, or go back one version."),
        ("backtest", "backtest", "Find the recorded runs that a new version would change."),
        ("migrate", "migrate", "Move waiting or blocked runs to another version."),
    ],
    "Serve": [
        ("serve", "serve", "Run a worker, the HTTP API and the console."),
        ("token", "token", "Create, list and revoke the server's tokens."),
        ("mcp", "mcp", "Put an outside agent inside a workflow, over MCP."),
    ],
}
_MODULES = {name: module for section in COMMANDS.values() for name, module, _ in section}
# What other tools call the same thing. They are only suggested, so that each command keeps one name.
_OTHER_WORDS = {
    "validate": "check", "lint": "check", "prove": "check", "new": "init", "start": "run", "batch": "run --each",
    "list": "runs", "ls": "runs", "status": "runs", "logs": "show", "approve": "answer", "resume": "work",
    "console": "serve", "ui": "serve", "help": "--help",
}  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            from agentcore.spec.diagnostics import suggest

            meant = _OTHER_WORDS.get(cmd_name)
            hint = f" Did you mean '{meant}'?" if meant else suggest(cmd_name, _MODULES)
            raise click.UsageError(f"There is no command {cmd_name!r}.{hint}", ctx)
        found = vars(import_module(f"agentcore.cli.{_MODULES[cmd_name]}")).values()
        return next(value for value in found if isinstance(value, click.Command) and value.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(11), summary) for name, _, summary in section])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="agentcore-fsm", prog_name="agentcore")
def agentcore() -> None:
    """Run LLM agents as state machines: the model contributes, the machine decides.

    Exit codes: 0 done, 1 a check failed, 2 bad usage or input, 3 the run is waiting or blocked.
    """


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a result must not be lost for a character that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        agentcore(prog_name="agentcore")
    except (AgentcoreError, OSError) as error:
        from agentcore.cli.common import warn

        place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        warn(f"{place}{error.strerror or error}" if isinstance(error, OSError) else str(error))
        sys.exit(2)
