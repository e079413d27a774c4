"""A simulation against what its scenario expects, in words."""

from collections.abc import Iterator
from typing import Any

from agentcore.core.explain import quote, timeline
from agentcore.scenarios.simulator import Simulation


def differences(simulation: Simulation, expect: dict[str, Any]) -> list[str]:
    """One entry for each thing that is not as expected. With no entry, the scenario passes."""
    found = [simulation.error] if simulation.error else []
    outcome = simulation.outcome()
    for key, wanted in expect.items():
        got = outcome[key]
        if key == "context":
            found += _members("context", wanted, got)
        elif key == "calls":
            found += _calls(wanted, got)
        elif key == "path" and wanted != got:
            found.append(f"path: expected {' → '.join(wanted)}\n      but got  {' → '.join(got)}")
        elif key in ("reason", "text"):
            if wanted not in got:
                found.append(f"{key}: expected it to hold {quote(wanted)}, but got {quote(got)}")
        elif wanted != got:
            found.append(f"{key}: expected {wanted}, but got {'none' if got == '' else got}")
    return found


def story(simulation: Simulation) -> list[str]:
    """What happened, line by line."""
    workflow, lines = simulation.workflow, []
    entries = list(timeline({workflow.hash: workflow}, simulation.run.id, simulation.events))
    width = max(len(entry.state) for entry in entries)
    for entry in entries:
        lines.append(f"{entry.state:<{width}}  {entry.line.text}")
        lines += (f"{'':<{width}}    {detail}" for detail in entry.line.details)
    return lines + [f"refused: {refusal}" for refusal in simulation.refusals]


def _members(subject: str, wanted: dict[str, Any], got: dict[str, Any]) -> Iterator[str]:
    """Only the members that are listed. `null` stands for an absent one."""
    for name, value in wanted.items():
        if difference := _first_difference(f"{subject}.{name}", value, got.get(name)):
            yield difference


def _first_difference(subject: str, wanted: Any, got: Any) -> str:
    parts: list[tuple[str, Any, Any]]
    if isinstance(wanted, dict) and isinstance(got, dict) and wanted.keys() == got.keys():
        parts = [(f"{subject}.{name}", wanted[name], got[name]) for name in wanted]
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        parts = [(f"{subject}[{index}]", item, got[index]) for index, item in enumerate(wanted)]
    elif wanted == got and isinstance(wanted, bool) == isinstance(got, bool):
        return ""
    else:
        return f"{subject}: expected {_shown(wanted)}, but got {_shown(got)}"
    return next(filter(None, (_first_difference(*part) for part in parts)), "")


def _shown(value: Any) -> str:
    return "nothing" if value is None else quote(value)


def _calls(wanted: list[Any], got: list[dict[str, Any]]) -> Iterator[str]:
    calls: list[Any] = [{"tool": call} if isinstance(call, str) else call for call in wanted]
    wanted_tools, tools = [call["tool"] for call in calls], [call["tool"] for call in got]
    if wanted_tools != tools:
        yield f"calls: expected {', '.join(wanted_tools) or 'none'}, but got {', '.join(tools) or 'none'}"
        return
    for index, call in enumerate(calls):
        subject, args = f"calls[{index}].args", call.get("args", {})
        if isinstance(args, dict):
            yield from _members(subject, args, got[index]["args"])
        else:
            yield _first_difference(subject, args, got[index]["args"])
