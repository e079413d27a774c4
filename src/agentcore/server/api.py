"""The routes under /api. A route's docstring is its description in the OpenAPI document."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from agentcore.control.releases import Release
from agentcore.control.stats import Stats
from agentcore.core.run import Status
from agentcore.runtime.outside import OutsideAgent
from agentcore.server import limits, shapes
from agentcore.server.access import Holder, forbidden
from agentcore.server.desk import (
    Answerer,
    Desk,
    InboxUser,
    Operator,
    Party,
    Reader,
    TheDesk,
    holding,
    only_outlines,
    view,
)
from agentcore.server.openapi import described, described_as_text, reply
from agentcore.server.shapes import parse_body, parse_json
from agentcore.server.stream import RunStream
from agentcore.spec.fields import object_schema
from agentcore.store.index import RunSummary
from agentcore.store.releases import Change

router = APIRouter(prefix="/api")

Whole = Annotated[int, Field(ge=0, le=2**53)]
Agent = Annotated[Holder, holding("agent")]


class Listing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(50, ge=1, le=limits.MAX_PAGE)
    after: Whole | None = None
    workflow: str | None = None
    version: str | None = None
    status: Status | None = None
    state: str | None = None
    edge: str | None = Field(None, description="FROM>TO")
    inbox: Literal["any", "question", "blocked", "effect", "escalation"] | None = None
    cause: str | None = None
    role: str | None = None
    caller: str | None = None
    parent: str | None = None
    since: Whole | None = Field(None, description="Milliseconds since 1970.")
    before: Whole | None = None

    @property
    def filters(self) -> dict[str, Any]:
        return self.model_dump(exclude={"limit", "after"}, exclude_none=True)


def _page(holder: Holder, found: list[RunSummary], limit: int) -> Response:
    following = found[-1].number if len(found) == limit else None
    if holder.reads:
        return reply(shapes.Page(found, following))
    outlines = [shapes.Outline(run.id, run.workflow, run.status, run.created_at) for run in found]
    return reply(shapes.OutlinePage(outlines, following))


@router.post("/runs", **described(shapes.RunView, shapes.Start, also=(201,)))
async def start_run(request: Request, desk: TheDesk, holder: Annotated[Holder, holding("start", "caller")]) -> Response:
    """Start a run (201), or join the one with this id (200). The response comes once the run is on disk."""
    run, new = await desk.start(holder, parse_body(await request.body(), shapes.Start))
    return reply(view(holder, run), 201 if new else 200)


@router.get("/runs", **described(shapes.Page, or_gives=shapes.OutlinePage))
async def list_runs(desk: TheDesk, holder: Party, wanted: Annotated[Listing, Query()]) -> Response:
    """Newest first. A token that cannot read gets the outlines of the runs that it started."""
    filters = wanted.filters
    if not holder.reads:
        only_outlines(filters)
        filters["caller"] = holder.name
    return _page(holder, await desk.runtime.runs(limit=wanted.limit, after=wanted.after, **filters), wanted.limit)


@router.get("/runs/{run_id}", **described(shapes.RunView))
async def read_run(run_id: str, desk: TheDesk, holder: Party) -> Response:
    return reply(view(holder, await desk.run(holder, run_id)))


@router.get("/runs/{run_id}/events", **described(list[dict[str, Any]]))
async def read_journal(run_id: str, desk: TheDesk, holder: Reader) -> Response:
    return reply(await desk.runtime.events(run_id))


@router.get("/runs/{run_id}/stream", **described_as_text("text/event-stream"))
async def stream_run(
    run_id: str, desk: TheDesk, holder: Party, last_event_id: Annotated[Whole | None, Header()] = None
) -> Response:
    """Server-sent events: `journal` for each event (to a token that reads), `run` on each change, and then `end`."""
    await desk.run(holder, run_id)
    return RunStream(desk, holder, run_id, last_event_id)


@router.post("/runs/{run_id}/answer", **described(shapes.RunView, shapes.Answer))
async def answer_run(run_id: str, request: Request, desk: TheDesk, holder: Answerer) -> Response:
    """Answer a question. The token must hold the role that it was put to."""
    return reply(view(holder, await desk.answer(holder, run_id, parse_body(await request.body(), shapes.Answer))))


@router.post("/runs/{run_id}/send", **described(shapes.RunView, shapes.Send))
async def send_event(run_id: str, request: Request, desk: TheDesk, holder: Operator) -> Response:
    order = parse_body(await request.body(), shapes.Send)
    with desk.waiting(holder, order.wait):
        run = await desk.runtime.send(run_id, order.event, order.payload, key=order.key, **_signed(holder, order))
    return reply(view(holder, run))


@router.post("/runs/{run_id}/retry", **described(shapes.RunView, shapes.Retry))
async def retry_run(run_id: str, request: Request, desk: TheDesk, holder: Operator) -> Response:
    """Unblock a run. `values` never stands in for a person's answer."""
    order = parse_body(await request.body(), shapes.Retry)
    verdict = {"about": order.about, "happened": order.happened, "result": order.result, "values": order.values}
    with desk.waiting(holder, order.wait):
        run = await desk.runtime.retry(run_id, **verdict, **_signed(holder, order))
    return reply(view(holder, run))


