"""What a run is connected to. A run records its models and tools, and only a process that has them may carry it on."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import msgspec

from agentcore.core.events import Origin
from agentcore.core.outcomes import Failure, Outage, Outcome, Reply, Result
from agentcore.core.requests import AskModel, CallTool
from agentcore.core.run import Run
from agentcore.errors import SetupError
from agentcore.models.client import LLMClient
from agentcore.models.router import Router
from agentcore.runtime.ids import now_ms
from agentcore.spec.workflow import Effect, Workflow
from agentcore.store.database import Row
from agentcore.store.store import Store, bind, pin
from agentcore.tools.modules import public_functions
from agentcore.tools.python import Tool
from agentcore.tools.toolbox import BoundTools, Toolbox

Models = str | LLMClient | Sequence[str | LLMClient] | None
HostTools = Mapping[str, Callable[..., Any] | Tool]

FORK_PREFIX = "fork-"  # of a fork's binding id, so that a query can leave forks out


class Script(msgspec.Struct, omit_defaults=True):
    """A scenario's answers, by state, standing in for a run's sources."""

    answers: dict[str, list[Any]]
    live_models: bool = False  # ask real models, and script only the rest


class Fork(msgspec.Struct):
    """Run `id` branched off run `of` at this step. If `stubbed`, that run's record stands in for every effect."""

    id: str
    of: str
    step: int
    stubbed: bool


class Binding(msgspec.Struct, omit_defaults=True):
    """What the store keeps of a `Setup`, so that another process can build the same one."""

    workflow: str
    folder: str
    models: tuple[str, ...] = ()  # the override's labels
    kind: str = ""  # of the override: "names", "fakes" or "clients"
    base_url: str | None = None
    hosted: tuple[str, ...] = ()
    effects: dict[str, Effect] = {}
    tools_file: str = ""
    script: Script | None = None
    fork: Fork | None = None


class Sources(Protocol):
    """Where one run's requests go: live models and tools, a script, or a fork's record."""

    def ask(self, request: AskModel, memory: dict[Any, Any]) -> Awaitable[Reply | Outage]: ...

    def call(self, request: CallTool) -> Awaitable[Result | Failure]: ...

    def volunteer(self, run: Run) -> Outcome | None:
        """What to tell the run before any of its requests is performed. Only a script has anything."""

    def now(self) -> int:
        """The run's clock. A script skips waits, so its clock runs ahead."""


class Setup:
    """A workflow with its live models and tools. If this process lacks any of them, `problem` says which."""

    def __init__(self, workflow: Workflow, binding: Binding, router: Router, tools: BoundTools, problem: str) -> None:
        self.workflow = workflow
        self.binding = binding
        self.router = router
        self.tools = tools
        self.problem = problem
        self.call = tools.call
        self.now = now_ms
        body = msgspec.json.encode(binding)
        fork = f"{binding.fork.of}@{binding.fork.step}" if binding.fork else ""
        self.id = (FORK_PREFIX if fork else "") + hashlib.sha256(body).hexdigest()[:16]
        self.origin = Origin(self.id, binding.effects, fork=fork)
        self.unsaved: list[tuple[str, Row]] = [pin(workflow), bind(self.id, body.decode())]

    def ask(self, request: AskModel, memory: dict[Any, Any]) -> Awaitable[Reply | Outage]:
        return self._ask_with_tools(request, memory) if request.state.tools else self.router.ask(request, (), memory)

    async def _ask_with_tools(self, request: AskModel, memory: dict[Any, Any]) -> Reply | Outage:
        try:
            offers = await self.tools.offers(request.state)
        except SetupError as error:
            return Outage(request.id, str(error))
        reply = await self.router.ask(request, offers, memory)
        return self.checked(reply) if isinstance(reply, Reply) else reply

    def checked(self, reply: Reply) -> Reply:
        """The reply, with the arguments of its calls checked against the tools' own signatures."""
        reply.calls = tuple(self.tools.checked(use) for use in reply.calls)
        return reply

    def volunteer(self, run: Run) -> None:
        return None


