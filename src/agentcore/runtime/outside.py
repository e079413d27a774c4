"""An outside agent, such as a coding assistant, inside the shell.

It stands where a model would, and can do what a model can: read its objective, call the state's tools and offer
values. All of that goes through the reducer as a `Reply`, so it meets the same validator, guards and budgets.
"""

from typing import Any

import msgspec

from agentcore.core.events import Contributed, Event, Faltered, Rejected, Returned
from agentcore.core.outcomes import Reply, ToolUse
from agentcore.core.pending import open_to_outside_agents, status
from agentcore.core.requests import AskModel
from agentcore.core.run import Question, Run
from agentcore.errors import NotFoundError, RefusedError, SetupError
from agentcore.models.prompt import Prompt
from agentcore.runtime.runtime import Runtime, WorkflowLike
from agentcore.runtime.setups import Setup
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import Workflow

_WHILE_NOT_ASKED = {
    "running": "The machine is at work. Ask again shortly.",
    "waiting": "The run is waiting for someone else. Ask again later.",
    "blocked": "The run is blocked, and an operator has to look at it.",
    "finished": "The run has finished.",
    "cancelled": "The run was cancelled.",
}


def external_agent(workflow: Workflow, name: str | None) -> str:
    """The agent of this name, or the only one, provided that it is `external`."""
    names = [agent.name for agent in workflow.agents.values() if agent.external]
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    if not names:
        raise SetupError(f"Workflow '{workflow.name}' has no agent with `external: true`. Mark the one to serve.")
    raise SetupError(
        f"Name one of the external agents of '{workflow.name}': {', '.join(names)}.{suggest(name or '', names)}"
    )


class OutsideAgent:
    """One `external` agent of one workflow. Every method returns plain JSON that the agent may see."""

    def __init__(self, runtime: Runtime, workflow: WorkflowLike, workflow_name: str, name: str) -> None:
        self._runtime = runtime
        self._workflow = workflow
        self._workflow_name = workflow_name
        self._name = name
        self._label = f"agent:{name}"

    async def start(self, input: Any = None, run_id: str | None = None) -> dict[str, Any]:
        run = await self._runtime.run(self._workflow, input, run_id=run_id, caller=self._label)
        return await self.objective(run.id)

    async def objective(self, run_id: str | None = None) -> dict[str, Any]:
        """What a run wants of this agent now. With no id, that of the run which has waited longest."""
        if run_id is None:
            waiting = self._runtime.select(workflow=self._workflow_name, role=self._label, oldest_first=True, limit=1)
            run_ids = [summary.id async for summary in waiting]
            if not run_ids:
                return {"note": "No run is waiting for you."}
            run_id = run_ids[0]
        setup, run = await self._open(run_id)
        told: dict[str, Any] = {"run": run.id, "status": status(run).value}
        question = self._question(run)
        if question is None:
            ending = {"state": run.state, "text": run.text} if run.ended == "finished" else {}
            return told | ending | {"note": _WHILE_NOT_ASKED[told["status"]]}
        state = setup.workflow.states[run.state]
        prompt = Prompt(AskModel(question.id, setup.workflow, run, state, state.steps[question.step], question))
        return told | {
            "request": question.id,
            "state": state.name,
            "instructions": setup.workflow.agents[self._name].instructions,
            "objective": prompt.task,
            "schema": prompt.schema,
            "tools": msgspec.to_builtins(await setup.tools.offers(state)),
        }

    async def call_tool(self, run_id: str, request: str, tool: str, args: Any = None) -> dict[str, Any]:
        reply = Reply(request, self._label, calls=(ToolUse(tool, {} if args is None else args),))
        return await self._say(run_id, reply)

    async def submit(self, run_id: str, request: str, values: Any) -> dict[str, Any]:
        return await self._say(run_id, Reply(request, self._label, values))

    async def _say(self, run_id: str, reply: Reply) -> dict[str, Any]:
        setup, run = await self._open(run_id)
        if self._question(run, reply.request) is None:
            raise RefusedError(f"Run '{run_id}' is not asking you '{reply.request}'. Ask for your next objective.")
        await setup.tools.offers(setup.workflow.states[run.state])  # an MCP tool's schema is needed to check a call
        await self._runtime.tell(run_id, setup.checked(reply))
        events = await self._runtime.store.events(run_id, run.seq)
        return _verdict(reply, events) | {"next": await self.objective(run_id)}

    async def _open(self, run_id: str) -> tuple[Setup, Run]:
        summary = await self._runtime.store.existing(run_id)
        if summary.workflow != self._workflow_name:
            raise NotFoundError(f"There is no run {run_id!r} of '{self._workflow_name}'.")
        setup = await self._runtime.setups.stored(summary.binding)
        if setup.problem:
            raise SetupError(setup.problem)
        return setup, (await self._runtime.store.load(summary)).run

    def _question(self, run: Run, request: str | None = None) -> Question | None:
        mine = (question for question in open_to_outside_agents(run) if question.name == self._name)
        return next((question for question in mine if request in (None, question.id)), None)


def _verdict(reply: Reply, events: list[Event]) -> dict[str, Any]:
    for event in events:
        match event:
            case Rejected(key="", request=reply.request):
                return {"accepted": False, "reason": event.reason}
            case Returned(request=reply.request):
                return {"accepted": True, "result": event.result}
            case Contributed(request=reply.request):
                return {"accepted": True}
    failures = [event.reason for event in events if isinstance(event, Faltered) and event.request == reply.request]
    return {"accepted": False, "reason": failures[-1] if failures else "The call was not made."}