@router.post("/runs/{run_id}/cancel", **described(shapes.RunView, shapes.Order))
async def cancel_run(run_id: str, request: Request, desk: TheDesk, holder: Operator) -> Response:
    order = parse_body(await request.body(), shapes.Order)
    with desk.waiting(holder, order.wait):
        return reply(view(holder, await desk.runtime.cancel(run_id, **_signed(holder, order))))


@router.post("/runs/{run_id}/acknowledge", **described(shapes.RunView, shapes.Note))
async def acknowledge_run(run_id: str, request: Request, desk: TheDesk, holder: Operator) -> Response:
    """Take an escalation out of the inbox."""
    note = parse_body(await request.body(), shapes.Note)
    return reply(view(holder, await desk.runtime.acknowledge(run_id, by=holder.name, why=note.why)))


def _signed(holder: Holder, order: shapes.Order) -> dict[str, Any]:
    return {"by": holder.name, "why": order.why, "wait": order.wait}


@router.get("/inbox", **described(shapes.Page, or_gives=shapes.OutlinePage))
async def list_inbox(desk: TheDesk, holder: InboxUser, wanted: Annotated[Listing, Query()]) -> Response:
    """Oldest first. A token that cannot read gets the outlines of the runs that have a question for it."""
    return _page(holder, await desk.inbox(holder, wanted.limit, wanted.after, **wanted.filters), wanted.limit)


@router.post("/inbox/retry", **described(shapes.Retried, shapes.RetryAll))
async def retry_all(request: Request, desk: TheDesk, holder: Operator) -> Response:
    order = parse_body(await request.body(), shapes.RetryAll)
    filters = {"workflow": order.workflow, "version": order.version, "state": order.state, "cause": order.cause}
    return reply(shapes.Retried(await desk.runtime.retry_all(by=holder.name, why=order.why, wait=False, **filters)))


@router.post("/webhooks/{workflow}", **described(list[dict[str, str]], Any))
async def webhook(
    workflow: str, request: Request, desk: TheDesk, holder: Annotated[Holder, holding("webhook")]
) -> Response:
    """Read a payload by the workflow's `trigger`. Each item's `result` is started, sent or ignored."""
    if not holder.has("webhook", workflow):
        raise forbidden("webhook, for this workflow")
    return reply(await desk.runtime.trigger(await desk.served(workflow), parse_json(await request.body(), "The body")))


@router.get("/workflows", **described(list[shapes.Offer]))
async def list_workflows(
    desk: TheDesk, holder: Annotated[Holder, holding("read", "operator", "start", "caller")]
) -> Response:
    offers = []
    for name in await desk.names():
        if holder.reads or holder.may_start(name):
            workflow = await desk.stable(name)
            takes = {} if workflow.input is None else object_schema(workflow.input) | {"additionalProperties": True}
            offers.append(shapes.Offer(name, workflow.version, workflow.description, takes, bool(workflow.trigger)))
    return reply(offers)


