"""Reading a scenario file. Every fault is reported with its place."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from agentcore.core.events import Cause
from agentcore.errors import InputError
from agentcore.scenarios.answers import FORMS, spelled_out
from agentcore.scenarios.format import Scenario
from agentcore.spec.diagnostics import Diagnostic, WorkflowError, nearest, suggest_or_list
from agentcore.spec.durations import parse_duration_ms, parse_time_ms
from agentcore.spec.fields import clean_input
from agentcore.spec.loader import load
from agentcore.spec.shapes import KeyPath, explain_validation
from agentcore.spec.workflow import Effect, State, Workflow
from agentcore.spec.yamltext import Parsed, parse_yaml, read_text

_WANTED: dict[Any, str] = {
    str: "text", list: "a list", bool: "true or false", int: "a whole number", (int, float): "a number"
}  # fmt: skip
_OPTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("at", "for", "model", "problem", "tool", "key"), str),
    **dict.fromkeys(("last", "permanent", "selected", "happened"), bool),
    **dict.fromkeys(("tokens", "index"), int),
    "costUsd": (int, float),
}


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Expect(_Keys):
    status: Literal["running", "waiting", "blocked", "finished", "cancelled"] = "finished"
    state: str = ""
    path: list[str] = []
    context: dict[str, Any] = {}
    rejections: int = 0
    calls: list[Any] = []
    cause: Cause = "tool"
    reason: str = ""
    text: str = ""


class _Entry(_Keys):
    name: str = ""
    input: Any = None
    now: str | None = None
    effects: dict[str, Effect] = {}
    maxTokens: int | None = None
    maxCostUsd: float | None = None
    answers: dict[str, Any] = {}
    expect: _Expect = _Expect()


class _File(_Keys):
    workflow: str = ""
    scenarios: list[_Entry]


@dataclass(frozen=True, slots=True)
class ScenarioFile:
    path: Path
    workflow: Workflow
    scenarios: list[Scenario]


def read_scenarios(path: str | Path, workflow: Workflow | None = None, check_input: bool = True) -> ScenarioFile:
    """Read a file and check it against the workflow that it names, or the one given. Raises `WorkflowError`."""
    path, text = Path(path), read_text(path)
    parsed = parse_yaml(text, str(path))
    try:
        file = _File.model_validate(parsed.value)
    except ValidationError as error:
        raise WorkflowError(explain_validation(error, _File, parsed), {str(path): text}) from None
    if workflow is None:
        named = Path(os.path.normpath(path.parent / file.workflow))
        if not os.path.isfile(named):  # noqa: PTH113  Path.is_file raises on a name that is too long
            message = f"There is no workflow file at {named}." if file.workflow else "The key 'workflow' is missing."
            problem = Diagnostic(parsed.place("workflow"), message, "Give its path from this file's folder.")
            raise WorkflowError([problem], {str(path): text})
        workflow = load(named)
    reader = _Reader(workflow, parsed, check_input)
    scenarios = [reader.scenario(number, entry) for number, entry in enumerate(file.scenarios)]
    if reader.problems:
        raise WorkflowError(reader.problems, {str(path): text})
    return ScenarioFile(path, workflow, scenarios)


class _Reader:
    """Checks the names in a file. The fields of an answer are left alone: a wrong one is often the point of a test."""

    def __init__(self, workflow: Workflow, parsed: Parsed, check_input: bool) -> None:
        self.problems: list[Diagnostic] = []
        self._workflow = workflow
        self._parsed = parsed
        self._check_input = check_input

    def scenario(self, number: int, entry: _Entry) -> Scenario:
        at, workflow = ("scenarios", number), self._workflow
        answers = {name: given if isinstance(given, list) else [given] for name, given in entry.answers.items()}
        expect = self._parsed.value["scenarios"][number].get("expect", {})
        if entry.now is not None:
            self._parses((*at, "now"), _start_time, entry.now)
        if self._check_input:
            self._parses((*at, "input"), lambda value: clean_input(workflow.input, value), entry.input)
            for name in entry.input if workflow.input and isinstance(entry.input, dict) else ():
                # A run drops an undeclared key, so a misspelt optional one would test the default in silence.
                if nearest(name, (workflow.input or {}).keys() - entry.input.keys()):
                    self._known((*at, "input", name), "input", name, workflow.input or (), is_key=True)
        for tool in entry.effects:
            self._known((*at, "effects", tool), "tool", tool, workflow.tools, is_key=True)
        for name, given in answers.items():
            if self._known((*at, "answers", name), "state", name, workflow.states, is_key=True):
                for index, answer in enumerate(given):
                    self._answer((*at, "answers", name, index), workflow.states[name], answer)
        self._expect((*at, "expect"), expect)
        name, place = entry.name or f"scenario {number + 1}", self._parsed.place(*at)
        budget = entry.maxTokens, entry.maxCostUsd
        return Scenario(name, entry.input, entry.now, answers, expect, entry.effects, *budget, place)

    def _answer(self, at: KeyPath, state: State, answer: Any) -> None:
        kind, long = spelled_out(answer)
        if long is not answer or not self._known((*at, kind), "kind of answer", kind, FORMS, is_key=True):
            return
        form, before = FORMS[kind], len(self.problems)
        for key, value in long.items():
            if key == kind or self._known((*at, key), f"{kind} option", key, sorted(form.options), is_key=True):
                self._typed((*at, key), value, form.value if key == kind else _OPTION_TYPES.get(key))
        if len(self.problems) > before:
            return
        if form.value is not None and not long[kind]:
            self._report((*at, kind), f"{kind} must be {'true' if form.value is bool else 'given a value'}.")
        if "at" in long:
            self._parses((*at, "at"), _start_time, long["at"])
        if "for" in long:
            fields = [name for step in state.steps for name in step.requirements]
            self._known((*at, "for"), "requirement", long["for"], fields)
        if kind == "$wait":
            self._parses((*at, kind), parse_duration_ms, long[kind])
        elif kind == "$event":
            self._known((*at, kind), "event", long[kind], sorted(self._workflow.events))
        elif kind == "$calls":
            for index, use in enumerate(long[kind]):
                self._call((*at, kind, index), use, ("tool", "args", "problem"))

    def _call(self, at: KeyPath, call: Any, keys: tuple[str, ...]) -> bool:
        if not isinstance(call, dict) or not isinstance(call.get("tool"), str):
            return self._report(at, "A call is written {tool: name, args: {...}}.")
        for key, value in call.items():
            if self._known((*at, key), "key", key, keys, is_key=True):
                self._typed((*at, key), value, _OPTION_TYPES.get(key))
        return True

    def _expect(self, at: KeyPath, expect: dict[str, Any]) -> None:
        workflow = self._workflow
        if "state" in expect:
            self._known((*at, "state"), "state", expect["state"], workflow.states)
        for index, state in enumerate(expect.get("path", ())):
            self._known((*at, "path", index), "state", state, workflow.states)
        for name in expect.get("context", ()):
            self._known((*at, "context", name), "field", name, workflow.context, is_key=True)
        for index, call in enumerate(expect.get("calls", ())):
            call = {"tool": call} if isinstance(call, str) else call
            if self._call((*at, "calls", index), call, ("tool", "args")):
                self._known((*at, "calls", index, "tool"), "tool", call["tool"], workflow.tools)

    def _known(self, at: KeyPath, what: str, name: str, names: Iterable[str], is_key: bool = False) -> bool:
        if name in names:
            return True
        place = self._parsed.key_place(*at) if is_key else self._parsed.place(*at)
        self.problems.append(Diagnostic(place, f"Unknown {what} {name[:100]!r}.", suggest_or_list(name, names)))
        return False

    def _typed(self, at: KeyPath, value: Any, wanted: Any) -> None:
        if wanted is not None and not (isinstance(value, wanted) and (wanted is bool) == (type(value) is bool)):
            self._report(at, f"{at[-1]!r} must be {_WANTED[wanted]}.")
        elif wanted in (int, (int, float)) and value < 0:
            self._report(at, f"{at[-1]!r} must not be negative.")

    def _parses(self, at: KeyPath, parse: Callable[[Any], object], value: Any) -> None:
        try:
            parse(value)
        except InputError as error:
            self._report(at, str(error))

    def _report(self, at: KeyPath, message: str) -> bool:
        self.problems.append(Diagnostic(self._parsed.place(*at), message))
        return False


def _start_time(text: str) -> None:
    # A journal writes "no time" as zero, and a timer may be set a century ahead.
    if not 0 < parse_time_ms(text) < parse_time_ms("9000-01-01"):
        raise InputError(f"{text!r} is out of range. Use a time after 1970 and before 9000.")
