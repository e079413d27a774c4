"""The web application: the gate, then the API and the console."""

from collections.abc import Collection
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from agentcore.errors import AgentcoreError, InputError, NotFoundError, RefusedError
from agentcore.runtime.engine import log
from agentcore.server import api, openapi
from agentcore.server.console import actions, pages
from agentcore.server.console.proofs import Proofs
from agentcore.server.console.rendering import compile_templates, error_page
from agentcore.server.desk import Desk, Reader
from agentcore.server.gate import UNAVAILABLE, Gate
from agentcore.server.metrics import Metrics
from agentcore.server.shapes import Problem

_STATUSES = {InputError: 422, NotFoundError: 404, RefusedError: 409}


def create_app(desk: Desk, hosts: Collection[str]) -> ASGIApp:
    app = FastAPI(
        title="agentcore",
        version=version("agentcore-fsm"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own spans and logs would carry what requests hold. Those of runs carry no content.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.desk, app.state.proofs = desk, Proofs()
    compile_templates()
    metrics = Metrics(desk.runtime.store)
    app.include_router(api.router)
    app.include_router(pages.router, include_in_schema=False)
    app.include_router(actions.router, include_in_schema=False)

    @app.get("/healthz", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Whether the server is up and can read its store."""
        await desk.runtime.store.fetch("SELECT 1 FROM runs LIMIT 1")
        return {"status": "ok"}

    @app.get("/metrics", **openapi.described_as_text("text/plain"))
    async def read_metrics(holder: Reader) -> Response:
        return Response(await metrics.text(), media_type="text/plain; version=0.0.4")

    @app.get("/openapi.json", include_in_schema=False)
    async def read_openapi() -> Response:
        return openapi.reply(openapi.document(app))

    for kind in (AgentcoreError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return Gate(app, desk.access, hosts, metrics.responses)


async def _refuse(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, message = 422, " ".join(f"{found['loc'][-1]!r:.80}: {found['msg']}." for found in error.errors()[:10])
    elif known := [status for kind, status in _STATUSES.items() if isinstance(error, kind)]:
        status, message = known[0], str(error)
    else:
        # The fault is the server's, and its message names files and settings.
        log.error("%s", error)
        holder = getattr(request.state, "holder", None)
        status, message = 503, str(error) if holder and holder.reads else UNAVAILABLE
    browsing = "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")
    response = error_page(request, status, message) if browsing else openapi.reply(Problem(message), status)
    response.headers.update(headers or {})
    return response
