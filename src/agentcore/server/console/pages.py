"""The pages. Each only reads."""

import asyncio
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Header, Request
from starlette.responses import RedirectResponse, Response

from agentcore.control.stats import step_ms
from agentcore.core import events
from agentcore.core.explain import Entry, timeline
from agentcore.errors import NotFoundError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.views import Request as RunRequest
from agentcore.runtime.views import Run
from agentcore.server.access import Holder
from agentcore.server.api import Whole
from agentcore.server.console import charts, forms
from agentcore.server.console.graph import draw
from agentcore.server.console.rendering import render, url
from agentcore.server.desk import Desk, InboxUser, Reader, TheDesk
from agentcore.server.metrics import inbox_groups, inbox_size
from agentcore.spec.durations import parse_duration_ms
from agentcore.store import releases

router = APIRouter()

Period = Literal["1h", "24h", "7d", "30d"]

_RUNS_PER_PAGE = 50
_ITEMS_PER_PAGE = 20
_ENTRIES_PER_PAGE = 400
_CHILDREN_SHOWN = 20
_FILTERS = ("workflow", "status", "state", "version", "edge", "cause", "parent")
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript"}
_NOTICES = {
    "answered": "Your answer is recorded.",
    "retried": "The run is retried.",
    "retried-all": "The blocked runs are retried.",
    "cancelled": "The run is cancelled.",
    "acknowledged": "The escalation is out of the inbox.",
    "sent": "The event is recorded.",
    "promoted": "The canary is now the stable version.",
    "rolled-back": "Rolled back. Runs in flight stay on their version.",
}


class Ask(NamedTuple):
    request: RunRequest
    controls: list[forms.Control]
    allowed: bool


async def _page(request: Request, desk: Desk, template: str, section: str, **values: Any) -> Response:
    waiting = await inbox_size(desk.runtime.store) if request.state.holder.reads else 0
    notice = _NOTICES.get(request.query_params.get("done", ""), "")
    return render(request, template, section=section, waiting=waiting, notice=notice, **values)


def _asks(holder: Holder, run: Run) -> list[Ask]:
    found = []
    for asked in run.requests:
        allowed = holder.may_answer(run, asked) if asked.kind == "question" else holder.has("operator")
        if allowed or holder.reads:
            found.append(Ask(asked, forms.controls(asked), allowed))
    return found


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise NotFoundError("There is no such file.")
    return Response((Path(__file__).with_name("static") / name).read_bytes(), media_type=_ASSETS[name])


@router.get("/")
async def dashboard(
    request: Request, desk: TheDesk, holder: InboxUser, last: Period = "24h", workflow: str = ""
) -> Response:
    if not holder.reads:
        return RedirectResponse("/inbox", 303)
    runtime, only, now = desk.runtime, workflow or None, now_ms()
    stats, points = await asyncio.gather(runtime.stats(only, last=last), runtime.trend(only, last=last))
    since = now - parse_duration_ms(last)
    step = step_ms(since)
    span = charts.Span(since - since % step, now - now % step + step, step)
    drawn = {chart.__name__: chart(span, points) for chart in (charts.rejection_rate, charts.outcomes, charts.cost)}
    values = {"stats": stats, "charts": drawn, "last": last, "workflow": workflow, "names": await desk.names()}
    return await _page(request, desk, "dashboard", "dashboard", **values)


@router.get("/runs")
async def runs(request: Request, desk: TheDesk, holder: Reader, after: Whole | None = None, id: str = "") -> Response:
    if id.strip():
        return RedirectResponse(url("runs", id.strip()), 303)
    filters = {name: value for name in _FILTERS if (value := request.query_params.get(name, "").strip())}
    found = await desk.runtime.runs(limit=_RUNS_PER_PAGE + 1, after=after, **filters)
    older = found[-2].number if len(found) > _RUNS_PER_PAGE else None
    values = {"runs": found[:_RUNS_PER_PAGE], "filters": filters, "older": older, "after": after}
    return await _page(request, desk, "runs", "runs", names=await desk.names(), **values)


