"""Binds a workflow's tools, and holds what the tools of one runtime share."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from importlib.util import find_spec
from typing import Any, Protocol, TypeVar, cast

from agentcore.core.outcomes import Failure, Result, ToolUse
from agentcore.core.requests import CallTool, ToolOffer
from agentcore.errors import SetupError
from agentcore.spec.diagnostics import suggest
from agentcore.spec.fields import object_schema
from agentcore.spec.workflow import (
    CommandBinding,
    Effect,
    HttpBinding,
    McpBinding,
    PythonBinding,
    State,
    ToolSpec,
    Workflow,
)
from agentcore.tools.adapter import Adapter, Unfit
from agentcore.tools.modules import find_function
from agentcore.tools.python import PythonTool, Tool
from agentcore.tools.threads import Threads


class _Closable(Protocol):
    async def aclose(self) -> None: ...


_Shared = TypeVar("_Shared", bound=_Closable)


class BoundTools:
    """The tools of one workflow. `effects` are those that Python code declared, and `hosted` the host's names."""

    def __init__(self, adapters: dict[str, Adapter], effects: dict[str, Effect], hosted: tuple[str, ...]) -> None:
        self.effects = effects
        self.hosted = hosted
        self._adapters = adapters
        self._offers: dict[str, ToolOffer] = {}

    def call(self, request: CallTool) -> Coroutine[Any, Any, Result | Failure]:
        """Makes one attempt when awaited. It raises only if its task is cancelled."""
        return self._adapters[request.tool.name].call(request)

    async def offers(self, state: State) -> tuple[ToolOffer, ...]:
        """The state's tools as an agent sees them."""
        for name in state.tools:
            if name not in self._offers:
                self._offers[name] = await _offer(self._adapters[name])
        return tuple(self._offers[name] for name in state.tools)

    def checked(self, use: ToolUse) -> ToolUse:
        """A proposed call with its arguments as the tool would get them, or with the reason why they do not fit."""
        adapter = self._adapters.get(use.tool)
        if adapter is None or adapter.spec.parameters is not None or use.problem:
            return use
        if not isinstance(use.args, dict):
            return ToolUse(use.tool, use.args, "The arguments must be a JSON object.")
        try:
            return ToolUse(use.tool, adapter.check(use.args))
        except Unfit as error:
            return ToolUse(use.tool, use.args, str(error))


def declared_offer(spec: ToolSpec) -> ToolOffer:
    """A tool that is not bound, as far as the file describes it."""
    schema = {"type": "object", "properties": {}} if spec.parameters is None else object_schema(spec.open_parameters)
    return ToolOffer(spec.name, spec.description, schema)


async def _offer(adapter: Adapter) -> ToolOffer:
    spec = adapter.spec
    description, schema = await adapter.describe()
    if spec.parameters is not None:
        schema = object_schema(spec.open_parameters)
    return ToolOffer(spec.name, spec.description or description, schema)


class Toolbox:
    """Threads, HTTP connections and MCP sessions, each made on first use."""

    def __init__(self) -> None:
        self._shared: dict[type, _Closable] = {}

    def bind(self, workflow: Workflow, host: Mapping[str, Callable[..., Any] | Tool]) -> BoundTools:
        """Raises one `SetupError` that names every tool which cannot be bound. The host wins over the file."""
        adapters: dict[str, Adapter] = {}
        effects: dict[str, Effect] = {}
        problems = []
        for name, spec in workflow.tools.items():
            try:
                if name in host:
                    adapters[name] = self._bind_function(spec, workflow, host[name], effects)
                elif isinstance(spec.binding, PythonBinding):
                    function = find_function(spec.binding.target, workflow.folder)
                    adapters[name] = self._bind_function(spec, workflow, function, effects)
                elif spec.binding:
                    adapters[name] = self._bind_service(spec, workflow)
                else:
                    raise SetupError(
                        f"nothing is bound to it. Pass tools={{'{name}': function}} or --tools FILE.py, or give it "
                        f"`python`, `http`, `mcp` or `command` under `tools`."
                        + suggest(name, host.keys() - workflow.tools.keys())
                    )
            except SetupError as error:
                cause = str(error)
                problems.append(f"Tool '{name}' of {workflow.entry}: {cause}{'' if cause[-1] in '.?' else '.'}")
        if problems:
            raise SetupError("\n".join(problems))
        return BoundTools(adapters, effects, tuple(name for name in workflow.tools if name in host))

    def _bind_function(self, spec: ToolSpec, workflow: Workflow, function: Any, effects: dict[str, Effect]) -> Adapter:
        tool = function if isinstance(function, Tool) else Tool(function)
        if tool.effect:
            if spec.effect not in (None, tool.effect):
                raise SetupError(
                    f"the file says `effect: {spec.effect}`, but its Tool says effect='{tool.effect}'. Remove one."
                )
            effects[spec.name] = tool.effect
        return PythonTool(spec, tool, workflow, lambda: self._share(Threads))

    def _bind_service(self, spec: ToolSpec, workflow: Workflow) -> Adapter:
        """Each kind's library is imported only by a workflow that uses it."""
        if isinstance(spec.binding, HttpBinding):
            from agentcore.tools.http import Connections, HttpTool

            return HttpTool(spec, spec.binding, lambda: self._share(Connections))
        if isinstance(spec.binding, CommandBinding):
            from agentcore.tools.command import CommandTool

            return CommandTool(spec, spec.binding, workflow.folder)
        assert isinstance(spec.binding, McpBinding)
        if not find_spec("mcp"):
            raise SetupError("it needs the MCP client. Run: pip install 'agentcore-fsm[mcp]'")
        from agentcore.tools.mcp import McpTool
        from agentcore.tools.mcp_sessions import Sessions

        return McpTool(spec, spec.binding, workflow, lambda: self._share(Sessions))

    def _share(self, kind: type[_Shared]) -> _Shared:
        if kind not in self._shared:
            self._shared[kind] = kind()
        return cast(_Shared, self._shared[kind])

    async def aclose(self) -> None:
        while self._shared:
            await self._shared.popitem()[1].aclose()
