"""Load a workflow file, and its children, into a `Workflow`. A `WorkflowError` lists every fault at once."""

import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from agentcore.spec.diagnostics import Diagnostic, Place, WorkflowError
from agentcore.spec.limits import MAX_CHILD_DEPTH, MAX_WORKFLOW_FILES
from agentcore.spec.read_agents import read_agents, read_models
from agentcore.spec.read_fields import read_context, read_fields
from agentcore.spec.read_properties import read_properties, read_trigger
from agentcore.spec.read_states import read_state
from agentcore.spec.read_steps import LoadChild
from agentcore.spec.read_tools import name_tools, read_tools, with_properties
from agentcore.spec.reading import Reading, TooManyProblems
from agentcore.spec.redaction import known_kinds
from agentcore.spec.shapes import KeyPath
from agentcore.spec.structure import check_structure
from agentcore.spec.workflow import Policy, Workflow
from agentcore.spec.yamltext import normalise, parse_yaml, read_text


def load(path: str | os.PathLike[str]) -> Workflow:
    """Load a workflow file. Raises WorkflowError, which lists every fault with its place."""
    file = Path(path)
    return loads(read_text(file), file.parent, file.name)


def load_if_changed(path: str | os.PathLike[str]) -> Workflow:
    """`load`, for a path that is given again and again. The files are read each time, but compiled only when new."""
    file = Path(path)
    text = read_text(file)
    workflow = _remembered(text, file, file.absolute(), known_kinds())
    with suppress(WorkflowError):
        children = {name: old for name, old in workflow.files.items() if name != workflow.entry}
        if all(_read(file.parent, name) == old for name, old in children.items()):
            return workflow
    _remembered.cache_clear()
    return load(file)


@lru_cache(maxsize=32)
def _remembered(text: str, file: Path, *circumstances: Hashable) -> Workflow:
    return loads(text, file.parent, file.name)


def _read(folder: str | os.PathLike[str], key: str) -> str:
    return read_text(os.path.normpath(Path(folder, key)))


def loads(text: str, folder: str | os.PathLike[str] = ".", name: str = "workflow.yaml") -> Workflow:
    """Load a workflow from text, as if it were the file `name` in `folder`."""
    return _Family(Path(folder), partial(_read, folder)).load(name, text)


def load_pinned(entry: str, files: Mapping[str, str], folder: str | os.PathLike[str]) -> Workflow:
    """Rebuild a workflow from its `entry`, `files` and `folder`. Nothing is read from disk."""

    def read(key: str) -> str:
        if key not in files:
            raise WorkflowError([Diagnostic(Place(key, 1, 1), "The file is not among those that were stored.")])
        return files[key]

    return _Family(Path(folder), read).load(entry, read(entry))


def _beside(key: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(key), relative))


