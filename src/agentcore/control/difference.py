"""What changed between two versions, in the format's own terms. Layout, comments and key order count for nothing."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agentcore.spec.workflow import Workflow
from agentcore.spec.yamltext import parse_yaml

_SECTIONS = {
    "input": "input", "context": "field", "tools": "tool", "agents": "agent", "models": "model",
}  # fmt: skip
# A change to one of these changes what a model is shown or what a tool does, which no record can foretell.
_SHAPES_ANSWERS = frozenset({
    "description", "instructions", "guidance", "history", "reads", "models", "use", "tools",
    "python", "http", "mcp", "command",
})  # fmt: skip


class Difference(Struct):
    """`subject` is such as "edge decide → pay", and `key` what changed in it. None stands for absent."""

    subject: str
    key: str
    was: Any
    now: Any

    @property
    def shapes_answers(self) -> bool:
        return not _SHAPES_ANSWERS.isdisjoint(self.key.split(".")) and not self.subject.startswith("workflow")

    def __str__(self) -> str:
        place = f"{self.subject}: {self.key}" if self.key else self.subject
        if self.was is None or self.now is None:
            value = self.now if self.was is None else self.was
            return f"{'+' if self.was is None else '-'} {place}" + (f" = {_shown(value)}" if value != {} else "")
        return f"~ {place}\n    was {_shown(self.was)}\n    now {_shown(self.now)}"


def differences(old: Workflow, new: Workflow) -> list[Difference]:
    was, now = _subjects(old), _subjects(new)
    return [found for name in {**now, **was} for found in _compared(name, (), was.get(name), now.get(name))]


def _compared(subject: str, path: tuple[str, ...], was: Any, now: Any) -> Iterator[Difference]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in {**now, **was}:
            yield from _compared(subject, (*path, key), was.get(key), now.get(key))
    elif path[-1:] == ("order",):
        # Only a change of order: what was added or removed is told by itself.
        if [item for item in was or () if item in (now or ())] != [item for item in now or () if item in (was or ())]:
            yield Difference(subject, ".".join(path), was, now)
    elif was != now:
        yield Difference(subject, ".".join(path), _without_order(was), _without_order(now))


def _without_order(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if not (isinstance(item, dict) and list(item) == ["order"])}


def _subjects(workflow: Workflow) -> dict[str, Any]:
    subjects: dict[str, Any] = {}
    for file, text in workflow.files.items():
        suffix = "" if file == workflow.entry else f" (in {file})"
        keys = _plain(parse_yaml(text, file).value["fsm"])
        subjects |= {f"{name}{suffix}": value for name, value in _parts(keys)}
    return subjects


def _parts(keys: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    keys.pop("version", None)
    for section, noun in _SECTIONS.items():
        yield from ((f"{noun} {name}", value or {}) for name, value in (keys.pop(section, None) or {}).items())
    for name, state in keys.pop("states").items():
        edges = _numbered(state.pop("transitions", None), "toState")
        needs = _numbered(state.pop("requires", None), "name")
        yield f"state {name}", {**state, "transitions": {"order": list(edges)}, "requires": {"order": list(needs)}}
        yield from ((f"requirement {need} in {name}", value) for need, value in needs.items())
        yield from ((f"edge {name} → {target}", value) for target, value in edges.items())
    yield from ((f"property {name}", claim) for name, claim in _numbered(keys.pop("properties", None), "name").items())
    yield "policy", keys.pop("policy", None) or {}
    yield "workflow", keys


def _numbered(items: list[dict[str, Any]] | None, key: str) -> dict[str, Any]:
    """By name. A second item of the same name is "name (2)"."""
    seen, found = Counter[str](), {}
    for item in items or ():
        name = str(item.pop(key, "with no name"))
        seen[name] += 1
        found[name if seen[name] == 1 else f"{name} ({seen[name]})"] = item
    return found


def _plain(value: Any) -> Any:
    """A copy, since aliases share their values, in which a guard's long form is its text."""
    if isinstance(value, dict):
        if "expression" in value and value.keys() <= {"expression", "backend"}:
            return value["expression"]
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _shown(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return " ".join(value.split()) if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