@router.get("/releases", **described(list[Release]))
async def list_releases(desk: TheDesk, holder: Reader) -> Response:
    return reply(await desk.runtime.releases())


@router.post("/releases/{workflow}/promote", **described(Change, shapes.Decision))
async def promote(workflow: str, request: Request, desk: TheDesk, holder: Operator) -> Response:
    """Make the canary the stable version."""
    order = parse_body(await request.body(), shapes.Decision)
    return reply(await desk.runtime.promote(workflow, by=holder.name, why=order.why, seen=order.seen))


@router.post("/releases/{workflow}/rollback", **described(Change, shapes.Decision))
async def rollback(workflow: str, request: Request, desk: TheDesk, holder: Operator) -> Response:
    """Withdraw the canary, or with none, go back one version. Send `seen`, so that a repeat does not go further."""
    order = parse_body(await request.body(), shapes.Decision)
    return reply(await desk.runtime.rollback(workflow, by=holder.name, why=order.why, seen=order.seen))


@router.get("/stats", **described(Stats))
async def read_stats(
    desk: TheDesk, holder: Reader, workflow: str | None = None, version: str | None = None, last: str = "7d"
) -> Response:
    """The rejection rate, outcomes, cost and latency. `last` is a duration, such as 90m or 30d."""
    return reply(await desk.runtime.stats(workflow, version=version, last=last))


async def _outside(desk: Desk, holder: Holder, workflow: str, agent: str) -> OutsideAgent:
    if not holder.has("agent", agent):
        raise forbidden("agent, for this agent")
    declared = (await desk.stable(workflow)).agents.get(agent)
    if declared is None or not declared.external:
        raise forbidden("agent, for an `external` agent of this workflow")
    return OutsideAgent(desk.runtime, await desk.served(workflow), workflow, agent)


@router.post("/agents/{workflow}/{agent}/start", **described(dict[str, Any], shapes.AgentStart))
async def agent_starts(workflow: str, agent: str, request: Request, desk: TheDesk, holder: Agent) -> Response:
    """Start a run as an outside agent, and get its first objective."""
    outside, order = await _outside(desk, holder, workflow, agent), parse_body(await request.body(), shapes.AgentStart)
    with desk.slots.held(holder.name):
        return reply(await outside.start(order.input, order.id))


@router.get("/agents/{workflow}/{agent}/objective", **described(dict[str, Any]))
async def agent_asks(workflow: str, agent: str, desk: TheDesk, holder: Agent, run: str | None = None) -> Response:
    """What a run wants of this agent now. With no `run`, that of the run which has waited longest."""
    return reply(await (await _outside(desk, holder, workflow, agent)).objective(run))


@router.post("/agents/{workflow}/{agent}/call", **described(dict[str, Any], shapes.AgentCall))
async def agent_calls(workflow: str, agent: str, request: Request, desk: TheDesk, holder: Agent) -> Response:
    """Call one of the state's tools."""
    outside, call = await _outside(desk, holder, workflow, agent), parse_body(await request.body(), shapes.AgentCall)
    with desk.slots.held(holder.name):
        return reply(await outside.call_tool(call.run, call.request, call.tool, call.args))


@router.post("/agents/{workflow}/{agent}/submit", **described(dict[str, Any], shapes.AgentSubmission))
async def agent_submits(workflow: str, agent: str, request: Request, desk: TheDesk, holder: Agent) -> Response:
    """Offer values. They meet the same validator and budgets as a model's."""
    outside = await _outside(desk, holder, workflow, agent)
    offer = parse_body(await request.body(), shapes.AgentSubmission)
    with desk.slots.held(holder.name):
        return reply(await outside.submit(offer.run, offer.request, offer.values))
