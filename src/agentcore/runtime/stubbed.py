"""A fork's sources: live models, with the original run's record in place of every effect."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from agentcore.core import events as e
from agentcore.core.calls import effect_of
from agentcore.core.outcomes import Failure, Outage, Reply, Result
from agentcore.core.requests import AskModel, CallTool
from agentcore.core.run import Run
from agentcore.runtime.scripted import _declared_offer as declared_offer
from agentcore.runtime.setups import Setup
from agentcore.spec.workflow import ToolSpec

STUB = "the record"


class _Call(Struct):
    state: str
    tool: str
    args: dict[str, Any]
    value: Any = None
    failure: str = "Its outcome was never recorded."


class StubbedEdges:
    def __init__(self, setup: Setup, original: Iterable[e.Event], own: Iterable[e.Event]) -> None:
        self._setup = setup
        self._unused = list(_calls(original).values())
        self._given: dict[str, _Call | None] = {}
        for key, call in _calls(own).items():
            self._given[key] = self._take(call.state, call.tool, call.args, exactly=False)

    async def ask(self, request: AskModel, memory: dict[Any, Any]) -> Reply | Outage:
        specs = [request.workflow.tools[name] for name in request.state.tools]
        if all(map(self._is_bound, specs)):
            return await self._setup.ask(request, memory)
        return await self._setup.router.ask(request, [*map(declared_offer, specs)], memory)

    async def call(self, request: CallTool) -> Result | Failure:
        run, tool = request.run, request.tool
        may_read = effect_of(run, tool) == "read" and self._is_bound(tool)
        if request.id not in self._given:
            self._given[request.id] = self._take(run.state, tool.name, request.args, exactly=may_read)
        recorded = self._given[request.id]
        if may_read and (recorded is None or recorded.args != request.args):
            return await self._setup.call(request)
        if recorded is None:
            reason = (
                f"This is a fork, and the original run has no result of '{tool.name}' in '{run.state}' to stand in"
                " for the call. Supply the value with `agentcore retry`, or fork with --effects."
            )
            return Failure(request.id, "refused", reason, STUB)
        if recorded.failure:
            return Failure(request.id, "refused", recorded.failure, STUB)
        return Result(request.id, recorded.value, selected=True, by=STUB)

    def volunteer(self, run: Run) -> None:
        return None

    def now(self) -> int:
        return self._setup.now()

    def _is_bound(self, tool: ToolSpec) -> bool:
        in_file = tool.binding is not None and tool.name not in self._setup.binding.hosted
        return in_file or tool.name in self._setup.tools.hosted

    def _take(self, state: str, tool: str, args: dict[str, Any], exactly: bool) -> _Call | None:
        """The next call of this tool in this state, with these arguments if there is one."""
        alike = [call for call in self._unused if call.state == state and call.tool == tool]
        found = [call for call in alike if call.args == args] or ([] if exactly else alike)
        if not found:
            return None
        self._unused.remove(found[0])
        return found[0]


def _calls(events: Iterable[e.Event]) -> dict[str, _Call]:
    calls: dict[str, _Call] = {}
    state = ""
    for event in events:
        match event:
            case e.Started(state=state) | e.Migrated(state=state) | e.Moved(to=state):
                pass
            case e.Called():
                calls.setdefault(event.key, _Call(state, event.tool, event.args))
            case e.Contributed() if event.key:
                calls[event.key].value, calls[event.key].failure = {**event.values, **event.appended}, ""
            case e.Returned():
                calls[event.key].value, calls[event.key].failure = event.result, ""
            case e.Faltered() | e.Rejected() if event.key:
                calls[event.key].failure = event.reason
    return calls
