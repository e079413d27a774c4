"""A fork's sources: live models, with the original run's record in place of every effect."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agentcore.core import events as e
from agentcore.core.outcomes import Failure, Halt, Outage, Reply, Result
from agentcore.core.requests import AskModel, CallTool
from agentcore.core.run import Call, Run
from agentcore.runtime.setups import Setup
from agentcore.spec.workflow import ToolSpec
from agentcore.tools.toolbox import declared_offer

STUB = "the record"


class _Recorded(Struct):
    state: str
    tool: str
    args: dict[str, Any]
    value: Any = None
    failure: str = ""
    known: bool = False  # whether it happened


class StubbedSources:
    def __init__(self, setup: Setup, original: Iterable[e.Event], own: Iterable[e.Event]) -> None:
        self._setup = setup
        self._unused = list(_calls(original).values())
        self._given: dict[str, _Recorded | None] = {}
        for key, call in _calls(own).items():
            self._given[key] = self._take(call.state, call.tool, call.args, exactly=False)

    async def ask(self, request: AskModel, memory: dict[Any, Any]) -> Reply | Outage:
        specs = [request.workflow.tools[name] for name in request.state.tools]
        if all(map(self._is_bound, specs)):
            return await self._setup.ask(request, memory)
        return await self._setup.router.ask(request, [*map(declared_offer, specs)], memory)

    async def call(self, request: CallTool) -> Result | Failure:
        call = next(q.call for q in request.run.questions.values() if q.call and q.call.key == request.id)
        recorded = self._stand_in(request.run, call)
        if recorded is None and self._may_read(call):
            return await self._setup.call(request)
        if recorded is None or recorded.failure:
            return Failure(request.id, "refused", recorded.failure if recorded else "It has no record.", STUB)
        return Result(request.id, recorded.value, selected=True, by=STUB)

    def volunteer(self, run: Run) -> Halt | None:
        """Block where the record has nothing. A failed call would take the error edge, and pass for a finding."""
        if run.ended or run.failure or run.blocked or run.interrupt is not None:
            return None
        for question in run.questions.values():
            call = question.call
            if call and call.flying and not self._may_read(call) and self._stand_in(run, call) is None:
                return Halt(
                    question.id,
                    f"This is a fork, and the original run has no outcome of '{call.tool}' in '{run.state}' to stand"
                    " in for the call. Supply the value with `agentcore retry --values`.",
                )
        return None

    def now(self) -> int:
        return self._setup.now()

    def _may_read(self, call: Call) -> bool:
        return call.effect == "read" and self._is_bound(self._setup.workflow.tools[call.tool])

    def _stand_in(self, run: Run, call: Call) -> _Recorded | None:
        """A read stands in only for the same read. Any other is simply made."""
        if call.key not in self._given:
            self._given[call.key] = self._take(run.state, call.tool, call.args, exactly=self._may_read(call))
        recorded = self._given[call.key]
        if recorded is None or not recorded.known or (self._may_read(call) and recorded.args != call.args):
            return None
        return recorded

    def _is_bound(self, tool: ToolSpec) -> bool:
        in_file = tool.binding is not None and tool.name not in self._setup.binding.hosted
        return in_file or tool.name in self._setup.tools.hosted

    def _take(self, state: str, tool: str, args: dict[str, Any], exactly: bool) -> _Recorded | None:
        """The next call of this tool in this state, with these arguments if there is one."""
        alike = [call for call in self._unused if call.state == state and call.tool == tool]
        found = [call for call in alike if call.args == args] or ([] if exactly else alike)
        if not found:
            return None
        self._unused.remove(found[0])
        return found[0]


def _calls(events: Iterable[e.Event]) -> dict[str, _Recorded]:
    calls: dict[str, _Recorded] = {}
    state = ""
    for event in events:
        match event:
            case e.Started(state=state) | e.Migrated(state=state) | e.Moved(to=state):
                pass
            case e.Called():
                calls.setdefault(event.key, _Recorded(state, event.tool, event.args))
            case e.Contributed() | e.Returned() if event.key:
                value = event.result if isinstance(event, e.Returned) else event.given
                calls[event.key] = replace(calls[event.key], value=value, failure="", known=True)
            case e.Faltered(kind="refused" | "unsent"):
                calls[event.key] = replace(calls[event.key], failure=event.reason, known=True)
    return calls
