"""The `tools` block, and the tools that states only name."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping

from agentcore.spec.celtypes import Scope
from agentcore.spec.diagnostics import nearest
from agentcore.spec.document import CommandKeys, McpKeys, ToolKeys
from agentcore.spec.fields import Field
from agentcore.spec.keytypes import field_name_problem
from agentcore.spec.read_connections import check_url, read_environment, read_headers
from agentcore.spec.read_fields import read_fields, read_redact, required_names
from agentcore.spec.reading import Reading
from agentcore.spec.shapes import KeyPath
from agentcore.spec.workflow import CommandBinding, HttpBinding, McpBinding, Property, PythonBinding, ToolSpec

_NEAR_MISS = 0.85


def name_tools(reading: Reading) -> dict[str, KeyPath]:
    """Every tool, with where it is declared or first named."""
    declared = reading.keys.tools
    paths: dict[str, KeyPath] = {name: ("tools", name) for name in declared}
    for name, path in (*_uses(reading), *_reconcilers(reading)):
        if name not in paths and (meant := nearest(name, declared, _NEAR_MISS)):
            hint = f"Did you mean {meant!r}? If the host program binds it, declare it as `{name}: {{}}`."
            reading.report(path, f"Unknown tool {name!r}.", hint)
        paths.setdefault(name, path)
    return paths


def _uses(reading: Reading) -> Iterator[tuple[str, KeyPath]]:
    for name, state in reading.keys.states.items():
        for index, requirement in enumerate(state.requires):
            if requirement.source.tool:
                yield requirement.source.tool, ("states", name, "requires", index, "from", "tool")
        for index, tool in enumerate(state.tools):
            yield tool, ("states", name, "tools", index)


def _reconcilers(reading: Reading) -> Iterator[tuple[str, KeyPath]]:
    for name, keys in reading.keys.tools.items():
        if keys.reconcile is not None:
            yield keys.reconcile, ("tools", name, "reconcile")


def read_tools(reading: Reading, paths: Mapping[str, KeyPath]) -> dict[str, ToolSpec]:
    required = required_names(reading)
    logs = [name for name, field in reading.context.items() if field.append and name not in required]
    tools = {name: _tool(reading, name, path, logs) for name, path in paths.items()}
    used = {name for name, _ in _uses(reading)}
    for name, path in _reconcilers(reading):
        tool = tools[name]
        if tool.effect is None and tool.reconcile is None and name not in used:  # looking is all that it is for
            tools[name] = dataclasses.replace(tool, effect="read")
        elif tool.effect != "read":
            reading.report(path, f"{name!r} may be called many times to reconcile, so it needs `effect: read`.")
    return tools


def with_properties(tool: ToolSpec, properties: Iterable[Property]) -> ToolSpec:
    own = tuple(claim for claim in properties if claim.form in ("onlyWhen", "atMost") and claim.subject == tool.name)
    return dataclasses.replace(tool, properties=own)


def _call_scope(reading: Reading, name: str, keys: ToolKeys, parameters: Mapping[str, Field] | None) -> Scope:
    """With `parameters`, every argument is known, so a misspelt one is found like a misspelt field."""
    sources = (entry.source for state in reading.keys.states.values() for entry in state.requires)
    if parameters is None:
        return reading.args_scope
    filled = [*keys.args, *(argument for source in sources if source.tool == name for argument in source.args)]
    if any(map(field_name_problem, filled)):
        return reading.args_scope
    fields = {**parameters, **dict.fromkeys(filled, Field(type="json"))}
    return reading.scope.adding("args", Field(type="object", fields=fields))


def _tool(reading: Reading, name: str, path: KeyPath, logs: list[str]) -> ToolSpec:
    keys = reading.keys.tools.get(name) or ToolKeys()
    parameters = None if keys.parameters is None else read_fields(reading, (*path, "parameters"), keys.parameters)
    reading.call_scopes[name] = _call_scope(reading, name, keys, parameters)
    writes = [
        field
        for index, field in enumerate(logs if keys.writes is None else keys.writes)
        if reading.knows((*path, "writes", index), "field", field, reading.context)
    ]
    return ToolSpec(
        name=name,
        description=keys.description,
        binding=_binding(reading, name, path, keys),
        effect=keys.effect,
        args=reading.expressions((*path, "args"), keys.args),
        parameters=parameters,
        guards=reading.rules((*path, "guards"), keys.guards, reading.call_scopes[name]),
        select=None
        if keys.select is None
        else reading.expression((*path, "select"), keys.select, reading.result_scope),
        writes={field: reading.context[field] for field in writes},
        redact=read_redact(reading, (*path, "redact"), keys.redact),
        reconcile=keys.reconcile,
        timeout_ms=keys.timeout,
        max_attempts=keys.max_attempts,
        max_calls=keys.max_calls,
        max_result_bytes=keys.max_result_bytes,
        properties=(),
        place=reading.key_place(path),
    )


def _binding(
    reading: Reading, name: str, path: KeyPath, keys: ToolKeys
) -> PythonBinding | HttpBinding | McpBinding | CommandBinding | None:
    kinds = keys.given("python", "http", "mcp", "command")
    if kinds:
        reading.refuse_keys(path, kinds[1:], f"cannot stand beside {kinds[0]!r}: a tool has one binding")
    if keys.command is None:
        reading.refuse_keys(path, keys.given("cwd"), "applies only beside `command`")
    if keys.python is not None:
        if not re.fullmatch(r".+:[^\W\d][\w.]*", keys.python):
            hint = 'Write "file.py:function" or "package.module:function".'
            reading.report((*path, "python"), "This names no function.", hint)
        return PythonBinding(target=keys.python)
    if keys.http is not None:
        check_url(reading, (*path, "http", "url"), keys.http.url)
        return HttpBinding(
            method=keys.http.method.upper(),
            url=keys.http.url,
            headers=read_headers(reading, (*path, "http", "headers"), keys.http.headers),
            follow_redirects=keys.http.follow_redirects,
        )
    if keys.mcp is not None:
        return _mcp(reading, name, (*path, "mcp"), keys.mcp)
    return None if keys.command is None else _command(reading, path, keys.command, keys.cwd)


def _mcp(reading: Reading, name: str, path: KeyPath, keys: McpKeys) -> McpBinding:
    if len(keys.given("command", "url")) != 1:
        reading.report(path, "An MCP server needs either `command` or `url`.")
    elif keys.url is None:
        reading.refuse_keys(path, keys.given("headers"), "applies only to a server with a `url`")
    else:
        check_url(reading, (*path, "url"), keys.url)
        reading.refuse_keys(path, keys.given("env", "cwd"), "applies only to a server with a `command`")
    return McpBinding(
        tool=keys.tool or name,
        command=_words(reading, (*path, "command"), keys.command),
        url=keys.url or "",
        headers=read_headers(reading, (*path, "headers"), keys.headers),
        env=read_environment(reading, (*path, "env"), keys.env),
        cwd=keys.cwd,
    )


def _command(reading: Reading, tool_path: KeyPath, keys: CommandKeys, sibling_cwd: str) -> CommandBinding:
    path = (*tool_path, "command")
    if len(keys.given("argv", "args")) != 1:
        reading.report(path, "A command needs one list of arguments, under `argv`.")
    if keys.cwd and sibling_cwd:
        reading.refuse_keys(tool_path, ["cwd"], "is also set inside `command`")
    return CommandBinding(
        argv=_words(reading, (*path, "argv" if keys.argv else "args"), keys.argv or keys.args),
        cwd=keys.cwd or sibling_cwd,
        env=read_environment(reading, (*path, "env"), keys.env),
    )


def _words(reading: Reading, path: KeyPath, words: list[object] | None) -> tuple[str, ...]:
    return tuple(reading.written((*path, index)) for index in range(len(words or ())))
