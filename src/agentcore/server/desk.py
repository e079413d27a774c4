"""What the API and the console share: which workflows are served, and which runs a token's holder gets to see."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Annotated, Any

from fastapi import Depends, Request
from msgspec import UNSET
from starlette.exceptions import HTTPException

from agentcore.control.api import Runtime
from agentcore.control.releases import Deployed
from agentcore.errors import InputError, NotFoundError, RefusedError
from agentcore.runtime.runtime import WorkflowLike
from agentcore.runtime.views import Run
from agentcore.server import limits, shapes
from agentcore.server.access import Access, Holder, forbidden
from agentcore.spec.workflow import CALLER, Workflow
from agentcore.store import releases
from agentcore.store.index import RunSummary


class Desk:
    def __init__(self, runtime: Runtime, files: Sequence[Workflow], access: Access) -> None:
        self.runtime = runtime
        self.access = access
        self.files = {workflow.name: workflow for workflow in files}
        self.slots = limits.Slots()
        self.closing = False
        self._starting: set[str] = set()

    async def names(self) -> list[str]:
        return sorted({*self.files, *await releases.names(self.runtime.store)})

    async def served(self, name: str) -> WorkflowLike:
        """The one way from a name in a request to a workflow. A workflow runs code, so a name is never a path."""
        if name in self.files:
            return self.files[name]
        if await releases.latest(self.runtime.store, name) is None:
            raise NotFoundError(
                f"No workflow {name!r:.120} is served. Deploy it, or give its file to `agentcore serve`."
            )
        return Deployed(name)

    async def stable(self, name: str) -> Workflow:
        return await self.runtime.current(await self.served(name))

    def waiting(self, holder: Holder, wait: bool) -> AbstractContextManager[None]:
        return self.slots.held(holder.name) if wait else nullcontext()

    async def start(self, holder: Holder, wanted: shapes.Start) -> tuple[Run, bool]:
        """The run, and whether it is new."""
        if not holder.may_start(wanted.workflow):
            raise forbidden("start or caller, for this workflow")
        if wanted.id is None or wanted.id in self._starting:  # of requests that race for an id, only the first is new
            return (await self._start(holder, wanted))[0], wanted.id is None
        self._starting.add(wanted.id)
        try:
            return await self._start(holder, wanted)
        finally:
            self._starting.remove(wanted.id)

    async def _start(self, holder: Holder, wanted: shapes.Start) -> tuple[Run, bool]:
        workflow = await self.served(wanted.workflow)
        joins = await self._joins(holder, wanted.id)
        begin = self.runtime.run if wanted.wait else self.runtime.start
        try:
            with self.waiting(holder, wanted.wait):
                run = await begin(workflow, wanted.input, run_id=wanted.id, caller="" if joins else holder.name)
        except InputError as error:
            if await self._joins(holder, wanted.id):
                raise RefusedError(str(error)) from None
            raise
        return run, not joins

    async def _joins(self, holder: Holder, run_id: str | None) -> bool:
        summary = await self.runtime.store.summary(run_id) if run_id else None
        if summary is not None and not holder.reads and summary.caller != holder.name:
            raise RefusedError(f"The id {summary.id!r} is taken by a run that another token started. Choose another.")
        return summary is not None

    async def run(self, holder: Holder, run_id: str) -> Run:
        """A run that the holder may not see looks the same as one that does not exist."""
        if holder.reads:
            return await self.runtime.get(run_id)
        with suppress(NotFoundError):
            if holder.may_see(run := await self.runtime.get(run_id)):
                return run
        raise _unseen(run_id)

    async def answer(self, holder: Holder, run_id: str, answer: shapes.Answer) -> Run:
        run = await self.run(holder, run_id)
        asked = next((asked for asked in run.requests if asked.id == answer.request and asked.id), None)
        allowed = asked is not None and holder.may_answer(run, asked)
        if asked is None or not (allowed or holder.reads):
            raise RefusedError(
                f"Run '{run_id}' is not asking you {answer.request!r:.80}: that was answered, withdrawn or never asked."
            )
        if not allowed:
            whose = "Only the token that started the run" if asked.source == CALLER else f"Only user:{asked.source}"
            problem = f"{whose} may answer this." if asked.kind == "question" else "This is no question for you."
            raise HTTPException(403, problem)
        with self.waiting(holder, answer.wait):
            return await self.runtime.answer(
                run_id, asked.id, answer.values, by=holder.name, why=answer.why, wait=answer.wait
            )

    async def inbox(self, holder: Holder, limit: int, after: int | None, **filters: Any) -> list[RunSummary]:
        if holder.reads:
            return await self.runtime.inbox(limit=limit, after=after, **filters)
        only_outlines(filters)
        found: dict[int, RunSummary] = {}
        for mine in [{"role": role} for role in holder.roles] + [{"role": CALLER, "caller": holder.name}]:
            page = await self.runtime.inbox(limit=limit, after=after, **(filters | mine))
            found |= {summary.number: summary for summary in page}
        return [found[number] for number in sorted(found)[:limit]]


def only_outlines(filters: dict[str, Any]) -> None:
    """A filter on something hidden would show it."""
    if any(value is not None for name, value in filters.items() if name not in ("workflow", "status")):
        raise forbidden("read, to filter by more than workflow and status")


def view(holder: Holder, run: Run) -> shapes.RunView:
    questions = [
        shapes.Question(
            asked.id, asked.kind, asked.source, asked.text, dict(asked.schema), asked.key or UNSET, asked.about or UNSET
        )
        for asked in run.requests
        if holder.reads or holder.may_answer(run, asked)
    ]
    shown = shapes.RunView(run.id, run.workflow.name, run.status, questions)
    if holder.reads or run.status == "finished":
        shown.state = run.state
    if holder.reads:
        shown.version, shown.path, shown.input, shown.context = run.version, run.path, run.input, run.context
        shown.text, shown.reason, shown.caller = run.text, run.reason, run.caller
    return shown


def _unseen(run_id: str) -> NotFoundError:
    return NotFoundError(f"There is no run {run_id!r:.220} that this token may see.")


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


TheDesk = Annotated[Desk, Depends(_desk)]


def holding(*kinds: str) -> Any:
    """A dependency that gives the holder, provided that they have one of these kinds of scope."""

    async def holder(request: Request) -> Holder:
        found: Holder = request.state.holder
        found.require(*kinds)
        return found

    return Depends(holder)


Reader = Annotated[Holder, holding("read", "operator")]
Operator = Annotated[Holder, holding("operator")]
Party = Annotated[Holder, holding("read", "operator", "start", "caller", "user")]
Answerer = Annotated[Holder, holding("operator", "caller", "user")]
InboxUser = Annotated[Holder, holding("read", "operator", "caller", "user")]
