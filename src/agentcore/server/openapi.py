"""Bodies are read and written by msgspec, which FastAPI does not know. This tells it their schemas."""

from typing import Any

import msgspec
from fastapi import FastAPI
from starlette.responses import Response

from agentcore.server.shapes import Problem

_schemas: dict[str, Any] = {}


def reply(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def described(gives: Any, takes: Any = None, also: tuple[int, ...] = (), or_gives: Any = None) -> dict[str, Any]:
    """The arguments of a route's decorator. `also` holds its other statuses of success."""
    responses: dict[int | str, Any] = {status: _json(gives, or_gives) for status in (200, *also)}
    responses["4XX"] = {"description": "Refused, and nothing was changed", **_json(Problem)}
    extra = {} if takes is None else {"requestBody": _json(takes)}
    return {"responses": responses, "openapi_extra": extra, "response_class": Response}


def described_as_text(media_type: str) -> dict[str, Any]:
    plain = described(str)
    return plain | {"responses": plain["responses"] | {200: {"content": {media_type: {}}}}}


def document(app: FastAPI) -> dict[str, Any]:
    whole = app.openapi()
    components = whole.setdefault("components", {})
    components["schemas"] = components.get("schemas", {}) | _schemas
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return whole | {"security": [{"token": []}]}


def _json(*shapes: Any) -> dict[str, Any]:
    given = list(filter(None, shapes))
    schemas, named = msgspec.json.schema_components(given, ref_template="#/components/schemas/{name}")
    _schemas.update(named)
    return {"content": {"application/json": {"schema": {"anyOf": list(schemas)} if schemas[1:] else schemas[0]}}}