class Setups:
    """Builds and keeps the setups of one runtime, from its own models and tools."""

    def __init__(
        self, store: Store, model: Models, base_url: str | None, tools: HostTools | str | os.PathLike[str] | None
    ) -> None:
        if base_url and "@" in base_url.partition("://")[2].partition("/")[0]:
            raise SetupError("The base URL is stored with each run, so it must not hold a password.")
        if not isinstance(tools, Mapping | str | os.PathLike | None):
            raise SetupError("`tools` maps names to functions, as in tools={'pay': pay}, or names a Python file.")
        self._store = store
        self._base_url = base_url
        models = () if model is None else tuple(model) if isinstance(model, list | tuple) else (model,)
        self._router = Router(models, base_url)
        self._routers: dict[tuple[tuple[str, ...], str | None], Router] = {}
        self._tools_file = str(Path(tools).resolve()) if isinstance(tools, str | os.PathLike) else ""
        self._host: HostTools = public_functions(Path(tools)) if isinstance(tools, str | os.PathLike) else tools or {}
        self._toolbox = Toolbox()
        self._fresh: dict[tuple[str, Path], Setup] = {}
        self._children: dict[tuple[str, str], Setup] = {}
        self._stored: dict[str, Setup] = {}
        self._workflows: dict[str, Workflow] = {}  # by binding

    def fresh(self, workflow: Workflow, script: Script | None = None) -> Setup:
        """For a run that starts here."""
        setup = None if script else self._fresh.get((workflow.hash, workflow.folder))
        if setup is None:
            hosted = sorted({name for member in workflow.family() for name in member.tools if name in self._host})
            binding = Binding(workflow.hash, str(workflow.folder), hosted=tuple(hosted), tools_file=self._tools_file)
            setup = self._build(workflow, self._with_own_models(msgspec.structs.replace(binding, script=script)), True)
            if not script and not setup.problem:
                self._fresh[workflow.hash, workflow.folder] = setup
        return setup

    def for_child(self, parent: Setup, workflow: Workflow) -> Setup:
        setup = self._children.get((parent.id, workflow.hash))
        if setup is None or setup.problem:
            binding = msgspec.structs.replace(parent.binding, workflow=workflow.hash, folder=str(workflow.folder))
            setup = self._children[parent.id, workflow.hash] = self._build(workflow, binding, True)
        return setup

    def changed(self, old: Setup, workflow: Workflow | None = None) -> Setup:
        """The same, with another version of the workflow or else with this process's models."""
        if workflow is not None:
            return self.for_child(old, workflow)
        if not self._router.labels or self._router.scripted or old.binding.kind == "fakes" or old.binding.script:
            return old
        return self._build(old.workflow, self._with_own_models(old.binding), False)

    def forked(self, old: Setup, workflow: Workflow, fork: Fork) -> Setup:
        """For a fork, which is a new run: it takes this process's models if there are any, whatever the old run had."""
        binding = msgspec.structs.replace(old.binding, workflow=workflow.hash, folder=str(workflow.folder), fork=fork)
        if self._router.labels:
            binding = self._with_own_models(msgspec.structs.replace(binding, script=None))
        if binding.script is not None and fork.stubbed:
            binding = msgspec.structs.replace(binding, hosted=())  # a script would call these for real
        if binding.hosted and self._tools_file:
            binding = msgspec.structs.replace(binding, tools_file=self._tools_file)
        return self._build(workflow, binding, workflow.hash != old.workflow.hash)

    async def stored(self, binding_id: str) -> Setup:
        """For a run that started earlier, here or elsewhere."""
        setup = self._stored.get(binding_id)
        if setup is None:
            binding = msgspec.json.decode(await self._store.binding(binding_id), type=Binding)
            setup = self._build(await self.workflow(binding_id), binding, False)
        return setup

    async def workflow(self, binding_id: str) -> Workflow:
        """The pinned workflow alone. None of its tools' code is loaded."""
        if binding_id not in self._workflows:
            from agentcore.spec.loader import load_pinned

            binding = msgspec.json.decode(await self._store.binding(binding_id), type=Binding)
            entry, files = await self._store.workflow_text(binding.workflow)
            self._workflows[binding_id] = load_pinned(entry, files, binding.folder)
        return self._workflows[binding_id]

    async def sources(self, setup: Setup, run: Run) -> Sources:
        fork = setup.binding.fork
        if fork is not None and fork.stubbed and setup.binding.script is None:
            from agentcore.runtime.stubbed import StubbedSources

            original = fork.of + run.id.removeprefix(fork.id)  # a fork's child stands for the original's
            return StubbedSources(setup, await self._store.events(original), await self._store.events(run.id))
        if setup.binding.script is None:
            return setup
        from agentcore.runtime.scripted import ScriptedSources

        return ScriptedSources(setup, await self._store.events(run.id))

    async def aclose(self) -> None:
        await self._toolbox.aclose()
        for router in (self._router, *self._routers.values()):
            await router.aclose()

    def _with_own_models(self, binding: Binding) -> Binding:
        router = self._router
        kind = "" if not router.labels else "fakes" if router.scripted else "names" if router.portable else "clients"
        return msgspec.structs.replace(binding, models=router.labels, kind=kind, base_url=self._base_url)

    def _build(self, workflow: Workflow, binding: Binding, record_effects: bool) -> Setup:
        router, tools, problem = self._router, BoundTools({}, {}, ()), ""
        try:
            tools = self._tools_for(workflow, binding)
            if record_effects:
                binding = msgspec.structs.replace(binding, effects=tools.effects)
            for name, effect in tools.effects.items():
                if binding.effects.get(name, effect) != effect:
                    raise SetupError(f"Tool '{name}' was '{binding.effects[name]}' when the run began, not '{effect}'.")
            if binding.script is None or binding.script.live_models:
                router = self._router_for(binding)
                router.check(workflow)
        except SetupError as error:
            problem = str(error)
        setup = Setup(workflow, binding, router, tools, problem)
        self._workflows[setup.id] = workflow
        if not problem:
            self._stored[setup.id] = setup
        return setup

    def _tools_for(self, workflow: Workflow, binding: Binding) -> BoundTools:
        host = dict(self._host)
        if binding.tools_file and any(name not in host for name in binding.hosted):
            host = {**public_functions(binding.tools_file), **host}
        # A run that began with a stand-in for a tool must not meet the file's real one, nor the other way round.
        missing = [name for name in binding.hosted if name not in host]
        stubbed = binding.fork is not None and binding.fork.stubbed
        if missing and not stubbed:
            raise SetupError(f"The run began with its program's own {', '.join(missing)}. Pass tools= or --tools.")
        bound = []
        for member in workflow.family():
            specs = member.tools
            own = {name: tool for name, tool in host.items() if name in binding.hosted or not _in_file(member, name)}
            if binding.script is not None:
                specs = {name: spec for name, spec in specs.items() if name in binding.hosted}
            if stubbed:
                at_hand = {name for name in specs if name not in missing and (name in own or _in_file(member, name))}
                specs = {name: spec for name, spec in specs.items() if name in at_hand}
            bound.append(self._toolbox.bind(member if specs is member.tools else replace(member, tools=specs), own))
        return bound[0]

    def _router_for(self, binding: Binding) -> Router:
        own = self._router
        if binding.kind == "fakes" and not own.scripted:
            raise SetupError("The run began with a FakeLLMClient, and never goes live. Resume it with one.")
        if binding.kind in ("names", "clients") and own.scripted:
            raise SetupError(f"The run began with {', '.join(binding.models)}, which a fake model may not replace.")
        if binding.kind == "clients" and not own.labels:
            raise SetupError(f"The run began with the client {', '.join(binding.models)}. Pass model= or --model.")
        labels = binding.models if binding.kind == "names" else own.labels
        base_url = self._base_url or binding.base_url
        if (labels, base_url) == (own.labels, self._base_url) or (binding.kind != "names" and own.labels):
            return own
        if (labels, base_url) not in self._routers:
            self._routers[labels, base_url] = Router(labels, base_url)
        return self._routers[labels, base_url]


def _in_file(workflow: Workflow, tool: str) -> bool:
    return tool in workflow.tools and workflow.tools[tool].binding is not None
