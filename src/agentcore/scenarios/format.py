"""Scenario files: one format for tests, scripted runs, counterexamples and exported runs."""

from __future__ import annotations

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from agentcore.errors import RefusedError
from agentcore.spec.diagnostics import NOWHERE, Place
from agentcore.spec.workflow import Effect

SUFFIXES = (".test.yaml", ".test.yml")

_WORD = re.compile(r"[$A-Za-z_][A-Za-z0-9_./-]*(?: [A-Za-z0-9_./-]+)*")
_RESERVED = frozenset({"true", "false", "null", "yes", "no", "on", "off", "y", "n"})
_UNPRINTABLE = re.compile(f"{yaml.reader.Reader.NON_PRINTABLE.pattern}|[\x85\u2028\u2029\ufeff]")
_WIDTH = 120
_LONGEST_SIMPLE_KEY = 1_000  # YAML needs a `?` before a longer one


@dataclass(slots=True)
class Scenario:
    name: str = ""
    input: Any = None
    now: str | None = None
    answers: dict[str, list[Any]] = field(default_factory=dict)
    expect: dict[str, Any] = field(default_factory=dict)
    effects: dict[str, Effect] = field(default_factory=dict)  # of tools whose effect the host declares
    max_tokens: int | None = None  # a child run's share of its parent's budget
    max_cost_usd: float | None = None
    place: Place = field(default=NOWHERE, compare=False)

    def to_json(self) -> dict[str, Any]:
        """One entry of a scenario file."""
        entry = {
            "name": self.name,
            "input": self.input,
            "now": self.now,
            "effects": self.effects or None,
            "maxTokens": self.max_tokens,
            "maxCostUsd": self.max_cost_usd,
            "answers": self.answers,
            "expect": self.expect or None,
        }
        return {key: value for key, value in entry.items() if value is not None}


def scenarios_text(workflow: str, scenarios: Iterable[Scenario], comment: str = "") -> str:
    """A scenario file. `workflow` is the workflow's path from the file's folder."""
    lines = [f"# {line}" for line in comment.splitlines()]
    entries = []
    for scenario in scenarios:
        for number, (key, value) in enumerate(scenario.to_json().items()):
            lead = f"  {' ' if number else '-'} {key}:"
            if key not in ("answers", "expect") or not value:
                entries.append(f"{lead} {_flow(value)}")
                continue
            entries.append(lead)
            for name, part in value.items():
                line = f"      {_flow(name)}: {_flow(part)}"
                if len(line) > _WIDTH and isinstance(part, list) and name != "path":
                    entries += [f"      {_flow(name)}:", *(f"        - {_flow(item)}" for item in part)]
                else:
                    entries.append(line)
    return "\n".join([*lines, f"workflow: {_flow(workflow)}", f"scenarios:{'' if entries else ' []'}", *entries, ""])


def write_scenarios(
    path: str | Path, workflow_path: str | Path, scenarios: Iterable[Scenario], comment: str = ""
) -> None:
    workflow = Path(os.path.relpath(Path(workflow_path).resolve(), Path(path).resolve().parent)).as_posix()
    Path(path).write_text(scenarios_text(workflow, scenarios, comment), encoding="utf-8")


def write_generated(path: Path, workflow_path: str | Path, scenarios: Iterable[Scenario], command: str) -> None:
    """Write what a command made. It replaces only a file that still opens with the same notice."""
    notice = f"Written by `agentcore {command}`, which replaces this file. To keep your edits, remove this line."
    if path.exists() and not path.read_bytes().removeprefix(BOM_UTF8).startswith(f"# {notice}".encode()):
        raise RefusedError(f"{path} was not written by `agentcore {command}`, so it is left alone. Rename it first.")
    write_scenarios(path, workflow_path, scenarios, notice)


def _flow(value: Any) -> str:
    """YAML on one line. PyYAML's writer follows YAML 1.1, so it would leave text such as `1e3` unquoted."""
    if isinstance(value, dict):
        members = [f"{_key(key)}: {_flow(member)}" for key, member in value.items()]
        return f"{{ {', '.join(members)} }}" if members else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _WORD.fullmatch(value) and value.lower() not in _RESERVED:
        return value
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _key(key: str) -> str:
    text = _flow(key)
    return f"? {text} " if len(text.encode()) > _LONGEST_SIMPLE_KEY else text