class _Family:
    """A file and its children, each known by its path from `folder`."""

    def __init__(self, folder: Path, read: Callable[[str], str]) -> None:
        self._folder = folder
        self._read = read
        self._loaded: dict[str, Workflow | None] = {}
        self._ancestors: list[Path] = []
        self._problems: list[Diagnostic] = []
        self._sources: dict[str, str] = {}

    def load(self, key: str, text: str) -> Workflow:
        workflow = self._load(key, text)
        if workflow is None or self._problems:
            raise WorkflowError(self._problems, self._sources)
        return workflow

    def _absolute(self, key: str) -> Path:
        return Path(os.path.normpath(self._folder.absolute() / key))

    def _load(self, key: str, text: str) -> Workflow | None:
        shown, text = os.path.normpath(self._folder / key), normalise(text)
        self._sources[shown] = text
        self._ancestors.append(self._absolute(key))
        problems: list[Diagnostic] = []
        workflow = reading = None
        try:
            parsed = parse_yaml(text, shown, problems)
            keys, patched = check_structure(parsed, problems)
            if keys is not None:
                reading = Reading(keys, parsed, patched, problems)
                workflow = self._build(reading, key, text)
        except WorkflowError as error:
            problems.extend(error.diagnostics)
        except TooManyProblems:
            pass
        if reading and reading.secret_lines:
            lines = enumerate(text.split("\n"), 1)
            self._sources[shown] = "\n".join("" if number in reading.secret_lines else line for number, line in lines)
        self._ancestors.pop()
        self._problems.extend(problems)
        return None if problems else workflow

    def _build(self, reading: Reading, key: str, text: str) -> Workflow:
        entry = posixpath.basename(key)
        files = {entry: text}

        def load_child(reading: Reading, path: KeyPath, relative: str) -> Workflow | None:
            child = self._child(reading, path, _beside(key, relative))
            if child:
                files.update({_beside(posixpath.normpath(relative), name): it for name, it in child.files.items()})
            return child

        parts = _compile(reading, load_child)
        digest = hashlib.sha256(json.dumps([entry, files], sort_keys=True).encode()).hexdigest()
        return Workflow(**parts, hash=digest, entry=entry, files=files, folder=self._absolute(key).parent)

    def _child(self, reading: Reading, path: KeyPath, key: str) -> Workflow | None:
        if self._absolute(key) in self._ancestors:
            chain = " -> ".join(file.name for file in (*self._ancestors, self._absolute(key)))
            reading.report(path, f"A workflow cannot start itself: {chain}.", "Loop with a transition instead.")
        elif len(self._ancestors) > MAX_CHILD_DEPTH:
            reading.report(path, f"Child workflows are nested deeper than the limit of {MAX_CHILD_DEPTH} levels.")
        elif key in self._loaded:
            return self._loaded[key]
        elif len(self._loaded) + len(self._ancestors) >= MAX_WORKFLOW_FILES:
            reading.report(path, f"The workflow has more than the limit of {MAX_WORKFLOW_FILES} files.")
        else:
            try:
                text = self._read(key)
            except WorkflowError as error:
                (problem,) = error.diagnostics
                reading.report(path, f"{problem.place.file}: {problem.message}", problem.hint)
            else:
                self._loaded[key] = self._load(key, text)
                return self._loaded[key]
        return None


def _compile(reading: Reading, load_child: LoadChild) -> dict[str, Any]:
    """The parts of a `Workflow` that come from its text."""
    keys, policy = reading.keys, reading.keys.policy
    context = read_context(reading)
    input = None if keys.input is None else read_fields(reading, ("input",), keys.input)
    reading.declare(context, input)
    reading.knows(("initialState",), "state", keys.initial_state, keys.states)
    agents = read_agents(reading)
    tools = read_tools(reading, name_tools(reading))
    properties = read_properties(reading, tools)
    tools = {name: with_properties(tool, properties) for name, tool in tools.items()}
    states = {name: read_state(reading, name, tools, properties, load_child) for name in keys.states}
    events = {step.name for state in states.values() for step in state.steps if step.source == "event"}
    events.update(event for state in states.values() for event in state.on)
    fields = [*context.values(), *(input or {}).values()]
    fields += [field for tool in tools.values() for field in (tool.parameters or {}).values()]
    histories = [agent.history for agent in agents.values()]
    return {
        "name": keys.name,
        "version": keys.version if type(keys.version) is int else reading.written(("version",)),
        "description": keys.description,
        "initial_state": keys.initial_state,
        "input": input,
        "context": context,
        "initial_context": {
            name: [] if field.default is None else field.default
            for name, field in context.items()
            if field.default is not None or field.type == "list"
        },
        "states": states,
        "tools": tools,
        "agents": agents,
        "models": read_models(reading),
        "policy": Policy(
            models=tuple(policy.models),
            max_tokens=policy.max_tokens,
            max_cost_usd=policy.max_cost_usd,
            deadline_ms=policy.deadline,
            checkpoint_every=policy.checkpoint_every,
        ),
        "properties": properties,
        "trigger": read_trigger(reading, events),
        "events": frozenset(events),
        "redact": frozenset().union(*(field.hides for field in fields), *(tool.redact for tool in tools.values())),
        "chat_turns": None if None in histories else max(turns or 0 for turns in histories),
    }