@router.get("/runs/{run_id}")
async def run_page(
    run_id: str,
    request: Request,
    desk: TheDesk,
    holder: Reader,
    skip: Whole = 0,
    shown: Annotated[str, Header(alias="X-Shown")] = "",
) -> Response:
    runtime = desk.runtime
    summary = await runtime.store.existing(run_id)
    if shown == str(summary.seq):
        return Response(status_code=204)
    run, journal, children = await runtime.get(run_id), await runtime.store.events(run_id), []
    if any(isinstance(event, events.Asked) and event.source == "workflow" for event in journal):
        children = await runtime.runs(parent=run_id, limit=_CHILDREN_SHOWN)
    bindings = [event.origin.binding for event in journal if isinstance(event, events.Started)]
    bindings += [event.binding for event in journal if isinstance(event, events.Migrated)]
    versions = [await runtime.setups.workflow(binding) for binding in bindings]
    entries = list(timeline({version.hash: version for version in versions}, run_id, journal))
    end = max(len(entries) - skip, 0)
    first = max(end - _ENTRIES_PER_PAGE, 0)
    values = {
        "run": run,
        "summary": summary,
        "asks": _asks(holder, run),
        "graph": draw(run.workflow, Counter(pairwise(run.path)), started=True),
        "visits": _visits(entries[first:end]),
        "earlier": skip + _ENTRIES_PER_PAGE if first else None,
        "skip": skip,
        "children": children,
    }
    return await _page(request, desk, "run", "runs", **values)


def _visits(entries: list[Entry]) -> list[list[Entry]]:
    visits: list[list[Entry]] = [[]]
    for entry in entries:
        visits[-1].append(entry)
        if isinstance(entry.event, events.Moved | events.Migrated):
            visits.append([])
    return list(filter(None, visits))


@router.get("/inbox")
async def inbox(
    request: Request,
    desk: TheDesk,
    holder: InboxUser,
    kind: Literal["question", "blocked", "effect", "escalation"] | None = None,
    after: Whole | None = None,
) -> Response:
    found = await desk.inbox(holder, _ITEMS_PER_PAGE + 1, after, inbox=kind)
    items = []
    for summary in found[:_ITEMS_PER_PAGE]:
        run = await desk.runtime.get(summary.id)
        if (asks := _asks(holder, run)) or holder.reads:
            items.append((summary, run, asks))
    groups = await inbox_groups(desk.runtime.store) if holder.reads else []
    counts = Counter[str]()
    for group in groups:
        counts[group.kind] += group.runs
    blocked = [group for group in groups if group.kind == "blocked" and group.runs > 1]
    blocked.sort(key=lambda group: -group.runs)
    newer = found[-2].number if len(found) > _ITEMS_PER_PAGE else None
    values = {"items": items, "kind": kind, "counts": counts, "blocked": blocked, "newer": newer, "after": after}
    return await _page(request, desk, "inbox", "inbox", **values)


@router.get("/workflows")
async def workflows(request: Request, desk: TheDesk, holder: Reader) -> Response:
    stats, rows = await desk.runtime.stats(last="7d"), []
    for name in await desk.names():
        versions = [version for version in stats.versions if version.workflow == name]
        rows.append((await desk.stable(name), await releases.latest(desk.runtime.store, name), versions))
    return await _page(request, desk, "workflows", "workflows", rows=rows)


@router.get("/workflows/{name}")
async def workflow_page(
    name: str,
    request: Request,
    desk: TheDesk,
    holder: Reader,
    version: str = "",
    last: Period = "7d",
) -> Response:
    runtime = desk.runtime
    release = (await runtime.releases(name))[0] if await releases.latest(runtime.store, name) else None
    workflow = await desk.stable(name) if name in await desk.names() else None
    if workflow is None or version not in ("", str(workflow.version)):
        if release is not None and any(change.version == version for change in release.history):
            workflow = await runtime.released(name, version)
        elif newest := await runtime.runs(workflow=name, version=version or None, limit=1):
            workflow = await runtime.setups.workflow(newest[0].binding)  # run from a file, and only shown here
        else:
            raise NotFoundError("No such workflow or version is deployed, is served or has run.")
    stats = await runtime.stats(name, last=last)
    states = [state for state in stats.states if state.version == str(workflow.version)]
    traffic = {(state.state, target): times for state in states for target, times in state.edges.items()}
    counted = {counts.version: counts for counts in stats.versions}
    deployed = [change.version for change in release.history] if release else []
    values = {
        "workflow": workflow,
        "release": release,
        "from_file": name in desk.files,
        "graph": draw(workflow, traffic, started=bool(states)),
        "versions": {number: counted.get(number) for number in (*deployed, str(workflow.version), *counted)},
        "proofs": request.app.state.proofs.results(workflow),
        "last": last,
    }
    return await _page(request, desk, "workflow", "workflows", **values)
